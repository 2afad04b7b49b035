"""A list of species, one a line, as BirdNET writes it or as people type it."""

from collections.abc import Iterable
from pathlib import Path

from birdid.datasets.manifest import SPECIES_COLUMNS, row_species
from birdid.errors import UsageError
from birdid.tables.reader import find_header, read_table, read_text
from birdid.taxonomy.names import NameIndex, identify
from birdid.taxonomy.species import Species

MAX_SUGGESTIONS = 25


def read_names(path: Path) -> list[tuple[str, str | Species]]:
    """Each name with the place where it stands. A table is read by its name columns."""
    path = path / "species_list.txt" if path.is_dir() else path
    text = read_text(path)
    if find_header(path, SPECIES_COLUMNS):
        table = read_table(path, SPECIES_COLUMNS)
        if not table.problems:
            return [(row.where, species) for row in table.rows if (species := row_species(row))]
    lines = (line.partition("#")[0].strip().strip(',;\t"').replace("\t", "_") for line in text.splitlines())
    if not text.strip():
        raise UsageError(f"{path}: the list of species is empty")
    return [(f"{path}, row {number}", line) for number, line in enumerate(lines, 1) if line.strip()]


def read_species(path: Path) -> list[Species]:
    """What the list names, whether or not any model knows it."""
    return [identify(name) if isinstance(name, str) else name for _, name in read_names(path)]


def read_species_list(path: Path, index: NameIndex) -> tuple[list[int], list[str]]:
    return match_names(read_names(path), index)


def match_names(names: Iterable[tuple[str, str | Species]], index: NameIndex) -> tuple[list[int], list[str]]:
    """The classes that are named, ascending, and a message for each name that is unmatched or split.

    Each name comes with the place where it stands.
    """
    indices, problems = set(), list[str]()
    for where, name in names:
        found = index.find(name, wider=True)
        if found is None:
            problems.append(f"{where}: {index.explain(name, suggest=len(problems) < MAX_SUGGESTIONS)}")
            continue
        indices.add(found)
        if caveat := index.caveat(name):
            problems.append(f"{where}: {caveat}")
    return sorted(indices), problems
