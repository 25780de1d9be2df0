from argparse import ArgumentParser
from typing import Any

from exerciser.core import periods
from exerciser.core.errors import GridexError
from exerciser.health.connection.reporting import format_connection_check, load_connection_checks
from exerciser.health.current import load_current_health
from exerciser.health.details import load_diagnosis_details
from exerciser.health.remedies import find_remedy
from exerciser.jobs.visibility import UnrestrictedMessageFilter
from exerciser.management.base import GridexCommand
from exerciser.matching.stored import format_stored_analysis
from exerciser.models.sites import Site
from exerciser.reports.availability import compute_uptime, load_state_intervals
from exerciser.sites.resolver import get_site

MAX_LISTED_ERRORS = 10


class Command(GridexCommand):
    help = "Says why a site, a job in the queue or a saved job is not running. It changes nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        target_group = parser.add_mutually_exclusive_group(required=True)
        target_group.add_argument("site", nargs="?", metavar="SITE", help="a site's name, slug or alias")
        target_group.add_argument("--job", metavar="ID", help="any job in the schedd's queue, such as 1234.0")
        target_group.add_argument(
            "--job-ad", metavar="FILE", help="a job saved by condor_q -long; needs --slots"
        )
        parser.add_argument("--slots", metavar="FILE", help="slots saved by condor_status -long")

    def handle(self, *args: Any, **options: Any) -> None:
        if (options["job_ad"] is None) != (options["slots"] is None):
            raise GridexError("--job-ad and --slots go together")
        if options["site"] is not None:
            self._write_site_diagnosis(get_site(options["site"]))
            return
        from exerciser.matching.explain import explain_queued_job, explain_saved_job

        if options["job"] is not None:
            lines = explain_queued_job(options["job"])
        else:
            lines = explain_saved_job(options["job_ad"], options["slots"])
        self.stdout.write("\n".join(lines))

    def _write_site_diagnosis(self, site: Site) -> None:
        health = load_current_health([site], UnrestrictedMessageFilter())[site.pk]
        since = f" since {periods.format_iso_timestamp(health.since)}" if health.since else ""
        self.write_line(f"{site.name}: {health.state}{since}")
        self.write_line(health.diagnosis.summary)
        for label, text in load_diagnosis_details(site, health.diagnosis.cause, health.diagnosis.evidence):
            self.write_line(f"{label}: {text}")
        for lines in (
            *map(format_connection_check, load_connection_checks([site]).values()),
            _format_weekly_uptime(site),
            format_stored_analysis(site.pk),
            _format_frequent_errors(site),
        ):
            if lines:
                self.stdout.write("\n".join(["", *lines]))


def _format_weekly_uptime(site: Site) -> list[str]:
    week = periods.get_trailing_period(periods.NAMED_RANGES["week"])
    uptime = compute_uptime(load_state_intervals(site.pk, week), week)
    named_fractions = zip(("availability", "reliability", "known"), uptime.fractions, strict=True)
    percentages = ", ".join(
        f"{name} {fraction:.1%}" for name, fraction in named_fractions if fraction is not None
    )
    return [f"Last 7 days: {percentages}"] if uptime.known_seconds else []


def _format_frequent_errors(site: Site) -> list[str]:
    """Format the errors of the last 24 hours or, for an untested site, of all its ingested data."""
    from exerciser.reports.job_series import find_job_data_period
    from exerciser.reports.status_summary import build_status_report

    period = periods.get_trailing_period(periods.DAY) if site.is_tested else find_job_data_period([site.pk])
    errors = build_status_report(period, [site.pk]).errors if period else []
    if not period or not errors:
        return []
    since, until = map(periods.format_iso_timestamp, (period.since, period.until))
    lines = [f"Commonest errors from {since} to {until}:"]
    for error in errors[:MAX_LISTED_ERRORS]:
        lines.append(f"{error.count:>7,}  {error.message}")
        if remedy := find_remedy(error.message):
            lines.append(f"{'':7}  To try: {remedy}.")
    return lines
