"""Seed unsafe markup and private values into every field that sites, jobs, slots and files supply."""

import io
from datetime import UTC, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

from django.utils import timezone

from exerciser import heartbeats
from exerciser.core.periods import get_current_timestamp
from exerciser.formats.eventlog import parse_event_chunk
from exerciser.formats.streams.archives import SourceFile
from exerciser.health.assessment import assess_site_health
from exerciser.health.incidents.detection import detect_incidents
from exerciser.ingest.pipeline import ingest_source
from exerciser.ingest.types import IngestOptions
from exerciser.jobs.error_messages import normalize_error_message
from exerciser.jobs.live.checks import CheckOutcome, record_check_outcomes
from exerciser.jobs.live.recorder import ProbeResult, record_live_events
from exerciser.models.access_points import SiteQueue
from exerciser.models.alerts import AlertTarget
from exerciser.models.capacity import Project
from exerciser.models.checks import Check, CheckStatus
from exerciser.models.health import Downtime
from exerciser.models.jobs import Job
from exerciser.models.load_tests import LoadTest, LoadTestStep
from exerciser.models.pools import Pool
from exerciser.models.site_history import SiteChange
from exerciser.models.sites import Site
from exerciser.registry.history import Author, update_sites
from exerciser.registry.topology.sync import sync_topology
from exerciser.sites.installation import get_default_access_point, get_installation_id
from exerciser.sites.institutions import get_or_create_institution
from exerciser.sites.resolver import get_or_create_category
from exerciser.submission.load_tests.results import compute_step_results
from tests.exerciser.jobs.logs import START_TIMESTAMP, format_event
from tests.exerciser.registry.topology_data import SyntheticRegistry

UNSAFE_MARKUP = "=1+1<marquee onstart=x()></script>'"
TERMINAL_ESCAPE = "\x1b]0;title\x07"

# Each value contains "private", which tests search for to detect leaks.
PRIVATE_USER = "privateuser"
PRIVATE_PATH = "/home/privatehome/job.dat"
PRIVATE_TOKEN = "eyJhbGciOiJprivate1.eyJzdWIiOiJprivate2In0.c2lnbmF0dXJlprivate3"
PRIVATE_CERTIFICATE_SUBJECT = "/DC=org/DC=example/CN=Private Person"
PRIVATE_OUTPUT = "private output"
CREDENTIAL_FILE = "/etc/privatetokens/ce.tkn"
ALERT_ADDRESS = "json://robot:privatepassword@127.0.0.1:9/privatehook"

UNSAFE_HOLD_REASON = (
    f"{UNSAFE_MARKUP} {TERMINAL_ESCAPE} cannot read {PRIVATE_PATH} as user {PRIVATE_USER} "
    f"with token {PRIVATE_TOKEN} for {PRIVATE_CERTIFICATE_SUBJECT}"
)


def seed_untrusted_data():
    """Return two tested sites, each with jobs, errors, check results, an incident, a dump and a downtime."""
    sites = [_create_tested_site(site_number) for site_number in (1, 2)]
    _ingest_sample_files()
    Project.objects.update(organization=UNSAFE_MARKUP)
    Pool.objects.create(
        name=UNSAFE_MARKUP,
        collector="127.0.0.1:9",
        last_attempt_at=get_current_timestamp(),
        error=UNSAFE_HOLD_REASON,
    )
    AlertTarget.objects.create(name=UNSAFE_MARKUP, address=ALERT_ADDRESS)
    downtime_start = timezone.now() + timedelta(days=1)
    for site in sites:
        Downtime.objects.create(
            site=site, start=downtime_start, end=downtime_start + timedelta(hours=1), reason=UNSAFE_MARKUP
        )
    for _ in range(2):
        _create_load_test(sites[0])
    heartbeats.record_heartbeat(heartbeats.get_loop_heartbeat_name("default"))
    _record_check_results(sites)
    _sync_registry()
    author = Author(SiteChange.AuthorKind.USER, "privateauthor")
    update_sites(Site.objects.filter(pk=sites[1].pk), author, account="privateaccount")
    assess_site_health()
    detect_incidents()
    return sites


def _record_check_results(sites):
    Check.objects.create(name="mount", script="builtin:cvmfs", arguments=PRIVATE_PATH).rules.create()
    outcome = CheckOutcome("mount", CheckStatus.CRITICAL, f"Mount failed: {UNSAFE_HOLD_REASON}")
    ended = get_current_timestamp() - 60
    record_check_outcomes([(Job(site=site, worker=UNSAFE_MARKUP, ended=ended), outcome) for site in sites])


