import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from exerciser.models.checks import Check
from exerciser.models.editors import EditorLimit
from exerciser.models.sites import Category, Site
from exerciser.sites.permissions import can_view_private_details
from exerciser.sites.resolver import SiteResolver

pytestmark = pytest.mark.django_db

SITE_LIST_URL = "/admin/exerciser/site/"


@pytest.fixture
def site_pair():
    return [Site.objects.create(name=name, resource=f"{name}.example", simul=1) for name in ("a", "b")]


def submit_form(client, url, **changes):
    form = client.get(url).context["adminform"].form
    return client.post(
        url, {field.name: field.value() or "" for field in form} | {"gpus": 0, "rest": 0} | changes
    )


def submit_change_list(client, sites, **changes):
    data = {"form-TOTAL_FORMS": len(sites), "form-INITIAL_FORMS": len(sites), "_save": "Save"}
    for index, site in enumerate(sites):
        data |= {
            f"form-{index}-{name}": value for name, value in {"id": site.pk, "simul": 1, **changes}.items()
        }
    return client.post(SITE_LIST_URL, data)


def post_action(client, action, sites, **form_data):
    return client.post(
        SITE_LIST_URL, {"action": action, "_selected_action": [site.pk for site in sites], **form_data}
    )


def get_column_values(name):
    return list(Site.objects.values_list(name, flat=True))


def test_site_name_defaults_to_resource(admin_client):
    submit_form(admin_client, f"{SITE_LIST_URL}add/", resource="ce.example.org", simul=2)
    assert list(Site.objects.values_list("name", "slug", "simul")) == [
        ("ce.example.org", "ce-example-org", 2)
    ]


@pytest.mark.parametrize("field", ["resource", "queue", "account", "probe", "credential_file"])
@pytest.mark.parametrize("text", ["a\nqueue 9", "$(PATH)", "a;reboot", 'a"b', "../a", "`id`"])
def test_shell_and_submit_syntax_is_rejected(admin_client, field, text):
    response = submit_form(
        admin_client, f"{SITE_LIST_URL}add/", **{"resource": "batch slurm", "simul": 1, field: text}
    )
    assert field in response.context["adminform"].form.errors
    assert not Site.objects.exists()


def test_alias_merges_discovered_site(admin_client, site_pair):
    SiteResolver().get_or_create_site_id("A-GLIDEINS")
    submit_form(admin_client, f"{SITE_LIST_URL}{site_pair[0].pk}/change/", aliases="A-GLIDEINS\r\nanother")
    assert get_column_values("name") == ["a", "b"]
    assert (
        SiteResolver().find_site_id("A-GLIDEINS") == SiteResolver().find_site_id("another") == site_pair[0].pk
    )


def test_change_list_edits_category_and_simul(admin_client, site_pair):
    category = Category.objects.create(name="New")
    submit_change_list(admin_client, site_pair, category=category.pk, simul=7)
    assert (get_column_values("category"), get_column_values("simul")) == ([category.pk] * 2, [7, 7])


def test_change_list_enforces_total_simul_limit(admin_client, site_pair, settings):
    settings.GRIDEX_MAX_TOTAL_SIMUL = 10
    assert "over the limit of 10" in submit_change_list(admin_client, site_pair, simul=6).text
    assert "over the limit of 10" in post_action(admin_client, "set_simul", site_pair, apply="", simul=6).text
    assert get_column_values("simul") == [1, 1]


def test_bulk_actions_apply_after_confirmation(admin_client, site_pair):
    category = Category.objects.create(name="New")
    assert "For 2 sites" in post_action(admin_client, "set_simul", site_pair).text
    post_action(admin_client, "set_simul", site_pair, apply="", simul=5)
    post_action(admin_client, "set_category", site_pair, apply="", category=category.pk)
    assert (get_column_values("category"), get_column_values("simul")) == ([category.pk] * 2, [5, 5])


def test_merge_action_preserves_target_site(admin_client, site_pair):
    post_action(admin_client, "merge_selected_sites", site_pair, apply="", target=site_pair[1].pk)
    assert get_column_values("name") == ["b"]
    assert SiteResolver().find_site_id("a.example") == site_pair[1].pk


