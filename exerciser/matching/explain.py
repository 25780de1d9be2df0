"""Format the match analysis of a queued or saved job for a terminal."""

from collections.abc import Sequence
from typing import Any

from exerciser.condor.evaluator import get_attribute_text
from exerciser.condor.match_ads import SlotText, query_local_jobs, query_local_slots
from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.jobs.live.listing import parse_job_id
from exerciser.matching.analysis import analyze_job_match
from exerciser.matching.presentation import AnalysisFormatter, format_outline_lines, format_slot_count
from exerciser.matching.sources import fetch_slots_for_jobs

IDLE_STATUS = "1"
STATUS_DESCRIPTIONS = {
    IDLE_STATUS: "is idle",
    "2": "is running",
    "3": "is being removed",
    "4": "has completed",
    "5": "is held",
    "6": "is sending its output",
    "7": "is suspended",
}
UNMATCHED_UNIVERSES = {"7": "scheduler", "9": "grid", "12": "local"}


def explain_queued_job(job_id: str) -> list[str]:
    """A `job_id` without a proc number selects the cluster's first idle job."""
    if (parsed := parse_job_id(job_id)) is None:
        raise GridexError(f"--job: {job_id!r} is not a job id such as 12.0")
    cluster, proc = parsed
    constraint = f"ClusterId == {cluster}" + ("" if proc is None else f" && ProcId == {proc}")
    jobs = query_local_jobs(f"{constraint} && JobStatus == {IDLE_STATUS}", limit=1) or query_local_jobs(
        constraint, limit=1
    )
    if not jobs:
        raise GridexError(f"there is no job {job_id.strip()} in the queue")
    if universe_description := _describe_unmatched_universe(jobs[0]):
        return [*_format_job_status(jobs[0]), universe_description]
    return _format_job_status(jobs[0]) + _format_match_analysis(
        jobs[0], fetch_slots_for_jobs(jobs, query_local_slots), periods.get_current_timestamp(), "in the pool"
    )


def explain_saved_job(job_ad: str, slots: str) -> list[str]:
    # Imported lazily: importing the file readers takes longer than analyzing a small pool.
    from exerciser.matching.file_input import read_saved_ads

    jobs, saved_slots, timestamp, warnings = read_saved_ads(job_ad, slots)
    job = next((job for job in jobs if get_attribute_text(job, "JobStatus") == IDLE_STATUS), jobs[0])
    selection_lines = (
        [f"{strip_control_characters(job_ad)} holds {len(jobs):,} jobs, of which this is one."]
        if len(jobs) > 1
        else []
    )
    return (
        warnings
        + _format_job_status(job)
        + selection_lines
        + _format_match_analysis(
            job, saved_slots, timestamp, f"as of {periods.format_iso_timestamp(timestamp)}"
        )
    )


def _format_job_status(job: Any) -> list[str]:
    cluster, proc = get_attribute_text(job, "ClusterId"), get_attribute_text(job, "ProcId") or "0"
    status = STATUS_DESCRIPTIONS.get(
        get_attribute_text(job, "JobStatus") or IDLE_STATUS, "is in an unknown state"
    )
    lines = [f"Job {cluster}.{proc} {status}." if cluster else f"The job {status}."]
    if status == STATUS_DESCRIPTIONS["5"] and (reason := get_attribute_text(job, "HoldReason")):
        lines.append(f"No slot will take it until it is released. The reason for the hold: {reason}")
    return list(map(strip_control_characters, lines))


def _describe_unmatched_universe(job: Any) -> str:
    if not (universe := UNMATCHED_UNIVERSES.get(get_attribute_text(job, "JobUniverse") or "")):
        return ""
    destination = get_attribute_text(job, "GridResource") or "the access point"
    outage_suffix = (
        ", which is down"
        if (get_attribute_text(job, "GridResourceUnavailableTime") or "").lstrip("0").isdigit()
        else ""
    )
    return strip_control_characters(
        f"It is a {universe} universe job: it takes no slot of this pool, "
        f"and goes to {destination}{outage_suffix}."
    )


def _format_match_analysis(
    job: Any, slots: Sequence[SlotText], now: int, source_description: str
) -> list[str]:
    analysis = analyze_job_match(job, slots, now)
    if not analysis.slot_count:
        return ["The collector lists no slots: no EP is running, or none can reach it."]
    return [
        f"{format_slot_count(analysis.slot_count)} {source_description}:",
        "",
        *format_outline_lines(AnalysisFormatter(analysis, is_private=True).build_outline()),
    ]
