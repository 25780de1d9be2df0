"""Definitions of charts, in display order, for both the page and the CSV downloads."""

from dataclasses import dataclass
from typing import Literal

from exerciser.core.metric_definitions import CONSUMPTION_METRICS

LineStyle = Literal["line", "area", "layer", "dots", "bar", "stacked_bar"]

ALLOCATED_LABEL = "Allocated (to EPs)"
CONTRIBUTED_LABEL = "Contributed (used by jobs)"
CONSUMED_LABEL = "Consumed (measured)"


@dataclass(frozen=True)
class ChartLine:
    label: str
    column: str
    """The key in `ChartTable.columns`."""
    colour: str
    """The name of a CSS custom property."""
    style: LineStyle = "line"
    right_axis_unit: str = ""
    """If set, the line uses a second y axis with this unit."""


@dataclass(frozen=True)
class ChartDefinition:
    slug: str
    title: str
    unit: str
    """If empty, `ChartTable.unit` applies."""
    table_name: str
    """A key in the result of `build_chart_tables`."""
    lines: tuple[ChartLine, ...]
    """If empty, each column of the table (one per project) becomes a line."""
    description: str


def _build_usage_lines(metric: str, style: LineStyle = "area") -> tuple[ChartLine, ...]:
    consumed = f"{metric}_consumed"
    return (
        ChartLine(ALLOCATED_LABEL, f"{metric}_allocated", "allocated"),
        ChartLine(CONTRIBUTED_LABEL, f"{metric}_contributed", "contributed", style),
        *([ChartLine(CONSUMED_LABEL, consumed, "consumed")] if consumed in CONSUMPTION_METRICS else []),
    )


# fmt: off
TEST_JOBS_CHART = ChartDefinition(
    "jobs", "Jobs Done and Errors", "", "jobs",
    (
        ChartLine("Done", "done", "done", "stacked_bar"),
        ChartLine("Errors", "errors", "errors", "stacked_bar"),
    ),
    "Jobs that ended well, and problems, as the Status Summary counts them. A job that is held five times "
    "is five errors.",
)

RESOURCE_CHARTS = (
    ChartDefinition(
        "cpus", "CPUs", "CPUs", "series", _build_usage_lines("cpus"),
        "Allocated is the cores that the site has handed to execution points (EPs). Contributed is the part "
        "that jobs had claimed, without gridex's own test jobs. Consumed is their measured CPU usage, in "
        "the slots that report it. Each point is a mean over time. A break in "
        "a line means that nothing was measured, not that nothing ran.",
    ),
    ChartDefinition(
        "memory", "Memory", "GB", "series", _build_usage_lines("memory"),
        "The memory of the site's EPs, the part that running jobs had claimed, and their measured usage, in "
        "the slots that report it. A GB is 1,024 MiB.",
    ),
    ChartDefinition(
        "disk", "Disk", "GB", "series", _build_usage_lines("disk"),
        "The scratch space of the site's EPs, and the part that running jobs had claimed. An EP that "
        "reports over 1 TB a core sits on a shared filesystem, and is left out.",
    ),
    ChartDefinition(
        "bcus", "BCUs", "BCUs", "series", _build_usage_lines("bcus"),
        "A Basic Compute Unit is 1 core with 4 GB of memory and 4 GB of disk. The scarcest of the three "
        "decides: 2 cores with 16 GB of each are 2 BCUs.",
    ),
    ChartDefinition(
        "gpus", "GPUs", "GPUs", "series", _build_usage_lines("gpus"),
        "The GPUs of the site's EPs, and those that running jobs had claimed.",
    ),
    ChartDefinition(
        "eps", "Running EPs", "EPs", "series", (ChartLine("Running EPs", "eps", "allocated", "area"),),
        "An execution point (EP) is one HTCondor startd, often a glidein, with all of its slots.",
    ),
)

PROJECT_CHARTS = (
    ChartDefinition(
        "projects", "CPU Allocation by Project", "% of Allocated CPU-hours", "shares", (),
        "Each project's CPU-hours as a share of all that the site allocated in this period. What no job "
        "claimed is Unused. Test jobs are shown, but are not in the CPU-hours contributed.",
    ),
    ChartDefinition(
        "cpus-by-project", "CPUs by Project", "CPUs", "by_project", (),
        "The cores in use, stacked by project. The smaller projects share one layer.",
    ),
)

