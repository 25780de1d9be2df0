from collections.abc import Sequence
from typing import Any, Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models.functions import Coalesce, Lower
from django.urls import reverse

from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, MINUTE
from exerciser.core.text import strip_control_characters
from exerciser.formats.resources import SiteResource, parse_resource
from exerciser.models.site_history import SiteRedirect
from exerciser.models.slugs import SluggedModel, build_base_slug, reserve_slug

DEFAULT_CATEGORY = "Default"
MAX_NAME_LENGTH = 255

DESCRIPTIVE_FIELDS = ("category", "institution", "description")
REQUEST_FIELDS = ("cpus", "memory_mb", "disk_mb", "gpus", "queue", "account")
TIMING_FIELDS = ("probe", "duration", "rest", "retry_interval", "run_limit", "wait_limit")
SUBMISSION_FIELDS = ("access_point", "credential_file")
TEST_FIELDS = ("resource", "simul", "paused", *SUBMISSION_FIELDS, *REQUEST_FIELDS, *TIMING_FIELDS)

# Validated values are interpolated, unquoted, into a shell script on the batch system.
validate_word = RegexValidator(
    r"\A[A-Za-z0-9_][A-Za-z0-9_.@:+-]*\Z",
    "Use only letters, digits and _ . @ : + -, and start with a letter or digit.",
)
validate_path = RegexValidator(
    r"\A/[\w./@+ -]*[\w./@+-]\Z", "Give an absolute path made of letters, digits, spaces and _ . / @ + -."
)


def validate_one_line(text: str) -> None:
    if strip_control_characters(text) != text.strip():
        raise ValidationError("Line breaks and control characters are not allowed.")


def check_site_simul(simul: int) -> None:
    if simul > settings.GRIDEX_MAX_SIMUL:
        raise ValidationError(
            f"Simul {simul} is over the limit of {settings.GRIDEX_MAX_SIMUL} for one site (GRIDEX_MAX_SIMUL)."
        )


def _build_bounded_integer_field(
    verbose_name: str, default: int, min_value: int, max_value: int, help_text: str = ""
) -> Any:
    return models.PositiveIntegerField(
        verbose_name,
        default=default,
        validators=[MinValueValidator(min_value), MaxValueValidator(max_value)],
        help_text=help_text,
    )


