"""Pool management from the command line and the admin."""

from io import StringIO

import pytest
from django.core.exceptions import ValidationError
from django.core.management import call_command

from exerciser.core.errors import GridexError
from exerciser.models.pools import Pool
from tests.exerciser.capacity.support import (
    START_TIMESTAMP,
    build_glidein_ads,
    get_capacity_json,
    record_snapshot_ads,
)

pytestmark = pytest.mark.django_db


def run_pools_command(*arguments):
    output = StringIO()
    call_command("pools", *arguments, stdout=output)
    return output.getvalue()


def test_removing_pool_preserves_site_history():
    assert "no pools yet" in run_pools_command("list")
    assert "every 1 minute" in run_pools_command("add", "cm.invalid", "--name", "Campus")
    record_snapshot_ads(Pool.objects.get(), START_TIMESTAMP, build_glidein_ads("ep", site=""))
    assert run_pools_command("list").splitlines()[1].split()[:3] == ["Campus", "cm.invalid", "60"]
    run_pools_command("remove", "campus")
    assert not Pool.objects.exists()
    assert get_capacity_json("Campus")["latest"]["cpus_allocated"] == 8
    with pytest.raises(GridexError, match="there is no pool"):
        run_pools_command("remove", "campus")


def test_ce_collector_slots_belong_to_its_site():
    assert "Added the site CE, with Simul 0" in run_pools_command("add", "ce.invalid:9619", "--site", "CE")
    record_snapshot_ads(Pool.objects.get(), START_TIMESTAMP, build_glidein_ads("ep", site="elsewhere"))
    assert get_capacity_json("CE")["latest"]["cpus_allocated"] == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["two words"], "is not a collector"),
        (["other.invalid:70000"], "is not a collector"),
        (["CM.invalid", "--name", "again"], "sampled already"),
        (["other.invalid", "--name", "cm.invalid"], "exists already"),
        (["other.invalid", "--site-attribute", "a || b"], "name of a slot attribute"),
        (["other.invalid", "--every", "1s"], "between 5 seconds and 1 hour"),
    ],
)
def test_invalid_pool_is_rejected(arguments, message):
    run_pools_command("add", "cm.invalid")
    with pytest.raises(ValidationError, match=message):
        run_pools_command("add", *arguments)
    assert Pool.objects.count() == 1


def test_admin_adds_only_valid_pool(admin_client):
    def post_pool(collector):
        return admin_client.post("/admin/exerciser/pool/add/", {"collector": collector, "interval": 60})

    assert b"is not a collector" in post_pool("$(HOST)").content
    assert post_pool("cm.invalid").status_code == 302
    assert b"already" in post_pool("cm.invalid").content
    assert list(Pool.objects.values_list("name", flat=True)) == ["cm.invalid"]
