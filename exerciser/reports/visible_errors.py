"""Filter the Error Details of a report for one user."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from exerciser.core import db
from exerciser.core.periods import DAY, Period
from exerciser.jobs.accounting import FailureKind
from exerciser.jobs.redaction import describe_hold_code
from exerciser.jobs.rollups.storage import BUCKET_SIZES, compute_text_digest
from exerciser.jobs.visibility import MessageFilter
from exerciser.models.jobs import LIVE_SOURCE
from exerciser.reports.status_summary import ErrorDetailRow, StatusReport

_TEST_JOB_MESSAGES_SQL = f"""
    SELECT site_id, message_digest FROM exerciser_jobrollup
    WHERE site_id = ANY(%s::bigint[]) AND bucket_seconds = {BUCKET_SIZES[-1]}
      AND source = {LIVE_SOURCE} AND error_count > 0
"""
# An ingest stores one example per day, which may be just outside the period.
_HOLD_CODES_SQL = f"""
    SELECT site_id, message, CASE WHEN min(hold_code) = max(hold_code) THEN min(hold_code) END
    FROM exerciser_failurerecord
    WHERE site_id = ANY(%s::bigint[]) AND source > {LIVE_SOURCE} AND time >= %s AND time < %s
      AND kind = '{FailureKind.HOLD}'
    GROUP BY 1, 2
"""


def filter_report_errors(report: StatusReport, message_filter: MessageFilter) -> StatusReport:
    """Return `report` with filtered messages. Lines that become equal are summed, so totals are unchanged."""
    restricted_lines = [line for line in report.errors if not message_filter.can_view_details(line.site_id)]
    if not restricted_lines:
        return report
    messages = filter_error_lines(restricted_lines, report.period, message_filter)
    counts = Counter[tuple[int, str, str]]()
    for line in report.errors:
        counts[line.site_id, line.site, messages.get(line, line.message)] += line.count
    site_indices = {row.site_id: index for index, row in enumerate(report.sites)}
    lines = [ErrorDetailRow(*key, count) for key, count in counts.items()]
    lines.sort(key=lambda line: (site_indices[line.site_id], -line.count, line.message))
    return replace(report, errors=lines, has_hidden_details=True)


def filter_error_lines(
    lines: Sequence[ErrorDetailRow], period: Period, message_filter: MessageFilter
) -> dict[ErrorDetailRow, str]:
    test_job_keys = set(db.fetch_rows(_TEST_JOB_MESSAGES_SQL, [list({line.site_id for line in lines})]))
    messages, redacted_lines = {}, []
    filtered: dict[tuple[str, bool, bool], str] = {}
    for line in lines:
        is_test_job = (line.site_id, compute_text_digest(line.message)) in test_job_keys
        key = line.message, is_test_job, message_filter.can_view_details(line.site_id)
        if key not in filtered:
            filtered[key] = message_filter.filter_message(line.site_id, line.message, is_test_job=is_test_job)
        messages[line] = filtered[key]
        if not is_test_job and messages[line] != line.message:
            redacted_lines.append(line)
    if redacted_lines:
        # Other failures begin with a known phrase that names their kind, but a hold reason is free text.
        site_ids = list({line.site_id for line in redacted_lines})
        rows = db.fetch_rows(_HOLD_CODES_SQL, [site_ids, period.since - DAY, period.until + DAY])
        labels = {(site_id, message): describe_hold_code(code) for site_id, message, code in rows}
        for line in redacted_lines:
            if label := labels.get((line.site_id, line.message)):
                messages[line] = f"{label}: {messages[line]}"
    return messages
