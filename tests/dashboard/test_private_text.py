"""What visitors, editors and staff read of failure messages and site names."""

import base64
import getpass
import importlib
import json
from datetime import UTC, datetime
from html import unescape

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from django.apps import apps

from exerciser import heartbeats
from exerciser.core.periods import get_current_timestamp
from exerciser.formats.identities import parse_credential_identities
from exerciser.health.assessment import assess_site_health
from exerciser.jobs.live.listing import JobFilter, load_job_page
from exerciser.jobs.live.statistics import load_job_statistics
from exerciser.models.alerts import Alert, AlertTarget
from exerciser.models.editors import EditorLimit
from exerciser.models.health import StateChange
from exerciser.models.jobs import Job
from exerciser.models.sites import Alias, Site
from exerciser.sites.identities import load_identities, record_identities
from exerciser.sites.resolver import SiteResolver, find_site
from tests.exerciser.ingest.samples import run_management_command
from tests.exerciser.jobs.live.test_recorder import format_test_job, record_log
from tests.exerciser.jobs.logs import START_TIMESTAMP, UNBOUNDED_PERIOD, format_event, ingest_log_text
from tests.exerciser.jobs.private_messages import PRIVATE_MESSAGE_TEMPLATES

pytestmark = pytest.mark.django_db

PRIVATE_RESOURCE = "batch slurm zelda@login.example.org --rgahp-key /home/zelda/.ssh/key"
PERIOD_QUERY = "?since=2026-01-01"
REPORT_URL = f"/api/v1/report{PERIOD_QUERY}"


def ingest_holds(messages):
    ingest_log_text(
        "".join(
            format_event(event_spec, index, job)
            for job, message in enumerate(messages, 1)
            for index, event_spec in enumerate(["submit", f"grid={PRIVATE_RESOURCE}", f"hold={message}"])
        )
    )
    return Site.objects.get(name="batch slurm login.example.org")


def fetch_pages(client, site):
    site_url = site.get_absolute_url()
    urls = ["/sites/", "/report/", "/report.csv", "/api/v1/report", "/api/v1/sites", "/metrics", site_url]
    urls += [f"{site_url}jobs/", *(f"{site_url}jobs/{job.pk}/" for job in site.jobs.all())]
    responses = {url: client.get(url + PERIOD_QUERY) for url in urls}
    assert {response.status_code for response in responses.values()} == {200}
    return {url: unescape(response.text) for url, response in responses.items()}


def find_pages_with(text, pages):
    return {url for url, page in pages.items() if text.lower() in page.lower()}


def test_imported_private_text_reaches_only_staff(client, admin_client):
    site = ingest_holds([template.replace("{}", "zelda") for template in PRIVATE_MESSAGE_TEMPLATES])
    pages, staff_pages = fetch_pages(client, site), fetch_pages(admin_client, site)
    assert find_pages_with("zelda", pages) == set()
    error_pages = {"/report/", site.get_absolute_url()}
    assert find_pages_with("zelda", staff_pages) == {*error_pages, "/report.csv", "/api/v1/report"}
    assert find_pages_with("to see the full messages", pages) == error_pages
    assert find_pages_with("to see the full messages", staff_pages) == set()
    report, staff_report = (json.loads(texts["/api/v1/report"]) for texts in (pages, staff_pages))
    assert report["sites"] == staff_report["sites"]
    assert sum(line["count"] for line in report["errors"]) == len(PRIVATE_MESSAGE_TEMPLATES)


def test_equal_public_messages_are_summed_under_hold_code_name(client):
    ingest_holds(["Disk quota exceeded for zelda", "Disk quota exceeded for quux"])
    [line] = client.get(REPORT_URL).json()["errors"]
    assert (line["message"], line["count"]) == ("Held (TransferInputError): Disk quota exceeded …", 2)


def test_limited_editor_reads_only_permitted_sites(client, editor):
    site = ingest_holds(["Ask zelda"])
    limit = EditorLimit.objects.create(user=editor)
    assert "zelda" not in client.get(REPORT_URL).text
    limit.sites.add(site)
    assert "zelda" in client.get(REPORT_URL).text


@pytest.mark.parametrize(("password", "is_visible"), [("password", True), ("wrong", False)])
def test_staff_password_unlocks_api_messages(client, admin_user, password, is_visible):
    ingest_holds(["Ask zelda"])
    credentials = base64.b64encode(f"{admin_user.username}:{password}".encode()).decode()
    response = client.get(REPORT_URL, headers={"Authorization": f"Basic {credentials}"})
    assert (response.status_code, "zelda" in response.text) == (200, is_visible)


