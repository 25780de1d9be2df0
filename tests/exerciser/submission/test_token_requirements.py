import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.formats.endpoints import get_endpoint
from exerciser.formats.resources import parse_resource
from exerciser.submission.credentials import TokenClaims, read_credential
from exerciser.submission.token_requirements import ANY_AUDIENCE, COMPUTE_SCOPES, compare_token_claims

ALL_SCOPES = " ".join(COMPUTE_SCOPES)


@pytest.mark.parametrize(
    ("resource", "audience", "scope", "expected"),
    [
        ("CE.example.org", "other ce.example.org:9619", ALL_SCOPES, ("", ())),
        ("ce.example.org", "ANY", "condor:/READ condor:/WRITE", ("", ())),
        ("ce.example.org", "", "", ("", ())),
        ("ce.example.org", "ce.example.org", "condor:/READ", ("ce.example.org:9619", ("condor:/WRITE",))),
        (
            "condor ap cm.example.org?sock=collector",
            "x",
            "compute.read",
            ("cm.example.org:9618", COMPUTE_SCOPES[1:]),
        ),
        ("[::1]:9000", "x", ALL_SCOPES, ("[::1]:9000", ())),
        ("arc arc.example.org", "https://arc.example.org:443", ALL_SCOPES, ("", ())),
        ("arc arc.example.org", "x", "condor:/READ condor:/WRITE", (ANY_AUDIENCE, COMPUTE_SCOPES)),
        ("[abc]", "x", ALL_SCOPES, ("abc:9619", ())),
        ("pool SITE", "x", "x", ("", ())),
    ],
)
def test_claims_are_compared_with_endpoint_defaults(resource, audience, scope, expected):
    claims = TokenClaims("", "", tuple(audience.split()), tuple(scope.split()))
    assert compare_token_claims(claims, get_endpoint(parse_resource(resource))) == expected


@given(
    st.dictionaries(
        st.sampled_from(["aud", "scope", "sub", "iss"]),
        st.recursive(st.none() | st.integers() | st.text(), st.lists, max_leaves=3),
    )
)
def test_claims_of_any_json_type_are_compared_without_error(tmp_path_factory, claims):
    path = tmp_path_factory.getbasetemp() / "token"
    path.write_bytes(b"e30." + base64.urlsafe_b64encode(json.dumps(claims).encode()) + b".")
    credential = read_credential(str(path), 0)
    mismatch = compare_token_claims(credential.claims, get_endpoint(parse_resource("ce.example.org")))
    assert not credential.error and bool(mismatch.expected_audience) == bool(claims.get("aud"))
