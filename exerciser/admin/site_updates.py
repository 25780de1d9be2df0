"""Create or update a site from the API, with the admin's form and permissions."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest

from exerciser.core.errors import GridexError
from exerciser.models.site_history import SiteRedirect
from exerciser.models.sites import Site, validate_one_line
from exerciser.registry.aliases import set_site_aliases
from exerciser.registry.history import Author, build_site_change, record_site_changes
from exerciser.sites.access_points import get_access_point
from exerciser.sites.institutions import get_or_create_institution
from exerciser.sites.limits import lock_total_simul
from exerciser.sites.permissions import get_editable_sites, has_editor_limit
from exerciser.sites.resolver import SiteResolver, get_or_create_category

_RELATION_LOOKUPS: dict[str, Callable[[str], Model | None]] = {
    "category": get_or_create_category,
    "institution": get_or_create_institution,
    "access_point": get_access_point,
}


@transaction.atomic
def upsert_site(
    request: HttpRequest, slug: str, values: dict[str, Any], author: Author
) -> tuple[Site, bool, list[str]]:
    """Return `(site, is_new, changed_keys)`. None resets a value to its default; omitted keys are kept."""
    # This lock precedes site rows in the lock order, and serializes requests that create the same slug.
    lock_total_simul()
    stored_site = Site.objects.select_for_update(no_key=True).filter(slug=slug.lower()).first()
    _check_site_permission(request, stored_site)
    if redirect := SiteRedirect.objects.filter(slug=slug.lower()).first():
        raise GridexError(f"slug: the site {slug!r} was merged into {redirect.site.slug!r}")
    site = stored_site or Site(slug=slug.lower(), name=slug)
    form_class = admin.site.get_model_admin(Site).get_form(request, stored_site, change=bool(stored_site))
    if forbidden_keys := sorted(values.keys() - form_class.base_fields.keys()):
        raise PermissionDenied(f"{forbidden_keys[0]}: {request.user} may not set this field")
    data = {key: _build_form_value(request, site, key, value) for key, value in values.items()}
    form: Any = form_class(data, instance=site)
    # Django cleans a disabled field from its stored value.
    for key in form.fields.keys() - data.keys():
        form.fields[key].disabled = True
    if not form.is_valid():
        key, messages = next(iter(form.errors.items()))
        raise GridexError(messages[0] if key == NON_FIELD_ERRORS else f"{key}: {messages[0]}")
    change = build_site_change(form.stored_instance if stored_site else None, site)
    changed_keys = list(change.values)
    site.save(update_fields=changed_keys if stored_site else None)
    record_site_changes(author, [change])
    if "aliases" in data:
        previous_aliases = set(site.aliases.values_list("name"))
        set_site_aliases(site, form.cleaned_data["aliases"], SiteResolver(), author)
        changed_keys += ["aliases"] * (set(site.aliases.values_list("name")) != previous_aliases)
    return site, stored_site is None, changed_keys


def _check_site_permission(request: HttpRequest, site: Site | None) -> None:
    user = request.user
    if site is None:
        has_permissions = user.has_perms(["exerciser.add_site", "exerciser.change_site"])
        if not (user.is_staff and has_permissions) or has_editor_limit(user):
            raise PermissionDenied(f"slug: there is no such site, and {user} may not add one")
    elif not (
        admin.site.get_model_admin(Site).has_change_permission(request, site)
        and get_editable_sites(user).contains(site)
    ):
        raise PermissionDenied(f"slug: {user} may not change the site {site.name}")


def _build_form_value(request: HttpRequest, site: Site, key: str, value: Any) -> Any:
    try:
        if key == "aliases":
            for alias in value or []:
                validate_one_line(alias)
            return "\n".join(value or [])
        if key in _RELATION_LOOKUPS:
            return _resolve_relation_id(request, key, value) if value else None
    except ValidationError as error:
        raise GridexError(f"{key}: {error.messages[0]}") from None
    except GridexError as error:
        raise GridexError(f"{key}: {error}") from None
    if key == "name":
        return (value or "").strip() or site.name
    return getattr(Site(), key) if value is None else value


def _resolve_relation_id(request: HttpRequest, key: str, name: str) -> Any:
    """Return the id of the row called `name`. A missing one is created only if the user may add it."""
    validate_one_line(name)
    model: Any = Site._meta.get_field(key).related_model
    is_stored = model.objects.filter(name__iexact=" ".join(name.split())).exists()
    row = _RELATION_LOOKUPS[key](name)
    if row and not is_stored and not admin.site.get_model_admin(model).has_add_permission(request):
        raise PermissionDenied(f"{key}: {name!r} does not exist, and {request.user} may not add it")
    return row and row.pk
