import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from exerciser.core.errors import GridexError
from exerciser.management.base import GridexCommand
from gridex_site.stack.backups import back_up_database


class Command(GridexCommand):
    help = "Save the database to a file, whether or not gridex is running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="- is standard output")

    def handle(self, *args: Any, **options: Any) -> None:
        path = options["file"]
        if path == Path("-"):
            back_up_database(None)
            return
        if not path.parent.is_dir() or (path.exists() and not path.is_file()):
            raise GridexError(f"cannot save to {path}: give a file in a directory that exists")
        # Write to a temporary file, so that a failed backup does not overwrite an existing one.
        with tempfile.TemporaryDirectory(dir=path.parent) as directory:
            temporary_path = Path(directory, path.name)
            temporary_path.touch(mode=0o600)
            back_up_database(temporary_path)
            temporary_path.replace(path)
        self.write_line(f"Saved the database to {path}")
