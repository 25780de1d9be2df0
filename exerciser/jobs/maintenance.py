"""Site merge and retention for job data."""

from django.conf import settings

from exerciser.core import db
from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, QUARTER_HOUR, floor_timestamp
from exerciser.jobs.live.checks import merge_check_data, prune_check_results
from exerciser.jobs.rollups.storage import ROLLUP_COLUMNS, ROLLUP_UPSERT_CLAUSE
from exerciser.models.jobs import (
    LIVE_SOURCE,
    FailureRecord,
    Job,
    JobRollup,
)
from exerciser.models.load_tests import LoadTest, LoadTestJob


def merge_site_data(source_id: int, target_id: int) -> None:
    if run := LoadTest.objects.filter(site=source_id, finished_at=None).first():
        raise GridexError(f"load test {run.pk} at {run.site.name} must finish before the site is merged")
    db.execute_sql(
        f"""WITH moved AS (DELETE FROM exerciser_jobrollup WHERE site_id = %s RETURNING *)
            INSERT INTO exerciser_jobrollup AS stored ({ROLLUP_COLUMNS})
            SELECT {ROLLUP_COLUMNS.replace("site_id", "%s")} FROM moved {ROLLUP_UPSERT_CLAUSE}""",
        [source_id, target_id],
    )
    for model in (Job, FailureRecord, LoadTest):
        model._default_manager.filter(site=source_id).update(site=target_id)
    merge_check_data(source_id, target_id)


def prune_expired_rows(now: int) -> None:
    """Delete live jobs, their failures and checks, and packed deltas older than `GRIDEX_KEEP_DAYS`."""
    cutoff = floor_timestamp(now - settings.GRIDEX_KEEP_DAYS * DAY)
    FailureRecord.objects.filter(source=LIVE_SOURCE, time__lte=cutoff).delete()
    prune_check_results(cutoff)
    Job.objects.filter(ended__lt=cutoff).delete()
    LoadTestJob.objects.filter(load_test__finished_at__lt=cutoff).delete()
    # The submission loop never ends a job whose access point was deleted.
    Job.objects.filter(ended=None, access_point=None, submitted__lt=cutoff).delete()
    expired_rollups = JobRollup.objects.filter(
        source=LIVE_SOURCE, bucket_seconds=QUARTER_HOUR, bucket_start__lt=cutoff
    )
    # Start one day before the last pruned bucket, to include late events without scanning all history.
    last_pruned_start = (
        expired_rollups.filter(packed_deltas=None)
        .order_by("-bucket_start")
        .values_list("bucket_start", flat=True)
        .first()
    )
    expired_rollups.filter(
        bucket_start__gte=last_pruned_start - DAY if last_pruned_start else -(2**62)
    ).exclude(packed_deltas=None).update(packed_deltas=None)
