"""Read job history: the schedd's file, per-job files, and `condor_history -long`, `-json` or `-xml`."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from exerciser.core.errors import GridexError
from exerciser.formats.classad.projection import ExpressionEvaluator, ProjectedAd, read_projected_ads
from exerciser.formats.classad.reader import AdExpression
from exerciser.formats.eventlog.events import discard_placeholder
from exerciser.formats.streams.limits import SkippedRecords

MAX_WALL_DAYS = 5 * 365
_DAY = 86400
_MIN_TIMESTAMP = 631152000  # 1990
_MAX_AMOUNT = 2**40
_ACCESS_POINT_UNIVERSES = (7, 12)
_UNFINISHED_STATUSES = (1, 2, 5, 6, 7)
_SITE_KEYS = (
    "machineattrglidein_resourcename0",
    "match_exp_jobglidein_resourcename",
    "match_exp_job_glidein_resourcename",
    "gridresource",
)
JOB_ATTRIBUTES = (
    *_SITE_KEYS,
    *("globaljobid", "jobstatus", "jobuniverse", "projectname", "gridexinstallation", "qdate"),
    *("routedfromjobid", "routedtojobid", "submitterglobaljobid", "numjobstarts", "remotewallclocktime"),
    *("jobcurrentstartdate", "completiondate", "enteredcurrentstatus"),
    *(key for size in ("cpus", "gpus", "memory") for key in (f"{size}provisioned", f"request{size}")),
    *(f"{scope}remote{mode}cpu" for scope in ("cumulative", "") for mode in ("user", "sys")),
)
_JOB_ID_PATTERN = re.compile(r"(?:^|#)([0-9]{1,10})\.([0-9]{1,7})(?:#|$)")
_discard_placeholder = lru_cache(4096)(discard_placeholder)


class JobRecord(NamedTuple):
    global_id: str
    """For a job that came from another schedd, the id there: that job, a CE's and its copy are one job."""
    is_routed_copy: bool
    job_id: int
    routed_from_id: int
    routed_to_id: int
    queued_at: int
    finished_at: int
    site_name: str
    project_name: str
    started_at: int
    seconds: int
    """The length of the last attempt."""
    earlier_seconds: int
    is_restarted: bool
    """Whether `earlier_seconds` may be from another site."""
    cpus: float
    gpus: float
    memory_mb: float | None
    cpu_seconds: float | None
    is_cpu_cumulative: bool
    """Whether `cpu_seconds` includes the earlier attempts."""


class _InvalidJobError(Exception):
    pass


def is_job_history(head: bytes) -> bool:
    """A claimed slot's ad has some attributes of its job, but only a slot has an Activity."""

    def has_attribute(names: bytes) -> bool:
        pattern = rb"""[\r\n"'\[;\s](?:%s)(?:[ \t]*=[^=?!]|"\s*:|["']\s*>)""" % names
        return re.search(pattern, b"\n" + head, re.IGNORECASE) is not None

    return has_attribute(b"JobStatus|JobCurrentStartDate|RemoteWallClockTime") and not has_attribute(
        b"Activity"
    )


def read_job_records(
    stream: BinaryIO, skipped: SkippedRecords, evaluate: ExpressionEvaluator, installation_id: str, now: int
) -> Iterator[JobRecord | str]:
    """Yield each valid job's record, or the reason why it counts for no site."""
    has_ads = False
    for line, ad in read_projected_ads(stream, skipped, JOB_ATTRIBUTES, "globaljobid", evaluate):
        has_ads = True
        try:
            yield _find_exclusion(ad, installation_id) or _parse_job_ad(ad, now)
        except _InvalidJobError as error:
            skipped.add(str(error), line)
    if not has_ads:
        raise GridexError("has no complete job ad")


def _find_exclusion(ad: ProjectedAd, installation_id: str) -> str:
    if ad.get_value("gridexinstallation") == installation_id:
        return "submitted by gridex as tests"
    if ad.get_value("jobuniverse") in _ACCESS_POINT_UNIVERSES:
        return "that ran on the access point"
    if ad.get_value("jobstatus") in _UNFINISHED_STATUSES:
        return "still in the queue"
    return ""


