"""Health states, diagnosis causes and their display text."""

from dataclasses import dataclass
from enum import StrEnum

from exerciser.core.periods import to_local_datetime
from exerciser.models.health import Downtime


class HealthState(StrEnum):
    """Ordered from most to least suitable for job submission."""

    GOOD = "Good"
    DEGRADED = "Degraded"
    WAITING = "Waiting"
    UNKNOWN = "Unknown"
    FAILING = "Failing"
    DOWNTIME = "Downtime"


UP_STATES = (HealthState.GOOD, HealthState.DEGRADED)


class DiagnosisCause(StrEnum):
    NONE = "none"
    DOWNTIME = "downtime"
    NOT_TESTED = "not_tested"
    NO_RESULTS = "no_results"
    SYSTEM_ERROR = "own_fault"
    UNREACHABLE = "unreachable"
    AUTHENTICATION = "authentication"
    CERTIFICATE = "certificate"
    HELD = "held"
    JOBS_FAIL = "jobs_fail"
    QUEUED = "queued"
    NO_EPS = "no_eps"
    NO_MATCH = "no_match"

    @property
    def label(self) -> str:
        return _CAUSE_LABELS[self]


_CAUSE_LABELS = {
    DiagnosisCause.NONE: "Working",
    DiagnosisCause.DOWNTIME: "In a declared downtime",
    DiagnosisCause.NOT_TESTED: "Not tested",
    DiagnosisCause.NO_RESULTS: "No results yet",
    DiagnosisCause.SYSTEM_ERROR: "The fault is gridex's own",
    DiagnosisCause.UNREACHABLE: "Unreachable",
    DiagnosisCause.AUTHENTICATION: "Credential rejected",
    DiagnosisCause.CERTIFICATE: "Invalid host certificate",
    DiagnosisCause.HELD: "Jobs are held",
    DiagnosisCause.JOBS_FAIL: "Jobs run and fail",
    DiagnosisCause.QUEUED: "Accepted and queued",
    DiagnosisCause.NO_EPS: "No EPs",
    DiagnosisCause.NO_MATCH: "No slot matches",
}


@dataclass(frozen=True)
class Diagnosis:
    """Public, except for a message that `evidence` quotes as “message”, which `MessageFilter` filters."""

    cause: DiagnosisCause
    evidence: str
    remedy: str = ""

    @property
    def summary(self) -> str:
        remedy_clause = f"; {self.remedy}" if self.remedy else ""
        return f"{self.cause.label}: {self.evidence}{remedy_clause}."


@dataclass(frozen=True)
class HealthStatus:
    state: HealthState
    diagnosis: Diagnosis
    since: int | None = None


def describe_downtime(downtime: Downtime) -> Diagnosis:
    end = to_local_datetime(downtime.end.timestamp())
    reason = f" ({downtime.reason})" if downtime.reason else ""
    return Diagnosis(
        DiagnosisCause.DOWNTIME, f"it lasts until {end:%Y-%m-%d %H:%M %Z}{reason}", "tests resume then"
    )
