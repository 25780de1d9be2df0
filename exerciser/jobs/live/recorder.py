"""Record the events of test jobs as they arrive. Call these functions inside a transaction."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from django.db.models import Q

from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent
from exerciser.jobs import accounting
from exerciser.jobs.accounting import JobFailure
from exerciser.jobs.deduplication import diff_multisets, find_new_events
from exerciser.jobs.live.checks import CheckOutcome, record_check_outcomes
from exerciser.jobs.live.interruptions import RecoveryTimeGetter, flag_interruptions, neutralize_interruptions
from exerciser.jobs.live.state import (
    TERMINAL_EVENT_CODES,
    compile_job_tag_pattern,
    find_failure_worker,
    get_job_events,
    update_job_from_events,
)
from exerciser.jobs.rollups.batch import DeltaBatch, create_outage_failure
from exerciser.jobs.rollups.storage import lock_sites_for_key_share
from exerciser.models.jobs import LIVE_SOURCE, BaseJob, FailureRecord, Job, Outage
from exerciser.sites.installation import get_installation_id

SITE_HOLD_PREFIX = "The site's administrator held the job: "
MUTABLE_JOB_FIELDS = (
    "received", "started", "running_since", "ended", "outcome", "message", "worker", "output", "events",
)  # fmt: skip


class ProbeResult(NamedTuple):
    error: str
    """Empty if the probe output is correct."""
    output: str
    worker: str
    exit_code: int = 0
    """As printed by the probe, for batch systems that do not report it."""
    check_outcomes: Sequence[CheckOutcome] = ()
    check_failure: str = ""
    """The message of a required check that is critical."""


ProbeVerifier = Callable[[str], ProbeResult]


def record_live_events(
    access_point_id: int,
    events: Sequence[JobEvent],
    verify_probe: ProbeVerifier,
    suppressed_site_ids: Collection[int] = (),
    get_recovery_time: RecoveryTimeGetter = lambda: 0,
) -> None:
    """Store `events` and update the counters.

    `verify_probe` is called with the test id of each terminated job. Failures at `suppressed_site_ids` are
    not counted.
    """
    if not events:
        return
    writer = _LiveJobWriter(suppressed_site_ids, get_recovery_time)
    event_job_pairs = _match_events_to_jobs(access_point_id, events)
    events_by_test_id: dict[str, list[JobEvent]] = {}
    for event, job in event_job_pairs:
        events_by_test_id.setdefault(job.test_id, []).append(event)
    new_event_ids: set[int] = set()
    job_outcomes: list[tuple[Job, CheckOutcome]] = []
    for job in {job.test_id: job for _, job in event_job_pairs}.values():
        new_events, check_outcomes = apply_probe_result(
            job, find_new_events(get_job_events(job), events_by_test_id[job.test_id]), verify_probe
        )
        writer.append_events(job, new_events)
        job_outcomes += [(job, outcome) for outcome in check_outcomes]
        new_event_ids.update(map(id, new_events))
    status_events = [
        (event, job.site_id)
        for event, job in event_job_pairs
        if event.code in codes.CODES_WITH_RESOURCE and id(event) in new_event_ids
    ]
    writer.update_outages(status_events)
    writer.save()
    record_check_outcomes(job_outcomes)


def record_overdue_jobs(
    test_ids: Collection[str], now: int, get_recovery_time: RecoveryTimeGetter = lambda: 0
) -> None:
    _record_synthetic_event(accounting.OVERDUE, test_ids, now, get_recovery_time)


def record_vanished_jobs(
    test_ids: Collection[str], now: int, get_recovery_time: RecoveryTimeGetter = lambda: 0
) -> None:
    _record_synthetic_event(accounting.VANISHED, test_ids, now, get_recovery_time)


def record_site_holds(reasons_by_test_id: Mapping[str, str], now: int) -> None:
    """Record one failure per job. Its logged hold is routine, since it has the code of an owner's request."""
    if not reasons_by_test_id:
        return
    writer = _LiveJobWriter()
    for job in _load_jobs_and_lock_sites(Q(test_id__in=list(reasons_by_test_id), ended=None))[0]:
        if not any(event.text.startswith(SITE_HOLD_PREFIX) for event in get_job_events(job)):
            text = codes.normalize_event_text(SITE_HOLD_PREFIX + reasons_by_test_id[job.test_id])
            writer.append_events(job, [JobEvent((job.cluster, job.proc, 0), codes.HELD, now, now, text, 0)])
    writer.save()


