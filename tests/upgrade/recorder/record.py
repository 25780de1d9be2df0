"""Regenerate tests/upgrade/data. This directory runs against release 0.1.0, not the current code.

It imports that release's modules and test helpers, so renames in the current code do not apply to it.
Use Postgres 15: pg_restore cannot read a backup from a newer major version.

    git worktree add ../gridex-0.1.0 ff31928
    python3.14 -m venv ../gridex-0.1.0/.venv
    ../gridex-0.1.0/.venv/bin/pip install -r ../gridex-0.1.0/requirements.txt time-machine
    PYTHONPATH=../gridex-0.1.0 ../gridex-0.1.0/.venv/bin/python tests/upgrade/recorder/record.py
"""

import io
import json
import lzma
import os
from contextlib import chdir
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import django
import time_machine

from gridex_site.stack.servers import Postgres
from tests.services import scratch_folder

DATA_DIRECTORY = Path(__file__).resolve().parents[1] / "data"
# A half-hour UTC offset, and a 25-hour day (April 5) among the pruned days.
TIME_ZONE = "Australia/Adelaide"
NOW = int(datetime(2026, 4, 22, 14, 20, 30, tzinfo=ZoneInfo(TIME_ZONE)).timestamp())
ALL_TIME = "since=2005-12-01&until=2026-05-01"
TRACE_PERIOD = "since=2005-12-31&until=2006-01-06"
PRUNED_PERIOD = "since=2026-04-04T07:10&until=2026-04-06T19:40"
PRUNING_BOUNDARY_PERIOD = "since=2026-04-07&until=2026-04-10"


def run_command(*arguments):
    from django.core.management import call_command

    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def list_urls():
    from dashboard.charts.catalog import CHARTS
    from exerciser.models.sites import Site

    periods = ["range=day", "range=week", "range=month", "range=year", "since=90m"]
    periods += [PRUNED_PERIOD, PRUNING_BOUNDARY_PERIOD, ALL_TIME]
    urls = ["/api/v1/sites", "/api/v1/where", "/api/v1/where?cpus=4&memory_gb=8&gpus=1", "/metrics"]
    urls += [f"/availability.csv?month=2026-{month}" for month in ("03", "04")]
    for query in [*periods, TRACE_PERIOD, "site=beta", "category=Production"]:
        urls += [f"/api/v1/report?{query}", f"/report.csv?{query}"]
    queries = {slug: [""] for slug in Site.objects.values_list("slug", flat=True)}
    queries["alpha"] += periods
    queries["maui"] += [TRACE_PERIOD]
    for slug in ("gamma", "dumped", "simulated-001"):
        queries[slug] += ["range=month", PRUNED_PERIOD]
    for slug, site_queries in queries.items():
        for query in site_queries:
            urls += [f"/api/v1/sites/{slug}/capacity?{query}", f"/sites/{slug}/projects.csv?{query}"]
    for slug, query in (("alpha", "range=month"), ("east", "")):
        urls += [f"/sites/{slug}/charts/{chart}.csv?{query}" for chart in CHARTS]
    return urls


def fetch_responses(client, urls):
    responses = {url: client.get(url) for url in urls}
    return {url: {"status": r.status_code, "text": r.text} for url, r in responses.items()}


def record_ingest(client, name, options, slugs):
    """Return the URLs that the ingest affects, with their responses after an undo."""
    from django.db import transaction

    from exerciser.models.ingests import Ingest

    period = TRACE_PERIOD if name.startswith("trace") or name == "showq.txt" else "range=month"
    urls = [f"/api/v1/report?{ALL_TIME}", f"/api/v1/report?{PRUNED_PERIOD}"]
    urls += [f"/api/v1/sites/{slug}/capacity?{period}" for slug in slugs]
    ingest_id = Ingest.objects.get(name=name).pk
    before_undo = fetch_responses(client, urls)
    assert all(response["status"] == 200 for response in before_undo.values()), f"{name}: bad URL in {urls}"
    with transaction.atomic():
        run_command("ingests", "undo", str(ingest_id))
        after_undo = fetch_responses(client, urls)
        transaction.set_rollback(True)
    assert after_undo != before_undo, f"undoing {name} changes none of {urls}"
    return {"id": ingest_id, "options": options, "before_undo": before_undo, "after_undo": after_undo}


def record_release(clock):
    import live_data
    from django.contrib.auth.models import User
    from django.test import Client
    from input_files import generate_input_files

    from exerciser.models.jobs import Job
    from exerciser.models.sites import Site

    run_command("migrate")
    live_data.create_configuration(NOW)
    live_data.record_history(clock, NOW)
    input_files = generate_input_files(NOW)
    (DATA_DIRECTORY / "inputs").mkdir(parents=True, exist_ok=True)
    # Ingests store the path as given, so it must be relative.
    with chdir(DATA_DIRECTORY / "inputs"):
        for name, (text, options, _) in input_files.items():
            Path(name).write_text(text)
            print(run_command("ingest", name, *options), end="")
    live_data.record_current_state(NOW)
    run_command("backup", str(DATA_DIRECTORY / "database.dump"))

    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.get(username="admin"))
    jobs = Job.objects.order_by("site_id", "outcome", "-pk").distinct("site_id", "outcome")
    recording = {
        "time": NOW,
        "time_zone": TIME_ZONE,
        "password": live_data.PASSWORD,
        "site_ids": dict(Site.objects.values_list("slug", "pk")),
        "job_urls": {f"{j.site.slug} {j.outcome}": f"/sites/{j.site.slug}/jobs/{j.pk}/" for j in jobs},
        "site_export": run_command("sites", "export"),
        "responses": fetch_responses(client, list_urls()),
        "ingests": {name: record_ingest(client, name, *rest) for name, (_, *rest) in input_files.items()},
    }
    failed_urls = [url for url, response in recording["responses"].items() if response["status"] != 200]
    assert not failed_urls, f"status is not 200 for {failed_urls}"
    (DATA_DIRECTORY / "recording.json.xz").write_bytes(lzma.compress(json.dumps(recording).encode()))


def main():
    with scratch_folder() as directory:
        postgres = Postgres(directory)
        postgres.service.command = [*postgres.service.command, "--fsync=off"]
        os.environ.update(
            DJANGO_SETTINGS_MODULE="gridex_site.settings", DATABASE_URL=postgres.url,
            GRIDEX_HOME=str(directory), GRIDEX_TIME_ZONE=TIME_ZONE, CONDOR_CONFIG=os.devnull,
        )  # fmt: skip
        django.setup()
        with postgres.service.running(), time_machine.travel(NOW - 26 * 86400, tick=False) as clock:
            record_release(clock)


if __name__ == "__main__":
    main()
