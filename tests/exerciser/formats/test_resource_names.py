import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.formats.resource_names import derive_public_site_name


@pytest.mark.parametrize(
    ("resource", "expected"),
    [
        ("batch slurm zelda@a.example --rgahp-key /home/zelda/.ssh/key", "batch slurm a.example"),
        ("batch slurm --rgahp-key zelda --rgahp-nologin zelda@a.example:22", "batch slurm a.example:22"),
        ("batch slurm --rgahp-glite ~/zelda", "batch slurm"),
        ("batch slurm zelda/key", "batch slurm"),
        ("azure 0123abcd-0000-4000-8000-000000000000", "azure"),
        ("batch slurm zelda:1234@a.example", "batch slurm a.example"),
        ("condor zelda@a.example b.example:9618", "condor a.example b.example:9618"),
        ("PBS zelda@a.example", "PBS a.example"),
        ("arc https://zelda:p/w@d@a.example:443/arex?key=zelda", "arc https://a.example:443/arex"),
        ("condor zelda:pw@a.example <192.0.2.1:9618?sock=zelda>", "condor a.example 192.0.2.1:9618"),
        ("gt2 a.example/jobmanager-pbs:/O=Grid/CN=Zelda Quux", "gt2 a.example/jobmanager-pbs"),
        ("a.example:2119:/CN=zelda@zelda.example", "a.example:2119"),
        ("gce https://a.example/compute/v1 zelda zone", "gce https://a.example"),
        ("future zelda@a.example --password zelda", "future a.example"),
    ],
)
def test_only_type_and_address_remain(resource, expected):
    assert derive_public_site_name(resource) == expected == derive_public_site_name(expected)


@pytest.mark.parametrize(
    "name",
    [
        *("condor a.example a.example:9619", "batch slurm", "gk/jobmanager-pbs", "pool a@b", "Azure West"),
        *("Physics @ Example", "ce1@a.example", "G1/site1/c1", "slurm test cluster", "EXAMPLE-CE3", ""),
    ],
)
def test_other_names_are_unchanged(name):
    assert derive_public_site_name(name) == name


@given(
    st.lists(
        st.sampled_from(
            ["--rgahp-key /zelda/k", "--pass=zelda", "-i zelda", "--rgahp-nologin", "-p 'a zelda'"]
        )
    ),
    st.integers(0, 5),
    st.sampled_from(["zelda@", "zelda:zelda@", "zelda@zelda.example@"]),
)
def test_options_are_removed_at_any_position(options, index, login):
    words = ["batch", "slurm", *options[:index], f"{login}a.example", *options[index:]]
    assert derive_public_site_name(" ".join(words)) == "batch slurm a.example"
