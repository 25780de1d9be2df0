"""Synthesize events that are missing from a log, from the job's queue or history record."""

from collections.abc import Sequence
from datetime import UTC, datetime

from exerciser.condor.job_ads import HistoryJob, QueuedJob
from exerciser.formats.eventlog.events import EXECUTE, HELD, RELEASED, JobEvent, normalize_event_text
from exerciser.sites.installation import format_submit_tag


def synthesize_submit_event(job: QueuedJob, installation_id: str) -> bytes:
    tag = format_submit_tag(installation_id, job.site_id, job.test_id)
    return _format_log_event(0, job, job.submitted_at, f"Job submitted from host: <unknown>\n    {tag}")


def synthesize_hold_events(job: QueuedJob, recorded_events: Sequence[JobEvent], timestamp: int) -> bytes:
    """Return the events of `job.latest_hold`, or no bytes if `recorded_events` include that hold."""
    hold = job.latest_hold
    codes = [event.code for event in recorded_events if event.code in (EXECUTE, HELD, RELEASED)]
    if not hold or codes.count(HELD) >= hold.total_count or codes[-1:] == [HELD]:
        return b""
    text = f"Job was held.\n\t{normalize_event_text(hold.reason)}\n\tCode {hold.code} Subcode 0"
    release_event = _format_log_event(RELEASED, job, timestamp, "Job was released.")
    return _format_log_event(HELD, job, timestamp, text) + (release_event if hold.is_released else b"")


def synthesize_terminal_events(history_job: HistoryJob, recorded_events: Sequence[JobEvent]) -> bytes:
    earlier_events = b""
    if history_job.started_at and all(event.code != EXECUTE for event in recorded_events):
        earlier_events = _format_log_event(
            1, history_job.job, history_job.started_at, "Job executing on host: "
        )
    # The history does not record the time of a hold.
    earlier_events += synthesize_hold_events(history_job.job, recorded_events, history_job.ended_at)
    if history_job.exit_code is not None:
        termination = f"(1) Normal termination (return value {history_job.exit_code})"
    elif history_job.signal is not None:
        termination = f"(0) Abnormal termination (signal {history_job.signal})"
    else:
        return earlier_events + _format_log_event(
            9, history_job.job, history_job.ended_at, "Job was aborted.\n\tAs the schedd's history shows"
        )
    return earlier_events + _format_log_event(
        5, history_job.job, history_job.ended_at, f"Job terminated.\n\t{termination}"
    )


def _format_log_event(code: int, job: QueuedJob, timestamp: int, text: str) -> bytes:
    formatted_time = datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M:%SZ")
    return f"{code:03} ({job.cluster:03}.{job.proc:03}.000) {formatted_time} {text}\n...\n".encode()
