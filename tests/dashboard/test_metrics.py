from prometheus_client.parser import text_string_to_metric_families

from exerciser.core.periods import HOUR, get_current_timestamp
from exerciser.health.states import HealthState
from exerciser.models.health import StateChange
from tests.dashboard.seeding import add_sample, create_site
from tests.exerciser.capacity.support import build_claimed_attributes, build_glidein_ads, record_dump_ads


def test_label_values_round_trip(client, db):
    name = 'a\\n"b\\ {0} é\nc'
    create_site(name)
    families = {family.name: family for family in text_string_to_metric_families(client.get("/metrics").text)}
    [sample] = families["gridex_site_info"].samples
    assert (sample.labels["name"], sample.value) == (name, 1)


def test_institution_consumed_and_availability(client, db):
    site, now = create_site("A", institution="Example University"), get_current_timestamp()
    jobs = [build_claimed_attributes(2, CPUsUsage=1.5), build_claimed_attributes(1)]
    record_dump_ads(build_glidein_ads("ep", jobs=jobs), now - 60)
    add_sample(create_site("unmeasured"))
    for state, since, until in ((HealthState.GOOD, 7, 4), (HealthState.FAILING, 4, 3)):
        StateChange.objects.create(site=site, state=state, since=now - since * HOUR, until=now - until * HOUR)
    families = {family.name: family for family in text_string_to_metric_families(client.get("/metrics").text)}
    assert families["gridex_site_info"].samples[0].labels["institution"] == "Example University"
    expected = {
        "cpus_consumed": 1.5,
        "cpus_measured": 2,
        "availability_24h": 0.75,
        "known_fraction_24h": 1 / 6,
    }
    for name, value in expected.items():
        samples = families[f"gridex_site_{name}"].samples
        assert [(sample.labels, sample.value) for sample in samples] == [({"site": "a"}, value)]
