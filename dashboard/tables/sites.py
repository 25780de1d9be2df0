"""Loads, filters and totals the rows of the site list."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter, methodcaller
from typing import Any

from django.db.models import QuerySet

from dashboard.tables.listing import Column
from exerciser.capacity.queries.latest import LatestSample, load_latest_samples
from exerciser.core.metric_definitions import compute_utilisation
from exerciser.core.periods import DAY, get_current_timestamp, get_trailing_period
from exerciser.health.current import load_current_health
from exerciser.health.states import DiagnosisCause, HealthState, HealthStatus
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.sites import Site
from exerciser.reports.status_summary import count_done_and_errors

# The fields used for a site's name, labels and health. Loading all fields doubles the query's cost.
SITE_LIST_FIELDS = ("name", "slug", "resource", "simul", "paused", "archived", "simulated", "from_trace")
STATES_BY_SEVERITY = [
    HealthState.FAILING,
    HealthState.DEGRADED,
    HealthState.WAITING,
    HealthState.DOWNTIME,
    HealthState.GOOD,
    HealthState.UNKNOWN,
]


@dataclass(frozen=True)
class SiteListRow:
    site: Site
    health: HealthStatus
    latest_sample: LatestSample | None
    done_count: int
    error_count: int

    def get_current_value(self, key: str) -> float | None:
        """Return metric `key` of the latest sample, or None if that sample is missing or stale."""
        return (
            None
            if self.latest_sample is None or self.latest_sample.is_stale
            else self.latest_sample.metrics[key]
        )

    @property
    def utilisation(self) -> float | None:
        return compute_utilisation(
            self.get_current_value("cpus_contributed"), self.get_current_value("cpus_allocated")
        )

    @property
    def is_diagnosis_visible(self) -> bool:
        if self.health.diagnosis.cause == DiagnosisCause.NOT_TESTED:
            resource = self.site.parsed_resource
            return resource is not None and bool(resource.unsupported_reason)
        return self.health.state != HealthState.GOOD


_SUMMED_VALUES: dict[str, Callable[[SiteListRow], float | None]] = {
    "allocated": methodcaller("get_current_value", "cpus_allocated"),
    "contributed": methodcaller("get_current_value", "cpus_contributed"),
    "eps": methodcaller("get_current_value", "eps"),
    "done": attrgetter("done_count"),
    "errors": attrgetter("error_count"),
}


def define_site_columns(categories: Sequence[str]) -> list[Column[SiteListRow]]:
    category_indexes = {name: index for index, name in enumerate(categories)}
    return [
        Column("name", "Site", lambda row: row.site.name.casefold(), is_numeric=False),
        Column("health", "Health", lambda row: STATES_BY_SEVERITY.index(row.health.state), is_numeric=False),
        Column(
            "category", "Category", lambda row: category_indexes.get(row.site.category_name), is_numeric=False
        ),
        Column("trend", "CPUs this week", is_numeric=False),
        Column("allocated", "Allocated", _SUMMED_VALUES["allocated"]),
        Column("contributed", "Contributed", _SUMMED_VALUES["contributed"]),
        Column("utilisation", "Utilisation", attrgetter("utilisation")),
        Column("eps", "EPs", _SUMMED_VALUES["eps"]),
        Column("done", "Done", _SUMMED_VALUES["done"]),
        Column("errors", "Errors", _SUMMED_VALUES["errors"]),
    ]


def compute_ratio(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


def get_site_list_queryset() -> QuerySet[Site]:
    return Site.objects.annotate_names().only(*SITE_LIST_FIELDS)


def filter_sites(sites: Iterable[Site], search: str, categories: Collection[str]) -> list[Site]:
    """`categories` are in lowercase; if it is empty, every category matches."""
    search_terms = search.casefold().split()

    def matches_filters(site: Site) -> bool:
        text = f"{site.name} {site.institution_name} {site.category_name}".casefold()
        return all(term in text for term in search_terms) and (
            not categories or site.category_name.lower() in categories
        )

    return list(filter(matches_filters, sites) if search_terms or categories else sites)


def load_site_rows(sites: Sequence[Site], message_filter: MessageFilter) -> list[SiteListRow]:
    """Return the values that sorting and totals need. Trends are loaded only for the displayed page."""
    health = load_current_health(sites, message_filter)
    samples = load_latest_samples(None, get_current_timestamp() + 1)
    counts = count_done_and_errors(get_trailing_period(DAY))
    return [
        SiteListRow(site, health[site.pk], samples.get(site.pk), *counts.get(site.pk, (0, 0)))
        for site in sites
    ]


def count_health_states(
    rows: Iterable[SiteListRow], selected_states: Collection[str]
) -> list[tuple[HealthState, int]]:
    """Count the rows per state. `selected_states` are listed even at 0, so that the filter can be cleared."""
    counts = Counter(row.health.state for row in rows)
    return [
        (state, counts[state]) for state in STATES_BY_SEVERITY if counts[state] or state in selected_states
    ]


def compute_site_totals(rows: Sequence[SiteListRow]) -> dict[str, Any]:
    sums = {name: sum(filter(None, map(get_value, rows))) for name, get_value in _SUMMED_VALUES.items()}
    return {
        **sums,
        "utilisation": compute_utilisation(sums["contributed"], sums["allocated"]),
        "sites": len(rows),
        "simulated": sum(row.site.simulated for row in rows),
    }
