"""Build rows of sample metrics, and derive means, peaks and chart series from them."""

import numpy as np

from exerciser.core.arrays import FloatArray, divide_or_nan
from exerciser.core.metric_definitions import (
    LIMITED_METRICS,
    MEAN_METRICS,
    PEAK_METRICS,
    SAMPLE_METRICS,
    USAGE_TYPES,
)

BCU_GB = 4
TEST_JOBS_PROJECT_ID = 0
"""The project id of test jobs. No Project row has it."""


def build_metric_rows(row_count: int, **metrics_by_name: float | FloatArray | None) -> FloatArray:
    """Return `row_count` rows of SAMPLE_METRICS, with NaN for each metric that is not given."""
    metrics = np.full((row_count, len(SAMPLE_METRICS)), np.nan)
    for name, values in metrics_by_name.items():
        metrics[:, SAMPLE_METRICS.index(name)] = values
    return metrics


def derive_mean_metrics(metrics: FloatArray) -> FloatArray:
    columns = dict(zip(SAMPLE_METRICS, metrics.T, strict=True))
    for usage_type in USAGE_TYPES:
        disk = np.where(columns["shared_disk_eps"] > 0, np.inf, columns[f"disk_{usage_type}"])
        columns[f"bcus_{usage_type}"] = np.minimum(
            columns[f"cpus_{usage_type}"], np.minimum(columns[f"memory_{usage_type}"], disk) / BCU_GB
        )
    return np.column_stack([columns[name] for name in MEAN_METRICS])


def derive_peak_metrics(metrics: FloatArray) -> FloatArray:
    """Convert rows of SAMPLE_METRICS to rows of PEAK_METRICS, with limited EPs as a percentage."""
    columns = dict(zip(SAMPLE_METRICS, metrics.T, strict=True))
    columns |= {name: divide_or_nan(100 * columns[name], columns["sized_eps"]) for name in LIMITED_METRICS}
    return np.column_stack([columns[name] for name in PEAK_METRICS])


def build_chart_series(means: FloatArray) -> dict[str, FloatArray]:
    """Convert rows of MEAN_METRICS to the API's series, by name."""
    series = dict(zip(MEAN_METRICS, np.ascontiguousarray(means.T), strict=True))
    for usage_type in USAGE_TYPES:
        series[f"memory_per_cpu_{usage_type}"] = divide_or_nan(
            series[f"memory_{usage_type}"], series[f"cpus_{usage_type}"]
        )
        series[f"disk_per_cpu_{usage_type}"] = divide_or_nan(
            series[f"disk_{usage_type}"], series.pop(f"disk_cpus_{usage_type}")
        )
    return series
