from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from exerciser.core.errors import GridexError
from exerciser.core.periods import format_duration, format_iso_timestamp, parse_duration
from exerciser.management.base import ActionCommand, add_format_argument
from exerciser.models.pools import Pool
from exerciser.sites.resolver import SiteResolver, find_site

POOL_KEYS = ("name", "collector", "site", "interval_seconds", "eps", "last_sample", "error")


class Command(ActionCommand):
    help = "Manage the collectors whose slots are sampled."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)

        add_parser = actions.add_parser("add", help="sample a pool's capacity")
        add_parser.add_argument("collector", help="HOST or HOST:PORT; separate redundant ones with commas")
        add_parser.add_argument("--name", default="", help="also the site of slots that name none")
        add_parser.add_argument(
            "--site", help="count all its slots for this site, whose own CE collector it is"
        )
        add_parser.add_argument("--site-attribute", default="", help="the slot attribute that names a site")
        add_parser.add_argument("--every", default="1m", metavar="SPAN", help="how often (default: 1m)")

        add_format_argument(actions.add_parser("list", help="show every pool and its last sample"))

        remove_parser = actions.add_parser(
            "remove", help="stop sampling a pool; its sites keep their history"
        )
        remove_parser.add_argument("pool", help="its name or collector")

    @transaction.atomic
    def _handle_add(self, collector: str, name: str, site: str | None, every: str, **options: Any) -> None:
        pool = Pool(
            collector=collector.strip(),
            name=name.strip(),
            site_attribute=options["site_attribute"],
            interval=parse_duration(every, "--every"),
        )
        pool.full_clean()
        if site:
            pool.site = find_site(site)
            if pool.site is None:
                pool.site_id = SiteResolver().get_or_create_site_id(site)
                self.write_line(f"Added the site {pool.site}, with Simul 0")
        pool.save()
        self.write_line(
            f"Added the pool {pool}: {pool.collector} will be sampled every {format_duration(pool.interval)}"
        )

    def _handle_list(self, format: str, **_: Any) -> None:
        pools = Pool.objects.values_list(
            "name", "collector", "site__name", "interval", "snapshot__eps", "snapshot__time", "error"
        )
        missing_time = "never" if format == "text" else None
        rows = [
            (*row, format_iso_timestamp(sampled_at) if sampled_at else missing_time, error)
            for *row, sampled_at, error in pools
        ]
        if format != "text":
            self.write_rows(format, "pools", POOL_KEYS, rows)
        elif rows:
            self.write_table(("Pool", "Collector", "Site", "Every (s)", "EPs", "Last sample", "Fault"), rows)
        else:
            self.write_line("There are no pools yet. Add one with: gridex pools add COLLECTOR")

    def _handle_remove(self, pool: str, **_: Any) -> None:
        pools = Pool.objects.all()
        matched_pool = pools.filter(name__iexact=pool).first() or pools.filter(collector__iexact=pool).first()
        if matched_pool is None:
            raise GridexError(f"there is no pool {pool!r}; `gridex pools list` shows them")
        matched_pool.delete()
        self.write_line(f"Removed the pool {matched_pool}. Its sites keep their history.")
