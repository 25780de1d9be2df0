from django.http import HttpRequest
from ninja import Field, Query, Router, Schema

from dashboard.api.schemas import Refusal
from exerciser.core.periods import get_current_timestamp
from exerciser.reports.placement import JobFit, JobSize, rank_sites

router = Router()


class Job(Schema):
    cpus: int = Field(JobSize.cpus, description="Cores")
    memory_gb: float = Field(JobSize.memory_gb, description="Memory in GB of 1024 MiB")
    disk_gb: float = Field(JobSize.disk_gb, description="Disk in GB of 1024 MiB")
    gpus: int = Field(JobSize.gpus, description="GPUs")


class RankedSite(Schema):
    slug: str
    name: str
    health: str
    fit: JobFit = Field(
        description="Whether the job fits a free slot (now), only a busy one, or none (never)"
    )
    room: int | None = Field(
        description="Such jobs that fit in its free slots; null without a current sample"
    )
    free_cpus: float | None = Field(description="Cores that a job could use; null without a current sample")
    wait_seconds: float | None = Field(
        description="The median queue wait of its latest test jobs, or else the mean in showq"
    )
    simulated: bool


class Ranking(Schema):
    job: Job
    sites: list[RankedSite]


@router.get(
    "/where",
    response={200: Ranking, 400: Refusal},
    operation_id="dashboard_api_placement_where",
    summary="Where",
)
def get_site_ranking(request: HttpRequest, job: Query[Job]) -> Ranking:
    """Where a job of this size can run: the sites in order of fit, health, room and recent queue wait."""
    return Ranking(
        job=job,
        sites=[
            RankedSite(
                slug=site.slug,
                name=site.name,
                health=health.state,
                fit=fit,
                room=job_count,
                free_cpus=free_cpus,
                wait_seconds=wait_seconds,
                simulated=site.simulated,
            )
            for site, health, fit, job_count, free_cpus, wait_seconds in rank_sites(
                JobSize(**job.model_dump()), get_current_timestamp()
            )
        ],
    )
