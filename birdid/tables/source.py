"""Where a table's cells come from: a text file, a workbook, or rows in memory."""

import csv
import io
import locale
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from birdid.errors import BirdidError, UsageError
from birdid.tables.values import text_of

MAX_TEXT_BYTES = 500_000_000
MAX_WORKBOOK_BYTES = 100_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
SEPARATORS = ",\t;|"
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\x1a]")
# Left to choose among all code pages, the library reads a short table's `Süd` as Chinese.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", locale.getencoding()]

TableInput = str | os.PathLike[str] | Iterable[Mapping[str, Any]] | Any
"""A file's path; or rows in memory, as a list of dicts, a dict of columns or a DataFrame."""


class RowError(BirdidError):
    """One row is wrong. The message names the file and the row, so a reader may report it and go on."""


def _read_bytes(path: Path, most: int) -> bytes:
    if path.is_dir() or not path.exists():
        raise BirdidError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    try:
        if path.stat().st_size > most:
            raise BirdidError(f"{path}: such a table may have at most {most // 10**6} MB; split it")
        return path.read_bytes()
    except PermissionError:
        raise BirdidError(f"{path}: cannot be opened. If Excel has it open, close it there") from None


def _visible(text: str) -> str:
    return text if text.isascii() and "\x1a" not in text else _INVISIBLE.sub("", text).replace("\xa0", " ")


def read_text(path: Path) -> str:
    """With `\\n` at the end of each line, whatever the file has."""
    from charset_normalizer import from_bytes

    readings = from_bytes(_read_bytes(path, MAX_TEXT_BYTES), cp_isolation=_ENCODINGS, threshold=1.0)
    # Other text is almost never valid UTF-8, but the library may rank a mix of scripts under cp1252.
    decoded = next((one for one in readings if one.encoding == "utf_8"), None) or readings.best()
    if decoded is None or "\0" in str(decoded):
        raise BirdidError(f"{path}: this is not text; save it in UTF-8, or name a workbook .xlsx")
    return _visible(str(decoded)).replace("\r\n", "\n").replace("\r", "\n")


def _cell(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    text = text.strip()
    return text[1:] if text[:1] == "'" and re.match(r"'+[-=+@\t\r]", text) else text


@dataclass
class Grid:
    """One way to see a source as cells: a sheet of a workbook, or text parted at one separator."""

    path: Path
    content: str | list[list[str]]
    separator: str = ""
    sheet: str = ""

    def where(self, number: int) -> str:
        return (
            f"{self.path}, sheet {self.sheet}, row {number}" if self.sheet else f"{self.path}, row {number}"
        )

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """The number and the cells of each row that is neither empty nor a comment."""
        lines: Iterable[list[str]]
        if isinstance(self.content, str):
            text = (line[0] for line in re.finditer(r".*\n|.+", self.content))
            lines = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
        else:
            lines = self.content
        number = 0
        try:
            for number, cells in enumerate(lines, 1):
                cells = [_cell(cell) for cell in cells]
                while cells and not cells[-1]:
                    cells.pop()
                if cells and not (cells[0].startswith(("#", "```")) and len(cells) == 1):
                    yield number, cells
        except csv.Error as error:
            raise RowError(f"{self.where(number + 1)}: {error}; is a quotation mark left open?") from None


@dataclass
class TableSource:
    path: Path
    """For rows in memory, a name to show in messages."""
    grids: list[Grid]
    text: str | None = None
    """Only a text file has it."""

    @classmethod
    def of_text(cls, path: Path, text: str) -> "TableSource":
        return cls(path, [Grid(path, text, separator) for separator in SEPARATORS], text)


def _sheet_cells(sheet: Any) -> list[list[str]]:
    rows = [[_visible(text_of(value)) for value in row] for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged downwards, such as a site's name, holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _workbook(path: Path) -> TableSource:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(_read_bytes(path, MAX_WORKBOOK_BYTES)))
        names = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        ]
        opened = {name: book.get_sheet_by_name(name, load_merged_cells=True) for name in names}
        sheets = {name: cells for name, sheet in opened.items() if (cells := _sheet_cells(sheet))}
    except CalamineError as error:
        raise BirdidError(f"{path}: not a workbook that birdid can read ({error}); save it as CSV") from None
    grids = [Grid(path, cells, sheet=name if len(sheets) > 1 else "") for name, cells in sheets.items()]
    return TableSource(path, grids)


def _records(rows: Any) -> list[Any]:
    """DataFrames are known by their methods, so that neither pandas nor polars is imported."""
    if hasattr(rows, "to_dicts"):
        return rows.to_dicts()
    if hasattr(rows, "reset_index"):
        is_named = any(name is not None and name not in rows.columns for name in rows.index.names)
        return rows.reset_index(drop=not is_named).to_dict("records")
    if isinstance(rows, Mapping):
        return [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=True)]
    return list(rows)


def _in_memory(rows: Any, name: str) -> TableSource:
    try:
        records = _records(rows)
        headings = list(dict.fromkeys(heading for record in records for heading in record))
        cells = [[_visible(text_of(record.get(heading))) for heading in headings] for record in records]
    except (AttributeError, TypeError, ValueError):
        raise UsageError(f"{name}: give a file's path, a DataFrame, or a list with a dict a row") from None
    return TableSource(Path(name), [Grid(Path(name), [list(map(str, headings)), *cells])])


def open_source(table: TableInput, name: str = "table") -> TableSource:
    """`name` stands for rows in memory in messages. Paths in such rows count from the working folder."""
    if isinstance(table, TableSource):
        return table
    if not isinstance(table, str | os.PathLike):
        return _in_memory(table, name)
    path = Path(table)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _workbook(path)
    return TableSource.of_text(path, read_text(path))
