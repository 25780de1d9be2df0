"""Merges and deletions state their effects, and have no others."""

import pytest
from django.core.management import call_command

from exerciser.models.alerts import AlertTarget
from exerciser.models.editors import EditorLimit
from exerciser.models.pools import Pool
from exerciser.models.sites import Category, Site
from exerciser.sites.permissions import get_editable_sites
from tests.exerciser.admin.forms import extract_text, get_admin_url, read_form_data
from tests.exerciser.admin.test_sites import SITE_LIST_URL, post_action

pytestmark = pytest.mark.django_db

RELATION_LINES = ["Pool: CE collector", "Alert target: On call", "limited editor: editor"]


@pytest.fixture
def sites(editor):
    old_site = Site.objects.create(name="a", archived=True, category=Category.objects.create(name="Bad"))
    Pool.objects.create(name="CE collector", collector="a.example", site=old_site)
    AlertTarget.objects.create(name="On call", address="json://127.0.0.1:9", site=old_site)
    EditorLimit.objects.create(user=editor).sites.add(old_site)
    return [old_site, Site.objects.create(name="b", resource="b.example", simul=2)]


def test_merge_form_describes_sites_and_preselects_none(admin_client, sites):
    response = post_action(admin_client, "merge_selected_sites", sites)
    for line in ["Category: Bad", "Testing: archived", "Resource: b.example", *RELATION_LINES]:
        assert line in extract_text(response)
    assert "target" not in read_form_data(response)
    assert "Choose the site" in post_action(admin_client, "merge_selected_sites", sites, apply="").text
    assert Site.objects.count() == 2


def test_merge_keeps_default_category_and_editor_access(admin_client, sites, editor):
    post_action(admin_client, "merge_selected_sites", sites, apply="", target=sites[1].pk)
    [site] = get_editable_sites(editor)
    assert (site.name, site.category_name, site.archived) == ("b", "Default", False)
    assert site.pools.count() == site.alert_targets.count() == 1


def test_site_deletion_lists_related_configuration(admin_client, sites):
    single_page = admin_client.get(get_admin_url(sites[0], "delete"))
    for response in (single_page, post_action(admin_client, "delete_selected", sites)):
        assert [line for line in RELATION_LINES if line not in extract_text(response)] == []


def test_category_deletion_names_destination_and_alert_targets(admin_client, sites):
    Category.objects.update(muted=True)
    AlertTarget.objects.create(name="Tier", address="json://127.0.0.1:9", category=sites[0].category)
    text = extract_text(admin_client.get(get_admin_url(sites[0].category, "delete")))
    assert "The sites of Bad move to Default: a. Their alerts are then no longer muted." in text
    assert "Alert target: Tier" in text


def test_editor_limit_lists_sites_and_warns_on_deletion(admin_client, sites, editor):
    url = "/admin/exerciser/editorlimit/"
    assert extract_text(admin_client.get(url), "td.field-site_names") == "a"
    selection = {"action": "delete_selected", "_selected_action": editor.editor_limit.pk}
    single_page = admin_client.get(get_admin_url(editor.editor_limit, "delete"))
    for response in (single_page, admin_client.post(url, selection)):
        assert "editor can edit every site" in response.text


@pytest.mark.parametrize("name", ["Known  Bad", "known\u00a0bad"])
def test_category_that_differs_only_in_whitespace_is_rejected(admin_client, name):
    Category.objects.create(name="Known Bad")
    response = admin_client.post("/admin/exerciser/category/add/", {"name": name, "order": 0})
    assert "That category exists already" in response.text


def test_category_filter_offers_default(admin_client, sites):
    response = admin_client.get(f"{SITE_LIST_URL}?category__isnull=True")
    assert extract_text(response, "[data-filter-title=category] .selected") == "Default"
    assert list(response.context["cl"].result_list) == [sites[1]]


def test_excessive_simul_names_per_site_limit(admin_client, sites):
    url = get_admin_url(sites[1])
    for response in (
        admin_client.post(url, read_form_data(admin_client.get(url)) | {"simul": 99999}),
        admin_client.post(
            SITE_LIST_URL, read_form_data(admin_client.get(SITE_LIST_URL)) | {"form-1-simul": 99999}
        ),
        post_action(admin_client, "set_simul", sites[1:], apply="", simul=99999),
    ):
        assert "GRIDEX_MAX_SIMUL" in response.text and "GRIDEX_MAX_TOTAL_SIMUL" not in response.text


def test_new_site_does_not_take_slug_of_merged_site(sites):
    call_command("sites", "merge", "a", "b")
    assert Site.objects.create(name="A!").slug == "a-2"
