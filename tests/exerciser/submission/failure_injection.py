"""Failure injectors. Each takes `(services, random)` and returns with all services running or restarting."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import psycopg

from tests.exerciser.ingest.samples import EVENT_LOG
from tests.services import find_daemon_process, wait_until

JOB_LEASE_SECONDS = 20  # JOB_DEFAULT_LEASE_DURATION in pool.conf
DELETE_SITE_SCRIPT = """
from django.contrib.auth.models import User
from django.test import Client
from exerciser.models.sites import Site

client = Client(HTTP_HOST="localhost")
client.force_login(User.objects.create_superuser("{name}"))
site = Site.objects.get(name="{name}")
assert client.post(f"/admin/exerciser/site/{{site.pk}}/delete/", {{"post": "yes"}}).status_code == 302
"""


def kill_worker_during_submit(services, random):
    """Kill a worker within 20 ms of its creating a job directory, which directly precedes the submit."""
    jobs_directory = services.access_point_directory / "jobs"
    for _ in range(50):
        worker_processes = {index: worker.find_processes() for index, worker in enumerate(services.workers)}
        initial_directories, deadline = set(jobs_directory.iterdir()), time.monotonic() + 120
        while set(jobs_directory.iterdir()) <= initial_directories:
            assert time.monotonic() < deadline, "no job directory was created in 120 seconds"
            time.sleep(0.001)
        time.sleep(random.uniform(0, 0.02))
        if _kill_lock_holder(services, worker_processes):
            return
    raise AssertionError("no worker held the workspace lock in 50 attempts")


def kill_worker_during_ingest(services, random):
    """Kill a worker after it has inserted events and before it saves its LogPosition."""
    blocked_lock_sql = (
        "SELECT 1 FROM pg_locks WHERE relation = 'exerciser_logposition'::regclass AND NOT granted"
    )
    with psycopg.connect(services.postgres.url) as database:
        database.execute("LOCK TABLE exerciser_logposition IN EXCLUSIVE MODE")
        wait_until(
            lambda: database.execute(blocked_lock_sql).fetchone(), description="a worker to ingest events"
        )
        worker_processes = {index: worker.find_processes() for index, worker in enumerate(services.workers)}
        assert _kill_lock_holder(services, worker_processes)


def kill_redis(services, random):
    _kill_and_restart_service(services.redis.service, random)


def kill_postgres(services, random):
    _kill_and_restart_service(services.postgres.service, random)


def kill_schedd(services, random):
    """Kill the schedd, which condor_master then restarts."""
    wait_until(lambda: find_daemon_process(services.grid, "schedd")).kill()


def expire_leases(services, random):
    """Kill the schedd and its shadows while a job runs, and delay the restart past the job's lease."""
    schedd = wait_until(lambda: find_daemon_process(services.grid, "schedd"))
    master = schedd.parent()
    master.suspend()
    try:
        shadows = _wait_for_shadows(services)
        _signal_processes([schedd, *shadows], psutil.Process.kill)
        time.sleep(JOB_LEASE_SECONDS + 1)
    finally:
        master.resume()


def kill_shadows(services, random):
    _signal_processes(_wait_for_shadows(services), psutil.Process.kill)


