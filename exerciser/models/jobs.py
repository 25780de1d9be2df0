"""Job history. Reports read `JobRollup`; the other tables hold details and support corrections."""

from django.db import models

LIVE_SOURCE = 0
"""The `source` of rows that were not imported from a file."""
EVENT_LOG_SOURCE = -1
"""The `source` of the rollups of all event logs, since a job's events can be in several files."""


class JobOutcome(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    HELD = "held"
    DONE = "done"
    FAILED = "failed"
    REMOVED = "removed"


class BaseJob(models.Model):
    """The state of a job submitted by gridex. All times are Unix timestamps."""

    test_id = models.CharField(max_length=64)
    cluster = models.IntegerField()
    proc = models.IntegerField()
    submitted = models.BigIntegerField()
    received = models.BigIntegerField(null=True)
    started = models.BigIntegerField(null=True, help_text="Time of the first execution.")
    running_since = models.BigIntegerField(null=True)
    ended = models.BigIntegerField(null=True, help_text="Time at which the job left the queue.")
    outcome = models.CharField(max_length=10, choices=JobOutcome, default=JobOutcome.QUEUED)
    message = models.TextField(blank=True, help_text="Normalized message of the latest failure.")
    worker = models.TextField(blank=True)
    output = models.TextField(blank=True)
    events = models.JSONField(default=list)

    class Meta:
        abstract = True


class Job(BaseJob):
    """A test job that counts for its site."""

    site = models.ForeignKey("Site", models.CASCADE, related_name="jobs", db_index=False)
    access_point = models.ForeignKey(
        "AccessPoint", models.SET_NULL, null=True, related_name="jobs", db_index=False
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["test_id"], name="job_test_id")]
        indexes = [
            models.Index(fields=["site", "-submitted", "-id"], name="job_submitted"),
            models.Index(fields=["site", "outcome", "-submitted", "-id"], name="job_outcome"),
            models.Index(fields=["site", "worker", "-submitted", "-id"], name="job_worker"),
            models.Index(fields=["site", "ended"], name="job_ended"),
            models.Index(fields=["ended"], name="job_ended_all_sites"),
            models.Index(fields=["cluster", "proc"], name="job_queue_id"),
            models.Index(fields=["access_point"], condition=models.Q(ended=None), name="job_open"),
        ]

    @property
    def queue_id(self) -> str:
        return f"{self.cluster}.{self.proc}"


class FailureRecord(models.Model):
    """A job failure or site outage: every one for test jobs, and a sample for imported files."""

    site = models.ForeignKey("Site", models.CASCADE, related_name="failures", db_index=False)
    job = models.ForeignKey(Job, models.DO_NOTHING, null=True, related_name="failures", db_constraint=False)
    source = models.BigIntegerField(default=LIVE_SOURCE, help_text="An ingest id, or 0 for live data.")
    time = models.BigIntegerField()
    kind = models.CharField(max_length=10)
    message = models.TextField(help_text="Normalized. Show it only through MessageFilter.")
    raw_message = models.TextField()
    hold_code = models.BigIntegerField(null=True)
    worker = models.TextField(blank=True, db_default="", help_text="The worker node of a test job, if known.")

    class Meta:
        indexes = [
            models.Index(fields=["site", "time"], name="failure_record_site"),
            models.Index(fields=["source", "time"], name="failure_record_source"),
        ]


class Outage(models.Model):
    """The latest outage that test jobs detected at a site."""

    site = models.OneToOneField("Site", models.CASCADE, primary_key=True, related_name="+")
    changed_at = models.BigIntegerField(help_text="Time of the latest recorded failure, or of the recovery.")
    is_resolved = models.BooleanField(default=False)


class ErrorMessage(models.Model):
    """A message in Error Details. `digest` is not unique, so that concurrent inserts do not block."""

    digest = models.BigIntegerField(db_index=True)
    text = models.TextField()


class JobRollup(models.Model):
    """Job counters for one time bucket. A row with a nonzero `message_digest` counts only that error."""

    pk = models.CompositePrimaryKey("site", "bucket_seconds", "bucket_start", "message_digest", "source")
    site = models.ForeignKey("Site", models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    bucket_start = models.BigIntegerField()
    message_digest = models.BigIntegerField(help_text="The digest of an error message, or 0.")
    source = models.BigIntegerField(help_text="A trace's ingest id, 0 for live data, or -1 for event logs.")
    run_timestamp_sum = models.BigIntegerField(help_text="Sum of start times minus sum of stop times.")
    bucket_seconds = models.IntegerField()
    submitted_count = models.IntegerField()
    received_count = models.IntegerField()
    done_count = models.IntegerField()
    error_count = models.IntegerField()
    running_delta = models.IntegerField(help_text="Start count minus stop count.")
    packed_deltas = models.BinaryField(
        null=True, help_text="Individual counter deltas. Set only at the finest resolution, until pruned."
    )

    class Meta:
        indexes = [
            models.Index(fields=["bucket_seconds", "bucket_start", "message_digest"], name="job_rollup_time"),
            models.Index(
                fields=["source"], condition=~models.Q(source=LIVE_SOURCE), name="job_rollup_source"
            ),
            # The smallest buckets of errors. The condition uses only immutable columns, to allow HOT updates.
            models.Index(
                fields=["message_digest", "bucket_seconds", "bucket_start"],
                condition=~models.Q(message_digest=0)
                & (
                    models.Q(bucket_seconds=900)
                    | models.Q(bucket_seconds=57600) & ~models.Q(source=LIVE_SOURCE)
                ),
                name="job_rollup_message",
            ),
        ]


class JobEventGroup(models.Model):
    """One file's events for jobs in one id block. The rollups of event logs are derived from them."""

    source = models.BigIntegerField()
    id_block = models.BigIntegerField(help_text="Identifies a fixed-size range of job ids.")
    min_job_id = models.BigIntegerField(help_text="Cluster and proc, packed into one integer.")
    max_job_id = models.BigIntegerField()
    packed_events = models.BinaryField()

    class Meta:
        indexes = [
            models.Index(fields=["source", "id_block"], name="job_event_group_block"),
            models.Index(fields=["id_block", "max_job_id", "min_job_id"], name="job_event_group_ids"),
        ]


class SiteNameMapping(models.Model):
    """The site to which a name in a file resolved, so that later corrections apply to the same site."""

    source = models.BigIntegerField(db_index=True)
    name = models.TextField(blank=True)
    priority = models.BigIntegerField(
        default=0, help_text="Where files share a job, the highest applies. Odd if --site set the site."
    )
    site = models.ForeignKey("Site", models.SET_NULL, null=True, related_name="+")


class ResourceStatusEvents(models.Model):
    """A file's resource-up events for a site or, if `up_ticks` is null, one resource-down event.

    A tick is a fraction of a second, which orders events that have the same timestamp.
    """

    site = models.ForeignKey("Site", models.CASCADE, related_name="+", db_index=False)
    source = models.BigIntegerField(db_index=True)
    first_tick = models.BigIntegerField()
    last_tick = models.BigIntegerField()
    up_ticks = models.BinaryField(null=True)
    is_outage_start = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["site", "last_tick"], name="resource_status_site"),
            models.Index(
                fields=["site", "last_tick"], condition=models.Q(up_ticks=None), name="resource_status_down"
            ),
        ]
