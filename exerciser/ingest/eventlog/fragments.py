"""Array operations on fragments: duplicates, fingerprints, site names, and those that need assembly."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from exerciser.core.arrays import BoolArray, IntArray, factorize_values, find_run_starts
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.table import (
    JOB_ID_COLUMNS,
    PAYLOAD_COLUMN,
    RAW_TIME_COLUMN,
    TIME_COLUMN,
    EventTable,
)
from exerciser.ingest.eventlog.job_table import MAX_OUTLIER_SECONDS, JobEventTable
from exerciser.jobs.accounting import RESOURCE_ASSIGNMENT_CODES
from exerciser.jobs.live.state import TERMINAL_EVENT_CODES
from exerciser.jobs.rollups.storage import compute_text_digest

HashArray = NDArray[np.uint64]
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Fragments:
    """See `assembly` for what a fragment is."""

    jobs: JobEventTable
    sources: list[tuple[int, ...]]
    """The ids of the ingests that contain each fragment."""

    @classmethod
    def concatenate(cls, parts: Sequence[Fragments]) -> Self:
        jobs = JobEventTable.concatenate([part.jobs for part in parts])
        return cls(jobs, [sources for part in parts for sources in part.sources])

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, mask: BoolArray) -> Fragments:
        if mask.all():
            return self
        return Fragments(self.jobs[mask], [self.sources[index] for index in np.flatnonzero(mask).tolist()])

    def remove_source(self, source: int) -> Fragments:
        sources = [tuple(other for other in sources if other != source) for sources in self.sources]
        return Fragments(self.jobs, sources)[np.array(list(map(bool, sources)), bool)]

    def merge_duplicates(self) -> Fragments:
        table, offsets = self.jobs.table, self.jobs.offsets
        positions = np.arange(len(table)) - offsets[self.jobs.job_indices]
        hashes = np.add.reduceat(_hash_columns(*table.rows.T, positions), offsets)
        _, first_indices, unique_indices = np.unique(hashes, return_index=True, return_inverse=True)
        originals = first_indices[unique_indices]
        is_original = originals == np.arange(len(self))
        sources = list(self.sources)
        for index in np.flatnonzero(~is_original).tolist():
            sources[originals[index]] += sources[index]
        return Fragments(self.jobs, sources)[is_original]

    def find_assembly_candidates(self) -> BoolArray:
        """Return a mask of the fragments to pass to `assemble_jobs`. It would return the others unchanged."""
        first_events = self.jobs.first_events
        hosts = first_events.map_payload_values([number for _, _, number in first_events.payloads])
        keys = np.column_stack(
            [first_events.rows[:, JOB_ID_COLUMNS], first_events.rows[:, RAW_TIME_COLUMN], hosts]
        )
        order = np.lexsort(keys.T[::-1])
        id_indices = np.cumsum(find_run_starts(keys[order, JOB_ID_COLUMNS])) - 1
        is_irregular = (
            self._find_irregular_fragments()[order]
            | ~find_run_starts(keys[order])
            | (~first_events.has_code(codes.SUBMIT)[order] & (np.bincount(id_indices)[id_indices] > 1))
        )
        mask = np.empty(len(self), bool)
        mask[order] = np.isin(id_indices, id_indices[is_irregular])
        return mask

    def _find_irregular_fragments(self) -> BoolArray:
        """Return a mask of the fragments with events that are out of order, repeated or after the end."""
        table, job_indices = self.jobs.table, self.jobs.job_indices
        steps, is_same_job = np.diff(table.rows[:, TIME_COLUMN]), job_indices[1:] == job_indices[:-1]
        mask = np.zeros(len(self), bool)
        mask[job_indices[1:][is_same_job & (steps < 0)]] = True
        is_new_second = np.append(True, ~is_same_job | (steps != 0))
        keys = np.sort(np.cumsum(is_new_second) * len(table.payloads) + table.rows[:, PAYLOAD_COLUMN])
        # Sorting moves events only within one second of one fragment.
        mask[job_indices[1:][keys[1:] == keys[:-1]]] = True
        is_counted = ~table.has_code(codes.JOB_AD)
        owners, is_terminal = job_indices[is_counted], table.has_code(*TERMINAL_EVENT_CODES)[is_counted]
        mask[owners[1:][is_terminal[:-1] & (owners[1:] == owners[:-1])]] = True
        return mask

    def _find_fragments_with_outliers(self) -> BoolArray:
        """Return a mask of the fragments with events long before their first event or after their end."""
        times, offsets = self.jobs.table.rows[:, TIME_COLUMN], self.jobs.offsets
        terminal_times = np.where(
            self.jobs.table.has_code(*TERMINAL_EVENT_CODES), times, times.max(initial=0)
        )
        seconds_before = times[offsets] - np.minimum.reduceat(times, offsets)
        seconds_after = np.maximum.reduceat(times, offsets) - np.minimum.reduceat(terminal_times, offsets)
        return np.greater(np.maximum(seconds_before, seconds_after), MAX_OUTLIER_SECONDS)

    def list_site_names(self) -> list[tuple[int, str]]:
        """Return `(fragment index, name)` for each site at which the fragment's job can be counted.

        The empty name stands for the default site.
        """
        table, job_indices = self.jobs.table, self.jobs.job_indices
        site_codes = RESOURCE_ASSIGNMENT_CODES | {codes.JOB_AD}
        name_codes, names = factorize_values(
            ["", *(text if code in site_codes else "" for code, text, _ in table.payloads)]
        )
        name_indices = name_codes[1:][table.rows[:, PAYLOAD_COLUMN]]
        is_resource = table.has_code(*RESOURCE_ASSIGNMENT_CODES) & (name_indices > 0)
        # In a fragment with events of several jobs, one job's site does not apply to the others.
        is_one_job = ~self._find_fragments_with_outliers()
        has_resource = np.logical_or.reduceat(is_resource, self.jobs.offsets) & is_one_job
        names_site = is_resource | (table.has_code(codes.JOB_AD) & ~has_resource[job_indices])
        [nameless_indices] = np.nonzero(~(np.logical_or.reduceat(names_site, self.jobs.offsets) & is_one_job))
        keys = np.append((job_indices * len(names) + name_indices)[names_site], nameless_indices * len(names))
        return [(key // len(names), names[key % len(names)]) for key in sorted(set(keys.tolist()))]

    def group_site_names(self) -> defaultdict[int, set[str]]:
        names_by_index = defaultdict(set)
        for index, name in self.list_site_names():
            names_by_index[index].add(name)
        return names_by_index


def hash_events(table: EventTable) -> HashArray:
    """Hash each event as written. The sum of a file's hashes is its fingerprint."""
    digests = table.map_payload_values([compute_text_digest(repr(payload)) for payload in table.payloads])
    return _hash_columns(*table.rows[:, JOB_ID_COLUMNS].T, table.rows[:, RAW_TIME_COLUMN], digests)


def format_fingerprint(hash_sum: int) -> str:
    return f"events {hash_sum % 2**64:016x}"


def _hash_columns(*columns: IntArray) -> HashArray:
    hashes = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        hashes ^= column.view(np.uint64)
        hashes *= _HASH_MULTIPLIER
        hashes ^= hashes >> np.uint64(29)
    return hashes
