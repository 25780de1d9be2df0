"""Read the text or XML output of Maui's and Moab's `showq`."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import BinaryIO

from exerciser.core.errors import GridexError
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES, SkippedRecords
from exerciser.formats.streams.records import iter_numbered_lines, iter_xml_elements

RUNNING, IDLE, BLOCKED = "running", "idle", "blocked"
_SECTIONS_BY_HEADING = {
    "active": RUNNING,
    "idle": IDLE,
    "eligible": IDLE,
    "blocked": BLOCKED,
    "non-queued": BLOCKED,
}
_SECTION_NAME_PATTERN = "|".join(_SECTIONS_BY_HEADING)
# Maui's `showq -r` and `-i` have no section heading, only these columns.
_SECTIONS_BY_COLUMN = {"MHOST": RUNNING, "SYSTEMQUEUETIME": IDLE}
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")

_TEXT_FORMAT_PATTERN = re.compile(
    rf"(?:{_SECTION_NAME_PATTERN}|completed)\s+jobs\s*-{{3}}|JobName\s.{{0,40}}\sXFactor\s".encode(),
    re.IGNORECASE,
)
_XML_FORMAT_PATTERN = re.compile(rb"<Object>\s*queue\s*<|<cluster\s[^<>]*Local(?:Up|Alloc)Procs")
# The following patterns match lines with normalized whitespace.
_HEADING_PATTERN = re.compile(r"([a-z-]{1,20}) jobs(?: ?-{3}|$)", re.IGNORECASE)
_PROCESSOR_COUNT_PATTERN = re.compile(
    r"\b(\d{1,9}) of (\d{1,9}) processors (?:active|in use by local)", re.IGNORECASE
)
_JOB_COUNT_PATTERN = re.compile(rf"(\d{{1,9}}) (?:({_SECTION_NAME_PATTERN}) )?jobs?\b", re.IGNORECASE)
_JOB_TOTALS_PATTERN = re.compile(rf"(?:({_SECTION_NAME_PATTERN}) |^)jobs: (\d{{1,9}})", re.IGNORECASE)
_FOOTER_PATTERN = re.compile(
    r"total jobs?:|\d+ of \d+ (?:nodes|processors)|\d+ completed|note:|[-=]+$", re.IGNORECASE
)
_JOB_ROW_PATTERN = re.compile(
    r" (?P<cpus>\d{1,9}) (?:-?\d+:[\d:]{1,20}|-?\d+days|-?INFINITY) (?:\S+ )?"
    r"(?P<weekday>\w{3}) (?P<month>\w{3}) (?P<day>\d\d?) (?P<time>\d\d?:\d\d:\d\d)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class GridJobClassifier:
    """Identifies grid jobs by global job id, account or queue."""

    account: str = ""
    queue: str = ""

    def is_grid_job(self, job: Mapping[str, str]) -> bool | None:
        """Return whether `job` (uppercase keys) is a grid job, or None if no field indicates it."""
        global_ids = filter(None, (job.get("GJID"), job.get("SJID")))
        matches = [global_id not in ("-", job.get("JOBID")) for global_id in global_ids]
        if self.queue and (queue := job.get("CLASS") or job.get("QUEUE")):
            matches.append(queue == self.queue)
        if self.account and "ACCOUNT" in job:
            matches.append(job["ACCOUNT"] == self.account)
        # Plain text has no column for accounts, but grid jobs often run as a user of that name.
        if self.account and self.account in (job.get("USER"), job.get("USERNAME")):
            matches.append(True)
        return any(matches) if matches else None


@dataclass
class WorkloadTotals:
    running_cpus: int = 0
    idle_job_count: int = 0
    wait_count: int = 0
    wait_seconds: int = 0

    @property
    def mean_wait(self) -> float | None:
        return self.wait_seconds / self.wait_count if self.wait_count else None

    def add_job(self, section: str, cpus: int, wait_seconds: int | None) -> None:
        self.running_cpus += cpus if section == RUNNING else 0
        self.idle_job_count += section == IDLE
        # A blocked job waits on its owner or a policy, not on capacity, so its wait is excluded.
        if wait_seconds is not None and section != BLOCKED:
            self.wait_count += 1
            self.wait_seconds += max(wait_seconds, 0)


@dataclass
class ShowqSnapshot:
    time: int | None = None
    cpus_total: int | None = None
    cpus_busy: int | None = None
    job_counts: Counter[str] = field(default_factory=Counter)
    """Keyed by section. A section missing from the output has no key."""
    grid: WorkloadTotals = field(default_factory=WorkloadTotals)
    local: WorkloadTotals = field(default_factory=WorkloadTotals)
    has_grid_classification: bool = False

    @property
    def mean_wait(self) -> float | None:
        wait_count = self.grid.wait_count + self.local.wait_count
        return (self.grid.wait_seconds + self.local.wait_seconds) / wait_count if wait_count else None

    def add_job(self, section: str, is_grid: bool | None, cpus: int, wait_seconds: int | None) -> None:
        self.has_grid_classification |= is_grid is not None
        (self.grid if is_grid else self.local).add_job(section, cpus, wait_seconds)


def is_showq_output(head: bytes) -> bool:
    return bool(_TEXT_FORMAT_PATTERN.search(head) or _XML_FORMAT_PATTERN.search(head))


def read_showq_snapshots(
    stream: BinaryIO, classifier: GridJobClassifier, captured_at: datetime, skipped: SkippedRecords
) -> Iterator[ShowqSnapshot]:
    """Yield each snapshot. `captured_at` is when text output was captured, in its dates' time zone."""
    is_xml = _XML_FORMAT_PATTERN.search(stream.read(FORMAT_DETECTION_BYTES))
    stream.seek(0)
    if is_xml:
        yield from _read_xml_snapshots(stream, classifier)
    else:
        yield _ShowqTextReader(classifier, captured_at, skipped).read_snapshot(stream)


