import pytest

from exerciser.formats.classad.expressions import (
    find_references,
    prettify_expression,
    redact_string_literals,
    split_conditional,
    split_conjuncts,
    substitute_current_time,
)


@pytest.mark.parametrize(
    ("text", "clauses"),
    [
        ("(a) && ((b && c)) && (d || e)", ("a", "b", "c", "d || e")),
        ("a && b || c", ("a && b || c",)),
        ("a && b ? c : d", ("a && b ? c : d",)),
        ("a =?= b && c ?: d", ("a =?= b", "c ?: d")),
        ("x == \") && (\" && 'a && b'", ('x == ") && ("', "'a && b'")),
        (r'x == "\" && " && y', (r'x == "\" && "', "y")),
        ("f(a && b,c) && { a && b }[0]", ("f(a && b,c)", "{ a && b }[0]")),
        ("(a) == (b)", ("(a) == (b)",)),
    ],
)
def test_expression_splits_only_at_top_level_conjunctions(text, clauses):
    assert split_conjuncts(text) == clauses


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ('ifThenElse(f(a,b),",",c)', ("f(a,b)", '","', "c")),
        ("a ? b ? c : d : e ? f : g", ("a", "b ? c : d", "e ? f : g")),
        ("ifThenElse(a,b,c) == ifThenElse(d,e,f)", ()),
        ("ifThenElse(a,b)", ()),
        ("a ?: b", ()),
    ],
)
def test_conditional_splits_into_condition_and_branches(text, parts):
    assert split_conditional(text) == parts


def test_references_exclude_functions_literals_and_selections():
    text = 'size(MY.a) > 1.5E+00 && target.b[0].c is "d" && e isnt undefined'
    assert find_references(text) == (("a", True), ("b", False), ("e", None))


def test_time_substitution_preserves_string_literals():
    assert substitute_current_time('time() > CurrentTime && x == "time()"', 5) == '5 > 5 && x == "time()"'


def test_prettify_preserves_string_literals():
    assert (
        prettify_expression('3.000000000000000E-01 < "1.000000000000000E+00"')
        == '0.3 < "1.000000000000000E+00"'
    )


def test_redaction_replaces_each_string_literal():
    assert redact_string_literals(r'a == "x\"y" || b == "z"') == 'a == "…" || b == "…"'
