import re

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.db.models.functions import Lower

from exerciser.core.periods import HOUR, MINUTE
from exerciser.formats.classad.slots import SITE_ATTRIBUTES, split_collector_addresses
from exerciser.formats.resources import COLLECTOR_PATTERN
from exerciser.models.sites import validate_one_line

MIN_SAMPLE_INTERVAL = 5
"""The interval in seconds at which the sampler polls for due pools."""


def validate_collector(text: str) -> None:
    for address in split_collector_addresses(text):
        match = re.fullmatch(COLLECTOR_PATTERN, address)
        if not match or not 0 < int(match["port"] or 1) < 65536:
            raise ValidationError(f"{address[:100]!r} is not a collector: write HOST or HOST:PORT.")


def validate_interval(seconds: int) -> None:
    if not MIN_SAMPLE_INTERVAL <= seconds <= HOUR:
        raise ValidationError(f"Samples must be between {MIN_SAMPLE_INTERVAL} seconds and 1 hour apart.")


class Pool(models.Model):
    """A collector whose slots are sampled."""

    collector = models.CharField(
        max_length=200,
        validators=[validate_collector],
        help_text="HOST or HOST:PORT. The collector of an HTCondor-CE is on port 9619. "
        "Separate redundant collectors with commas.",
    )
    name = models.CharField(
        max_length=200,
        blank=True,
        validators=[validate_one_line],
        help_text="Slots that name no site go to a site of this name. Empty for the collector's address.",
    )
    site = models.ForeignKey(
        "Site", models.CASCADE, null=True, blank=True, related_name="pools",
        help_text="Only for a site's own CE collector: all its slots then count for that site.",
    )  # fmt: skip
    site_attribute = models.CharField(
        max_length=100,
        blank=True,
        validators=[RegexValidator(r"\A[A-Za-z_][A-Za-z0-9_]*\Z", "Give the name of a slot attribute.")],
        help_text=f"The attribute that names a slot's site. Empty for {', then '.join(SITE_ATTRIBUTES)}.",
    )
    interval = models.PositiveIntegerField("interval (s)", default=MINUTE, validators=[validate_interval])
    next_sample_at = models.BigIntegerField(default=0, editable=False)
    last_attempt_at = models.BigIntegerField(null=True, editable=False)
    error = models.TextField(blank=True, editable=False)
    # {casefolded GLIDEIN_ResourceName: [GLIDEIN_Site]}. An entry outlives the resource's slots.
    glidein_sites = models.JSONField(default=dict, editable=False)

    class Meta:
        ordering = [Lower("name")]
        constraints = [
            models.UniqueConstraint(
                Lower("name"), name="pool_name", violation_error_message="A pool of that name exists already."
            ),
            models.UniqueConstraint(
                Lower("collector"),
                name="pool_collector",
                violation_error_message="That collector is sampled already.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        self.name = self.name or self.collector

    @property
    def site_attributes(self) -> tuple[str, ...]:
        return (self.site_attribute,) if self.site_attribute else SITE_ATTRIBUTES

    @property
    def source_key(self) -> str:
        return f"pool {self.pk}"


class PoolSnapshot(models.Model):
    """The slot-level data of a source's last complete snapshot. Site totals are in Sample."""

    source = models.TextField(primary_key=True)
    # Outlives its pool, whose last sample remains valid and must not be counted twice.
    pool = models.OneToOneField(Pool, models.SET_NULL, null=True, related_name="snapshot")
    ingest = models.ForeignKey("Ingest", models.CASCADE, null=True, related_name="+")
    time = models.BigIntegerField()
    until = models.BigIntegerField()
    collector_started = models.BigIntegerField(null=True)
    eps = models.IntegerField(default=0)
    platforms = models.JSONField(default=list)
    site_ids = models.JSONField(default=list)
    free_slots = models.BinaryField()
    slot_sizes = models.BinaryField(default=b"")
    # Slot name hashes: all that the source reported, and those not already counted from another source.
    reported_slot_keys = models.BinaryField()
    counted_slot_keys = models.BinaryField()
