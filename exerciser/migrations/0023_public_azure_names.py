"""Remove subscription ids from the names of `azure` sites.

The old site names remain as aliases, which only staff see.
"""

import re
from importlib import import_module
from typing import Any

from django.db import migrations
from django.db.models import Q

site_names = import_module("exerciser.migrations.0008_public_site_names")

_AZURE_RESOURCE_PATTERN = re.compile(r"azure\s+\W?[\da-f]{8}-?[\da-f]{4}", re.IGNORECASE)


def rename_site(apps: Any, site: Any, name: str, private_text: str) -> None:
    """Set the site's `name`, and replace its slug if that contains `private_text`."""
    Site, Alias, Alert = (apps.get_model("exerciser", model) for model in ("Site", "Alias", "Alert"))
    old_name, old_slug, other_sites = site.name, site.slug, Site.objects.exclude(pk=site.pk)
    if name != old_name:
        used_names = [
            *other_sites.values_list("name", flat=True),
            *Alias.objects.exclude(site=site).values_list("name", flat=True),
        ]
        site.name = site_names.choose_unused(name[:240], "{} ({})", set(map(str.lower, used_names)))
        for alias in (old_name, site.name):
            if not Alias.objects.filter(name__iexact=alias).exists():
                Alias.objects.create(site=site, name=alias)
    if f"-{site_names.build_base_slug(private_text)}-" in f"-{old_slug}-" or name != old_name:
        used_slugs = set(other_sites.values_list("slug", flat=True))
        site.slug = site_names.choose_unused(site_names.build_base_slug(site.name), "{}-{}", used_slugs)
    site.save(update_fields=["name", "slug"])
    site_names.update_alerts(Alert, site, old_name, old_slug)


def rename_azure_sites(apps: Any, schema_editor: Any) -> None:
    sites = apps.get_model("exerciser", "Site").objects.order_by("pk")
    for site in sites.filter(Q(name__istartswith="azure") | Q(slug__startswith="azure-")):
        if _AZURE_RESOURCE_PATTERN.match(site.name):
            rename_site(apps, site, "azure", site.name)
        elif re.match(r"azure-[\da-f]{8}-?[\da-f]{4}", site.slug):
            rename_site(apps, site, site.name, site.slug)


class Migration(migrations.Migration):
    dependencies = [("exerciser", "0022_api_tokens")]

    operations = [
        migrations.RunPython(rename_azure_sites, migrations.RunPython.noop),
    ]
