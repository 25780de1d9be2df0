"""Load and lock series, and keep their rollups consistent with their samples."""

from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, transaction
from django.db.models import F

from exerciser.capacity.storage.days import expand_to_days, replace_rollups
from exerciser.capacity.storage.samples import load_samples
from exerciser.core.db import acquire_advisory_lock, fetch_prepared, format_array_literal, try_advisory_lock
from exerciser.core.periods import QUARTER_HOUR, Period, ceil_timestamp, floor_timestamp
from exerciser.models.capacity import CapacitySeries
from exerciser.sites.locks import get_series_lock_name

MAX_TIMESTAMP = 2**62


def load_site_series(*site_ids: int) -> list[CapacitySeries]:
    names = [field.attname for field in CapacitySeries._meta.concrete_fields]
    rows = fetch_prepared(
        f"""SELECT {", ".join(names)} FROM exerciser_capacityseries
            WHERE site_id = ANY(%s::int8[]) ORDER BY id""",
        [format_array_literal(site_ids)],
    )
    return [CapacitySeries.from_db(DEFAULT_DB_ALIAS, names, row) for row in rows]


def build_job_series(site_id: int, kind: str, period: Period, ingest_id: int | None = None) -> CapacitySeries:
    """Return an unsaved series whose rollups come from jobs, and which therefore has no samples."""
    return CapacitySeries(
        site_id=site_id, kind=kind, ingest_id=ingest_id, since=period.since, until=period.until,
        sampled_since=MAX_TIMESTAMP, rolled_until=MAX_TIMESTAMP, max_sample_ttl=0, has_gpus=False,
        zone=settings.TIME_ZONE,
    )  # fmt: skip


def save_job_series(series_list: list[CapacitySeries]) -> None:
    CapacitySeries.objects.bulk_create(
        series_list, update_conflicts=True, update_fields=["since", "until", "has_gpus"], unique_fields=["pk"]
    )


def lock_series_kind(kind: str) -> None:
    """Serialize the writers of series of `kind` until the end of the transaction."""
    acquire_advisory_lock(get_series_lock_name(kind))


def try_lock_series_kind(kind: str) -> bool:
    return try_advisory_lock(get_series_lock_name(kind))


def get_series_end(series: CapacitySeries, now: int) -> int:
    """Return the upper time bound of `series`: `now + 1`, unless a sample is dated in the future."""
    return MAX_TIMESTAMP if series.until - series.max_sample_ttl > now else now + 1


def get_readable_end(series: CapacitySeries, now: int) -> int:
    """Like `get_series_end`, but job history is read to its end: it has no samples for a part of a rollup."""
    return MAX_TIMESTAMP if series.kind == CapacitySeries.Kind.HISTORY else get_series_end(series, now)


def recompute_rollups(series: CapacitySeries, period: Period) -> None:
    """Recompute the quarter hours in `period` that are rolled up and still have their samples."""
    period = Period(
        max(floor_timestamp(period.since), series.sampled_since),
        min(ceil_timestamp(period.until), series.rolled_until),
    )
    if period.seconds > 0:
        replace_rollups(series, period, load_samples(series, period).compute_rollup(period, QUARTER_HOUR))


def get_rollup_target(series: CapacitySeries, now: int) -> int:
    """Return the end of the last quarter hour of `series` that has ended by `now`."""
    return min(floor_timestamp(get_series_end(series, now)), ceil_timestamp(series.until))


def advance_rollups(series: CapacitySeries, now: int) -> None:
    """Roll up the quarter hours that have ended by `now`."""
    pending_period = Period(series.rolled_until, get_rollup_target(series, now))
    if pending_period.seconds > 0:
        series.rolled_until = pending_period.until
        series.save(update_fields=["rolled_until"])
        recompute_rollups(series, pending_period)


def advance_all_rollups(kind: str, now: int) -> None:
    """Advance each series of `kind` in a separate transaction, so that the lock is held briefly."""
    lagging_series = CapacitySeries.objects.filter(
        kind=kind, rolled_until__lt=floor_timestamp(now), until__gt=F("rolled_until")
    )
    for pk in lagging_series.values_list("pk", flat=True):
        with transaction.atomic():
            lock_series_kind(kind)
            for series in lagging_series.filter(pk=pk).select_for_update():
                advance_rollups(series, now)


def get_rollup_period(series: CapacitySeries) -> Period:
    """Return the whole days in which `series` can have rollups."""
    return expand_to_days(Period(series.since, series.until), ZoneInfo(series.zone))
