"""Record job events from the event logs, and recover missing events from the schedd's queue and history."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from django.db.models import QuerySet

from exerciser.condor.job_ads import QueuedJob, QueueStatus
from exerciser.condor.schedd import ScheddClient
from exerciser.core.periods import HOUR
from exerciser.formats.eventlog import JobEvent, parse_event_chunk
from exerciser.formats.eventlog.events import SUBMIT
from exerciser.jobs.accounting import VANISHED
from exerciser.jobs.live.interruptions import RecoveryTimeGetter
from exerciser.jobs.live.load_tests import LoadTestRecorder
from exerciser.jobs.live.recorder import ProbeResult, record_live_events, record_vanished_jobs
from exerciser.jobs.live.state import compile_job_tag_pattern, get_job_events
from exerciser.models.access_points import AccessPoint
from exerciser.models.jobs import BaseJob, Job
from exerciser.models.load_tests import LoadTestJob
from exerciser.sites.locks import begin_test_job_transaction
from exerciser.submission import event_recovery
from exerciser.submission.log_reader import delete_old_logs, get_log_time_zone, read_new_log_events
from exerciser.submission.probes.protocol import verify_probe_output
from exerciser.submission.workspace import AccessPointWorkspace

# The history is ordered by dequeue time, which can be later than the completion time.
_HISTORY_MARGIN = HOUR
# HTCondor can write a hold event after it updates the queue.
HOLD_EVENT_TIMEOUT = 10


def get_unfinished_jobs(access_point: AccessPoint) -> QuerySet[Job]:
    return Job.objects.filter(access_point=access_point, ended=None)


@dataclass(frozen=True)
class EventSynchronizer:
    access_point: AccessPoint
    workspace: AccessPointWorkspace
    schedd: ScheddClient
    suppressed_site_ids: Collection[int]
    """Sites whose failures are not counted as site errors, because their credential is invalid."""
    get_recovery_time: RecoveryTimeGetter
    load_test_ids: Collection[int] = ()

    @property
    def load_test_recorder(self) -> LoadTestRecorder:
        return LoadTestRecorder(self.load_test_ids, self.get_recovery_time)

    @property
    def _load_test_jobs(self) -> QuerySet[LoadTestJob]:
        return LoadTestJob.objects.filter(load_test__in=self.load_test_ids, submitted__gt=0)

    def sync_events(self, queue: Sequence[QueuedJob], now: int) -> None:
        """Query `queue` before calling this, so that the logs hold every event of the jobs absent from it."""
        queued_ids = {job.test_id for job in queue}
        dequeued_ids = self.workspace.list_test_ids() - queued_ids
        batch = read_new_log_events(self.access_point, self.workspace.logs_directory)
        events = _parse_log_chunks(batch.chunks)
        submit_events = _parse_log_chunks(self._recover_submit_events(queue, dequeued_ids, events))
        if submit_events or batch.chunks or batch.obsolete_position_ids:
            with begin_test_job_transaction():
                self._record_events([*submit_events, *events])
                batch.save_positions()
        self._recover_hold_events(queue, now)
        self._finalize_dequeued_jobs(queued_ids, now)
        self.workspace.delete_job_directories(dequeued_ids)
        delete_old_logs(self.workspace.logs_directory, {job.log_path for job in queue}, now)

    def _recover_submit_events(
        self, queue: Sequence[QueuedJob], dequeued_ids: set[str], events: list[JobEvent]
    ) -> list[bytes]:
        unrecorded_ids = dequeued_ids | {job.test_id for job in queue}
        unrecorded_ids -= set(get_unfinished_jobs(self.access_point).values_list("test_id", flat=True))
        tag_pattern = compile_job_tag_pattern(self.schedd.installation_id)
        unrecorded_ids -= {
            match[2] for event in events if event.code == SUBMIT and (match := tag_pattern.search(event.text))
        }
        for rows in (self._load_test_jobs, Job.objects.all()):
            unrecorded_ids -= set(rows.filter(test_id__in=unrecorded_ids).values_list("test_id", flat=True))
        jobs = [job for job in queue if job.test_id in unrecorded_ids]
        # A job directory without a history record belongs to a failed submit.
        if history_ids := unrecorded_ids & dequeued_ids:
            since = min(map(self.workspace.get_job_mtime, history_ids)) - _HISTORY_MARGIN
            jobs += [history_job.job for history_job in self.schedd.query_history(history_ids, since)]
        return [event_recovery.synthesize_submit_event(job, self.schedd.installation_id) for job in jobs]

    def _recover_hold_events(self, queue: Sequence[QueuedJob], now: int) -> None:
        held_jobs = {
            job.test_id: job
            for job in queue
            if job.status == QueueStatus.HELD and job.status_since <= now - HOLD_EVENT_TIMEOUT
        }
        hold_events = _parse_log_chunks(
            chunk
            for test_id, row in self._load_unfinished_jobs(held_jobs).items()
            if (
                chunk := event_recovery.synthesize_hold_events(
                    held_jobs[test_id], get_job_events(row), held_jobs[test_id].status_since
                )
            )
        )
        if hold_events:
            with begin_test_job_transaction():
                self._record_events(hold_events)

    def _load_unfinished_jobs(self, test_ids: Collection[str]) -> dict[str, BaseJob]:
        if not test_ids:
            return {}
        test_jobs = get_unfinished_jobs(self.access_point).filter(test_id__in=list(test_ids))
        load_test_jobs = self._load_test_jobs.filter(ended=None, test_id__in=list(test_ids))
        rows: list[BaseJob] = [*test_jobs, *load_test_jobs]
        return {row.test_id: row for row in rows}

    def _finalize_dequeued_jobs(self, queued_ids: set[str], now: int) -> None:
        """Record an outcome for each job that left the queue without a terminal event."""
        unfinished_ids = {
            test_id
            for jobs in (get_unfinished_jobs(self.access_point), self._load_test_jobs.filter(ended=None))
            for test_id in jobs.values_list("test_id", flat=True)
        }
        dequeued_jobs = self._load_unfinished_jobs(unfinished_ids - queued_ids)
        if not dequeued_jobs:
            return
        history = self.schedd.query_history(
            dequeued_jobs, min(row.submitted for row in dequeued_jobs.values()) - _HISTORY_MARGIN
        )
        terminal_events = [
            event_recovery.synthesize_terminal_events(
                history_job, get_job_events(dequeued_jobs[history_job.job.test_id])
            )
            for history_job in history
        ]
        with begin_test_job_transaction():
            self._record_events(_parse_log_chunks(terminal_events))
            vanished_ids = dequeued_jobs.keys() - {history_job.job.test_id for history_job in history}
            record_vanished_jobs(vanished_ids, now, self.get_recovery_time)
            self.load_test_recorder.record_synthetic_event(VANISHED, dict.fromkeys(vanished_ids, ""), now)

    def _record_events(self, events: Sequence[JobEvent]) -> None:
        record_live_events(
            self.access_point.pk,
            self.load_test_recorder.record_events(events, self._verify_probe),
            self._verify_probe,
            self.suppressed_site_ids,
            self.get_recovery_time,
        )

    def _verify_probe(self, test_id: str) -> ProbeResult:
        return verify_probe_output(self.workspace.jobs_directory / test_id, test_id)


def _parse_log_chunks(chunks: Iterable[bytes]) -> list[JobEvent]:
    return [event for chunk in chunks for event in parse_event_chunk(chunk, get_log_time_zone())]
