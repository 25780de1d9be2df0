import orjson
from django.http import HttpRequest, HttpResponse
from ninja import Field, Query, Router, Schema

from dashboard.api.schemas import PeriodQuery, Refusal
from dashboard.filters import resolve_usage_scope
from exerciser.core.db import read_consistent_snapshot
from exerciser.core.periods import parse_period
from exerciser.reports.usage.query import UsageQuery
from exerciser.reports.usage.scope import DEFAULT_RANGE, KEYS, parse_keys

router = Router()


class UsageParameters(PeriodQuery):
    by: str = Field("site", description=f"Any of {', '.join(KEYS)}.", examples=["project,month"])
    site: list[str] = Field([], description="A name, slug or alias. Each filter may be repeated.")
    institution: list[str] = Field([], description="A name or slug.")
    category: list[str] = Field([], description="A name.")
    project: list[str] = Field([], description="A name or slug.")
    organization: list[str] = Field([], description="A project's home.")
    field: list[str] = Field([], description="A field of science.")


class UsageHours(Schema):
    cpu_hours_allocated: float | None = Field(description="Null if grouped or filtered by a project's keys.")
    cpu_hours_contributed: float | None
    cpu_hours_consumed: float | None
    cpu_hours_measured: float | None = Field(description="Contributed by the slots that report Consumed.")
    cpu_hours_stranded: float | None
    cpu_hours_from_history: float | None = Field(
        description="The part of Contributed that job history gives."
    )
    gpu_hours_allocated: float | None
    gpu_hours_contributed: float | None
    memory_gb_hours_allocated: float | None
    memory_gb_hours_contributed: float | None
    memory_gb_hours_consumed: float | None
    memory_gb_hours_measured: float | None
    simulated: bool = Field(description="Whether the hours include simulated ones.")


class UsageRow(UsageHours):
    site: str = Field("", description="A row has only the keys that `by` names.")
    institution: str = ""
    category: str = ""
    project: str = ""
    organization: str = ""
    field: str = ""
    day: str = Field("", examples=["2026-03-01"])
    month: str = Field("", examples=["2026-03"])


class Usage(Schema):
    since: str = Field(description="The period used, which is wider if the stored resolution requires it.")
    until: str
    rows: list[UsageRow] = Field(description="In order of time, then by descending CPU-hours.")
    totals: UsageHours
    simulated_sites_excluded: int


@router.get("/usage", response={200: Usage, 400: Refusal, 404: Refusal}, summary="Usage")
def get_usage(request: HttpRequest, parameters: Query[UsageParameters]) -> HttpResponse:
    """CPU-, GPU- and memory GB-hours by any keys, by default for the last 30 days. Null is not reported."""
    keys = parse_keys(parameters.by)
    period = parse_period(parameters.since, parameters.until, parameters.range, DEFAULT_RANGE)
    with read_consistent_snapshot():
        content = UsageQuery(resolve_usage_scope(dict(request.GET.lists())), period).to_json(keys)
    return HttpResponse(orjson.dumps(content), content_type="application/json")
