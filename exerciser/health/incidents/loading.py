"""Load the inputs of incident detection, for either the real or the simulated sites."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from exerciser.core import db
from exerciser.core.periods import QUARTER_HOUR, to_local_datetime
from exerciser.formats.resources import ResourceKind
from exerciser.health.incidents.correlation import Factor, SitePopulation
from exerciser.health.incidents.episodes import (
    OPEN,
    Episode,
    StateRow,
    find_error_episodes,
    find_state_episodes,
    subtract_downtimes,
)
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.jobs.accounting import OUTAGE_MESSAGE
from exerciser.jobs.rollups.storage import compute_text_digest
from exerciser.models.access_points import DEFAULT_ACCESS_POINT
from exerciser.models.health import Downtime
from exerciser.models.jobs import LIVE_SOURCE
from exerciser.models.sites import Site

_CE_TYPES = {
    ResourceKind.CE: "HTCondor-CE",
    ResourceKind.CONDOR: "HTCondor schedd",
    ResourceKind.BATCH: "batch system",
    ResourceKind.ARC: "ARC CE",
    ResourceKind.POOL: "pool",
    ResourceKind.GLOBUS: "Globus",
}
_TESTED_SITES_SQL = f"""
    SELECT site_id, min(since) FROM exerciser_statechange JOIN exerciser_site site ON site.id = site_id
    WHERE simulated = %s AND cause <> '{DiagnosisCause.NOT_TESTED}' AND (until IS NULL OR until >= %s)
    GROUP BY 1
"""
# A site's rows start at its last other state before `since`, so that no episode is truncated.
_STATES_SQL = f"""
    SELECT site_id, state, cause, evidence, since, CASE WHEN until <= %(now)s THEN until ELSE {OPEN} END
    FROM unnest(%(site_ids)s::bigint[]) AS site (id), LATERAL (
        SELECT coalesce(max(until), 0) AS cutoff FROM exerciser_statechange
        WHERE site_id = site.id AND until < %(since)s
          AND state NOT IN ('{HealthState.FAILING}', '{HealthState.UNKNOWN}')
    ) AS boundary, exerciser_statechange
    WHERE site_id = site.id AND (until IS NULL OR until > cutoff)
      AND state IN ('{HealthState.FAILING}', '{HealthState.UNKNOWN}')
    ORDER BY site_id, since, until
"""
_ERRORS_SQL = f"""
    SELECT site_id, message_digest,
           array_agg(bucket_start ORDER BY bucket_start), array_agg(error_count ORDER BY bucket_start)
    FROM exerciser_jobrollup
    WHERE bucket_seconds = {QUARTER_HOUR} AND bucket_start >= %s AND message_digest <> 0
      AND message_digest <> %s AND source = {LIVE_SOURCE} AND error_count > 0 AND site_id = ANY(%s::bigint[])
    GROUP BY 1, 2
"""


def load_site_population(is_simulated: bool, since: int) -> SitePopulation:
    """Return the sites that were tested at or after `since`."""
    starts = dict(db.fetch_rows(_TESTED_SITES_SQL, [is_simulated, since]))
    sites = Site.objects.filter(pk__in=starts).select_related("institution", "access_point").order_by()
    return SitePopulation(
        {site.pk: list(_get_factors(site)) for site in sites}, min(starts.values(), default=0)
    )


def _get_factors(site: Site) -> Iterator[Factor]:
    access_point = site.access_point.name if site.access_point else DEFAULT_ACCESS_POINT
    yield Factor("access_point", access_point, access_point)
    yield Factor(
        "credential", site.credential_file, "the same file" if site.credential_file else "the default"
    )
    if site.institution_name:
        yield Factor("institution", site.institution_name, site.institution_name)
    if resource := site.parsed_resource:
        yield Factor("ce_type", resource.kind, _CE_TYPES[resource.kind])


def load_episodes(site_ids: list[int], since: int, errors_since: int, now: int) -> list[Episode]:
    """Return the episodes outside downtimes. Outage errors are omitted, as each is also a state change."""
    episodes: list[Episode] = []
    rows = db.fetch_rows(_STATES_SQL, {"site_ids": site_ids, "since": since, "now": now})
    for site_id, site_rows in groupby(rows, itemgetter(0)):
        episodes += find_state_episodes(site_id, (StateRow(*row[1:]) for row in site_rows))
    parameters = [errors_since, compute_text_digest(OUTAGE_MESSAGE), site_ids]
    for site_id, digest, times, counts in db.fetch_rows(_ERRORS_SQL, parameters):
        episodes += find_error_episodes(site_id, digest, times, counts, errors_since)
    first_start = to_local_datetime(min((episode.since for episode in episodes), default=now))
    downtimes = defaultdict(list)
    started_downtimes = Downtime.objects.filter(end__gt=first_start, start__lte=to_local_datetime(now))
    for site_id, start, end in started_downtimes.order_by("start").values_list("site", "start", "end"):
        downtimes[site_id].append(
            (int(start.timestamp()), int(end.timestamp()) if end.timestamp() <= now else OPEN)
        )
    return [part for episode in episodes for part in subtract_downtimes(episode, downtimes[episode.site_id])]
