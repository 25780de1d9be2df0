"""Client for an access point's schedd. Every job action is constrained to this installation's test jobs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import batched
from typing import Any

import htcondor2

from exerciser.condor.job_ads import HistoryJob, LatestHold, QueuedJob, QueueStatus
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters

_REMOVED, _COMPLETED, _HELD = 3, 4, 5
_USER_REQUEST_HOLD_CODE = 1
_STATUSES = {
    1: QueueStatus.IDLE,
    _REMOVED: QueueStatus.REMOVING,
    _COMPLETED: QueueStatus.COMPLETED,
    _HELD: QueueStatus.HELD,
}
_JOB_ATTRIBUTES = [
    "ClusterId", "ProcId", "GridexTestId", "GridexSiteId", "GridexResource", "GridexRecipe", "QDate",
    "JobStatus", "EnteredCurrentStatus", "JobStatusOnRelease", "NumHolds", "NumSystemHolds", "HoldReason",
    "GridResourceUnavailableTime", "UserLog", "HoldReasonCode", "GridResource", "NumJobStarts", "JobRunCount",
    "LastHoldReason", "LastHoldReasonCode", "LastJobStatus",
]  # fmt: skip
_END_ATTRIBUTES = ["JobCurrentStartDate", "CompletionDate", "ExitCode", "ExitBySignal", "ExitSignal"]
# The schedd passes the constraint to its history helper as one argument, which must be short and simple.
_HISTORY_BATCH_SIZE = 500


class ScheddError(GridexError):
    """The schedd was unreachable or rejected the request."""


@contextmanager
def _translate_errors(operation: str) -> Iterator[None]:
    try:
        yield
    except (htcondor2.HTCondorException, OSError, RuntimeError, ValueError) as error:
        raise ScheddError(f"could not {operation}: {strip_control_characters(str(error))}") from None


class ScheddClient:
    def __init__(self, installation_id: str, access_point_name: str, schedd_name: str) -> None:
        self.installation_id = installation_id
        # Exclude copies by Condor-C or a job router: they keep the attributes and may be in the same queue.
        self.test_job_constraint = (
            f'GridexInstallation =?= "{installation_id}" && GridexAccessPoint =?= "{access_point_name}"'
            " && SubmitterGlobalJobId is undefined && RoutedFromJobId is undefined"
        )
        with _translate_errors("find the schedd"):
            location = htcondor2.Collector().locate(htcondor2.DaemonType.Schedd, schedd_name or None)
            if location is None:
                raise ValueError("it is not running")
            self._schedd = htcondor2.Schedd(location)
            self._address = location["MyAddress"]

    def query_start_time(self) -> int:
        """Ask the schedd itself, since the collector may still have the ad of its predecessor."""
        # `Collector.directQuery` returns the collector's copy too.
        query = partial(htcondor2.Collector(self._address).query, htcondor2.AdType.Schedd)
        with _translate_errors("read the schedd's start time"):
            try:
                ads = query()
            except htcondor2.HTCondorException:
                # A restarted schedd rejects the first query that uses an old security session.
                ads = query()
        return max((int(ad.get("DaemonStartTime", 0)) for ad in ads), default=0)

    def query_job_ads(self, constraint: str, projection: Sequence[str]) -> list[Any]:
        with _translate_errors("read the schedd's queue"):
            return list(self._schedd.query(constraint, list(projection)))

    def query_test_jobs(self) -> list[QueuedJob]:
        return [_parse_queued_job(ad) for ad in self.query_job_ads(self.test_job_constraint, _JOB_ATTRIBUTES)]

    def query_history(self, test_ids: Collection[str], since: int) -> list[HistoryJob]:
        """Return the records of `test_ids`. The scan stops at the first test job completed before `since`."""
        batches = batched(test_ids, _HISTORY_BATCH_SIZE, strict=False)
        try:
            return [
                _parse_history_job(ad) for batch in batches for ad in self._query_history_ads(batch, since)
            ]
        except ScheddError as error:
            # A schedd without HISTORY fails every such query, which must not block reconciliation.
            if "HISTORY undefined" in str(error):
                return []
            raise

    def _query_history_ads(self, test_ids: Sequence[str], since: int) -> list[Any]:
        with _translate_errors("read the schedd's history"):
            ads = self._schedd.history(
                f'{self.test_job_constraint} && stringListMember(GridexTestId, "{",".join(test_ids)}")',
                _JOB_ATTRIBUTES + _END_ATTRIBUTES,
                match=len(test_ids),
                since=f"{self.test_job_constraint} && JobStatus == {_COMPLETED}"
                f" && EnteredCurrentStatus < {since}",
            )
        return list(ads)

    def submit_jobs(self, description: Mapping[str, str], test_ids: Sequence[str]) -> None:
        with _translate_errors("submit"):
            items = ({"test": test_id} for test_id in test_ids)
            self._schedd.submit(htcondor2.Submit(dict(description)), itemdata=items)

    def release_jobs(self, jobs: Sequence[QueuedJob]) -> None:
        self._apply_job_action(htcondor2.JobAction.Release, jobs, "Released by gridex to try again")

    def remove_jobs(self, jobs: Sequence[QueuedJob], reason: str) -> None:
        self._apply_job_action(htcondor2.JobAction.Remove, jobs, f"Removed by gridex because {reason}")

    def force_remove_jobs(self, jobs: Sequence[QueuedJob]) -> None:
        self.remove_jobs([job for job in jobs if job.status == QueueStatus.STUCK], "its site is gone")
        self._apply_job_action(
            htcondor2.JobAction.RemoveX, jobs, "Removed by gridex because its site is gone"
        )

    def _apply_job_action(self, action: Any, jobs: Sequence[QueuedJob], reason: str) -> None:
        if jobs:
            with _translate_errors(f"{action.name.lower()} jobs"):
                # The bindings ignore a reason unless it is a (text, code) tuple.
                self._schedd.act(
                    action, self.build_test_id_constraint([job.test_id for job in jobs]), (reason, 0)
                )

    def build_test_id_constraint(self, test_ids: Collection[str]) -> str:
        """Return a constraint that matches `test_ids`. Job ids are unsafe: a wiped spool reuses them."""
        # A record lookup takes constant time, whereas scanning a long list blocks the schedd for minutes.
        record = "; ".join(f"'{test_id}' = true" for test_id in test_ids)
        return f"{self.test_job_constraint} && [{record}][GridexTestId] =?= true"


def _parse_queued_job(ad: Any) -> QueuedJob:
    # Suspended and transferring jobs count as running.
    status = _STATUSES.get(ad["JobStatus"], QueueStatus.RUNNING)
    is_held = status == QueueStatus.HELD
    is_held_grid_job = is_held and "GridResource" in ad
    return QueuedJob(
        cluster=ad["ClusterId"],
        proc=ad["ProcId"],
        test_id=ad["GridexTestId"],
        site_id=ad["GridexSiteId"],
        resource=ad["GridexResource"],
        submit_config_hash=ad["GridexRecipe"],
        submitted_at=ad["QDate"],
        status=QueueStatus.STUCK if is_held and ad.get("JobStatusOnRelease") == _REMOVED else status,
        status_since=ad["EnteredCurrentStatus"],
        log_path=ad["UserLog"],
        hold_count=max(ad.get("NumHolds", 0), ad.get("NumSystemHolds", 0)) if is_held else 0,
        hold_reason=strip_control_characters(str(ad.get("HoldReason", ""))) if is_held else "",
        down_since=_parse_optional_timestamp(ad.get("GridResourceUnavailableTime")),
        # The gridmanager counts a hold that it copies from the remote job as a system hold.
        is_held_by_site=is_held_grid_job
        and ad.get("HoldReasonCode") == _USER_REQUEST_HOLD_CODE
        and ad.get("NumSystemHolds", 0) >= ad.get("NumHolds", 1),
        has_started_remotely=is_held_grid_job
        and max(ad.get("NumJobStarts", 0), ad.get("JobRunCount", 0)) > 0,
        latest_hold=_parse_latest_hold(ad, status),
    )


def _parse_latest_hold(ad: Any, status: QueueStatus) -> LatestHold | None:
    if not ad.get("NumHolds"):
        return None
    prefix = "" if isinstance(ad.get("HoldReason"), str) else "Last"
    reason, code = ad.get(f"{prefix}HoldReason"), ad.get(f"{prefix}HoldReasonCode")
    # Without the code, a routine hold cannot be distinguished from a failure.
    if not isinstance(reason, str) or type(code) is not int:
        return None
    if status == QueueStatus.REMOVING:
        status = _STATUSES.get(ad.get("LastJobStatus"), status)
    return LatestHold(ad["NumHolds"], strip_control_characters(reason), code, status != QueueStatus.HELD)


def _parse_history_job(ad: Any) -> HistoryJob:
    job = _parse_queued_job(ad)
    is_completed = job.status == QueueStatus.COMPLETED
    is_signaled = ad.get("ExitBySignal") is True
    return HistoryJob(
        job,
        started_at=_parse_optional_timestamp(ad.get("JobCurrentStartDate")),
        ended_at=_parse_optional_timestamp(ad.get("CompletionDate")) or job.status_since,
        exit_code=ad.get("ExitCode", 0) if is_completed and not is_signaled else None,
        signal=ad.get("ExitSignal", 0) if is_completed and is_signaled else None,
    )


def _parse_optional_timestamp(value: object) -> int | None:
    """Return None for an unset time: 0 or Undefined, which the bindings represent as an int subclass."""
    return value if type(value) is int and value > 0 else None
