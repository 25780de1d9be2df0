"""Load the health evidence for all sites, in a constant number of queries."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from django.conf import settings

from exerciser.capacity.queries.latest import load_latest_samples
from exerciser.core import db
from exerciser.health.connection.reporting import load_connection_checks
from exerciser.health.state_machine import HealthInputs, WindowResults
from exerciser.health.system_errors import ComponentError
from exerciser.jobs.accounting import FailureKind
from exerciser.matching.stored import load_current_match_results
from exerciser.models.access_points import SiteQueue
from exerciser.models.connections import ConnectionCheck
from exerciser.models.health import Downtime
from exerciser.models.jobs import LIVE_SOURCE, JobOutcome
from exerciser.models.matching import MatchResult, MatchStatus
from exerciser.models.sites import Site

RECENT_PROBLEM_COUNT = 10
FULL_UTILISATION = 0.95
# Lower, because a scheduler leaves cores idle while it reserves them for a multi-core job.
FULL_UTILISATION_WITH_QUEUE = 0.8

_WINDOWS_SQL = "unnest(%(sites)s::bigint[], %(starts)s::bigint[]) AS windows (site, start)"
_PROBLEMS_SQL = """
    exerciser_failurerecord WHERE site_id = site AND time >= windows.start AND source = %(live)s
    AND NOT EXISTS (
        SELECT FROM exerciser_downtime downtime
        WHERE downtime.site_id = site AND to_timestamp(time) >= downtime.start
            AND to_timestamp(time) < downtime.end
    )
"""
_RESULTS_SQL = f"""
    SELECT site, successes, problems, streak, last_problem, EXISTS (
        SELECT FROM exerciser_job WHERE site_id = site AND ended IS NULL AND received IS NOT NULL
    )
    FROM {_WINDOWS_SQL},
    LATERAL (
        SELECT count(*) AS problems, coalesce(max(time), 0) AS last_problem
        FROM {_PROBLEMS_SQL}
    ) AS problem_totals,
    LATERAL (
        SELECT count(*) AS successes, count(*) FILTER (WHERE ended > last_problem) AS streak
        FROM exerciser_job WHERE site_id = site AND ended >= start AND outcome = %(done)s
    ) AS success_totals
"""
# Messages are ranked by their count among the latest problems, so a new error soon replaces a fixed one.
# Past outages rank last, since any other error is more informative.
_TOP_ERRORS_SQL = f"""
    SELECT site, top_error.* FROM {_WINDOWS_SQL},
    LATERAL (
        SELECT kind, message, max(hold_code), count(*) FROM (
            SELECT kind, message, hold_code, time,
                   row_number() OVER (ORDER BY kind = %(outage)s, time DESC)
                       <= {RECENT_PROBLEM_COUNT} AS is_recent
            FROM {_PROBLEMS_SQL}
        ) AS problems
        GROUP BY kind, message
        ORDER BY kind = %(outage)s, count(*) FILTER (WHERE is_recent) DESC, max(time) DESC LIMIT 1
    ) AS top_error
"""


class ErrorSummary(NamedTuple):
    kind: str
    message: str
    hold_code: int | None
    occurrence_count: int


@dataclass
class SiteEvidence:
    site: Site
    queue: SiteQueue = field(default_factory=SiteQueue)
    results: WindowResults = field(default_factory=WindowResults)
    top_error: ErrorSummary | None = None
    has_accepted_job: bool = False
    """Whether the site has received a job that is still in the queue."""
    match: MatchResult | None = None
    saturation_message: str = ""
    """Evidence from capacity samples that the site is full, or an empty string."""
    connection: ConnectionCheck | None = None
    downtime: Downtime | None = None
    system_error: ComponentError | None = None

    @property
    def health_inputs(self) -> HealthInputs:
        match_status = self.match.status if self.match else None
        return HealthInputs(
            results=self.results,
            is_in_downtime=self.downtime is not None,
            is_tested=self.site.is_tested,
            has_system_error=self.system_error is not None,
            is_down=self.queue.down_since is not None,
            # The match result can be a minute old, and a running job proves a later match.
            is_unmatchable=match_status == MatchStatus.NO_MATCH
            and self.queue.idle_count > 0
            and not self.queue.running_count,
            has_queued_jobs=self.queue.idle_count + self.queue.running_count > 0,
            is_full=match_status == MatchStatus.FULL or bool(self.saturation_message),
        )


def get_health_window_seconds(site: Site) -> int:
    return max(settings.GRIDEX_HEALTH_WINDOW, 3 * site.duration)


def load_site_evidence(window_starts: Mapping[Site, int], now: int) -> dict[int, SiteEvidence]:
    """Return evidence by site id. No site's window begins before its `window_starts` timestamp."""
    queues, matches = SiteQueue.objects.in_bulk(), load_current_match_results(now)
    evidence_by_site = {
        site.pk: SiteEvidence(site, queues.get(site.pk) or SiteQueue(), match=matches.get(site.pk))
        for site in window_starts
    }
    for site_id, check in load_connection_checks(window_starts).items():
        evidence_by_site[site_id].connection = check
    parameters = {
        "sites": list(evidence_by_site),
        "starts": [
            max(start, now - get_health_window_seconds(site)) for site, start in window_starts.items()
        ],
        "live": LIVE_SOURCE,
        "done": JobOutcome.DONE.value,
        "outage": FailureKind.OUTAGE.value,
    }
    for site_id, *counts, has_accepted_job in db.fetch_rows(_RESULTS_SQL, parameters):
        evidence_by_site[site_id].results, evidence_by_site[site_id].has_accepted_job = (
            WindowResults(*counts),
            has_accepted_job,
        )
    for site_id, *error in db.fetch_rows(_TOP_ERRORS_SQL, parameters):
        evidence_by_site[site_id].top_error = ErrorSummary(*error)
    waiting_site_ids = [
        site_id
        for site_id, evidence in evidence_by_site.items()
        if evidence.queue.idle_count and not evidence.results.total_count
    ]
    for site_id, sample in (
        load_latest_samples(waiting_site_ids, now + 1) if waiting_site_ids else {}
    ).items():
        evidence_by_site[site_id].saturation_message = (
            "" if sample.is_stale else _describe_saturation(sample.metrics)
        )
    return evidence_by_site


def _describe_saturation(metrics: Mapping[str, float | None]) -> str:
    """Describe the CPU load if the site is full. Use showq's cluster totals if present, else the EPs'."""
    if total_cpus := metrics["cluster_cpus_total"]:
        busy_cpus, scope = metrics["cluster_cpus_busy"], "cluster"
        threshold = FULL_UTILISATION_WITH_QUEUE if metrics["cluster_jobs_idle"] else FULL_UTILISATION
    else:
        total_cpus, busy_cpus, scope, threshold = (
            metrics["cpus_allocated"],
            metrics["cpus_contributed"],
            "EPs",
            FULL_UTILISATION,
        )
    if busy_cpus and total_cpus and busy_cpus >= threshold * total_cpus:
        return f"{busy_cpus:,.0f} of the {total_cpus:,.0f} CPUs of its {scope} are busy"
    return ""