def test_deleting_category_moves_sites_to_default(admin_client, site_pair):
    category = Category.objects.create(name="Old")
    Site.objects.update(category=category)
    admin_client.post(f"/admin/exerciser/category/{category.pk}/delete/", {"post": "yes"})
    assert [site.category_name for site in Site.objects.all()] == ["Default", "Default"]


def test_site_can_be_deleted(admin_client, site_pair):
    admin_client.post(f"{SITE_LIST_URL}{site_pair[0].pk}/delete/", {"post": "yes"})
    assert get_column_values("name") == ["b"]


def test_change_list_query_count_is_independent_of_site_count(
    admin_client, site_pair, django_assert_num_queries
):
    Site.objects.update(category=Category.objects.create(name="One"))
    with CaptureQueriesContext(connection) as baseline_queries:
        admin_client.get(SITE_LIST_URL)
    query_count = len(baseline_queries)
    Site.objects.bulk_create(
        Site(name=name, slug=name, category=Category.objects.get()) for name in "cdefghij"
    )
    with django_assert_num_queries(query_count):
        admin_client.get(SITE_LIST_URL)


def test_editor_can_change_only_editor_fields(client, editor, site_pair):
    changes = {"description": "Moved", "paused": "on", "simul": 9, "resource": "elsewhere.example"}
    submit_form(client, f"{SITE_LIST_URL}{site_pair[0].pk}/change/", **changes)
    submit_change_list(client, site_pair, simul=9)
    for action in ("set_simul", "merge_selected_sites", "archive_sites", "delete_selected"):
        post_action(client, action, site_pair, apply="", post="yes", simul=9, target=site_pair[0].pk)
    assert list(Site.objects.values_list("description", "paused", "simul", "resource", "archived")) == [
        ("Moved", True, 1, "a.example", False),
        ("", False, 1, "b.example", False),
    ]
    assert client.get(f"{SITE_LIST_URL}add/").status_code == 403


def test_limited_editor_can_access_only_permitted_sites(client, editor, site_pair):
    EditorLimit.objects.create(user=editor).sites.add(site_pair[0])
    post_action(client, "pause_sites", site_pair)
    client.post(f"{SITE_LIST_URL}{site_pair[1].pk}/change/", {"description": "Mine now"})
    assert (get_column_values("paused"), get_column_values("description")) == ([True, False], ["", ""])
    assert [can_view_private_details(editor, site.pk) for site in site_pair] == [True, False]
    assert client.get("/admin/exerciser/category/add/").status_code == 403


def test_limited_editor_cannot_edit_other_site_in_change_list(client, editor, site_pair):
    EditorLimit.objects.create(user=editor).sites.add(site_pair[0])
    client.raise_request_exception = False
    submit_change_list(client, site_pair[1:], category=Category.objects.create(name="New").pk)
    assert get_column_values("category") == [None, None]


def test_deleting_last_permitted_site_grants_no_access(editor, site_pair):
    EditorLimit.objects.create(user=editor).sites.add(site_pair[0])
    site_pair[0].delete()
    assert not can_view_private_details(editor, site_pair[1].pk)


def test_delete_confirmation_lists_check_rules_and_load_tests(admin_client, site_pair):
    site, category = site_pair[0], Category.objects.create(name="Old")
    check = Check.objects.create(name="scratch", script="scratch")
    site_rule, category_rule = check.rules.create(site=site), check.rules.create(category=category)
    site.load_tests.create(
        kind="stress", step_targets=[1], step_seconds=60, job_seconds=30, max_queue_size=1, max_seconds=60,
        max_error_percent=10, created_at=0, finished_at=60,
    )  # fmt: skip
    site_page = admin_client.get(f"{SITE_LIST_URL}{site.pk}/delete/").text
    assert str(site_rule) in site_page and "Load tests: 1" in site_page
    assert str(category_rule) in admin_client.get(f"/admin/exerciser/category/{category.pk}/delete/").text
