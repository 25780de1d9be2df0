"""Update job rollups when the set of stored fragments changes.

All logs share the rollups of `EVENT_LOG_SOURCE`, which always equal the accounting of all stored fragments.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from exerciser.core import db
from exerciser.core.arrays import factorize_values
from exerciser.core.periods import DAY
from exerciser.formats.eventlog import events as codes
from exerciser.formats.eventlog.events import JobEvent, JobId
from exerciser.ingest.eventlog.assembly import assemble_jobs
from exerciser.ingest.eventlog.fragments import Fragments
from exerciser.ingest.eventlog.sequences import account_job_batch
from exerciser.ingest.eventlog.site_mapping import SiteMappings
from exerciser.jobs.accounting import JobFailure, account_job_events
from exerciser.jobs.deduplication import diff_multisets
from exerciser.jobs.rollups.batch import DeltaBatch
from exerciser.jobs.rollups.compaction import compact_rollups, subtract_deltas
from exerciser.jobs.rollups.storage import CounterDeltas
from exerciser.models.jobs import EVENT_LOG_SOURCE

_ASSEMBLY_CHUNK_EVENT_COUNT = 20_000
_EXAMPLE_COLUMNS = {
    "source": "int8", "site_id": "int8", "time": "int8", "kind": "varchar", "message": "text",
    "raw_message": "text", "hold_code": "int8",
}  # fmt: skip


@dataclass
class _FragmentAccounting:
    deltas: list[CounterDeltas] = field(default_factory=list)
    failures: list[tuple[int, JobFailure, int]] = field(default_factory=list)
    """Site id, failure, and the newest ingest with events of its job."""
    site_ids_by_source: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))

    def add_site(self, site_id: int | None, sources: tuple[int, ...]) -> None:
        if site_id:
            for source in sources:
                self.site_ids_by_source[source].add(site_id)

    def combine_deltas(self) -> CounterDeltas:
        return CounterDeltas.concatenate([CounterDeltas.from_rows([]), *self.deltas])


def update_job_rollups(mappings: SiteMappings, before: Fragments, after: Fragments) -> dict[int, set[int]]:
    """Replace the counts of `before` with those of `after`. Each has all fragments of the same job ids.

    Return the ids of the sites at which the jobs of each ingest in `after` now count.
    """
    old, new = _account_fragments(mappings, before), _account_fragments(mappings, after)
    batch = DeltaBatch(EVENT_LOG_SOURCE)
    examples = {}
    # A failure whose ingest changed gets a new example, since an undo deletes the examples of its ingest.
    for (site_id, failure, source), sign in diff_multisets(old.failures, new.failures):
        message = batch.add_failure(site_id, failure, sign)
        if sign > 0:
            examples[source, site_id, message, failure.time // DAY] = failure
    compact_rollups(
        EVENT_LOG_SOURCE, batch.save([subtract_deltas(new.combine_deltas(), old.combine_deltas())])
    )
    if examples:
        rows = (
            (
                source,
                site_id,
                failure.time,
                failure.kind.value,
                message,
                failure.raw_message,
                failure.hold_code,
            )
            for (source, site_id, message, _), failure in examples.items()
        )
        db.copy_rows("exerciser_failurerecord", _EXAMPLE_COLUMNS, rows)
    return new.site_ids_by_source


def _account_fragments(mappings: SiteMappings, fragments: Fragments) -> _FragmentAccounting:
    result = _FragmentAccounting()
    if len(fragments):
        mappings.load_sources({source for sources in set(fragments.sources) for source in sources})
        fragments = fragments.merge_duplicates()
        needs_assembly = fragments.find_assembly_candidates()
        if not needs_assembly.all():
            _account_complete_jobs(mappings, fragments[~needs_assembly], result)
        # Assembly creates an object per event, so it is done in chunks of job ids to bound memory use.
        chunk_count = fragments.jobs.event_counts[needs_assembly].sum() // _ASSEMBLY_CHUNK_EVENT_COUNT + 1
        chunk_indices = (
            np.unique(fragments.jobs.first_events.pack_job_ids(), return_inverse=True)[1] % chunk_count
        )
        for chunk_index in set(chunk_indices[needs_assembly].tolist()):
            _account_assembled_jobs(
                mappings, fragments[needs_assembly & (chunk_indices == chunk_index)], result
            )
    return result


def _account_complete_jobs(mappings: SiteMappings, fragments: Fragments, result: _FragmentAccounting) -> None:
    batch = account_job_batch(fragments.jobs)

    @cache
    def find_site_id(name: str, sources: tuple[int, ...]) -> int:
        site_id = mappings.find_site_id(name, sources)
        result.add_site(site_id, sources)
        return site_id or 0

    source_codes, source_sets = factorize_values(fragments.sources)
    keys, key_indices = np.unique(
        batch.site_index * len(source_sets) + source_codes[batch.job_index], return_inverse=True
    )
    site_ids = np.array(
        [
            find_site_id(batch.site_names[key // len(source_sets)], source_sets[key % len(source_sets)])
            for key in keys.tolist()
        ],
        np.int64,
    )[key_indices]
    result.deltas.append(
        CounterDeltas(site_ids, batch.time, batch.kind, np.zeros_like(site_ids))[site_ids > 0]
    )
    for job_index, failure in batch.failures:
        if site_id := find_site_id(failure.site, fragments.sources[job_index]):
            result.failures.append((site_id, failure, max(fragments.sources[job_index])))


def _account_assembled_jobs(
    mappings: SiteMappings, fragments: Fragments, result: _FragmentAccounting
) -> None:
    names_by_index, rows = fragments.group_site_names(), []
    for events, indices in iter_assembled_jobs(fragments):
        sources = tuple(source for index in indices for source in fragments.sources[index])
        deltas, failures, _ = account_job_events(events)
        site_ids = {}
        for name in {name for name, _, _ in deltas} | {failure.site for failure in failures}:
            naming_sources = [
                source
                for index in indices
                if name in names_by_index[index]
                for source in fragments.sources[index]
            ]
            site_ids[name] = mappings.find_site_id(name, naming_sources) or 0
            result.add_site(site_ids[name], sources)
        rows += [(site_ids[name], time, kind, 0) for name, time, kind in deltas if site_ids[name]]
        result.failures += [
            (site_ids[failure.site], failure, max(sources)) for failure in failures if site_ids[failure.site]
        ]
    result.deltas.append(CounterDeltas.from_rows(rows))


def iter_assembled_jobs(fragments: Fragments) -> Iterator[tuple[list[JobEvent], list[int]]]:
    """Yield each job's events and the indices of its fragments."""
    event_lists = fragments.jobs.to_event_lists()
    indices_by_id: defaultdict[JobId, list[int]] = defaultdict(list)
    for index, events in enumerate(event_lists):
        indices_by_id[events[0].job_id].append(index)
    for indices in indices_by_id.values():
        indices.sort(
            key=lambda index: (
                event_lists[index][0].code != codes.SUBMIT,
                min(fragments.sources[index]),
                event_lists[index],
            )
        )
        for job in assemble_jobs([event_lists[index] for index in indices]):
            yield job.merge_segments(), [indices[position] for position in job.fragment_indices]
