"""Stored site names lose subscription ids."""

from importlib import import_module

from django.apps import apps

from exerciser.models.sites import Site
from exerciser.sites.resolver import SiteResolver

migration = import_module("exerciser.migrations.0023_public_azure_names")


def test_migration_removes_azure_subscription_ids_and_keeps_resources_resolvable(db):
    resources = [f"azure 0123abcd-0000-4000-8000-00000000000{index}" for index in range(3)]
    site_ids = [Site.objects.create(name=name).pk for name in (*resources, "Azure West")]
    Site.objects.filter(pk=site_ids[2]).update(name="Renamed")
    migration.rename_azure_sites(apps, None)
    assert list(Site.objects.order_by("pk").values_list("name", "slug")) == [
        ("azure", "azure"),
        ("azure (2)", "azure-2"),
        ("Renamed", "renamed"),
        ("Azure West", "azure-west"),
    ]
    assert list(SiteResolver().get_or_create_site_ids(resources[:2]).values()) == site_ids[:2]