def record_outages(retry_intervals: Mapping[int, int], now: int) -> None:
    """Record an outage failure for each site id in `retry_intervals`, at most once per its interval."""
    if not retry_intervals:
        return
    changed_at_by_site = dict(
        Outage.objects.filter(site__in=list(retry_intervals)).values_list("site", "changed_at")
    )
    writer = _LiveJobWriter()
    for site_id in lock_sites_for_key_share(
        [
            site_id
            for site_id, interval in retry_intervals.items()
            if now >= changed_at_by_site.get(site_id, 0) + interval
        ]
    ):
        writer.record_outage(site_id, now)
    writer.save()


def retract_outages(since_by_site: Mapping[int, int]) -> None:
    """Delete each site's outage failures from its `since_by_site` timestamp on."""
    outages = FailureRecord.objects.filter(source=LIVE_SOURCE, kind=accounting.FailureKind.OUTAGE)
    for site_id, since in since_by_site.items():
        retract_failures(outages.filter(site=site_id, time__gte=since))


def retract_failures(records: Iterable[FailureRecord]) -> None:
    """Delete `records` and subtract them from their sites' counters."""
    delta_batch = DeltaBatch(LIVE_SOURCE)
    for record in records:
        failure = JobFailure("", record.time, accounting.FailureKind(record.kind), record.raw_message)
        # Another transaction may have retracted the record already.
        if record.delete()[0]:
            delta_batch.add_failure(record.site_id, failure, -1)
    delta_batch.save()


def _record_synthetic_event(
    code: int, test_ids: Collection[str], now: int, get_recovery_time: RecoveryTimeGetter
) -> None:
    writer = _LiveJobWriter(get_recovery_time=get_recovery_time)
    for job in _load_jobs_and_lock_sites(Q(test_id__in=test_ids, ended=None))[0]:
        if all(event.code != code for event in get_job_events(job)):
            writer.append_events(job, [JobEvent((job.cluster, job.proc, 0), code, now, now, "", 0)])
    writer.save()


def _load_jobs_and_lock_sites(
    condition: Q, extra_site_ids: Collection[int] = ()
) -> tuple[list[Job], set[int]]:
    """Return the matching jobs, oldest first, and the site ids locked against merge or deletion."""
    while True:
        jobs = list(Job.objects.filter(condition).order_by("submitted", "pk"))
        site_ids = {job.site_id for job in jobs}
        locked_ids = lock_sites_for_key_share({*site_ids, *extra_site_ids})
        if site_ids <= locked_ids:
            return jobs, locked_ids


def _match_events_to_jobs(access_point_id: int, events: Sequence[JobEvent]) -> list[tuple[JobEvent, Job]]:
    """Return `(event, job)` pairs, omitting events of non-test jobs. New jobs are not saved yet."""
    pattern = compile_job_tag_pattern(get_installation_id())
    tags = {event: pattern.search(event.text) for event in events if event.code == codes.SUBMIT}
    matched_tags = [tag for tag in tags.values() if tag]
    clusters = {event.job_id[0] for event in events}
    jobs, site_ids = _load_jobs_and_lock_sites(
        Q(test_id__in=[tag[2] for tag in matched_tags])
        | Q(access_point=access_point_id, cluster__in=clusters),
        [int(tag[1]) for tag in matched_tags],
    )
    jobs_by_test_id = {job.test_id: job for job in jobs}
    jobs_by_queue_id = {
        (job.cluster, job.proc): job for job in jobs if job.access_point_id == access_point_id
    }
    event_job_pairs = []
    for event in events:
        cluster, proc = queue_id = event.job_id[:2]
        if event.code == codes.SUBMIT:
            jobs_by_queue_id.pop(queue_id, None)
            tag = tags[event]
            if tag and tag[2] in jobs_by_test_id:
                jobs_by_queue_id[queue_id] = jobs_by_test_id[tag[2]]
                continue
            if tag and int(tag[1]) in site_ids:
                jobs_by_queue_id[queue_id] = jobs_by_test_id[tag[2]] = Job(
                    site_id=int(tag[1]), access_point_id=access_point_id, test_id=tag[2],
                    cluster=cluster, proc=proc, submitted=event.time,
                )  # fmt: skip
        if queue_id in jobs_by_queue_id and event.code != codes.JOB_AD:
            event_job_pairs.append((strip_unneeded_text(event), jobs_by_queue_id[queue_id]))
    return event_job_pairs


def strip_unneeded_text(event: JobEvent) -> JobEvent:
    # The job row already has the tag and site; two weeks of copies would take 500 MB.
    is_redundant = event.code == codes.SUBMIT or event.code in codes.CODES_WITH_RESOURCE
    # A test job's PeriodicRemove is gridex's policy, so the removal is not a failure of the site.
    is_self_removal = event.code == codes.ABORTED and "job attribute PeriodicRemove" in event.text
    return event._replace(text="") if is_redundant or is_self_removal else event


