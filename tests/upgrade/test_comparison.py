import pytest

from tests.upgrade.recording import find_differences, parse_csv

EXPECTED = {"rows": [{"hours": 1000.0, "time": 1776833430, "peak": None}]}


def build_response(**changes):
    return {"rows": [EXPECTED["rows"][0] | changes]}


@pytest.mark.parametrize("actual", [build_response(added=1), build_response(hours=1000.0000001)])
def test_new_keys_and_rounding_errors_are_accepted(actual):
    assert list(find_differences(EXPECTED, actual)) == []


@pytest.mark.parametrize(
    "actual",
    [
        {},
        {"rows": []},
        {"rows": EXPECTED["rows"] * 2},
        build_response(hours=1000.00001),
        build_response(hours=None),
        build_response(time=1776833431),
        build_response(peak=0),
    ],
)
def test_missing_or_changed_value_is_reported(actual):
    assert len(list(find_differences(EXPECTED, actual))) == 1


def test_csv_columns_are_compared_by_heading():
    expected = parse_csv("site,hours\na,1.5\nb,2\n")
    differences = find_differences(expected, parse_csv("site,added,hours\na,x,1.50\nb,y,3\n"))
    assert list(differences) == ["[0].hours[1]: expected 2.0, got 3.0"]
