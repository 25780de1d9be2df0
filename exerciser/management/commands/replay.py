from argparse import ArgumentParser
from dataclasses import fields
from typing import Any

from exerciser.management.load_tests import LoadTestRunCommand
from exerciser.sites.resolver import get_site
from exerciser.submission.load_tests import lifecycle
from exerciser.submission.load_tests.plans import ReplayOptions


class Command(LoadTestRunCommand):
    help = "Submit the jobs of a GWF or SWF workload trace to a site. The exit code is 0 only for a pass."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("trace")
        parser.add_argument("--site", required=True)
        for option in fields(ReplayOptions):
            parser.add_argument(
                f"--{option.name.replace('_', '-')}",
                type=option.type,
                default=option.default,
                metavar={float: "X", int: "N"}.get(option.type, "SPAN"),  # type: ignore[arg-type]
                help=f"{option.metadata['help']} (default: {option.default or 'no limit'})",
            )
        super().add_arguments(parser)

    def handle(self, trace: str, site: str, **options: Any) -> None:
        from exerciser.submission.load_tests.replay_plans import build_replay_plan

        selected_site = get_site(site)
        lifecycle.check_site_available(selected_site)
        replay_options = ReplayOptions.from_values(options)
        plan = build_replay_plan(selected_site, trace, replay_options, self.parse_thresholds(options))
        self.run_plan(plan, options)