def apply_probe_result(
    job: BaseJob, events: list[JobEvent], verify_probe: ProbeVerifier
) -> tuple[list[JobEvent], Sequence[CheckOutcome]]:
    """Truncate `events` after the terminal event, insert any probe failure, and return check results."""
    if job.ended is not None:
        return [], ()
    end = next((index for index, event in enumerate(events) if event.code in TERMINAL_EVENT_CODES), None)
    if end is None:
        return events, ()
    *earlier_events, terminal_event = events[: end + 1]
    if terminal_event.code != codes.TERMINATED:
        return [*earlier_events, terminal_event], ()
    result = verify_probe(job.test_id)
    check_lines = "".join(outcome.format_line() for outcome in result.check_outcomes)
    job.output, job.worker = check_lines + result.output.replace("\0", ""), result.worker or job.worker
    terminal_event = terminal_event._replace(number=terminal_event.number or result.exit_code)
    code, error = accounting.CHECK_FAILED, result.check_failure
    if not (error or terminal_event.text or terminal_event.number):
        code, error = accounting.WRONG_OUTPUT, result.error
    if error:
        earlier_events.append(terminal_event._replace(code=code, text=codes.normalize_event_text(error)))
    return [*earlier_events, terminal_event], result.check_outcomes


class _LiveJobWriter:
    def __init__(
        self, suppressed_site_ids: Collection[int] = (), get_recovery_time: RecoveryTimeGetter = lambda: 0
    ) -> None:
        self.get_recovery_time = get_recovery_time
        self.suppressed_site_ids = suppressed_site_ids
        self.delta_batch = DeltaBatch(LIVE_SOURCE)
        self.jobs: list[Job] = []
        self.failure_records: list[FailureRecord] = []
        self.outages: dict[int, Outage] = {}

    def append_events(self, job: Job, new_events: list[JobEvent]) -> None:
        if not new_events:
            return
        known = get_job_events(job)
        events = flag_interruptions(known, new_events, self.get_recovery_time)
        before, after = (
            accounting.account_job_events(neutralize_interruptions(version)) for version in (known, events)
        )
        update_job_from_events(job, events, after)
        self.jobs.append(job)
        # The job's tag determines the site; site names in the events are ignored.
        for (time, kind), sign in diff_multisets(
            *([delta[1:] for delta in result.deltas] for result in (before, after))
        ):
            self.delta_batch.add_delta(job.site_id, time, sign * kind)
        for failure, sign in diff_multisets(
            *([failure._replace(site="") for failure in result.failures] for result in (before, after))
        ):
            if sign > 0:
                self._record_failure(job.site_id, failure, job)
            elif record := job.failures.filter(time=failure.time, raw_message=failure.raw_message).first():
                record.delete()
                self.delta_batch.add_failure(job.site_id, failure, sign)

    def update_outages(self, status_events: list[tuple[JobEvent, int]]) -> None:
        known = Outage.objects.in_bulk({site_id for _, site_id in status_events})
        for event, site_id in status_events:
            latest = self.outages.get(site_id) or known.get(site_id)
            is_down = latest is not None and not latest.is_resolved
            if event.code in accounting.RESOURCE_DOWN_CODES and not is_down:
                self.record_outage(site_id, event.time)
            elif event.code not in accounting.RESOURCE_DOWN_CODES and is_down:
                self.outages[site_id] = Outage(site_id=site_id, changed_at=event.time, is_resolved=True)

    def record_outage(self, site_id: int, time: int) -> None:
        self.outages[site_id] = Outage(site_id=site_id, changed_at=time)
        self._record_failure(site_id, create_outage_failure(time))

    def _record_failure(self, site_id: int, failure: JobFailure, job: Job | None = None) -> None:
        if site_id not in self.suppressed_site_ids:
            _, time, kind, raw_message, hold_code = failure
            message = self.delta_batch.add_failure(site_id, failure)
            self.failure_records.append(
                FailureRecord(
                    site_id=site_id,
                    job=job,
                    time=time,
                    kind=kind,
                    message=message,
                    raw_message=raw_message,
                    hold_code=hold_code,
                    worker=find_failure_worker(job, failure) if job else "",
                )
            )

    def save(self) -> None:
        Job.objects.bulk_create(
            self.jobs, update_conflicts=True, unique_fields=["test_id"], update_fields=MUTABLE_JOB_FIELDS
        )
        FailureRecord.objects.bulk_create(self.failure_records)
        Outage.objects.bulk_create(
            self.outages.values(),
            update_conflicts=True,
            unique_fields=["site"],
            update_fields=["changed_at", "is_resolved"],
        )
        self.delta_batch.save()
