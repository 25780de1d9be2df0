from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress

from exerciser.core.text import format_count, strip_control_characters
from exerciser.formats.topology.records import ProgressTracker
from exerciser.management.base import ActionCommand
from exerciser.registry.topology.sync import sync_topology

MAX_LISTED_CHANGES = 50


class Command(ActionCommand):
    help = "Get sites, institutions, projects and downtimes from OSG Topology."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        sync_parser = actions.add_parser(
            "sync", help="apply the registry, and keep what operators have edited"
        )
        sync_parser.add_argument(
            "sources",
            nargs="+",
            metavar="SOURCE",
            help="a checkout, an XML or JSON file, or the service's base URL",
        )
        sync_parser.add_argument("--dry-run", action="store_true", help="list the changes, and save nothing")

    def _handle_sync(self, sources: list[str], dry_run: bool, **_: Any) -> None:
        with _show_progress() as report_progress:
            changes, warnings = sync_topology(sources, dry_run, report_progress)
        for warning in warnings:
            self.stderr.write(strip_control_characters(f"warning: {warning}"))
        if dry_run or len(changes) <= MAX_LISTED_CHANGES:
            for action, kind, name, details in changes:
                self.write_line(f"{action.capitalize()} {kind} {name}" + (f": {details}" if details else ""))
        counts = Counter((change.kind, change.action) for change in changes)
        summary = ", ".join(
            f"{format_count(count, f'{kind}s')} {action}" for (kind, action), count in counts.items()
        )
        self.write_line(
            f"{summary or 'Nothing changed'}." + (" Dry run: nothing was saved." if dry_run else "")
        )


@contextmanager
def _show_progress() -> Iterator[ProgressTracker]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        yield lambda items, description: progress.track(items, description=description) if items else items
