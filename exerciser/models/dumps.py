"""The slots of ingested pool dumps, from which their samples are derived."""

from django.contrib.postgres.fields import ArrayField
from django.db import models


class Dump(models.Model):
    """One `condor_status` output. A file can contain several."""

    ingest = models.ForeignKey("Ingest", models.CASCADE, related_name="dumps")
    time = models.BigIntegerField(db_index=True)
    oldest_ad_time = models.BigIntegerField()
    interval = models.IntegerField()
    pool_name = models.TextField(help_text="The value of --pool, in lowercase.")
    has_default_site = models.BooleanField(help_text="Whether --site applies to any of its slots.")
    digest = models.TextField(help_text="A hash of `slots`.")
    site_labels = ArrayField(models.TextField())
    ep_keys = models.BinaryField()
    slots = models.BinaryField(help_text="Zstandard-compressed JSON with one array per attribute name.")


class DumpSite(models.Model):
    """The site of an ingest's slots that have this label. Slots without such a row are not counted."""

    ingest = models.ForeignKey("Ingest", models.CASCADE, related_name="+")
    label = models.TextField(help_text="The value of the site attribute, which may be empty.")
    site = models.ForeignKey("Site", models.CASCADE, related_name="+")


class DumpSnapshot(models.Model):
    """The dumps that form one snapshot of a pool. See `capacity.sampling.dump_timeline`."""

    source = models.TextField(primary_key=True)
    # Not foreign keys: after an undo, this row identifies the samples to replace.
    dump_ids = ArrayField(models.BigIntegerField())
    ingest_number = models.BigIntegerField(help_text="The ingest that its samples reference.")
    first_dump_time = models.BigIntegerField(db_index=True)
    time = models.BigIntegerField()
    until = models.BigIntegerField()
    interval = models.IntegerField()
    latest_until = models.BigIntegerField(db_index=True, help_text="Until then it is its pool's latest.")
    pool_name = models.TextField()
    site_ids = ArrayField(models.BigIntegerField(), help_text="The sites that its pool has listed so far.")
    overlapping_sources = ArrayField(models.TextField(), help_text="Other pools' that share EPs with it.")

    @property
    def state(self) -> tuple[object, ...]:
        """The values that its samples and later snapshots depend on, apart from its expiry times."""
        return (self.pool_name, tuple(self.dump_ids), tuple(self.site_ids), tuple(self.overlapping_sources))
