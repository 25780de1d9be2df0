"""Capacity history. Metric columns are generated from core.metric_definitions; null means not reported."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from exerciser.core.metric_definitions import (
    PROJECT_SUM_COLUMNS,
    ROLLUP_COLUMNS,
    SAMPLE_METRICS,
    TREND_COLUMNS,
)
from exerciser.core.periods import DAY
from exerciser.models.sites import MAX_NAME_LENGTH, validate_one_line
from exerciser.models.slugs import SluggedModel

MAX_SNAPSHOT_INTERVAL = 7 * DAY
# This length minimizes the spans plus the days at both edges that a year's query reads.
SPAN_SECONDS = 16 * DAY


class Project(SluggedModel):
    """Group by `organization`, ignoring case: a Topology sync stores one spelling per InstitutionID."""

    id = models.AutoField(primary_key=True)
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True, validators=[validate_one_line])
    organization = models.CharField(max_length=MAX_NAME_LENGTH, blank=True, validators=[validate_one_line])
    field_of_science = models.CharField(
        max_length=MAX_NAME_LENGTH, blank=True, validators=[validate_one_line]
    )
    synced_values = models.JSONField(default=dict, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class CapacitySeries(models.Model):
    """A site's time series from one kind of source. Kinds are separate so that ingests never lock live data.

    Samples are complete from `sampled_since` on, and rollups up to `rolled_until`.
    """

    class Kind(models.TextChoices):
        LIVE = "live"
        SNAPSHOTS = "snapshots"
        TRACE = "trace"
        HISTORY = "history"

    site = models.ForeignKey("Site", models.CASCADE, related_name="capacity_series")
    kind = models.TextField(choices=Kind)
    ingest = models.ForeignKey("Ingest", models.CASCADE, null=True, related_name="+")
    since = models.BigIntegerField()
    until = models.BigIntegerField()
    sampled_since = models.BigIntegerField()
    rolled_until = models.BigIntegerField()
    max_sample_ttl = models.IntegerField()
    has_gpus = models.BooleanField()
    zone = models.TextField(help_text="The time zone in which its days are cut.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["site", "kind"], condition=models.Q(ingest=None), name="series_kind"
            )
        ]


class Sample(models.Model):
    """A site's part of a snapshot, valid until the earlier of `until` and the source's next sample."""

    class Outcome(models.IntegerChoices):
        # In order of precedence, where one source has several samples of a site at one time.
        # MISSING: the query failed, and the source's last snapshot listed the site. FAILED: it did not.
        MISSING = -1
        FAILED = 0
        ABSENT = 1
        MEASURED = 2

    series = models.ForeignKey(CapacitySeries, models.CASCADE, db_index=False, related_name="samples")
    ingest = models.ForeignKey("Ingest", models.CASCADE, null=True, db_index=False, related_name="+")
    time = models.BigIntegerField()
    until = models.BigIntegerField()
    outcome = models.SmallIntegerField(choices=Outcome)
    source = models.TextField()
    project_ids = ArrayField(models.IntegerField())
    project_amounts = models.BinaryField(help_text="See `encode_project_amounts`.")

    class Meta:
        indexes = [
            models.Index(fields=["series", "time"], name="sample_series"),
            # Finds the last non-FAILED sample without scanning the samples of an outage.
            models.Index(fields=["series", "time"], condition=models.Q(outcome__gt=0), name="sample_good"),
            models.Index(fields=["source", "time"], name="sample_source"),
            models.Index(fields=["ingest"], condition=models.Q(ingest__isnull=False), name="sample_ingest"),
        ]


class IntradayRollup(models.Model):
    """One day of a series at each chart resolution, as blocks that name their columns (see `encode_block`).

    Reading array columns, or the daily tables that `total` and `project_total` repeat, would make charts 20%
    to 100% slower.
    """

    pk = models.CompositePrimaryKey("series", "day_start")
    series = models.ForeignKey(
        CapacitySeries, models.CASCADE, db_index=False, related_name="intraday_rollups"
    )
    day_start = models.BigIntegerField()
    total = models.BinaryField()
    hours = models.BinaryField()
    quarters = models.BinaryField()
    project_total = models.BinaryField()
    project_quarters = models.BinaryField(null=True, help_text="Pruned with the samples.")


class DailyRollup(models.Model):
    """One day's totals of a series.

    `<metric>_sum` is the metric's integral over the `<metric>_seconds` in which it was reported, so
    `cpus_allocated_sum / 3600` is in CPU-hours. The `trend_` arrays have one element per six hours.
    """

    pk = models.CompositePrimaryKey("series", "day_start")
    series = models.ForeignKey(CapacitySeries, models.CASCADE, db_index=False, related_name="daily_rollups")
    day_start = models.BigIntegerField()
    trend_bucket_start = ArrayField(models.FloatField())


class ProjectDailyUsage(models.Model):
    """One project's usage in one day of a series. Test jobs have project id 0, so a join excludes them."""

    pk = models.CompositePrimaryKey("series", "day_start", "project")
    # Checking constraints per row would slow ingest. The day's DailyRollup has the one on `series`.
    series = models.ForeignKey(
        CapacitySeries, models.CASCADE, db_index=False, db_constraint=False, related_name="project_usage"
    )
    day_start = models.BigIntegerField()
    project = models.ForeignKey(
        Project, models.DO_NOTHING, db_index=False, db_constraint=False, related_name="daily_usage"
    )
    cpu_seconds = models.FloatField()
    peak_cpus = models.FloatField()


class ProjectSpanUsage(models.Model):
    """ProjectDailyUsage summed over SPAN_SECONDS from `day_start`, which is a multiple of that."""

    pk = models.CompositePrimaryKey("series", "day_start", "project")
    series = models.ForeignKey(
        CapacitySeries, models.CASCADE, db_index=False, db_constraint=False, related_name="+"
    )
    day_start = models.BigIntegerField()
    project = models.ForeignKey(
        Project, models.DO_NOTHING, db_index=False, db_constraint=False, related_name="+"
    )
    cpu_seconds = models.FloatField()


for column in SAMPLE_METRICS:
    models.FloatField(null=True).contribute_to_class(Sample, column)
for column in ROLLUP_COLUMNS:
    models.FloatField(null=True).contribute_to_class(DailyRollup, column)
for column in PROJECT_SUM_COLUMNS:
    models.FloatField(null=True).contribute_to_class(ProjectDailyUsage, column)
    models.FloatField(null=True).contribute_to_class(ProjectSpanUsage, column)
for column in TREND_COLUMNS:
    ArrayField(models.FloatField()).contribute_to_class(DailyRollup, f"trend_{column}")
