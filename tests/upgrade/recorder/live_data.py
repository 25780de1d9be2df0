"""Write 25 days of synthetic live data through the write paths of release 0.1.0."""

import random
from datetime import UTC
from itertools import count
from unittest import mock

from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import transaction
from exerciser.capacity.answers import record_no_answer
from exerciser.condor.matching_ads import as_texts, parse_ad
from exerciser.loop.identity import default_access_point, installation_id
from input_files import DAY, HOUR, generate_slot_ads
from tests.capacity.support import add_pool, answer
from tests.jobs import logs
from tests.matching.pools import static_slot

from exerciser import periods
from exerciser.formats.eventlog import parse
from exerciser.health import heartbeats, outbox
from exerciser.health.assessment import assess_sites
from exerciser.jobs.live import Verdict, record_live
from exerciser.matching import refresh
from exerciser.matching.analysis import analyse
from exerciser.models.access_points import AccessPoint, LogPosition, ProbeRequest, SiteQueue
from exerciser.models.alerts import AlertTarget
from exerciser.models.capacity import Project
from exerciser.models.editors import EditorLimit
from exerciser.models.health import Downtime
from exerciser.models.heartbeats import Heartbeat
from exerciser.models.pools import Pool
from exerciser.models.sites import Alias, Category, Site
from exerciser.tasks.housekeeping import keep_house

PASSWORD = "upgrade-test-password"
_clusters = count(1000)


def create_configuration(now):
    production = Category.objects.create(name="Production", order=-1)
    known_bad = Category.objects.create(name="Known Bad", order=5, muted=True)
    alpha = Site.objects.create(
        name="alpha", resource="alpha.example.org", simul=2, category=production, queue="b",
        institution="Université d'Exemple", description="Synthetic CE", memory_mb=2048, rest=30,
    )  # fmt: skip
    beta = Site.objects.create(
        name="beta", resource="batch slurm", simul=1, category=production, institution="Example Lab"
    )
    gamma = Site.objects.create(name="gamma", resource="pool gamma", simul=1, institution="Example Lab")
    Site.objects.create(name="delta", resource="delta.example.org", simul=1, category=known_bad)
    Site.objects.create(name="paused", resource="paused.example.org", simul=3, paused=True)
    Site.objects.create(name="archived", archived=True)
    Alias.objects.create(site=alpha, name="ALPHA-GLIDEINS")
    for site in Site.objects.filter(simul__gt=0):
        SiteQueue.objects.create(site=site, access_point=default_access_point())
    for site, start, reason in ((alpha, now - 6 * DAY, "Power work"), (beta, now + DAY, "Kernel update")):
        end = periods.local(start + 5 * HOUR)
        Downtime.objects.create(site=site, start=periods.local(start), end=end, reason=reason)
    AlertTarget.objects.create(name="Operators", address="json://127.0.0.1:9/operators")
    AlertTarget.objects.create(name="Beta admins", address="json://127.0.0.1:9/beta", site=beta)
    AlertTarget.objects.create(name="Managers", address="json://127.0.0.1:9/managers", category=production)

    User.objects.create_superuser("admin", password=PASSWORD)
    User.objects.create_user("reader", password=PASSWORD)
    for username in ("editor", "limited-editor"):
        user = User.objects.create_user(username, password=PASSWORD, is_staff=True)
        user.groups.add(Group.objects.get(name="Site editors"))
    EditorLimit.objects.create(user=user).sites.set([alpha, gamma])


@transaction.atomic
def _record_job(site_name, event_names, step_seconds=97):
    """Record one test job whose last event is at the current time."""
    site, cluster, names = Site.objects.get(name=site_name), next(_clusters), event_names.split()
    offset = periods.now() - logs.START - step_seconds * len(names)
    tag = f"\n    gridex {installation_id()} site {site.pk} test t{cluster}"
    log = logs.event("submit", offset, cluster, tag) + "".join(
        logs.event(name, offset + step_seconds * index, cluster) for index, name in enumerate(names, 1)
    )
    result = Verdict("", f"synthetic output of {site_name}", "wn1.example.org")
    record_live(default_access_point().pk, parse(log.encode(), UTC), lambda _: result, ())