def _read_xml_snapshots(stream: BinaryIO, classifier: GridJobClassifier) -> Iterator[ShowqSnapshot]:
    snapshot, section, reported_count = ShowqSnapshot(), None, None
    for _, element in iter_xml_elements(stream, {"job"}):
        fields = {name.upper(): value.strip() for name, value in element.attrib.items()}
        if element.tag == "Data" and snapshot != ShowqSnapshot():
            yield snapshot
            snapshot, section = ShowqSnapshot(), None
        elif element.tag == "cluster":
            snapshot.time = _parse_integer_field(fields, "TIME", digits=10)
            snapshot.cpus_total = _parse_integer_field(fields, "LOCALUPPROCS")
            snapshot.cpus_busy = _parse_integer_field(fields, "LOCALALLOCPROCS")
        elif element.tag == "queue" and (section := _SECTIONS_BY_HEADING.get(fields.get("OPTION", ""))):
            reported_count = _parse_integer_field(fields, "COUNT")
            snapshot.job_counts[section] = reported_count or 0
        elif element.tag == "job" and section:
            snapshot.job_counts[section] += reported_count is None
            submitted_at = _parse_integer_field(fields, "SUBMISSIONTIME", digits=10)
            wait_end = (
                _parse_integer_field(fields, "STARTTIME", digits=10) if section == RUNNING else snapshot.time
            )
            wait_seconds = wait_end - submitted_at if wait_end and submitted_at else None
            snapshot.add_job(
                section,
                classifier.is_grid_job(fields),
                _parse_integer_field(fields, "REQPROCS") or 0,
                wait_seconds,
            )
    yield snapshot


def _parse_integer_field(fields: Mapping[str, str], name: str, digits: int = 9) -> int | None:
    text = fields.get(name, "")
    return int(text) if text.isdecimal() and len(text) <= digits else None


