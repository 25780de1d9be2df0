from django.template.loader import render_to_string
from hypothesis import example, given
from hypothesis import strategies as st

from dashboard.partials import render_rows


@given(st.fixed_dictionaries(dict.fromkeys(("count", "message", "remedy"), st.text("a<>&'\"{}%"))))
@example({"count": "1", "message": "{remedy}<b>", "remedy": ""})
def test_row_equals_direct_template_rendering(row):
    assert render_rows([row], "error_rows") == render_to_string("dashboard/rows.html#error_rows", row)


def test_nested_rows_are_escaped_once():
    assert "<pre>&lt;b&gt;</pre>" in render_rows([{"examples": [{"text": "<b>"}]}], "error_rows")
