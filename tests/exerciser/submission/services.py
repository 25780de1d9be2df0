"""The submission loop as deployed: Postgres, Redis, beat, workers and HTCondor in separate processes."""

import csv
import fcntl
import json
from contextlib import ExitStack, contextmanager, suppress

import htcondor2

from gridex_site.sandbox.pool import define_schedd, define_startd
from gridex_site.stack.process import ManagedService
from gridex_site.stack.programs import GRIDEX_COMMAND, run_subprocess
from gridex_site.stack.servers import PostgresServer, RedisServer
from tests.exerciser.submission import driver
from tests.services import run_private_grid, wait_until

TEST_JOB_CONSTRAINT = "GridexTestId isnt undefined"


class SubmissionServices:
    def __init__(self, grid, worker_count):
        self.grid = grid
        self.postgres, self.redis = PostgresServer(grid.directory), RedisServer(grid.directory)
        self.access_point_directory = grid.jobs_directory / "default"
        self.environ = {
            "GRIDEX_HOME": str(grid.directory),
            "DATABASE_URL": self.postgres.url,
            "REDIS_URL": self.redis.url,
            **grid.environ,
        }
        self.beat = self.create_service("beat", "beat")
        self.workers = [self.create_service(f"worker-{index}", "worker") for index in range(worker_count)]

    def create_service(self, name, *arguments):
        return ManagedService(
            name, [*GRIDEX_COMMAND, *arguments], self.grid.directory / "logs" / f"{name}.log", self.environ
        )

    def run_gridex(self, *arguments):
        return run_subprocess("run gridex", [*GRIDEX_COMMAND, *arguments], self.environ)

    def add_probe(self, name, body):
        (self.grid.directory / "probes").mkdir(exist_ok=True)
        (self.grid.directory / "probes" / name).write_text(f"#!/bin/sh\n{body}\n")
        return name

    def import_sites(self, *sites):
        path = self.grid.directory / "sites.csv"
        with path.open("w") as file:
            writer = csv.DictWriter(file, list({key: None for site in sites for key in site}))
            writer.writeheader()
            writer.writerows(sites)
        self.run_gridex("sites", "import", path)

    def fetch_report(self):
        return json.loads(self.run_gridex("report", "--format", "json"))

    def query_queue(self):
        return retry_schedd_query(lambda: driver.connect_to_schedd().query(TEST_JOB_CONSTRAINT))

    def query_history(self):
        """Return one ad per test job. A killed schedd can write a job to its history twice."""
        history = retry_schedd_query(lambda: driver.connect_to_schedd().history(TEST_JOB_CONSTRAINT))
        return list({ad["GlobalJobId"]: ad for ad in history}.values())

    def drain_queue(self, *sites):
        """Stop resubmission at `sites`, and wait until all queued jobs have ended and been recorded."""
        self.import_sites(*({**site, "rest": 86400} for site in sites))
        # A tick that began before the import may still submit.
        for path in self.grid.jobs_directory.glob("*/lock"):
            with path.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
        wait_until(
            lambda: not self.query_queue() and not self._list_job_directories(), 300, "the queue to drain"
        )

    def _list_job_directories(self):
        return list(self.grid.jobs_directory.glob("*/jobs/*"))


@contextmanager
def run_submission_services(worker_count):
    """Start the services, the schedds `ce` and `east`, and one EP for each of the sites A and B."""
    daemons = [
        define_schedd("ce"),
        define_schedd("east"),
        *(define_startd(f"ep-{name}", name) for name in "AB"),
    ]
    with run_private_grid(daemons) as grid, ExitStack() as stack:
        services = SubmissionServices(grid, worker_count)
        stack.enter_context(services.postgres.service.run_in_background())
        stack.enter_context(services.redis.service.run_in_background())
        services.run_gridex("migrate")
        for service in (services.beat, *services.workers):
            service.start()
            stack.callback(service.kill)
        yield services


def retry_schedd_query(query):
    """Retry `query`, since a restarted schedd rejects the first query that uses an old security session."""

    def try_query():
        with suppress(htcondor2.HTCondorException):
            return [query()]

    return wait_until(try_query, description="the schedd to respond")[0]


def count_max_concurrent_jobs(history):
    """Return the peak number of queued jobs. At equal timestamps, ends sort before submissions."""
    deltas = sorted(
        [*((ad["QDate"], 1) for ad in history), *((ad["EnteredCurrentStatus"], -1) for ad in history)]
    )
    max_count = queued_count = 0
    for _, delta in deltas:
        queued_count += delta
        max_count = max(max_count, queued_count)
    return max_count


def filter_successful_jobs(history):
    return [ad for ad in history if ad["JobStatus"] == driver.COMPLETED and ad.get("ExitCode") == 0]
