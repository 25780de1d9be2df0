"""Template tags for the diagnosis details, match analysis and queue wait statistics on the site page."""

from typing import Any

from django import template

from exerciser.core.periods import Period
from exerciser.health.details import CAUSES_WITH_DETAILS, load_diagnosis_details
from exerciser.health.states import Diagnosis
from exerciser.ingest.traces.statistics import load_trace_statistics
from exerciser.jobs.live import statistics
from exerciser.matching.stored import get_match_outline, load_current_match_result
from exerciser.models.sites import Site
from exerciser.sites.permissions import can_view_private_details

register = template.Library()


@register.inclusion_tag("dashboard/site/diagnosis_details.html", takes_context=True)
def render_diagnosis_details(context: template.Context, site: Site, diagnosis: Diagnosis) -> dict[str, Any]:
    if diagnosis.cause not in CAUSES_WITH_DETAILS:
        return {}
    if not can_view_private_details(context["request"].user, site.pk):
        return {"login_redirect": context["request"].get_full_path()}
    return {"details": load_diagnosis_details(site, diagnosis.cause, diagnosis.evidence)}


@register.inclusion_tag("dashboard/matching/analysis.html", takes_context=True)
def render_match_analysis(context: template.Context, site: Site) -> dict[str, Any]:
    if (result := load_current_match_result(site.pk)) is None:
        return {}
    return {
        "result": result,
        "outline": get_match_outline(
            result, private=can_view_private_details(context["request"].user, site.pk)
        ),
    }


@register.inclusion_tag("dashboard/jobs/statistics.html")
def render_job_statistics(site: Site, period: Period) -> dict[str, Any]:
    return {
        "site": site,
        "statistics": statistics.load_job_statistics(site.pk, period),
        "trace": load_trace_statistics([site.pk]) if site.from_trace else None,
    }
