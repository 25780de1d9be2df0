import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.jobs.error_messages import MAX_MESSAGE_LENGTH, normalize_error_message

HOSTS = [
    *("slot1_4@wn12.example.org", "slot2@glidein_1_2@node7", "wn-3.example.edu", "node17", "192.0.2.7:9618"),
    *("<192.0.2.7:9618?addrs=192.0.2.7-9618+[2001-db8--1]-9618&noUDP>", "[2001:db8::7]:9618", "2001:db8::1"),
    *("localhost", "ce.example.org:9619"),
]
PATHS = [
    *("/home/zelda/run_2/out", "~zelda/x", "zelda/results.dat", "zelda.txt", "./zelda"),
    *(
        r"C:\Users\Zelda Quux\job.exe",
        "osdf:///ospool/ap20/zelda/in.tgz",
        "https://zelda:pw@example.org/a?b=c",
    ),
]


@pytest.mark.parametrize(
    ("template", "values"),
    [
        ("Error from {}: out of memory", [*HOSTS, "gandalf"]),
        ("Failed to connect to {} (errno 111)", HOSTS),
        ("Failure at execution point {} while sending", [*HOSTS, "gandalf"]),
        ("Cannot open {}: (errno 2) No such file", PATHS),
        ("Failed to open '{}' as standard output", [*PATHS, "/home/zelda/My Documents/out"]),
        ("reading from file {}: (errno 2)", [*PATHS, "zelda", "/home/zelda/a b"]),
        ("Cannot resolve host {} today", ["wn-gandalf", "node-a", "wn-3.example.edu"]),
        ("{}: no space", ["Failed", "\x1b[1;31mFailed\x1b[0m"]),
        ("Job {} was removed", ["12.0", "345.17", "8"]),
        ("Denied for user {}.", ["zelda", "quux7", "'zelda'", "zelda.quux", "zelda@example.org"]),
        ("via condor_hold (by user {})", ["zelda", "a_quux"]),
        ("The expression 'Owner == \"{}\"' evaluated to TRUE", ["zelda", "quux"]),
        (
            "Expired at {}, sorry",
            ["2027-01-04T09:30:00Z", "Mon Jan  4 09:30:00 2027", "01/04 09:30:00", "9:30"],
        ),
        ("Peak usage: {}.", ["1024 megabytes", "2.5 GB", "1,048,576 KB", "17MB", "3"]),
        ("Ran for {} in all", ["1+02:03:04", "00:10:00", "1h30m"]),
        ("Bad token {} given", ["eyJhbGciOiJ.eyJ6ZWxkYSI.c2ln", "eyJ0eXAiOi.e30.x-_"]),
        ("Header Bearer {} refused", ["zelda", "abc123.def"]),
        ("Fetch failed (token={})", ["zelda", "9f8e"]),
        (
            "Certificate {} is not authorized",
            [
                "/DC=org/DC=example/OU=People/CN=Zelda Q. Quux 123/CN=proxy",
                "CN=Zelda Quux,O=Example Org,C=US",
            ],
        ),
        ("AUTHENTICATE:1004:Failed using {}|FS:1004:Unable to lstat({})", ["/tmp/FS_zelda", "/tmp/FS_quux"]),
        ("Request {} failed", ["5bba27bd-8df7-4668-a9c5-e911192c5cdb", "9f8e7d6c5b4a"]),
    ],
)
def test_variable_details_are_replaced_by_placeholders(template, values):
    [normalized] = {normalize_error_message(template.replace("{}", value)) for value in values}
    assert not any(
        detail in normalized.lower() for detail in ("zelda", "quux", "example", "192", "gandalf", "eyj")
    )


@pytest.mark.parametrize(
    "message",
    [
        "Globus error 7: authentication with the remote server failed",
        "Job exited with code 127",
        "Job was killed by signal 11",
        "Transfer failed: (errno 28) No space left on device",
        "Download failed with HTTP 404",
        "submission command failed (exit code = 1) (errno=13)",
        "CE job in status 1 put on hold by SYSTEM_PERIODIC_HOLD due to no matching routes",
        "AUTHENTICATE:1003:Failed to authenticate with any method|SECMAN:2007:Failed",
        "I/O error while reading the X.509 proxy over IPv6",
        "sbatch: error: Invalid account or account/partition combination specified",
        "Going into Hold state (code 12,2)",
        "The expression 'JobStatus == 1' evaluated to TRUE",
        "The user log cannot be written",
        "TARGET.Memory is undefined, e.g. on x86_64",
        "Job has gone over its limit. Consider a higher request_memory.",
        "terminate called after throwing std::bad_alloc",
    ],
)
def test_fixed_text_and_error_codes_are_preserved(message):
    assert normalize_error_message(message) == message


@given(
    st.text() | st.lists(st.sampled_from([*"/\\<>:.=@ '\"1a\n\x1b", "CN=", "user ", "file "])).map("".join)
)
def test_result_is_bounded_and_has_no_control_characters(raw_message):
    normalized = normalize_error_message(raw_message * 40)
    assert len(normalized) <= MAX_MESSAGE_LENGTH
    assert not any(character < " " for character in normalized)
