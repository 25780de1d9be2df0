"""A progress bar for `gridex ingest` on a terminal."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO, cast

from exerciser.core.text import strip_control_characters
from exerciser.formats.streams.archives import SourceFile

MIN_PROGRESS_BYTES = 2**19


@contextmanager
def show_read_progress(source: SourceFile) -> Iterator[SourceFile]:
    """Yield `source` with a progress bar on its stream, unless it is under `MIN_PROGRESS_BYTES`."""
    size = source.stream.seek(0, os.SEEK_END)
    source.stream.seek(0)
    if size < MIN_PROGRESS_BYTES:
        yield source
        return

    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.SpinnerColumn(finished_text="storing"),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    with bar:
        wrapped_stream = bar.wrap_file(
            source.stream, size, description=strip_control_characters(source.name)[-40:]
        )
        # Buffering avoids a progress update per line.
        yield replace(
            source, stream=cast(BinaryIO, io.BufferedReader(cast(io.RawIOBase, wrapped_stream), 2**16))
        )
