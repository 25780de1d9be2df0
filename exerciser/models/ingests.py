from django.db import models

EVENT_LOG_FORMAT = "event log"


class Ingest(models.Model):
    """An imported file. Every row derived from it references this one, so the import can be undone."""

    name = models.TextField()
    format = models.TextField()
    created = models.DateTimeField("read at", auto_now_add=True)
    contents = models.TextField(blank=True)
    fingerprint = models.TextField(
        blank=True, help_text="A hash of its records, to detect duplicate imports."
    )

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["fingerprint"], name="ingest_fingerprint")]

    def __str__(self) -> str:
        return self.name


class IngestSite(models.Model):
    ingest = models.ForeignKey(Ingest, models.CASCADE, related_name="site_links")
    site = models.ForeignKey("Site", models.CASCADE, related_name="ingest_links")
    is_discovered = models.BooleanField(help_text="Whether the site was created by an ingest.")
