"""Formats the rows of a usage query, with links between sites, institutions and projects."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from operator import itemgetter
from typing import Any

from django.urls import reverse
from django.utils.http import urlencode

from dashboard.formatting import NO_VALUE, format_amount, format_percent
from dashboard.tables.listing import Column
from exerciser.core.metric_definitions import compute_efficiencies, compute_utilisation
from exerciser.reports.usage.query import UsageQuery, UsageRow
from exerciser.reports.usage.scope import FILTER_KEYS, UNKNOWN, ProjectLabels, SiteLabels, load_project_labels

KEY_LABELS = {
    "site": "Site",
    "institution": "Institution",
    "category": "Category",
    "project": "Project",
    "organization": "Organization",
    "field": "Field of science",
    "day": "Day",
    "month": "Month",
}
PLURAL_LABELS = {key: f"{label}s" for key, label in KEY_LABELS.items()} | {
    "category": "Categories",
    "field": "Fields of science",
}
CPU_HOURS = "cpu_hours_contributed"
MAX_TOP_ROWS = 8


def format_change(fraction: float | None) -> str:
    return NO_VALUE if fraction is None else f"{fraction:+z,.1%}".replace("-", "\N{MINUS SIGN}")


def _format_efficiency(percent: float | None) -> str:
    return format_percent(percent and percent / 100)


VALUE_COLUMNS: dict[str, tuple[str, Callable[[float | None], str]]] = {
    CPU_HOURS: ("CPU-hours", format_amount),
    "share": ("Share", format_percent),
    "change": ("Change", format_change),
    "cpu_hours_from_history": ("From job history", format_amount),
    "cpu_hours_allocated": ("Allocated CPU-hours", format_amount),
    "cpu_hours_consumed": ("Consumed CPU-hours", format_amount),
    "cpu_efficiency": ("CPU efficiency", _format_efficiency),
    "gpu_hours_contributed": ("GPU-hours", format_amount),
    "memory_gb_hours_contributed": ("Memory GB-hours", format_amount),
    "memory_efficiency": ("Memory efficiency", _format_efficiency),
}


def load_usage_rows(query: UsageQuery, keys: Sequence[str], with_change: bool = True) -> list[UsageRow]:
    """Return the query's rows, with the derived values of VALUE_COLUMNS."""
    rows, previous_hours = query.group_by(*keys), {}
    if with_change and set(keys) <= set(FILTER_KEYS) and (previous := query.previous):
        # Widening can make the previous period longer, so its hours are scaled to the same length.
        scale = query.elapsed_period.seconds / previous.period.seconds
        previous_hours = {
            tuple(map(row.get, keys)): (row[CPU_HOURS] or 0) * scale for row in previous.group_by(*keys)
        }
    for row in rows:
        ratio = compute_utilisation(row[CPU_HOURS], previous_hours.get(tuple(map(row.get, keys))))
        row["change"] = None if ratio is None else ratio - 1
        row["share"] = compute_utilisation(row[CPU_HOURS], query.totals[CPU_HOURS])
        row |= compute_efficiencies(row)
    return rows


class UsageFormatter:
    """Rows link to the pages of `sites` and `projects`, and otherwise to a filter of the grid's page."""

    def __init__(
        self,
        link_parameters: dict[str, list[str]],
        sites: Collection[SiteLabels],
        projects: Collection[ProjectLabels],
    ) -> None:
        self._link_parameters, self._link_query = link_parameters, urlencode(link_parameters, doseq=True)
        self._list_urls = {key: reverse(f"{key}s") for key in ("site", "institution", "project")}
        self._slugs = {
            "site": {site.site: site.slug for site in sites},
            "institution": {site.institution: site.institution_slug for site in sites},
            "project": {project.project: project.slug for project in projects},
        }

    def format_rows(
        self, rows: Sequence[UsageRow], keys: Sequence[str], names: Sequence[str]
    ) -> list[dict[str, Any]]:
        return [
            {
                "labels": [(row[key], self.build_url(key, row[key])) for key in keys],
                "simulated": row.get("simulated"),
                "cells": [VALUE_COLUMNS[name][1](row.get(name)) for name in names],
            }
            for row in rows
        ]

    def build_top_table(
        self, key: str, rows: Sequence[UsageRow], names: Sequence[str], max_rows: int = MAX_TOP_ROWS
    ) -> dict[str, Any]:
        """Return the input of the partial `top_table`. The rows after `max_rows` are summed in one."""
        names = select_value_columns(rows, names)
        visible_rows = rows[: max_rows + (len(rows) == max_rows + 1)]
        other_rows = rows[len(visible_rows) :]
        others = {name: sum(row[name] or 0 for row in other_rows) for name in names if name != "change"}
        return {
            "key": key,
            "title": PLURAL_LABELS[key],
            "headings": [KEY_LABELS[key], *(VALUE_COLUMNS[name][0] for name in names)],
            "rows": self.format_rows(visible_rows, [key], names),
            "other_count": len(other_rows),
            "other_cells": self.format_rows([others], (), names)[0]["cells"],
        }

    def build_url(self, key: str, name: str) -> str:
        if slug := self._slugs.get(key, {}).get(name):
            return f"{self._list_urls[key]}{slug}/?{self._link_query}"
        if key in FILTER_KEYS:
            return f"{reverse('usage')}?{urlencode(self._link_parameters | {key: [name]}, doseq=True)}"
        return ""


def build_site_project_context(
    projects: Sequence[Mapping[str, Any]], link_parameters: dict[str, list[str]]
) -> dict[str, Any]:
    """Group the site page's `projects` by organization and by field. A usage query would reload them."""
    labels = {
        label.project: label for label in load_project_labels([row["name"] for row in projects]).values()
    }
    formatter, tables = UsageFormatter(link_parameters, (), labels.values()), []
    for key in ("organization", "field"):
        totals: Counter[str] = Counter()
        for row in projects:
            totals[getattr(labels.get(row["name"], ProjectLabels()), key)] += row["cpu_hours"]
        if set(totals) - {UNKNOWN}:
            rows = [
                {key: name, CPU_HOURS: hours, "share": hours / totals.total()}
                for name, hours in totals.most_common()
            ]
            tables.append(formatter.build_top_table(key, rows, (CPU_HOURS, "share")))
    return {
        "top_tables": tables,
        "link_parameters": link_parameters,
        "project_urls": {name: formatter.build_url("project", name) for name in labels},
    }


def select_value_columns(rows: Sequence[UsageRow], names: Sequence[str] = tuple(VALUE_COLUMNS)) -> list[str]:
    """Return CPU-hours, and the other `names` that have a non-zero value."""
    return [name for name in names if name == CPU_HOURS or any(row.get(name) for row in rows)]


def define_columns(keys: Sequence[str], names: Sequence[str]) -> list[Column[UsageRow]]:
    def define_key_column(key: str) -> Column[UsageRow]:
        return Column(key, KEY_LABELS[key], lambda row: row[key].casefold(), is_numeric=False)

    return [
        *map(define_key_column, keys),
        *(Column(name, VALUE_COLUMNS[name][0], itemgetter(name)) for name in names),
    ]
