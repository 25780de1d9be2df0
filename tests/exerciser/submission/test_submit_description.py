"""Submit descriptions for each resource kind. No daemon is required."""

from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import classad2
import pytest
from django.core.exceptions import ValidationError
from django.db.models import CharField, TextField
from hypothesis import given
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.models.pools import Pool
from exerciser.models.sites import Institution, Site
from exerciser.sites.slot_selector import SlotSelector, load_slot_selector, record_glidein_sites
from exerciser.submission.credentials import Credential
from exerciser.submission.submit_description import (
    SELF_REMOVAL_GRACE,
    SubmitContext,
    build_submit_description,
    compute_submit_config_hash,
)

SLOT_SELECTOR = SlotSelector(pool_names=frozenset({"campus"}))
SUBMIT_CONTEXT = SubmitContext("abc", "default", Path("/jobs"), Path("/logs/events.log"), SLOT_SELECTOR)
INJECTION_STRINGS = [
    "\nqueue 1000",
    "\r",
    '"',
    "'",
    "$(HOME)",
    "$$(Name)",
    "$ENV(HOME)",
    "`id`",
    ";id",
    "|",
    "&",
    ">",
    "\\",
]


def build_description(resource, credential=None, **fields):
    return build_submit_description(
        Site(pk=7, resource=resource, **fields), credential or Credential(""), SUBMIT_CONTEXT, 600
    )


@pytest.mark.parametrize(
    ("resource", "grid_resource"),
    [
        ("ce.example.org", "condor ce.example.org ce.example.org:9619"),
        ("ce.example.org:9620", "condor ce.example.org ce.example.org:9620"),
        ("condor s@example.org cm.example.org",) * 2,
        *(
            (f"arc {address}", "arc https://arc.example.org:443/arex/rest/1.0")
            for address in [
                "arc.example.org:443",
                "https://arc.example.org:443/",
                "https://arc.example.org:443/arex",
                "https://arc.example.org:443/arex/",
                "https://arc.example.org:443/arex/rest/1.0",
            ]
        ),
        ("arc http://arex/custom/rest/1.1",) * 2,
        ("batch slurm me@example.org:2222 --rgahp-key ~/.ssh/id --rgahp-nopass --rgahp-glite /opt/g",) * 2,
        *(
            (f"batch {system}",) * 2
            for system in ["slurm", "pbs", "lsf", "sge", "condor", "pbs me@example.org"]
        ),
    ],
)
def test_grid_description_has_resource_tags_and_queue(resource, grid_resource):
    description = build_description(resource, queue="short")
    assert (description["universe"], description["grid_resource"]) == ("grid", grid_resource)
    assert (description["batch_queue"], description["priority"]) == ("short", "-20")
    assert (description["My.GridexSiteId"], description["My.ProjectName"]) == ("7", '"gridex"')


def test_ce_description_has_route_size_attributes():
    description = build_description(
        "ce.example.org", cpus=8, memory_mb=4096, gpus=2, account="grid", run_limit=3600
    )
    commands = ["My.xcount", "My.maxMemory", "My.maxWallTime", "request_gpus", "batch_project"]
    assert [description[name] for name in commands] == ["8", "4096", "61", "2", "grid"]


def test_arc_description_has_size_in_xml():
    elements = build_description("arc arc.example.org", cpus=2, memory_mb=2048, disk_mb=1)["arc_resources"]
    resources = ElementTree.fromstring(f"<Resources>{elements}</Resources>")
    assert resources.find("SlotRequirement") is None
    assert resources.findtext("IndividualPhysicalMemory") == str(2**30)
    assert resources.findtext("DiskSpaceRequirement") == str(2**20)


@pytest.mark.parametrize(
    ("name", "slot", "matches"),
    [
        ("My Site", {"GLIDEIN_ResourceName": "My Site"}, True),
        ("My Site", {"GLIDEIN_Site": "my site"}, True),
        ("My Site", {"GLIDEIN_ResourceName": "Other", "GLIDEIN_Site": "My Site"}, False),
        ("My Site", {}, False),
        ("Campus", {}, True),
        ("Campus", {"GLIDEIN_Site": "Other"}, False),
    ],
)
def test_pool_job_matches_only_slots_of_its_site(name, slot, matches):
    job = classad2.ClassAd(
        {"Requirements": classad2.ExprTree(build_description(f"pool {name}")["requirements"])}
    )
    assert job.symmetricMatch(classad2.ClassAd({"Arch": "aarch64", "Requirements": True, **slot})) is matches


def test_credential_is_passed_by_path():
    assert build_description("ce.example.org", Credential("/t", is_token=True))["scitokens_file"] == "/t"
    assert build_description("arc arc.example.org", Credential("/p"))["x509userproxy"] == "/p"


def test_globus_contact_is_rejected_with_suggested_host():
    with pytest.raises(GridexError, match=r"enter its host name, such as old\.example\.org"):
        build_description("old.example.org/jobmanager-pbs")


