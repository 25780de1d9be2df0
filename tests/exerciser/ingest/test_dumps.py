import io
import json

import classad2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.condor.ads import evaluate_ad_attributes
from exerciser.core.errors import GridexError
from exerciser.core.periods import HOUR
from exerciser.formats.classad.reader import AdExpression, read_ads
from exerciser.formats.streams.limits import SkippedRecords
from exerciser.models.ingests import Ingest
from exerciser.models.sites import Site
from tests.exerciser.ingest.samples import START_TIMESTAMP, get_capacity_by_site_name

LONG_DUMP = f"""\
MyType = "Machine"
Name = "slot1@ep1"
GLIDEIN_ResourceName = "EAST"
LastHeardFrom = {START_TIMESTAMP + HOUR}
State = "Claimed"
Activity = "Busy"
Cpus = 4
Memory = ifThenElse(Cpus > 2, PerCore * Cpus, 1)
PerCore = 2048
Start = TARGET.RequestMemory < 4096

MyType = "Scheduler"
Name = "ap.example.org"

MyType = "Machine"
Name = "slot2@ep1"
GLIDEIN_ResourceName = "EAST"
LastHeardFrom = {START_TIMESTAMP + HOUR - 60}
State = "Unclaimed"
Activity = "Idle"
Cpus = 2
Memory = 1024
ChildCpus = {{ 1,2 }}
"""


def format_json_ads(ads):
    return "[\n" + "\n,\n".join(ad.formatJson() for ad in ads) + "\n]\n"


JSON_DUMP = format_json_ads(classad2.parseAds(LONG_DUMP))
XML_DUMP = f"""\
<?xml version="1.0"?>
<!DOCTYPE classads SYSTEM "classads.dtd">
<classads>
<c>
    <a n="MyType"><s>Machine</s></a><a n="Name"><s>slot1@ep1</s></a>
    <a n="GLIDEIN_ResourceName"><s>EAST</s></a><a n="LastHeardFrom"><i>{START_TIMESTAMP + HOUR}</i></a>
    <a n="State"><s>Claimed</s></a><a n="Activity"><s>Busy</s></a><a n="Cpus"><i>4</i></a>
    <a n="Memory"><e>ifThenElse(Cpus &gt; 2,PerCore * Cpus,1)</e></a><a n="PerCore"><i>2048</i></a>
    <a n="Inner"><c><a n="Cpus"><i>99</i></a></c></a>
</c>
<c><a n="MyType"><s>Scheduler</s></a><a n="Name"><s>ap.example.org</s></a></c>
<c>
    <a n="MyType"><s>Machine</s></a><a n="Name"><s>slot2@ep1</s></a>
    <a n="GLIDEIN_ResourceName"><s>EAST</s></a><a n="LastHeardFrom"><i>{START_TIMESTAMP + HOUR - 60}</i></a>
    <a n="State"><s>Unclaimed</s></a><a n="Activity"><s>Idle</s></a><a n="Cpus"><i>2</i></a>
    <a n="Memory"><i>1024</i></a><a n="ChildCpus"><l><i>1</i><i>2</i></l></a>
</c>
</classads>
"""
NEW_SYNTAX_DUMP = "{\n" + ",\n".join(map(str, classad2.parseAds(LONG_DUMP))) + "\n}\n"
DUMPS_BY_FORMAT = {"long": LONG_DUMP, "json": JSON_DUMP, "xml": XML_DUMP, "new": NEW_SYNTAX_DUMP}


def parse_ads(text):
    return [ad for _, ad in read_ads(io.BytesIO(text.encode()), SkippedRecords())]


@pytest.mark.parametrize("dump", DUMPS_BY_FORMAT.values(), ids=DUMPS_BY_FORMAT)
def test_dump_creates_one_sample_at_its_timestamp(run_ingest, dump):
    stdout = run_ingest(dump).stdout
    assert "2 slots at 1 site" in stdout
    assert "Left out 1 ad of other types" in stdout
    latest = get_capacity_by_site_name("EAST")["latest"]
    assert [latest[key] for key in ("time", "cpus_allocated", "cpus_contributed")] == [
        START_TIMESTAMP + HOUR,
        6,
        4,
    ]
    assert (latest["memory_allocated"], latest["memory_contributed"]) == (9, 8)


def test_same_dump_in_any_format_counts_once(run_ingest):
    assert ["nothing new" in run_ingest(dump).stdout for dump in DUMPS_BY_FORMAT.values()] == [
        False,
        True,
        True,
        True,
    ]
    assert Ingest.objects.count() == 1


def test_options_override_time_interval_and_site(run_ingest):
    run_ingest(
        LONG_DUMP.replace("GLIDEIN_ResourceName", "Other"),
        "--at",
        "2006-01-05T01:00",
        "--timezone",
        "Europe/Paris",
        "--every",
        "1h",
        "--site",
        "mine",
    )
    data = get_capacity_by_site_name("mine")
    assert data["latest"]["time"] == START_TIMESTAMP + 4 * 24 * HOUR
    assert data["totals"]["cpu_hours_allocated"] == 6 * 3
    assert Site.objects.count() == 1


@pytest.mark.parametrize("form", ["json", "xml", "new"])
def test_truncated_dump_is_rejected(run_ingest, form):
    assert "cut off" in run_ingest(DUMPS_BY_FORMAT[form][:-40]).stderr
    assert not Site.objects.exists()