def test_test_job_identities_reach_only_staff(client, admin_client, settings, tmp_path, monkeypatch):
    settings.GRIDEX_ALERT_GRACE = 0
    monkeypatch.setattr(getpass, "getuser", lambda: "zeldalocal")
    token_path = tmp_path / "token"
    token_path.write_bytes(b"e30.%s.c2ln" % base64.urlsafe_b64encode(b'{"sub": "zeldatoken@example.org"}'))
    site = Site.objects.create(
        name="Tested", resource="batch slurm zeldassh@a.example:2222", simul=1, credential_file=token_path
    )
    AlertTarget.objects.create(name="Operators", address="json://127.0.0.1:9/")
    record_identities()
    token_path.unlink()
    offset = get_current_timestamp() - START_TIMESTAMP - 60
    reason = "Error from slot1@wn7: zeldalocal, zeldassh and zeldatoken lack a widget"
    record_log(format_test_job(site, "", at=offset) + format_event(f"hold={reason}", offset + 1))
    heartbeats.record_heartbeat(heartbeats.get_loop_heartbeat_name("default"))
    assess_site_health()
    StateChange.objects.update(since=get_current_timestamp() - 30)

    pages, staff_pages = fetch_pages(client, site), fetch_pages(admin_client, site)
    pages["alert"] = Alert.objects.get().body
    assert find_pages_with("zelda", pages) == set()
    assert find_pages_with("lack a widget", pages) == pages.keys() - {"/metrics"}
    assert find_pages_with("zeldatoken", staff_pages) == staff_pages.keys() - {"/metrics"}
    assert "at the start: “Error from" in pages[site.get_absolute_url()]
    for detail in ("a.example:2222", reason):
        assert site.get_absolute_url() in find_pages_with(detail, staff_pages) - find_pages_with(
            detail, pages
        )


def test_proxy_identities_exclude_delegation_names():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=12345,CN=proxy,CN=Zelda Quux A17,O=Example")
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(
        key, hashes.SHA256()
    )
    content = certificate.public_bytes(serialization.Encoding.PEM)
    assert parse_credential_identities(content) == {"Zelda Quux A17", "Zelda Quux"}
    assert parse_credential_identities(content[:100]) == parse_credential_identities(b"a.W10.c") == set()


def test_worker_that_holds_every_job_is_outlier():
    site = Site.objects.create(name="Tested")
    log = ""
    for job in range(1, 16):
        log += format_test_job(site, "", job, f"t{job}")
        log += format_event("hold=Error from slot1_1@glidein_7@bad.example.org: No space", 1, job)
        # Most of the jobs are released and succeed elsewhere.
        for offset, event_spec in enumerate(["release", "start", "exit"] if job > 1 else [], 2):
            log += format_event(event_spec, offset, job)
    record_log(log)
    assert Job.objects.get(test_id="t1").worker == "bad.example.org"
    assert load_job_statistics(site.pk, UNBOUNDED_PERIOD).worker_outliers.workers == [
        ("bad.example.org", 15, 15)
    ]
    assert len(load_job_page(site.pk, JobFilter(UNBOUNDED_PERIOD, worker="bad.example.org")).jobs) == 15


def test_migration_renames_sites_and_keeps_resources_resolvable():
    resources = [PRIVATE_RESOURCE, "batch slurm quux@login.example.org", "batch pbs zelda@b.example.org"]
    for resource in resources:
        Alias.objects.create(site=Site.objects.create(name=resource), name=resource)
    site_ids = list(Site.objects.order_by("pk").values_list("pk", flat=True))
    Site.objects.filter(pk=site_ids[2]).update(name="Renamed")
    Site.objects.create(name="Lab a@b")
    importlib.import_module("exerciser.migrations.0008_public_site_names").rename_sites(apps, None)
    assert list(Site.objects.order_by("pk").values_list("name", "slug")) == [
        ("batch slurm login.example.org", "batch-slurm-login-example-org"),
        ("batch slurm login.example.org (2)", "batch-slurm-login-example-org-2"),
        ("Renamed", "renamed"),
        ("Lab a@b", "lab-a-b"),
    ]
    assert not Alias.objects.filter(name__contains="zelda")
    assert list(SiteResolver().get_or_create_site_ids(resources).values()) == site_ids


def test_ssh_login_in_option_is_identity():
    Site.objects.create(name="Tested", resource="batch slurm a.example --rgahp-user zelda --rgahp-nokey")
    assert "zelda" in load_identities()


def test_default_site_name_omits_user_of_personal_schedd():
    for user in ("zelda", "quux", "zelda"):
        run_management_command("sites", "add", f"condor {user}@a.example b.example", 1)
    assert list(Site.objects.order_by("pk").values_list("name", "slug")) == [
        ("a.example", "a-example"),
        ("a.example (2)", "a-example-2"),
    ]


def test_migration_removes_user_of_personal_schedd_from_names_and_slugs():
    for name in ("zelda@a.example", "quux@a.example"):
        site = Site.objects.create(name=name, resource=f"condor {name} b.example")
    Site.objects.filter(pk=site.pk).update(name="Renamed")
    importlib.import_module("exerciser.migrations.0008_public_site_names").rename_sites(apps, None)
    assert set(Site.objects.values_list("name", "slug")) == {
        ("a.example", "a-example"),
        ("Renamed", "renamed"),
    }
    assert find_site("zelda@a.example").name == "a.example"
