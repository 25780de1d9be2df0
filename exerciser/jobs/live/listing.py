"""List a site's test jobs, newest first. Keyset pagination makes the cost of every page equal."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Q, QuerySet

from exerciser.core.errors import GridexError
from exerciser.core.periods import Period
from exerciser.models.jobs import FailureRecord, Job, JobOutcome

PAGE_SIZE = 100


@dataclass(frozen=True)
class JobFilter:
    """Filter values from the user. An empty string matches every job."""

    period: Period
    outcome: str = ""
    worker: str = ""
    job: str = ""


class JobPage(NamedTuple):
    jobs: list[Job]
    next_cursor: str
    """Empty on the last page."""


def load_job_page(site_id: int, job_filter: JobFilter, cursor: str = "") -> JobPage:
    jobs = _filter_jobs(site_id, job_filter).defer("output", "events").order_by("-submitted", "-id")
    if cursor:
        if not (match := re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", cursor)):
            raise GridexError(f"start: {cursor!r} is not a valid page cursor")
        submitted, job_id = map(int, match.groups())
        jobs = jobs.filter(submitted__lte=submitted).exclude(submitted=submitted, id__gt=job_id)
    page_jobs = list(jobs[: PAGE_SIZE + 1])
    next_cursor = f"{page_jobs[-1].submitted}-{page_jobs[-1].pk}" if len(page_jobs) > PAGE_SIZE else ""
    return JobPage(page_jobs[:PAGE_SIZE], next_cursor)


def parse_job_id(text: str) -> tuple[int, int | None] | None:
    """Parse an id such as "12.0" into `(cluster, proc)`. `proc` is None if omitted."""
    match = re.fullmatch(r"([0-9]{1,10})(?:\.([0-9]{1,10}))?", text.strip())
    return match and (int(match[1]), int(match[2]) if match[2] else None)


def _filter_jobs(site_id: int, job_filter: JobFilter) -> QuerySet[Job]:
    jobs = Job.objects.filter(
        site_id=site_id, submitted__gte=job_filter.period.since, submitted__lt=job_filter.period.until
    )
    if job_filter.outcome:
        if job_filter.outcome not in JobOutcome.values:
            raise GridexError(f"outcome: {job_filter.outcome!r} is not one of {', '.join(JobOutcome.values)}")
        jobs = jobs.filter(outcome=job_filter.outcome)
    if job_filter.worker:
        # Include the jobs that failed on this worker and then ran on another.
        failures = FailureRecord.objects.filter(site_id=site_id, worker=job_filter.worker)
        moved_job_ids = list(failures.exclude(job__worker=job_filter.worker).values_list("job_id", flat=True))
        jobs = jobs.filter(Q(worker=job_filter.worker) | Q(pk__in=moved_job_ids))
    if queue_id := parse_job_id(job_filter.job):
        cluster, proc = queue_id
        return jobs.filter(cluster=cluster) if proc is None else jobs.filter(cluster=cluster, proc=proc)
    return jobs.filter(test_id=job_filter.job) if job_filter.job else jobs
