from argparse import ArgumentParser
from typing import Any

from exerciser.core.errors import GridexError
from exerciser.core.periods import format_iso_timestamp
from exerciser.core.text import format_count
from exerciser.management.base import GridexCommand, add_format_argument
from exerciser.models.ingests import Ingest

DEFAULT_LIST_LIMIT = 50


class Command(GridexCommand):
    help = "Lists the files that were read, or takes back what one of them added."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", nargs="?", choices=["list", "undo"], default="list")
        parser.add_argument("numbers", nargs="*", type=int, metavar="NUMBER", help="the ingests to undo")
        parser.add_argument(
            "--all", action="store_true", help=f"list more than the newest {DEFAULT_LIST_LIMIT}"
        )
        add_format_argument(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["action"] == "undo":
            self._undo_ingests(options["numbers"])
        else:
            self._list_ingests(None if options["all"] else DEFAULT_LIST_LIMIT, options["format"])

    def _list_ingests(self, limit: int | None, output_format: str) -> None:
        rows = [
            [
                str(ingest.pk) if output_format == "text" else ingest.pk,
                format_iso_timestamp(ingest.created.timestamp()),
                ingest.format,
                ingest.contents,
                ingest.name,
            ]
            for ingest in Ingest.objects.all()[:limit]
        ]
        if output_format != "text":
            self.write_rows(output_format, "ingests", ("id", "time", "format", "contents", "file"), rows)
        elif rows:
            self.write_table(["Ingest", "Read at", "Format", "Contents", "File"], rows)
        else:
            self.write_line("No file has been read yet; `gridex ingest FILE` reads one.")
        if (omitted_count := Ingest.objects.count() - len(rows)) > 0:
            stream = self.stdout if output_format == "text" else self.stderr
            stream.write(f"--all lists {omitted_count:,} more.")

    def _undo_ingests(self, ingest_ids: list[int]) -> None:
        from exerciser.ingest.undo import undo_ingest

        if not ingest_ids:
            raise GridexError("undo needs the number of an ingest; `gridex ingests` lists them")
        ingests = Ingest.objects.in_bulk([ingest_id for ingest_id in ingest_ids if 0 < ingest_id < 2**63])
        if missing_ids := [ingest_id for ingest_id in ingest_ids if ingest_id not in ingests]:
            raise GridexError(f"there is no ingest {missing_ids[0]}; `gridex ingests` lists them")
        for ingest_id, ingest in sorted(ingests.items(), reverse=True):
            removed_site_count = undo_ingest(ingest)
            sites_suffix = (
                f", and removed {format_count(removed_site_count, 'sites')} that had nothing else"
                if removed_site_count
                else ""
            )
            self.write_line(f"Undid ingest {ingest_id}, {ingest.name}{sites_suffix}.")
