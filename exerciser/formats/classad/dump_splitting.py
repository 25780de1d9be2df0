"""Split the slot ads of a file into the `condor_status` outputs that were appended to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from exerciser.core.arrays import BoolArray, IntArray, factorize_values
from exerciser.formats.classad.slots import SlotRecord, get_site_label

# An EP advertises every five minutes, and a collector expires an ad after fifteen.
_UPDATE_SECONDS, _AD_LIFETIME_SECONDS = 300, 900
_OUTLIER_RATIO = 10
_DUPLICATE_RATIO = 4


@dataclass(frozen=True)
class ParsedDump:
    slots: list[SlotRecord]
    ad_times: list[int]

    @property
    def time(self) -> int:
        return max(self.ad_times)


def split_dumps(
    slots: Sequence[SlotRecord], ad_times: Sequence[int], interval: int, now: int
) -> list[ParsedDump]:
    """Return the dumps, oldest first. `ad_times` has 0 for a slot without a timestamp.

    A dump ends at a long gap between timestamps, or where slot names begin to repeat.
    """
    keys = factorize_values((slot[0], get_site_label(slot)) for slot in slots)[0]
    min_gap = min(max(interval, _UPDATE_SECONDS), _AD_LIFETIME_SECONDS)
    times = _replace_invalid_times(keys, np.array(ad_times, np.int64), min_gap, now)
    dumps = [
        ParsedDump([slots[row] for row in rows.tolist()], times[rows].tolist())
        for cluster in _split_at_gaps(np.arange(len(keys)), times, min_gap)
        for run in _join_false_splits(_split_at_repeats(cluster, keys, times), keys, times)
        for rows in _split_at_gaps(run, times, min_gap)
    ]
    return sorted(dumps, key=lambda dump: dump.time)


def _replace_invalid_times(keys: IntArray, times: IntArray, min_gap: int, now: int) -> IntArray:
    """Give a slot whose timestamp is missing, in the future or an outlier that of the preceding slot."""
    is_valid = (times > 0) & (times < now + _AD_LIFETIME_SECONDS)
    if not is_valid.any():
        is_valid = times > 0
    if not is_valid.any():
        return np.full(len(times), now)
    rows = np.flatnonzero(is_valid)
    is_valid[rows[_find_outliers(keys[rows], times[rows], min_gap)]] = False
    preceding_row = np.maximum.accumulate(np.where(is_valid, np.arange(len(times)), is_valid.argmax()))
    return times[preceding_row]


def _find_outliers(keys: IntArray, times: IntArray, min_gap: int) -> BoolArray:
    """Mask clusters of slots that occur nowhere else, and are inside a larger cluster or much smaller."""
    clusters = _split_at_gaps(np.arange(len(times)), times, min_gap)
    cluster_index, sizes = np.empty(len(times), np.int64), [len(rows) for rows in clusters]
    for index, rows in enumerate(clusters):
        cluster_index[rows] = index
    is_repeated, is_outlier = np.bincount(keys)[keys] > 1, np.zeros(len(times), np.bool_)
    max_size = max(sizes)
    for rows in clusters:
        before, after = cluster_index[max(rows[0] - 1, 0)], cluster_index[min(rows[-1] + 1, len(times) - 1)]
        is_enclosed = before == after and sizes[before] > len(rows)
        is_small = len(rows) * _OUTLIER_RATIO <= max_size
        is_outlier[rows] = (is_enclosed or is_small) and not is_repeated[rows].any()
    return is_outlier


def _split_at_gaps(rows: IntArray, times: IntArray, min_gap: int) -> list[IntArray]:
    """Group `rows` into clusters that are at least `min_gap` seconds apart, each in file order."""
    rows = rows[np.argsort(times[rows], kind="stable")]
    return [np.sort(part) for part in np.split(rows, np.flatnonzero(np.diff(times[rows]) >= min_gap) + 1)]


def _split_at_repeats(rows: IntArray, keys: IntArray, times: IntArray) -> list[IntArray]:
    starts = [0]
    last_index_by_key: dict[int, int] = {}
    for index, key in enumerate(keys[rows].tolist()):
        if (previous := last_index_by_key.get(key, -1)) >= starts[-1]:
            # The next dump may begin with new slots, so cut where the timestamps separate best.
            run_times = times[rows[starts[-1] : index + 1]]
            gaps = np.maximum(_compute_gaps(run_times), _compute_gaps(-run_times))[previous - starts[-1] :]
            starts.append(previous + 1 + int(gaps.argmax()) if gaps.max() > 0 else index)
        last_index_by_key[key] = index
    return [rows[start:end] for start, end in pairwise([*starts, len(rows)])]


def _compute_gaps(times: IntArray) -> IntArray:
    """Return, for each cut, the minimum of the `times` after it less the maximum of those before it."""
    return np.minimum.accumulate(times[::-1])[::-1][1:] - np.maximum.accumulate(times)[:-1]


def _join_false_splits(runs: list[IntArray], keys: IntArray, times: IntArray) -> Iterator[IntArray]:
    """Join concurrent runs with few slots in common: a collector lists a restarted EP twice."""
    parts, seen_keys = [runs[0]], set(keys[runs[0]].tolist())
    for run in runs[1:]:
        run_keys, previous_times = keys[run].tolist(), times[parts[-1]]
        shared_count = sum(key in seen_keys for key in run_keys)
        is_concurrent = times[run].min() <= previous_times.max() and previous_times.min() <= times[run].max()
        if not is_concurrent or shared_count * _DUPLICATE_RATIO > max(len(run), len(seen_keys)):
            yield np.concatenate(parts)
            parts, seen_keys = [], set()
        parts.append(run)
        seen_keys.update(run_keys)
    yield np.concatenate(parts)
