import pytest

from exerciser.capacity.queries.site import get_site_capacity
from exerciser.core.periods import DAY, Period, get_current_timestamp
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from tests.exerciser.ingest.samples import get_report_by_site, run_management_command

pytestmark = pytest.mark.django_db
FULL_PERIOD = Period(0, get_current_timestamp() + DAY)


def get_values_per_site(section, key):
    return [
        get_site_capacity(pk, FULL_PERIOD)[section][key] for pk in Site.objects.values_list("pk", flat=True)
    ]


def test_every_small_public_file_loads(public_data_directory):
    files = [
        path
        for directory in ("eventlogs", "maui", "slots", "traces")
        for path in (public_data_directory / directory).iterdir()
        if path.name != "lcg.swf.gz"
    ]
    result = run_management_command("ingest", *files)
    assert (result.stderr, Ingest.objects.count()) == ("", len(files))


def test_lcg_trace_matches_published_totals(public_data_directory):
    run_management_command("ingest", public_data_directory / "traces" / "lcg.swf.gz")
    rows = get_report_by_site(FULL_PERIOD).values()
    assert (sum(row[0] for row in rows), len(rows)) == (188_041, 170)
    assert round(sum(get_values_per_site("totals", "cpu_hours_contributed")), 2) == 417_369.66


def test_ospool_dump_cpu_totals(public_data_directory):
    run_management_command("ingest", public_data_directory / "slots" / "ospool_sample.ads")
    assert (
        sum(get_values_per_site("latest", "cpus_allocated")),
        sum(get_values_per_site("latest", "cpus_contributed")),
    ) == (
        496,
        168,
    )


@pytest.mark.parametrize(
    ("name", "busy", "total"), [("maui_showq.txt", 1361, 2784), ("moab_showq.xml", 3612, 4880)]
)
def test_showq_cpu_totals(public_data_directory, name, busy, total):
    assert "Skipped" not in run_management_command("ingest", public_data_directory / "maui" / name).stdout
    assert get_values_per_site("latest", "cluster_cpus_busy") + get_values_per_site(
        "latest", "cluster_cpus_total"
    ) == [
        busy,
        total,
    ]