def _sync_registry():
    registry = SyntheticRegistry()
    contacts = {"Security Contact": {"Primary": {"Name": "Private Contact"}}}
    registry.add_resource("ce1", ContactLists=contacts)
    registry.add_downtime(1, "ce1", Description=UNSAFE_MARKUP)
    registry.add_project("synced", UNSAFE_MARKUP, field=UNSAFE_MARKUP)
    registry.projects["synced"]["PIName"] = "Private Contact"
    with TemporaryDirectory(prefix="privatecheckout") as directory:
        sync_topology(registry.write_checkout(Path(directory)))


def _create_tested_site(site_number):
    site = Site.objects.create(
        name=f"{UNSAFE_MARKUP} {site_number}", description=UNSAFE_MARKUP,
        institution=get_or_create_institution(UNSAFE_MARKUP),
        category=get_or_create_category(UNSAFE_MARKUP),
        resource=f"ce{site_number}.example.org", simul=2, credential_file=CREDENTIAL_FILE,
    )  # fmt: skip
    access_point = get_default_access_point()
    SiteQueue.objects.create(
        site=site, access_point=access_point, held_count=1, hold_reason=UNSAFE_HOLD_REASON
    )
    log = ""
    for job_id, final_event in enumerate(
        ["exit=3", *2 * [f"hold={UNSAFE_HOLD_REASON} site{site_number}only"]], 10 * site_number
    ):
        tag = f"\n    gridex {get_installation_id()} site {site.pk} test t{job_id}"
        log += _format_job_log(job_id, final_event, tag)
    probe_result = ProbeResult(
        "", f"{PRIVATE_OUTPUT} site{site_number}only {UNSAFE_MARKUP} {TERMINAL_ESCAPE}", UNSAFE_MARKUP
    )
    record_live_events(access_point.pk, parse_event_chunk(log.encode(), UTC), lambda _: probe_result, ())
    _ingest_text(_format_pool_dump(site_number), site_name=site.name)
    return site


def _create_load_test(site):
    now, message = get_current_timestamp(), normalize_error_message(UNSAFE_HOLD_REASON)
    run = LoadTest.objects.create(
        site=site, kind="replay", step_targets=[1], step_seconds=5, job_seconds=1, max_queue_size=1,
        max_seconds=5, speedup=1, max_error_percent=10, trace_name=UNSAFE_MARKUP,
        created_at=now, started_at=now, ended_at=now, finished_at=now, verdict="stopped",
        private_reason=f"{PRIVATE_PATH} {UNSAFE_MARKUP}",
    )  # fmt: skip
    run.jobs.create(
        test_id=f"load-{run.pk}", cluster=run.pk, proc=0, submitted=now, cpus=1, duration=1, message=message,
        worker=UNSAFE_MARKUP, failures=[[now, message, UNSAFE_MARKUP]],
    )  # fmt: skip
    LoadTestStep.objects.bulk_create(compute_step_results(run))


def _format_job_log(job_id, final_event, submit_notes=""):
    start_offset = get_current_timestamp() - START_TIMESTAMP - 600
    return (
        format_event("submit", start_offset, job_id, submit_notes)
        + format_event(f"start={UNSAFE_MARKUP}", start_offset + 5, job_id)
        + format_event(final_event, start_offset + 9, job_id)
    )


def _format_pool_dump(site_number):
    return f"""MyType = "Machine"
Name = "slot1@wn{site_number}"
State = "Claimed"
Activity = "Busy"
Cpus = 2
Memory = 4096
Disk = 8000000
OpSys = "{UNSAFE_MARKUP}"
Arch = "{UNSAFE_MARKUP}"
ProjectName = "{UNSAFE_MARKUP}"
RemoteUser = "{PRIVATE_USER}@example.org"
AccountingGroup = "group.{PRIVATE_USER}@example.org"
LastHeardFrom = {get_current_timestamp() - 300}
"""


def _ingest_sample_files():
    _ingest_text(
        _format_job_log(1, f"grid=condor {UNSAFE_MARKUP} {TERMINAL_ESCAPE}")
        + format_event(f"hold={UNSAFE_HOLD_REASON}", get_current_timestamp() - START_TIMESTAMP - 500)
    )
    _ingest_text(
        f"; Version: 2.2\n; Computer: {UNSAFE_MARKUP}\n; Acknowledge: {UNSAFE_MARKUP} {TERMINAL_ESCAPE}\n"
        "; UnixStartTime: 1100000000\n; MaxProcs: 8\n1 0 10 100 2 -1 -1 2 200 -1 1 7 7 -1 1 -1 -1 -1\n"
    )


def _ingest_text(text, **options):
    source = SourceFile(
        f"/home/privatehome/{UNSAFE_MARKUP}", io.BytesIO(text.encode()), get_current_timestamp()
    )
    ingest_source(source, IngestOptions(ZoneInfo("UTC"), **options))
