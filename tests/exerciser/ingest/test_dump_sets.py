"""Totals depend only on the set of slot ads in the ingests that stand."""

import json
import random
from collections import Counter

import pytest

from exerciser.capacity.sampling import dump_timeline
from exerciser.core.periods import DAY, HOUR, MINUTE, QUARTER_HOUR, Period
from exerciser.models.capacity import CapacitySeries
from exerciser.models.dumps import DumpSnapshot
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from exerciser.registry.merge import merge_sites
from tests.exerciser.ingest.samples import START_TIMESTAMP, get_capacity_by_site_name, run_management_command
from tests.exerciser.ingest.test_showq import format_showq_xml

START = START_TIMESTAMP + HOUR
FIRST_HOUR, WHOLE_PERIOD = Period(START, START + HOUR), Period(START_TIMESTAMP, START_TIMESTAMP + 2 * DAY)


def build_ad(ep, site="A", cpus=10, offset=0):
    ad = {
        "Name": f"slot1@{ep}",
        "State": "Claimed",
        "Activity": "Busy",
        "Cpus": cpus,
        "ProjectName": f"p{cpus}",
    }
    return ad | {"LastHeardFrom": START + offset} | ({"GLIDEIN_ResourceName": site} if site else {})


@pytest.fixture
def ingest_ads(run_ingest):
    """A function that ingests ads as one file, and returns the id of the newest ingest."""

    def write_and_ingest(ads, *options):
        text = "".join("".join(f"{key} = {json.dumps(ad[key])}\n" for key in ad) + "\n" for ad in ads)
        assert run_ingest(text, *options).stderr == ""
        return Ingest.objects.first().pk

    return write_and_ingest


def undo_ingests(*ingest_ids):
    run_management_command("ingests", "undo", *ingest_ids)


def get_totals(key="cpu_hours_allocated", period=WHOLE_PERIOD):
    totals = {
        site.name: get_capacity_by_site_name(site.name, period)["totals"][key] for site in Site.objects.all()
    }
    return {name: round(value, 6) for name, value in totals.items() if value}


def get_peak_cpus():
    return get_totals("peak_cpus_allocated")


def get_visible_state():
    responses = {site.name: get_capacity_by_site_name(site.name, WHOLE_PERIOD) for site in Site.objects.all()}
    return {
        name: (data["totals"], data["projects"], data["latest"], data["series"]["cpus_allocated"].tobytes())
        for name, data in responses.items()
    }


@pytest.mark.parametrize("has_turnover", [False, True])
def test_two_pools_do_not_erase_each_other(ingest_ads, has_turnover):
    for index in range(4):
        for pool, shared_cpus, delay in (("a", 10, 0), ("b", 1, MINUTE)):
            ep, offset = f"{pool}{index * has_turnover}", index * QUARTER_HOUR + delay
            ingest_ads([build_ad(ep, pool, 100, offset), build_ad(f"{ep}x", "shared", shared_cpus, offset)])
    expected = {"a": 100, "b": 100 * 59 / 60, "shared": 10 + 59 / 60}
    assert get_totals(period=FIRST_HOUR) == pytest.approx(expected)


@pytest.mark.parametrize(("second_pool", "expected"), [("One", 0.25 * 10 + 0.75), ("two", 0.75 * 11)])
def test_pool_option_decides_whether_dump_replaces_another(ingest_ads, second_pool, expected):
    ingest_ads([build_ad("first")], "--pool", "one")
    ingest_ads([build_ad("second", cpus=1, offset=QUARTER_HOUR)], "--pool", second_pool)
    assert get_totals() == {"A": expected}


def test_slot_in_two_named_pools_counts_once(ingest_ads):
    ingest_ads([build_ad("both", offset=QUARTER_HOUR)], "--pool", "two")
    first = ingest_ads([build_ad("both")], "--pool", "one")
    assert (get_totals(), get_peak_cpus()) == ({"A": 10}, {"A": 10})
    undo_ingests(first)
    assert get_totals() == {"A": 7.5}


@pytest.mark.parametrize("step", [1, -1])
def test_site_option_takes_only_slots_that_name_no_site(ingest_ads, step):
    for options in ([], ["--site", "B"])[::step]:
        ingest_ads([build_ad("named"), build_ad("unnamed", None, 1)], *options)
    assert get_peak_cpus() == {"A": 10, "B": 1}


def test_clusters_with_equal_host_names_stay_separate(ingest_ads):
    ingest_ads([build_ad("node1", None, 4)], "--site", "A")
    ingest_ads([build_ad("node1", None, 8, MINUTE)], "--site", "B")
    assert get_totals() == {"A": 3, "B": 6}


def test_undo_keeps_slots_that_another_file_lists(ingest_ads):
    first = ingest_ads([build_ad("1"), build_ad("2")])
    ingest_ads([build_ad("2"), build_ad("3")])
    assert get_peak_cpus() == {"A": 30}
    undo_ingests(first)
    assert get_peak_cpus() == {"A": 20}


def test_deleted_site_returns_only_when_its_file_is_read_again(ingest_ads):
    ads = [build_ad("1"), build_ad("2", "B")]
    ingest_ads(ads)
    Site.objects.get(name="A").delete()
    ingest_ads([build_ad("2", "B"), build_ad("3", "B")])
    assert get_peak_cpus() == {"B": 20}
    ingest_ads(ads)
    assert get_peak_cpus() == {"A": 10, "B": 20}


