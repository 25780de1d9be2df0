"""Fetch and serialize the job and slot ads for a match analysis."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import htcondor2

from exerciser.condor.collector import QUERY_TIMEOUT_SECONDS, query_in_subprocess, query_slot_ads
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters

SlotText = tuple[str, ...]
"""A slot's attributes as `name = expression` strings. If a name repeats, the last one applies."""


def serialize_slot_ads(ads: Iterable[Any]) -> list[SlotText]:
    """Strings are interned, since most attributes are identical across slots."""
    return [tuple(map(sys.intern, _serialize_attributes(ad))) for ad in ads]


def _serialize_attributes(ad: Any) -> list[str]:
    # repr() of a whole ad costs as much as two attribute lookups.
    parts = repr(ad)[2:-2].split("; ")
    if len(parts) == len(ad):
        return parts
    return [f"{name} = {ad.lookup(name)!r}" for name in ad if name.isidentifier()]


def parse_ad(text: str) -> Any:
    return htcondor2.classad.ClassAd(text)


def get_local_collector_address() -> str:
    return str(htcondor2.param.get("COLLECTOR_HOST", ""))


def query_local_jobs(constraint: str, limit: int) -> list[Any]:
    """Query the local schedd for jobs of any owner, without using the database."""
    try:
        return list(htcondor2.Schedd().query(constraint, limit=limit))
    except (htcondor2.HTCondorException, OSError, RuntimeError) as error:
        raise GridexError(
            f"could not read the schedd's queue: {strip_control_characters(str(error))}"
        ) from None


def query_local_slots(projection: Sequence[str]) -> list[SlotText]:
    return serialize_slot_ads(query_slot_ads(None, "true", projection))


def query_slots_in_subprocess(address: str, constraint: str, projection: Sequence[str]) -> list[SlotText]:
    return query_in_subprocess(
        address, "Startd", constraint, projection, serialize_slot_ads, QUERY_TIMEOUT_SECONDS
    )
