import uuid
from datetime import UTC, datetime

from exerciser import heartbeats
from exerciser.core import periods
from exerciser.health.assessment import assess_site_health
from exerciser.health.current import load_current_health
from exerciser.models.access_points import SiteQueue
from exerciser.models.health import Downtime
from exerciser.models.heartbeats import Heartbeat
from exerciser.models.jobs import FailureRecord, Job, JobOutcome
from exerciser.models.sites import Site
from exerciser.sites.installation import get_default_access_point

START_TIMESTAMP = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp())


class HealthScenario:
    """Writes the rows that reconciliation would write. Assigning to `now` calls `set_clock`."""

    def __init__(self, set_clock=lambda timestamp: None):
        self._set_clock = set_clock
        self.now = START_TIMESTAMP

    @property
    def now(self):
        return self._now

    @now.setter
    def now(self, timestamp):
        self._now = timestamp
        self._set_clock(timestamp)

    def create_site(self, name="alpha", **fields):
        site = Site.objects.create(name=name, **{"resource": f"{name}.example.org", "simul": 2, **fields})
        SiteQueue.objects.create(site=site, access_point=site.access_point or get_default_access_point())
        return site

    def update_site_queue(self, *sites, **state):
        SiteQueue.objects.filter(site__in=sites).update(**state)

    def create_job(self, site, **fields):
        Job.objects.create(
            site=site, test_id=uuid.uuid4().hex, cluster=1, proc=0, submitted=self.now, **fields
        )

    def record_success(self, site, count=1):
        for _ in range(count):
            self.now += 1
            self.create_job(site, ended=self.now, outcome=JobOutcome.DONE)

    def record_failure(self, site, count=1, kind="exit", message="Job exited with code 3", **fields):
        for _ in range(count):
            self.now += 1
            FailureRecord.objects.create(
                site=site, time=self.now, kind=kind, message=message, raw_message=message, **fields
            )

    def create_downtime(self, site, seconds, reason=""):
        start, end = periods.to_local_datetime(self.now), periods.to_local_datetime(self.now + seconds)
        return Downtime.objects.create(site=site, start=start, end=end, reason=reason)

    def run_assessment(self):
        heartbeats.record_heartbeat(heartbeats.get_loop_heartbeat_name("default"))
        assess_site_health()

    def advance_time(self, seconds):
        """Advance the clock by `seconds` without a heartbeat gap, and run an assessment."""
        self.now += seconds
        Heartbeat.objects.filter(name=heartbeats.WORKERS).update(recorded_at=self.now - min(seconds, 15))
        self.run_assessment()

    def assess_health(self, site):
        self.run_assessment()
        return load_current_health([site])[site.pk]
