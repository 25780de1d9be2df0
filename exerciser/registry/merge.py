"""Merge two sites, including their history."""

from copy import copy

from django.db import transaction

from exerciser.capacity import maintenance as capacity
from exerciser.core.errors import GridexError
from exerciser.formats.resources import normalize_site_key
from exerciser.health import maintenance as health
from exerciser.ingest import maintenance as ingest
from exerciser.jobs import maintenance as jobs
from exerciser.models.site_history import SiteChange, SiteRedirect
from exerciser.models.sites import TEST_FIELDS, Alias, Site
from exerciser.registry.history import DEFAULT_AUTHOR, Author, build_site_change, record_site_changes
from exerciser.sites.locks import lock_sites_for_update

# `category` is not inherited: None is the Default category, not a missing value.
_INHERITED_FIELDS = ("institution", "description", "acknowledgement")


@transaction.atomic
def merge_sites(source: Site, target: Site, author: Author = DEFAULT_AUTHOR) -> None:
    """Move all data of `source` to `target` and delete `source`. Its name and resource become aliases."""
    if source.pk == target.pk:
        raise GridexError(f"{source.name} cannot be merged with itself")
    if source.simulated != target.simulated:
        raise GridexError("a simulated site cannot be merged with a real one")
    lock_sites_for_update([source.pk, target.pk])
    for site in (source, target):
        try:
            site.refresh_from_db()
        except Site.DoesNotExist:
            raise GridexError(f"{site.name} was merged or deleted by another process") from None
    for module in (jobs, capacity, ingest, health):
        module.merge_site_data(source.pk, target.pk)
    source.aliases.update(site=target)
    source.changes.update(site=target)
    source.topology_resources.update(site=target)
    source.redirects.update(site=target)
    SiteRedirect(slug=source.slug, site=target).save()
    target.editor_limits.add(*source.editor_limits.all())

    original = copy(target)
    inherited_fields = [name for name in _INHERITED_FIELDS if not getattr(target, name)]
    for name in inherited_fields if target.resource else [*inherited_fields, *TEST_FIELDS]:
        setattr(target, name, getattr(source, name))
    target.from_trace &= source.from_trace
    source.delete()
    target.save()
    change = build_site_change(original, target)
    change.action, change.note = SiteChange.Action.MERGED, f"Merged {source.name} into {target.name}"
    record_site_changes(author, [change])

    existing_keys = {normalize_site_key(name) for name in target.aliases.values_list("name", flat=True)}
    names = {normalize_site_key(name): name for name in (source.name, source.resource) if name}
    Alias.objects.bulk_create(
        [Alias(site=target, name=name) for key, name in names.items() if key not in existing_keys],
        ignore_conflicts=True,
    )
