"""Exclude this installation's test jobs from a file, since their events are counted live."""

import re
from functools import cached_property

import numpy as np

from exerciser.core.arrays import BoolArray, IntArray
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent, JobId
from exerciser.formats.eventlog.table import CLUSTER_COLUMN, EventTable, pack_job_id
from exerciser.ingest.eventlog.job_table import JobEventTable, sort_events_by_job
from exerciser.jobs.live.state import TERMINAL_EVENT_CODES, compile_job_tag_pattern, get_job_events
from exerciser.models.jobs import Job
from exerciser.models.load_tests import LoadTestJob
from exerciser.sites.installation import get_installation_id

_EventKey = tuple[int, int, int, int]
"""Cluster, proc, event code and raw timestamp."""


class LiveJobFilter:
    def __init__(self) -> None:
        self.excluded_count = 0
        self._unfinished_ids: set[JobId] = set()
        self._recently_finished_ids: set[JobId] = set()

    def find_candidate_events(self, table: EventTable) -> tuple[IntArray, set[_EventKey]]:
        """Return the indices of the events that may be of test jobs, and the live events to compare with."""
        job_ids, is_submit = table.pack_job_ids(), table.has_code(codes.SUBMIT)
        is_tagged = (
            table.map_payload_values([self._has_tag(code, text) for code, text, _ in table.payloads]) > 0
        )
        # If log rotation removed the tagged submit event, identify the job by an event recorded live.
        live_event_keys = _load_live_event_keys(
            np.unique(table.rows[~np.isin(job_ids, job_ids[is_submit]), CLUSTER_COLUMN]).tolist()
        )
        continued_ids = self._unfinished_ids | self._recently_finished_ids
        known_ids = [pack_job_id(cluster, proc) for cluster, proc, *_ in (*continued_ids, *live_event_keys)]
        [candidate_indices] = np.nonzero(
            np.isin(job_ids, np.append(job_ids[is_tagged], np.array(known_ids, np.int64)))
        )
        return candidate_indices, live_event_keys

    def find_test_job_events(self, table: EventTable) -> BoolArray:
        """Return a mask of the events of test jobs. Call once per batch, in file order."""
        mask = np.zeros(len(table), bool)
        candidate_indices, live_event_keys = self.find_candidate_events(table)
        if not len(candidate_indices):
            return mask
        continued_ids = self._unfinished_ids | self._recently_finished_ids
        order, sizes = sort_events_by_job(table[candidate_indices])
        self._recently_finished_ids = set()
        test_job_flags = [
            self._is_test_job(job, continued_ids, live_event_keys)
            for job in JobEventTable(table[candidate_indices[order]], sizes).to_event_lists()
        ]
        mask[candidate_indices[order]] = np.repeat(test_job_flags, sizes)
        return mask

    def _is_test_job(
        self, events: list[JobEvent], continued_ids: set[JobId], live_event_keys: set[_EventKey]
    ) -> bool:
        first_event = events[0]
        if first_event.code != codes.SUBMIT and first_event.job_id in continued_ids:
            is_test_job = True
        else:
            was_recorded = first_event.code != codes.SUBMIT and any(
                (*event.job_id[:2], event.code, event.raw_time) in live_event_keys for event in events
            )
            is_test_job = was_recorded or self._has_tag(first_event.code, first_event.text)
            self.excluded_count += is_test_job
        self._unfinished_ids.discard(first_event.job_id)
        if is_test_job:
            is_finished = any(event.code in TERMINAL_EVENT_CODES for event in events)
            (self._recently_finished_ids if is_finished else self._unfinished_ids).add(first_event.job_id)
        return is_test_job

    def _has_tag(self, code: int, text: str) -> bool:
        return code == codes.SUBMIT and bool(text and self._tag_pattern.search(text))

    @cached_property
    def _tag_pattern(self) -> re.Pattern[str]:
        return compile_job_tag_pattern(get_installation_id())


def _load_live_event_keys(clusters: list[int]) -> set[_EventKey]:
    if not clusters:
        return set()
    valid_clusters = [cluster for cluster in clusters if abs(cluster) < 2**31]
    return {
        (job.cluster, job.proc, event.code, event.raw_time)
        for model in (Job, LoadTestJob)
        for job in model._default_manager.filter(cluster__in=valid_clusters).only("cluster", "proc", "events")
        for event in get_job_events(job)
    }
