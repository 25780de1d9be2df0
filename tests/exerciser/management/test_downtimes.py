import json
from io import StringIO

import pytest
from django.core.management import call_command

from exerciser.core.errors import GridexError
from exerciser.models.editors import EditorLimit
from exerciser.models.health import Downtime
from exerciser.models.sites import Site

pytestmark = pytest.mark.django_db

PERIOD = ("--since", "2027-03-01T08:00Z", "--until", "2027-03-02T08:00Z")


@pytest.fixture(autouse=True)
def sites():
    return [Site.objects.create(name=name) for name in ("a", "b")]


def run_command(*arguments):
    output = StringIO()
    call_command("downtimes", *arguments, stdout=output)
    return output.getvalue()


def test_add_list_and_remove():
    for _ in range(2):
        run_command("add", "a", "b", *PERIOD, "--unscheduled", "--reason", "=Power")
    [entry] = json.loads(run_command("list", "--site", "a", "--format", "json"))["downtimes"]
    run_command("remove", str(entry.pop("id")))
    assert entry == {
        "site": "a", "since": "2027-03-01T08:00:00+00:00", "until": "2027-03-02T08:00:00+00:00",
        "scheduled": False, "reason": "=Power",
    }  # fmt: skip
    assert Downtime.objects.get().site.name == "b"
    assert "'=Power" in run_command("list", "--format", "csv") and "=Power" in run_command("list")
    assert "no downtimes" in run_command("list", "--since", PERIOD[3])


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (("add", "a", "missing", *PERIOD), "there is no site 'missing'"),
        (("add", "a", *PERIOD, "--until", "2027-01-01"), "until: The end must come after the start"),
        (("add", "a", *PERIOD, "--reason", "x" * 201), "reason: "),
        (("remove", "9" * 30), "there is no downtime"),
    ],
)
def test_invalid_arguments_change_nothing(arguments, expected_error):
    with pytest.raises(GridexError, match=expected_error):
        run_command(*arguments)
    assert not Downtime.objects.exists()


def test_admin_action_adds_downtime_to_editable_sites(client, editor, sites):
    EditorLimit.objects.create(user=editor).sites.add(*sites)
    site_ids = [site.pk for site in (*sites, Site.objects.create(name="c"))]
    data = {"action": "add_downtime", "_selected_action": site_ids, "apply": "1", "start": "2027-03-01T08:00"}
    assert "must come after" in client.post("/admin/exerciser/site/", data | {"end": "2027-03-01T07:00"}).text
    client.post("/admin/exerciser/site/", data | {"end": "2027-03-01T09:00"})
    assert sorted(Downtime.objects.values_list("site__name", flat=True)) == ["a", "b"]
