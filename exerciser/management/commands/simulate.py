from argparse import ArgumentParser
from typing import Any

from exerciser.core.periods import parse_duration
from exerciser.management.base import GridexCommand


class Command(GridexCommand):
    help = "Add sites with made-up history, which every page labels as simulated."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--sites", type=int, default=3, help="how many (default: 3)")
        parser.add_argument("--days", type=int, default=35, help="of history, up to now (default: 35)")
        parser.add_argument("--every", default="15m", metavar="SPAN", help="between samples (default: 15m)")
        parser.add_argument("--seed", type=int, default=1, help="the same seed gives the same sites")

    def handle(self, sites: int, days: int, every: str, seed: int, **_: Any) -> None:
        from exerciser.simulation.generator import simulate_sites

        added_sites = simulate_sites(sites, days, seed, parse_duration(every, "--every"))
        self.write_line(f"Added {len(added_sites):,} simulated sites with {days:,} days of history")
        if len(added_sites) < sites:
            self.write_line(f"Left {sites - len(added_sites):,} as they are, since they exist already")
