"""Creation of simulated sites."""

import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, HOUR, MINUTE, Period, get_current_timestamp
from exerciser.health.assessment import assess_site_health
from exerciser.health.current import load_current_health
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.capacity import Sample
from exerciser.models.health import StateChange
from exerciser.models.simulations import Simulation
from exerciser.reports.status_summary import build_status_summary
from exerciser.simulation.generator import extend_simulations, simulate_sites
from exerciser.simulation.site import SimulatedSite
from tests.dashboard.seeding import extract_page_text
from tests.exerciser.capacity.support import get_capacity_json, get_project_cpu_hours

pytestmark = pytest.mark.django_db


def test_simulated_site_is_labelled_and_has_consistent_totals():
    end = get_current_timestamp() // DAY * DAY
    site = simulate_sites(1, 20, interval=5 * MINUTE)[0]
    assert site.simulated
    data = get_capacity_json(site.name, end - 18 * DAY, end)
    projects = get_project_cpu_hours(data)
    del projects["Test jobs"]
    assert sum(projects.values()) == pytest.approx(data["totals"]["cpu_hours_contributed"])
    assert 0 < data["totals"]["utilisation"] < 100
    assert Sample.objects.filter(time__lt=end - 16 * DAY).count() == 0


START = 1_750_000_000 // DAY * DAY


@pytest.fixture
def set_clock(monkeypatch):
    def set_time(timestamp):
        monkeypatch.setattr(time, "time", lambda: timestamp)

    set_time(START)
    return set_time


@settings(max_examples=15)
@given(seed=st.integers(0, 99), split_index=st.integers(0, 2000))
def test_history_is_independent_of_split(seed, split_index):
    simulation = Simulation(site_id=1, number=3, seed=seed, interval=5 * MINUTE, created_at=START)
    split, end = START + split_index * simulation.interval, START + 7 * DAY

    def generate_history(first, last, previous):
        site = SimulatedSite(simulation, Period(first, last), np.arange(1, 50))
        jobs = [
            (int(end), message) for message, jobs in site.generate_test_jobs(previous) for end in jobs["end"]
        ]
        samples = site.generate_samples()
        return np.nan_to_num(samples.metrics).tolist(), samples.project_usage.tolist(), sorted(jobs)

    parts = generate_history(START, split, START), generate_history(split + simulation.interval, end, split)
    assert tuple(first + second for first, second in zip(*parts, strict=True)) == generate_history(
        START, end, START
    )


def test_health_history_has_outages_that_match_capacity(client, set_clock):
    [site] = simulate_sites(1, 35)
    outage = StateChange.objects.filter(state="Failing").latest("since")
    assert get_capacity_json(site.name, outage.since, outage.until)["totals"]["cpu_hours_allocated"] == 0
    month = time.strftime("%Y-%m", time.gmtime(outage.since))
    [(_, uptime)] = client.get(f"/availability/?month={month}").context["table"].rows
    assert 0.5 < uptime.availability < 1
    assert "simulated-001 simulated" in extract_page_text(client.get(f"/availability/?month={month}"))


def test_extension_keeps_site_current_and_is_idempotent(client, set_clock):
    simulate_sites(1, 1)
    change_count = StateChange.objects.count()
    set_clock(START + 50 * MINUTE)
    assert "CPUs allocated now 0 " in extract_page_text(client.get("/sites/"))
    for _ in range(2):
        extend_simulations()
    text = extract_page_text(client.get("/sites/"))
    assert "CPUs allocated now 0 " not in text and "Good 1 " in text
    assert build_status_summary(Period(START, START + HOUR))[0].submitted == 3
    assert Sample.objects.filter(time__gt=START).count() == 3
    assert StateChange.objects.count() == change_count


def test_simulated_outage_is_failing_and_sends_no_alert(set_clock, settings, monkeypatch):
    settings.GRIDEX_ALERT_GRACE = 0
    monkeypatch.setattr("exerciser.simulation.generator.MAX_BACKFILL_SAMPLES", 2)
    AlertTarget.objects.create(address="json://127.0.0.1:1")
    [site] = simulate_sites(1, 1)
    future = SimulatedSite(Simulation.objects.get(), Period(START, START + 30 * DAY), np.arange(1, 50))
    outage = next(change for change in future.generate_state_changes() if change.state == "Failing")
    set_clock(outage.since + MINUTE)
    extend_simulations()
    assess_site_health()
    assert load_current_health([site])[site.pk].state == "Failing"
    assert not Alert.objects.exists()
    set_clock(outage.since + HOUR)
    assert load_current_health([site])[site.pk].state == "Unknown"


def test_existing_sites_are_skipped():
    simulate_sites(1, 1)
    assert [site.name for site in simulate_sites(2, 1)] == ["simulated-002"]


def test_too_many_sites_are_rejected():
    with pytest.raises(GridexError, match="10,000 sites"):
        simulate_sites(10_001)
