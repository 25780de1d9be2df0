from django.conf import settings
from django.db import models


class EditorLimit(models.Model):
    """Restricts `user` to `sites`. The row persists when `sites` is empty, and then grants no site."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="editor_limit")
    sites = models.ManyToManyField(
        "Site",
        blank=True,
        related_name="editor_limits",
        help_text="The only sites that this user may edit and see raw errors of.",
    )

    def __str__(self) -> str:
        return str(self.user)
