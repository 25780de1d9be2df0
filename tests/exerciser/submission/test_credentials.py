from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.models.sites import Site
from exerciser.submission.credentials import (
    Credential,
    get_credential_error,
    get_credential_path,
    read_credential,
)
from tests.exerciser.submission.credential_files import build_fake_proxy, build_fake_token

NOW = 1_800_000_000


@pytest.fixture
def credential_path(tmp_path):
    return tmp_path / "credential"


@pytest.mark.parametrize("build_credential", [build_fake_token, build_fake_proxy])
def test_credential_is_invalid_from_expiry_margin_until_renewal(credential_path, build_credential):
    credential_path.write_bytes(build_credential(NOW + 600))
    assert replace(read_credential(str(credential_path), NOW), claims=None) == Credential(
        str(credential_path), is_token=build_credential is build_fake_token
    )
    assert "expires at 2027-01-15T08:10:00" in get_credential_error(str(credential_path), NOW + 590)
    assert "expired at 2027-01-15T08:10:00" in get_credential_error(str(credential_path), NOW + 600)
    credential_path.write_bytes(build_credential(NOW + 7200))
    assert get_credential_error(str(credential_path), NOW + 600) == ""


def test_proxy_expiry_is_earliest_in_chain(credential_path):
    credential_path.write_bytes(build_fake_proxy(NOW + 7200, NOW - 1))
    assert "expired" in get_credential_error(str(credential_path), NOW)


def test_missing_credential_error_includes_path(credential_path):
    assert get_credential_error(str(credential_path), NOW) == f"the credential {credential_path} is missing"


@given(
    st.binary()
    | st.sampled_from(
        [
            build_fake_token("soon"),
            build_fake_token([]),
            build_fake_token(-1e30),
            build_fake_token(float("nan")),
            b"a.W10.c",
        ]
    )
)
def test_malformed_credential_error_omits_file_content(credential_path, content):
    credential_path.write_bytes(content)
    assert get_credential_error(str(credential_path), NOW).removeprefix(
        f"the credential {credential_path} "
    ) in (
        "is neither a SciToken nor an X.509 proxy",
        "is a damaged X.509 proxy",
        "expired at 1970-01-01T00:00:00+00:00",
    )


def test_site_credential_overrides_default(settings):
    settings.GRIDEX_CREDENTIAL_FILE = "/shared"
    assert get_credential_path(Site(resource="ce.example.org")) == "/shared"
    assert get_credential_path(Site(resource="arc arc.example.org", credential_file="/site")) == "/site"


def test_pool_and_batch_sites_use_no_credential(settings):
    settings.GRIDEX_CREDENTIAL_FILE = "/shared"
    assert (
        get_credential_path(Site(resource="pool A")) == get_credential_path(Site(resource="batch pbs")) == ""
    )
