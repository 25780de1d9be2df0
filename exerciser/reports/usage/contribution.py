"""The figures of a contribution report that are not hours: coverage, availability and cluster share."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from exerciser.core.metric_definitions import compute_utilisation
from exerciser.core.periods import HOUR
from exerciser.health.states import HealthState
from exerciser.reports.availability import UptimeSummary, load_uptime_by_site
from exerciser.reports.usage.query import UsageQuery, UsageRow
from exerciser.reports.usage.scope import PROJECT_KEYS, UNKNOWN


class Coverage(NamedTuple):
    """Fractions of the elapsed period. The total of several sites is their mean."""

    sampled: float
    from_history: float


class SiteContribution(NamedTuple):
    hours: UsageRow
    coverage: Coverage
    uptime: UptimeSummary


@dataclass(frozen=True)
class Contribution:
    sites: list[SiteContribution]
    """The sites that have hours or were tested in the period."""
    total: SiteContribution
    served_counts: dict[str, int]
    """The number of projects, organizations and fields, without UNKNOWN."""
    cluster_share: float | None


def build_contribution(query: UsageQuery, cluster_cpus: int | None) -> Contribution:
    period = query.elapsed_period
    uptime_by_site = load_uptime_by_site(period)
    uptimes = {
        site.site: uptime_by_site[pk] for pk, site in query.scope.sites.items() if pk in uptime_by_site
    }
    rows = {row["site"]: row for row in query.group_by("site")}
    rows |= {name: dict.fromkeys(query.totals) | {"site": name} for name in uptimes if name not in rows}
    sites = [
        SiteContribution(
            row, _compute_coverage(row, period.seconds), uptimes.get(name, UptimeSummary(period.seconds))
        )
        for name, row in rows.items()
    ]
    seconds_by_state: Counter[HealthState] = Counter()
    for uptime in uptimes.values():
        seconds_by_state.update(uptime.seconds_by_state)
    total_uptime = UptimeSummary(
        period.seconds * len(sites),
        seconds_by_state,
        sum(uptime.unscheduled_seconds for uptime in uptimes.values()),
    )
    total_coverage = Coverage(
        sum(site.coverage.sampled / len(sites) for site in sites),
        sum(site.coverage.from_history / len(sites) for site in sites),
    )
    return Contribution(
        sites,
        SiteContribution(query.totals, total_coverage, total_uptime),
        {
            key: sum(row[key] != UNKNOWN and row["cpu_hours_contributed"] > 0 for row in query.group_by(key))
            for key in PROJECT_KEYS
        },
        compute_utilisation(
            query.totals["cpu_hours_contributed"], (cluster_cpus or 0) * period.seconds / HOUR
        ),
    )


def _compute_coverage(row: UsageRow, period_seconds: int) -> Coverage:
    covered, from_history = (
        (row[name] or 0) * HOUR / max(period_seconds, 1) for name in ("hours_covered", "hours_from_history")
    )
    # A site's live samples and dumps may overlap.
    return Coverage(min(covered, 1) - from_history, from_history)
