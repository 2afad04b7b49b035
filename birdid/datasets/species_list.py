"""A list of species: a name a line, as BirdNET writes it or as people type it, or any table of names."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from birdid.datasets.columns import SPECIES_COLUMNS, row_species
from birdid.errors import UsageError
from birdid.tables.reading import Row, RowError, Table, empty_table, find_header, read_table
from birdid.tables.source import Grid, TableInput, TableSource, open_source
from birdid.taxonomy.ebird import name_key
from birdid.taxonomy.names import NameIndex, identify, identify_fields, meanings
from birdid.taxonomy.species import Species

MAX_SUGGESTIONS = 25
_COLUMNS = SPECIES_COLUMNS | {"species": [*SPECIES_COLUMNS["species"], "name", "names", "bird"]}
_SAMPLE = 50

Named = tuple[str, str | Species]
"""The place where a name stands, and the name."""


def _is_bird(cell: str) -> bool:
    return bool(cell and meanings(identify(cell)))


def _name_columns(rows: list[Row]) -> list[int]:
    """Those that hold mostly birds' names, whatever their heading."""
    sample = [row.cells for row in rows[:_SAMPLE]]
    return [
        position
        for position in range(max(map(len, sample), default=0))
        if 2 * sum(_is_bird(cells[position]) for cells in sample if position < len(cells)) >= len(sample)
    ]


def _row_name(row: Row, columns: list[int]) -> str | Species | None:
    """The surest of a row's names: scientific, then English, then a code, which a split may have moved."""
    if row["scientific_name"] and row["common_name"] and _is_bird(row["scientific_name"]):
        return f"{row['scientific_name']}_{row['common_name']}"
    headed = [row.table.positions[column] for column in SPECIES_COLUMNS if column in row.table]
    cells = [row.cells[position] for position in (*headed, *columns) if position < len(row.cells)]
    birds = [(cell, identify(cell)) for cell in cells if _is_bird(cell)]
    scientific = next((cell for cell, bird in birds if name_key(cell) == name_key(bird.scientific_name)), "")
    common = next((cell for cell, bird in birds if name_key(cell) == name_key(bird.common_name)), "")
    if scientific:
        return identify_fields(scientific, common)
    if birds and not row["scientific_name"]:
        return common or birds[0][0]
    return row_species(row) or next(filter(None, cells), None)


def _of_table(table: Table) -> list[Named]:
    names = []
    for _, sheet in groupby(table.rows, key=lambda row: row.table.grid.sheet):
        rows = list(sheet)
        columns = _name_columns(rows)
        names += [(row.where, name) for row in rows if (name := _row_name(row, columns))]
    return names


def _without_header(grid: Grid) -> list[Named]:
    """Nothing, unless the grid has several columns and one of them holds names."""
    table = empty_table(grid, [], {})
    with suppress(RowError):
        table.rows = [Row(table, number, cells) for number, cells in grid.rows()]
    is_table = 2 * sum(len(row.cells) > 1 for row in table.rows) > len(table.rows)
    return _of_table(table) if is_table or not grid.separator else []


def _line_name(line: str) -> str:
    """Without a comment, a bullet or a number, and without the commas that a spreadsheet adds."""
    line = line.strip().strip(',;\t"')
    half = len(line) // 2
    if line[half : half + 1] == "_" and line[:half] == line[half + 1 :]:
        return line  # One of the user's own classes, which may hold anything.
    return (
        re.sub(r"^([-*\u2022]|\d+[.)]) |(^|\s)#.*|^```.*", "", line).strip().strip(',;\t"').replace("\t", "_")
    )


def _of_lines(source: TableSource) -> list[Named]:
    lines = enumerate(map(_line_name, (source.text or "").split("\n")), 1)
    return [(f"{source.path}, row {number}", line) for number, line in lines if line]


def _birds_among(names: list[Named]) -> int:
    return sum(
        bool(meanings(identify(name) if isinstance(name, str) else name)) for _, name in names[:_SAMPLE]
    )


def read_names(species_list: TableInput) -> list[Named]:
    if isinstance(species_list, Path) and species_list.is_dir():
        species_list = species_list / "species_list.txt"
    source = open_source(species_list, "species")
    table = read_table(source, _COLUMNS) if find_header(source, _COLUMNS) else None
    if table and table.rows and not table.problems:
        names = _of_table(table)
    else:
        # Without headings, the reading that finds the most birds is the right one.
        names = max([_of_lines(source), *map(_without_header, source.grids)], key=_birds_among)
    if not names and source.text is None and source.grids:
        names = [(source.grids[0].where(number), cells[0]) for number, cells in source.grids[0].rows()]
    if not names:
        raise UsageError(f"{source.path}: the list of species is empty")
    return names


def read_species(species_list: TableInput) -> list[Species]:
    """What the list names, whether or not any model knows it."""
    return [identify(name) if isinstance(name, str) else name for _, name in read_names(species_list)]


def read_species_list(species_list: TableInput, index: NameIndex) -> tuple[list[int], list[str]]:
    return match_names(read_names(species_list), index)


def match_names(names: Iterable[Named], index: NameIndex) -> tuple[list[int], list[str]]:
    """The classes that are named, ascending, and a message for each unmatched, split or lumped name."""
    indices, problems = set[int](), list[str]()
    for where, name in names:
        found = index.find_all(name)
        indices.update(found)
        problem = (
            index.caveat(name) if found else index.explain(name, suggest=len(problems) < MAX_SUGGESTIONS)
        )
        if problem:
            problems.append(f"{where}: {problem}")
    return sorted(indices), problems
