"""Sync the downtimes that stop a site's service, by their ID."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from exerciser.core.periods import to_local_datetime
from exerciser.formats.resources import normalize_site_key
from exerciser.formats.topology.records import DowntimeRecord, Registry
from exerciser.models.health import Downtime
from exerciser.models.topology import TopologyDowntime, TopologyResource
from exerciser.registry.downtimes import describe_downtime_span
from exerciser.registry.topology.changes import TopologyChange, apply_registry_values

MAX_REASON_LENGTH = 200


def sync_downtimes(registry: Registry, now: int) -> Iterator[TopologyChange]:
    # A deleted site's downtimes are added again if an operator restores the site.
    TopologyDowntime.objects.filter(resource__site=None).delete()
    resources = TopologyResource.objects.exclude(site=None).in_bulk()
    resources_by_key = {normalize_site_key(resource.name): resource for resource in resources.values()}
    stored = Downtime.objects.select_for_update(no_key=True).in_bulk()
    links = TopologyDowntime.objects.in_bulk()
    new_links, withdrawn_links = [], []
    for registry_id in sorted(links.keys() | registry.downtimes.keys()):
        link, record = links.get(registry_id), registry.downtimes.get(registry_id)
        resource = resources_by_key.get(normalize_site_key(record.resource_name)) if record else None
        downtime = stored.get(link.downtime_id) if link and link.downtime_id else None
        if record and resource and resource.service in record.stopped_services:
            values = _get_registry_values(record)
            if link is None:
                downtime = Downtime(site_id=resource.site_id or 0)
                _set_downtime_values(downtime, values)
                new_links.append(
                    TopologyDowntime(registry_id, resource=resource, downtime=downtime, synced_values=values)
                )
                yield _describe_change("added", registry_id, resource, downtime)
            elif downtime and _update_downtime(downtime, link, resources[link.resource_id], resource, values):
                yield _describe_change("updated", registry_id, resource, downtime)
        elif link and _is_withdrawn(link, resources[link.resource_id], resource, registry, now):
            if downtime is None:
                withdrawn_links.append(link)
            elif _get_downtime_values(downtime).items() <= link.synced_values.items():
                withdrawn_links.append(link)
                yield _describe_change("removed", registry_id, resources[link.resource_id], downtime)
    TopologyDowntime.objects.filter(pk__in=[link.pk for link in withdrawn_links]).delete()
    Downtime.objects.filter(
        pk__in=[link.downtime_id for link in withdrawn_links if link.downtime_id]
    ).delete()
    Downtime.objects.bulk_create([link.downtime for link in new_links if link.downtime], batch_size=1000)
    TopologyDowntime.objects.bulk_create(new_links, batch_size=1000)


def _is_withdrawn(
    link: TopologyDowntime,
    resource: TopologyResource,
    listed_resource: TopologyResource | None,
    registry: Registry,
    now: int,
) -> bool:
    if link.registry_id in registry.downtimes:
        # An entry that still has the former name of a renamed resource stands.
        record = registry.downtimes[link.registry_id]
        is_former_name = (
            record and not listed_resource and record.resource_name == link.synced_values["resource_name"]
        )
        return record is not None and not is_former_name
    # The past downtimes of a retired resource leave the registry with it, but remain part of its history.
    is_history = resource.status != TopologyResource.Status.ACTIVE and link.synced_values["end"] <= now
    return link.synced_values["end"] >= registry.downtimes_complete_since and not is_history


def _get_registry_values(record: DowntimeRecord) -> dict[str, Any]:
    return {
        "resource_name": record.resource_name,
        "start": record.start,
        "end": record.end,
        "is_unscheduled": record.is_unscheduled,
        "reason": record.description[:MAX_REASON_LENGTH].rstrip(),
    }


def _get_downtime_values(downtime: Downtime) -> dict[str, Any]:
    return {
        "start": int(downtime.start.timestamp()),
        "end": int(downtime.end.timestamp()),
        "is_unscheduled": downtime.is_unscheduled,
        "reason": downtime.reason,
    }


def _set_downtime_values(downtime: Downtime, values: dict[str, Any]) -> None:
    downtime.start, downtime.end = to_local_datetime(values["start"]), to_local_datetime(values["end"])
    downtime.is_unscheduled, downtime.reason = values["is_unscheduled"], values["reason"]


def _update_downtime(
    downtime: Downtime,
    link: TopologyDowntime,
    old_resource: TopologyResource,
    resource: TopologyResource,
    values: dict[str, Any],
) -> bool:
    """Apply `values` to the unedited fields. Return whether `downtime` changed."""
    if (values, resource.pk) == (link.synced_values, link.resource_id):
        return False
    original = _get_downtime_values(downtime) | {"site_id": downtime.site_id}
    merged = SimpleNamespace(**original, resource_name="")
    synced_values = link.synced_values | {"site_id": old_resource.site_id}
    apply_registry_values(merged, synced_values, values | {"site_id": resource.site_id})
    link.resource, link.synced_values = resource, values
    link.save()
    # An edited start and a synced end can be out of order.
    if merged.start >= merged.end or original.items() <= vars(merged).items():
        return False
    _set_downtime_values(downtime, vars(merged))
    downtime.site_id = merged.site_id
    downtime.save()
    return True


def _describe_change(
    action: str, registry_id: str, resource: TopologyResource, downtime: Downtime
) -> TopologyChange:
    return TopologyChange(
        action, "downtime", registry_id, f"{resource.name}, {describe_downtime_span(downtime)}"
    )
