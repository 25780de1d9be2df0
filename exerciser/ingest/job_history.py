"""Load job history as usage. It adds nothing to the Status Summary."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched

import orjson

from exerciser.capacity.storage.history_jobs import IntervalRow, count_ingested_jobs, insert_job_intervals
from exerciser.core.errors import GridexError
from exerciser.core.periods import Period, get_current_timestamp
from exerciser.core.text import format_count
from exerciser.formats.classad.reader import ParsedAd
from exerciser.formats.job_history import JobRecord, read_job_records
from exerciser.formats.streams.archives import SourceFile
from exerciser.ingest.types import IngestOptions, IngestSummary, compute_fingerprint, is_new_snapshot
from exerciser.models.ingests import Ingest
from exerciser.sites.installation import get_installation_id
from exerciser.sites.projects import get_or_create_project_ids
from exerciser.sites.resolver import UNASSIGNED_SITE_NAME

MAX_SITE_COUNT = 10_000
MAX_PROJECT_COUNT = 100_000
_JOBS_PER_BATCH = 10_000


def load_source(source: SourceFile, ingest: Ingest, options: IngestOptions) -> IngestSummary:
    summary = IngestSummary(Counter(jobs=0))
    builder = _RowBuilder(ingest.pk, options)
    exclusions: Counter[str] = Counter()
    repeat_count = 0
    records = read_job_records(
        source.stream, summary.skipped, _evaluate_attributes, get_installation_id(), get_current_timestamp()
    )
    for batch in batched(records, _JOBS_PER_BATCH, strict=False):
        summary.record_counts["jobs"] += len(batch)
        exclusions.update(record for record in batch if isinstance(record, str))
        jobs = Counter(record for record in batch if not isinstance(record, str))
        repeat_count += jobs.total() - len(jobs)
        insert_job_intervals(builder.build_rows(list(jobs)))
    summary.skipped.check_majority_accepted(summary.record_counts["jobs"])
    summary.notes += [f"Left out {format_count(count, 'jobs')} {why}." for why, count in exclusions.items()]
    summary.site_ids, summary.period = set(builder.site_ids.values()), builder.period
    if builder.unnamed_count and not options.site_name:
        summary.notes.append(
            f"No site is named in {format_count(builder.unnamed_count, 'jobs')}: "
            f"they count for {UNASSIGNED_SITE_NAME}, unless you give --site."
        )
    summary.is_new = is_new_snapshot(ingest, compute_fingerprint([builder.digest_sum]), summary.site_ids)
    if summary.is_new and (repeat_count := repeat_count + count_ingested_jobs(ingest.pk)):
        summary.notes.append(
            f"Found {format_count(repeat_count, 'jobs')} repeated or routed; each counts once."
        )
    return summary


def _evaluate_attributes(ad: ParsedAd, names: Iterable[str]) -> dict[str, object]:
    from exerciser.condor.ads import evaluate_ad_attributes

    return evaluate_ad_attributes(ad, names)


def _hash_bytes(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


class _RowBuilder:
    def __init__(self, ingest_id: int, options: IngestOptions) -> None:
        self._ingest_id, self._options = ingest_id, options
        self._project_ids: dict[str, int] = {}
        self._record_count = 0
        self.site_ids: dict[str, int] = {}
        self.period: Period | None = None
        self.unnamed_count = 0
        self.digest_sum = 0
        """The same for the same jobs in any order and format."""

    def build_rows(self, jobs: Sequence[JobRecord]) -> list[IntervalRow]:
        site_names = {self._get_site_name(job) for job in jobs}
        if any(job.is_restarted and job.earlier_seconds for job in jobs):
            site_names.add(UNASSIGNED_SITE_NAME)
        new_sites = sorted(site_names - self.site_ids.keys())
        new_projects = sorted({job.project_name for job in jobs} - self._project_ids.keys())
        if len(self.site_ids) + len(new_sites) > MAX_SITE_COUNT:
            raise GridexError(f"is over the limit of {MAX_SITE_COUNT:,} sites")
        if len(self._project_ids) + len(new_projects) > MAX_PROJECT_COUNT:
            raise GridexError(f"is over the limit of {MAX_PROJECT_COUNT:,} projects")
        self.site_ids |= self._options.sites.get_or_create_site_ids(new_sites)
        self._project_ids.update(zip(new_projects, get_or_create_project_ids(new_projects), strict=True))
        rows = [row for job in jobs for row in self._build_job_rows(job)]
        spans: list[IntervalRow | Period] = [*rows, self.period] if self.period else [*rows]
        if spans:
            self.period = Period(min(span.since for span in spans), max(span.until for span in spans))
        return rows

    def _get_site_name(self, job: JobRecord) -> str:
        return job.site_name or self._options.site_name or UNASSIGNED_SITE_NAME

    def _build_job_rows(self, job: JobRecord) -> Iterator[IntervalRow]:
        site_name = self._get_site_name(job)
        digest = _hash_bytes(orjson.dumps((site_name, *job)))
        self.digest_sum += digest
        self._record_count += 1
        self.unnamed_count += not job.site_name
        # The later record wins, then the one with a site, then a routed copy, and then the higher digest.
        has_site = site_name != UNASSIGNED_SITE_NAME
        precedence = job.finished_at << 30 | has_site << 29 | job.is_routed_copy << 28 | digest % 2**28
        job_fields = (
            *(
                self._ingest_id,
                self._record_count,
                job.job_id,
                _hash_bytes(job.global_id.encode()),
                precedence,
            ),
            *(job.routed_from_id, job.routed_to_id, job.queued_at, job.finished_at),
            *(self._project_ids[job.project_name], job.cpus, job.gpus),
            math.nan if job.memory_mb is None else job.memory_mb / 1024,
        )
        measured_seconds = job.seconds + job.earlier_seconds * job.is_cpu_cumulative
        is_measured = job.cpu_seconds is not None and measured_seconds
        cpus_consumed = (job.cpu_seconds or 0) / measured_seconds if is_measured else math.nan
        start = job.started_at
        if job.seconds:
            yield IntervalRow(
                *job_fields, cpus_consumed, self.site_ids[site_name], start, start + job.seconds
            )
        # History does not date the earlier attempts, so they are placed just before the last.
        if job.earlier_seconds:
            yield IntervalRow(
                *job_fields,
                cpus_consumed if job.is_cpu_cumulative else math.nan,
                self.site_ids[UNASSIGNED_SITE_NAME if job.is_restarted else site_name],
                start - job.earlier_seconds,
                start,
            )
