from django.db import models


class MatchStatus(models.TextChoices):
    NO_EPS = "no_eps", "No EPs"
    NO_MATCH = "no_match", "No slot matches"
    DRAINING = "draining", "Its slots take no new jobs"
    FULL = "full", "Full"
    FREE = "free", "Slots are free"


class MatchResult(models.Model):
    """Match analysis of a pool site's idle test job against its slots. No row without an idle job."""

    site = models.OneToOneField("Site", models.CASCADE, primary_key=True, related_name="match_result")
    time = models.BigIntegerField()
    status = models.CharField(max_length=10, choices=MatchStatus)
    # `evidence` and `remedy` are public, so they contain no user names.
    evidence = models.TextField()
    remedy = models.TextField()
    analysis = models.JSONField()
