"""The Status Summary and Error Details, shared by pages, commands and the API."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from exerciser.core import db
from exerciser.core.periods import HOUR, Period, format_iso_timestamp
from exerciser.jobs.rollups.queries import JobTotals, sum_job_rollups
from exerciser.jobs.rollups.storage import BUCKET_SIZES
from exerciser.models.sites import DEFAULT_CATEGORY
from exerciser.sites.resolver import UNASSIGNED_SITE_NAME
from exerciser.sites.selection import SiteSelection

_SITE_COLUMNS = ("site", "category", "simul", "submitted", "received", "done", "errors", "run_hours")

# Unassigned is a placeholder, so it is hidden once later events have assigned all its jobs to sites.
_SITES_SQL = f"""
    SELECT site.id, slug, site.name, coalesce(category.name, %(default)s), simulated, simul,
           archived OR from_trace OR (site.name = %(unassigned)s AND NOT EXISTS (
               SELECT FROM exerciser_jobrollup WHERE site_id = site.id AND bucket_seconds = {BUCKET_SIZES[-1]}
               HAVING sum(submitted_count + received_count + done_count + error_count) > 0
           ))
    FROM exerciser_site site LEFT JOIN exerciser_category category ON category.id = category_id
    WHERE %(ids)s::bigint[] IS NULL OR site.id = ANY(%(ids)s::bigint[])
    ORDER BY coalesce(category.order, 0), category.id IS NOT NULL, lower(category.name), lower(site.name)
"""


class SiteSummaryRow(NamedTuple):
    site_id: int
    slug: str
    site: str
    category: str
    simulated: bool
    simul: int
    submitted: int
    received: int
    done: int
    errors: int
    run_hours: float


class ErrorDetailRow(NamedTuple):
    site_id: int
    site: str
    message: str
    count: int  # type: ignore[assignment]


@dataclass(frozen=True)
class StatusReport:
    period: Period
    sites: list[SiteSummaryRow]
    errors: list[ErrorDetailRow]
    has_hidden_details: bool = False
    """Whether `errors` were filtered for a user who may not read all of them."""

    def to_json(self) -> dict[str, Any]:
        return {
            "since": format_iso_timestamp(self.period.since),
            "until": format_iso_timestamp(self.period.until),
            "sites": [{key: getattr(row, key) for key in _SITE_COLUMNS} for row in self.sites],
            "errors": [
                {"site": error.site, "message": error.message, "count": error.count} for error in self.errors
            ],
        }

    def to_csv_rows(self) -> list[list[Any]]:
        """Return a header, one row per site, and then one row per line of Error Details."""
        period = [format_iso_timestamp(self.period.since), format_iso_timestamp(self.period.until)]
        blanks = [""] * (len(_SITE_COLUMNS) - 1)
        return [
            [*_SITE_COLUMNS, "message", "count", "since", "until"],
            *([*(getattr(row, key) for key in _SITE_COLUMNS), "", "", *period] for row in self.sites),
            *([error.site, *blanks, error.message, error.count, *period] for error in self.errors),
        ]


def build_status_report(period: Period, site_ids: Collection[int] | None = None) -> StatusReport:
    totals = sum_job_rollups(period, site_ids, by_message=True)
    sites, errors = _build_site_rows(totals, site_ids), _group_errors_by_site(totals)
    error_rows = [
        ErrorDetailRow(row.site_id, row.site, message, -count)
        for row in sites
        for count, message in sorted(errors[row.site_id])
    ]
    return StatusReport(totals.period, sites, error_rows)


def build_selected_report(period: Period, selection: SiteSelection) -> StatusReport:
    site_ids = selection.site_ids
    if site_ids is None or selection.site_names:
        return build_status_report(period, site_ids)
    # Passing a category's site_ids would include its archived sites that have no data in the period.
    report = build_status_report(period)
    return replace(
        report,
        sites=[row for row in report.sites if row.site_id in site_ids],
        errors=[row for row in report.errors if row.site_id in site_ids],
    )


def build_status_summary(period: Period) -> list[SiteSummaryRow]:
    """Return the report's site rows, without the cost of grouping errors by message."""
    return _build_site_rows(sum_job_rollups(period, None, by_message=False), None)


def count_done_and_errors(period: Period) -> dict[int, tuple[int, int]]:
    """Return `(done, errors)` by site id, for the sites that have rollups in `period`."""
    totals = sum_job_rollups(period, None, by_message=False, with_runs=False)
    errors = totals.count_errors_by_site()
    return {site: (totals.counts[site][2], errors[site]) for site in {*totals.counts, *errors}}


def _build_site_rows(totals: JobTotals, site_ids: Collection[int] | None) -> list[SiteSummaryRow]:
    """Return one row per site. Archived and trace sites without data are omitted unless in `site_ids`."""
    errors = totals.count_errors_by_site()
    ids = None if site_ids is None else list(site_ids)
    rows = []
    for site in db.fetch_rows(
        _SITES_SQL, {"ids": ids, "default": DEFAULT_CATEGORY, "unassigned": UNASSIGNED_SITE_NAME}
    ):
        site_id, slug, name, category, simulated, simul, hide_if_empty = site
        submitted, received, done, seconds = totals.counts[site_id]
        counters = submitted, received, done, errors[site_id], seconds / HOUR
        if any(counters) or not hide_if_empty or site_ids is not None:
            rows.append(SiteSummaryRow(site_id, slug, name, category, simulated, simul, *counters))
    return rows


def _group_errors_by_site(totals: JobTotals) -> defaultdict[int, list[tuple[int, str]]]:
    """Return `(-count, message)` pairs by site id, so that sorting puts the most frequent first."""
    digests = db.format_array_literal(list({digest for _, digest in totals.errors}))
    sql = "SELECT digest, text FROM exerciser_errormessage WHERE digest = ANY(%s::bigint[])"
    texts = dict(db.fetch_rows(sql, [digests]))
    errors = defaultdict(list)
    for (site_id, message), count in totals.errors.items():
        if count:
            errors[site_id].append((-count, texts[message]))
    return errors