class Category(models.Model):
    name = models.CharField(max_length=100, validators=[validate_one_line])
    order = models.IntegerField(default=0, help_text="Lower numbers come first. Default has 0.")
    muted = models.BooleanField(default=False, help_text="Send no alerts about these sites.")

    class Meta:
        ordering = ["order", Lower("name")]
        verbose_name_plural = "categories"
        constraints = [
            models.UniqueConstraint(
                Lower("name"), name="category_name", violation_error_message="That category exists already."
            )
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.name.casefold() == DEFAULT_CATEGORY.casefold():
            raise ValidationError({"name": f"{DEFAULT_CATEGORY} is where sites with no category go."})


class Institution(SluggedModel):
    """A provider of sites."""

    name = models.CharField(max_length=MAX_NAME_LENGTH, validators=[validate_one_line])
    registry_id = models.CharField(
        "registry ID", max_length=255, blank=True, validators=[validate_one_line],
        help_text="Its InstitutionID in OSG Topology.",
    )  # fmt: skip
    cluster_cpus = models.PositiveIntegerField(
        "cluster size (CPUs)", null=True, blank=True, validators=[MinValueValidator(1)],
        help_text="All CPUs of its clusters, including those that the grid does not get.",
    )  # fmt: skip
    synced_values = models.JSONField(default=dict, editable=False)

    class Meta:
        ordering = [Lower("name")]
        constraints = [
            models.UniqueConstraint(
                Lower("name"),
                name="institution_name",
                violation_error_message="That institution exists already.",
            )
        ]

    def __str__(self) -> str:
        return self.name


class SiteQuerySet(models.QuerySet["Site"]):
    def filter_enabled(self) -> Self:
        """Select the sites with `simul` above 0 that are neither paused nor archived."""
        return self.filter(simul__gt=0, paused=False, archived=False)

    def annotate_names(self) -> Self:
        """Load `institution_name` and `category_name` for display, without two more instances per site."""
        return self.annotate(
            _institution_name=Coalesce("institution__name", models.Value("")),
            _category_name=Coalesce("category__name", models.Value(DEFAULT_CATEGORY)),
        )


class Site(models.Model):
    name = models.CharField(max_length=MAX_NAME_LENGTH, blank=True, validators=[validate_one_line])
    slug = models.SlugField(max_length=100, unique=True, editable=False)
    institution = models.ForeignKey(Institution, models.SET_NULL, null=True, blank=True, related_name="sites")
    description = models.TextField(max_length=5000, blank=True)
    category = models.ForeignKey(Category, models.SET_NULL, null=True, blank=True, related_name="sites")
    archived = models.BooleanField(
        default=False, help_text="Keep its history, but stop testing and listing it."
    )
    simulated = models.BooleanField(default=False, editable=False)
    from_trace = models.BooleanField(default=False, editable=False)
    acknowledgement = models.TextField(blank=True, editable=False)

    resource = models.CharField(
        max_length=255,
        blank=True,
        help_text="HOST[:PORT] for an HTCondor-CE, condor SCHEDD COLLECTOR, "
        "batch slurm|pbs|lsf|sge|condor [USER@HOST], arc URL, or pool NAME.",
    )
    simul = models.PositiveIntegerField(default=0, help_text="How many test jobs to keep at the site.")
    paused = models.BooleanField(default=False, help_text="Remove its test jobs, but remember Simul.")
    access_point = models.ForeignKey(
        "AccessPoint", models.PROTECT, null=True, blank=True, related_name="sites",
        help_text="Empty for the default one.",
    )  # fmt: skip
    credential_file = models.CharField(
        max_length=255, blank=True, validators=[validate_path],
        help_text="A SciToken or X.509 proxy on the access point. Empty for the one that all sites share.",
    )  # fmt: skip

    cpus: int = _build_bounded_integer_field("cores", 1, 1, 4096)
    memory_mb: int = _build_bounded_integer_field("memory (MB)", 128, 1, 2**24)
    disk_mb: int = _build_bounded_integer_field("disk (MB)", 100, 1, 2**30)
    gpus: int = _build_bounded_integer_field("GPUs", 0, 0, 64)
    queue = models.CharField(max_length=100, blank=True, validators=[validate_word])
    account = models.CharField(max_length=100, blank=True, validators=[validate_word])

    probe = models.CharField(max_length=100, blank=True, validators=[validate_word])
    duration: int = _build_bounded_integer_field(
        "duration (s)", 10 * MINUTE, 0, 7 * DAY, "How long a test job lasts."
    )
    rest: int = _build_bounded_integer_field(
        "rest (s)", 0, 0, 30 * DAY, "The pause between a job's end and its replacement."
    )
    retry_interval: int = _build_bounded_integer_field(
        "retry interval (s)", 5 * MINUTE, 1, 30 * DAY, "How long to wait before trying again after a failure."
    )
    run_limit: int = _build_bounded_integer_field(
        "run limit (s)", 60 * MINUTE, 1, 30 * DAY, "A job that runs longer is replaced."
    )
    wait_limit: int = _build_bounded_integer_field(
        "wait limit (s)", DAY, 1, 30 * DAY, "A job that is queued longer is replaced."
    )

    objects = SiteQuerySet.as_manager()
    # Set by `annotate_names`.
    _institution_name: str | None = None
    _category_name: str | None = None

    class Meta:
        ordering = [Lower("name")]
        permissions = [("describe_site", "Can describe, categorise and pause site")]
        constraints = [
            models.UniqueConstraint(
                Lower("name"), name="site_name", violation_error_message="A site of that name exists already."
            )
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self.slug:
            Site.assign_slugs([self])
        super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        return reverse("site", args=[self.slug])

    def clean(self) -> None:
        if self.resource:
            try:
                resource = parse_resource(self.resource)
            except GridexError as error:
                raise ValidationError({"resource": str(error)}) from None
            self.resource = resource.text
            self.name = self.name or resource.default_site_name
        elif self.simul:
            raise ValidationError(
                f"{self.name or 'A site'} needs a resource before it can be sent test jobs."
            )
        if not self.name:
            raise ValidationError("A site needs a name or a resource.")
        check_site_simul(self.simul or 0)
        if self.run_limit <= self.duration:
            raise ValidationError(f"The run limit must be longer than the duration, {self.duration} s.")

    @staticmethod
    def assign_slugs(sites: Sequence[Site]) -> None:
        slug_prefix = build_base_slug(sites[0].name, "site") if len(sites) == 1 else ""
        used_slugs = Site.load_used_slugs(slug_prefix)
        for site in sites:
            site.assign_unique_slug(used_slugs)

    @staticmethod
    def load_used_slugs(prefix: str = "") -> set[str]:
        """Return the slugs that start with `prefix`, including those of merged sites, which redirect."""
        site_slugs = Site.objects.filter(slug__startswith=prefix).order_by().values_list("slug")
        merged_slugs = SiteRedirect.objects.filter(slug__startswith=prefix).values_list("slug")
        return {slug for (slug,) in site_slugs.union(merged_slugs, all=True).order_by()}

    def assign_unique_slug(self, used_slugs: set[str]) -> None:
        self.slug = reserve_slug(build_base_slug(self.name, "site"), used_slugs)

    @property
    def institution_name(self) -> str:
        if self._institution_name is not None:
            return self._institution_name
        return self.institution.name if self.institution else ""

    @property
    def category_name(self) -> str:
        return self._category_name or (self.category.name if self.category else DEFAULT_CATEGORY)

    @property
    def parsed_resource(self) -> SiteResource | None:
        return parse_resource(self.resource) if self.resource else None

    @property
    def is_tested(self) -> bool:
        """Whether the site is enabled, as in `filter_enabled`, and HTCondor supports its resource type."""
        if not self.simul or self.paused or self.archived:
            return False
        resource = self.parsed_resource
        return resource is not None and not resource.unsupported_reason

    @property
    def testing_status(self) -> str:
        if self.simulated:
            return "simulated"
        if self.archived or self.paused:
            return "archived" if self.archived else "paused"
        return "yes" if self.is_tested else "no (Globus)" if self.simul else "no"


class Alias(models.Model):
    """An alternative site name that occurs in event logs or slot ads."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="aliases")
    name = models.CharField(
        max_length=MAX_NAME_LENGTH,
        validators=[validate_one_line],
        help_text="A glidein resource name or a whole grid resource string.",
    )

    class Meta:
        verbose_name_plural = "aliases"
        constraints = [models.UniqueConstraint(Lower("name"), name="alias_name")]

    def __str__(self) -> str:
        return self.name
