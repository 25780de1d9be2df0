"""Query a collector for slot ads.

The bindings block and hold the GIL until the collector responds. Workers therefore run this module as a
subprocess, which a timeout can terminate.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.formats.classad.slots import (
    OFFLINE_ATTRIBUTES,
    SITE_ATTRIBUTES,
    SLOT_FIELDS,
    USAGE_INPUT_ATTRIBUTES,
    split_collector_addresses,
)

QUERY_TIMEOUT_SECONDS = 60
_SLOT_OR_COLLECTOR_CONSTRAINT = " && ".join(
    [
        '(MyType == "Machine" || MyType == "Slot" || MyType == "Collector")',
        *(f"{name} =!= true" for name in OFFLINE_ATTRIBUTES),
    ]
)
# The Collector ad has no DaemonStartTime.
_START_TIME_EXPRESSION = "(int(StatsLastUpdateTime - StatsLifetime) ?: 0)"
# A collector adds these to the ads that it receives from its peers. Addresses cannot identify its own ad,
# because of DNS aliases and NAT.
_PEER_IDENTITY, _PEER_SEQUENCE = _PEER_ATTRIBUTES = ("AuthenticatedIdentity", "UpdatesSequenced")


class SlotListing(NamedTuple):
    columns: list[list[str]]
    """One column of strings per entry of SLOT_FIELDS, followed by one per site attribute."""
    collector_started_at: int | None

    @property
    def slot_count(self) -> int:
        return len(self.columns[0])


def query_slots(
    addresses: str,
    site_attributes: Sequence[str] = SITE_ATTRIBUTES,
    timeout: int = QUERY_TIMEOUT_SECONDS,
    validate_listing: Callable[[SlotListing], None] = lambda _: None,
) -> SlotListing:
    """Return the first listing from the comma-separated `addresses` that raises no GridexError."""
    collectors, errors = split_collector_addresses(addresses), []
    for address in collectors:
        try:
            listing = _query_slot_listing(address, site_attributes, max(timeout // len(collectors), 1))
            validate_listing(listing)
        except GridexError as error:
            errors.append(str(error))
        else:
            return listing
    raise GridexError("; ".join(errors))


def _query_slot_listing(address: str, site_attributes: Sequence[str], timeout: int) -> SlotListing:
    attributes = [*SLOT_FIELDS, *site_attributes]
    projection = [*attributes, "MyType", "StatsLastUpdateTime", "StatsLifetime", *_PEER_ATTRIBUTES]
    projection += USAGE_INPUT_ATTRIBUTES
    serialize = partial(_serialize_slot_listing, attributes=attributes)
    output = query_in_subprocess(
        address, "Any", _SLOT_OR_COLLECTOR_CONSTRAINT, projection, serialize, timeout
    )
    started_at, *cells = output.split("\t")
    columns = [cells[index :: len(attributes)] for index in range(len(attributes))]
    return SlotListing(columns, int(started_at) or None)


def query_in_subprocess[Result](
    address: str,
    ad_type: str,
    constraint: str,
    projection: Sequence[str],
    serialize: Callable[[list[Any]], Result],
    timeout: int,
) -> Result:
    """Return `serialize(ads)` from a subprocess. `serialize` and its result must be picklable."""
    command = [sys.executable, "-P", "-m", __name__, address, str(timeout)]
    request = pickle.dumps((ad_type, constraint, projection, serialize))
    child = subprocess.run(command, input=request, capture_output=True, check=False)
    if child.returncode == -signal.SIGALRM:
        raise GridexError(f"the collector {address} did not answer within {timeout} s")
    if child.returncode:
        lines = child.stderr.decode(errors="replace").strip().splitlines()
        raise GridexError(
            strip_control_characters(lines[-1]) if lines else f"the query of {address} was interrupted"
        )
    result: Result = pickle.loads(child.stdout)
    return result


def query_slot_ads(address: str | None, constraint: str, projection: Sequence[str]) -> list[Any]:
    """Query slot ads in the current process. An `address` of None selects COLLECTOR_HOST."""
    return _query_collector(address, "Startd", constraint, projection, QUERY_TIMEOUT_SECONDS)


def _query_collector(
    address: str | None, ad_type: str, constraint: str, projection: Sequence[str], timeout: int
) -> list[Any]:
    import htcondor2

    htcondor2.param["QUERY_TIMEOUT"] = str(timeout)
    try:
        collector = htcondor2.Collector(address)
        return list(collector.query(htcondor2.AdType[ad_type], constraint, list(projection)))
    except htcondor2.HTCondorException as error:
        raise GridexError(f"the collector {address or 'of this pool'} gave no answer: {error}") from None


def _serialize_slot_listing(ads: Sequence[Any], attributes: Sequence[str]) -> str:
    """Return the collector's start time followed by each slot's `attributes`, all tab-separated."""
    import classad2

    # One evaluation per ad takes half the time of reading each attribute separately.
    cells = ', "\\t", '.join(f'({name} ?: "")' for name in attributes)
    row_expression = classad2.ExprTree(f'MyType == "Collector" ? {_START_TIME_EXPRESSION} : strcat({cells})')
    start_times, lines = [], []
    for ad in ads:
        try:
            line = row_expression.eval(ad)
        except UnicodeDecodeError, RuntimeError, classad2.ClassAdException:
            line = None
        if type(line) is int:
            if _PEER_IDENTITY not in ad:
                start_times.append((_PEER_SEQUENCE in ad, line))
        elif type(line) is str and line.count("\t") == len(attributes) - 1:
            lines.append(line)
        else:
            lines.append("\t".join(_format_attribute_value(ad, name) for name in attributes))
    return "\t".join([str(min(start_times)[1] if start_times else 0), *lines])


def _format_attribute_value(ad: Any, name: str) -> str:
    """Slow path, for an ad with a value that contains a tab or invalid UTF-8, or evaluates to error."""
    import classad2

    try:
        value = ad.eval(name)
    except KeyError, RuntimeError, classad2.ClassAdException:
        return ""
    except UnicodeDecodeError as error:
        value = error.object.decode(errors="replace")
    return strip_control_characters(str(value)) if type(value) in (str, int, float, bool) else ""


def _run_query_process(address: str, timeout: str) -> None:
    # SIGALRM's default action terminates the process even inside the bindings or after the parent exits.
    signal.alarm(int(timeout))
    gc.disable()
    ad_type, constraint, projection, serialize = pickle.load(sys.stdin.buffer)
    try:
        ads = _query_collector(address, ad_type, constraint, projection, 2 * int(timeout))
    except GridexError as error:
        sys.exit(str(error))
    pickle.dump(serialize(ads), sys.stdout.buffer)
    sys.stdout.flush()
    # Skip deallocating the ads, which would delay the parent.
    os._exit(0)


if __name__ == "__main__":
    _run_query_process(*sys.argv[1:])
