"""Links to OSG Topology. `synced_values` holds the last synced values, to detect an operator's edits."""

from urllib.parse import quote

from django.db import models

from exerciser.models.health import Downtime
from exerciser.models.sites import Site

REPOSITORY_URL = "https://github.com/opensciencegrid/topology/blob/master/topology/"


class TopologyResource(models.Model):
    """A CE or Execution Endpoint. It outlives a deleted site, so that a sync does not add the site again."""

    class Status(models.TextChoices):
        ACTIVE = "active"
        INACTIVE = "inactive"
        REMOVED = "removed"

    name = models.TextField()
    registry_id = models.TextField(blank=True)
    site = models.ForeignKey(Site, models.SET_NULL, null=True, related_name="topology_resources")
    status = models.TextField(choices=Status, default=Status.ACTIVE)
    service = models.TextField()
    group_name = models.TextField(db_index=True)
    support_center = models.TextField(blank=True)
    path = models.TextField(help_text="The group's file, relative to the registry's topology directory.")
    synced_values = models.JSONField(default=dict)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def entry_url(self) -> str:
        return REPOSITORY_URL + quote(self.path)


class TopologyDowntime(models.Model):
    """A registry downtime. It outlives a deleted `downtime`, so that a sync does not add that again."""

    registry_id = models.TextField(primary_key=True)
    resource = models.ForeignKey(TopologyResource, models.CASCADE, related_name="+")
    downtime = models.OneToOneField(Downtime, models.SET_NULL, null=True, related_name="+")
    synced_values = models.JSONField(default=dict)
