"""Permissions to edit a site and to view its private details."""

from typing import Any

from django.contrib.auth.models import AnonymousUser, Group, Permission, User
from django.db.models import QuerySet

from exerciser.models.sites import Site

EDITORS_GROUP = "Site editors"
EDITOR_PERMISSIONS = [
    "view_site",
    "describe_site",
    "view_institution",
    "add_institution",
    *(
        f"{verb}_{model}"
        for verb in ("view", "add", "change", "delete")
        for model in ("category", "downtime")
    ),
]


def has_editor_limit(user: User | AnonymousUser) -> bool:
    return not user.is_superuser and hasattr(user, "editor_limit")


def get_editable_sites(user: User | AnonymousUser) -> QuerySet[Site]:
    if not user.is_staff:
        return Site.objects.none()
    return Site.objects.filter(editor_limits__user=user.pk) if has_editor_limit(user) else Site.objects.all()


def can_view_private_details(user: User | AnonymousUser, site_id: int) -> bool:
    """Return whether `user` may view the site's raw errors, job output and user names."""
    return user.is_staff and get_editable_sites(user).filter(pk=site_id).exists()


def create_editors_group(**_: Any) -> None:
    """Handle `post_migrate`. Permissions that an operator added to the group are preserved."""
    group = Group.objects.get_or_create(name=EDITORS_GROUP)[0]
    group.permissions.add(
        *Permission.objects.filter(content_type__app_label="exerciser", codename__in=EDITOR_PERMISSIONS)
    )
