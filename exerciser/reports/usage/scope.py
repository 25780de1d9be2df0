"""The keys of a usage query, and the sites and projects that its filters select."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from django.conf import settings
from django.db.models import Exists, OuterRef

from exerciser.capacity.storage.series import load_site_series
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.models.capacity import CapacitySeries, Project
from exerciser.models.sites import DEFAULT_CATEGORY, Category, Institution, Site
from exerciser.sites.resolver import get_site

UNKNOWN = "Unknown"
SITE_KEYS = ("site", "institution", "category")
PROJECT_KEYS = ("project", "organization", "field")
FILTER_KEYS = (*SITE_KEYS, *PROJECT_KEYS)
KEYS = (*FILTER_KEYS, "day", "month")
DEFAULT_RANGE = "month"
_LABEL_FIELDS = ("name", "institution__name", "category__name", "slug", "institution__slug", "simulated")


class SiteLabels(NamedTuple):
    site: str
    institution: str
    category: str
    slug: str
    institution_slug: str
    is_simulated: bool


class ProjectLabels(NamedTuple):
    project: str = UNKNOWN
    organization: str = UNKNOWN
    field: str = UNKNOWN
    slug: str = ""


UNKNOWN_PROJECT_ID = -1
"""Hours that a site reports and no project does, such as GPU-hours stored by release 0.1.0."""


def parse_keys(text: str) -> tuple[str, ...]:
    keys = tuple(dict.fromkeys(key.strip().lower() for key in text.split(",")))
    for key in keys:
        if key not in KEYS:
            raise GridexError(f"by: {key[:50]!r} is not one of {', '.join(KEYS)}")
    return keys


def load_project_labels(names: Sequence[str] | None = None) -> dict[int, ProjectLabels]:
    """Organizations and fields that differ only in case get the first one's spelling."""
    projects = Project.objects.all() if names is None else Project.objects.filter(name__in=names)
    rows = projects.order_by("pk").values_list("pk", "name", "organization", "field_of_science", "slug")
    organizations, fields = ({"": UNKNOWN, UNKNOWN.casefold(): UNKNOWN} for _ in range(2))
    return {
        pk: ProjectLabels(
            name,
            organizations.setdefault(organization.casefold(), organization),
            fields.setdefault(field.casefold(), field),
            slug,
        )
        for pk, name, organization, field, slug in rows
    }


class UsageScope:
    """A row must match one value of every filter. Raises GridexError for a value that does not exist."""

    def __init__(self, filters: Mapping[str, Sequence[str] | None], site_id: int | None = None) -> None:
        """`site_id` selects one site in place of the `site` filter."""
        values = {
            key: [
                name for name in map(strip_control_characters, dict.fromkeys(filters.get(key) or ())) if name
            ]
            for key in FILTER_KEYS
        }
        self.filter_names: dict[str, list[str]] = {}
        """The stored name of each value, by key."""
        self.sites: dict[int, SiteLabels] = {}
        self.excluded_simulated_count = 0
        self.project_ids: set[int] | None = None
        """None without a filter on projects."""
        self._includes_traces = bool(site_id or values["site"] or values["category"])
        self._select_sites(values, site_id)
        for key in PROJECT_KEYS:
            if values[key]:
                self._select_projects(key, values[key])

    @cached_property
    def projects(self) -> dict[int, ProjectLabels]:
        return {UNKNOWN_PROJECT_ID: ProjectLabels()} | load_project_labels()

    @cached_property
    def all_series(self) -> list[CapacitySeries]:
        """The series of `sites`, including the traces that `series_list` omits."""
        return load_site_series(*self.sites)

    @cached_property
    def series_list(self) -> list[CapacitySeries]:
        return [
            series
            for series in self.all_series
            if self._includes_traces or series.kind != CapacitySeries.Kind.TRACE
        ]

    def _select_sites(self, values: dict[str, list[str]], site_id: int | None) -> None:
        sites = Site.objects.annotate(has_data=Exists(CapacitySeries.objects.filter(site=OuterRef("pk"))))
        if site_id:
            sites = sites.filter(pk=site_id)
        elif values["site"]:
            named_sites = list(map(_get_filter_site, values["site"]))
            self.filter_names["site"] = [site.name for site in named_sites]
            sites = sites.filter(pk__in=[site.pk for site in named_sites])
        elif not self._includes_traces:
            sites = sites.filter(from_trace=False)
        if values["institution"]:
            institutions = [(UNKNOWN, ""), *Institution.objects.values_list("name", "slug")]
            self._resolve_names("institution", values["institution"], institutions)
        if values["category"]:
            categories = (DEFAULT_CATEGORY, *Category.objects.values_list("name", flat=True))
            self._resolve_names("category", values["category"], [(name, "") for name in categories])
        has_real_data = False
        for pk, has_data, name, institution, category, *others in sites.values_list(
            "pk", "has_data", *_LABEL_FIELDS
        ):
            site = SiteLabels(name, institution or UNKNOWN, category or DEFAULT_CATEGORY, *others)
            if all(getattr(site, key) in names for key, names in self.filter_names.items()):
                self.sites[pk] = site
                has_real_data |= has_data and not site.is_simulated
        # Simulated hours are added to real ones only by name, or in a sandbox.
        if has_real_data and not (values["site"] or settings.GRIDEX_SANDBOX):
            real_sites = {pk: site for pk, site in self.sites.items() if not site.is_simulated}
            self.sites, self.excluded_simulated_count = real_sites, len(self.sites) - len(real_sites)

    def _select_projects(self, key: str, values: list[str]) -> None:
        candidates = [
            (getattr(project, key), project.slug if key == "project" else "")
            for project in self.projects.values()
        ]
        names = self._resolve_names(key, values, candidates)
        ids = {pk for pk, project in self.projects.items() if getattr(project, key) in names}
        self.project_ids = ids if self.project_ids is None else self.project_ids & ids

    def _resolve_names(self, key: str, values: list[str], candidates: Sequence[tuple[str, str]]) -> list[str]:
        """Match `values` to `(name, slug)` pairs: by name, then by slug, then by name in any case."""
        by_folded_name = {name.casefold(): name for name, _ in candidates}
        by_text = {slug: name for name, slug in candidates} | {name: name for name, _ in candidates}
        names = self.filter_names[key] = []
        for value in values:
            if not (name := by_text.get(value) or by_folded_name.get(value.casefold())):
                raise GridexError(f"{key}: there is no {key} {value[:200]!r}")
            names.append(name)
        return names


def _get_filter_site(name: str) -> Site:
    try:
        return get_site(name)
    except GridexError as error:
        raise GridexError(f"site: {error}") from None
