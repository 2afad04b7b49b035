import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.errors import BirdidError
from birdid.tables.reader import read_table
from birdid.tables.source import TableSource
from birdid.tables.writer import as_text

COLUMNS = {"name": ["label"], "start_s": []}
CELLS = st.text("ab=+'\",; é", min_size=1).filter(lambda text: text == text.strip())


@given(
    st.lists(CELLS, min_size=1, max_size=5), st.sampled_from(",;\t"), st.sampled_from(["", "My survey\n\n"])
)
def test_cells_come_back_as_written(tmp_path_factory, cells, separator, title):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(
        [["Label", "Start (s)"], *([as_text(c), 1] for c in cells)]
    )
    table = read_table(TableSource.of_text(Path("t.csv"), title + text.getvalue()), COLUMNS)
    assert [row["name"] for row in table.rows] == cells


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Mésange", "Lië Dâvä-Viçdämô"])
def test_encodings(tmp_path, encoding, name):
    (tmp_path / "t.csv").write_bytes(f"name,start_s\r\n{name},1\r\n".encode(encoding))
    assert read_table(tmp_path / "t.csv", COLUMNS).rows[0]["name"] == name


def test_other_rows_settle_the_decimal_mark(tmp_path):
    table = read_table(TableSource.of_text(tmp_path, "name;start_s\na;1,234\nb;0,5\n"), COLUMNS)
    assert table.rows[0].seconds("start_s") == 1.234


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"RIFF\0\0", "not text"),
        (b"PK\x03\x04\x14\0", "workbook"),
        (b"x,y\n", "no column name"),
        (b"name,Name\n", "two columns"),
    ],
)
def test_a_useless_table_gets_its_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(BirdidError, match=cause):
        read_table(tmp_path / "t.csv", COLUMNS, ["name"])
