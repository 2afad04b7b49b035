import csv
import datetime
import io
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.errors import BirdidError
from birdid.tables.reading import read_table
from birdid.tables.source import TableSource
from birdid.tables.time_and_place import typed_metadata
from birdid.tables.writing import as_text, write_csv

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


def test_a_workbook_with_a_title_typed_cells_and_several_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Name", "of this study"])
    for year, start in (("2025", 1.234), ("2026", datetime.timedelta(seconds=83.5))):
        sheet = book.create_sheet(year)
        sheet.append(["Survey", year])
        sheet.append([])
        sheet.append([None, "Label", "Start (s)", "When"])
        sheet.append([None, 12, start, datetime.datetime(2026, 5, 1, 5, 30)])
        sheet.append([None, None, datetime.time(0, 2, 3), datetime.date(2026, 5, 2)])
        sheet.merge_cells("B4:B5")
    book.save(tmp_path / "t.xlsx")
    rows = read_table(tmp_path / "t.xlsx", COLUMNS | {"when": []}, ["name", "start_s"]).rows
    assert [row.seconds("start_s") for row in rows] == [1.234, 123, 83.5, 123]
    assert [(row["name"], row["when"]) for row in rows[:2]] == [
        ("12", "2026-05-01 05:30:00"),
        ("12", "2026-05-02"),
    ]
    assert rows[-1].where.endswith("sheet 2026, row 5")


def test_a_damaged_workbook_is_named(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(BirdidError, match=r"t\.xlsx: not a workbook"):
        read_table(tmp_path / "t.xlsx", COLUMNS)


@pytest.mark.parametrize(
    "rows",
    [
        [{"Label": "a", "start_s": 1.5}, {"Label": "b", "start_s": float("nan")}],
        {"label": ["a", "b"], "start_s": [1.5, None]},
    ],
)
def test_rows_in_memory(rows):
    read = [(row["name"], row.seconds("start_s")) for row in read_table(rows, COLUMNS).rows]
    assert read == [("a", 1.5), ("b", None)]


def test_a_typed_date_may_be_a_datetime():
    day = datetime.datetime(2026, 5, 1)
    assert typed_metadata(date=day)[:2] == (day.date(), None)
    assert typed_metadata(date=day.replace(hour=5))[:2] == (day.date(), datetime.time(5))


@pytest.mark.parametrize(("delimiter", "broken"), [(",", "a\nb.wav"), ("\t", "a b.wav")])
def test_no_file_name_breaks_a_written_table(tmp_path, delimiter, broken):
    names = ["S\udcfcd.wav", "S\udcc3\udcbcd.wav", "a\rb.wav"]
    write_csv(tmp_path / "t.csv", ["name"], ([name] for name in names), delimiter, bom=False)
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file, delimiter=delimiter))[1:] == [["S\ufffdd.wav"], ["Süd.wav"], [broken]]
