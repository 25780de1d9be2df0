import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.health.remedies import find_remedy
from exerciser.jobs.error_messages import normalize_error_message
from exerciser.jobs.known_phrases import KNOWN_PHRASES
from exerciser.jobs.redaction import compile_identity_pattern, redact_identities, redact_unknown_text
from tests.exerciser.jobs.private_messages import PRIVATE_MESSAGE_TEMPLATES

# No known phrase or placeholder contains one of these characters.
PRIVATE_CHARACTERS = "éßжλ秘"


def redact_raw_message(raw_message):
    return redact_unknown_text(normalize_error_message(raw_message))


@pytest.mark.parametrize("template", PRIVATE_MESSAGE_TEMPLATES)
def test_private_values_are_removed(template):
    for value in ("zelda", "Zelda Quux", "zelda!2", "<zelda>", "failed-zelda", "code 987654", "errno 987654"):
        message = redact_raw_message(template.replace("{}", value)).lower()
        assert not any(part in message for part in ("zelda", "quux", "987", "654")), message


@given(
    st.lists(
        st.sampled_from(sorted(KNOWN_PHRASES))
        | st.sampled_from(PRIVATE_MESSAGE_TEMPLATES)
        | st.sampled_from(["{}", " ", " {} ", *"'\"():=<>/\n"])
    ),
    st.text(PRIVATE_CHARACTERS, min_size=1),
    st.sampled_from(["{}", "zelda{}", "zelda", "{}zelda"]),
)
def test_no_unknown_word_survives_in_any_context(parts, characters, word_template):
    message = redact_raw_message("".join(parts).replace("{}", word_template.format(characters)))
    assert "zelda" not in message
    assert set(message).isdisjoint(PRIVATE_CHARACTERS)


@pytest.mark.parametrize(
    ("raw_message", "expected"),
    [
        (
            "Error from slot1@wn1: Failed to execute '/a/b' with arguments errno 5 failed: "
            "(errno=13: 'Permission denied')",
            "Error from <host>: Failed to execute '<path>' with arguments … (errno=13: 'Permission denied')",
        ),
        (
            "The job attribute PeriodicHold expression 'x == \"failed\"' evaluated to TRUE",
            "The job attribute PeriodicHold expression … evaluated to TRUE",
        ),
        ("Disk quota exceeded for zelda", "Disk quota exceeded …"),
        ("Job exited with code 127", "Job exited with code 127"),
        ("Job was killed by signal 9", "Job was killed by signal 9"),
        ("Ask zelda", "…"),
    ],
)
def test_known_phrases_and_codes_remain(raw_message, expected):
    assert redact_raw_message(raw_message) == expected


@pytest.mark.parametrize("template", PRIVATE_MESSAGE_TEMPLATES)
def test_redaction_preserves_remedy(template):
    message = normalize_error_message(template.replace("{}", "zelda"))
    assert find_remedy(redact_unknown_text(message)) == find_remedy(message)


@pytest.mark.parametrize(
    ("identities", "raw_message", "expected"),
    [
        ({"ann"}, "ANN cannot write ann_results", "<user> cannot write <user>_results"),
        ({"Zelda Quux 42"}, "No entry for Zelda Quux 42", "No entry for <user>"),
        ({"host", "a.b", "7"}, "wn1.example.org has 3 axb", "<host> has <n> axb"),
        (set(), "No space", "No space"),
    ],
)
def test_identities_are_removed_by_value(identities, raw_message, expected):
    pattern = compile_identity_pattern(frozenset(identities))
    assert redact_identities(normalize_error_message(raw_message), pattern) == expected