def change_sites_during_ingest(services, random):
    """Merge into a tested site, delete a site and undo an ingest, while another ingest cannot commit."""
    merged_name, deleted_name = (f"{name}-{random.getrandbits(32)}" for name in ("merged", "deleted"))
    paths = [services.grid.directory / name for name in (merged_name, deleted_name)]
    for path in paths:
        path.write_text(EVENT_LOG.replace("(001.", f"({random.getrandbits(24)}."))
    services.import_sites(
        *({"name": name, "resource": f"pool {name}", "simul": 0} for name in (merged_name, deleted_name))
    )
    services.run_gridex("ingest", paths[0], "--site", deleted_name)
    with ThreadPoolExecutor() as executor, psycopg.connect(services.postgres.url) as database:

        def fetch_scalar(sql):
            return database.execute(sql).fetchone()[0]

        def wait_for_blocked_commands():
            sql = "SELECT count(*) FROM pg_locks WHERE NOT granted"
            wait_until(lambda: fetch_scalar(sql) >= len(futures) or any(future.done() for future in futures))

        database.execute("LOCK TABLE exerciser_ingestsite IN SHARE MODE")
        futures = [executor.submit(services.run_gridex, "ingest", paths[1], "--site", merged_name)]
        wait_for_blocked_commands()
        futures += [
            executor.submit(services.run_gridex, *arguments)
            for arguments in (
                ["sites", "merge", merged_name, "pool"],
                ["shell", "-c", DELETE_SITE_SCRIPT.format(name=deleted_name)],
                ["ingests", "undo", str(fetch_scalar("SELECT max(id) FROM exerciser_ingest"))],
            )
        ]
        wait_for_blocked_commands()
        done_sql = """SELECT count(*) FROM exerciser_job JOIN exerciser_site site ON site.id = site_id
                      WHERE name = 'pool' AND outcome = 'done'"""
        done_count = fetch_scalar(done_sql)
        wait_until(lambda: fetch_scalar(done_sql) > done_count, description="a job to end during the ingest")
        database.commit()
        for future in futures:
            future.result()
        names_sql = f"SELECT count(*) FROM exerciser_site WHERE name IN ('{merged_name}', '{deleted_name}')"
        assert fetch_scalar(names_sql) == 0


def rotate_log(services, random):
    log_path, rotated_path = _get_log_rotation_paths(services, random)
    if random.random() < 0.5:
        log_path.rename(rotated_path)
    else:
        shutil.copy(log_path, rotated_path)
        os.truncate(log_path, 0)


def truncate_log(services, random):
    """Suspend the workers until a job terminates, then truncate the log so that unread events are lost."""
    processes = set().union(*(worker.find_processes() for worker in services.workers))
    _signal_processes(processes, psutil.Process.suspend)
    try:
        log_path, _ = _get_log_rotation_paths(services, random)
        initial_size, deadline = log_path.stat().st_size, time.monotonic() + 5
        while b"Job terminated" not in log_path.read_bytes()[initial_size:] and time.monotonic() < deadline:
            time.sleep(0.1)
        os.truncate(log_path, random.choice([0, random.randint(0, initial_size)]))
    finally:
        _signal_processes(processes, psutil.Process.resume)


FAILURE_INJECTORS = [
    kill_worker_during_submit,
    kill_worker_during_ingest,
    kill_redis,
    kill_postgres,
    kill_schedd,
    expire_leases,
    kill_shadows,
    change_sites_during_ingest,
    rotate_log,
    truncate_log,
]


def _wait_for_shadows(services):
    def find_shadows():
        with suppress(psutil.NoSuchProcess):
            schedd = find_daemon_process(services.grid, "schedd")
            return schedd and [child for child in schedd.children() if child.name() == "condor_shadow"]

    return wait_until(find_shadows, description="a job to run")


def _get_log_rotation_paths(services, random):
    log_path = max((services.access_point_directory / "logs").glob("*.log"))
    return log_path, log_path.with_name(f"{log_path.name}.{random.getrandbits(32)}")


def _kill_and_restart_service(service, random):
    service.kill()
    time.sleep(random.uniform(0, 1))
    service.start()
    service.wait_until_ready()


def _kill_lock_holder(services, worker_processes):
    """Kill and restart the worker that holds the workspace lock. Return whether any worker held it."""
    all_processes = set().union(*worker_processes.values())
    _signal_processes(all_processes, psutil.Process.suspend)
    lock_path = str(services.access_point_directory / "lock")
    holder_indexes = [
        index
        for index, processes in worker_processes.items()
        if any(lock_path in _list_open_files(process) for process in processes)
    ]
    for index in holder_indexes:
        services.workers[index].kill()
        services.workers[index].start()
    _signal_processes(all_processes, psutil.Process.resume)
    return bool(holder_indexes)


def _list_open_files(process):
    with suppress(psutil.NoSuchProcess):
        return [file.path for file in process.open_files()]
    return []


def _signal_processes(processes, send_signal):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            send_signal(process)
