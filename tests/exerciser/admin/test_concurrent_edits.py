"""A page that was opened earlier must not revert changes made since."""

from datetime import UTC, datetime

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User

from exerciser.admin.base import GridexAdmin
from exerciser.admin.concurrent_forms import ConcurrentModelForm
from exerciser.models.access_points import AccessPoint
from exerciser.models.alerts import AlertTarget
from exerciser.models.capacity import Project
from exerciser.models.editors import EditorLimit
from exerciser.models.health import Downtime
from exerciser.models.pools import Pool
from exerciser.models.sites import Alias, Category, Site
from tests.exerciser.admin.forms import get_admin_url, read_form_data

pytestmark = pytest.mark.django_db

SITE_LIST_URL = "/admin/exerciser/site/"
CONFLICT_TEXT = "Someone else changed this"
START, END, LATER_END = (datetime(2026, 3, day, 8, 30, tzinfo=UTC) for day in (1, 2, 3))


def create_site(name="a", **fields):
    return Site.objects.create(name=name, resource=f"{name}.example", simul=1, **fields)


def load_simuls():
    return dict(Site.objects.values_list("name", "simul"))


def test_every_admin_page_handles_concurrent_edits():
    for model_admin in admin.site._registry.values():
        assert isinstance(model_admin, GridexAdmin) and issubclass(model_admin.form, ConcurrentModelForm)


@pytest.mark.parametrize(
    ("create_instance", "concurrent_values", "edits"),
    [
        (create_site, {"paused": True, "simul": 7}, {"description": "North"}),
        (lambda: create_site(description="a\nb"), {"description": "c"}, {"simul": 3}),
        (lambda: create_site(paused=True, probe="missing"), {"paused": False}, {"simul": 3}),
        (lambda: Category.objects.create(name="One"), {"muted": True}, {"order": 4}),
        (lambda: Pool.objects.create(name="p", collector="p.example"), {"interval": 9}, {"name": "q"}),
        (lambda: Project.objects.create(name="p"), {"organization": "North"}, {}),
        (lambda: AccessPoint.objects.create(name="p"), {"schedd": "p.example", "last_polled_at": 5}, {}),
        (
            lambda: AlertTarget.objects.create(name="t", address="json://127.0.0.1:9"),
            {"address": "json://127.0.0.1:9/new"},
            {"name": "u"},
        ),
        (
            lambda: Downtime.objects.create(site=create_site(), start=START, end=END),
            {"end": LATER_END},
            {"reason": "Move"},
        ),
        (lambda: User.objects.create_user("u"), {"is_active": False, "last_login": END}, {"last_name": "N"}),
        (lambda: Group.objects.create(name="g"), {"name": "h"}, {}),
    ],
)
def test_stale_form_saves_only_edited_fields(admin_client, create_instance, concurrent_values, edits):
    instance = create_instance()
    data = read_form_data(admin_client.get(get_admin_url(instance)))
    rows = type(instance).objects.filter(pk=instance.pk)
    rows.update(**concurrent_values)
    expected = rows.values().get() | edits
    assert admin_client.post(get_admin_url(instance), data | edits).status_code == 302
    assert rows.values().get() == expected


def test_stale_form_keeps_related_rows(admin_client, editor):
    site, limit = create_site(), EditorLimit.objects.create(user=editor)
    forms = {url: read_form_data(admin_client.get(url)) for url in map(get_admin_url, (site, limit, editor))}
    Alias.objects.create(site=site, name="added")
    limit.sites.add(site)
    editor.groups.clear()
    assert [admin_client.post(url, data).status_code for url, data in forms.items()] == [302] * 3
    assert (site.aliases.count(), limit.sites.count(), editor.groups.count()) == (1, 1, 0)


def test_conflict_is_reported_and_second_save_overwrites(admin_client):
    url = get_admin_url(create_site())
    data = read_form_data(admin_client.get(url))
    Site.objects.update(simul=7, paused=True)
    response = admin_client.post(url, data | {"simul": 3})
    assert f"{CONFLICT_TEXT} to “7”" in response.text and load_simuls() == {"a": 7}
    assert read_form_data(response)["paused"] == "on"
    admin_client.post(url, read_form_data(response))
    assert Site.objects.values_list("simul", "paused").get() == (3, True)


def test_equal_concurrent_edit_is_no_conflict(admin_client):
    url = get_admin_url(create_site())
    data = read_form_data(admin_client.get(url))
    Site.objects.update(simul=7)
    assert admin_client.post(url, data | {"simul": 7}).status_code == 302


def test_change_between_validation_and_write_is_not_overwritten(admin_client, monkeypatch):
    url = get_admin_url(create_site())
    data = read_form_data(admin_client.get(url))
    site_admin = admin.site.get_model_admin(Site)
    stale_site, get_object = Site.objects.get(), site_admin.get_object
    Site.objects.update(simul=7)
    stale_reads = [stale_site]
    monkeypatch.setattr(
        site_admin, "get_object", lambda *args: stale_reads.pop() if stale_reads else get_object(*args)
    )
    assert CONFLICT_TEXT in admin_client.post(url, data | {"simul": 3}).text
    assert load_simuls() == {"a": 7}


def test_add_form_keeps_values_prefilled_from_url(admin_client):
    url = "/admin/exerciser/category/add/"
    admin_client.post(url, read_form_data(admin_client.get(f"{url}?name=One&order=3")))
    assert Category.objects.values_list("name", "order").get() == ("One", 3)


def test_stale_site_list_saves_only_edited_cells(admin_client):
    category = Category.objects.create(name="Old")
    for name in "abc":
        create_site(name, category=category)
    data = read_form_data(admin_client.get(SITE_LIST_URL))
    category.delete()
    Site.objects.filter(name="b").update(simul=7)
    Site.objects.filter(name="c").delete()
    assert admin_client.post(SITE_LIST_URL, data | {"form-0-simul": 3}).status_code == 302
    assert load_simuls() == {"a": 3, "b": 7}


@pytest.mark.parametrize(("model", "field"), [(Category, "order"), (Project, "organization")])
def test_stale_list_keeps_other_rows(admin_client, model, field):
    model.objects.bulk_create([model(name="a"), model(name="b")])
    url = f"/admin/exerciser/{model._meta.model_name}/"
    data = read_form_data(admin_client.get(url))
    model.objects.filter(name="b").update(**{field: 7})
    admin_client.post(url, data | {f"form-0-{field}": 3})
    assert [str(value) for value in model.objects.values_list(field, flat=True)] == ["3", "7"]


def test_list_conflict_is_shown_in_its_row_after_rows_shift(admin_client):
    create_site("b")
    data = read_form_data(admin_client.get(SITE_LIST_URL))
    Site.objects.update(simul=7)
    create_site("a")
    response = admin_client.post(SITE_LIST_URL, data | {"form-0-simul": 3})
    assert CONFLICT_TEXT in response.text and "b.example" in response.text
    assert "a.example" not in response.text
    admin_client.post(SITE_LIST_URL, read_form_data(response))
    assert load_simuls() == {"a": 1, "b": 3}


def test_edit_of_deleted_row_is_reported(admin_client):
    deleted_site, _ = create_site("a"), create_site("b")
    data = read_form_data(admin_client.get(SITE_LIST_URL))
    deleted_site.delete()
    response = admin_client.post(SITE_LIST_URL, data | {"form-0-simul": 3, "form-1-simul": 4})
    assert "was deleted or merged" in response.text
    admin_client.post(SITE_LIST_URL, read_form_data(response))
    assert load_simuls() == {"b": 4}
