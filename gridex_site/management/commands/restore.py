import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from exerciser.management.base import GridexCommand
from gridex_site.stack.backups import restore_database


class Command(GridexCommand):
    help = "Load a backup into a new GRIDEX_HOME, or into the empty database at DATABASE_URL."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="- is standard input")

    def handle(self, *args: Any, **options: Any) -> None:
        path = options["file"]
        with sys.stdin.buffer if path == Path("-") else path.open("rb") as source:
            restore_database(source)
        self.write_line("Restored the database. Start gridex to use it.")
