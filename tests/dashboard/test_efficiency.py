"""Consumed, efficiency and lost capacity on the site page and in its downloads."""

import csv

import numpy as np
import pytest

from exerciser.capacity.storage.series import recompute_rollups
from exerciser.core.periods import DAY, Period
from exerciser.models.capacity import CapacitySeries, Sample
from tests.dashboard.seeding import extract_page_figures, extract_page_text
from tests.exerciser.capacity.support import (
    START_TIMESTAMP,
    build_claimed_attributes,
    build_glidein_ads,
    record_dump_ads,
)

pytestmark = pytest.mark.django_db
QUERY = "?since=2025-03-03T00:00Z&until=2025-03-03T02:00Z"


def record_job(**usage):
    job = build_claimed_attributes(4, 8, gpus=1, ProjectName="p", **usage)
    record_dump_ads(build_glidein_ads("ep", gpus=2, jobs=[job]))


def test_page_and_downloads_agree(client):
    record_job(CPUsUsage=3, MemoryUsage=2048)
    page = client.get(f"/sites/a/{QUERY}")
    text = extract_page_text(page)
    assert "CPU-hours consumed 6.00 75% efficiency GPU-hours contributed 2.00" in text
    assert (
        "p 8.00 50.0% 4.0 4 2.00 16.00 75% 25% Total contributed 8.00 50.0% 4.0 4 2.00 16.00 75% 25%" in text
    )
    assert "Claimed and idle 2.00 12.5%" in text
    assert "Unclaimed 8.00 50.0%" in text
    assert "not recorded by project" not in text
    consumed = extract_page_figures(page)["figures"]["cpus"]["lines"][-1]
    assert (consumed["label"], set(consumed["values"])) == ("Consumed (measured)", {3})
    [project], [totals] = (
        csv.DictReader(client.get(f"/sites/a/{name}.csv{QUERY}").text.splitlines())
        for name in ("projects", "totals")
    )
    assert [float(project[key]) for key in ("GPU-hours", "Memory GB-hours", "CPU efficiency (%)")] == [
        2,
        16,
        75,
    ]
    assert [float(totals[key]) for key in ("GPU-hours allocated", "CPU-hours: Claimed and idle")] == [4, 2]


def test_unknown_values_are_not_shown_as_zero(client):
    record_job()
    Sample.objects.update(project_amounts=np.array([4], ">f8").tobytes())
    recompute_rollups(CapacitySeries.objects.get(), Period(START_TIMESTAMP, START_TIMESTAMP + DAY))
    text = extract_page_text(client.get(f"/sites/a/{QUERY}"))
    assert "p 8.00 50.0% 4.0 4 \N{EN DASH} \N{EN DASH} Total" in text
    assert "not recorded by project" in text
    assert "Claimed, not measured 8.00 50.0%" in text
    assert "CPU-hours consumed" not in text
