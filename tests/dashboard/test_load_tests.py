"""Load test plans, verdicts, pages, admin and commands, on stored rows."""

import io
import json
import re
from html import unescape

import pytest
from django.contrib.auth.models import Permission
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from exerciser.core.errors import GridexError
from exerciser.models.editors import EditorLimit
from exerciser.models.load_tests import LoadTest, LoadTestStep
from exerciser.models.sites import Site
from exerciser.registry.merge import merge_sites
from exerciser.submission.load_tests import lifecycle, plans, results
from exerciser.submission.load_tests.replay_plans import build_replay_plan

pytestmark = pytest.mark.django_db

ADD_URL = "/admin/exerciser/loadtest/add/"
STRESS_ARGUMENTS = ("stress", "alpha", "--jobs=4,8", "--step=30m")
# Submit time, wait, run time and cores.
TRACE_ROWS = [(100, 50, 200, 4), (130, -1, 40, 1), (140, 0, -1, 1), (150, 0, 9, 64), (160, 0, 10**6, 1)]
TRACE_TEXT = "".join(f"{n} {' '.join(map(str, row))}{' -1' * 13}\n" for n, row in enumerate(TRACE_ROWS, 1))


@pytest.fixture(autouse=True)
def site():
    return Site.objects.create(name="alpha", resource="pool ALPHA")


def run_command(*arguments):
    output = io.StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue()


def create_run(site, **thresholds):
    plan = plans.build_stress_plan(site, "4,8", "60s", None, plans.parse_thresholds(**thresholds))
    return lifecycle.create_load_test(plan)


def create_ended_run(site, running_counts=(4, 6), failure_count=0, **thresholds):
    """20 jobs of step 1 wait 1 to 20 s. A step whose running count is None has no sample."""
    run = create_run(site, **thresholds)
    start = run.started_at = run.created_at - 200
    run.ended_at = run.finished_at = start + 120
    for wait in range(1, 21):
        job = lifecycle.build_job_row(run, cpus=1, duration=30, started=start + wait, ended=start + 50)
        job.submitted, job.outcome = start, "done"
        if wait <= failure_count:
            job.outcome, job.message, job.worker = "failed", "<b>No space", "node7"
            job.failures = [[start + 70, job.message, job.worker]]
        job.save()
    for time, target, running in zip((30, 90), (4, 8), running_counts, strict=True):
        if running is not None:
            run.samples.create(
                time=start + time, target=target, running=running, queued=target - running, held=0
            )
    steps = LoadTestStep.objects.bulk_create(results.compute_step_results(run))
    run.verdict, run.reason = results.decide_verdict(run, steps)
    run.save()
    return run


@pytest.mark.parametrize(
    ("options", "verdict", "reason"),
    [
        ({"failure_count": 2, "max_wait": "19s", "min_running": 6}, "pass", "All thresholds"),
        ({"failure_count": 3}, "fail", "3 of 20 jobs"),
        ({"max_wait": "18s"}, "fail", "step 1 was 19 s"),
        ({"min_running": 7}, "fail", "At most 6"),
        ({"running_counts": (4, None)}, "stopped", "did not poll the queue in step 2"),
    ],
)
def test_verdict_applies_thresholds(site, options, verdict, reason):
    run = create_ended_run(site, **options)
    assert run.verdict == verdict
    assert reason in run.reason


@pytest.mark.parametrize(
    ("running_counts", "expected"), [((4, 6), 6), ((4, 8), None), ((2, 8), None), ((0, 0), None)]
)
def test_saturation_requires_a_target_that_was_never_reached(site, running_counts, expected):
    run = create_ended_run(site, running_counts)
    assert results.find_saturation_point(run, list(run.steps.all())) == expected


def test_briefly_empty_backlog_does_not_hide_saturation(site):
    run = create_ended_run(site)
    for offset, queued in enumerate([2, 2, 2, 0, 2], 91):
        run.samples.create(time=run.started_at + offset, target=8, running=6, queued=queued, held=0)
    assert results.find_saturation_point(run, results.compute_step_results(run)) == 6


def test_api_equals_command_and_hides_private_reason_from_visitors(site, client, admin_client):
    run = create_ended_run(site, failure_count=1)
    result = admin_client.get(f"/api/v1/load-tests/{run.pk}").json()

    assert result == json.loads(run_command("load_tests", "show", run.pk, "--format=json"))
    assert client.get("/api/v1/load-tests").json() == json.loads(run_command("load_tests", "--format=json"))
    first, second = result["steps"]
    assert (first["done_per_minute"], first["wait_median"], first["wait_p95"]) == (19, 10.5, 19)
    assert second["failing_nodes"] == [{"node": "node7", "errors": 1}]
    LoadTest.objects.update(private_reason="/etc/ce.token")
    for path in ("/api/v1/load-tests/{}", "/load-tests/{}/"):
        assert "ce.token" in admin_client.get(path.format(run.pk)).text
        assert "ce.token" not in client.get(path.format(run.pk)).text
        assert client.get(path.format(10**30)).status_code == 404
    assert "&lt;b&gt;No space" in client.get(f"/load-tests/{run.pk}/").text


