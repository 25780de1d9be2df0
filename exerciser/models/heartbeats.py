from django.db import models


class Heartbeat(models.Model):
    """The timestamp and error, if any, of a gridex component's latest run."""

    name = models.TextField(primary_key=True)
    recorded_at = models.BigIntegerField()
    error = models.TextField(blank=True)
    failing_since = models.BigIntegerField(null=True)
