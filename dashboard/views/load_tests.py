"""The list of load tests, one run's result and downloads, and the comparison of two."""

from operator import itemgetter
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from dashboard.charts.figures import build_figure_csv_rows, serialize_figures
from dashboard.charts.load_tests import build_queue_figure
from dashboard.formatting import NO_VALUE, format_number
from dashboard.tables.listing import Column, build_table_page
from dashboard.views.common import build_csv_response, read_only_view
from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.load_tests import LoadTest
from exerciser.reports import load_tests as reports
from exerciser.submission.load_tests.plans import describe_omissions
from exerciser.submission.load_tests.results import get_queue_wait

_TEXT_KEYS = ("id", "site", "kind", "created", "verdict")
COLUMNS: list[Column[reports.Result]] = [
    Column(key, label, itemgetter(key), is_numeric=key not in _TEXT_KEYS)
    for key, label in reports.SUMMARY_LABELS.items()
    if key != "state"
]
_JOB_HEADER = (
    "job", "cpus", "duration", "submitted", "submit_delay", "wait", "trace_wait", "outcome", "message",
    "node",
)  # fmt: skip


def get_load_test_or_404(load_test_id: int) -> LoadTest:
    try:
        return reports.get_load_test(load_test_id)
    except GridexError as error:
        raise Http404(str(error)) from None


@read_only_view
def show_load_test_list(request: HttpRequest) -> HttpResponse:
    table = build_table_page(request, reports.list_load_tests(), COLUMNS)
    return render(request, "dashboard/load_tests/list.html", {"table": table})


@read_only_view
def show_load_test(request: HttpRequest, load_test_id: int) -> HttpResponse:
    run = get_load_test_or_404(load_test_id)
    result = reports.build_result(run, MessageFilter(request.user))
    period = _resolve_chart_period(request, run)
    figure = build_queue_figure(run, period)
    context = {
        "run": run,
        "result": result,
        "findings": [*reports.describe_findings(result), *describe_omissions(run)],
        "step_labels": reports.get_step_labels(result).values(),
        "step_rows": [list(map(_format_cell, row)) for row in reports.build_step_rows(result)],
        "has_jobs": run.jobs.exists(),
        "other_runs": run.site.load_tests.exclude(pk=run.pk)[:20],
        "period": period,
        "figure": figure,
        "figures_json": serialize_figures([figure]),
    }
    return render(request, "dashboard/load_tests/result.html", context)


@read_only_view
def show_comparison(request: HttpRequest) -> HttpResponse:
    for name in "ab":
        if not (text := request.GET.get(name, "")).isdecimal() or len(text) > 18:
            raise GridexError(f"{name}: {text[:50]!r} is not the id of a load test")
    results = [
        reports.build_result(get_load_test_or_404(int(request.GET[name])), MessageFilter(request.user))
        for name in "ab"
    ]
    rows = [list(map(_format_cell, row.values())) for row in reports.compare_results(*results)]
    return render(request, "dashboard/load_tests/comparison.html", {"results": results, "rows": rows})


@read_only_view
def export_chart_csv(request: HttpRequest, load_test_id: int) -> HttpResponse:
    run = get_load_test_or_404(load_test_id)
    period = _resolve_chart_period(request, run)
    rows = build_figure_csv_rows(build_queue_figure(run, period))
    return build_csv_response(f"load-test-{run.pk}-queue", period, rows)


@read_only_view
def export_steps_csv(request: HttpRequest, load_test_id: int) -> HttpResponse:
    run = get_load_test_or_404(load_test_id)
    result = reports.build_result(run, MessageFilter(request.user))
    rows = [list(reports.get_step_labels(result)), *reports.build_step_rows(result)]
    return build_csv_response(f"load-test-{run.pk}-steps", _get_run_period(run), rows)


@read_only_view
def export_jobs_csv(request: HttpRequest, load_test_id: int) -> HttpResponse:
    run, message_filter = get_load_test_or_404(load_test_id), MessageFilter(request.user)
    end = run.ended_at or periods.get_current_timestamp()
    rows: list[Any] = [
        (
            f"{job.cluster}.{job.proc}",
            job.cpus,
            job.duration,
            periods.format_iso_timestamp(job.submitted),
            None
            if job.arrival_offset is None
            else job.submitted - (run.started_at or 0) - job.arrival_offset,
            get_queue_wait(job, end),
            job.trace_wait,
            job.outcome,
            message_filter.filter_message(run.site_id, job.message, is_test_job=True),
            job.worker,
        )
        for job in run.jobs.filter(submitted__gt=0).defer("events", "output").order_by("pk")
    ]
    return build_csv_response(f"load-test-{run.pk}-jobs", _get_run_period(run), [_JOB_HEADER, *rows])


def _get_run_period(run: LoadTest) -> periods.Period:
    since = run.started_at or run.created_at
    return periods.Period(since, max(run.finished_at or periods.get_current_timestamp(), since) + 1)


def _resolve_chart_period(request: HttpRequest, run: LoadTest) -> periods.Period:
    """A zoom sets `since` and `until`."""
    if not request.GET.get("since"):
        return _get_run_period(run)
    return periods.parse_period(request.GET["since"], request.GET.get("until"), None, "day")


def _format_cell(value: object) -> str:
    if isinstance(value, int | float):
        return format_number(value, 1 if isinstance(value, float) else 0)
    return NO_VALUE if value is None else str(value)
