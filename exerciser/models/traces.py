from django.db import models


class Trace(models.Model):
    ingest = models.OneToOneField("Ingest", models.CASCADE, related_name="trace")
    category = models.ForeignKey("Category", models.SET_NULL, null=True, related_name="traces")
    overlap_group_id = models.BigIntegerField(help_text="Shared by traces that have jobs in common.")
    header_key = models.TextField(
        blank=True, help_text="The header's installation, computer and start time. Empty if not recorded."
    )
    job_type_flags = models.SmallIntegerField(help_text="Bit mask of the job types that the file lists.")
    time_offset = models.BigIntegerField(help_text="Seconds added to trace times to obtain Unix timestamps.")
    allocated_cpus = models.IntegerField(null=True)
    project_names = models.JSONField(help_text="Indexed by a job's project code.")


class TraceCluster(models.Model):
    """Maps a cluster of a trace to a site. The mapping persists when the site is renamed."""

    trace = models.ForeignKey(Trace, models.CASCADE, related_name="clusters")
    site = models.ForeignKey("Site", models.CASCADE, related_name="trace_clusters")
    name = models.TextField()
    codes = models.JSONField(help_text="The values of a job's cluster code that refer to this cluster.")


class TraceBatch(models.Model):
    """Consecutive jobs of a trace, stored for deduplication and for recomputing rollups."""

    trace = models.ForeignKey(Trace, models.CASCADE, related_name="batches")
    min_submit_time = models.BigIntegerField()
    max_submit_time = models.BigIntegerField()
    fingerprints = models.BinaryField()
    packed_jobs = models.BinaryField()


class TraceStatistics(models.Model):
    """Job type counts and queue wait times of one overlap group of traces at one site."""

    ingest = models.ForeignKey("Ingest", models.CASCADE, related_name="+")
    site = models.ForeignKey("Site", models.CASCADE, related_name="+")
    job_count = models.BigIntegerField()
    # Each is null if no trace in the group lists that job type.
    reservation_count = models.BigIntegerField(null=True)
    interactive_count = models.BigIntegerField(null=True)
    coallocated_count = models.BigIntegerField(null=True)
    wait_histogram = models.JSONField(help_text="Pairs of rounded queue wait in seconds and job count.")
    wait_seconds = models.BigIntegerField()
