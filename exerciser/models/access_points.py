"""Access points, and the submission state that persists between reconciliation passes."""

from uuid import uuid4

from django.db import models

from exerciser.core.periods import MINUTE
from exerciser.models.sites import validate_word

DEFAULT_ACCESS_POINT = "default"
# Seconds after `last_polled_at` at which another access point or workspace may take over.
ACCESS_POINT_TIMEOUT = 2 * MINUTE


class Installation(models.Model):
    """Singleton row. `uuid` distinguishes this database's test jobs from other jobs in a queue."""

    uuid = models.UUIDField(default=uuid4)


class AccessPoint(models.Model):
    """A schedd that gridex submits through, served by the workers of one Celery queue."""

    name = models.SlugField(unique=True)
    schedd = models.CharField(
        max_length=255, blank=True, validators=[validate_word],
        help_text="Empty for the schedd of the machine that its workers run on.",
    )  # fmt: skip
    workspace_id = models.CharField(max_length=32, blank=True, editable=False)
    last_polled_at = models.BigIntegerField(default=0, editable=False)
    # The time of the first successful poll after the latest interruption.
    recovered_at = models.BigIntegerField(default=0, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def queue(self) -> str:
        return f"access-point.{self.name}"

    @property
    def site_filter(self) -> models.Q:
        """A `Site` filter that selects the sites assigned to this access point."""
        assigned = models.Q(access_point=self)
        return assigned | models.Q(access_point=None) if self.name == DEFAULT_ACCESS_POINT else assigned


class LogPosition(models.Model):
    """The read offset in an event log.

    `head_digest` hashes the first event, so it identifies the log after a rename or copy. `tail_digest`
    hashes the bytes before `offset`, to detect truncation.
    """

    access_point = models.ForeignKey(AccessPoint, models.CASCADE, related_name="+")
    head_digest = models.CharField(max_length=32)
    offset = models.BigIntegerField(default=0)
    tail_digest = models.CharField(max_length=32, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["access_point", "head_digest"], name="log_position_head_digest")
        ]


class SiteQueue(models.Model):
    """The last polled state of a site's test jobs. Only `access_point` may submit to the site."""

    site = models.OneToOneField("Site", models.CASCADE, primary_key=True, related_name="queue_state")
    access_point = models.ForeignKey(AccessPoint, models.CASCADE, related_name="+")
    idle_count = models.IntegerField(default=0)
    running_count = models.IntegerField(default=0)
    held_count = models.IntegerField(default=0)
    removing_count = models.IntegerField(default=0)
    oldest_idle_at = models.BigIntegerField(null=True)
    down_since = models.BigIntegerField(null=True)
    hold_reason = models.TextField(blank=True)
    is_backing_off = models.BooleanField(default=False)
    credential_error = models.TextField(blank=True)
    submit_error = models.TextField(blank=True)
    submit_failed_at = models.BigIntegerField(default=0)
    submit_config_hash = models.CharField(max_length=32, blank=True)
    # Jobs with an id up to this value predate a configuration change, and are excluded from backoff.
    backoff_reset_job_id = models.BigIntegerField(default=0)


class ProbeRequest(models.Model):
    """A pending on-demand test job, requested by `gridex probe`. A site has at most one."""

    site = models.OneToOneField("Site", models.CASCADE, primary_key=True, related_name="+")
    test_id = models.CharField(max_length=64)
    expires_at = models.BigIntegerField()
