"""Write and delete the cluster-wide samples that a batch system reports."""

from collections.abc import Iterable, Mapping

import numpy as np
from django.db import transaction
from django.db.models import Count, Max

from exerciser.capacity.aggregation import EMPTY_MEASUREMENT, SiteMeasurement
from exerciser.capacity.metrics import build_metric_rows
from exerciser.capacity.storage.batch import SampleBatch
from exerciser.capacity.storage.samples import MEASURED, SampleRow, insert_samples
from exerciser.capacity.storage.series import lock_series_kind
from exerciser.capacity.storage.writer import SampleContext
from exerciser.core.metric_definitions import SAMPLE_METRICS
from exerciser.models.capacity import CapacitySeries, Sample

_SOURCE_PREFIX = "cluster "


@transaction.atomic
def record_cluster_samples(
    site_id: int, metrics_by_time: Mapping[int, Mapping[str, float | None]], *, interval: int, ingest_id: int
) -> None:
    lock_series_kind(CapacitySeries.Kind.SNAPSHOTS)
    batch = SampleBatch()
    stored = Sample.objects.filter(series__site=site_id, source__startswith=_SOURCE_PREFIX)
    # Output that was read before a merge has the source of the merged site, and must not be added to it.
    first_time = min(metrics_by_time)
    copy = stored.filter(time=first_time, **metrics_by_time[first_time]).first()
    source = copy.source if copy else f"{_SOURCE_PREFIX}{site_id}"
    for time, metrics in metrics_by_time.items():
        context = SampleContext(source, time, interval, ingest_id)
        measurement = SiteMeasurement(build_metric_rows(1, **metrics)[0], EMPTY_MEASUREMENT.project_usage)
        batch.insert_samples(context, context.until, {site_id: measurement}, {})
    combine_cluster_samples([source], metrics_by_time)
    batch.update_rollups()


def combine_cluster_samples(sources: Iterable[str], times: Iterable[int]) -> None:
    """Where several files have a sample at one time, such as `showq -r` and `showq -i`, add their union.

    The union belongs to no ingest. It is the newest of these rows, so it is the one that applies.
    """
    cluster_sources = [source for source in sources if source.startswith(_SOURCE_PREFIX)]
    samples = Sample.objects.filter(source__in=cluster_sources, time__in=list(times))
    samples.filter(ingest=None).delete()
    unions = samples.values_list("series", "source", "time").annotate(
        Max("until"), *(Max(name) for name in SAMPLE_METRICS), Count("pk")
    )
    insert_samples(
        [
            SampleRow(
                series_id, None, source, time, until, MEASURED,
                np.array(metrics, np.float64), EMPTY_MEASUREMENT.project_usage,
            )
            for series_id, source, time, until, *metrics, count in unions
            if count > 1
        ]
    )  # fmt: skip
