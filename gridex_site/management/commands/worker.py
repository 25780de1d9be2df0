from argparse import ArgumentParser
from typing import Any

from exerciser.core.errors import GridexError
from exerciser.core.queues import MAIN_QUEUE, SLOW_QUEUE
from exerciser.management.base import GridexCommand
from exerciser.models.access_points import DEFAULT_ACCESS_POINT, AccessPoint
from gridex_site.stack.workers import get_broker_url, get_worker_name, ping_worker, run_celery


class Command(GridexCommand):
    help = "Run only a worker. With no option it runs the default access point's submission loop, and health."

    def add_arguments(self, parser: ArgumentParser) -> None:
        role = parser.add_mutually_exclusive_group()
        role.add_argument("--slow", action="store_true", help="sample pools, analyse matches and send alerts")
        role.add_argument("--access-point", metavar="NAME", help="run only that access point's loop")
        parser.add_argument("--check", action="store_true", help="only ask whether that worker runs here")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["slow"]:
            queues = [SLOW_QUEUE]
        elif options["access_point"]:
            queues = [AccessPoint(name=options["access_point"]).queue]
        else:
            queues = [MAIN_QUEUE, AccessPoint(name=DEFAULT_ACCESS_POINT).queue]
        if not options["check"]:
            run_celery(
                "worker", f"--queues={','.join(queues)}", f"--hostname={get_worker_name(queues[0])}",
                "--concurrency=3", "--without-gossip", "--without-mingle", "--without-heartbeat",
            )  # fmt: skip
        elif not ping_worker(get_broker_url(), queues[0]):
            raise GridexError(f"the worker {get_worker_name(queues[0])} does not answer")
