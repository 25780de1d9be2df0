"""Run Prometheus with preloaded series, as the peer of the charts and usage benchmarks."""

import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import orjson

from benchmarks.support.web import HttpClient
from gridex_site.sandbox.pool import find_free_port
from gridex_site.stack.process import ManagedService
from gridex_site.stack.programs import find_program

# The longest block that compaction produces.
BLOCK_HOURS = 486
_DATA_NAME = "prometheus.data"
_REMEDY = "install Debian's package prometheus"


class PrometheusMetric(NamedTuple):
    """Series that share a time axis."""

    name: str
    start: int
    step: int
    series: Mapping[str, Sequence[float | None]]

    @property
    def points(self) -> dict[str, dict[int, float]]:
        points_by_label = {
            label: {
                self.start + index * self.step: value
                for index, value in enumerate(values)
                if value is not None
            }
            for label, values in self.series.items()
        }
        return {label: points for label, points in points_by_label.items() if points}

    @property
    def path(self) -> str:
        end = self.start + (max(map(len, self.series.values())) - 1) * self.step
        query = {"query": self.name, "start": self.start, "end": end, "step": self.step}
        return f"/api/v1/query_range?{urlencode(query)}"


def parse_range_response(response_body: bytes) -> dict[str, dict[int, float]]:
    return {
        series["metric"]["series"]: {timestamp: float(value) for timestamp, value in series["values"]}
        for series in orjson.loads(response_body)["data"]["result"]
    }


def import_samples(scratch_directory: Path, lines: Iterable[str]) -> None:
    """Store OpenMetrics `lines` for `run_prometheus`. promtool parses all of them once per block."""
    source = scratch_directory / "prometheus.txt"
    with source.open("w") as file:
        file.writelines(chain(lines, ["# EOF\n"]))
    arguments = [
        "tsdb",
        "create-blocks-from",
        "openmetrics",
        "--quiet",
        f"--max-block-duration={BLOCK_HOURS}h",
    ]
    subprocess.run(
        [find_program("promtool", _REMEDY), *arguments, source, scratch_directory / _DATA_NAME], check=True
    )


@contextmanager
def run_prometheus(scratch_directory: Path, metrics: Sequence[PrometheusMetric] = ()) -> Iterator[HttpClient]:
    if metrics:
        import_samples(
            scratch_directory,
            (
                f'{metric.name}{{series="{label}"}} {value} {timestamp}\n'
                for metric in metrics
                for label, points in metric.points.items()
                for timestamp, value in points.items()
            ),
        )
    config = scratch_directory / "prometheus.yml"
    config.write_text("")
    client = HttpClient(find_free_port())
    command = [
        find_program("prometheus", _REMEDY),
        f"--config.file={config}",
        f"--storage.tsdb.path={scratch_directory / _DATA_NAME}",
        "--storage.tsdb.retention.time=2y",
        f"--web.listen-address=127.0.0.1:{client.port}",
    ]
    with ManagedService(
        "Prometheus",
        command,
        scratch_directory / "prometheus.log",
        {},
        lambda: client.is_responding("/-/ready"),
    ).run_in_background():
        yield client
