"""Runs benchmarks, each in its own process on a new database, and prints one Markdown table."""

import argparse
import json
import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from benchmarks.harness import GRIDEX_EXECUTABLE, BenchmarkResult
from gridex_site.stack.servers import PostgresServer, RedisServer
from tests.services import create_temporary_directory

OPT_IN_BENCHMARKS = ("soak",)
BENCHMARK_NAMES = [
    module.name
    for module in pkgutil.iter_modules([str(Path(__file__).parent)])
    if not module.ispkg and module.name not in ("__main__", "harness")
]
HEADER = ("Work", "Size", "gridex", "Peer", "Speed-up", "Target", "Met", "Peak memory", "Database", "Note")


def main() -> None:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARK_NAMES)}")
    parser.add_argument(
        "--scale", type=int, choices=(1, 10), help="only the usual size, or only ten times it"
    )
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARK_NAMES):
        parser.error(f"there is no benchmark {unknown.pop()}")
    _print_row(HEADER)
    _print_row(("---",) * len(HEADER))
    failed = [
        f"{name} at scale {scale}"
        for name in options.names or [name for name in BENCHMARK_NAMES if name not in OPT_IN_BENCHMARKS]
        for scale in ([options.scale] if options.scale else [1] if name in OPT_IN_BENCHMARKS else [1, 10])
        if not _run_in_subprocess(name, scale)
    ]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


def _run_in_subprocess(name: str, scale: int) -> bool:
    with create_temporary_directory() as directory, _run_services(directory) as urls:
        environ = {**os.environ, **urls, "GRIDEX_HOME": str(directory / "home"), "CONDOR_CONFIG": os.devnull}
        subprocess.run(
            [GRIDEX_EXECUTABLE, "migrate", "--verbosity=0", "--skip-checks"], env=environ, check=True
        )
        command = [sys.executable, "-m", "benchmarks.support.runner", name, str(scale), str(directory)]
        with subprocess.Popen(command, env=environ, stdout=subprocess.PIPE, text=True) as runner:
            for line in runner.stdout:
                fields, database_mb = json.loads(line)
                _print_row(_format_result_cells(BenchmarkResult(**fields), scale, database_mb))
    return runner.returncode == 0


@contextmanager
def _run_services(directory: Path) -> Iterator[dict[str, str]]:
    with ExitStack() as exit_stack:
        redis = RedisServer(directory)
        exit_stack.enter_context(redis.service.run_in_background())
        if server_url := os.environ.get("DATABASE_URL"):
            url = exit_stack.enter_context(_create_database(server_url))
        else:
            postgres = PostgresServer(directory)
            exit_stack.enter_context(postgres.service.run_in_background())
            url = postgres.url
        yield {"DATABASE_URL": url, "REDIS_URL": redis.url}


@contextmanager
def _create_database(server_url: str) -> Iterator[str]:
    name = f"gridex_bench_{os.getpid()}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        try:
            address = urlsplit(server_url)
            yield f"{address.scheme}://{address.netloc}/{name}?{address.query}".rstrip("?")
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def _format_result_cells(result: BenchmarkResult, scale: int, database_mb: float) -> tuple[str, ...]:
    targets = [
        result.min_speedup and f"{result.min_speedup:.2g}x",
        result.max_seconds and _format_seconds(result.max_seconds),
        result.max_peak_mb and f"{result.max_peak_mb:.0f} MB",
    ]
    return (
        result.description,
        "usual" if scale == 1 else "large",
        _format_seconds(result.seconds),
        f"{result.peer}: {_format_seconds(result.peer_seconds)}" if result.peer_seconds else "",
        f"{result.speedup:.2f}x" if result.speedup else "",
        ", ".join(filter(None, targets)),
        {True: "yes", False: "**no**", None: ""}[result.meets_targets],
        f"{result.peak_mb:,.0f} MB" if result.peak_mb else "",
        f"{database_mb:,.0f} MB",
        result.note,
    )


def _format_seconds(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.2f} s"


def _print_row(cells: tuple[str, ...]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


main()
