import pytest

from dashboard.formatting import format_amount, format_percent


@pytest.mark.parametrize(
    ("fraction", "expected"),
    [
        (0, "0.0%"),
        (0.0001, "<0.1%"),
        (0.425, "42.5%"),
        (0.9999, ">99.9%"),
        (0.1 + 0.7 + 0.1 + 0.1, "100.0%"),
    ],
)
def test_percentage_never_rounds_to_0_or_100(fraction, expected):
    assert format_percent(fraction) == expected


def test_large_amount_has_no_decimals():
    assert (format_amount(0.256), format_amount(164816.4)) == ("0.26", "164,816")
