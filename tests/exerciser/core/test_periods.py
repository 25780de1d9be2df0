import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.core.periods import (
    DAY,
    format_duration,
    format_iso_timestamp,
    get_current_timestamp,
    parse_period,
    parse_timestamp,
)

NOON_TIMESTAMP = 1799064000


@pytest.mark.parametrize(
    "text", ["2027-01-04T12:00Z", "2027-01-04T14:00+02:00", "2027-01-04T14:00 02:00", "2027-01-04 17:30"]
)
def test_timestamp_without_offset_uses_configured_time_zone(text, settings):
    settings.TIME_ZONE = "Asia/Kolkata"
    assert parse_timestamp(text, "since") == NOON_TIMESTAMP


def test_duration_is_relative_to_now():
    before = get_current_timestamp()
    assert before <= parse_timestamp("2d", "since") + 2 * DAY <= get_current_timestamp()


def test_default_period_includes_current_second():
    before = get_current_timestamp()
    period = parse_period(None, None, None, "day")
    assert period.seconds == DAY
    assert period.until > before


@pytest.mark.parametrize(
    ("arguments", "parameter"),
    [
        (("soon", None, None), "since"),
        ((None, "2027-13-01", None), "until"),
        ((None, None, "decade"), "range"),
        (("2027-01-02", "2027-01-01", None), "since"),
    ],
)
def test_invalid_period_error_names_parameter(arguments, parameter):
    with pytest.raises(GridexError, match=f"^{parameter}: "):
        parse_period(*arguments, "day")


@given(st.datetimes().map(str) | st.integers(0, 10**12 - 1).map("{}y".format))
def test_parsed_timestamp_round_trips(text):
    timestamp = parse_timestamp(text, "since")
    assert parse_timestamp(format_iso_timestamp(timestamp), "since") == timestamp


def test_format_duration_selects_unit():
    durations = [1, 90, 300, 3600, 3 * DAY]
    assert list(map(format_duration, durations)) == [
        "1 second",
        "90 seconds",
        "5 minutes",
        "1 hour",
        "3 days",
    ]
