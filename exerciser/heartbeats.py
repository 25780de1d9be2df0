"""Liveness tracking: each gridex component records a heartbeat when it runs."""

from django.conf import settings

from exerciser.core import db, periods
from exerciser.core.text import strip_control_characters
from exerciser.models.heartbeats import Heartbeat

STARTED = "started"
WORKERS = "workers"
RESUMED = "resumed"
SAMPLER = "sampler"
# Errors that last less than this are not reported, since a busy schedd can miss a few queries.
FAILURE_GRACE_SECONDS = 15

CREDENTIAL = "credential"
SUBMISSION = "submission"
NETWORK = "network"
CONNECTION = "connection"

TOPOLOGY = "topology"
TOPOLOGY_SYNC_TIMEOUT = 15 * periods.MINUTE
UNFINISHED_SYNC_ERROR = "it did not finish"

HEARTBEAT_TIMEOUT = 30 if settings.GRIDEX_SANDBOX else 60
STARTUP_GRACE_SECONDS = 60


def get_loop_heartbeat_name(access_point: str) -> str:
    return f"loop:{access_point}"


def record_heartbeat(name: str, error: str = "") -> None:
    """Record that component `name` ran at the current time. Only `gridex doctor` displays `error`."""
    now = periods.get_current_timestamp()
    db.execute_sql(
        """
        INSERT INTO exerciser_heartbeat AS previous (name, recorded_at, error, failing_since)
        VALUES (%s, %s, %s, %s)
        ON CONFLICT (name) DO UPDATE SET recorded_at = excluded.recorded_at, error = excluded.error,
            failing_since = CASE WHEN excluded.error <> ''
                THEN coalesce(previous.failing_since, excluded.recorded_at) END
        """,
        [name, now, strip_control_characters(error), now if error else None],
    )


class HeartbeatSnapshot:
    """All heartbeats, evaluated at the timestamp `now`."""

    def __init__(self, now: int) -> None:
        self.now = now
        self.heartbeats = {heartbeat.name: heartbeat for heartbeat in Heartbeat.objects.all()}

    @property
    def is_starting(self) -> bool:
        return (
            STARTED in self.heartbeats
            and self.now - self.heartbeats[STARTED].recorded_at <= STARTUP_GRACE_SECONDS
        )

    def get_stale_since(self, name: str) -> int | None:
        """Return the timestamp of heartbeat `name` if it is older than `HEARTBEAT_TIMEOUT`, else None.

        A component that has never run is timed from the `STARTED` heartbeat.
        """
        heartbeat = self.heartbeats.get(name) or self.heartbeats.get(STARTED)
        return (
            heartbeat.recorded_at
            if heartbeat and self.now - heartbeat.recorded_at > HEARTBEAT_TIMEOUT
            else None
        )

    def get_failing_since(self, name: str) -> int | None:
        return self.heartbeats[name].failing_since if name in self.heartbeats else None

    def get_lag_seconds(self) -> dict[str, int]:
        """Return the seconds since each periodic component last ran without an error."""
        return {
            name: self.now - (heartbeat.failing_since or heartbeat.recorded_at)
            for name, heartbeat in self.heartbeats.items()
            if name in (WORKERS, SAMPLER) or name.startswith(get_loop_heartbeat_name(""))
        }