def test_showq_output_is_read_again_after_its_site_is_deleted(run_ingest):
    run_ingest(format_showq_xml(), "--site", "A")
    Site.objects.get().delete()
    run_ingest(format_showq_xml(), "--site", "A")
    assert get_capacity_by_site_name("A")["latest"]["cluster_cpus_busy"] == 12


def test_merged_site_keeps_its_slots_when_snapshot_is_rebuilt(ingest_ads):
    ingest_ads([build_ad("1"), build_ad("2", "B")])
    merge_sites(Site.objects.get(name="B"), Site.objects.get(name="A"))
    undo_ingests(ingest_ads([build_ad("2", "B"), build_ad("3", "B")]))
    assert get_peak_cpus() == {"A": 20}


def test_appended_dumps_without_common_slots_are_separate_samples(ingest_ads):
    ingest_ads([build_ad(f"ep{hour}", offset=hour * HOUR) for hour in range(3)])
    assert (get_peak_cpus(), get_totals()) == ({"A": 10}, {"A": 3 * 7.5})


@pytest.mark.parametrize(
    "extra_ad",
    [build_ad("stale", offset=-DAY), build_ad("early", offset=300 * DAY), build_ad("5", offset=-30)],
    ids=["past", "future", "duplicate"],
)
def test_one_unusual_ad_does_not_split_dump(ingest_ads, extra_ad):
    ads = [build_ad(str(index), offset=-index * 7 % 100 - 100 if index else 0) for index in range(8)]
    ingest_ads([*ads[:6], extra_ad, *ads[6:]])
    assert list(DumpSnapshot.objects.values_list("time", flat=True)) == [START]
    assert get_peak_cpus() == {"A": 10 * len({ad["Name"] for ad in [*ads, extra_ad]})}


def generate_dumps(rng, count, max_age):
    """Return a pool's dumps, in which EPs come and go. The EP "fixed" has a slot at the dump's time."""
    dumps, offset = [], 0
    for index in range(count):
        offset += rng.choice([1, 1, 1, 2, 5]) * QUARTER_HOUR
        ads = [
            build_ad(f"ep{ep}", "ABC"[ep % 3], rng.randint(1, 4), offset - rng.randint(0, max_age))
            for ep in rng.sample(range(index, index + 7), rng.randint(1, 5))
        ]
        dumps.append([*ads, build_ad("fixed", offset=offset)])
    return dumps


@pytest.mark.parametrize("seed", range(8))
def test_any_split_overlap_order_repetition_and_undo_equals_one_file(ingest_ads, seed):
    rng = random.Random(seed)
    dumps = generate_dumps(rng, 5, max_age=280 * (seed % 2))
    whole = ingest_ads([ad for dump in dumps for ad in dump])
    expected = get_visible_state()
    ends = [*(dump[-1]["LastHeardFrom"] for dump in dumps), WHOLE_PERIOD.until]
    expected_hours = Counter()
    for dump, start, end in zip(dumps, ends, ends[1:], strict=False):
        for ad in dump:
            expected_hours[ad["GLIDEIN_ResourceName"]] += (
                ad["Cpus"] * min(end - start, 3 * QUARTER_HOUR) / HOUR
            )
    assert get_totals() == expected_hours
    undo_ingests(whole)
    assert not CapacitySeries.objects.exists()

    # Each part has a slot of the EP "fixed", which identifies its pool.
    parts = [
        [*part, dump[-1]]
        for dump in dumps
        for cut in [rng.randrange(len(dump))]
        for part in (dump[:cut], dump[max(cut - rng.randint(0, 1), 0) : -1])
    ]
    parts += rng.sample(parts, 2)
    rng.shuffle(parts)
    extra_ids = []
    for part in parts:
        ingest_ads(part, *rng.choice([[], ["--site", "A"]]))
        if rng.random() < 0.3:
            offset = rng.randrange(8 * QUARTER_HOUR)
            extra_ids.append(ingest_ads([build_ad(ep, "D", offset=offset) for ep in ("fixed", "extra")]))
    if extra_ids:
        undo_ingests(*extra_ids)
    assert get_visible_state() == expected


@pytest.mark.parametrize("seed", range(4))
def test_order_of_unrelated_dumps_has_no_effect(ingest_ads, monkeypatch, seed):
    monkeypatch.setattr(dump_timeline, "POOL_TTL_INTERVALS", 4)
    rng = random.Random(seed)
    files = [
        (
            [build_ad(f"ep{ep}", "AB"[ep % 2], ep + 1, offset) for ep in rng.sample(range(6), 2)],
            *rng.choice([[], [], ["--pool", "one"], ["--pool", "two"]]),
        )
        for offset in sorted(rng.sample(range(0, 3 * HOUR, 100), 10))
    ]
    ingest_ids = [ingest_ads(*file) for file in files]
    expected = get_visible_state()
    removed = rng.sample(range(len(files)), 5)
    undo_ingests(*(ingest_ids[index] for index in removed))
    for index in removed:
        ingest_ads(*files[index])
    assert get_visible_state() == expected
