"""Several small logs in one `gridex ingest`."""

import os
import random

import pytest

from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, Period
from exerciser.formats.eventlog import batches
from exerciser.ingest import log_batches
from exerciser.ingest.undo import undo_ingest
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from exerciser.sites.installation import get_installation_id
from exerciser.sites.resolver import SiteResolver
from tests.exerciser.ingest.eventlog.random_logs import generate_log_events, split_into_files
from tests.exerciser.ingest.samples import run_management_command
from tests.exerciser.jobs.logs import (
    START_TIMESTAMP,
    format_event,
    format_job_events,
    get_counts_by_site,
    get_error_counts,
    get_total_counts,
    rollback_transaction,
)

pytestmark = pytest.mark.django_db


def write_logs(directory, logs):
    for index, log in enumerate(logs):
        (path := directory / f"{index:03}.log").write_text(log)
        os.utime(path, (START_TIMESTAMP, START_TIMESTAMP))


def record_ingest_outcome(directory):
    with rollback_transaction():
        result = run_management_command("ingest", directory)
        output = [line.partition("(ingest ")[0] for line in result.stdout.splitlines()]
        ingests = list(Ingest.objects.values_list("name", "contents", "fingerprint"))
        output.append(get_counts_by_site(Period(START_TIMESTAMP - 151 * DAY, START_TIMESTAMP)))
        return result.exit_status, output, result.stderr, ingests, get_counts_by_site(), get_error_counts()


def test_batch_equals_separate_ingests(tmp_path, monkeypatch):
    logs = [format_job_events(f"submit ad=S{job % 3} start exit={job % 2}", job) for job in range(1, 9)]
    test_job_note = f"\n    gridex {get_installation_id()} site 1 test t1"
    logs[4:4] = [
        logs[0],
        format_job_events("submit down grid hold", 20).replace("\n", "\r\n"),
        format_event("submit", "05/31 10:00:00", 21),
        format_job_events("submit start exit", 22)[:-9],
        format_job_events("submit start exit", 23).replace("\n...", "", 1),
        format_event("submit", 0, 24) + "damaged\n...\n" * 3,
        format_event("submit", 0, 25, test_job_note) + format_event("exit", 5, 25),
        format_job_events("submit size", 26),
    ]
    logs += [
        format_event("submit", f"{first} 10:00:00", job) + format_event("exit", f"{last} 11:00:00", job)
        for job, (first, last) in enumerate(
            [
                ("05/01", "05/02"),
                ("02/01", "02/01"),
                ("11/01", "11/01"),
                ("08/01", "08/02"),
                ("12/31", "01/01"),
            ],
            30,
        )
    ]
    write_logs(tmp_path, logs)
    monkeypatch.setattr(batches, "MIN_VECTORIZED_BYTES", 0)
    batch_outcome = record_ingest_outcome(tmp_path)
    monkeypatch.setattr(log_batches, "MAX_BATCH_LOG_COUNT", 1)
    assert batch_outcome == record_ingest_outcome(tmp_path)
    assert "009.log: 3 of its 4 records are invalid" in batch_outcome[2]


@pytest.mark.parametrize("seed", range(3))
def test_split_log_in_one_command_equals_clean_log(tmp_path, seed):
    rng = random.Random(seed)
    events = generate_log_events(rng)
    outcomes = []
    for logs in (["".join(events)], split_into_files(rng, events)):
        write_logs(tmp_path, logs)
        *_, counts, errors = record_ingest_outcome(tmp_path)
        outcomes.append(({site: row for site, row in counts.items() if any(row)}, errors))
    assert outcomes[0] == outcomes[1]


def test_query_count_is_constant_and_each_log_is_undoable(tmp_path, django_assert_max_num_queries):
    write_logs(
        tmp_path, [format_job_events(f"submit grid=ce{job}.org start exit", job) for job in range(100)]
    )
    with django_assert_max_num_queries(40):
        run_management_command("ingest", tmp_path)
    assert undo_ingest(Ingest.objects.get(name__endswith="007.log")) == 1
    assert (get_total_counts(), Site.objects.count()) == ((99, 99, 99, 0, 990), 99)


def test_log_that_cannot_be_stored_does_not_affect_its_batch(tmp_path, monkeypatch):
    get_site_ids = SiteResolver.get_or_create_site_ids

    def reject_site(self, names):
        if "BAD" in names:
            raise GridexError("invalid site")
        return get_site_ids(self, names)

    monkeypatch.setattr(SiteResolver, "get_or_create_site_ids", reject_site)
    write_logs(
        tmp_path, [format_job_events(f"submit ad={site}", job) for job, site in enumerate(["A", "BAD", "C"])]
    )
    assert "001.log: invalid site" in run_management_command("ingest", tmp_path).stderr
    assert list(get_counts_by_site()) == ["A", "C"]


def test_empty_file_in_directory_is_not_a_failure(tmp_path):
    write_logs(tmp_path, ["", format_job_events("submit"), "\n"])
    assert (run_management_command("ingest", tmp_path).exit_status, get_total_counts()[0]) == (0, 1)
    assert run_management_command("ingest", tmp_path / "000.log").exit_status == 1
