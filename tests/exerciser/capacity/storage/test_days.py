"""The daily tables against the API, and rows that were stored before a metric existed."""

from collections import Counter
from datetime import date

import numpy as np
import pytest
from django.db.models import Sum

from exerciser.capacity import maintenance
from exerciser.capacity.rollups import TOTALS_DEFAULTS
from exerciser.capacity.storage.encoding import (
    decode_block_slice,
    decode_blocks,
    encode_block,
    encode_compressed_block,
)
from exerciser.core.db import fetch_rows
from exerciser.core.metric_definitions import ROLLUP_COLUMNS
from exerciser.core.periods import (
    DAY,
    HOUR,
    Period,
    format_iso_timestamp,
    get_current_timestamp,
    get_day_start,
    to_local_datetime,
)
from exerciser.models.capacity import DailyRollup, IntradayRollup, ProjectDailyUsage, Sample
from exerciser.registry.merge import merge_sites
from exerciser.simulation.generator import simulate_sites
from exerciser.sites.resolver import get_site
from tests.exerciser.capacity.support import (
    START_TIMESTAMP,
    build_claimed_attributes,
    build_glidein_ads,
    get_capacity_json,
    get_project_cpu_hours,
    record_dump_ads,
)

pytestmark = pytest.mark.django_db


def query_project_cpu_hours(since, until):
    return dict(
        fetch_rows(
            """SELECT name, sum(cpu_seconds) / 3600
               FROM exerciser_projectdailyusage JOIN exerciser_project ON id = project_id
               WHERE day_start >= %s AND day_start < %s GROUP BY name""",
            [since, until],
        )
    )


def record_project_dump(site, project, timestamp=START_TIMESTAMP, interval=HOUR):
    return record_dump_ads(
        build_glidein_ads(site, site=site, jobs=[build_claimed_attributes(2, ProjectName=project)]),
        timestamp,
        interval,
    )


@pytest.mark.parametrize("time_zone", ["UTC", "Australia/Adelaide"])
def test_group_by_equals_api_for_one_year(client, settings, time_zone):
    settings.TIME_ZONE = time_zone
    last_day = to_local_datetime(get_current_timestamp()).date().toordinal() - 1
    since, until = (get_day_start(date.fromordinal(day)) for day in (last_day - 365, last_day))
    project_hours, allocated_hours = Counter(), 0
    for site in simulate_sites(2, 370):
        url = f"/api/v1/sites/{site.slug}/capacity"
        response = client.get(
            url, {"since": format_iso_timestamp(since), "until": format_iso_timestamp(until)}
        ).json()
        project_hours.update(get_project_cpu_hours(response))
        allocated_hours += response["totals"]["cpu_hours_allocated"]
    assert project_hours.pop("Test jobs") > 0
    assert len(project_hours) > 40
    assert query_project_cpu_hours(since, until) == pytest.approx(project_hours, rel=1e-12)
    days = DailyRollup.objects.filter(day_start__gte=since, day_start__lt=until)
    assert days.aggregate(total=Sum("cpus_allocated_sum"))["total"] / HOUR == pytest.approx(allocated_hours)


def test_daily_rollup_columns_equal_chart_block():
    simulate_sites(1, 3)
    blocks = IntradayRollup.objects.order_by("day_start").values_list("total", flat=True)
    rows = np.array(
        DailyRollup.objects.order_by("day_start").values_list("day_start", *ROLLUP_COLUMNS), float
    )
    assert len(rows) >= 3
    assert np.array_equal(np.nan_to_num(rows), np.nan_to_num(decode_blocks(blocks, TOTALS_DEFAULTS)))


def test_project_usage_follows_merge_undo_and_site_deletion():
    record_project_dump("A", "p")
    record_project_dump("B", "p")
    ingest_id = record_project_dump("B", "q", START_TIMESTAMP + DAY)
    merge_sites(get_site("B"), get_site("A"))
    assert query_project_cpu_hours(START_TIMESTAMP, START_TIMESTAMP + 2 * DAY) == {"p": 12, "q": 6}
    maintenance.undo_capacity_ingest(ingest_id)
    assert (
        query_project_cpu_hours(START_TIMESTAMP, START_TIMESTAMP + 2 * DAY)
        == get_project_cpu_hours(get_capacity_json())
        == {"p": 12}
    )
    get_site("A").delete()
    assert not ProjectDailyUsage.objects.exists()


def test_unreported_metric_is_stored_as_null():
    record_project_dump("A", "p")
    assert Sample.objects.values_list("gpus_allocated", "grid_cpus").get() == (0, None)
    assert DailyRollup.objects.values_list("gpus_allocated_sum", "grid_cpus_sum").get() == (0, None)


@pytest.mark.parametrize(("days", "step"), [(1, 60), (10, 900), (40, HOUR), (300, DAY)])
def test_metric_missing_from_stored_rows_reads_as_null(days, step):
    for timestamp in (START_TIMESTAMP, START_TIMESTAMP + days * DAY - HOUR):
        record_project_dump("A", "p", timestamp, interval=60)
    expected = get_capacity_json(until=START_TIMESTAMP + days * DAY)
    assert expected["step"] == step
    assert any(expected["series"]["eps"])

    # The state after AddField: null columns, and blocks without the metric.
    Sample.objects.update(eps=None)
    DailyRollup.objects.update(eps_sum=None, eps_seconds=None)
    columns = [name for name in TOTALS_DEFAULTS if not name.startswith("eps_")]
    for rollup in IntradayRollup.objects.all():
        for resolution in ("total", "hours", "quarters"):
            rows = decode_blocks([getattr(rollup, resolution)], TOTALS_DEFAULTS)
            block = encode_block(rows[:, np.isin(list(TOTALS_DEFAULTS), columns)], columns)
            setattr(rollup, resolution, block)
        rollup.save()

    actual = get_capacity_json(until=START_TIMESTAMP + days * DAY)
    assert actual["series"] == expected["series"] | {"eps": [None] * len(expected["time"])}
    assert actual["latest"]["eps"] is None


def test_blocks_with_different_columns_decode_by_name():
    blocks = [encode_block(np.array([[1.0, 2.0]]), "ba"), encode_block(np.array([[3.0]]), "b")]
    assert decode_blocks(blocks, {"a": -1.0, "b": -2.0}).tolist() == [[2, 1], [-1, 3]]


def test_row_major_and_column_major_blocks_decode_together():
    rows = np.arange(6.0).reshape(3, 2)
    blocks = [
        encode_block(rows, "ab"),
        *(encode_compressed_block(part, "ab") for part in (rows, rows[:0], rows[1:])),
    ]
    assert decode_blocks(blocks, {"a": 0, "b": 0}).tolist() == [*rows.tolist() * 2, *rows[1:].tolist()]


@pytest.mark.parametrize("encode", [encode_block, encode_compressed_block])
@pytest.mark.parametrize("row_count", [0, 5])
@pytest.mark.parametrize("names", ["ab", "abcd", "cxa"])
def test_block_slice_has_the_named_columns_of_the_rows_in_the_period(encode, row_count, names):
    rows = np.random.default_rng(row_count).random((row_count, 4))
    rows[:, 0] = np.arange(row_count) // 2
    block, defaults = encode(rows, "abcd"), dict.fromkeys(names, -1.0)
    expected = np.array([rows[:, "abcd".index(name)] if name != "x" else [-1] * row_count for name in names])
    np.testing.assert_array_equal(decode_block_slice(block, defaults, Period(1, 2)), expected[:, 2:4])
