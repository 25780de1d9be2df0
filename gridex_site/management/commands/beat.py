from argparse import ArgumentParser
from typing import Any

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.heartbeats import HEARTBEAT_TIMEOUT, SAMPLER, WORKERS, HeartbeatSnapshot
from exerciser.management.base import GridexCommand
from gridex_site.stack.workers import run_celery


class Command(GridexCommand):
    help = "Run only the scheduler, which hands the workers their periodic tasks."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--check", action="store_true", help="only ask whether periodic tasks are being run"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        if not options["check"]:
            run_celery("beat")
            return
        snapshot = HeartbeatSnapshot(periods.get_current_timestamp())
        if not any(
            name in snapshot.heartbeats and not snapshot.get_stale_since(name) for name in (WORKERS, SAMPLER)
        ):
            raise GridexError(
                f"no {WORKERS!r} or {SAMPLER!r} heartbeat in the last {HEARTBEAT_TIMEOUT} seconds"
            )
