from django.conf import settings
from django.db import models
from django.db.models.functions import Lower

from exerciser.models.sites import validate_one_line


class ApiToken(models.Model):
    """A bearer token with the current permissions of `user`. Deleting the row revokes it."""

    name = models.CharField(
        max_length=100, validators=[validate_one_line], help_text="The author shown in a site's History."
    )
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens",
        help_text="The token has this user's permissions and editor limit.",
    )  # fmt: skip
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField("created", auto_now_add=True)
    last_used_at = models.DateTimeField("last used", null=True, editable=False)

    class Meta:
        ordering = [Lower("name")]
        verbose_name = "API token"
        constraints = [
            models.UniqueConstraint(
                Lower("name"),
                name="api_token_name",
                violation_error_message="A token of that name exists already.",
            )
        ]

    def __str__(self) -> str:
        return self.name
