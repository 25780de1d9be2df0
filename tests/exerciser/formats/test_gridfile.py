import pytest
from hypothesis import given
from hypothesis import strategies as st

from exerciser.core.errors import GridexError
from exerciser.formats.gridfile import read_grid_file

GRID_FILE_TEXT = "a.example, 10, Zürich\nbatch slurm, 2, Known Bad\npool X, 0\n"
EXPECTED_SITES = [
    {"resource": "a.example", "simul": 10, "category": "Zürich"},
    {"resource": "batch slurm", "simul": 2, "category": "Known Bad"},
    {"resource": "pool X", "simul": 0, "category": None},
]


def read_entry_values(data):
    return [entry.values for entry in read_grid_file(data).entries]


@pytest.mark.parametrize(
    "text",
    [
        GRID_FILE_TEXT,
        GRID_FILE_TEXT.replace("\n", "\r\n"),
        GRID_FILE_TEXT.replace("\n", "\r"),
        GRID_FILE_TEXT.replace(", ", ";"),
        GRID_FILE_TEXT.replace(", ", "\t"),
        GRID_FILE_TEXT.replace("\n", ",,\n,,,\n"),
        GRID_FILE_TEXT.replace("10", "10.0"),
        GRID_FILE_TEXT.replace("10", "1.0E+01"),
        GRID_FILE_TEXT + "Total, 12\n",
        GRID_FILE_TEXT.rstrip(),
        GRID_FILE_TEXT.replace("Bad", "Bad\0"),
        f"```\n{GRID_FILE_TEXT}```\n",
        '# a "quote that is never closed\n\n' + GRID_FILE_TEXT,
        "Our sites, January 2027\n\nResource,Simultaneous Jobs,Category\n" + GRID_FILE_TEXT,
        "Site,Simul,Category\n" + GRID_FILE_TEXT,
        "sep=;\nSites;;\n" + GRID_FILE_TEXT.replace(", ", ";"),
        'Category,Resource,Jobs\n"Zürich","a.example","10"\nKnown Bad,batch slurm,2\n,pool X,0\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_format_and_encoding_variants_yield_identical_entries(text, encoding):
    assert read_entry_values(text.encode(encoding)) == EXPECTED_SITES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.example\nb.example, 1\n", "line 1: no number of simultaneous jobs"),
        ("a.example 5\nb.example, 1\n", "line 1: no number of simultaneous jobs"),
        ("a.example, 1\nb.example, ten\n", "line 2: simul is 'ten'"),
        ("a.example, -1\n", "line 1: simul is '-1'"),
        ("a.example, 1.5\n", "line 1: simul is '1.5'"),
        ("a.example, 1, Bad, really\n", "line 1: 4 fields"),
        ('a.example, 1, "Bad\nb.example, 1\n', "line 1: a quotation mark is never closed"),
        ("resource,jobs,simul\na.example,1,2\n", "two columns give the simul"),
        ("# nothing\n", "lists no site"),
        ("PK\x03\x04", "save the sheet as CSV"),
        pytest.param("a.example, 1, " + "x" * 2**20, "limit of 1 MB", id="long row"),
        pytest.param("a.example, 1\n" * 10_001, "limit of 10,000 sites", id="many sites"),
    ],
)
def test_invalid_file_is_rejected_with_reason(text, message):
    with pytest.raises(GridexError, match=message):
        read_grid_file(text.encode())


def test_skipped_rows_and_columns_are_reported():
    grid_file = read_grid_file(b"My grid\nresource,simul,phone\na.example,1,555\n")
    assert grid_file.notes == ["line 1: skipped as a title: My grid", "line 2: ignored the column 'phone'"]


@given(st.binary(max_size=60) | st.text('a.1,;"\t\n\r#| \x00', max_size=60).map(str.encode))
def test_arbitrary_bytes_yield_entries_or_gridex_error(data):
    try:
        assert read_grid_file(data).entries
    except GridexError as error:
        assert str(error)
