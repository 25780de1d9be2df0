"""Store, merge and prune the results of worker-node checks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from exerciser.core import db
from exerciser.core.periods import HOUR, floor_timestamp
from exerciser.core.text import strip_control_characters
from exerciser.jobs.error_messages import ANSI_COLOR_PATTERN, normalize_error_message
from exerciser.models.checks import CheckRollup, CheckRule, CheckStatus, LatestCheckResult, NodeCheckFailure
from exerciser.models.jobs import Job

_RESULT_COLUMNS = "name, worker, time, status, message, raw_message"
_RESULT_ROWS = """unnest(
    %s::bigint[], %s::text[], %s::text[], %s::bigint[], %s::smallint[], %s::text[], %s::text[]
) AS result (site_id, name, worker, time, status, message, raw_message)"""
_LATEST_TABLE = ("exerciser_latestcheckresult", "site_id, name")
_NODE_TABLE = ("exerciser_nodecheckfailure", "site_id, name, worker")
_ROLLUP_UPSERT_SQL = """
    INSERT INTO exerciser_checkrollup AS stored (site_id, hour_start, name, status, result_count) {rows}
    ON CONFLICT (site_id, hour_start, name, status)
    DO UPDATE SET result_count = stored.result_count + excluded.result_count
"""
_DELETE_RECOVERED_NODES_SQL = f"""
    DELETE FROM exerciser_nodecheckfailure stored USING {_RESULT_ROWS}
    WHERE (stored.site_id, stored.name, stored.worker) = (result.site_id, result.name, result.worker)
        AND stored.time <= result.time
"""


class CheckOutcome(NamedTuple):
    name: str
    status: CheckStatus
    raw_message: str
    is_required: bool = False

    @property
    def printable_message(self) -> str:
        return strip_control_characters(ANSI_COLOR_PATTERN.sub("", self.raw_message))

    def format_line(self) -> str:
        return f"check {self.name} ({self.status.name.lower()}): {self.printable_message}\n"


def record_check_outcomes(job_outcomes: Sequence[tuple[Job, CheckOutcome]]) -> None:
    """Store the outcomes of ended jobs. Call this in a transaction that has locked their sites."""
    if not job_outcomes:
        return
    rows: list[tuple[Any, ...]] = [
        (job.site_id, outcome.name, job.worker, job.ended, outcome.status.value,
         normalize_error_message(outcome.raw_message), outcome.printable_message)
        for job, outcome in sorted(job_outcomes, key=lambda pair: pair[0].ended or 0)
    ]  # fmt: skip
    node_rows = {row[:3]: row for row in rows if row[2]}.values()
    result_query = f"SELECT * FROM {_RESULT_ROWS}"
    counts = Counter((row[0], floor_timestamp(row[3], HOUR), row[1], row[4]) for row in rows)
    rollup_query = "SELECT * FROM unnest(%s::bigint[], %s::bigint[], %s::text[], %s::smallint[], %s::int[])"
    for sql, statement_rows in (
        (_build_upsert_sql(*_LATEST_TABLE, result_query), list({row[:2]: row for row in rows}.values())),
        (_build_upsert_sql(*_NODE_TABLE, result_query), [row for row in node_rows if row[4]]),
        (_DELETE_RECOVERED_NODES_SQL, [row for row in node_rows if not row[4]]),
        (_ROLLUP_UPSERT_SQL.format(rows=rollup_query), [(*key, count) for key, count in counts.items()]),
    ):
        if statement_rows:
            db.execute_sql(sql, list(map(list, zip(*statement_rows, strict=True))))


def merge_check_data(source_id: int, target_id: int) -> None:
    """Copy the results to `target_id`, and move the rules for checks that it has no rule for."""
    for table, key in (_LATEST_TABLE, _NODE_TABLE):
        query = f"SELECT %s, {_RESULT_COLUMNS} FROM {table} WHERE site_id = %s"
        db.execute_sql(_build_upsert_sql(table, key, query), [target_id, source_id])
    query = "SELECT %s, hour_start, name, status, result_count FROM exerciser_checkrollup WHERE site_id = %s"
    db.execute_sql(_ROLLUP_UPSERT_SQL.format(rows=query), [target_id, source_id])
    CheckRule.objects.filter(site=source_id).exclude(definition__rules__site=target_id).update(site=target_id)


def prune_check_results(cutoff: int) -> None:
    LatestCheckResult.objects.filter(time__lt=cutoff).delete()
    NodeCheckFailure.objects.filter(time__lt=cutoff).delete()
    CheckRollup.objects.filter(hour_start__lte=cutoff - HOUR).delete()


def delete_check_results(names: Sequence[str]) -> None:
    for model in (LatestCheckResult, NodeCheckFailure, CheckRollup):
        model._default_manager.filter(name__in=names).delete()


def _build_upsert_sql(table: str, key: str, query: str) -> str:
    """Return SQL that inserts the rows of `query`, and keeps the later result for each `key`."""
    return f"""
        INSERT INTO {table} AS stored (site_id, {_RESULT_COLUMNS}) {query}
        ON CONFLICT ({key}) DO UPDATE SET (worker, time, status, message, raw_message) =
            (excluded.worker, excluded.time, excluded.status, excluded.message, excluded.raw_message)
        WHERE stored.time <= excluded.time
    """
