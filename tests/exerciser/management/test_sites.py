from io import StringIO

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.forms import model_to_dict

from exerciser.core.errors import GridexError
from exerciser.models.access_points import AccessPoint
from exerciser.models.sites import Alias, Category, Site
from exerciser.sites.institutions import get_or_create_institution
from exerciser.sites.resolver import SiteResolver

pytestmark = pytest.mark.django_db


def run_sites_command(*arguments):
    output = StringIO()
    call_command("sites", *map(str, arguments), stdout=output)
    return output.getvalue()


@pytest.fixture
def grid_file_importer(tmp_path):
    def import_grid_file(text, *options):
        (tmp_path / "grid.txt").write_text(text)
        return run_sites_command("import", tmp_path / "grid.txt", *options)

    return import_grid_file


def list_stored_sites():
    return [(site.name, site.simul, site.category_name) for site in Site.objects.all()]


def test_adding_existing_resource_updates_site():
    run_sites_command("add", "ce.example.org", 3, "--name", "Example", "--category", "New")
    run_sites_command("add", "condor ce.example.org ce.example.org:9619", 5)
    assert list_stored_sites() == [("Example", 5, "New")]


def test_new_name_creates_second_site_for_resource():
    run_sites_command("add", "batch slurm", 1, "--name", "CPU queue")
    run_sites_command("add", "batch slurm", 2, "--name", "GPU queue")
    assert list_stored_sites() == [("CPU queue", 1, "Default"), ("GPU queue", 2, "Default")]


def test_adding_discovered_site_preserves_id_and_slug():
    discovered_id = SiteResolver().get_or_create_site_id("EXAMPLE-CE3")
    run_sites_command("add", "pool EXAMPLE-CE3", 2)
    assert list(Site.objects.values_list("pk", "slug", "simul")) == [(discovered_id, "example-ce3", 2)]


def test_renaming_site_preserves_slug_and_alias():
    discovered_id = SiteResolver().get_or_create_site_id("EXAMPLE-CE3")
    site = Site.objects.get()
    site.name = "Example University"
    site.save()
    assert (SiteResolver().get_or_create_site_id("example-ce3"), site.slug) == (discovered_id, "example-ce3")


def test_pausing_preserves_simul():
    run_sites_command("add", "ce.example.org", 3)
    run_sites_command("pause", "ce-example-org")
    assert "paused" in run_sites_command("list")
    assert not Site.objects.get().is_tested
    run_sites_command("resume", "--all")
    assert Site.objects.get().is_tested


def test_globus_site_is_imported_untested_with_hint(grid_file_importer):
    assert "such as old.example.org" in grid_file_importer("old.example.org/jobmanager-pbs, 10, Old\n")
    assert list_stored_sites() == [("old.example.org/jobmanager-pbs", 10, "Old")]
    assert not Site.objects.get().is_tested


def test_category_names_are_case_insensitive(grid_file_importer):
    grid_file_importer("a.example, 1, Known Bad\nb.example, 1, known  bad\nc.example, 1, default\n")
    assert [category for *_, category in list_stored_sites()] == ["Known Bad", "Known Bad", "Default"]


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("not a resource!, 1", "line 2: 'not a resource!' is not a resource"),
        ("b.example, 101", "line 2: Simul 101 is over the limit of 100"),
        ("A.example, 2", "line 2: A.example is on line 1 already"),
    ],
)
def test_invalid_line_rolls_back_import(grid_file_importer, last_line, message):
    with pytest.raises(GridexError, match=message):
        grid_file_importer(f"a.example, 1, New\n{last_line}\n")
    assert not Site.objects.exists()
    assert not Category.objects.exists()


def test_total_simul_limit_rejects_only_increases(grid_file_importer, settings):
    grid_file_importer("a.example, 8\nb.example, 8\n")
    settings.GRIDEX_MAX_TOTAL_SIMUL = 10
    with pytest.raises(ValidationError, match="total 17, over the limit of 10"):
        run_sites_command("add", "c.example", 1)
    run_sites_command("add", "a.example", 7)
    assert list_stored_sites() == [("a.example", 7, "Default"), ("b.example", 8, "Default")]


def test_dry_run_reports_changes_without_saving(grid_file_importer):
    grid_file_importer("a.example, 1\n")
    output = grid_file_importer("a.example, 2\nb.example, 1, New\n", "--dry-run")
    assert "1 added, 1 updated, 0 unchanged" in output
    assert list_stored_sites() == [("a.example", 1, "Default")]


def test_export_and_import_round_trip_all_fields(grid_file_importer):
    site = Site.objects.create(
        name="=SUM(A1)",
        resource="batch slurm me@login.example",
        simul=4,
        category=Category.objects.create(name="-odd, one"),
        access_point=AccessPoint.objects.create(name="west"),
        institution=get_or_create_institution("'Quoted' \"U\""),
        description="Two lines;\n# the second",
        paused=True,
        queue="short",
        account="grid",
        probe="mine.sh",
        credential_file="/etc/token",
        memory_mb=4096,
        rest=30,
    )
    Alias.objects.bulk_create(Alias(site=site, name=name) for name in ("A|B", "condor s c.example"))
    SiteResolver().get_or_create_site_id("Found")
    exported = run_sites_command("export")
    assert "'=SUM(A1)" in exported
    assert "0 added, 0 updated, 2 unchanged" in grid_file_importer(exported)

    Site.objects.all().delete()
    grid_file_importer(exported)
    assert run_sites_command("export") == exported
    assert model_to_dict(Site.objects.get(simul=4), exclude="id") == model_to_dict(site, exclude="id")


def test_import_query_count_is_bounded(grid_file_importer, django_assert_max_num_queries):
    with django_assert_max_num_queries(25):
        grid_file_importer("".join(f"ce{index}.example, 1, Many\n" for index in range(300)))
    assert Site.objects.count() == 300


def test_merge_transfers_aliases_and_missing_resource():
    run_sites_command("add", "ce3.example.org", 3, "--category", "Production")
    target_id = SiteResolver().get_or_create_site_id("EXAMPLE-CE3")
    run_sites_command("merge", "ce3.example.org", "EXAMPLE-CE3")
    assert list_stored_sites() == [("EXAMPLE-CE3", 3, "Default")]
    assert SiteResolver().find_site_id("condor ce3.example.org ce3.example.org:9619") == target_id


def test_alias_of_configured_site_is_rejected(grid_file_importer):
    grid_file_importer("a.example, 1\n")
    with pytest.raises(GridexError, match=r"already stands for the site a\.example"):
        grid_file_importer("resource,simul,aliases\nb.example,1,a.example\n")
