"""Group errors by message across sites, with their first and last occurrence and their trend."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from exerciser.core import db
from exerciser.core.periods import QUARTER_HOUR, Period, ceil_timestamp, floor_timestamp, format_iso_timestamp
from exerciser.health.incidents.listing import SiteReference
from exerciser.jobs.rollups.queries import sum_error_rollups
from exerciser.jobs.rollups.storage import SPARSE_BUCKET_SECONDS, decode_delta_details
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.jobs import LIVE_SOURCE, ErrorMessage
from exerciser.reports.status_summary import ErrorDetailRow
from exerciser.reports.visible_errors import filter_error_lines

# These match the condition of the index job_rollup_message.
_SMALLEST_BUCKETS = {
    QUARTER_HOUR: "",
    SPARSE_BUCKET_SECONDS: f"AND source <> {LIVE_SOURCE} AND packed_deltas IS NOT NULL",
}
_SITES_SQL = (
    "SELECT id, name, slug, simulated FROM exerciser_site WHERE id = ANY(%s::bigint[]) ORDER BY lower(name)"
)


@dataclass
class ErrorGroup:
    """The errors that one user sees as `message`."""

    message: str
    digests: set[int] = field(default_factory=set)
    counts_by_site: Counter[SiteReference] = field(default_factory=Counter)
    is_simulated: bool = True
    """Whether all its sites are simulated."""
    previous_count: int = 0
    """The count in the preceding period of the same length."""
    first_seen: int = 0
    last_seen: int = 0

    @property
    def count(self) -> int:
        return self.counts_by_site.total()

    def to_json(self) -> dict[str, Any]:
        return {
            "message": self.message,
            "count": self.count,
            "sites": [site.name for site in self.counts_by_site],
            "first_seen": format_iso_timestamp(self.first_seen),
            "last_seen": format_iso_timestamp(self.last_seen),
            "previous_count": self.previous_count,
            "simulated": self.is_simulated,
        }


def load_error_groups(
    period: Period, site_ids: Collection[int] | None, message_filter: MessageFilter
) -> tuple[Period, list[ErrorGroup]]:
    """Return the period used and its groups, most sites first. `add_error_history` sets the other fields."""
    totals = sum_error_rollups(period, site_ids)
    counts_by_site = defaultdict(list)
    for (site_id, digest), count in (+totals.errors).items():
        counts_by_site[site_id].append((digest, count))
    digests = {digest for _, digest in totals.errors}
    texts = dict(ErrorMessage.objects.filter(digest__in=digests).values_list("digest", "text"))
    entries = [
        (
            ErrorDetailRow(site_id, name, texts[digest], count),
            SiteReference(site_id, name, slug),
            digest,
            simulated,
        )
        for site_id, name, slug, simulated in db.fetch_rows(
            _SITES_SQL, [db.format_array_literal(list(counts_by_site))]
        )
        for digest, count in counts_by_site[site_id]
    ]
    messages = (
        filter_error_lines([entry[0] for entry in entries], totals.period, message_filter) if entries else {}
    )
    groups = {message: ErrorGroup(message) for message in set(messages.values())}
    for line, site, digest, is_simulated in entries:
        group = groups[messages[line]]
        group.digests.add(digest)
        group.counts_by_site[site] += line.count
        group.is_simulated &= is_simulated
    return totals.period, sorted(
        groups.values(), key=lambda group: (-len(group.counts_by_site), -group.count, group.message)
    )


def add_error_history(groups: Sequence[ErrorGroup], period: Period, site_ids: Collection[int] | None) -> None:
    """Set `previous_count`, and `first_seen` and `last_seen` within `period`."""
    if not groups:
        return
    previous_counts = Counter[int]()
    previous_period = Period(period.since - period.seconds, period.since)
    for (_, digest), count in sum_error_rollups(previous_period, site_ids).errors.items():
        previous_counts[digest] += count
    times = _load_edge_times({digest for group in groups for digest in group.digests}, period, site_ids)
    for group in groups:
        group.previous_count = sum(previous_counts[digest] for digest in group.digests)
        group_times = [time for digest in group.digests for time in times[digest]] or [period.since]
        group.first_seen, group.last_seen = min(group_times), max(group_times)


def _load_edge_times(
    digests: set[int], period: Period, site_ids: Collection[int] | None
) -> dict[int, list[int]]:
    """Return times in `period` by digest, including its first and last. A pruned bucket gives its start."""
    sql = " UNION ALL ".join(
        _build_edge_sql(size, period, site_ids is not None) for size in _SMALLEST_BUCKETS
    )
    rows = db.fetch_rows(sql, {"digests": list(digests), "site_ids": list(site_ids or ())})
    counts = Counter((digest, start) for digest, start, deltas in rows if deltas is None)
    if detailed_rows := [row for row in rows if row[2] is not None]:
        row_digests, starts, details = zip(*detailed_rows, strict=True)
        columns = decode_delta_details(list(details), np.array(starts))
        for index, time, kind in zip(*(column.tolist() for column in columns), strict=True):
            counts[row_digests[index], time] += 1 if kind > 0 else -1
    times = defaultdict(list)
    for digest, time in +counts:
        if period.since <= time < period.until:
            times[digest].append(time)
    return times


def _build_edge_sql(size: int, period: Period, has_site_filter: bool) -> str:
    """Select the buckets at the boundaries of `period`, and each digest's first and last between them."""
    rows = f"""exerciser_jobrollup WHERE message_digest = digest AND message_digest <> 0 AND error_count > 0
        AND bucket_seconds = {size} {_SMALLEST_BUCKETS[size]}
        {"AND site_id = ANY(%(site_ids)s::bigint[])" if has_site_filter else ""}"""
    inner = f"""SELECT bucket_start FROM {rows} AND bucket_start >= {ceil_timestamp(period.since, size):d}
        AND bucket_start < {floor_timestamp(period.until, size):d} ORDER BY bucket_start"""
    return f"""
        SELECT digest, bucket_start, packed_deltas FROM unnest(%(digests)s::bigint[]) AS digest, LATERAL (
            SELECT bucket_start, packed_deltas FROM {rows} AND bucket_start = ANY(ARRAY[
                {floor_timestamp(period.since, size):d}, {floor_timestamp(period.until, size):d},
                ({inner} LIMIT 1), ({inner} DESC LIMIT 1)
            ]::bigint[]) OFFSET 0
        ) AS edges
    """
