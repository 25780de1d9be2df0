import pytest

from exerciser.models.sites import Site
from exerciser.sites.resolver import SiteResolver

pytestmark = pytest.mark.django_db


def test_bulk_creation_uses_bounded_query_count(django_assert_max_num_queries):
    existing_site = Site.objects.create(name="site.1")
    resolver = SiteResolver()
    with django_assert_max_num_queries(6):
        ids = resolver.get_or_create_site_ids(
            ["SITE.1", "Site-2", *(f"site-{index}" for index in range(100))]
        )
    assert ids["SITE.1"] == existing_site.pk and ids["Site-2"] == ids["site-2"]
    assert Site.objects.count() == 101
    assert Site.objects.get(pk=ids["site-1"]).slug == "site-1-2"


def test_concurrently_created_site_is_reused():
    stale_resolver = SiteResolver()
    site_id = SiteResolver().get_or_create_site_id("Alpha")
    ids = stale_resolver.get_or_create_site_ids(["ALPHA", "Beta"])
    assert ids["ALPHA"] == site_id and Site.objects.count() == 2


@pytest.mark.parametrize("name", ["İstanbul", "Straße", "ΣΊΣΥΦΟΣ", "x" * 300, "\0", "日本"])
def test_unusual_name_resolves_consistently(name):
    variants = [name, name.lower(), name.upper()]
    site_ids = [SiteResolver().get_or_create_site_id(variant) for variant in variants]
    assert [SiteResolver().get_or_create_site_id(variant) for variant in variants] == site_ids


def test_names_equal_under_postgres_lowercasing_share_site():
    assert len(set(SiteResolver().get_or_create_site_ids(["İzmir", "izmir"]).values())) == 1
