"""Read job and slot ads from files, for evaluation at the time when the slots were saved."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from exerciser.condor.ads import convert_to_classad
from exerciser.condor.match_ads import SlotText, serialize_slot_ads
from exerciser.core.errors import GridexError
from exerciser.core.periods import get_current_timestamp, get_time_zone
from exerciser.core.text import strip_control_characters
from exerciser.formats.classad.expressions import (
    find_references,
    has_dynamic_references,
    substitute_current_time,
)
from exerciser.formats.classad.reader import AdExpression, ParsedAd, read_ads
from exerciser.formats.classad.slots import SLOT_TIMESTAMP_KEYS, has_slot_type
from exerciser.formats.streams.archives import open_source_files
from exerciser.formats.streams.limits import SkippedRecords
from exerciser.matching.sources import get_required_slot_attributes


class SavedAds(NamedTuple):
    jobs: list[Any]
    slots: list[SlotText]
    timestamp: int
    warnings: list[str]


def read_saved_ads(job_file: str, slots_file: str) -> SavedAds:
    warnings: list[str] = []
    jobs = [
        (location, ad)
        for location, ad in _read_ad_file(job_file, warnings)
        if _is_job_ad(_lowercase_attribute_names(ad))
    ]
    if not jobs:
        raise GridexError(f"{job_file} holds no job ad; save one with `condor_q -long ID`")
    required_attributes = get_required_slot_attributes(convert_to_classad(job) for _, job in jobs)
    names = required_attributes and {name.lower() for name in (*required_attributes, *SLOT_TIMESTAMP_KEYS)}
    lowercase_ads = (
        (location, _lowercase_attribute_names(ad)) for location, ad in _read_ad_file(slots_file, warnings)
    )
    slots = [(location, _project_slot_ad(ad, names)) for location, ad in lowercase_ads if _is_slot_ad(ad)]
    if not slots:
        raise GridexError(f"{slots_file} holds no slot ad; save them with `condor_status -long`")
    values = (slot.get(name) for _, slot in slots for name in SLOT_TIMESTAMP_KEYS)
    timestamps = [int(value) for value in values if isinstance(value, int | float) and 0 < value < 2**32]
    timestamp = max(timestamps, default=get_current_timestamp())
    return SavedAds(
        [_parse_ad_at_timestamp(location, job, timestamp) for location, job in jobs],
        serialize_slot_ads(_parse_ad_at_timestamp(location, slot, timestamp) for location, slot in slots),
        timestamp,
        warnings,
    )


def _read_ad_file(path: str, warnings: list[str]) -> Iterator[tuple[str, ParsedAd]]:
    """Yield `(location, ad)`, where `location` is the file name and line number."""
    for source in open_source_files(path, get_current_timestamp(), get_time_zone()):
        skipped = SkippedRecords()
        try:
            for line, ad in read_ads(source.stream, skipped):
                yield f"{source.name}, line {line}", ad
        except GridexError as error:
            raise GridexError(f"{source.name}: {error}") from None
        for reason, lines in skipped.line_numbers.items():
            suffix = f" and {other_count:,} more" if (other_count := skipped.counts[reason] - 1) else ""
            warnings.append(
                strip_control_characters(f"Left out line {lines[0]}{suffix} of {source.name}: {reason}.")
            )


def _lowercase_attribute_names(ad: ParsedAd) -> ParsedAd:
    return {name.lower(): value for name, value in ad.items()}


def _is_job_ad(ad: ParsedAd) -> bool:
    if "mytype" in ad:
        return str(ad["mytype"]).lower() == "job"
    return "state" not in ad and not ad.keys().isdisjoint(
        ("requirements", "clusterid", "requestcpus", "requestmemory")
    )


def _is_slot_ad(ad: ParsedAd) -> bool:
    if "mytype" in ad:
        return has_slot_type(ad)
    return "clusterid" not in ad and not ad.keys().isdisjoint(("state", "start", "cpus", "memory", "opsys"))


def _project_slot_ad(slot: ParsedAd, names: set[str] | None) -> ParsedAd:
    """Return the attributes in `names` and all that they reference, like a collector's projection."""
    projected: ParsedAd = {}
    pending_names = [name for name in slot if names is None or name in names]
    for name in pending_names:
        value = projected[name] = slot[name]
        if isinstance(value, AdExpression):
            if has_dynamic_references(value.text):
                return slot
            referenced_names = (
                reference.name.strip("'").lower() for reference in find_references(value.text)
            )
            pending_names += [
                other for other in referenced_names if other in slot and other not in pending_names
            ]
    return projected


def _parse_ad_at_timestamp(location: str, ad: ParsedAd, timestamp: int) -> Any:
    """Parse `ad` with the current time fixed at `timestamp`.

    An invalid expression raises GridexError, because omitting it could change the match result.
    """
    expressions = {
        name: AdExpression(substitute_current_time(value.text, timestamp))
        for name, value in ad.items()
        if isinstance(value, AdExpression)
    }
    parsed = convert_to_classad(ad | expressions)
    if invalid_name := next((name for name in expressions if name not in parsed), None):
        raise GridexError(f"{location}: this ad's {invalid_name} is not a ClassAd expression, or is too long")
    return parsed
