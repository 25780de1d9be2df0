"""The chart of a load test's queue."""

import math
from itertools import groupby
from operator import itemgetter

from dashboard.charts.catalog import ChartDefinition, ChartLine
from dashboard.charts.data import ChartTable
from dashboard.charts.figures import ChartFigure, build_figure
from exerciser.core.periods import Period
from exerciser.models.load_tests import LoadTest

MAX_POINT_COUNT = 1000
MAX_SAMPLE_AGE = 15
_COLUMNS = ("running", "queued", "held", "target")

QUEUE_CHART = ChartDefinition(
    "jobs", "Target, Queued and Running Jobs", "Jobs", "samples",
    (
        ChartLine("Running", "running", "good", "area"),
        ChartLine("Queued", "queued", "series-1"),
        ChartLine("Held", "held", "errors"),
        ChartLine("Target", "target", "muted"),
    ),
    "The run's jobs in the access point's queue. In a replay, Target is the number that would be running if "
    "none waited. A break in the lines means that gridex did not poll the queue.",
)  # fmt: skip


def build_queue_figure(run: LoadTest, period: Period) -> ChartFigure:
    """In a long period, each point is the sample of its bucket with the most running jobs."""
    bucket_seconds = math.ceil(period.seconds / MAX_POINT_COUNT)
    samples = run.samples.filter(time__gte=period.since, time__lt=period.until).order_by("time")
    rows: list[tuple[float, ...]] = []
    for _, bucket in groupby(samples.values_list("time", *_COLUMNS), lambda row: row[0] // bucket_seconds):
        row = max(bucket, key=itemgetter(1))
        if rows and row[0] - rows[-1][0] > MAX_SAMPLE_AGE + 2 * bucket_seconds:
            rows.append((rows[-1][0] + 1, *[math.nan] * len(_COLUMNS)))
        rows.append(row)
    edges = [int(row[0]) for row in rows]
    columns = {name: [row[index] for row in rows] for index, name in enumerate(_COLUMNS, 1)}
    table = ChartTable(columns, [*edges, edges[-1] + 1] if edges else [])
    return build_figure(
        QUEUE_CHART, {"samples": table}, "" if rows else "No worker has polled the queue yet."
    )
