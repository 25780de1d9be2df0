from typing import Literal

from django.http import HttpRequest
from ninja import Field, Router, Schema

from dashboard.api.schemas import Refusal
from dashboard.views.load_tests import get_load_test_or_404
from exerciser.jobs.visibility import MessageFilter
from exerciser.reports import load_tests as reports

router = Router()


class LoadTestSummary(Schema):
    id: int
    site: str
    kind: Literal["stress", "replay"]
    created: str
    state: Literal["pending", "running", "draining", "finished"]
    verdict: Literal["pass", "fail", "stopped"] | None = Field(description="Null until it is decided.")
    submitted: int
    done: int
    errors: int
    peak_running: int
    saturation_jobs: int | None = Field(description="The running jobs that more load did not increase.")


class LoadTestList(Schema):
    load_tests: list[LoadTestSummary]


class MessageCount(Schema):
    message: str
    count: int


class FailingNode(Schema):
    node: str
    errors: int


class LoadTestStepResult(Schema):
    step: int
    target: int
    seconds: int
    peak_running: int | None
    is_saturated: bool
    submitted: int
    done: int
    errors: int
    done_per_minute: float | None
    wait_median: float | None = Field(description="In seconds, as are all waits.")
    wait_p95: float | None
    trace_wait_median: float | None
    trace_wait_p95: float | None
    longer_wait_count: int | None = Field(description="Jobs that waited longer than in the scaled trace.")
    on_time_count: int | None = Field(description="Jobs submitted within 2 s of their scaled times.")
    error_messages: list[MessageCount]
    failing_nodes: list[FailingNode]


class LoadTestResult(LoadTestSummary):
    reason: str
    workload: str
    thresholds: str
    trace: str | None = Field(description="The title in the header of a replayed trace.")
    omitted: dict[str, int] = Field(description="The trace's jobs that were left out, by reason.")
    on_time_count: int | None
    error_messages: list[MessageCount]
    failing_nodes: list[FailingNode]
    steps: list[LoadTestStepResult]


@router.get("/load-tests", response=LoadTestList, operation_id="load_tests", summary="Load tests")
def list_load_tests(request: HttpRequest) -> reports.Result:
    """Stress runs and replays, newest first."""
    return {"load_tests": reports.list_load_tests()}


@router.get(
    "/load-tests/{int:load_test_id}",
    response={200: LoadTestResult, 404: Refusal},
    operation_id="load_test",
    summary="A load test's result",
)
def get_load_test_result(request: HttpRequest, load_test_id: int) -> reports.Result:
    """The totals and steps so far. Only staff and the site's editors get full messages."""
    return reports.build_result(get_load_test_or_404(load_test_id), MessageFilter(request.user))
