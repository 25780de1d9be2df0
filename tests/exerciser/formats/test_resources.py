import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.formats.resources import ResourceKind, normalize_site_key, parse_resource


@pytest.mark.parametrize(
    ("text", "kind", "target", "name"),
    [
        ("ce.example.org", ResourceKind.CE, "condor ce.example.org ce.example.org:9619", "ce.example.org"),
        (
            "ce.example.org:9700",
            ResourceKind.CE,
            "condor ce.example.org ce.example.org:9700",
            "ce.example.org:9700",
        ),
        (
            "condor  s@a.example b.example:9618",
            ResourceKind.CONDOR,
            "condor s@a.example b.example:9618",
            "a.example",
        ),
        ("Batch Slurm", ResourceKind.BATCH, "batch slurm", "batch slurm"),
        ("batch pbs me@login.example", ResourceKind.BATCH, "batch pbs me@login.example", "login.example"),
        ("arc https://a.example:443/arex", ResourceKind.ARC, "arc https://a.example:443/arex", "a.example"),
        ("pool EXAMPLE-CE3", ResourceKind.POOL, "EXAMPLE-CE3", "EXAMPLE-CE3"),
        (
            "g.example/jobmanager-pbs",
            ResourceKind.GLOBUS,
            "g.example/jobmanager-pbs",
            "g.example/jobmanager-pbs",
        ),
    ],
)
def test_resource_is_parsed_into_kind_target_and_name(text, kind, target, name):
    resource = parse_resource(text)
    assert (resource.kind, resource.target, resource.default_site_name) == (kind, target, name)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "pool",
        "condor one",
        "batch maui",
        "ce.example:0",
        "ce.example:70000",
        "batch slurm -oProxyCommand=x",
    ],
)
def test_malformed_resource_is_rejected(text):
    with pytest.raises(GridexError):
        parse_resource(text)


@given(
    st.sampled_from(["", "condor a ", "batch slurm ", "arc ", "pool "]),
    st.text("ab.:/@ -\n\r\"'$();`|&\\<>", max_size=12),
)
def test_accepted_resource_has_no_shell_or_submit_metacharacters(prefix, suffix):
    try:
        resource = parse_resource(prefix + suffix)
    except GridexError:
        return
    assert not re.search(r"[\n\r\"'$();`|&\\<>]", resource.text + resource.target)
    assert parse_resource(resource.text) == resource


@pytest.mark.parametrize(
    ("configured_name", "logged_name"),
    [
        ("ce.example.org", "condor CE.example.org ce.example.org:9619"),
        ("ce.example.org:9700", "condor ce.example.org ce.example.org:9700"),
        ("pool Example-CE3", "EXAMPLE-CE3"),
        ("g.example/jobmanager-pbs", "gt2 g.example/jobmanager-pbs"),
    ],
)
def test_configured_and_logged_names_have_same_site_key(configured_name, logged_name):
    assert normalize_site_key(configured_name) == normalize_site_key(logged_name)


def test_different_port_has_different_site_key():
    assert normalize_site_key("ce.example.org") != normalize_site_key(
        "condor ce.example.org ce.example.org:9700"
    )
