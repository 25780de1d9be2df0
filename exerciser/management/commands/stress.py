from argparse import ArgumentParser
from typing import Any

from exerciser.management.load_tests import LoadTestRunCommand
from exerciser.sites.resolver import get_site
from exerciser.submission.load_tests import lifecycle, plans


class Command(LoadTestRunCommand):
    help = "Hold increasing numbers of jobs at a site, one per step. The exit code is 0 only for a pass."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("site")
        parser.add_argument("--jobs", required=True, metavar="N,N,...", help="the job count of each step")
        parser.add_argument("--step", required=True, metavar="SPAN", help="the length of each step")
        parser.add_argument(
            "--duration", metavar="SPAN", help="of each job (default: the site's, at most half of --step)"
        )
        super().add_arguments(parser)

    def handle(self, site: str, jobs: str, step: str, duration: str | None, **options: Any) -> None:
        selected_site = get_site(site)
        plan = plans.build_stress_plan(selected_site, jobs, step, duration, self.parse_thresholds(options))
        lifecycle.check_site_available(selected_site)
        self.run_plan(plan, options)
