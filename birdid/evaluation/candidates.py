"""The species that may be answered for each recording, as in run 3 of Schlüter 2018."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from birdid.datasets.file_index import FileIndex
from birdid.datasets.manifest import COLUMNS, FILE_HEADINGS, SPECIES_COLUMNS, listed_species, row_species
from birdid.datasets.recording import Recording
from birdid.datasets.species_list import read_species
from birdid.errors import BirdidError
from birdid.tables.reader import RowError, read_table
from birdid.taxonomy.species import Species

_COLUMNS = {"path": [*FILE_HEADINGS, "id", *COLUMNS["id"]], **SPECIES_COLUMNS, "species_list": ["list"]}


def read_candidates(path: Path, recordings: Sequence[Recording]) -> dict[int, list[Species]]:
    """By the recording's index. A row names a file or an id, and its species or a file that lists them."""
    table = read_table(path, _COLUMNS, ["path", (*SPECIES_COLUMNS, "species_list")])
    if table.problems:
        raise RowError(table.problems[0])
    index, read_list = FileIndex(recordings), cache(read_species)
    candidates: dict[int, list[Species]] = {}
    for row in table.rows:
        if row["species_list"]:
            species = read_list(path.parent / row["species_list"])
        elif ";" in row["species"]:
            species = listed_species(row["species"])
        else:
            species = list(filter(None, [row_species(row)]))
        if not species:
            raise RowError(f"{row.where}: no species")
        found = index.named(row["path"], path.parent).found
        if index.in_doubt(found):
            raise RowError(f"{row.where}: several recordings are named {row['path']}; add the folder")
        for at in found:
            candidates[at] = candidates[at] + species if at in candidates else species
    if not candidates:
        raise BirdidError(f"{path}: names none of the labelled recordings")
    return candidates
