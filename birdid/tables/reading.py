"""The one reader of the tables that users hand us, however their spreadsheet saved them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

from birdid.errors import BirdidError
from birdid.tables import values
from birdid.tables.source import Grid, RowError, TableInput, TableSource, open_source, read_text

__all__ = ["Row", "RowError", "Table", "find_header", "heading_key", "read_table", "read_text"]

_MAX_TITLE_ROWS = 30
_AXES = {
    "latitude": (values.parse_latitude, "north", "south"),
    "longitude": (values.parse_longitude, "east", "west"),
}
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

Value = TypeVar("Value")
Columns = Mapping[str, Sequence[str]]
"""Our name for each column, and the other headings that mean it, best first."""
Required = Sequence[str | tuple[str, ...]]
"""The columns that a table must have; a tuple asks for any one of several."""


@lru_cache(maxsize=4096)
def heading_key(heading: str) -> str:
    """`Begin Time (s)` and `begin_time_s` are one heading."""
    return re.sub(r"[\W_]", "", heading).casefold()


@dataclass
class Table:
    grid: Grid = field(repr=False)
    header_row: int
    headings: list[str]
    positions: dict[str, int]
    """Where each of the columns that were asked for and found is."""
    unknown: list[str]
    """The other headings, as typed."""
    rows: list["Row"] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Rows with more cells than headings. They are not among `rows`."""

    @property
    def path(self) -> Path:
        return self.grid.path

    def heading(self, column: str) -> str:
        """As typed, with any unit or hemisphere. Empty if the table has no such column."""
        return self.headings[self.positions[column]] if column in self else ""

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
        return self.table.grid.where(self.number)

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

    def degrees(self, column: str, side: str = "") -> float | None:
        """`latitude` or `longitude`, in the hemisphere that its cell, `side` or its heading names."""
        parser, positive, negative = _AXES[column]
        degrees, heading = self.parse(column, parser), self.table.heading(column)
        if degrees is None or re.search("[NSEW]", self[column].upper()):
            return degrees
        spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", heading)
        words = {side.lower()} if side else set(re.findall("[a-z]+", spaced.lower()))
        is_positive, is_negative = (bool(words & {name, name[0]}) for name in (positive, negative))
        if side and not (is_positive or is_negative):
            raise RowError(f"{self.where}: {side!r} is neither {positive} nor {negative}")
        explains_signs = words & {"negative", "neg", "minus"} or re.search(r"[(\[ ]-", heading)
        return -abs(degrees) if is_negative and not is_positive and (side or not explains_signs) else degrees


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


def empty_table(grid: Grid, headings: list[str], columns: Columns, header_row: int = 0) -> Table:
    positions = _positions(headings, columns)
    unknown = [name for position, name in enumerate(headings) if name and position not in positions.values()]
    return Table(grid, header_row, headings, positions, unknown)


def _headers(source: TableSource, columns: Columns) -> list[Table]:
    """For each grid, the early row that names the most `columns`. The best comes first."""

    def fit(table: Table) -> tuple[int, int]:
        return len(table.positions), -table.header_row

    headers = []
    for grid in source.grids:
        early = []
        with suppress(RowError):  # Under the wrong separator, a quotation mark may seem to stay open.
            for number, cells in islice(grid.rows(), _MAX_TITLE_ROWS):
                early.append(empty_table(grid, cells, columns, number))
        headers += [max(early, key=fit)] if early else []
    return sorted(headers, key=fit, reverse=True)


def find_header(table: TableInput, columns: Columns) -> set[str]:
    """Which of the `columns` the table has."""
    headers = _headers(open_source(table), columns)
    return set(headers[0].positions) if headers else set()


def _lacking(table: Table, required: Required) -> list[str]:
    needs = ((need,) if isinstance(need, str) else need for need in required)
    return [" or ".join(options) for options in needs if not any(option in table for option in options)]


def _read_rows(table: Table) -> None:
    keys = [heading_key(heading) for heading in table.headings]
    for position in table.positions.values():
        if keys.count(keys[position]) > 1:
            where = table.grid.where(table.header_row)
            raise BirdidError(f"{where}: two columns are named {table.headings[position]}")
    for number, cells in table.grid.rows():
        if number <= table.header_row or cells == table.headings:
            continue
        row = Row(table, number, cells)
        if len(cells) > len(keys) and table.grid.separator:
            table.problems.append(
                f"{row.where}: left out, as it has {len(cells)} cells under {len(keys)} headings;"
                f" put quotation marks around text that holds {table.grid.separator!r}"
            )
        else:
            table.rows.append(row)
    if table.rows and _TOTAL.fullmatch(next(filter(None, table.rows[-1].cells))):
        table.rows.pop()


def read_table(table: TableInput, columns: Columns, required: Required = (), name: str = "table") -> Table:
    """Read a text file, a workbook, or rows in memory, which messages call by `name`.

    Headings match whatever their case, spaces and punctuation. Of a workbook, the sheet that has the most
    `columns` is read, and with it those that go on with the same table, such as one for each year.
    """
    source = open_source(table, name)
    headers = _headers(source, columns)
    if not headers:
        raise BirdidError(f"{source.path}: the file is empty")
    complete = [header for header in headers if not _lacking(header, required)]
    if not complete:
        best = headers[0]
        where, found = best.grid.where(best.header_row), ", ".join(best.headings)[:200]
        raise BirdidError(f"{where}: no column {_lacking(best, required)[0]} among: {found}")
    best, *others = complete
    _read_rows(best)
    for other in others:
        if other.grid.sheet and 2 * len(other.positions.keys() & best.positions) > len(best.positions):
            _read_rows(other)
            best.rows += other.rows
    return best
