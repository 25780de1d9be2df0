"""Find the period of ingested event logs that a report misses."""

from collections.abc import Sequence

from exerciser.core import db
from exerciser.core.periods import Period
from exerciser.jobs.rollups.storage import BUCKET_SIZES
from exerciser.models.jobs import EVENT_LOG_SOURCE
from exerciser.reports.job_series import find_job_data_period
from exerciser.reports.status_summary import StatusReport

_LOGGED_SITES_SQL = f"""
    SELECT site_id FROM exerciser_jobrollup JOIN exerciser_site site ON site.id = site_id
    WHERE bucket_seconds = {BUCKET_SIZES[-1]} AND source = {EVENT_LOG_SOURCE} AND NOT archived
    GROUP BY site_id HAVING sum(submitted_count + received_count + done_count + error_count) > 0
"""


def find_logged_period(report: StatusReport, site_ids: Sequence[int]) -> Period | None:
    """Return the period of all jobs at the sites that have jobs from logs, but no count in `report`.

    An empty `site_ids` selects all sites.
    """
    missed_ids = {site_id for (site_id,) in db.fetch_rows(_LOGGED_SITES_SQL)}
    missed_ids -= {
        row.site_id for row in report.sites if row.submitted or row.received or row.done or row.errors
    }
    if site_ids:
        missed_ids.intersection_update(site_ids)
    return find_job_data_period(missed_ids) if missed_ids else None