def _assess_health(delivery_error=""):
    # Steps are longer than the heartbeat timeout, which would make the time between them Unknown.
    Heartbeat.objects.filter(name=heartbeats.WORKERS).update(at=periods.now() - 15)
    heartbeats.beat(heartbeats.loop_of("default"))
    heartbeats.beat(heartbeats.SAMPLER)
    assess_sites()
    with mock.patch.object(outbox, "notify", return_value=delivery_error):
        outbox.deliver()


def _sample_pool(pool, rng):
    ads = generate_slot_ads(rng, "ALPHA-GLIDEINS", ["Physics", "Genomics", "Économie"], gpus=2)
    with transaction.atomic():
        answer(pool, periods.now(), ads + generate_slot_ads(rng, "gamma", ["Physics", "Climate"]))


def record_history(clock, now):
    """Record hourly samples and jobs, then three hours of minute samples, and prune."""
    rng = random.Random(2)
    pool = add_pool("campus", HOUR, collector="collector.example.org")
    for hours_ago in range(25 * 24, 3, -1):
        clock.move_to(now - hours_ago * HOUR)
        if hours_ago % 200 in range(50, 56):
            with transaction.atomic():
                record_no_answer(pool, periods.now())
        else:
            _sample_pool(pool, rng)
        if hours_ago % 6 == 0 or hours_ago % 144 == 143:
            is_failing = hours_ago % 120 < 30
            for _ in range(3):
                _record_job("alpha", "grid start exit", rng.randint(60, 300))
                _record_job("beta", "start exit=3" if is_failing else "start exit")
            _assess_health()
    pool.interval = 60
    pool.save()
    for minutes_ago in range(180, 0, -1):
        clock.move_to(now - minutes_ago * 60)
        _sample_pool(pool, rng)
        if minutes_ago % 10 == 0:
            _record_job("alpha", "grid start exit")
            _record_job("beta", "start hold abort")
            _record_job("delta", "down up down abort")
            _assess_health()
    clock.move_to(now)
    for name, organization in (("Physics", "Example University"), ("Genomics", "Example Institute")):
        Project.objects.filter(name=name).update(organization=organization)
    call_command("simulate", sites=1, days=8)
    keep_house()


def record_current_state(now):
    """Leave running, held and idle jobs, a match analysis and an undelivered alert."""
    for name, events in (("alpha", "grid start"), ("alpha", "grid"), ("beta", "start hold"), ("gamma", "")):
        _record_job(name, events)
    queues = SiteQueue.objects
    queues.filter(site__name="alpha").update(running=1, idle=1, oldest_idle_at=now - 97)
    queues.filter(site__name="beta").update(held=1, hold_reason="Transfer failed", holding_back=True)
    queues.filter(site__name="gamma").update(idle=1, oldest_idle_at=now)
    queues.filter(site__name="delta").update(down_since=now - HOUR)
    gamma = Site.objects.get(name="gamma")
    job_ad = parse_ad('[Owner = "tester"; RequestCpus = 1; Requirements = TARGET.Cpus >= RequestCpus]')
    slots = as_texts(static_slot(index, START="TARGET.HasSyntheticLicense") for index in range(3))
    with transaction.atomic():
        refresh._store({gamma.pk: analyse(job_ad, slots, now)}, now)
    ProbeRequest.objects.create(site=gamma, test_id="requested", expires_at=now + 600)
    LogPosition.objects.create(access_point=default_access_point(), head="a" * 32, offset=4096, tail="b" * 32)
    AccessPoint.objects.update(seen_at=now)
    Pool.objects.update(attempted=now - 60, due=now)
    AlertTarget.objects.create(name="Unreachable", address="json://127.0.0.1:9/unreachable")
    _assess_health("Synthetic delivery error")
