import itertools
import re

import pytest
from django.template import Context, Template
from django.urls import reverse

from exerciser.core import periods
from exerciser.formats.eventlog import events as codes
from exerciser.jobs.live import listing, statistics
from exerciser.models.jobs import Job, JobOutcome
from exerciser.models.sites import Site

pytestmark = pytest.mark.django_db
CLUSTER_IDS = itertools.count(1)


@pytest.fixture
def site():
    return Site.objects.create(name="Campus")


def add_jobs(site, count=1, age=1000, wait=10, outcome=JobOutcome.DONE, **fields):
    submitted = periods.get_current_timestamp() - age
    times = {"submitted": submitted, "started": None if wait is None else submitted + wait}
    return Job.objects.bulk_create(
        Job(site=site, test_id=f"test-{cluster}", cluster=cluster, proc=0, outcome=outcome, **times, **fields)
        for cluster in itertools.islice(CLUSTER_IDS, count)
    )


def get_listed_jobs(response):
    return [row.job for row in response.context["rows"]]


def render_job_statistics(site):
    template = Template("{% load site_jobs %}{% render_job_statistics site period %}")
    html = template.render(Context({"site": site, "period": periods.get_trailing_period(periods.DAY)}))
    return " ".join(re.sub("<[^>]+>", " ", html).split())


def test_pagination_lists_jobs_with_equal_timestamps_once(site, client, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 4)
    oldest_first = add_jobs(site, 6, age=2000) + add_jobs(site, 6, age=1000)
    listed_jobs, start = [], ""
    for _ in range(3):
        response = client.get(reverse("jobs", args=[site.slug]), {"start": start})
        listed_jobs += get_listed_jobs(response)
        start = response.context["older"]
    assert (listed_jobs, start) == (oldest_first[::-1], "")


def test_each_filter_selects_matching_jobs(site, client):
    [old] = add_jobs(site, age=3 * periods.DAY, worker="a")
    [failed] = add_jobs(site, outcome=JobOutcome.FAILED, worker="b")
    add_jobs(Site.objects.create(name="Other"), outcome=JobOutcome.FAILED, worker="a")
    expected = {
        "outcome=failed": [failed],
        "worker=+a": [old],
        "range=day": [failed],
        f"job={old.queue_id}": [old],
        f"job={old.cluster}": [old],
        f"job={old.cluster}.1": [],
        f"job={failed.test_id}": [failed],
        "job=9999999999.9999999999&worker=%00": [],
    }
    url = reverse("jobs", args=[site.slug])
    assert {query: get_listed_jobs(client.get(f"{url}?{query}")) for query in expected} == expected


@pytest.mark.parametrize("parameter", ["outcome", "start", "since"])
def test_invalid_filter_error_names_parameter(site, client, parameter):
    response = client.get(reverse("jobs", args=[site.slug]), {parameter: "x"})
    assert response.status_code == 400
    assert f"{parameter}: " in response.text


def test_job_list_has_bounded_query_count_and_escapes_text(site, client, django_assert_max_num_queries):
    add_jobs(site, 150, worker="<b>node</b>")
    with django_assert_max_num_queries(8):
        page = client.get(reverse("jobs", args=[site.slug])).text
    assert "<b>node" not in page


def test_job_timeline_redacts_raw_text_for_anonymous_users(site, client, admin_client):
    reason = "Cannot open /home/alice/input: No such file or directory"
    event_fields = [(codes.SUBMIT, "", 0), (codes.EXECUTE, "node", 0), (codes.HELD, reason, 13)]
    events = [[code, periods.get_current_timestamp(), 0, text, number] for code, text, number in event_fields]
    [job] = add_jobs(site, outcome=JobOutcome.HELD, events=events, output="<i>ran as alice</i>")
    url = reverse("job", args=[site.slug, job.pk])

    public, private = client.get(url).text, admin_client.get(url).text

    assert re.search("Submitted.*Started.*Held.*No such file", public.partition("Timeline")[2], re.DOTALL)
    assert "alice" not in public
    assert reason in private
    assert "&lt;i&gt;ran as alice" in private


def test_job_of_other_site_or_unknown_id_returns_404(site, client):
    [job] = add_jobs(Site.objects.create(name="Other"))
    assert client.get(reverse("job", args=[site.slug, job.pk])).status_code == 404
    assert client.get(reverse("job", args=[site.slug, 10**30])).status_code == 404


def test_wait_statistics_cover_started_jobs_in_period(site):
    for wait in range(101):
        add_jobs(site, wait=wait)
    add_jobs(site, 5, wait=None, outcome=JobOutcome.QUEUED)
    add_jobs(site, 50, age=2 * periods.DAY, wait=9000)
    assert render_job_statistics(site) == (
        "Median queue wait 50 seconds 95th-percentile wait 95 seconds Test jobs that started 101 of 106 jobs"
    )


def test_statistics_are_limited_to_latest_jobs(site, monkeypatch):
    monkeypatch.setattr(statistics, "MAX_JOBS", 3)
    add_jobs(site, 9, age=2000, wait=100)
    add_jobs(site, 3, wait=7)
    assert "Median queue wait 7 seconds" in render_job_statistics(site)
    assert "of the latest 3 jobs" in render_job_statistics(site)


def test_worker_node_failing_all_jobs_is_reported(site):
    add_jobs(site, 8, outcome=JobOutcome.FAILED, worker="black-hole")
    add_jobs(site, 30, worker="healthy")
    add_jobs(site, 30, outcome=JobOutcome.FAILED)
    assert "Worker node black-hole failed 8 of its 8 test jobs" in render_job_statistics(site)
    assert "other nodes failed 0 of 30" in render_job_statistics(site)


def test_long_queued_jobs_increase_recent_wait_time(site):
    now = periods.get_current_timestamp()
    add_jobs(site, 3, age=5000, wait=60)
    add_jobs(site, age=0, wait=None, outcome=JobOutcome.QUEUED)
    assert statistics.load_recent_wait_times([site.pk], now) == {site.pk: 60}
    assert statistics.load_recent_wait_times([site.pk], now + 600)[site.pk] == pytest.approx(600, abs=60)
