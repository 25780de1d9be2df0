"""Evaluate ads that were read from a file. The ClassAd library needs no HTCondor installation."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import classad2

from exerciser.formats.classad.reader import AdExpression, ParsedAd

# The ClassAd parser recurses on each operator, so a longer expression could overflow the stack.
MAX_EXPRESSION_LENGTH = 2**15


def convert_to_classad(ad: ParsedAd) -> Any:
    """Omit attributes that exceed MAX_EXPRESSION_LENGTH or do not parse; they evaluate to undefined."""
    classad = classad2.ClassAd()
    for name, value in ad.items():
        if isinstance(value, AdExpression) and len(value.text) > MAX_EXPRESSION_LENGTH:
            continue
        with suppress(classad2.ClassAdException, ValueError, OverflowError):
            classad[name] = classad2.ExprTree(value.text) if isinstance(value, AdExpression) else value
    return classad


def evaluate_ad_attributes(ad: ParsedAd, names: Iterable[str]) -> dict[str, object]:
    """Return the values of the attributes in `names` that evaluate to a string, number or boolean."""
    classad = convert_to_classad(ad)
    values = {}
    for name in names:
        with suppress(KeyError, classad2.ClassAdException, RuntimeError, ValueError, OverflowError):
            values[name] = classad.eval(name)
    return {name: value for name, value in values.items() if type(value) in (str, int, float, bool)}
