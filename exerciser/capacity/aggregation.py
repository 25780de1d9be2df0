"""Aggregate slots by EP and by site into Allocated, Contributed and the other sample metrics."""

from dataclasses import dataclass

import numpy as np

from exerciser.capacity.metrics import TEST_JOBS_PROJECT_ID, build_metric_rows
from exerciser.capacity.slot_table import SlotTable
from exerciser.core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    divide_or_nan,
    sum_by_group,
    sum_reported_by_group,
)
from exerciser.core.metric_definitions import (
    CONSUMPTION_METRICS,
    LIMITED_METRICS,
    PROJECT_METRICS,
    RESOURCES,
    SLOT_METRICS,
)

CPUS, MEMORY, DISK, GPUS = range(4)
UNITS = np.array([1, 2**10, 2**20, 1])
"""Slot ad units per core, GB of memory, GB of disk and GPU."""
USABLE_MEMORY_MIB = 512
USABLE_DISK_KIB = 2**20
SHARED_DISK_KIB_PER_CORE = 2**30
LIMITED_PERCENT = 90


@dataclass(frozen=True)
class SiteMeasurement:
    metrics: FloatArray
    """One value for each of SAMPLE_METRICS."""
    project_usage: FloatArray
    """Rows of project id, CPUs and PROJECT_METRICS."""


EMPTY_MEASUREMENT = SiteMeasurement(
    build_metric_rows(1, **dict.fromkeys(SLOT_METRICS, 0))[0], np.empty((0, 2 + len(PROJECT_METRICS)))
)


