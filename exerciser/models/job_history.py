from django.db import models


class JobHistoryInterval(models.Model):
    """The last attempt of a job in a history file, or all its earlier attempts. History rollups sum these."""

    # Checking constraints per row would slow ingest, and the ingest lock already excludes deletions.
    ingest = models.ForeignKey("Ingest", models.CASCADE, db_constraint=False, related_name="+")
    record_number = models.BigIntegerField(help_text="The job's position in the file.")
    job_id = models.BigIntegerField(help_text="The cluster and proc ids, packed.")
    job_hash = models.BigIntegerField(help_text="A hash of GlobalJobId.")
    precedence = models.BigIntegerField(help_text="Of several records of one job, the highest is counted.")
    routed_from_id = models.BigIntegerField(help_text="The `job_id` of a routed copy's original, or 0.")
    routed_to_id = models.BigIntegerField(help_text="The `job_id` of this job's routed copy, or 0.")
    queued_at = models.BigIntegerField()
    finished_at = models.BigIntegerField()
    site = models.ForeignKey("Site", models.CASCADE, db_index=False, db_constraint=False, related_name="+")
    project = models.ForeignKey(
        "Project", models.DO_NOTHING, db_index=False, db_constraint=False, related_name="+"
    )
    since = models.BigIntegerField()
    until = models.BigIntegerField()
    cpus = models.FloatField()
    gpus = models.FloatField()
    memory = models.FloatField(help_text="GB, or NaN if not reported.")
    cpus_consumed = models.FloatField(help_text="Mean cores, or NaN if not reported.")
    is_counted = models.BooleanField(help_text="False if another record or a routed copy supersedes it.")

    class Meta:
        indexes = [
            models.Index(fields=["job_id", "job_hash"], name="history_job"),
            models.Index(fields=["site", "until", "since"], name="history_site"),
            models.Index(
                fields=["routed_from_id"], condition=models.Q(routed_from_id__gt=0), name="history_routed"
            ),
        ]
