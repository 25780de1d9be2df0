from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.management.base import ActionCommand, add_format_argument
from exerciser.models.access_points import AccessPoint
from exerciser.models.sites import Site
from exerciser.registry.history import Author, update_sites
from exerciser.sites.access_points import get_access_point, get_deletion_blocker
from exerciser.sites.installation import get_default_access_point
from exerciser.sites.resolver import get_site


class Command(ActionCommand):
    help = "Manage the access points that test jobs are submitted from."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add_parser = actions.add_parser("add", help="add one; its own workers must then serve it")
        add_parser.add_argument("name")
        add_parser.add_argument(
            "--schedd", default="", help="its name, if it is not the machine's own schedd"
        )
        add_format_argument(actions.add_parser("list", help="show them"))
        assign_parser = actions.add_parser("assign", help="test these sites from an access point")
        assign_parser.add_argument("name")
        assign_parser.add_argument("sites", nargs="+", metavar="SITE")
        actions.add_parser("remove", help="remove one that has no sites").add_argument("name")

    @transaction.atomic
    def handle(self, action: str, **options: Any) -> None:
        get_default_access_point()
        super().handle(action, **options)

    def _handle_add(self, name: str, schedd: str, **_: Any) -> None:
        access_point = AccessPoint(name=name, schedd=schedd)
        access_point.full_clean()
        access_point.save()
        self.write_line(f"Added {name}. On its machine, run: gridex worker --access-point {name}")

    def _handle_list(self, format: str, **_: Any) -> None:
        rows = [
            (
                access_point.name,
                access_point.schedd,
                Site.objects.filter(access_point.site_filter).exclude(resource="").count(),
                periods.format_iso_timestamp(access_point.last_polled_at)
                if access_point.last_polled_at
                else None,
            )
            for access_point in AccessPoint.objects.all()
        ]
        if format != "text":
            self.write_rows(format, "access_points", ("name", "schedd", "site_count", "last_poll"), rows)
            return
        cells = [(name, schedd or "local", count, time or "never") for name, schedd, count, time in rows]
        self.write_table(("Access point", "Schedd", "Sites", "Queue last read"), cells)

    def _handle_assign(self, name: str, sites: list[str], **_: Any) -> None:
        access_point, selected_sites = get_access_point(name), [get_site(site) for site in sites]
        update_sites(
            Site.objects.filter(pk__in=[site.pk for site in selected_sites]),
            Author.from_command("access_points assign"),
            access_point=access_point,
        )
        for site in selected_sites:
            self.write_line(f"{site.name} is tested from {name}")

    def _handle_remove(self, name: str, **_: Any) -> None:
        access_point = get_access_point(name)
        if reason := get_deletion_blocker(access_point):
            raise GridexError(f"{name} cannot be removed: {reason}")
        access_point.delete()
        self.write_line(f"Removed {name}")
