"""Detect failures of gridex components from their heartbeats."""

from collections.abc import Iterator
from dataclasses import dataclass

from exerciser import heartbeats
from exerciser.core import periods
from exerciser.health.states import Diagnosis, DiagnosisCause
from exerciser.heartbeats import FAILURE_GRACE_SECONDS, HeartbeatSnapshot
from exerciser.models.access_points import DEFAULT_ACCESS_POINT
from exerciser.models.pools import Pool
from exerciser.models.sites import Site


@dataclass(frozen=True)
class ComponentError:
    """Shown publicly. `description` and `suggested_action` are clauses, for use in a site's diagnosis."""

    component: str
    description: str
    suggested_action: str
    since: int

    @property
    def message(self) -> str:
        return _format_sentence(self.description)

    @property
    def remedy(self) -> str:
        return _format_sentence(self.suggested_action)

    @property
    def diagnosis(self) -> Diagnosis:
        cause = (
            DiagnosisCause.NO_RESULTS if self.component == heartbeats.STARTED else DiagnosisCause.SYSTEM_ERROR
        )
        return Diagnosis(cause, self.description, self.suggested_action)


_COMPONENT_ERROR_TEXTS = {
    heartbeats.STARTED: ("gridex has only just started", "look again in a minute"),
    heartbeats.WORKERS: (
        "the workers have stopped, so sites are neither tested nor assessed",
        "run gridex doctor to see whether Redis, a Celery worker or beat is down",
    ),
    heartbeats.SAMPLER: (
        "the sampler has stopped, so capacity is not being recorded",
        "start a worker with gridex worker --slow, or read its log if one is running",
    ),
    heartbeats.CREDENTIAL: (
        "a credential for test jobs is missing or has expired",
        "renew the file that gridex doctor names",
    ),
    heartbeats.SUBMISSION: (
        "some test jobs cannot be submitted",
        "run gridex doctor to see the reason",
    ),
    heartbeats.CONNECTION: (
        "a token or a setting of the access point prevents the connection to some CEs",
        "run gridex doctor to see which, and what to change",
    ),
    heartbeats.NETWORK: (
        "over half of the sites became unreachable together",
        "check the access point's network, firewall and name resolution",
    ),
}


def _format_sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def create_component_error(component: str, since: int) -> ComponentError:
    return ComponentError(component, *_COMPONENT_ERROR_TEXTS[component], since)


def find_workers_error(snapshot: HeartbeatSnapshot) -> ComponentError | None:
    since = snapshot.get_stale_since(heartbeats.WORKERS)
    return None if since is None else create_component_error(heartbeats.WORKERS, since)


def find_access_point_error(snapshot: HeartbeatSnapshot, name: str) -> ComponentError | None:
    """Return the error of access point `name`, if any.

    During startup, return the `STARTED` error instead: it suspends site evaluation, but raises no alert.
    """
    error = _find_reconciler_error(snapshot, name)
    return (
        create_component_error(heartbeats.STARTED, error.since) if error and snapshot.is_starting else error
    )


def _find_reconciler_error(snapshot: HeartbeatSnapshot, name: str) -> ComponentError | None:
    component = heartbeats.get_loop_heartbeat_name(name)
    # A new access point has no heartbeat until the first assessment creates one.
    if component in snapshot.heartbeats and (since := snapshot.get_stale_since(component)):
        description = f"no worker is running the test jobs of the access point {name}"
        return ComponentError(
            component, description, f"start one there with gridex worker --access-point {name}", since
        )
    if (since := snapshot.get_failing_since(component)) and snapshot.now - since >= FAILURE_GRACE_SECONDS:
        description = f"the schedd of the access point {name} does not answer"
        return ComponentError(
            component,
            description,
            "check that HTCondor is running there, and run gridex doctor to see the error",
            since,
        )
    return None


def list_active_access_points() -> list[str]:
    names = Site.objects.filter_enabled().order_by().values_list("access_point__name", flat=True).distinct()
    return sorted({name or DEFAULT_ACCESS_POINT for name in names})


def load_system_errors() -> list[ComponentError]:
    return find_system_errors(HeartbeatSnapshot(periods.get_current_timestamp()))


def find_system_errors(snapshot: HeartbeatSnapshot) -> list[ComponentError]:
    """Return the errors of components that are in use. Return none during the startup grace period."""
    if snapshot.is_starting:
        return []
    access_points = list_active_access_points()
    since = snapshot.get_stale_since(heartbeats.SAMPLER)
    sampler_errors = (
        [create_component_error(heartbeats.SAMPLER, since)] if since and Pool.objects.exists() else []
    )
    if (access_points or sampler_errors) and (workers_error := find_workers_error(snapshot)):
        return [workers_error]  # The other heartbeats are stale as a result.
    return (
        [*_find_submission_errors(snapshot, access_points), *sampler_errors]
        if access_points
        else sampler_errors
    )


def _find_submission_errors(
    snapshot: HeartbeatSnapshot, access_points: list[str]
) -> Iterator[ComponentError]:
    yield from filter(None, (find_access_point_error(snapshot, name) for name in access_points))
    for component in (
        heartbeats.CREDENTIAL,
        heartbeats.SUBMISSION,
        heartbeats.NETWORK,
        heartbeats.CONNECTION,
    ):
        if since := snapshot.get_failing_since(component):
            yield create_component_error(component, since)