@pytest.mark.parametrize("dump", DUMPS_BY_FORMAT.values(), ids=DUMPS_BY_FORMAT)
def test_oversized_ad_is_rejected(run_ingest, dump):
    assert "over the limit of 1 MB" in run_ingest(dump.replace("slot2@ep1", "x" * 2**20)).stderr


def test_slot_with_undefined_cpus_is_skipped(run_ingest):
    assert (
        "no number for Cpus (line 15)"
        in run_ingest(LONG_DUMP.replace("Cpus = 2", "Cpus = Missing + 1")).stdout
    )


@pytest.mark.parametrize(
    "expression", ["1 / 0", "Memory", "unknown(1)", "1 +", 'eval("\\"\\377\\"")', "{1}[5]"]
)
def test_expression_that_cannot_be_evaluated_is_reported(run_ingest, expression):
    dump = NEW_SYNTAX_DUMP.replace("Memory = 1024", f"Memory = {expression}")
    assert "a slot's Memory, which is no number" in run_ingest(dump).stdout


@pytest.mark.parametrize("attribute", ["Offline", "ABSENT"])
def test_offline_slot_is_not_counted(run_ingest, attribute):
    assert "Left out 1 slot with Offline or Absent" in run_ingest(f"{LONG_DUMP}{attribute} = true\n").stdout
    assert get_capacity_by_site_name("EAST")["latest"]["cpus_allocated"] == 4


def test_slot_dated_in_future_does_not_move_dump(run_ingest):
    run_ingest(LONG_DUMP.replace(str(START_TIMESTAMP + HOUR - 60), "4000000000"))
    latest = get_capacity_by_site_name("EAST")["latest"]
    assert (latest["time"], latest["cpus_allocated"]) == (START_TIMESTAMP + HOUR, 6)


def test_non_numeric_memory_is_reported(run_ingest):
    assert (
        "a slot's Memory, which is no number (line 15)"
        in run_ingest(LONG_DUMP.replace("= 1024", "= 1 GB")).stdout
    )


def test_ads_without_separator_are_rejected(run_ingest):
    assert "line 12: an ad has two names" in run_ingest(LONG_DUMP.replace("\n\n", "\n")).stderr


def test_dump_without_slots_is_rejected(run_ingest):
    assert "no slots" in run_ingest('MyType = "Job"\nClusterId = 7\n').stderr


def test_xml_entity_declarations_are_rejected():
    with pytest.raises(GridexError, match="damaged"):
        parse_ads('<!DOCTYPE c [<!ENTITY e "x">]><c><a n="Name"><s>&e;</s></a></c>')


def test_job_ads_keep_expressions_and_split_at_banners():
    text = (
        '-- Schedd: ap : <127.0.0.1:9618?a=b>\nClusterId = 1\nA = "B"\nC = B\n*** Offset = 0\nClusterId = 2\n'
    )
    assert parse_ads(text) == [
        {"ClusterId": 1, "A": "B", "C": AdExpression("B")},
        {"ClusterId": 2},
    ]


ATTRIBUTE_VALUES = st.one_of(
    st.booleans(),
    st.integers(-(10**15), 10**15),
    st.integers(-1000, 1000).map(lambda n: n / 8),
    st.text('ab "=,{}<é;[]', max_size=8),
)


@given(
    st.lists(
        st.fixed_dictionaries({"Name": ATTRIBUTE_VALUES, "Other": ATTRIBUTE_VALUES}), min_size=1, max_size=4
    )
)
def test_htcondor_output_round_trips(values):
    ads = [classad2.ClassAd(ad) for ad in values]
    assert parse_ads("\n".join(ad.formatOld() for ad in ads)) == values
    assert parse_ads(format_json_ads(ads)) == values
    for format_ad in (str, repr):
        parsed = parse_ads("{" + ",\n".join(map(format_ad, ads)) + "}")
        assert [evaluate_ad_attributes(ad, ad) for ad in parsed] == values


def test_json_line_numbers_are_correct_across_blocks():
    text = "[\n" + ",\n".join(f'{{\n"Name": "{"{" * 1000}",\n"Cpus": {n}\n}}' for n in range(1000)) + "]"
    actual = [(line, ad["Cpus"]) for line, ad in read_ads(io.BytesIO(text.encode()), SkippedRecords())]
    assert actual == [(2 + 4 * n, n) for n in range(1000)]


def test_integer_overflow_skips_only_that_slot(run_ingest):
    slots = [{"Name": "a", "Cpus": 10**30, "Memory": "/Expr(Cpus * 2)/"}, {"Name": "b", "Cpus": 1}]
    assert "1 slot at 1 site" in run_ingest(json.dumps(slots)).stdout


def test_lone_surrogate_in_json_is_accepted(run_ingest):
    assert "2 slots" in run_ingest(JSON_DUMP.replace('"Busy"', r'"\ud800", "\ud800": 1')).stdout


def test_backslash_in_long_format_is_literal():
    (ad,) = parse_ads('Name = "C:\\dir\\"\nStart = regexp("^\\w+$", "a") && "\\"" != "b"\n')
    assert (ad["Name"], evaluate_ad_attributes(ad, ["Start"])) == ("C:\\dir\\", {"Start": True})
