from django.core.exceptions import ValidationError
from django.db import models

from exerciser.models.sites import Category, Site, validate_one_line


def validate_address(address: str) -> None:
    from apprise import Apprise

    if Apprise.instantiate(address) is None:
        raise ValidationError("Apprise cannot use this address. It should look like json://host/path.")


class AlertTarget(models.Model):
    """An alert destination, optionally restricted to one `site` or `category`."""

    class Digest(models.TextChoices):
        DAILY = "daily"
        WEEKLY = "weekly"

    name = models.CharField(max_length=100, unique=True, validators=[validate_one_line])
    address = models.CharField(
        max_length=2000,
        validators=[validate_one_line, validate_address],
        help_text="An Apprise URL, such as mailtos://USER:PASSWORD@example.org or json://host/path.",
    )
    site = models.ForeignKey(Site, models.CASCADE, null=True, blank=True, related_name="alert_targets")
    category = models.ForeignKey(
        Category, models.CASCADE, null=True, blank=True, related_name="alert_targets",
        help_text="Leave site and category empty to hear about every site, and about gridex's own faults.",
    )  # fmt: skip
    digest = models.CharField(
        max_length=10, choices=Digest, blank=True, default="", db_default="",
        help_text="Also send a summary of each day or week, once it has ended.",
    )  # fmt: skip
    is_digest_only = models.BooleanField(
        "digest only", default=False, db_default=False, help_text="Send no other alerts."
    )
    last_digest_until = models.BigIntegerField(default=0, db_default=0, editable=False)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(site=None) | models.Q(category=None),
                name="alert_target_scope",
                violation_error_message="Choose a site or a category, not both.",
            ),
            models.CheckConstraint(
                condition=models.Q(is_digest_only=False) | ~models.Q(digest=""),
                name="alert_target_digest",
                violation_error_message="Digest only requires a daily or weekly digest.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    def covers_site(self, site: Site) -> bool:
        return self.site_id in (None, site.pk) and self.category_id in (None, site.category_id)


class Alert(models.Model):
    """A notification for one target. Delivery is retried until it succeeds and `sent` is set."""

    class Kind(models.TextChoices):
        FAILURE = "failure"
        RECOVERY = "success"
        DIGEST = "info"

    target = models.ForeignKey(AlertTarget, models.CASCADE, related_name="+")
    subject = models.TextField(help_text="The site or gridex component that the alert concerns.")
    kind = models.TextField(choices=Kind)
    title = models.TextField()
    body = models.TextField()
    created = models.BigIntegerField(db_index=True)
    is_awaiting_recovery = models.BooleanField(default=False, db_index=True)
    sent = models.BigIntegerField(null=True, db_index=True)
    attempt_count = models.IntegerField(default=0)
    next_attempt_at = models.BigIntegerField(default=0)
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.title
