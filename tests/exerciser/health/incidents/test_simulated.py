"""Detection of the planted incidents among the background failures of simulated sites."""

import time
from collections import Counter
from statistics import mode

import numpy as np
import pytest

from exerciser.core.periods import DAY, QUARTER_HOUR, Period, floor_timestamp
from exerciser.health.incidents.correlation import Factor, SitePopulation
from exerciser.health.incidents.detection import detect_incidents
from exerciser.health.incidents.episodes import StateRow, find_error_episodes, find_state_episodes
from exerciser.health.incidents.tracking import assign_episodes_to_incidents
from exerciser.jobs.accounting import OUTAGE_MESSAGE
from exerciser.jobs.rollups.storage import compute_text_digest
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.incidents import Incident
from exerciser.models.simulations import Simulation
from exerciser.simulation.generator import simulate_sites
from exerciser.simulation.incidents import (
    EXPIRED_CREDENTIAL,
    INSTITUTION_COUNT,
    INSTITUTION_OUTAGE,
    WIDESPREAD_ERROR,
)
from exerciser.simulation.site import SimulatedSite

NOW = 1_750_000_000 // DAY * DAY
HISTORY = Period(NOW - 17 * DAY, NOW)
NUMBERS = range(1, 201)


def generate_episodes(seed, number):
    simulation = Simulation(site_id=number, number=number, seed=seed, interval=QUARTER_HOUR, created_at=NOW)
    site = SimulatedSite(simulation, HISTORY, np.arange(1, 50))
    rows = [
        StateRow(row.state, row.cause, row.evidence, row.since, row.until)
        for row in site.generate_state_changes()
    ]
    yield from find_state_episodes(number, [row for row in rows if row.state in ("Failing", "Unknown")])
    for message, jobs in site.generate_test_jobs(HISTORY.since):
        counts = Counter(map(floor_timestamp, jobs["end"][jobs["failed"]].tolist()))
        if message != OUTAGE_MESSAGE:
            yield from find_error_episodes(
                number, compute_text_digest(message), list(counts), list(counts.values()), HISTORY.since
            )


def detect_cross_site_incidents(seed):
    factors = {
        number: [
            Factor("institution", *[str(number % INSTITUTION_COUNT)] * 2),
            Factor("credential", *[str(EXPIRED_CREDENTIAL.affects_site(number))] * 2),
        ]
        for number in NUMBERS
    }
    episodes = [episode for number in NUMBERS for episode in generate_episodes(seed, number)]
    incidents = assign_episodes_to_incidents(
        [], episodes, SitePopulation(factors, HISTORY.since), HISTORY.since, HISTORY
    )
    return sorted((item for item in incidents if len(item.intervals) > 1), key=lambda item: item.period.since)


@pytest.mark.parametrize("seed", range(1, 6))
def test_only_planted_incidents_are_found_at_200_sites(seed):
    """The first 14 days have only background failures."""
    error, outage, credential = detect_cross_site_incidents(seed)
    for tracked, planted in (
        (error, WIDESPREAD_ERROR),
        (outage, INSTITUTION_OUTAGE),
        (credential, EXPIRED_CREDENTIAL),
    ):
        expected_sites = set(filter(planted.affects_site, NUMBERS))
        # A background failure can coincide with a planted one.
        assert len(expected_sites ^ tracked.intervals.keys()) <= max(1, len(expected_sites) // 10)
        assert (
            mode(interval.since for interval in tracked.intervals.values()) == planted.get_period(NOW).since
        )
    assert [item.incident.kind for item in (error, outage, credential)] == ["error", "failing", "system"]
    assert list(error.incident.common_factors) == ["start_time"]
    assert abs(error.period.seconds - WIDESPREAD_ERROR.get_period(NOW).seconds) <= 4 * QUARTER_HOUR
    assert outage.incident.common_factors == {"institution": "1"}
    assert credential.incident.common_factors == {"credential": "True"}


@pytest.mark.django_db
def test_sandbox_history_has_labelled_incidents_with_stable_ids(client, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    AlertTarget.objects.create(address="json://127.0.0.1:1")
    simulate_sites(3, 10)
    incidents = client.get("/api/v1/incidents").json()["incidents"]
    assert [(item["title"], item["origin"]) for item in incidents if len(item["sites"]) > 1] == [
        ("gridex could not test 2 sites", "gridex"),
        ("“Transfer output files failure: (errno 28) No space left on device” at 3 sites", "unknown"),
    ]
    assert all(item["simulated"] for item in incidents)
    stored = list(Incident.objects.order_by("pk").values())
    for _ in range(2):
        detect_incidents()
        assert list(Incident.objects.order_by("pk").values()) == stored
    assert not Alert.objects.exists()
