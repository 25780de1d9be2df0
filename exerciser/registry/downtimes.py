"""Validate, add, list and remove downtimes, for commands, the admin and the API."""

from collections.abc import Collection, Iterable
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import QuerySet

from exerciser.core.errors import GridexError
from exerciser.core.periods import format_iso_timestamp, parse_timestamp, to_local_datetime
from exerciser.models.health import Downtime
from exerciser.models.site_history import SiteChange
from exerciser.models.sites import Site
from exerciser.registry.history import Author, record_site_changes

DOWNTIME_KEYS = ("id", "site", "since", "until", "scheduled", "reason")
_PARAMETERS_BY_FIELD = {"start": "since", "end": "until"}


def validate_downtime(downtime: Downtime) -> None:
    """Raise a GridexError that names the invalid parameter. The site is not checked."""
    try:
        downtime.full_clean(exclude=["site"])
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise GridexError(f"{_PARAMETERS_BY_FIELD.get(field, field)}: {messages[0]}") from None


@transaction.atomic
def add_downtimes(
    sites: Iterable[Site],
    author: Author,
    since: int,
    until: int,
    is_unscheduled: bool = False,
    reason: str = "",
) -> list[Downtime]:
    """Return one downtime per site. An identical stored downtime is reused, so a retry adds nothing."""
    values: dict[str, Any] = {
        "start": to_local_datetime(since),
        "end": to_local_datetime(until),
        "is_unscheduled": is_unscheduled,
        "reason": reason.strip(),
    }
    validate_downtime(Downtime(**values))
    downtimes, added_downtimes = [], []
    for site in lock_downtime_sites({site.pk for site in sites}):
        if (downtime := site.downtimes.filter(**values).first()) is None:
            downtime = site.downtimes.create(**values)
            added_downtimes.append(downtime)
        downtimes.append(downtime)
    record_downtime_changes(author, "Added", added_downtimes)
    return downtimes


@transaction.atomic
def remove_downtimes(downtimes: Collection[Downtime], author: Author) -> None:
    """Delete `downtimes`. If one came from Topology, later syncs do not add it again."""
    lock_downtime_sites({downtime.site_id for downtime in downtimes})
    stored_downtimes = list_downtimes().filter(pk__in=[downtime.pk for downtime in downtimes])
    record_downtime_changes(author, "Removed", stored_downtimes)
    stored_downtimes.delete()


def lock_downtime_sites(site_ids: set[int]) -> list[Site]:
    """Lock and return the sites, which precede their downtimes in the lock order."""
    sites = list(Site.objects.filter(pk__in=site_ids).order_by("pk").select_for_update(no_key=True))
    if len(sites) < len(site_ids):
        raise GridexError("a site was merged or deleted by another process")
    return sites


def record_downtime_changes(author: Author, verb: str, downtimes: Iterable[Downtime]) -> None:
    changes = (
        SiteChange(
            site=downtime.site,
            site_name=downtime.site.name,
            action=SiteChange.Action.DOWNTIME,
            note=f"{verb} a downtime, {describe_downtime_span(downtime)}"
            + (downtime.reason and f": {downtime.reason}"),
        )
        for downtime in downtimes
    )
    record_site_changes(author, changes)


def list_downtimes(
    site_ids: Collection[int] | None = None, since: str | None = None, until: str | None = None
) -> QuerySet[Downtime]:
    """Return the downtimes of `site_ids` that overlap the period, newest first. Each filter is optional."""
    downtimes = Downtime.objects.select_related("site").order_by("-start", "pk")
    if site_ids is not None:
        downtimes = downtimes.filter(site__in=site_ids)
    if since:
        downtimes = downtimes.filter(end__gt=to_local_datetime(parse_timestamp(since, "since")))
    if until:
        downtimes = downtimes.filter(start__lt=to_local_datetime(parse_timestamp(until, "until")))
    return downtimes


def serialize_downtime(downtime: Downtime) -> dict[str, Any]:
    since, until = (format_iso_timestamp(time.timestamp()) for time in (downtime.start, downtime.end))
    values = (downtime.pk, downtime.site.name, since, until, not downtime.is_unscheduled, downtime.reason)
    return dict(zip(DOWNTIME_KEYS, values, strict=True))


def describe_downtime_span(downtime: Downtime) -> str:
    since, until = (format_iso_timestamp(time.timestamp()) for time in (downtime.start, downtime.end))
    return f"{'unscheduled' if downtime.is_unscheduled else 'scheduled'}, from {since} to {until}"
