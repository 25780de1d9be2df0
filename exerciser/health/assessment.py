"""Evaluate every site, and store its health, state changes and alerts in one transaction."""

from operator import attrgetter

from exerciser import heartbeats
from exerciser.core import db, periods
from exerciser.health.alerts.rules import queue_site_alerts
from exerciser.health.attribution import attribute_system_errors
from exerciser.health.current import NOT_ASSESSED_DIAGNOSIS
from exerciser.health.diagnosis import diagnose_site
from exerciser.health.evidence import SiteEvidence, load_site_evidence
from exerciser.health.state_machine import HealthEvaluation, evaluate_health
from exerciser.health.states import Diagnosis, DiagnosisCause, HealthState, HealthStatus
from exerciser.models.health import SiteHealth, StateChange
from exerciser.models.sites import Site
from exerciser.sites.downtimes import load_active_downtimes
from exerciser.sites.locks import begin_test_job_transaction

NOT_RUNNING_DIAGNOSIS = Diagnosis(DiagnosisCause.SYSTEM_ERROR, "gridex was not running")
_HEALTH_FIELDS = ["state", "cause", "evidence", "remedy", "since", "window_start", "wait_seconds"]
_get_field_values = attrgetter(*_HEALTH_FIELDS)


@begin_test_job_transaction()
def assess_site_health() -> None:
    if not db.try_advisory_lock("health"):
        return
    snapshot = heartbeats.HeartbeatSnapshot(periods.get_current_timestamp())
    # Skip sites that are being deleted or merged, and lock the others against both until commit.
    site_ids = {pk for (pk,) in db.fetch_rows("SELECT id FROM exerciser_site FOR KEY SHARE SKIP LOCKED")}
    elapsed_seconds = _handle_assessment_gap(snapshot)
    previous_rows = SiteHealth.objects.in_bulk()
    evidence = _collect_evidence(site_ids, previous_rows, snapshot)
    rows = [
        _assess_site(site_evidence, previous_rows.get(site_id), elapsed_seconds, snapshot.now)
        for site_id, site_evidence in evidence.items()
    ]
    _store_health_rows(rows, previous_rows, snapshot.now)
    queue_site_alerts({evidence[row.pk].site: _to_health_status(row) for row in rows}, snapshot.now)
    heartbeats.record_heartbeat(heartbeats.WORKERS)


def _handle_assessment_gap(snapshot: heartbeats.HeartbeatSnapshot) -> int:
    """Return the seconds since the last assessment.

    If the workers' heartbeat is stale, record the gap as Unknown and return 0.
    """
    if (heartbeat := snapshot.heartbeats.get(heartbeats.WORKERS)) is None:
        return 0
    if not snapshot.get_stale_since(heartbeats.WORKERS):
        return max(snapshot.now - heartbeat.recorded_at, 0)
    heartbeats.record_heartbeat(heartbeats.RESUMED)
    unknown_fields = {
        "state": HealthState.UNKNOWN,
        "cause": NOT_RUNNING_DIAGNOSIS.cause,
        "evidence": NOT_RUNNING_DIAGNOSIS.evidence,
    }
    known_rows = SiteHealth.objects.exclude(state=HealthState.UNKNOWN)
    _record_state_changes(
        [StateChange(site_id=pk, **unknown_fields) for pk in known_rows.values_list("pk", flat=True)],
        heartbeat.recorded_at,
    )
    known_rows.update(since=heartbeat.recorded_at, remedy="", **unknown_fields)
    return 0