DAILY_CHARTS = (
    ChartDefinition(
        "groups-per-day", "Groups Served per Day", "groups", "daily",
        (
            ChartLine("Projects", "projects", "series-1", "bar"),
            ChartLine("Organizations", "organizations", "series-2", "bar"),
        ),
        "How many different projects used the site on each day, and how many organizations they belong to. "
        "A project gets its organization in the admin.",
    ),
    ChartDefinition(
        "allocated-per-day", "Allocated per Day", "CPU-hours", "daily",
        (
            ChartLine("CPU", "cpu_hours_allocated", "allocated", "bar"),
            ChartLine("Memory", "memory_gb_hours_allocated", "series-1", "dots", "GB-hours"),
            ChartLine("Disk", "disk_gb_hours_allocated", "series-2", "dots", "GB-hours"),
        ),
        "What was allocated, times how long: 4 CPUs for 5 hours are 20 CPU-hours. Only measured time counts, "
        "so a part of a day is never scaled up to a whole one. CPU is on the left axis, the others on the "
        "right.",
    ),
    ChartDefinition(
        "limited-per-day", "Resource-Limited Glideins per Day", "% of running EPs", "daily",
        (
            ChartLine("CPUs", "limited_cpus", "series-3", "dots"),
            ChartLine("Memory", "limited_memory", "series-1", "dots"),
            ChartLine("Disk", "limited_disk", "series-2", "dots"),
            ChartLine("GPUs", "limited_gpus", "series-4", "dots"),
        ),
        "An EP is limited by a resource when jobs use more than 90% of it. This is each day's highest share "
        "of such EPs in any one sample. A limit of CPUs is the aim; one of memory or disk leaves cores idle.",
    ),
)

EFFICIENCY_CHARTS = (
    ChartDefinition(
        "memory-per-cpu", "Memory per CPU", "GB per CPU", "series",
        _build_usage_lines("memory_per_cpu", "line"),
        "The site's memory divided by its cores. Where jobs claim more per core than is allocated, memory "
        "runs out first and leaves cores idle.",
    ),
    ChartDefinition(
        "disk-per-cpu", "Disk per CPU", "GB per CPU", "series", _build_usage_lines("disk_per_cpu", "line"),
        "The site's scratch space divided by its cores, without EPs on a shared filesystem.",
    ),
    ChartDefinition(
        "stranded-cpus", "Stranded CPUs", "CPUs", "series",
        (ChartLine("Stranded CPUs", "stranded_cpus", "errors", "area"),),
        "Free cores that no job can use: their slot has under 512 MB of memory or 1 GB of disk left, or the "
        "EP is draining or retiring.",
    ),
)

CLUSTER_CHARTS = (
    ChartDefinition(
        "whole-cluster", "Whole cluster", "CPUs", "series",
        (
            ChartLine("Total CPUs", "cluster_cpus_total", "unknown"),
            ChartLine("Busy CPUs", "cluster_cpus_busy", "series-1", "area"),
        ),
        "All of the cluster's processors and those in use, by anyone, as showq reports them. They are never "
        "added to the capacity of EPs.",
    ),
    ChartDefinition(
        "cluster-jobs", "Jobs in the Batch Queue", "jobs", "series",
        (
            ChartLine("Running", "cluster_jobs_running", "done"),
            ChartLine("Idle", "cluster_jobs_idle", "series-3"),
            ChartLine("Blocked", "cluster_jobs_blocked", "errors"),
        ),
        "The jobs in showq's three sections. Idle jobs wait for room; a policy holds back blocked ones.",
    ),
    ChartDefinition(
        "grid-and-local", "Grid and Local Work", "CPUs", "series",
        (
            ChartLine("Local work", "local_cpus", "series-1", "layer"),
            ChartLine("Grid work", "grid_cpus", "contributed", "layer"),
        ),
        "The cores used by jobs that came from the grid, stacked on those of the site's own users. A grid "
        "job has a global job id, or the site's grid account or queue.",
    ),
    ChartDefinition(
        "grid-and-local-waits", "Grid and Local Waits", "minutes", "waits",
        (
            ChartLine("Local work", "local_wait", "series-1"),
            ChartLine("Grid work", "grid_wait", "contributed"),
        ),
        "The mean time in the queue for each kind of job. If local waits rise with grid work, the grid is "
        "costing the site's own users time.",
    ),
)
# fmt: on

CHART_SECTIONS = {
    "Contribution": RESOURCE_CHARTS,
    "Projects": PROJECT_CHARTS,
    "Day by day": DAILY_CHARTS,
    "Efficiency": EFFICIENCY_CHARTS,
    "Batch system": CLUSTER_CHARTS,
}
CHARTS_BY_SLUG = {
    chart.slug: chart for charts in ((TEST_JOBS_CHART,), *CHART_SECTIONS.values()) for chart in charts
}