class _ShowqTextReader:
    def __init__(self, classifier: GridJobClassifier, captured_at: datetime, skipped: SkippedRecords) -> None:
        self.classifier, self.captured_at, self.skipped = classifier, captured_at, skipped
        self.snapshot = ShowqSnapshot()
        self.section: str | None = None
        self.columns = ["JOBID", "USERNAME"]
        self.reported_counts: dict[str, int] = {}
        self.has_headings = False

    def read_snapshot(self, stream: BinaryIO) -> ShowqSnapshot:
        for line_number, line in iter_numbered_lines(stream):
            if words := line.split():
                self._read_line(line_number, " ".join(words))
        if self.section and self.section not in self.reported_counts:
            # The output is truncated in this section, so its row count is incomplete.
            del self.snapshot.job_counts[self.section]
        for section, count in self.reported_counts.items():
            self.snapshot.job_counts[section] = count
        return self.snapshot

    def _read_line(self, line_number: int, line: str) -> None:
        if heading := _HEADING_PATTERN.match(line):
            self.has_headings = True
            self._begin_section(_SECTIONS_BY_HEADING.get(heading[1].lower()), line_number)
        elif line.upper().startswith(("JOBID ", "JOBNAME ")):
            self.columns = ["JOBID", *line.upper().split()[1:]]
            if not self.has_headings:
                sections = (_SECTIONS_BY_COLUMN[name] for name in self.columns if name in _SECTIONS_BY_COLUMN)
                self._begin_section(next(sections, None), line_number)
        elif row := _JOB_ROW_PATTERN.search(line):
            self._add_job_row(line, row)
        elif not self._read_totals(line):
            self.skipped.add("not a job or a total", line_number)
            return
        self.skipped.accepted_count += 1

    def _begin_section(self, section: str | None, line_number: int) -> None:
        if section in self.snapshot.job_counts:
            raise GridexError(
                f"line {line_number}: a second showq output begins, and text does not say when it was taken; "
                "read one at a time, with --at"
            )
        self.section = section
        if section:
            self.snapshot.job_counts[section] = 0

    def _read_totals(self, line: str) -> bool:
        if processors := _PROCESSOR_COUNT_PATTERN.search(line):
            self.snapshot.cpus_busy, self.snapshot.cpus_total = map(int, processors.groups())
        counts = _JOB_TOTALS_PATTERN.findall(line)
        if count := _JOB_COUNT_PATTERN.match(line):
            counts.append((count[2] or "", count[1]))
        for heading, job_count in counts:
            if section := _SECTIONS_BY_HEADING.get(heading.lower(), self.section):
                self.reported_counts[section] = int(job_count)
        return bool(processors or counts or _FOOTER_PATTERN.match(line))

    def _add_job_row(self, line: str, row: re.Match[str]) -> None:
        if self.section is None:
            return
        cells = line[: row.start("weekday")].split()
        # An empty cell would shift those after it.
        columns = self.columns if len(cells) == len(self.columns) - 1 else ["JOBID"]
        job = dict(zip(columns, cells, strict=False))
        self.snapshot.job_counts[self.section] += 1
        wait_seconds = self._compute_job_age(row) if self.section == IDLE else None
        self.snapshot.add_job(self.section, self.classifier.is_grid_job(job), int(row["cpus"]), wait_seconds)

    def _compute_job_age(self, row: re.Match[str]) -> int | None:
        """Return the seconds since the latest date that matches the month, day and weekday in `row`."""
        hour, minute, second = map(int, row["time"].split(":"))
        for year in range(self.captured_at.year, self.captured_at.year - 29, -1):
            with suppress(ValueError):
                month = _MONTHS.index(row["month"].title()) + 1
                queued_at = datetime(
                    year, month, int(row["day"]), hour, minute, second, tzinfo=self.captured_at.tzinfo
                )
                weekday_matches = _WEEKDAYS[queued_at.weekday()] == row["weekday"].title()
                if weekday_matches and queued_at <= self.captured_at + timedelta(days=1):
                    return int(self.captured_at.timestamp() - queued_at.timestamp())
        return None
