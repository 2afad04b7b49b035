"""The one reader of the text tables that users hand us, however their spreadsheet saved them."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from birdid.errors import BirdidError
from birdid.tables import values

MAX_BYTES = 500_000_000
SEPARATORS = ",\t;|"
_MAX_TITLE_ROWS = 30
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\x1a]")

Value = TypeVar("Value")
Columns = Mapping[str, Sequence[str]]
"""Our name for each column, and the other headings that mean it, best first."""


class RowError(BirdidError):
    """One row is wrong. The message names the file and the row, so a reader may report it and go on."""


def read_text(path: Path) -> str:
    from ftfy import guess_bytes

    if not path.is_file():
        raise BirdidError(f"{path}: {'is a folder, not a file' if path.is_dir() else 'no such file'}")
    if path.stat().st_size > MAX_BYTES:
        raise BirdidError(f"{path}: a table may have at most {MAX_BYTES // 10**6} MB; split it")
    try:
        text, _ = guess_bytes(path.read_bytes())
    except UnicodeError as error:
        raise BirdidError(f"{path}: its text is damaged ({error}); save it as UTF-8") from None
    if "\0" in text:
        raise BirdidError(f"{path}: this is not text that birdid can read; save a workbook as CSV, in UTF-8")
    return _INVISIBLE.sub("", text).replace("\xa0", " ")


def heading_key(heading: str) -> str:
    """`Begin Time (s)` and `begin_time_s` are one heading."""
    return re.sub(r"[\W_]", "", heading).casefold()


def as_text(cell: str) -> str:
    """A cell to write, so that no spreadsheet takes it for a formula. `read_table` undoes it."""
    return f"'{cell}" if re.match(r"'*[-=+@\t\r]", cell) else cell


def _cell(text: str) -> str:
    text = text.strip()
    return text[1:] if text[:1] == "'" and re.match(r"'+[-=+@\t\r]", text) else text


@dataclass
class Table:
    path: Path
    header_row: int
    headings: list[str]
    positions: dict[str, int]
    """Where each of the columns that were asked for and found is."""
    unknown: list[str]
    """The other headings, as typed."""
    rows: list["Row"] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Rows with more cells than headings. They are not among `rows`."""

    def __contains__(self, column: str) -> bool:
        return column in self.positions

    def _cells(self) -> Iterator[str]:
        return (cell for row in self.rows for cell in row.cells)

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, if the numbers that leave no doubt agree on one."""
        clear = re.compile(r"-?(?:0|\d{4,}|\d+(?=[.,](?:\d\d?|\d{4,})$))([.,])\d+")
        marks = {found[1] for cell in self._cells() if (found := clear.fullmatch(cell))}
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def day_first(self) -> bool | None:
        """Whether dates such as 03/04/2024 start with the day, if those that leave no doubt agree."""
        dates = filter(None, map(values.SLASHED_DATE.match, self._cells()))
        orders = {int(date[1]) > 12 for date in dates if max(int(date[1]), int(date[3])) > 12}
        return orders.pop() if len(orders) == 1 else None


@dataclass(slots=True)
class Row:
    table: Table = field(repr=False, compare=False)
    number: int
    """As a spreadsheet counts rows."""
    cells: list[str]

    def __getitem__(self, column: str) -> str:
        """The cell's text; empty if the table has no such column."""
        position = self.table.positions.get(column, len(self.cells))
        return self.cells[position] if position < len(self.cells) else ""

    @property
    def where(self) -> str:
        return f"{self.table.path}, row {self.number}"

    def parse(self, column: str, parser: Callable[[str], Value]) -> Value | None:
        """The cell through a parser of `values`; None if it is empty or `NA`. Raises RowError."""
        text = self[column]
        if not text[:1].isdigit() and values.is_missing(text):
            return None
        try:
            return parser(text)
        except ValueError as error:
            raise RowError(f"{self.where}, {column}: {error}") from None

    def seconds(self, column: str) -> float | None:
        return self.parse(column, lambda text: values.parse_seconds(text, self.table.decimal))


def split_rows(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the cells of each row that is neither empty nor a comment."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            cells = [_cell(cell) for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not (cells[0].startswith("#") and len(cells) == 1):
                yield number, cells
    except csv.Error as error:
        raise RowError(f"{path}, row {number + 1}: {error}; is a quotation mark left open?") from None


def _positions(headings: list[str], columns: Columns) -> dict[str, int]:
    keys = [heading_key(heading) for heading in headings]
    # A unit in brackets, as in `Elevation (m)`, is set aside unless it would change the numbers.
    bare = [heading_key(re.sub(r"[(\[](?!ft|feet|ms|min).*", "", heading)) for heading in headings]
    positions: dict[str, int] = {}
    for spelled in (keys, bare):
        for column, aliases in columns.items():
            for key in map(heading_key, (column, *aliases)):
                if (
                    column not in positions
                    and key in spelled
                    and spelled.index(key) not in positions.values()
                ):
                    positions[column] = spelled.index(key)
    return positions


def empty_table(path: Path, headings: list[str], columns: Columns) -> Table:
    """For rows that come without a header."""
    return Table(path, 0, headings, _positions(headings, columns), [])


class Header(NamedTuple):
    separator: str
    row: int
    headings: list[str]
    positions: dict[str, int]
    """Where each of the columns that were asked for and found is."""


def find_header(path: Path, text: str, columns: Columns) -> Header:
    """The early row that names the most `columns`, under any separator."""
    start = "".join(islice(io.StringIO(text[:100_000], newline=None), _MAX_TITLE_ROWS))
    candidates = [
        Header(separator, number, cells, _positions(cells, columns))
        for separator in SEPARATORS
        for number, cells in split_rows(path, start, separator)
    ]
    return max(
        candidates, key=lambda found: (len(found.positions), -found.row), default=Header(",", 1, [], {})
    )


def read_table(
    path: Path, columns: Columns, required: Sequence[str | tuple[str, ...]] = (), text: str | None = None
) -> Table:
    """Read the table whose header has the `required` columns; a tuple asks for any one of several.

    Headings match whatever their case, spaces and punctuation. Pass `text` if the file was read already.
    """
    text = read_text(path) if text is None else text
    separator, header_row, headings, positions = find_header(path, text, columns)
    if not headings:
        raise BirdidError(f"{path}: the file is empty")
    for need in required:
        options = (need,) if isinstance(need, str) else need
        if not any(option in positions for option in options):
            found = ", ".join(headings)[:200]
            raise BirdidError(f"{path}, row {header_row}: no column {' or '.join(options)} among: {found}")
    keys = [heading_key(heading) for heading in headings]
    for position in positions.values():
        if keys.count(keys[position]) > 1:
            raise BirdidError(f"{path}, row {header_row}: two columns are named {headings[position]}")
    unknown = [name for position, name in enumerate(headings) if name and position not in positions.values()]
    table = Table(path, header_row, headings, positions, unknown)
    for number, cells in split_rows(path, text, separator):
        if number <= header_row or cells == headings:
            continue
        row = Row(table, number, cells)
        if len(cells) > len(headings):
            table.problems.append(
                f"{row.where}: left out, as it has {len(cells)} cells under {len(headings)} headings;"
                f" put quotation marks around text that holds {separator!r}"
            )
        else:
            table.rows.append(row)
    return table
