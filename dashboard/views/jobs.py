"""The list of a site's test jobs, and the job detail page."""

from typing import NamedTuple

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from dashboard.filters import get_period_parameters, resolve_period
from dashboard.formatting import format_seconds, format_timestamp
from dashboard.views.common import get_site_or_404, read_only_view
from exerciser.core.periods import to_local_datetime
from exerciser.core.text import strip_control_characters
from exerciser.jobs.live.listing import JobFilter, load_job_page
from exerciser.jobs.live.timeline import build_job_timeline
from exerciser.models.jobs import Job, JobOutcome
from exerciser.sites.permissions import can_view_private_details

# Each outcome uses the colour of the most similar health state.
OUTCOME_COLOURS = {
    JobOutcome.QUEUED.value: "waiting",
    JobOutcome.RUNNING.value: "waiting",
    JobOutcome.HELD.value: "degraded",
    JobOutcome.DONE.value: "good",
    JobOutcome.FAILED.value: "failing",
    JobOutcome.REMOVED.value: "unknown",
}


class JobRow(NamedTuple):
    job: Job
    colour: str
    submitted: str
    wait_time: str
    run_time: str


@read_only_view
def show_job_list(request: HttpRequest, slug: str) -> HttpResponse:
    site = get_site_or_404(slug)
    query = request.GET.dict()
    period, range_name = resolve_period(query, "month")
    job_filter = JobFilter(
        period, *(strip_control_characters(query.get(name, "")) for name in ("outcome", "worker", "job"))
    )
    jobs, next_cursor = load_job_page(site.pk, job_filter, query.get("start", ""))
    context = {
        "site": site,
        "job_filter": job_filter,
        "range_name": range_name,
        "period_parameters": get_period_parameters(query).items(),
        "outcomes": JobOutcome.choices,
        "rows": [_build_job_row(job) for job in jobs],
        "older": next_cursor,
        "retention_days": settings.GRIDEX_KEEP_DAYS,
    }
    return render(request, "dashboard/jobs/list.html", context)


@read_only_view
def show_job_detail(request: HttpRequest, slug: str, job_id: int) -> HttpResponse:
    site = get_site_or_404(slug)
    job = get_object_or_404(Job.objects.select_related("access_point"), site=site, pk=job_id)
    context = {
        "site": site,
        "job": job,
        "row": _build_job_row(job),
        "entries": [
            (to_local_datetime(entry.time), entry.time - job.submitted, entry)
            for entry in build_job_timeline(job)
        ],
        "can_view_details": can_view_private_details(request.user, site.pk),
    }
    return render(request, "dashboard/jobs/detail.html", context)


def _build_job_row(job: Job) -> JobRow:
    return JobRow(
        job,
        OUTCOME_COLOURS[job.outcome],
        format_timestamp(job.submitted),
        _format_elapsed_time(job.submitted, job.started),
        _format_elapsed_time(job.started, job.ended),
    )


def _format_elapsed_time(start: int | None, end: int | None) -> str:
    return format_seconds(None if start is None or end is None else max(end - start, 0))