def _parse_job_ad(ad: ProjectedAd, now: int) -> JobRecord | str:
    if not isinstance(global_id := ad.get_value("globaljobid"), str) or not global_id:
        raise _InvalidJobError("a job with no GlobalJobId")
    wall_seconds = _get_amount(ad, "remotewallclocktime")
    if not (start := int(_get_amount(ad, "jobcurrentstartdate") or 0)):
        if wall_seconds:
            raise _InvalidJobError("a job with RemoteWallClockTime but no JobCurrentStartDate")
        return "with no run time"
    end = int(_get_amount(ad, "completiondate") or _get_amount(ad, "enteredcurrentstatus") or 0)
    if not end:
        raise _InvalidJobError("a job with no CompletionDate or EnteredCurrentStatus")
    if min(start, end) < _MIN_TIMESTAMP or max(start, end) > now + _DAY:
        raise _InvalidJobError("a job that is dated before 1990 or in the future")
    total_seconds = max(end - start, 0) if wall_seconds is None else round(wall_seconds)
    if total_seconds > MAX_WALL_DAYS * _DAY:
        raise _InvalidJobError(f"a job that ran over the limit of {MAX_WALL_DAYS:,} days")
    if not total_seconds:
        return "with no run time"
    seconds = min(max(end - start, 0), total_seconds)
    cumulative_cpu = _sum_cpu_seconds(ad, "cumulativeremoteusercpu", "cumulativeremotesyscpu")
    last_cpu = None if cumulative_cpu else _sum_cpu_seconds(ad, "remoteusercpu", "remotesyscpu")
    submitter_id, routed_from_id = (
        _find_name(ad, "submitterglobaljobid"),
        _parse_job_id(ad.get_value("routedfromjobid")),
    )
    return JobRecord(
        submitter_id or global_id,
        bool(routed_from_id),
        _parse_job_id(submitter_id or global_id),
        0 if submitter_id else routed_from_id,
        0 if submitter_id else _parse_job_id(ad.get_value("routedtojobid")),
        int(_get_amount(ad, "qdate") or start),
        end,
        _find_name(ad, *_SITE_KEYS),
        _find_name(ad, "projectname"),
        start,
        seconds,
        total_seconds - seconds,
        (_get_amount(ad, "numjobstarts") or 0) > 1,
        _get_amount(ad, "cpusprovisioned") or _get_amount(ad, "requestcpus") or 1.0,
        _get_amount(ad, "gpusprovisioned", "requestgpus") or 0.0,
        _get_amount(ad, "memoryprovisioned", "requestmemory"),
        last_cpu if last_cpu or cumulative_cpu is None else cumulative_cpu,
        cumulative_cpu is not None and not last_cpu,
    )


def _get_amount(ad: ProjectedAd, *keys: str) -> float | None:
    """Return the first of `keys` that is a non-negative number."""
    for key in keys:
        value: object = ad.values.get(key)
        if type(value) is AdExpression:
            value = ad.get_value(key)
        if isinstance(value, (int, float)) and 0 <= value < _MAX_AMOUNT:
            return float(value)
    return None


def _sum_cpu_seconds(ad: ProjectedAd, user_key: str, system_key: str) -> float | None:
    user, system = _get_amount(ad, user_key), _get_amount(ad, system_key)
    return system if user is None else user + (system or 0)


def _find_name(ad: ProjectedAd, *keys: str) -> str:
    for key in keys:
        if (
            key in ad.values
            and isinstance(value := ad.get_value(key), str)
            and (name := _discard_placeholder(value))
        ):
            return name
    return ""


def _parse_job_id(text: object) -> int:
    """Return the packed id in a GlobalJobId or in `cluster.proc`, or 0."""
    match = _JOB_ID_PATTERN.search(text) if isinstance(text, str) else None
    return int(match[1]) * 10**7 + int(match[2]) if match else 0
