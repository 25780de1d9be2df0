"""OpenAPI schemas, whose class names are public. Responses skip validation for speed; tests check them."""

from typing import Annotated

from ninja import Field, Schema
from pydantic import WithJsonSchema

from exerciser.core.periods import NAMED_RANGES
from exerciser.health.states import DiagnosisCause, HealthState

NullableFloats = list[float | None]
# The alias names are the enums' names in the OpenAPI description.
type State = Annotated[HealthState, WithJsonSchema({"type": "string", "enum": list(HealthState)})]
type Cause = Annotated[DiagnosisCause, WithJsonSchema({"type": "string", "enum": list(DiagnosisCause)})]

TIME_FORMAT_HELP = "An ISO 8601 date or date-time, or a span back from now such as 90m or 7d."


class PeriodQuery(Schema):
    range: str = Field("", description=f"One of {', '.join(NAMED_RANGES)}.", examples=["week"])
    since: str = Field("", description=f"{TIME_FORMAT_HELP} Included.", examples=["2027-01-04"])
    until: str = Field("", description=f"{TIME_FORMAT_HELP} Not included; now if left out.", examples=["90m"])


class SiteQuery(Schema):
    site: list[str] = Field([], description="Only the sites with these names, slugs or aliases.")
    category: list[str] = Field([], description="Only the sites of these categories.")


class ReportQuery(SiteQuery, PeriodQuery):
    pass


class Refusal(Schema):
    detail: str = Field(description="Why the request was rejected, starting with the parameter at fault.")


class SiteEntry(Schema):
    slug: str
    name: str
    category: str
    simul: int = Field(description="How many test jobs are kept at the site.")
    health: State = Field(description=f"{', '.join(HealthState)}.")
    cause: Cause = Field(description=f"{', '.join(DiagnosisCause)}.")
    diagnosis: str = Field(description="The cause, the evidence and what to try, in one sentence.")
    institution: str
    archived: bool
    simulated: bool


class SiteList(Schema):
    sites: list[SiteEntry]


class SummaryRow(Schema):
    site: str
    category: str
    simul: int
    submitted: int
    received: int = Field(description="Jobs that reached the site.")
    done: int
    errors: int = Field(description="Problems, not jobs.")
    run_hours: float = Field(description="Approximate wall time, output transfer included.")


class ErrorCount(Schema):
    site: str
    message: str
    count: int


class Report(Schema):
    since: str = Field(description="The period used: an old edge moves out to the unit that is kept.")
    until: str
    sites: list[SummaryRow]
    errors: list[ErrorCount]


class ProjectUse(Schema):
    name: str
    organization: str
    cpu_hours: float
    percent: float | None = Field(description="Of the Allocated CPU-hours.")
    mean_cpus: float | None
    peak_cpus: float | None
    gpu_hours: float | None
    memory_gb_hours: float | None
    cpu_hours_consumed: float | None
    cpu_hours_measured: float | None = Field(description="The cpu_hours of the slots that report Consumed.")
    memory_gb_hours_consumed: float | None
    memory_gb_hours_measured: float | None
    cpu_efficiency: float | None = Field(description="Consumed as a percentage of measured.")
    memory_efficiency: float | None
    is_test_jobs: bool = Field(description="gridex's own jobs, which are not in the Contributed totals.")


class ProjectLine(Schema):
    name: str
    cpus: NullableFloats


class ProjectSeries(Schema):
    time: list[int]
    step: int
    series: list[ProjectLine] = Field(description="The largest projects, then the rest as one.")


class JobCounts(Schema):
    time: list[int]
    step: int
    done: list[int]
    errors: list[int]


class Capacity(Schema):
    since: str = Field(description="The period used.")
    until: str
    zone: str = Field(description="The time zone in which days are cut.")
    simulated: bool
    time: list[int] = Field(description="The start of each point, from the site's first data in the period.")
    step: int = Field(description="Seconds a point. A point is a mean, weighted by time.")
    series: dict[str, NullableFloats] = Field(
        description="{cpus,memory,disk,gpus,bcus,memory_per_cpu,disk_per_cpu}_{allocated,contributed}, eps, "
        "{cpus,memory}_{consumed,measured}, "
        "stranded_cpus, and from showq cluster_*, grid_* and local_*. Memory and disk are GB. A gap is null."
    )
    reported: list[str] = Field(description="The series that have any value.")
    has_gpus: bool = Field(description="Whether the site has ever had any.")
    latest: dict[str, float | bool | None] | None = Field(
        description="The newest sample in the period: time, stale, projects, utilisation and each series."
    )
    failing_pools: list[str] = Field(
        description="The pools that listed the site and are failing, which leaves a gap."
    )
    daily: dict[str, NullableFloats | list[str]] = Field(
        description="date, hours_covered, cpu_hours_{allocated,contributed}, "
        "{memory,disk}_gb_hours_allocated, projects, organizations and limited_* (percent)."
    )
    days_per_value: int = Field(description="More than 1 only in periods of several years.")
    totals: dict[str, float | None] = Field(
        description="{cpu,gpu,memory_gb}_hours_{allocated,contributed}, "
        "{cpu,memory_gb}_hours_{consumed,measured}, cpu_hours_stranded, {cpu,memory}_efficiency (percent), "
        "peaks and hours covered in the period. cpu_hours_from_history and hours_covered_by_history are the "
        "parts of cpu_hours_contributed and hours_covered that come from job history."
    )
    cpu_breakdown: dict[str, float | None] | None = Field(
        description="The Allocated CPU-hours as consumed, unmeasured, claimed_idle, stranded and unclaimed."
    )
    projects: list[ProjectUse] = Field(description="Largest first, from projects_since to projects_until.")
    projects_since: str
    projects_until: str
    unused: dict[str, float | None] | None = Field(
        description="The cpu_hours and percent that no job claimed."
    )
    by_project: ProjectSeries
    jobs: JobCounts = Field(description="Jobs done and errors over time.")
