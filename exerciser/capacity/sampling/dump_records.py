"""Store and load the slots of pool dumps."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from compression import zstd
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any

import numpy as np
import orjson
from django.db.models import QuerySet

from exerciser.capacity.slot_table import SlotTable, build_slot_table, get_ep_name, hash_names
from exerciser.formats.classad.dump_splitting import ParsedDump
from exerciser.formats.classad.slots import SLOT_FIELDS, get_site_label
from exerciser.models.dumps import Dump, DumpSite

_LABEL, _AD_TIME = "site label", "ad time"


@dataclass(frozen=True)
class DumpHeader:
    """A stored dump without its slots."""

    id: int
    digest: str
    ingest_id: int
    time: int
    oldest_ad_time: int
    interval: int
    pool_name: str
    default_site_id: int | None
    """The --site of its slots that name none."""
    site_ids_by_label: Mapping[str, int] = field(compare=False)


def store_dump(dump: ParsedDump, ingest_id: int, interval: int, pool_name: str, has_site: bool) -> None:
    """`has_site` is whether --site was given."""
    rows = sorted(
        (*slot[: len(SLOT_FIELDS)], get_site_label(slot), time)
        for slot, time in zip(dump.slots, dump.ad_times, strict=True)
    )
    columns = dict(zip((*SLOT_FIELDS, _LABEL, _AD_TIME), zip(*rows, strict=True), strict=True))
    encoded, labels = orjson.dumps(columns), sorted(set(columns[_LABEL]))
    Dump.objects.create(
        ingest_id=ingest_id,
        time=dump.time,
        oldest_ad_time=min(dump.ad_times),
        interval=interval,
        pool_name=pool_name.casefold(),
        has_default_site=has_site and "" in labels,
        digest=sha256(encoded).hexdigest(),
        site_labels=labels,
        ep_keys=hash_names(set(map(get_ep_name, columns["Name"]))).tobytes(),
        slots=zstd.compress(encoded),
    )


def load_dump_headers(dumps: QuerySet[Dump]) -> list[DumpHeader]:
    """Return the headers by time, in an order that does not depend on the order of the ingests."""
    rows = list(dumps.defer("slots", "ep_keys"))
    sites_by_ingest: dict[int, dict[str, int]] = defaultdict(dict)
    links = DumpSite.objects.filter(ingest__in={dump.ingest_id for dump in rows})
    for ingest_id, label, site_id in links.values_list("ingest", "label", "site"):
        sites_by_ingest[ingest_id][label] = site_id
    headers = [
        DumpHeader(
            dump.pk, dump.digest, dump.ingest_id, dump.time, dump.oldest_ad_time, dump.interval,
            dump.pool_name, sites.get("") if dump.has_default_site else None,
            {label: sites[label] for label in dump.site_labels if label in sites},
        )
        for dump in rows
        for sites in [sites_by_ingest[dump.ingest_id]]
    ]  # fmt: skip
    return sorted(headers, key=lambda dump: (dump.time, dump.digest, dump.pool_name, dump.interval, dump.id))


@lru_cache(512)
def load_ep_keys(dump: DumpHeader) -> frozenset[int]:
    keys = Dump.objects.values_list("ep_keys", flat=True).get(pk=dump.id)
    return frozenset(np.frombuffer(keys, np.int64).tolist())


@lru_cache(4)
def load_ad_times(dump: DumpHeader) -> dict[tuple[str, str], int]:
    """Return the timestamp of each ad, by slot name and site label."""
    columns = _load_columns(dump)
    return dict(zip(zip(columns["Name"], columns[_LABEL], strict=True), columns[_AD_TIME], strict=True))


def load_slot_table(dumps: Sequence[DumpHeader], time: int) -> SlotTable:
    """Return each slot of `dumps` once, with its site id as the site label."""
    candidates = []
    for dump in dumps:
        columns = _load_columns(dump)
        # An attribute that was added to SLOT_FIELDS after the ingest is undefined.
        fields = [columns.get(name) or [""] * len(columns[_LABEL]) for name in SLOT_FIELDS]
        candidates += [
            (ad_time, bool(dump.default_site_id), bool(dump.pool_name), slot, label, str(site_id))
            for slot, label, ad_time in zip(
                zip(*fields, strict=True), columns[_LABEL], columns[_AD_TIME], strict=True
            )
            if (site_id := dump.site_ids_by_label.get(label))
        ]
    # Of a slot's ads, the newest applies, and then the one whose site was given explicitly.
    slots = {(slot[0], label): (*slot, site_id) for *_, slot, label, site_id in sorted(candidates)}
    return build_slot_table(list(zip(*slots.values(), strict=True)) or [()] * (len(SLOT_FIELDS) + 1), time)


def _load_columns(dump: DumpHeader) -> dict[str, list[Any]]:
    encoded = Dump.objects.values_list("slots", flat=True).get(pk=dump.id)
    columns: dict[str, list[Any]] = orjson.loads(zstd.decompress(encoded))
    return columns