def _collect_evidence(
    site_ids: set[int], previous_rows: dict[int, SiteHealth], snapshot: heartbeats.HeartbeatSnapshot
) -> dict[int, SiteEvidence]:
    """Load evidence for the sites that are tested, were assessed before, or are in a downtime."""
    downtimes = load_active_downtimes(snapshot.now)
    window_starts = {
        site: _get_window_start(previous_rows.get(site.pk), snapshot.now)
        for site in Site.objects.select_related("category").order_by()
        if site.pk in site_ids
        and (site.pk in previous_rows or site.is_tested or (site.pk in downtimes and not site.simulated))
    }
    evidence = load_site_evidence(window_starts, snapshot.now)
    for site_id, site_evidence in evidence.items():
        site_evidence.downtime = downtimes.get(site_id)
    suppressed_site_ids = {site_id for site_id, row in previous_rows.items() if row.window_start is None}
    attribute_system_errors(
        [
            site_evidence
            for site_evidence in evidence.values()
            if site_evidence.site.is_tested and not site_evidence.downtime
        ],
        suppressed_site_ids,
        snapshot,
    )
    return evidence


def _get_window_start(row: SiteHealth | None, now: int) -> int:
    if row is None:
        return 0
    return now + 1 if row.window_start is None else row.window_start


def _assess_site(
    evidence: SiteEvidence, previous_row: SiteHealth | None, elapsed_seconds: int, now: int
) -> SiteHealth:
    previous_evaluation = (
        HealthEvaluation(HealthState(previous_row.state), previous_row.wait_seconds)
        if previous_row
        else HealthEvaluation()
    )
    evaluation = evaluate_health(evidence.health_inputs, previous_evaluation, elapsed_seconds)
    is_state_unchanged = (
        previous_row is not None and evaluation.state == previous_row.state != HealthState.UNKNOWN
    )
    diagnosis = diagnose_site(evidence, evaluation, now) or (
        _to_health_status(previous_row).diagnosis
        if previous_row and is_state_unchanged
        else NOT_ASSESSED_DIAGNOSIS
    )
    should_reset_window = evaluation.is_window_reset or _has_suppressed_problem(evidence)
    window_start = (
        evidence.results.last_problem_at + 1 if should_reset_window else _get_window_start(previous_row, now)
    )
    # Outages are recorded until the local network recovers, so the window has no start until then.
    has_network_error = (
        evidence.system_error is not None and evidence.system_error.component == heartbeats.NETWORK
    )
    return SiteHealth(
        site_id=evidence.site.pk,
        state=evaluation.state,
        cause=diagnosis.cause,
        evidence=diagnosis.evidence,
        remedy=diagnosis.remedy,
        since=previous_row.since if previous_row and previous_row.state == evaluation.state else now,
        window_start=None if has_network_error else window_start,
        wait_seconds=evaluation.wait_seconds,
    )


def _has_suppressed_problem(evidence: SiteEvidence) -> bool:
    """Return whether the window has a problem from a credential error, to be excluded."""
    results, error = evidence.results, evidence.system_error
    return results.problem_count > 0 and error is not None and error.component == heartbeats.CREDENTIAL


def _to_health_status(row: SiteHealth) -> HealthStatus:
    return HealthStatus(
        HealthState(row.state), Diagnosis(DiagnosisCause(row.cause), row.evidence, row.remedy), row.since
    )


def _store_health_rows(rows: list[SiteHealth], previous_rows: dict[int, SiteHealth], now: int) -> None:
    empty_row = SiteHealth()
    pairs = [(row, previous_rows.get(row.pk, empty_row)) for row in rows]
    changed_rows = [
        row for row, previous_row in pairs if _get_field_values(row) != _get_field_values(previous_row)
    ]
    SiteHealth.objects.bulk_create(
        changed_rows, update_conflicts=True, unique_fields=["site"], update_fields=_HEALTH_FIELDS
    )
    changes = [
        StateChange(site_id=row.pk, state=row.state, cause=row.cause, evidence=row.evidence)
        for row, previous_row in pairs
        if (row.state, row.cause) != (previous_row.state, previous_row.cause)
    ]
    _record_state_changes(changes, now)


def _record_state_changes(changes: list[StateChange], timestamp: int) -> None:
    StateChange.objects.filter(site__in=[change.site_id for change in changes], until=None).update(
        until=timestamp
    )
    for change in changes:
        change.since = timestamp
    StateChange.objects.bulk_create(changes)
