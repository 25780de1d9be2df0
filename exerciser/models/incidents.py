from django.db import models

from exerciser.models.sites import Site


class Incident(models.Model):
    """Derived from state changes and test job errors, and stored so that its id is stable."""

    class Kind(models.TextChoices):
        """In order of precedence, for an incident that has evidence of several kinds."""

        SYSTEM = "system", "A failure of gridex"
        ERROR = "error", "An error at several sites"
        FAILING = "failing", "Failing sites"

    kind = models.TextField(choices=Kind)
    cause = models.TextField(blank=True, help_text="A `DiagnosisCause`, or empty for the kind `error`.")
    detail = models.TextField(blank=True, help_text="Show it only through `MessageFilter.filter_quotation`.")
    message_digest = models.BigIntegerField(default=0)
    common_factors = models.JSONField(default=dict, help_text="A public label by factor name.")
    site_count = models.IntegerField()
    is_simulated = models.BooleanField(default=False)
    since = models.BigIntegerField()
    until = models.BigIntegerField(null=True, db_index=True)


class IncidentSite(models.Model):
    """The interval in which an incident affected a site."""

    incident = models.ForeignKey(Incident, models.CASCADE, related_name="members")
    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    since = models.BigIntegerField()
    until = models.BigIntegerField(null=True)
