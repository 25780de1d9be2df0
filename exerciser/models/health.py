from django.core.exceptions import ValidationError
from django.db import models

from exerciser.models.sites import Site, validate_one_line


class SiteHealth(models.Model):
    """A site's latest health evaluation, and the state that the next evaluation takes as input."""

    site = models.OneToOneField(Site, models.CASCADE, primary_key=True, related_name="+")
    state = models.TextField()
    cause = models.TextField()
    evidence = models.TextField(blank=True)
    remedy = models.TextField(blank=True)
    since = models.BigIntegerField()
    window_start = models.BigIntegerField(null=True, help_text="Null while the site's errors are suppressed.")
    wait_seconds = models.BigIntegerField(default=0)


class StateChange(models.Model):
    """A site's state in the interval [`since`, `until`). Time outside all intervals is Unknown."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="+", db_index=False)
    state = models.TextField()
    cause = models.TextField()
    evidence = models.TextField(blank=True)
    since = models.BigIntegerField()
    until = models.BigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["site", "until"]),
            models.Index(fields=["until"]),
            models.Index(fields=["since"]),
        ]


class Downtime(models.Model):
    site = models.ForeignKey(Site, models.CASCADE, related_name="downtimes")
    start = models.DateTimeField()
    end = models.DateTimeField(db_index=True)
    reason = models.CharField(
        max_length=200, blank=True, validators=[validate_one_line], help_text="Visitors can read this."
    )
    is_unscheduled = models.BooleanField(
        "unscheduled", default=False, help_text="An unscheduled downtime counts against reliability."
    )

    class Meta:
        ordering = ["-start"]

    def __str__(self) -> str:
        return f"Downtime of {self.site}"

    def clean(self) -> None:
        if self.start and self.end and self.end <= self.start:
            raise ValidationError({"end": "The end must come after the start."})
