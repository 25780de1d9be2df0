from argparse import ArgumentParser
from typing import Any

from exerciser.core.errors import GridexError
from exerciser.core.periods import parse_timestamp
from exerciser.management.base import ActionCommand, add_format_argument, add_site_filter_arguments
from exerciser.registry import downtimes
from exerciser.registry.history import Author
from exerciser.sites.resolver import get_site
from exerciser.sites.selection import select_sites


class Command(ActionCommand):
    help = "Manage the periods in which sites are not tested."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)

        add_parser = actions.add_parser("add", help="declare a downtime for one or more sites")
        add_parser.add_argument("sites", nargs="+", metavar="SITE")
        add_parser.add_argument("--since", metavar="T", required=True, help="its start")
        add_parser.add_argument("--until", metavar="T", required=True, help="its end")
        add_parser.add_argument("--unscheduled", action="store_true", help="count it against reliability")
        add_parser.add_argument("--reason", default="", metavar="TEXT", help="visitors can read this")

        list_parser = actions.add_parser("list", help="show downtimes, newest first")
        add_site_filter_arguments(list_parser)
        list_parser.add_argument("--since", metavar="T", help="only those that end after this time")
        list_parser.add_argument("--until", metavar="T", help="only those that start before this time")
        add_format_argument(list_parser)

        remove_parser = actions.add_parser("remove", help="delete a downtime")
        remove_parser.add_argument("downtime_id", type=int, metavar="ID")

    def _handle_add(self, sites: list[str], unscheduled: bool, reason: str, **options: Any) -> None:
        since, until = (parse_timestamp(options[name], name) for name in ("since", "until"))
        selected_sites, author = map(get_site, sites), Author.from_command("downtimes add")
        for downtime in downtimes.add_downtimes(selected_sites, author, since, until, unscheduled, reason):
            span = downtimes.describe_downtime_span(downtime)
            self.write_line(f"Added downtime {downtime.pk} of {downtime.site}: {span}")

    def _handle_list(self, since: str | None, until: str | None, **options: Any) -> None:
        site_ids = select_sites(options["site"], options["category"]).site_ids
        entries = list(map(downtimes.serialize_downtime, downtimes.list_downtimes(site_ids, since, until)))
        if options["format"] != "text":
            self.write_records(options["format"], "downtimes", downtimes.DOWNTIME_KEYS, entries)
        elif entries:
            rows = [
                list((e | {"id": str(e["id"]), "scheduled": "yes" if e["scheduled"] else "no"}).values())
                for e in entries
            ]
            self.write_table(("ID", "Site", "Since", "Until", "Scheduled", "Reason"), rows)
        else:
            self.write_line("There are no downtimes to show.")

    def _handle_remove(self, downtime_id: int, **_: Any) -> None:
        if (downtime := downtimes.list_downtimes().filter(pk=downtime_id).first()) is None:
            raise GridexError(f"there is no downtime {downtime_id}; `gridex downtimes list` shows them")
        downtimes.remove_downtimes([downtime], Author.from_command("downtimes remove"))
        self.write_line(f"Removed downtime {downtime_id} of {downtime.site}")
