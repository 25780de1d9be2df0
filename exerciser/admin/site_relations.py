"""The configuration that refers to a site, for the pages that confirm a merge or deletion."""

from collections.abc import Iterable

from django.db.models import QuerySet

from exerciser.models.sites import Site

_RELATION_LABELS = {
    "aliases": "Alias",
    "pools": "Pool",
    "alert_targets": "Alert target",
    "check_rules": "Check",
    "editor_limits": "Access of the limited editor",
}
_COUNTED_RELATION_LABELS = {"downtimes": "Downtimes", "load_tests": "Load tests"}


def load_sites_with_relations(sites: Iterable[Site]) -> QuerySet[Site]:
    return (
        Site.objects.filter(pk__in=[site.pk for site in sites])
        .select_related("category", "institution")
        .prefetch_related(*_RELATION_LABELS, "editor_limits__user", *_COUNTED_RELATION_LABELS)
    )


def describe_site_relations(site: Site) -> list[str]:
    lines = [
        f"{label}: {related}"
        for name, label in _RELATION_LABELS.items()
        for related in getattr(site, name).all()
    ]
    return lines + [
        f"{label}: {row_count:,}"
        for name, label in _COUNTED_RELATION_LABELS.items()
        if (row_count := len(getattr(site, name).all()))
    ]
