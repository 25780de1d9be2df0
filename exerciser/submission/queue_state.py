"""Store each site's queue summary in SiteQueue, for the health diagnosis and the next tick."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from exerciser.condor.job_ads import QueuedJob, QueueStatus
from exerciser.core.db import execute_sql
from exerciser.models.access_points import SiteQueue
from exerciser.sites.locks import begin_test_job_transaction

QueueStateChanges = dict[str, Any]

_STATE_FIELDS = [field.attname for field in SiteQueue._meta.fields if not field.is_relation]
_UPDATE_SQL = f"""
    UPDATE exerciser_sitequeue state SET {", ".join(f"{name} = new.{name}" for name in _STATE_FIELDS)}
    FROM jsonb_populate_recordset(NULL::exerciser_sitequeue, %s) new
    WHERE state.site_id = new.site_id
"""


def summarize_queued_jobs(jobs: Sequence[QueuedJob]) -> QueueStateChanges:
    status_counts = Counter(job.status for job in jobs)
    holds = sorted((job.status_since, job.hold_reason) for job in jobs if job.status == QueueStatus.HELD)
    return {
        "idle_count": status_counts[QueueStatus.IDLE],
        "running_count": status_counts[QueueStatus.RUNNING] + status_counts[QueueStatus.COMPLETED],
        "held_count": status_counts[QueueStatus.HELD],
        "removing_count": status_counts[QueueStatus.REMOVING] + status_counts[QueueStatus.STUCK],
        "oldest_idle_at": min(
            (job.status_since for job in jobs if job.status == QueueStatus.IDLE), default=None
        ),
        "down_since": min((job.down_since for job in jobs if job.down_since), default=None),
        "hold_reason": holds[-1][1] if holds else "",
    }


def save_queue_states(
    queue_states: Mapping[int, SiteQueue], changes: Mapping[int, QueueStateChanges]
) -> None:
    """Update the changed rows in one statement. Concurrently deleted rows are not recreated."""
    rows = []
    for site_id, state in queue_states.items():
        old_values = {name: getattr(state, name) for name in _STATE_FIELDS}
        if (new_values := old_values | changes[site_id]) != old_values:
            rows.append({"site_id": site_id, **new_values})
    if rows:
        with begin_test_job_transaction():
            execute_sql(_UPDATE_SQL, [json.dumps(rows)])
