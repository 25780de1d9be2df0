"""Create many simulated sites quickly: a few through the write path, and the rest as SQL copies."""

from concurrent.futures import ThreadPoolExecutor

from django.db import connection
from django.db.models import Model

from exerciser.core.db import execute_sql
from exerciser.models.capacity import (
    CapacitySeries,
    DailyRollup,
    IntradayRollup,
    ProjectDailyUsage,
    ProjectSpanUsage,
    Sample,
)
from exerciser.models.jobs import JobRollup
from exerciser.models.sites import Site
from exerciser.simulation.generator import format_simulated_site_name, simulate_sites

ORIGINAL_SITE_COUNT = 6
_ID_PAIRS_SQL = "unnest(%s::int8[], %s::int8[]) AS pair (original, copy)"


def add_simulated_sites(count: int, days: int) -> list[Site]:
    """Add `count` simulated sites with `days` of history, numbered after the existing ones.

    Sizes cycle through large (44 projects), medium and small.
    """
    existing_count = Site.objects.filter(simulated=True).count()
    originals = simulate_sites(existing_count + min(count, ORIGINAL_SITE_COUNT), days)
    templates = [originals[index % len(originals)] for index in range(count - len(originals))]
    names = [
        format_simulated_site_name(existing_count + len(originals) + 1 + index)
        for index in range(len(templates))
    ]
    copies = Site.objects.bulk_create(
        Site(**{**_get_field_values(template), "name": name, "slug": name})
        for template, name in zip(templates, names, strict=True)
    )
    site_ids = [[site.pk for site in templates], [site.pk for site in copies]]
    _copy_rows(CapacitySeries, "site_id", site_ids)
    series_id_by_site = dict(CapacitySeries.objects.values_list("site_id", "pk"))
    series_ids = [[series_id_by_site[site] for site in column] for column in site_ids]
    copy_tasks = [(JobRollup, "site_id", site_ids)]
    copy_tasks += [
        (model, "series_id", series_ids)
        for model in (IntradayRollup, DailyRollup, ProjectDailyUsage, ProjectSpanUsage, Sample)
    ]
    with ThreadPoolExecutor(len(copy_tasks)) as executor:
        list(executor.map(_copy_and_vacuum, *zip(*copy_tasks, strict=True)))
    execute_sql("ANALYZE exerciser_site, exerciser_capacityseries, exerciser_project")
    return [*originals, *copies]


def _list_columns(model: type[Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields if not field.primary_key]


def _get_field_values(site: Site) -> dict[str, object]:
    return {column: getattr(site, column) for column in _list_columns(Site)}


def _copy_rows(model: type[Model], key_column: str, id_pairs: list[list[int]]) -> None:
    table = model._meta.db_table
    other_columns = ", ".join(f'"{column}"' for column in _list_columns(model) if column != key_column)
    execute_sql(
        f"""INSERT INTO {table} ({key_column}, {other_columns})
            SELECT copy, original_row.* FROM {_ID_PAIRS_SQL}, LATERAL (
                SELECT {other_columns} FROM {table} WHERE {key_column} = original OFFSET 0
            ) AS original_row""",
        id_pairs,
    )


def _copy_and_vacuum(model: type[Model], key_column: str, id_pairs: list[list[int]]) -> None:
    """Vacuum after the copy, so that autovacuum does not start during a measurement."""
    try:
        _copy_rows(model, key_column, id_pairs)
        execute_sql(f"VACUUM ANALYZE {model._meta.db_table}")
    finally:
        connection.close()
