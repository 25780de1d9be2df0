"""Worker-node checks: their definitions, the sites that run them, and their results."""

import shlex

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from exerciser.core.periods import HOUR
from exerciser.models.sites import DEFAULT_CATEGORY, validate_one_line, validate_word

PROBE_CHECK_NAME = "probe"
"""The name under which the results of `Site.probe` are stored."""

validate_check_name = RegexValidator(
    r"\A[a-z][a-z0-9_-]*\Z", "Use only lowercase letters, digits, _ and -, and start with a letter."
)


def validate_arguments(arguments: str) -> None:
    try:
        shlex.split(arguments)
    except ValueError as error:
        raise ValidationError(f"{error}.") from None


class CheckStatus(models.IntegerChoices):
    """The values are the exit codes of the Nagios plugin convention."""

    OK = 0, "OK"
    WARNING = 1
    CRITICAL = 2
    UNKNOWN = 3


class Check(models.Model):
    name = models.CharField(max_length=40, unique=True, validators=[validate_check_name])
    script = models.CharField(max_length=100, validators=[validate_word])
    arguments = models.CharField(
        max_length=1000, blank=True, validators=[validate_one_line, validate_arguments],
        help_text="Quoted as in a shell. Variables and wildcards are not expanded.",
    )  # fmt: skip
    timeout = models.PositiveIntegerField(
        "timeout (s)", default=30, validators=[MinValueValidator(1), MaxValueValidator(HOUR)],
        help_text="A check that runs longer is killed, and its status is unknown.",
    )  # fmt: skip

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.name == PROBE_CHECK_NAME:
            raise ValidationError({"name": f"The name {PROBE_CHECK_NAME} is reserved for a site's probe."})


class CheckRule(models.Model):
    """Enables a check for a site, a category or all sites. The most specific rule applies."""

    class Mode(models.TextChoices):
        OPTIONAL = "optional"
        REQUIRED = "required"
        DISABLED = "disabled"

    # Not named `check`, which is a method of every model.
    definition = models.ForeignKey(Check, models.CASCADE, related_name="rules", verbose_name="check")
    site = models.ForeignKey("Site", models.CASCADE, null=True, blank=True, related_name="check_rules")
    category = models.ForeignKey(
        "Category", models.CASCADE, null=True, blank=True, related_name="check_rules"
    )
    is_default_category = models.BooleanField(f"{DEFAULT_CATEGORY} category", default=False)
    mode = models.CharField(
        max_length=10, choices=Mode, default=Mode.OPTIONAL,
        help_text="A critical result of a required check fails the test job.",
    )  # fmt: skip

    class Meta:
        ordering = ["pk"]
        verbose_name = "rule"
        constraints = [
            models.UniqueConstraint(
                fields=["definition", "site", "category", "is_default_category"],
                nulls_distinct=False,
                name="check_rule_scope",
                violation_error_message="The check has a rule for these sites already.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.definition} is {self.mode} for {self.scope_name}"

    def clean(self) -> None:
        if sum(map(bool, (self.site_id, self.category_id, self.is_default_category))) > 1:
            raise ValidationError("A rule applies to one site, one category, or, with neither, all sites.")

    @property
    def scope_name(self) -> str:
        if self.category or self.is_default_category:
            return f"category {self.category or DEFAULT_CATEGORY}"
        return self.site.name if self.site else "all sites"


class CheckResult(models.Model):
    site = models.ForeignKey("Site", models.CASCADE, related_name="+", db_index=False)
    name = models.TextField()
    worker = models.TextField(blank=True)
    time = models.BigIntegerField(help_text="Time at which the test job ended.")
    status = models.SmallIntegerField(choices=CheckStatus)
    message = models.TextField(blank=True, help_text="Normalized. Show it only through MessageFilter.")
    raw_message = models.TextField(blank=True)

    class Meta:
        abstract = True


class LatestCheckResult(CheckResult):
    pk = models.CompositePrimaryKey("site", "name")


class NodeCheckFailure(CheckResult):
    """A worker node's latest result of a check, stored only while that is not ok."""

    pk = models.CompositePrimaryKey("site", "name", "worker")


class CheckRollup(models.Model):
    """The number of results with `status` in one hour."""

    pk = models.CompositePrimaryKey("site", "hour_start", "name", "status")
    site = models.ForeignKey("Site", models.CASCADE, related_name="+", db_index=False)
    hour_start = models.BigIntegerField()
    name = models.TextField()
    status = models.SmallIntegerField(choices=CheckStatus)
    result_count = models.IntegerField()
