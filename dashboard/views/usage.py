"""The usage pages of the grid, an institution or a project, and their downloads."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from dashboard.charts.breakdown import build_breakdown_rows
from dashboard.charts.catalog import CHARTS_BY_SLUG, ChartLine
from dashboard.charts.data import ChartTable
from dashboard.charts.figures import ChartFigure, build_figure, build_figure_csv_rows, serialize_figures
from dashboard.filters import build_link_parameters, get_trace_period, resolve_period, resolve_usage_scope
from dashboard.tables.listing import build_table_page
from dashboard.tables.usage import (
    CPU_HOURS,
    KEY_LABELS,
    PLURAL_LABELS,
    VALUE_COLUMNS,
    UsageFormatter,
    define_columns,
    format_change,
    load_usage_rows,
    select_value_columns,
)
from dashboard.views.common import build_csv_response, read_only_view
from exerciser.core.db import read_consistent_snapshot
from exerciser.core.metric_definitions import compute_utilisation
from exerciser.models.capacity import Project
from exerciser.models.sites import Institution, Site
from exerciser.reports.usage.gaps import SITES_NOT_MEASURED
from exerciser.reports.usage.query import UsageQuery
from exerciser.reports.usage.scope import DEFAULT_RANGE, FILTER_KEYS, parse_keys

DEFAULT_KEYS = "month"
TOP_KEYS = ("site", "institution", "project", "field", "organization")
MAX_TOP_TABLES = 4
USAGE_CHARTS = {
    slug: replace(
        CHARTS_BY_SLUG[slug],
        description=f"The {noun} of all selected sites or projects, without test jobs. Each point is a "
        "mean over its whole interval, and is shaded as partial if any site was not measured in it.",
    )
    for slug, noun in (("cpus", "cores"), ("memory", "memory"), ("gpus", "GPUs"))
}
GAP_LINE = ChartLine("Partial: sites not measured", SITES_NOT_MEASURED, "others", "area", "sites")


class UsageRequest:
    """The query that a URL selects. `slugs` has the `institution` or `project` of a detail page."""

    def __init__(self, request: HttpRequest, slugs: dict[str, str]) -> None:
        filters = dict(request.GET.lists())
        self.subject: Institution | Project | None = None
        for key, slug in slugs.items():
            self.subject = (
                get_object_or_404(Institution, slug=slug)
                if key == "institution"
                else get_object_or_404(Project, slug=slug)
            )
            filters[key] = [self.subject.name]
        scope = resolve_usage_scope(filters)
        sites = list(Site.objects.filter(pk__in=scope.sites)) if {"site", "category"} & set(filters) else []
        requested_period, range_name = resolve_period(request.GET.dict(), DEFAULT_RANGE, sites)
        self.query = UsageQuery(scope, requested_period)
        self.link_parameters = build_link_parameters(self.query.period, range_name) | {
            key: values for key, values in request.GET.lists() if key in FILTER_KEYS and key not in slugs
        }
        self.context = {
            "subject": self.subject,
            "query": self.query,
            "period": self.query.period,
            "is_widened": self.query.period != requested_period,
            "range_name": range_name,
            "trace_period": get_trace_period(sites),
            "link_parameters": self.link_parameters,
            "filters": [
                (KEY_LABELS[key], names) for key, names in scope.filter_names.items() if key not in slugs
            ],
            "acknowledgements": sorted({site.acknowledgement for site in sites} - {""}),
        }

    @cached_property
    def formatter(self) -> UsageFormatter:
        scope = self.query.scope
        return UsageFormatter(self.link_parameters, scope.sites.values(), scope.projects.values())

    def build_file_name(self, *parts: str) -> str:
        return "-".join([self.subject.slug if self.subject else "usage", *parts])


@read_only_view
@read_consistent_snapshot()
def show_usage_page(request: HttpRequest, **slugs: str) -> HttpResponse:
    usage = UsageRequest(request, slugs)
    query, keys = usage.query, parse_keys(request.GET.get("by") or DEFAULT_KEYS)
    table_context = _build_table_context(request, usage, keys)
    single_keys = {key for key, names in query.scope.filter_names.items() if len(names) == 1}
    single_keys |= {"organization", "field"} if "project" in single_keys else set()
    top_keys = [key for key in TOP_KEYS if key not in single_keys][:MAX_TOP_TABLES]
    sampled = query.sampled_totals
    figures = [figure for figure in _build_figures(query).values() if figure.has_plot]
    context = {
        **usage.context,
        **table_context,
        **dict.fromkeys(slugs, usage.subject),
        "change": format_change(table_context["totals"].get("change")),
        "utilisation": compute_utilisation(sampled[CPU_HOURS], sampled["cpu_hours_allocated"]),
        "efficiency": compute_utilisation(table_context["totals"].get("cpu_efficiency"), 100),
        "figures": figures,
        "figures_json": serialize_figures(figures),
        "breakdown": build_breakdown_rows(sampled),
        "top_tables": [
            usage.formatter.build_top_table(
                key, load_usage_rows(query, [key]), (CPU_HOURS, "share", "change")
            )
            for key in top_keys
        ],
        "first_choices": [(label, key, key == keys[0]) for key, label in KEY_LABELS.items()],
        "second_choices": [
            (label, ",".join(dict.fromkeys((keys[0], key))), key == keys[-1])
            for key, label in ({keys[0]: ""} | KEY_LABELS | {keys[0]: "Nothing"}).items()
        ],
    }
    return render(request, "dashboard/usage/page.html", context)


@read_only_view
@read_consistent_snapshot()
def show_usage_list(request: HttpRequest, key: str) -> HttpResponse:
    usage = UsageRequest(request, {})
    context = {**usage.context, **_build_table_context(request, usage, (key,)), "title": PLURAL_LABELS[key]}
    return render(request, "dashboard/usage/list.html", context)


@read_only_view
@read_consistent_snapshot()
def export_hours_csv(request: HttpRequest, **slugs: str) -> HttpResponse:
    usage, keys = UsageRequest(request, slugs), parse_keys(request.GET.get("by") or DEFAULT_KEYS)
    return build_csv_response(
        usage.build_file_name("by", *keys), usage.query.period, usage.query.to_csv_rows(keys)
    )


@read_only_view
@read_consistent_snapshot()
def export_chart_csv(request: HttpRequest, chart: str, **slugs: str) -> HttpResponse:
    if chart not in USAGE_CHARTS:
        raise Http404
    usage = UsageRequest(request, slugs)
    name = usage.build_file_name(chart, *["simulated"] * usage.query.totals["simulated"])
    return build_csv_response(
        name, usage.query.period, build_figure_csv_rows(_build_figures(usage.query)[chart])
    )


def _build_figures(query: UsageQuery) -> dict[str, ChartFigure]:
    edges, is_daily, means = query.compute_mean_series()
    tables = {"series": ChartTable(means, edges, is_daily)}
    return {
        slug: build_figure(replace(chart, lines=(*chart.lines, GAP_LINE)), tables)
        if (figure := build_figure(chart, tables)).has_plot
        else figure
        for slug, chart in USAGE_CHARTS.items()
    }


def _build_table_context(request: HttpRequest, usage: UsageRequest, keys: tuple[str, ...]) -> dict[str, Any]:
    rows = load_usage_rows(usage.query, keys)
    [totals] = load_usage_rows(usage.query, ()) or [usage.query.totals]
    # A link to another period keeps `sort`, even if that column has no values there.
    names = {*select_value_columns(rows), request.GET.get("sort", "").removeprefix("-")}
    columns = [name for name in VALUE_COLUMNS if name in names]
    table = build_table_page(request, rows, define_columns(keys, columns))
    return {
        "keys": keys,
        "keys_text": " and ".join(KEY_LABELS[key].lower() for key in keys),
        "table": table,
        "rows": usage.formatter.format_rows(table.rows, keys, columns),
        "totals": totals,
        "total_cells": usage.formatter.format_rows([totals], (), columns)[0]["cells"],
    }
