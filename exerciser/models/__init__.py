"""Importing a module here registers its models. Import a model from its own module."""

from exerciser.models import (
    access_points,
    alerts,
    capacity,
    connections,
    dumps,
    editors,
    health,
    heartbeats,
    identities,
    ingests,
    jobs,
    matching,
    pools,
    site_history,
    sites,
    traces,
)

__all__ = [
    "access_points",
    "alerts",
    "capacity",
    "connections",
    "dumps",
    "editors",
    "health",
    "heartbeats",
    "identities",
    "ingests",
    "jobs",
    "matching",
    "pools",
    "site_history",
    "sites",
    "traces",
]
