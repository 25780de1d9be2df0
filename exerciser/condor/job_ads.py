"""Records for test jobs in the schedd's queue and history."""

from enum import StrEnum, auto
from typing import NamedTuple

ON_DEMAND_PREFIX = "probe-"
LOAD_TEST_PREFIX = "load-"


class QueueStatus(StrEnum):
    IDLE = auto()
    RUNNING = auto()
    HELD = auto()
    REMOVING = auto()
    STUCK = auto()
    """Held because its removal failed."""
    COMPLETED = auto()


_TERMINATING_STATUSES = frozenset({QueueStatus.REMOVING, QueueStatus.STUCK, QueueStatus.COMPLETED})


class LatestHold(NamedTuple):
    total_count: int
    """The number of holds of the job, including this one."""
    reason: str
    code: int
    is_released: bool


class QueuedJob(NamedTuple):
    cluster: int
    proc: int
    test_id: str
    site_id: int
    resource: str
    submit_config_hash: str
    submitted_at: int
    status: QueueStatus
    status_since: int
    log_path: str = ""
    hold_count: int = 0
    hold_reason: str = ""
    down_since: int | None = None
    is_held_by_site: bool = False
    """Whether someone ran condor_hold at the remote resource, as opposed to on the access point."""
    has_started_remotely: bool = False
    """Whether this is a held grid universe job that has started."""
    latest_hold: LatestHold | None = None

    @property
    def is_on_demand(self) -> bool:
        return self.test_id.startswith(ON_DEMAND_PREFIX)

    @property
    def is_load_test(self) -> bool:
        return self.test_id.startswith(LOAD_TEST_PREFIX)

    @property
    def is_terminating(self) -> bool:
        return self.status in _TERMINATING_STATUSES


class HistoryJob(NamedTuple):
    """A job in the schedd's history. If `exit_code` and `signal` are both None, it was removed."""

    job: QueuedJob
    started_at: int | None
    ended_at: int
    exit_code: int | None
    signal: int | None
