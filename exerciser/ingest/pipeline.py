"""Load one unpacked file into the database in a single transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module

from django.db import DataError, IntegrityError, transaction
from django.db.models import Max

from exerciser.core import db
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.formats import eventlog, job_history, showq
from exerciser.formats.classad import reader
from exerciser.formats.streams.archives import SourceFile, peek_stream
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES
from exerciser.formats.traces import detection
from exerciser.ingest.types import IngestOptions, IngestSummary
from exerciser.models.ingests import EVENT_LOG_FORMAT, Ingest
from exerciser.models.sites import Site
from exerciser.sites.locks import acquire_ingest_lock


class EmptyFileError(GridexError):
    pass


@dataclass(frozen=True)
class FileFormat:
    name: str
    detector: Callable[[bytes], bool]
    loader_module: str
    """A module of this package that defines `load_source`. Imported lazily, since most need NumPy."""


# Event logs and job history are tested before pool dumps, because all three contain ClassAds.
FILE_FORMATS = (
    FileFormat(EVENT_LOG_FORMAT, eventlog.is_event_log, "eventlog.loader"),
    FileFormat("workload trace", detection.is_workload_trace, "traces.loader"),
    FileFormat("showq output", showq.is_showq_output, "showq"),
    FileFormat("job history", job_history.is_job_history, "job_history"),
    FileFormat("pool dump", reader.is_classad_file, "pool_dump"),
)


def detect_file_format(head: bytes) -> FileFormat:
    if not head.strip():
        raise EmptyFileError("is empty")
    for candidate in FILE_FORMATS:
        if candidate.detector(head):
            return candidate
    raise GridexError(
        "is not a job event log, job history, a pool dump, a workload trace or showq output "
        "(for a grid file, use `gridex sites import`)"
    )


def ingest_source(source: SourceFile, options: IngestOptions) -> tuple[Ingest, IngestSummary]:
    """Load `source`. The transaction is rolled back unless the summary's `is_new` is true."""
    file_format = detect_file_format(peek_stream(source.stream, FORMAT_DETECTION_BYTES))
    load = import_module(f"exerciser.ingest.{file_format.loader_module}").load_source
    with begin_ingest_transaction(options) as last_site_id:
        ingest = Ingest.objects.create(name=strip_control_characters(source.name), format=file_format.name)
        summary: IngestSummary = load(source, ingest, options)
        summary.skipped.check_majority_accepted(max(summary.record_counts.values(), default=0))
        if summary.is_new:
            ingest.contents = summary.contents
            ingest.save()
            link_ingest_sites([(ingest, summary)], last_site_id)
        transaction.set_rollback(not summary.is_new)
    return ingest, summary


@contextmanager
def begin_ingest_transaction(options: IngestOptions) -> Iterator[int]:
    """Start a transaction that holds the ingest lock. Yield the highest existing site id."""
    is_stored, initial_site_count = False, len(options.sites)
    try:
        with transaction.atomic():
            acquire_ingest_lock()
            options.sites.reload_if_stale()
            yield Site.objects.aggregate(last=Max("pk", default=0))["last"]
            will_commit = not transaction.get_rollback()
        is_stored = will_commit
    except IntegrityError:
        options.sites.reload()
        raise GridexError("one of its sites was changed or deleted meanwhile; read it again") from None
    except DataError as error:
        raise GridexError(f"has a value that cannot be stored: {str(error).splitlines()[0]}") from None
    finally:
        if not is_stored and len(options.sites) != initial_site_count:
            # The rollback removed the sites that this transaction created.
            options.sites.reload()


def link_ingest_sites(results: Sequence[tuple[Ingest, IngestSummary]], last_site_id: int) -> None:
    rows = (
        (ingest.pk, site_id, site_id > last_site_id)
        for ingest, summary in results
        for site_id in summary.linked_site_ids or summary.site_ids
    )
    db.copy_rows(
        "exerciser_ingestsite", {"ingest_id": "int8", "site_id": "int8", "is_discovered": "bool"}, rows
    )
