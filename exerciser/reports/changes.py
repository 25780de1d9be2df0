"""One feed of state, downtime and configuration changes."""

from collections.abc import Collection
from operator import attrgetter
from typing import NamedTuple

from exerciser.core import db
from exerciser.core.periods import Period, get_current_timestamp
from exerciser.health.states import DiagnosisCause, HealthState
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.site_history import SiteChange
from exerciser.models.sites import SUBMISSION_FIELDS
from exerciser.sites.change_descriptions import describe_site_change

_SITE_CONDITION = "(%(site_ids)s::bigint[] IS NULL OR site_id = ANY(%(site_ids)s::bigint[]))"
# Downtimes come from their own table, since one that is declared afterwards has no state change.
_STATES_AND_DOWNTIMES_SQL = f"""
    SELECT time, state, text, name, slug, simulated FROM (
        (SELECT site_id, since AS time, state, cause AS text FROM exerciser_statechange
         WHERE since >= %(since)s AND since < %(until)s AND state <> '{HealthState.DOWNTIME}'
           AND {_SITE_CONDITION} ORDER BY since DESC, id DESC LIMIT %(limit)s)
        UNION ALL
        SELECT site_id, floor(extract(epoch FROM edge))::bigint, '{HealthState.DOWNTIME}', concat(
            CASE WHEN is_unscheduled THEN 'Unscheduled' ELSE 'Scheduled' END, ' downtime ', verb,
            ': ' || nullif(reason, '')
        )
        FROM exerciser_downtime, LATERAL (VALUES (start, 'started'), ("end", 'ended')) AS edges (edge, verb)
        WHERE "end" >= to_timestamp(%(since)s) AND {_SITE_CONDITION}
          AND edge >= to_timestamp(%(since)s) AND edge < to_timestamp(%(until)s)
    ) AS changes JOIN exerciser_site site ON site.id = site_id
    ORDER BY time DESC, name LIMIT %(limit)s
"""


class ChangeEntry(NamedTuple):
    time: int
    kind: str
    """A health state, "Downtime" or "Configuration"."""
    description: str
    site_name: str
    site_slug: str | None
    is_simulated: bool


def load_changes(
    period: Period, site_ids: Collection[int] | None, message_filter: MessageFilter, limit: int
) -> list[ChangeEntry]:
    """Return the latest `limit` changes in `period`, newest first."""
    until = min(period.until, get_current_timestamp() + 1)
    parameters = {
        "since": period.since,
        "until": until,
        "limit": limit,
        "site_ids": None if site_ids is None else list(site_ids),
    }
    entries = [
        ChangeEntry(time, state, text if state == HealthState.DOWNTIME else DiagnosisCause(text).label, *site)
        for time, state, text, *site in db.fetch_rows(_STATES_AND_DOWNTIMES_SQL, parameters)
    ]
    # Configuration changes before a full list of the others cannot be among the latest.
    changes = SiteChange.objects.filter(
        time__gte=entries[-1].time if len(entries) == limit else period.since, time__lt=until
    )
    changes = changes if site_ids is None else changes.filter(site__in=site_ids)
    entries += [
        _describe_configuration(change, message_filter) for change in changes.prefetch_related("site")[:limit]
    ]
    return sorted(entries, key=attrgetter("time"), reverse=True)[:limit]


def _describe_configuration(change: SiteChange, message_filter: MessageFilter) -> ChangeEntry:
    """Values, notes and authors are private, so a visitor sees only the action or the fields' names."""
    site = change.site
    if site and message_filter.can_view_details(site.pk):
        description = (
            f"{'; '.join(describe_site_change(change, SUBMISSION_FIELDS))} (by {change.author_name})"
        )
    elif change.action == SiteChange.Action.CHANGED:
        description = "; ".join(
            describe_site_change(SiteChange(action=change.action, values=change.values), change.values)
        )
    else:
        description = change.action.title()
    reference = (site.name, site.slug, site.simulated) if site else (change.site_name, None, False)
    return ChangeEntry(change.time, "Configuration", description, *reference)
