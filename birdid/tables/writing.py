"""The one CSV writer: Excel shows its accents, and never runs a cell as a formula."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from birdid.files import replacing

_SUSPECT_STARTS = frozenset("'=+-@\t\r")
_SURROGATES = re.compile("([\udc80-\udcff]+)|[\ud800-\udfff]")


def _decoded(surrogates: re.Match[str]) -> str:
    return (surrogates[1] or "\ufffd").encode(errors="surrogateescape").decode(errors="replace")


def as_text(cell: str, one_line: bool = False) -> str:
    """A cell to write: valid Unicode, whatever bytes a file's name has, and no formula to a spreadsheet.

    `one_line` is for programs that know no quotation marks, such as Raven and Audacity.
    """
    if not cell.isprintable():
        cell = _SURROGATES.sub(_decoded, cell)
        cell = re.sub(r"[\t\r\n]", " ", cell) if one_line else re.sub(r"\r\n?", "\n", cell)
    return f"'{cell}" if re.match(r"'*[-=+@\t\r]", cell) else cell


class CsvWriter:
    """Give numbers as numbers: `-3.5` is written as it is, and `"-3.5"` as text. None is an empty cell."""

    def __init__(self, stream: TextIO, columns: Iterable[str], delimiter: str = ",") -> None:
        self._writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
        self._one_line = delimiter == "\t"
        self.write([columns])

    def write(self, rows: Iterable[Iterable[object]]) -> None:
        self._writer.writerows(
            # A call for every cell would double the time.
            [
                as_text(cell, self._one_line)
                if type(cell) is str and (cell[:1] in _SUSPECT_STARTS or not cell.isprintable())
                else cell
                for cell in row
            ]
            for row in rows
        )


@contextmanager
def open_csv(
    path: Path, columns: Iterable[str], delimiter: str = ",", bom: bool = True
) -> Iterator[CsvWriter]:
    """The file appears only once it is whole. Without the byte-order mark, Excel misreads UTF-8."""
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
    ):
        stream.write("\ufeff" if bom else "")
        yield CsvWriter(stream, columns, delimiter)


def write_csv(
    path: Path,
    columns: Iterable[str],
    rows: Iterable[Iterable[object]],
    delimiter: str = ",",
    bom: bool = True,
) -> None:
    with open_csv(path, columns, delimiter, bom) as writer:
        writer.write(rows)