class SlotAggregator:
    """A snapshot's slots, grouped by EP. `site` and `project` have one id per slot."""

    def __init__(self, slots: SlotTable, site: IntArray, project: IntArray) -> None:
        self.slots, self.site, self.project = slots, site, project
        self.site_ids, self._site_index = np.unique(site, return_inverse=True)
        self._ep_index = _factorize_pairs(self._site_index, slots.ep.codes)
        self._size = np.nan_to_num(slots.size)

    def measure_sites(self) -> dict[int, SiteMeasurement]:
        if not len(self.site):
            return {}
        allocated = _sum_columns_by_group(self._ep_index, self._compute_allocation())
        is_test_job = self.slots.is_busy & (self.project == TEST_JOBS_PROJECT_ID)
        requested = _sum_columns_by_group(
            self._ep_index, self._size * (self.slots.is_busy & ~is_test_job)[:, None]
        )
        contributed = np.minimum(requested, allocated)
        # On an oversubscribed EP, scale the jobs' resources to fit Allocated. Test jobs get the remainder.
        test_sizes = _sum_columns_by_group(self._ep_index, self._size * is_test_job[:, None])
        project_share = divide_or_nan(contributed, requested)
        test_share = np.minimum(divide_or_nan(allocated - contributed, test_sizes), 1)
        share = np.where(is_test_job[:, None], test_share[self._ep_index], project_share[self._ep_index])
        amounts = self._compute_slot_amounts(np.nan_to_num(share) * self.slots.is_busy[:, None])
        is_contributed = self.slots.is_busy & ~is_test_job
        consumption = sum_reported_by_group(
            self._site_index[is_contributed],
            np.column_stack([amounts[name] for name in CONSUMPTION_METRICS])[is_contributed],
            len(self.site_ids),
        )
        metrics = self._compute_site_metrics(allocated, contributed, consumption)
        project_usage = self._compute_project_usage(amounts)
        return dict(
            zip(
                self.site_ids.tolist(), map(SiteMeasurement, metrics, project_usage, strict=True), strict=True
            )
        )

    def find_free_slots(self) -> FloatArray:
        """Return a row (site id, four sizes, is_partitionable) for each slot that can start a job."""
        slots = self.slots
        is_available = (
            self._is_free()
            & ~self._is_stranded()
            & ~slots.state.build_mask(("Owner", "Matched").__contains__)
        )
        sizes = np.where(np.arange(4) == GPUS, self._size, slots.size)
        return np.column_stack([self.site, sizes, slots.is_partitionable])[is_available]

    def find_slot_sizes(self) -> FloatArray:
        """Return distinct rows like those of `find_free_slots`, for the slots as if they ran no job.

        A size that is not reported is infinite.
        """
        if not len(self.site):
            return np.empty((0, 6))
        slots, sizes = self.slots, self._compute_allocation()
        parent_codes = _factorize_pairs(self._site_index, slots.parent_name.codes)
        is_reported = ~np.isnan(slots.size) | ~np.isnan(slots.total_size) | (np.arange(4) == GPUS)
        _, first_rows = np.unique(parent_codes, return_index=True)
        sizes = np.where(is_reported[first_rows], _sum_columns_by_group(parent_codes, sizes), np.inf)
        return np.unique(np.column_stack([self.site[first_rows], sizes, np.zeros(len(sizes))]), axis=0)

    def _compute_allocation(self) -> FloatArray:
        """Return the resources that each slot adds to Allocated."""
        slots = self.slots
        parent_codes = _factorize_pairs(self._site_index, slots.parent_name.codes)
        has_total = slots.is_partitionable[:, None] & ~np.isnan(slots.total_size)
        # Without TotalSlot attributes, a parent's size is its unclaimed remainder plus its children.
        in_parent = (
            slots.is_dynamic[:, None] & (_sum_columns_by_group(parent_codes, has_total) > 0)[parent_codes]
        )
        return np.where(has_total, slots.total_size, np.where(in_parent, 0, self._size))

    def _is_free(self) -> BoolArray:
        slots = self.slots
        return (slots.is_partitionable & ~slots.is_busy | ~slots.is_claimed) & (self._size[:, CPUS] > 0)

    def _is_stranded(self) -> BoolArray:
        size = self.slots.size
        is_exhausted = (size[:, MEMORY] < USABLE_MEMORY_MIB) | (size[:, DISK] < USABLE_DISK_KIB)
        is_draining = sum_by_group(self._ep_index, self.slots.is_draining)[self._ep_index] > 0
        is_stranded: BoolArray = self._is_free() & (is_draining | self.slots.is_partitionable & is_exhausted)
        return is_stranded

    def _compute_site_metrics(
        self, allocated: FloatArray, contributed: FloatArray, consumption: FloatArray
    ) -> FloatArray:
        is_sized = sum_by_group(self._ep_index, ~self.slots.is_dynamic) > 0
        has_shared_disk = divide_or_nan(allocated[:, DISK], allocated[:, CPUS]) > SHARED_DISK_KIB_PER_CORE
        allocated[has_shared_disk, DISK] = contributed[has_shared_disk, DISK] = 0
        is_limited = is_sized[:, None] & (100 * contributed > LIMITED_PERCENT * allocated)
        ep_site = np.empty(len(is_sized), np.int64)
        ep_site[self._ep_index] = self._site_index
        # A missing GPUs attribute means 0. Any other missing size means not reported.
        is_reported = (
            _sum_columns_by_group(
                self._site_index, ~np.isnan(self.slots.size) | ~np.isnan(self.slots.total_size)
            )
            > 0
        )
        one_or_nan = np.where(is_reported | (np.arange(4) == GPUS), 1, np.nan)
        metrics_by_name = dict(
            zip(LIMITED_METRICS, (_sum_columns_by_group(ep_site, is_limited) * one_or_nan).T, strict=True)
        )
        for usage_type, ep_resources in (("allocated", allocated), ("contributed", contributed)):
            totals = _sum_columns_by_group(ep_site, ep_resources) * one_or_nan / UNITS
            metrics_by_name |= {
                f"{name}_{usage_type}": total for name, total in zip(RESOURCES, totals.T, strict=True)
            }
            metrics_by_name[f"disk_cpus_{usage_type}"] = sum_by_group(
                ep_site, ep_resources[:, CPUS] * ~has_shared_disk
            )
        metrics_by_name |= dict(zip(CONSUMPTION_METRICS, consumption.T, strict=True))
        return build_metric_rows(
            len(self.site_ids),
            eps=sum_by_group(ep_site, np.ones(len(ep_site))),
            sized_eps=sum_by_group(ep_site, is_sized),
            shared_disk_eps=sum_by_group(ep_site, has_shared_disk),
            stranded_cpus=sum_by_group(self._site_index, self._size[:, CPUS] * self._is_stranded()),
            **metrics_by_name,
        )

    def _compute_slot_amounts(self, share: FloatArray) -> dict[str, FloatArray]:
        """Return each slot's CPUs and PROJECT_METRICS. `share` is the fraction of its size that counts."""
        used = np.where(np.arange(4) == GPUS, self._size, self.slots.size) * share / UNITS
        amounts = {f"{name}_contributed": column for name, column in zip(RESOURCES, used.T, strict=True)}
        for resource in (CPUS, MEMORY):
            consumed = self.slots.consumed[:, resource] / UNITS[resource]
            is_reported = (used[:, resource] > 0) & ~np.isnan(consumed)
            amounts[f"{RESOURCES[resource]}_consumed"] = np.where(is_reported, consumed, np.nan)
            amounts[f"{RESOURCES[resource]}_measured"] = np.where(is_reported, used[:, resource], np.nan)
        return amounts

    def _compute_project_usage(self, amounts: dict[str, FloatArray]) -> list[FloatArray]:
        is_used = amounts["cpus_contributed"] > 0
        rows = np.column_stack([amounts[name][is_used] for name in ("cpus_contributed", *PROJECT_METRICS)])
        id_count = self.project.max() + 1
        keys, group = np.unique(
            self._site_index[is_used] * id_count + self.project[is_used], return_inverse=True
        )
        usage = np.column_stack([keys % id_count, sum_reported_by_group(group, rows)])
        return np.split(usage, np.searchsorted(keys // id_count, np.arange(1, len(self.site_ids))))


def _factorize_pairs(outer: IntArray, inner: IntArray) -> IntArray:
    """Return a code from 0 for each row, equal for equal `(outer, inner)` pairs."""
    return np.unique(outer * (inner.max(initial=0) + 1) + inner, return_inverse=True)[1]


def _sum_columns_by_group(group: IntArray, values: FloatArray | BoolArray) -> FloatArray:
    return np.column_stack([sum_by_group(group, column) for column in values.T])
