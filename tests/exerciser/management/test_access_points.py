from io import StringIO

import pytest
from celery import Celery
from django.core.exceptions import ValidationError
from django.core.management import call_command

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.models.access_points import AccessPoint, SiteQueue
from exerciser.tasks import submission as tasks
from tests.exerciser.submission.driver import create_test_site

pytestmark = pytest.mark.django_db


def run_access_points_command(*arguments):
    output = StringIO()
    call_command("access_points", *arguments, stdout=output)
    return output.getvalue()


def test_remove_is_rejected_while_access_point_has_sites_or_jobs():
    site = create_test_site("site")
    assert "gridex worker --access-point east" in run_access_points_command("add", "east")
    run_access_points_command("assign", "east", "site")
    assert [line.split() for line in run_access_points_command("list").splitlines()[1:]] == [
        ["default", "local", "0", "never"],
        ["east", "local", "1", "never"],
    ]
    with pytest.raises(GridexError, match="sites are assigned to it"):
        run_access_points_command("remove", "east")

    run_access_points_command("assign", "default", "site")
    AccessPoint.objects.update(last_polled_at=periods.get_current_timestamp())
    state = SiteQueue.objects.create(site=site, access_point=AccessPoint.objects.get(name="east"))
    with pytest.raises(GridexError, match="still leaving the queue"):
        run_access_points_command("remove", "east")
    state.delete()
    run_access_points_command("remove", "east")
    with pytest.raises(GridexError, match="serves the sites that name no access point"):
        run_access_points_command("remove", "default")
    assert [access_point.name for access_point in AccessPoint.objects.all()] == ["default"]


@pytest.mark.parametrize("text", ["../up", 'a"b', "a b", "$(HOME)", "a\n", "a,b"])
def test_add_rejects_names_unsafe_in_paths_or_constraints(text):
    for arguments in ([text], ["east", "--schedd", text]):
        with pytest.raises(ValidationError):
            run_access_points_command("add", *arguments)


def test_admin_cannot_rename_access_point(admin_client):
    admin_client.post("/admin/exerciser/accesspoint/add/", {"name": "east"})
    east = AccessPoint.objects.get(name="east")
    admin_client.post(f"/admin/exerciser/accesspoint/{east.pk}/change/", {"name": "west", "schedd": "s@host"})
    east.refresh_from_db()
    assert (east.name, east.schedd) == ("east", "s@host")
    assert "access-point.east" in admin_client.get("/admin/exerciser/accesspoint/").text


def test_dispatch_limits_pending_ticks_per_queue(redis_url, monkeypatch):
    stalled = AccessPoint.objects.create(name="stalled")
    with Celery(broker=redis_url, set_as_current=False) as app:
        monkeypatch.setattr(tasks, "current_app", app)
        monkeypatch.setattr(tasks, "run_reconciliation", app.signature(tasks.run_reconciliation.name))
        for _ in range(10):
            tasks.dispatch_reconciliation()
        with app.connection() as broker:
            assert (
                broker.default_channel.queue_declare(stalled.queue).message_count == tasks.MAX_PENDING_TICKS
            )
