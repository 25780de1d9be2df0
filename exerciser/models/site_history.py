"""The configuration history of sites, and the slugs of merged sites."""

from django.db import models


class SiteChange(models.Model):
    """One configuration change. It outlives its site, and can contain values that visitors may not see."""

    class Action(models.TextChoices):
        ADDED = "added"
        CHANGED = "changed"
        MERGED = "merged"
        DELETED = "deleted"
        DOWNTIME = "downtime"

    class AuthorKind(models.TextChoices):
        USER = "user"
        COMMAND = "command"
        TOKEN = "token", "API token"
        TOPOLOGY = "topology"

    site = models.ForeignKey("Site", models.SET_NULL, null=True, related_name="changes")
    site_name = models.TextField(help_text="The site's name at `time`.")
    time = models.BigIntegerField(db_index=True)
    author_kind = models.TextField(choices=AuthorKind)
    author_name = models.TextField()
    action = models.TextField(choices=Action)
    values = models.JSONField(default=dict, help_text="`[old, new]` by field name.")
    note = models.TextField(blank=True)

    class Meta:
        ordering = ["-time", "-pk"]


class SiteRedirect(models.Model):
    """The slug of a site that was merged into `site`."""

    slug = models.SlugField(max_length=100, primary_key=True)
    site = models.ForeignKey("Site", models.CASCADE, related_name="redirects")
