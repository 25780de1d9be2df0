from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from exerciser.core.errors import GridexError
from exerciser.management.base import GridexCommand
from gridex_site.home import get_home_directory
from gridex_site.sandbox import scenario


class Command(GridexCommand):
    help = "Repair the sandbox's four broken sites, or break them again, to watch health and alerts follow."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["repair", "break"])

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.GRIDEX_SANDBOX:
            raise GridexError(
                f"no sandbox is running in {get_home_directory()}: start one with `gridex up --sandbox`"
            )
        repaired = options["action"] == "repair"
        scenario.reconfigure_sandbox(repaired)
        state = "repaired" if repaired else "broken"
        self.write_line(f"The held, unreachable, refusing and rejected sites are now {state}.")
