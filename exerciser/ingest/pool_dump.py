"""Load `condor_status` output as pool samples."""

import math
import sys
from collections.abc import Iterator, Sequence

from exerciser.capacity.sampling.dumps import record_pool_dumps
from exerciser.core.errors import GridexError
from exerciser.core.periods import Period, format_iso_timestamp, get_current_timestamp
from exerciser.core.text import format_count
from exerciser.formats.classad.dump_splitting import ParsedDump, split_dumps
from exerciser.formats.classad.reader import AdExpression, ParsedAd, read_ads
from exerciser.formats.classad.slots import (
    OFFLINE_ATTRIBUTES,
    SIZE_ATTRIBUTES,
    SLOT_ATTRIBUTES,
    SLOT_FIELDS,
    SLOT_TIMESTAMP_KEYS,
    SlotRecord,
    get_site_label,
    has_slot_type,
    parse_slot_ad,
)
from exerciser.formats.streams.archives import SourceFile
from exerciser.ingest.types import IngestOptions, IngestSummary, compute_fingerprint, is_new_snapshot
from exerciser.models.ingests import Ingest
from exerciser.sites.resolver import UNASSIGNED_SITE_NAME

_PROJECTED_ATTRIBUTES = frozenset(
    {*SLOT_TIMESTAMP_KEYS, *map(str.lower, (*SLOT_ATTRIBUTES, *OFFLINE_ATTRIBUTES))}
)
_MAX_TIMESTAMP = 2**32
# Stored fingerprints cover these leading SLOT_FIELDS, and must stay valid when others are appended.
_FINGERPRINT_FIELD_COUNT = 22


def load_source(source: SourceFile, ingest: Ingest, options: IngestOptions) -> IngestSummary:
    summary = IngestSummary()
    dumps = _read_dumps(source, options, summary)
    summary.period = Period(dumps[0].time, dumps[-1].time + options.sample_interval)
    first, last = (format_iso_timestamp(dump.time) for dump in (dumps[0], dumps[-1]))
    sample_count = len({dump.time for dump in dumps})
    summary.notes.append(
        f"It is one sample, at {first}."
        if sample_count == 1
        else f"It is {sample_count:,} samples, from {first} to {last}."
    )
    if site_id := _find_site_of_unstored_copy(dumps, options):
        summary.is_new, summary.site_ids = False, {site_id}
        return summary
    default_name = options.site_name or options.pool_name or UNASSIGNED_SITE_NAME
    labels = {get_site_label(slot) for dump in dumps for slot in dump.slots}
    site_ids = options.sites.get_or_create_site_ids(sorted({label or default_name for label in labels}))
    site_ids_by_label = {label: site_ids[label or default_name] for label in labels}
    summary.site_ids = set(site_ids.values())
    if options.site_name and "" not in labels:
        summary.notes.append("Every slot names its site, so --site has no effect.")
    fingerprint = _fingerprint_dumps(dumps, site_ids_by_label.get("") if options.site_name else None, options)
    summary.is_new = is_new_snapshot(ingest, fingerprint, summary.site_ids)
    if summary.is_new:
        record_pool_dumps(
            dumps,
            site_ids_by_label,
            ingest_id=ingest.pk,
            interval=options.sample_interval,
            pool_name=options.pool_name,
            has_site=bool(options.site_name),
        )
    return summary


def _read_dumps(source: SourceFile, options: IngestOptions, summary: IngestSummary) -> list[ParsedDump]:
    slots, ad_times = [], []
    for slot, last_heard_at in _read_slots(source, summary):
        # Most values repeat, and a large pool does not fit in memory without interning.
        slots.append(tuple(map(sys.intern, slot)))
        ad_times.append(last_heard_at)
    if not slots:
        raise GridexError("has ads but no slots that are online; `condor_status -long` prints those")
    summary.record_counts["slots"] = len(slots)
    dumps = split_dumps(slots, ad_times, options.sample_interval, get_current_timestamp())
    if options.sample_time is None:
        return dumps
    if dumps[0].time != dumps[-1].time:
        raise GridexError("has several dumps, each with its own time; leave out --at")
    return [ParsedDump(slots, [options.sample_time] * len(slots))]


def _find_site_of_unstored_copy(dumps: Sequence[ParsedDump], options: IngestOptions) -> int | None:
    """Return the --site if release 0.1.0 read `dumps` with it. That gave it all slots, and stored none."""
    if not options.site_name or not (site_id := options.sites.find_site_id(options.site_name)):
        return None
    copies = Ingest.objects.filter(fingerprint=_fingerprint_dumps(dumps, site_id, options), dumps=None)
    return site_id if copies.exists() else None


def _fingerprint_dumps(dumps: Sequence[ParsedDump], site_id: int | None, options: IngestOptions) -> str:
    parts: list[object] = [options.pool_name.casefold()] if options.pool_name else []
    for dump in dumps:
        slots = sorted(slot[:_FINGERPRINT_FIELD_COUNT] + slot[len(SLOT_FIELDS) :] for slot in dump.slots)
        parts += [site_id, dump.time, options.sample_interval, *slots]
    return compute_fingerprint(parts)


def _read_slots(source: SourceFile, summary: IngestSummary) -> Iterator[tuple[SlotRecord, int]]:
    """Yield `(slot, last_heard_at)`, with 0 for a slot that has no timestamp."""
    non_slot_count = offline_count = 0
    for line, ad in read_ads(source.stream, summary.skipped, _PROJECTED_ATTRIBUTES):
        values = _evaluate_ad_attributes(ad)
        if not has_slot_type(values):
            non_slot_count += 1
        elif any(values.get(name.lower()) is True for name in OFFLINE_ATTRIBUTES):
            offline_count += 1
        elif (slot := parse_slot_ad(values)) and _parse_finite_float(values["cpus"]) >= 0:
            times = (_parse_finite_float(values.get(name)) for name in SLOT_TIMESTAMP_KEYS)
            yield slot, next((int(time) for time in times if 0 < time < _MAX_TIMESTAMP), 0)
            for attribute in SIZE_ATTRIBUTES:
                if attribute in ad and not _parse_finite_float(values.get(attribute.lower())) >= 0:
                    summary.skipped.add(f"a slot's {attribute}, which is no number", line, is_record=False)
        else:
            summary.skipped.add("a slot with no Name or no number for Cpus", line)
    if offline_count:
        summary.notes.append(f"Left out {format_count(offline_count, 'slots')} with Offline or Absent set.")
    if non_slot_count:
        summary.notes.append(f"Left out {format_count(non_slot_count, 'ads')} of other types.")


def _parse_finite_float(value: object) -> float:
    """Return `value` as a float, or NaN if it is not a finite number."""
    try:
        number = float(str(value))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def _evaluate_ad_attributes(ad: ParsedAd) -> dict[str, object]:
    values: dict[str, object] = {name.lower(): value for name, value in ad.items()}
    expression_names = [
        name for name in _PROJECTED_ATTRIBUTES & values.keys() if isinstance(values[name], AdExpression)
    ]
    if expression_names:
        from exerciser.condor.ads import evaluate_ad_attributes

        literal_values = {name: value for name, value in values.items() if name not in expression_names}
        return literal_values | evaluate_ad_attributes(ad, expression_names)
    return values
