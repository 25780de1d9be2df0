"""The results of load tests, as pages, commands and the API show them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

from exerciser.core import db, periods
from exerciser.core.errors import GridexError
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.load_tests import LoadTest, LoadTestStep
from exerciser.submission.load_tests import plans, results

Result = dict[str, Any]

SUMMARY_LABELS = {
    "id": "ID", "site": "Site", "kind": "Kind", "created": "Created", "state": "State", "verdict": "Verdict",
    "submitted": "Submitted", "done": "Done", "errors": "Errors", "peak_running": "Peak running",
    "saturation_jobs": "Saturated at",
}  # fmt: skip
_STEP_LABELS = {
    "step": "Step", "target": "Target", "peak_running": "Peak running", "submitted": "Submitted",
    "done": "Done", "errors": "Errors", "done_per_minute": "Done per minute",
    "wait_median": "Median wait (s)", "wait_p95": "95th percentile wait (s)",
}  # fmt: skip
_REPLAY_STEP_LABELS = {
    "trace_wait_median": "Trace's median (s)", "trace_wait_p95": "Trace's 95th percentile (s)",
    "longer_wait_count": "Waited longer", "on_time_count": "On time",
}  # fmt: skip
_COMPARED_TOTALS = ("site", "created", "verdict", "done", "errors", "peak_running", "saturation_jobs")
_COMPARED_STEP_KEYS = ("target", "peak_running", "done_per_minute", "wait_median", "wait_p95", "errors")
COMPARISON_KEYS = ("metric", "a", "b", "change_percent")


def get_load_test(load_test_id: int) -> LoadTest:
    if (run := LoadTest.objects.select_related("site").filter(pk=load_test_id).first()) is None:
        raise GridexError(f"there is no load test {load_test_id}; `gridex load_tests` lists them")
    return run


def list_load_tests() -> list[Result]:
    runs = LoadTest.objects.select_related("site").prefetch_related("steps")
    with db.read_consistent_snapshot():
        return [_summarize_run(run, results.load_step_results(run)) for run in runs]


def build_result(run: LoadTest, message_filter: MessageFilter) -> Result:
    steps = results.load_step_results(run)
    is_privileged = message_filter.can_view_details(run.site_id)

    def list_errors(selected_steps: Sequence[LoadTestStep]) -> Result:
        messages: Counter[str] = Counter()
        for message, count in results.count_errors(selected_steps, "errors_by_message").items():
            messages[message_filter.filter_message(run.site_id, message, is_test_job=True)] += count
        workers = results.count_errors(selected_steps, "errors_by_worker").most_common()
        return {
            "error_messages": [{"message": text, "count": count} for text, count in messages.most_common()],
            "failing_nodes": [{"node": node, "errors": count} for node, count in workers],
        }

    return _summarize_run(run, steps) | {
        "reason": ": ".join(filter(None, [run.reason, run.private_reason if is_privileged else ""])),
        "workload": plans.describe_workload(run),
        "thresholds": plans.describe_thresholds(run),
        "trace": run.trace_name or None,
        "omitted": run.omitted_counts,
        "on_time_count": sum(step.on_time_count or 0 for step in steps) if run.is_replay else None,
        **list_errors(steps),
        "steps": [_serialize_step(step) | list_errors([step]) for step in steps],
    }


def _summarize_run(run: LoadTest, steps: Sequence[LoadTestStep]) -> Result:
    return {
        "id": run.pk,
        "site": run.site.name,
        "kind": run.kind,
        "created": periods.format_iso_timestamp(run.created_at),
        "state": run.state,
        "verdict": run.verdict or None,
        **{key: sum(getattr(step, key) for step in steps) for key in ("submitted", "done", "errors")},
        "peak_running": results.get_peak_running(steps),
        "saturation_jobs": results.find_saturation_point(run, steps),
    }


def _serialize_step(step: LoadTestStep) -> Result:
    derived = {
        "step": step.index + 1,
        "done_per_minute": step.done * periods.MINUTE / step.seconds if step.seconds else None,
    }
    keys = (*_STEP_LABELS, *_REPLAY_STEP_LABELS, "seconds", "is_saturated")
    return {key: derived[key] if key in derived else getattr(step, key) for key in keys}


def get_step_labels(result: Result) -> Mapping[str, str]:
    return _STEP_LABELS | (_REPLAY_STEP_LABELS if result["kind"] == LoadTest.Kind.REPLAY else {})


def build_step_rows(result: Result) -> list[list[Any]]:
    return [[step[key] for key in get_step_labels(result)] for step in result["steps"]]


def describe_findings(result: Result) -> list[str]:
    point, peak = result["saturation_jobs"], result["peak_running"]
    findings = [
        f"Saturated at {point:,} running jobs" if point else f"No saturation found; peak running: {peak:,}"
    ]
    if result["on_time_count"] is not None:
        findings.append(
            f"Submitted within {results.ON_TIME_SECONDS} s of their scaled times: "
            f"{result['on_time_count']:,} of {result['submitted']:,}"
        )
    return findings


def compare_results(first: Result, second: Result) -> list[Result]:
    """Return a row with COMPARISON_KEYS for each total, and for each metric of the steps of equal index."""
    rows = [(SUMMARY_LABELS[key], first[key], second[key]) for key in _COMPARED_TOTALS]
    empty_step: Result = {}
    for number, (a, b) in enumerate(zip_longest(first["steps"], second["steps"], fillvalue=empty_step), 1):
        rows += [
            (f"Step {number}: {_STEP_LABELS[key]}", a.get(key), b.get(key)) for key in _COMPARED_STEP_KEYS
        ]
    return [
        dict(zip(COMPARISON_KEYS, (metric, a, b, _compute_change_percent(a, b)), strict=True))
        for metric, a, b in rows
    ]


def _compute_change_percent(a: object, b: object) -> float | None:
    return 100 * (b - a) / a if isinstance(a, int | float) and isinstance(b, int | float) and a else None
