import sys
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path
from typing import Any

from exerciser.core.errors import GridexError
from exerciser.formats.gridfile import GridFileEntry, read_grid_file
from exerciser.formats.streams.csv_rows import MAX_FILE_BYTES
from exerciser.management.base import ActionCommand, add_format_argument, add_site_filter_arguments
from exerciser.models.sites import Site
from exerciser.registry.history import Author, update_sites
from exerciser.sites.resolver import get_site
from exerciser.sites.selection import select_sites


class Command(ActionCommand):
    help = "Manage sites. The admin has every setting; so does a grid file with a header row."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)

        add_parser = actions.add_parser("add", help="keep N test jobs at a resource")
        add_parser.add_argument(
            "resource", help="HOST[:PORT], 'condor SCHEDD COLLECTOR', 'batch slurm', 'pool NAME'..."
        )
        add_parser.add_argument("simul", type=int, metavar="N")
        add_parser.add_argument("--name")
        add_parser.add_argument("--category")

        list_parser = actions.add_parser("list", help="show every site")
        add_site_filter_arguments(list_parser)
        add_format_argument(list_parser)

        for name, help_text in (
            ("pause", "remove their test jobs, but remember Simul"),
            ("resume", "test them again"),
        ):
            action_parser = actions.add_parser(name, help=help_text)
            action_parser.add_argument("sites", nargs="*", metavar="SITE")
            action_parser.add_argument("--all", action="store_true", dest="all_sites")

        merge_parser = actions.add_parser("merge", help="move A and its history into B")
        merge_parser.add_argument("source", metavar="A")
        merge_parser.add_argument("target", metavar="B")

        import_parser = actions.add_parser("import", help="add and update sites from a grid file")
        import_parser.add_argument("file", help="- is standard input")
        import_parser.add_argument(
            "--dry-run", action="store_true", help="show the changes without making them"
        )

        actions.add_parser("export", help="print a grid file with every setting")

    def handle(self, action: str, **options: Any) -> None:
        self._author = Author.from_command(f"sites {action}")
        super().handle(action, **options)

    def _handle_add(self, **options: Any) -> None:
        fields = {key: options[key] for key in ("resource", "simul", "name", "category")}
        self._import_entries(
            [GridFileEntry(0, {key: value for key, value in fields.items() if value is not None})]
        )

    def _handle_list(self, **options: Any) -> None:
        selection = select_sites(options["site"], options["category"])
        sites = selection.filter_queryset(Site.objects.select_related("category", "institution"))
        if options["format"] != "text":
            # Imported here because the text table needs no health, whose modules are slow to load.
            from exerciser.jobs.visibility import UnrestrictedMessageFilter
            from exerciser.reports.site_list import SITE_KEYS, serialize_sites

            records = serialize_sites(sites, UnrestrictedMessageFilter())
            self.write_records(options["format"], "sites", SITE_KEYS, records)
            return
        rows = [
            (site.name, site.category_name, site.simul, site.testing_status, site.resource) for site in sites
        ]
        if rows:
            self.write_table(("Site", "Category", "Simul", "Testing", "Resource"), rows)
        elif selection.site_ids is not None:
            self.write_line("No site matches the filters.")
        else:
            self.write_line("There are no sites yet. Add one with: gridex sites add RESOURCE N")

    def _handle_pause(self, sites: list[str], all_sites: bool, paused: bool = True, **_: Any) -> None:
        if bool(sites) == all_sites:
            raise GridexError("name the sites, or give --all")
        selected_sites = (
            Site.objects.exclude(resource="") if all_sites else [get_site(name) for name in sites]
        )
        update_sites(
            Site.objects.filter(pk__in=[site.pk for site in selected_sites]), self._author, paused=paused
        )
        for site in selected_sites:
            self.write_line(f"{'Paused' if paused else 'Resumed'} {site.name}")

    def _handle_resume(self, **options: Any) -> None:
        self._handle_pause(paused=False, **options)

    def _handle_merge(self, source: str, target: str, **_: Any) -> None:
        from exerciser.capacity.maintenance import has_pruned_overlap
        from exerciser.registry.merge import merge_sites

        source_site, target_site = get_site(source), get_site(target)
        is_pruned = has_pruned_overlap(source_site.pk, target_site.pk)
        merge_sites(source_site, target_site, self._author)
        self.write_line(f"Merged {source_site.name} into {target_site.name}")
        if is_pruned:
            self.write_line(
                "For the period whose samples are pruned, CPU-hours and GB-hours are exact, peak CPUs and "
                "resource-limited percentages are upper bounds, and BCUs are a lower bound."
            )

    def _handle_import(self, file: str, dry_run: bool, **_: Any) -> None:
        with sys.stdin.buffer if file == "-" else Path(file).open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        try:
            grid_file = read_grid_file(data)
            for note in grid_file.notes:
                self.write_line(note)
            counts = self._import_entries(grid_file.entries, dry_run)
        except GridexError as error:
            raise GridexError(f"{file}: {error} (nothing was changed)") from None
        totals = ", ".join(
            f"{counts[change_type]:,} {change_type.lower()}"
            for change_type in ("Added", "Updated", "Unchanged")
        )
        self.write_line(f"{totals} (dry run: nothing was saved)" if dry_run else totals)

    def _handle_export(self, **_: Any) -> None:
        from exerciser.registry.gridfile import export_sites

        self.write_csv(export_sites())

    def _import_entries(self, entries: list[GridFileEntry], dry_run: bool = False) -> Counter[str]:
        # Imported here because it loads NumPy, which would slow `sites list`.
        from exerciser.registry.gridfile import import_sites

        counts: Counter[str] = Counter()
        for change in import_sites(entries, dry_run, self._author):
            site = change.site
            change_type = "Added" if change.is_new else "Updated" if change.changed_fields else "Unchanged"
            counts[change_type] += 1
            changed_suffix = (
                f" (changed: {', '.join(change.changed_fields)})" if change_type == "Updated" else ""
            )
            self.write_line(
                f"{change_type} {site.name}: Simul {site.simul}, {site.category_name}{changed_suffix}"
            )
            for name in change.merged_site_names:
                self.write_line(f"Merged {name} into {site.name}")
            if site.parsed_resource and site.parsed_resource.unsupported_reason:
                self.write_line(f"{site.name} gets no test jobs. {site.parsed_resource.unsupported_reason}")
        return counts
