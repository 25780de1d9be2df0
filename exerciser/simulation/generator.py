"""Create sites with simulated history, for demonstrations and benchmarks, and keep them current."""

import numpy as np
from django.db import transaction
from django.db.models import F

from exerciser.capacity.aggregation import SiteMeasurement
from exerciser.capacity.storage.series import lock_series_kind
from exerciser.capacity.storage.writer import SampleContext, record_measurements, record_sample_history
from exerciser.core.arrays import IntArray
from exerciser.core.errors import GridexError
from exerciser.core.periods import DAY, MINUTE, QUARTER_HOUR, Period, floor_timestamp, get_current_timestamp
from exerciser.health.incidents.detection import update_incidents
from exerciser.jobs.rollups.bulk import record_trace_jobs
from exerciser.models.capacity import CapacitySeries, Project
from exerciser.models.health import StateChange
from exerciser.models.simulations import Simulation
from exerciser.models.sites import Site
from exerciser.simulation.incidents import EXPIRED_CREDENTIAL, EXPIRED_CREDENTIAL_FILE, INSTITUTION_COUNT
from exerciser.simulation.site import SimulatedSite
from exerciser.sites.institutions import get_or_create_institution
from exerciser.sites.projects import get_or_create_project_ids
from exerciser.sites.resolver import SiteResolver, get_or_create_category

MAX_SITES = 10_000
MAX_DAYS = 3660
MAX_SEED = 2**63 - 1
MAX_BACKFILL_SAMPLES = 96
INTERVALS = (MINUTE, 3 * MINUTE, 5 * MINUTE, QUARTER_HOUR)
PROJECT_COUNT = 250
_SCIENCE_FIELDS = (
    "physics",
    "genomics",
    "astronomy",
    "chemistry",
    "climate",
    "neuroscience",
    "materials",
    "economics",
)


def simulate_sites(
    site_count: int = 3, day_count: int = 35, seed: int = 1, interval: int = QUARTER_HOUR
) -> list[Site]:
    """Create and return the simulated sites that do not exist yet, in one transaction each."""
    if not (0 < site_count <= MAX_SITES and 0 < day_count <= MAX_DAYS and 0 <= seed <= MAX_SEED):
        raise GridexError(
            f"simulate 1 to {MAX_SITES:,} sites for 1 to {MAX_DAYS:,} days, with a seed from 0 to 2**63 - 1"
        )
    if interval not in INTERVALS:
        raise GridexError("simulated samples can be 1, 3, 5 or 15 minutes apart")
    resolver = SiteResolver()
    missing_numbers = [
        number
        for number in range(1, site_count + 1)
        if resolver.find_site_id(format_simulated_site_name(number)) is None
    ]
    project_ids = np.array(_create_projects() if missing_numbers else [])
    now = get_current_timestamp()
    period = Period(floor_timestamp(now - day_count * DAY), floor_timestamp(now, interval))
    fields = {"seed": seed, "interval": interval, "created_at": now, "last_sample_at": period.until}
    sites = [
        _create_simulated_site(Simulation(number=number, **fields), period, project_ids)
        for number in missing_numbers
    ]
    if sites:
        update_incidents(period.since, now, is_simulated=True)
    return sites


def extend_simulations() -> None:
    """Add the samples, jobs and health that are due. A site that was given a resource is left alone."""
    now = get_current_timestamp()
    due_simulations = Simulation.objects.filter(
        last_sample_at__lte=now - F("interval"), site__archived=False, site__resource=""
    )
    site_ids = list(due_simulations.values_list("pk", flat=True))
    project_ids = np.array(_create_projects() if site_ids else [])
    for site_id in site_ids:
        with transaction.atomic():
            # This lock also excludes merges, deletions and concurrent calls.
            lock_series_kind(CapacitySeries.Kind.LIVE)
            if simulation := due_simulations.filter(pk=site_id).first():
                _extend_simulation(simulation, now, project_ids)


def format_simulated_site_name(number: int) -> str:
    return f"simulated-{number:03}"


def _create_projects() -> list[int]:
    names = [
        f"simulated-{_SCIENCE_FIELDS[index % len(_SCIENCE_FIELDS)]}-{index + 1}"
        for index in range(PROJECT_COUNT)
    ]
    Project.objects.bulk_create(
        [
            Project(
                name=name,
                organization=_format_university_name(index),
                field_of_science=_SCIENCE_FIELDS[index % len(_SCIENCE_FIELDS)].capitalize(),
            )
            for index, name in enumerate(names)
        ],
        ignore_conflicts=True,
    )
    return get_or_create_project_ids(names)


def _format_university_name(index: int) -> str:
    return f"Simulated University {index % INSTITUTION_COUNT + 1}"


@transaction.atomic
def _create_simulated_site(simulation: Simulation, period: Period, project_ids: IntArray) -> Site:
    simulation.site = site = Site.objects.create(
        name=format_simulated_site_name(simulation.number),
        simulated=True,
        category=get_or_create_category("Simulated"),
        institution=get_or_create_institution(_format_university_name(simulation.number - 1)),
        description="This site does not exist. Its history was made up by gridex simulate.",
        credential_file=EXPIRED_CREDENTIAL_FILE if EXPIRED_CREDENTIAL.affects_site(simulation.number) else "",
    )
    simulation.save()
    simulated_site = SimulatedSite(simulation, period, project_ids)
    record_sample_history(site.pk, _format_source(site.pk), simulated_site.generate_samples())
    _record_jobs_and_health(site.pk, simulated_site, period.since)
    return site


def _extend_simulation(simulation: Simulation, now: int, project_ids: IntArray) -> None:
    """Continue the history up to `now`. Time before the last MAX_BACKFILL_SAMPLES samples remains a gap."""
    site_id, interval = simulation.pk, simulation.interval
    until = floor_timestamp(now, interval)
    previous_time = max(simulation.last_sample_at, until - MAX_BACKFILL_SAMPLES * interval)
    simulated_site = SimulatedSite(simulation, Period(previous_time + interval, until), project_ids)
    samples = simulated_site.generate_samples()
    for index, time in enumerate(samples.time.tolist()):
        measurement = SiteMeasurement(
            samples.metrics[index], samples.project_usage[samples.usage_sample_index == index]
        )
        record_measurements(SampleContext(_format_source(site_id), time, interval), {site_id: measurement})
    _record_jobs_and_health(site_id, simulated_site, previous_time)
    simulation.last_sample_at = until
    simulation.save(update_fields=["last_sample_at"])


def _format_source(site_id: int) -> str:
    return f"simulated {site_id}"


def _record_jobs_and_health(site_id: int, simulated_site: SimulatedSite, since: int) -> None:
    for message, jobs in simulated_site.generate_test_jobs(since):
        record_trace_jobs(None, site=np.full(len(jobs["submit"]), site_id), message=message, **jobs)
    first, *later_changes = simulated_site.generate_state_changes()
    adjacent_changes = StateChange.objects.filter(
        site=site_id, until=first.since, state=first.state, cause=first.cause
    )
    is_continued = adjacent_changes.update(until=first.until)
    StateChange.objects.bulk_create(later_changes if is_continued else [first, *later_changes])