@pytest.mark.parametrize(("status", "limit"), [(1, 7200), (2, 3600), (5, 300)])
def test_periodic_remove_triggers_after_limit_plus_grace(status, limit):
    policy = build_description("pool A", wait_limit=7200, run_limit=3600, retry_interval=300)[
        "periodic_remove"
    ]

    def is_removed_at_age(age):
        since = f"time() - {age}"
        ad = f"[JobStatus = {status}; QDate = {since}; EnteredCurrentStatus = {since}; Remove = {policy}]"
        return classad2.ClassAd(ad).eval("Remove")

    assert [
        is_removed_at_age(limit + SELF_REMOVAL_GRACE - 5),
        is_removed_at_age(limit + SELF_REMOVAL_GRACE + 5),
    ] == [False, True]


@pytest.mark.parametrize("text", INJECTION_STRINGS)
def test_injection_in_submitted_field_is_rejected_without_form_validation(text):
    for template in (
        "ce{}",
        "condor a{} b",
        "condor a b{}",
        "batch pbs me{}@host",
        "batch pbs host --rgahp-key /a{}",
        "batch pbs host --rgahp-user a{}",
        "arc host/{}",
        "pool A{}",
    ):
        with pytest.raises(GridexError, match="is not a resource"):
            build_description(template.format(text + "x"))
    for field in ("queue", "account"):
        with pytest.raises(GridexError, match=f"the {field} .* is refused"):
            build_description("batch slurm", **{field: f"a{text}"})
    with pytest.raises(GridexError, match=r"the credential file .* is refused"):
        build_description("ce.example.org", Credential(f"/a{text}"))


@pytest.mark.parametrize("text", INJECTION_STRINGS)
def test_injection_in_any_site_field_is_rejected_or_ignored(text):
    fields = [field.name for field in Site._meta.fields if isinstance(field, CharField | TextField)]
    ignored_fields = set()
    for name in fields:
        site = Site(pk=7, **{"resource": "batch slurm", name: f"a{text}b"})
        with suppress(ValidationError):
            site.full_clean(exclude={"slug"} - {name}, validate_unique=False, validate_constraints=False)
            assert build_submit_description(site, Credential(""), SUBMIT_CONTEXT, 600) == build_description(
                "batch slurm"
            ), name
            ignored_fields.add(name)
    assert "description" in ignored_fields and ignored_fields.isdisjoint(
        {"resource", "queue", "account", "probe"}
    )


@given(st.text() | st.sampled_from(INJECTION_STRINGS))
def test_free_text_never_reaches_a_description(text):
    assert build_description(
        "batch slurm", name=text, institution=Institution(name=text), description=text
    ) == build_description("batch slurm")


def test_config_hash_depends_only_on_job_settings():
    def compute_hash(resource="pool A", slot_selector=SLOT_SELECTOR, **fields):
        return compute_submit_config_hash(Site(resource=resource, **fields), slot_selector)

    assert compute_hash(simul=9, rest=60, name="Renamed", slot_selector=SlotSelector()) == compute_hash()
    assert compute_hash() not in {
        compute_hash("pool B"),
        compute_hash(memory_mb=1),
        compute_hash(slot_selector=SlotSelector(("Home",))),
    }


def test_project_name_setting_is_submitted_and_replaces_queued_jobs(settings):
    default_hash = build_description("pool A")["My.GridexRecipe"]
    settings.GRIDEX_PROJECT_NAME = "Campus_Staff"
    description = build_description("pool A")
    assert description["My.ProjectName"] == '"Campus_Staff"'
    assert description["My.GridexRecipe"] != default_hash


def test_desired_sites_lists_last_seen_glidein_sites(db):
    def evaluate_desired_sites(name):
        return classad2.ExprTree(load_slot_selector().build_desired_sites(name)).eval()

    pool = Pool.objects.create(name="pool", collector="pool.invalid")
    invalid_pairs = [("Campus-CE1", f"a{text}") for text in [*INJECTION_STRINGS, ",b"]]
    record_glidein_sites(pool, [("Campus-CE1", "North"), ("Campus-CE1", "East"), *invalid_pairs])
    pool.refresh_from_db()
    record_glidein_sites(pool, [("Other-CE", "Other")])
    assert evaluate_desired_sites("campus-ce1") == "East,North"
    assert evaluate_desired_sites("Unseen") == "Unseen"


def test_desired_sites_never_blocks_a_glidein_of_the_site():
    description = build_description("pool Campus-CE1")
    job = classad2.ClassAd(
        f"[Requirements = {description['requirements']}; DESIRED_Sites = {description['My.DESIRED_Sites']}]"
    )
    slot = classad2.ClassAd(
        '[Arch = "X86_64"; GLIDEIN_ResourceName = "Campus-CE1"; GLIDEIN_Site = "North";'
        " Requirements = stringListMember(GLIDEIN_Site, TARGET.DESIRED_Sites)]"
    )
    assert job.symmetricMatch(slot)
