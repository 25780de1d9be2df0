"""Refresh the stored MatchResult of each pool site that has an idle test job."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from exerciser.condor.evaluator import MatchEvaluator
from exerciser.condor.match_ads import SlotText, parse_ad, query_slots_in_subprocess
from exerciser.condor.schedd import ScheddClient
from exerciser.core import periods
from exerciser.core.db import try_advisory_lock
from exerciser.formats.resources import ResourceKind, parse_resource
from exerciser.matching.analysis import analyze_job_match
from exerciser.matching.presentation import AnalysisFormatter
from exerciser.matching.results import MatchAnalysis
from exerciser.matching.site_result import classify_site_match
from exerciser.matching.sources import fetch_slots_for_jobs
from exerciser.models.access_points import AccessPoint
from exerciser.models.matching import MatchResult
from exerciser.models.sites import Site
from exerciser.sites.installation import get_installation_id
from exerciser.sites.slot_selector import load_slot_selector


def get_pool_sites_with_idle_jobs() -> QuerySet[Site]:
    return Site.objects.filter(resource__startswith=f"{ResourceKind.POOL} ", queue_state__idle_count__gt=0)


def delete_obsolete_match_results() -> None:
    MatchResult.objects.exclude(site__in=get_pool_sites_with_idle_jobs()).delete()


def fetch_oldest_idle_job_ads(access_point: AccessPoint) -> list[str]:
    """Return each pool site's oldest idle test job ad. Must run on a worker of `access_point`."""
    schedd = ScheddClient(get_installation_id(), access_point.name, access_point.schedd)
    idle_constraint = (
        f'{schedd.test_job_constraint} && JobStatus == 1 && regexp("^{ResourceKind.POOL} ", GridexResource)'
    )
    jobs = schedd.query_job_ads(idle_constraint, ["GridexSiteId", "GridexTestId", "QDate"])
    newest_first = sorted(jobs, key=lambda job: -job["QDate"])
    oldest_test_ids = {job["GridexSiteId"]: job["GridexTestId"] for job in newest_first}
    return (
        [
            repr(job)
            for job in schedd.query_job_ads(schedd.build_test_id_constraint(oldest_test_ids.values()), [])
        ]
        if oldest_test_ids
        else []
    )


def refresh_match_results(job_ads: Sequence[str], collector: str) -> None:
    """Query `collector` once for all `job_ads`. If the query fails, stored results are unchanged."""
    jobs = [parse_ad(text) for text in job_ads]
    with transaction.atomic():
        # With this lock, an unresponsive collector blocks only one worker process.
        if not try_advisory_lock(f"match analysis {collector}"):
            return
        slots = _fetch_slots_by_site(jobs, collector)
        now = periods.get_current_timestamp()
        _save_match_results(
            {
                job["GridexSiteId"]: analyze_job_match(job, slots[_get_job_site_name(job).lower()], now)
                for job in jobs
            },
            now,
        )


def _get_job_site_name(job: Any) -> str:
    return parse_resource(job["GridexResource"]).target


def _fetch_slots_by_site(jobs: Sequence[Any], collector: str) -> Mapping[str, list[SlotText]]:
    selector = load_slot_selector()
    names = set(map(_get_job_site_name, jobs))
    site_expression = f'({selector.build_site_expression(scope="")} ?: "")'
    pool_names = {name.lower() for name in names if selector.includes_unnamed_slots(name)}
    name_record = "; ".join(f"'{name}' = true" for name in names)
    # A ClassAd record lookup takes constant time; a list would be scanned for each slot.
    constraint = f"[{name_record}][{site_expression}] =?= true" + (
        f' || {site_expression} == ""' if pool_names else ""
    )
    slots = fetch_slots_for_jobs(jobs, partial(query_slots_in_subprocess, collector, constraint))
    evaluator = MatchEvaluator(parse_ad("[]"), slots)
    by_site: defaultdict[str, list[SlotText]] = defaultdict(list)
    for value, rows in evaluator.group_by_value(site_expression, False, evaluator.rows).items():
        site_name = str(parse_ad(f"[site = {value}]")["site"]).lower()
        for name in [site_name] if site_name else pool_names:
            by_site[name] += map(slots.__getitem__, rows.tolist())
    return by_site


def _save_match_results(analyses: Mapping[int, MatchAnalysis], now: int) -> None:
    # The row lock prevents a site's deletion before the insert.
    sites = (
        Site.objects.filter(pk__in=analyses).order_by("pk").select_for_update(no_key=True, skip_locked=True)
    )
    results = []
    for site_id in sites.values_list("pk", flat=True):
        analysis = analyses[site_id]
        outlines = {
            name: AnalysisFormatter(analysis, is_private=name == "private").build_outline()
            for name in ("private", "public")
        }
        status, evidence, remedy = classify_site_match(analysis)
        results.append(
            MatchResult(
                site_id=site_id,
                time=now,
                status=status,
                evidence=evidence,
                remedy=remedy,
                analysis=outlines,
            )
        )
    fields = ["time", "status", "evidence", "remedy", "analysis"]
    MatchResult.objects.bulk_create(
        results, update_conflicts=True, unique_fields=["site"], update_fields=fields
    )
