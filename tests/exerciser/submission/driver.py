"""Run reconciliation ticks against real daemons, and query the schedd directly for the results."""

import os
from collections import Counter

import htcondor2

from exerciser.core import periods
from exerciser.models.access_points import AccessPoint
from exerciser.models.sites import Site
from exerciser.reports.status_summary import build_status_report
from exerciser.sites.installation import get_default_access_point, get_installation_id
from exerciser.submission.tick import reconcile_access_point
from tests.services import wait_until

IDLE, RUNNING, REMOVED, COMPLETED, HELD = 1, 2, 3, 4, 5


def create_test_site(name, resource="pool EP", simul=1, duration=0, **fields):
    return Site.objects.create(name=name, resource=resource, simul=simul, duration=duration, **fields)


def update_site_fields(site, **fields):
    Site.objects.filter(pk=site.pk).update(**fields)


def get_site_report(site):
    """Return the site's report row and a Counter of its error messages."""
    report = build_status_report(periods.get_trailing_period(periods.DAY), [site.pk])
    return report.sites[0], Counter({line.message: line.count for line in report.errors})


def connect_to_schedd(name=None):
    return htcondor2.Schedd(htcondor2.Collector().locate(htcondor2.DaemonType.Schedd, name))


class SubmissionDriver:
    def __init__(self, grid):
        self.grid = grid
        self.installation_id = get_installation_id()
        self.state_directory = grid.jobs_directory / self.installation_id
        (self.state_directory / "access-points").mkdir(parents=True)
        owner = grid.jobs_directory.stat()
        os.chown(self.state_directory / "access-points", owner.st_uid, owner.st_gid)
        get_default_access_point()

    @property
    def log_paths(self):
        return sorted(self.state_directory.glob("access-points/*/logs/*"))

    @property
    def job_directories(self):
        return sorted(self.state_directory.glob("access-points/*/jobs/*"))

    def run_tick(self):
        for access_point in AccessPoint.objects.all():
            reconcile_access_point(access_point)

    def tick_until(self, condition):
        return wait_until(lambda: self.run_tick() or condition(), description=condition)

    def build_constraint(self, site=None):
        constraint = f'GridexInstallation == "{self.installation_id}"'
        return f"{constraint} && GridexSiteId == {site.pk}" if site else constraint

    def query_queue(self, site=None, schedd_name=None):
        return connect_to_schedd(schedd_name).query(self.build_constraint(site))

    def get_job_statuses(self, site=None):
        return [ad["JobStatus"] for ad in self.query_queue(site)]

    def query_history(self, site=None):
        return connect_to_schedd().history(self.build_constraint(site), ["NumHolds", "LastRemoteHost"])

    def clear_queue(self):
        for name in (None, "second@localhost", "ce@localhost"):
            for action in (htcondor2.JobAction.Remove, htcondor2.JobAction.RemoveX):
                if self.query_queue(schedd_name=name):
                    connect_to_schedd(name).act(action, self.build_constraint())
