"""Record the events of load test jobs, without changing a site's counters. Call inside a transaction."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from django.db.models import Q

from exerciser.condor.job_ads import LOAD_TEST_PREFIX
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent
from exerciser.jobs import accounting
from exerciser.jobs.deduplication import find_new_events
from exerciser.jobs.error_messages import normalize_error_message
from exerciser.jobs.live import recorder, state
from exerciser.jobs.live.interruptions import RecoveryTimeGetter, flag_interruptions, neutralize_interruptions
from exerciser.models.load_tests import LoadTestJob
from exerciser.sites.installation import get_installation_id

_MUTABLE_FIELDS = (*recorder.MUTABLE_JOB_FIELDS, "cluster", "proc", "submitted", "failures")


@dataclass(frozen=True)
class LoadTestRecorder:
    load_test_ids: Collection[int]
    """The access point's unfinished runs."""
    get_recovery_time: RecoveryTimeGetter

    def record_events(
        self, events: Sequence[JobEvent], verify_probe: recorder.ProbeVerifier
    ) -> list[JobEvent]:
        """Store the events of load test jobs, and return all others."""
        if not events:
            return []
        pattern = state.compile_job_tag_pattern(get_installation_id())
        test_ids = {
            event: tag[2]
            for event in events
            if event.code == codes.SUBMIT
            and (tag := pattern.search(event.text))
            and tag[2].startswith(LOAD_TEST_PREFIX)
        }
        clusters = {event.job_id[0] for event in events}
        jobs = self._load_open_jobs(Q(test_id__in=test_ids.values()) | Q(cluster__in=clusters))
        jobs_by_queue_id = {(job.cluster, job.proc): job for job in jobs.values() if job.submitted}
        events_by_job: dict[LoadTestJob, list[JobEvent]] = {}
        other_events = []
        for event in events:
            queue_id = event.job_id[:2]
            if event.code == codes.SUBMIT:
                jobs_by_queue_id.pop(queue_id, None)
                if job := jobs.get(test_ids.get(event, "")):
                    jobs_by_queue_id[queue_id] = job
                    if job.submitted:
                        continue
                    (job.cluster, job.proc), job.submitted = queue_id, event.time
            if job := jobs_by_queue_id.get(queue_id):
                if event.code != codes.JOB_AD:
                    events_by_job.setdefault(job, []).append(recorder.strip_unneeded_text(event))
            elif event not in test_ids:
                other_events.append(event)
        for job, job_events in events_by_job.items():
            new_events = find_new_events(state.get_job_events(job), job_events)
            self._append_events(job, recorder.apply_probe_result(job, new_events, verify_probe)[0])
        _save_jobs(events_by_job)
        return other_events

    def record_synthetic_event(self, code: int, texts_by_test_id: Mapping[str, str], now: int) -> None:
        """Add an event to each job that has none with this `code` and text."""
        jobs = self._load_open_jobs(Q(test_id__in=list(texts_by_test_id))).values()
        for job in jobs:
            text = codes.normalize_event_text(texts_by_test_id[job.test_id])
            if all((event.code, event.text) != (code, text) for event in state.get_job_events(job)):
                self._append_events(job, [JobEvent((job.cluster, job.proc, 0), code, now, now, text, 0)])
        _save_jobs(jobs)

    def _load_open_jobs(self, condition: Q) -> dict[str, LoadTestJob]:
        jobs = LoadTestJob.objects.filter(condition, load_test__in=self.load_test_ids, ended=None)
        return {job.test_id: job for job in jobs.select_for_update()}

    def _append_events(self, job: LoadTestJob, new_events: list[JobEvent]) -> None:
        if not new_events:
            return
        events = flag_interruptions(state.get_job_events(job), new_events, self.get_recovery_time)
        result = accounting.account_job_events(neutralize_interruptions(events))
        state.update_job_from_events(job, events, result)
        job.failures = [
            [
                failure.time,
                normalize_error_message(failure.raw_message),
                state.find_failure_worker(job, failure),
            ]
            for failure in result.failures
        ]
        if not job.failures:
            job.output = ""


def _save_jobs(jobs: Collection[LoadTestJob]) -> None:
    # An upsert is much faster than the CASE expressions of `bulk_update`.
    LoadTestJob.objects.bulk_create(
        jobs, update_conflicts=True, unique_fields=["id"], update_fields=_MUTABLE_FIELDS
    )
