"""Stress runs and replays. Their jobs have their own table, so that no site statistic includes them."""

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.urls import reverse

from exerciser.models.jobs import BaseJob


class LoadTest(models.Model):
    """All times are Unix timestamps."""

    class Kind(models.TextChoices):
        STRESS = "stress"
        REPLAY = "replay"

    class Verdict(models.TextChoices):
        PASS = "pass"
        FAIL = "fail"
        STOPPED = "stopped"

    site = models.ForeignKey("Site", models.CASCADE, related_name="load_tests")
    resource = models.CharField(max_length=255, help_text="The site's resource when the run was created.")
    access_point = models.ForeignKey("AccessPoint", models.SET_NULL, null=True, related_name="+")
    kind = models.CharField(max_length=10, choices=Kind)

    step_targets = ArrayField(models.IntegerField(), help_text="In a replay, the peaks if no job waits.")
    step_seconds = models.IntegerField()
    job_seconds = models.IntegerField(help_text="In a replay, the duration of the longest job.")
    max_queue_size = models.IntegerField()
    max_seconds = models.IntegerField(help_text="The run ends at most this long after `started_at`.")
    trace_name = models.TextField(blank=True)
    speedup = models.FloatField(null=True)
    omitted_counts = models.JSONField(default=dict, help_text="The trace's jobs that are omitted, by reason.")

    max_error_percent = models.FloatField()
    max_wait_seconds = models.IntegerField(null=True, help_text="For each step's 95th percentile.")
    min_running = models.IntegerField(null=True)

    created_at = models.BigIntegerField()
    started_at = models.BigIntegerField(null=True)
    ended_at = models.BigIntegerField(null=True, help_text="When submission ended.")
    finished_at = models.BigIntegerField(null=True, help_text="When its last job left the queue.")
    submit_failure_count = models.IntegerField(default=0, help_text="Consecutive failures.")
    submit_failed_at = models.BigIntegerField(default=0)
    verdict = models.CharField(max_length=10, choices=Verdict, blank=True)
    reason = models.TextField(blank=True, help_text="Visitors can read this.")
    private_reason = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["site"], condition=models.Q(finished_at=None), name="load_test_unfinished"
            )
        ]

    def __str__(self) -> str:
        return f"Load test {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("load-test", args=[self.pk])

    @property
    def is_replay(self) -> bool:
        return self.kind == self.Kind.REPLAY

    @property
    def state(self) -> str:
        if self.finished_at:
            return "finished"
        return "draining" if self.ended_at else "running" if self.started_at else "pending"

    def get_step_index(self, timestamp: int) -> int:
        """Return the index of the step at `timestamp`. The last step includes all later times."""
        elapsed = max(timestamp - (self.started_at or timestamp), 0)
        return min(elapsed // self.step_seconds, len(self.step_targets) - 1)


class LoadTestJob(BaseJob):
    """The row precedes the submission. `submitted`, `cluster` and `proc` are 0 until its submit event."""

    load_test = models.ForeignKey(LoadTest, models.CASCADE, related_name="jobs", db_index=False)
    cpus = models.IntegerField()
    duration = models.IntegerField()
    arrival_offset = models.FloatField(null=True, help_text="Scaled seconds after the start of a replay.")
    trace_wait = models.FloatField(null=True, help_text="Scaled seconds, if the trace has the wait.")
    failures = models.JSONField(default=list, help_text="[time, normalized message, worker node] of each.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["test_id"], name="load_test_job_test_id")]
        indexes = [
            models.Index(fields=["load_test", "ended"], name="load_test_job_ended"),
            models.Index(fields=["cluster"], name="load_test_job_cluster"),
        ]


class LoadTestSample(models.Model):
    """The run's jobs in the queue at one tick."""

    pk = models.CompositePrimaryKey("load_test", "time")
    load_test = models.ForeignKey(LoadTest, models.CASCADE, related_name="samples", db_index=False)
    time = models.BigIntegerField()
    target = models.IntegerField()
    queued = models.IntegerField()
    running = models.IntegerField()
    held = models.IntegerField()


class LoadTestStep(models.Model):
    """The result of one step. It is stored when the run finishes, and outlives the run's jobs."""

    load_test = models.ForeignKey(LoadTest, models.CASCADE, related_name="steps")
    index = models.IntegerField()
    target = models.IntegerField()
    seconds = models.IntegerField()
    submitted = models.IntegerField(default=0)
    done = models.IntegerField(default=0)
    errors = models.IntegerField(default=0)
    peak_running = models.IntegerField(null=True, help_text="Null if the step has no sample.")
    is_saturated = models.BooleanField(default=False)
    wait_median = models.FloatField(null=True)
    wait_p95 = models.FloatField(null=True)
    errors_by_message = models.JSONField(default=dict)
    errors_by_worker = models.JSONField(default=dict)
    on_time_count = models.IntegerField(null=True, help_text="Replayed jobs that were submitted on time.")
    trace_wait_median = models.FloatField(null=True)
    trace_wait_p95 = models.FloatField(null=True)
    longer_wait_count = models.IntegerField(null=True, help_text="Jobs that waited longer than in the trace.")

    class Meta:
        ordering = ["index"]
