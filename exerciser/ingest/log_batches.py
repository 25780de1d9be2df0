"""Collect small event logs and load them in one transaction. Each remains an ingest of its own."""

import io
from collections.abc import Iterator
from contextlib import suppress

from django.utils import timezone

from exerciser.core import db
from exerciser.core.errors import GridexError
from exerciser.core.text import strip_control_characters
from exerciser.formats.eventlog import BLOCK_BYTES, is_event_log
from exerciser.formats.eventlog.batches import SmallLog
from exerciser.formats.streams.archives import SourceFile
from exerciser.formats.streams.limits import FORMAT_DETECTION_BYTES
from exerciser.ingest.pipeline import begin_ingest_transaction, ingest_source, link_ingest_sites
from exerciser.ingest.types import IngestOptions, IngestSummary
from exerciser.models.ingests import EVENT_LOG_FORMAT, Ingest

IngestResult = tuple[Ingest, IngestSummary] | GridexError

MAX_BATCH_BYTES = 2**24
MAX_BATCH_LOG_COUNT = 10_000
_INGEST_COLUMNS = {
    "id": "int8", "name": "text", "format": "text", "created": "timestamptz", "contents": "text",
    "fingerprint": "text",
}  # fmt: skip


class LogBatch:
    def __init__(self, options: IngestOptions) -> None:
        self._options = options
        self._logs: list[SmallLog] = []
        self._byte_count = 0

    @property
    def is_full(self) -> bool:
        return self._byte_count >= MAX_BATCH_BYTES or len(self._logs) >= MAX_BATCH_LOG_COUNT

    def add_if_small_log(self, source: SourceFile) -> bool:
        """Copy `source` into the batch if it is an event log under `BLOCK_BYTES`. Return whether it is."""
        content = source.stream.read(FORMAT_DETECTION_BYTES)
        is_log = is_event_log(content)
        if is_log and len(content) == FORMAT_DETECTION_BYTES:
            content += source.stream.read(BLOCK_BYTES)
        if not is_log or len(content) >= BLOCK_BYTES:
            source.stream.seek(0)
            return False
        self._logs.append(SmallLog(source.name, content, source.modified_at))
        self._byte_count += len(content)
        return True

    def load_logs(self) -> Iterator[tuple[str, IngestResult]]:
        """Load and remove the collected logs. Yield each one's name and result, in order."""
        logs, self._logs, self._byte_count = self._logs, [], 0
        results = None
        if len(logs) > 1:
            # After an error, load the logs separately to find the one that causes it.
            with suppress(GridexError):
                results = self._load_together(logs)
        return zip((log.name for log in logs), results or map(self._load_separately, logs), strict=True)

    def _load_separately(self, log: SmallLog) -> IngestResult:
        try:
            return ingest_source(
                SourceFile(log.name, io.BytesIO(log.content), log.modified_at), self._options
            )
        except GridexError as error:
            return error

    def _load_together(self, logs: list[SmallLog]) -> list[IngestResult]:
        from exerciser.ingest.eventlog.batch_loader import load_logs

        with begin_ingest_transaction(self._options) as last_site_id:
            now = timezone.now()
            id_rows = db.fetch_rows(
                """SELECT nextval((SELECT pg_get_serial_sequence('exerciser_ingest', 'id')::regclass))
                   FROM generate_series(1, %s)""",
                [len(logs)],
            )
            ingests = [
                Ingest(ingest_id, strip_control_characters(log.name), EVENT_LOG_FORMAT, now, "", "")
                for (ingest_id,), log in zip(id_rows, logs, strict=True)
            ]
            results: list[IngestResult] = [
                result if isinstance(result, GridexError) else (ingest, result)
                for ingest, result in zip(ingests, load_logs(logs, ingests, self._options), strict=True)
            ]
            new_results = [result for result in results if isinstance(result, tuple) and result[1].is_new]
            rows = (
                (ingest.pk, ingest.name, ingest.format, now, summary.contents, ingest.fingerprint)
                for ingest, summary in new_results
            )
            db.copy_rows("exerciser_ingest", _INGEST_COLUMNS, rows)
            link_ingest_sites(new_results, last_site_id)
        return results
