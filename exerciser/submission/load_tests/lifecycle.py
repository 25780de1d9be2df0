"""Create and end runs. Uses only the database, so it runs on any host."""

from django.db import IntegrityError
from django.db.models import Case, When

from exerciser.condor.job_ads import LOAD_TEST_PREFIX
from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.jobs.rollups.storage import lock_sites_for_key_share
from exerciser.models.load_tests import LoadTest, LoadTestJob
from exerciser.models.sites import Site
from exerciser.sites.installation import generate_test_id
from exerciser.sites.locks import begin_test_job_transaction
from exerciser.submission.load_tests.plans import LoadTestPlan, ReplayJob
from exerciser.submission.on_demand import check_site_testable

# A later start would move the end time that the user confirmed.
START_TIMEOUT = 2 * periods.MINUTE
START_TIMEOUT_REASON = f"No worker started it within {START_TIMEOUT} seconds; run `gridex doctor`"
USER_STOP_REASON = "Stopped on request"


def check_site_available(site: Site) -> None:
    check_site_testable(site)
    if site.archived:
        raise GridexError(f"{site.name} is archived")
    if run := site.load_tests.filter(finished_at=None).first():
        raise GridexError(
            f"load test {run.pk} at {site.name} is {run.state}; `gridex load_tests stop {run.pk}` ends it"
        )


def create_load_test(plan: LoadTestPlan) -> LoadTest:
    run = LoadTest(**plan.values, created_at=periods.get_current_timestamp())
    try:
        with begin_test_job_transaction():
            if not lock_sites_for_key_share([run.site_id]):
                raise GridexError("the site was deleted or merged")
            check_site_available(run.site)
            run.save()
            LoadTestJob.objects.bulk_create(
                (build_job_row(run, **ReplayJob(*job)._asdict()) for job in plan.jobs), batch_size=1000
            )
    except IntegrityError:
        raise GridexError(f"another load test has just started at {run.site.name}") from None
    return run


def build_job_row(run: LoadTest, **values: float | None) -> LoadTestJob:
    test_id = generate_test_id(get_test_id_prefix(run))
    return LoadTestJob(load_test=run, test_id=test_id, cluster=0, proc=0, submitted=0, **values)


def get_test_id_prefix(run: LoadTest) -> str:
    return f"{LOAD_TEST_PREFIX}{run.pk}-"


def end_load_test(run: LoadTest, verdict: str, reason: str, private_reason: str = "") -> bool:
    """End submission, and reload `run`. Return False if it had ended already.

    The submission loop then removes the jobs. An empty `verdict` is decided from the results.
    """
    now = periods.get_current_timestamp()
    with begin_test_job_transaction():
        row_count = LoadTest.objects.filter(pk=run.pk, ended_at=None).update(
            ended_at=now,
            finished_at=Case(When(started_at=None, then=now)),
            verdict=verdict,
            reason=reason,
            private_reason=private_reason,
        )
        run.refresh_from_db(fields=["started_at", "ended_at", "finished_at", "verdict", "reason"])
    return bool(row_count)


def stop_load_test(run: LoadTest) -> bool:
    return end_load_test(run, LoadTest.Verdict.STOPPED, USER_STOP_REASON)