def test_comparison_shows_change(site, client):
    first, second = create_ended_run(site, (4, 8)), create_ended_run(site, (4, 6))
    assert re.search(r"Peak running +8 +6 +-25", run_command("load_tests", "compare", first.pk, second.pk))
    assert "-25.0" in client.get(f"/load-tests/compare/?a={first.pk}&b={second.pk}").text
    assert client.get(f"/load-tests/compare/?a={first.pk}").status_code == 400


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--jobs=8,4", "not an increasing list"),
        ("--jobs=0", "not an increasing list"),
        ("--jobs=many", "not a list of numbers"),
        ("--jobs=2001", "GRIDEX_MAX_LOAD_TEST_JOBS"),
        ("--step=13h", "limit of 24 hours"),
        ("--duration=1h", "no job of 1h can end"),
        ("--max-errors=nan", "not a percentage"),
    ],
)
def test_invalid_parameter_starts_nothing(argument, message):
    with pytest.raises(GridexError, match=message):
        run_command(*STRESS_ARGUMENTS, argument, "--yes")
    assert not LoadTest.objects.exists()


def test_command_states_cost_and_requires_confirmation(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    output = io.StringIO()
    with pytest.raises(GridexError, match="not started"):
        call_command(*STRESS_ARGUMENTS, stdout=output)
    assert "Peak: 8 jobs\nCore-hours: up to 6.00\nEnds by: " in output.getvalue()
    assert not LoadTest.objects.exists()


def test_unfinished_run_blocks_another_and_a_merge(site):
    run, target = create_run(site), Site.objects.create(name="beta")
    with pytest.raises(GridexError, match="is pending"):
        create_run(site)
    with pytest.raises(GridexError, match="must finish"):
        merge_sites(site, target)
    run_command("load_tests", "stop", run.pk)
    merge_sites(site, target)
    assert target.load_tests.get().verdict == "stopped"


def test_replay_plan_scales_jobs_and_counts_omissions(site, tmp_path):
    (tmp_path / "trace").write_text(TRACE_TEXT)
    options = plans.ReplayOptions(speedup=10, cpu_divisor=3)
    plan = build_replay_plan(site, str(tmp_path / "trace"), options, {})
    assert plan.jobs == [(0, 20, 2, 5), (3, 4, 1, None)]
    assert max(plan.values["step_targets"]) == 2
    assert plan.values["omitted_counts"] == {
        "never ran": 1,
        "over 8 cores (--max-cpus)": 1,
        "longer than the site's run limit of 3,600 s": 1,
    }
    plan = build_replay_plan(site, str(tmp_path / "trace"), plans.ReplayOptions(skip="30s", window="5s"), {})
    assert (plan.jobs, plan.values["omitted_counts"]) == ([(0, 40, 1, None)], {"outside the window": 4})


@pytest.mark.parametrize("kind", ["stress", "replay"])
def test_admin_starts_after_confirmation_and_stops(site, admin_client, kind):
    values = {"site": site.pk, "max_errors": 5, "jobs": "4,8", "step": "1m", **vars(plans.ReplayOptions())}
    values["trace"] = SimpleUploadedFile("trace.swf", TRACE_TEXT.encode())
    confirmation = admin_client.post(f"{ADD_URL}?kind={kind}", values).text
    assert "Core-hours" in confirmation
    assert not LoadTest.objects.exists()

    signed_plan = unescape(re.search(r'name="signed_plan" value="(.*?)"', confirmation)[1])
    assert "Pending" in admin_client.post(ADD_URL, {"signed_plan": signed_plan}, follow=True).text
    run = LoadTest.objects.get(kind=kind, max_error_percent=5)
    assert run.jobs.count() == (2 if run.is_replay else 0)

    admin_client.post("/admin/exerciser/loadtest/", {"action": "stop_load_tests", "_selected_action": run.pk})
    assert LoadTest.objects.get().verdict == "stopped"


def test_admin_shows_error_beside_its_field(site, admin_client):
    response = admin_client.post(ADD_URL, {"site": site.pk, "max_errors": 5, "jobs": "8,4", "step": "1m"})
    assert list(response.context["form"].errors) == ["jobs"]


def test_editor_cannot_start_a_run(client, editor):
    assert client.get(ADD_URL).status_code == client.post(ADD_URL, {"signed_plan": ""}).status_code == 403


def test_editor_limit_overrides_load_test_permissions(site, client, editor):
    editor.user_permissions.set(Permission.objects.filter(codename__endswith="_loadtest"))
    assert client.get(ADD_URL).status_code == 200
    EditorLimit.objects.create(user=editor).sites.add(site)
    assert client.get(ADD_URL).status_code == client.post(ADD_URL, {"signed_plan": ""}).status_code == 403

    runs = [create_run(site), create_run(Site.objects.create(name="beta", resource="pool BETA"))]
    for action in ({"action": "stop_load_tests"}, {"action": "delete_selected", "post": "yes"}):
        client.post("/admin/exerciser/loadtest/", action | {"_selected_action": [run.pk for run in runs]})
    assert list(LoadTest.objects.values_list("site__name", "verdict")) == [("beta", "")]


@pytest.mark.parametrize(("header", "expected"), [("", ""), ("; Computer: Big one\n", "Big one")])
def test_replay_name_comes_from_header_instead_of_file_name(site, tmp_path, header, expected):
    (path := tmp_path / "zelda.swf").write_text(header + TRACE_TEXT)
    assert build_replay_plan(site, str(path), plans.ReplayOptions(), {}).values["trace_name"] == expected
