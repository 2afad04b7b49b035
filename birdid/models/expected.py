"""The species that a model expects at a place."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import UsageError
from birdid.files import replacing
from birdid.models.model import Model
from birdid.models.prior import RANGE_THRESHOLD, check_range_threshold, is_expected
from birdid.tables.source import WORKBOOK_SUFFIXES
from birdid.tables.time_and_place import Metadata
from birdid.tables.writing import write_csv


class Expected(NamedTuple):
    scientific_name: str
    common_name: str
    ebird_code: str
    occurrence: float | None
    """The place model's probability; None where it has no opinion."""
    uncommon: bool
    """Only a clear call of it is expected."""


def expected_species(
    model: Model, place: Metadata, locale: str | None = None, range_threshold: float = RANGE_THRESHOLD
) -> list[Expected]:
    """All that a run there could accept, likeliest first. Without a position, all of the model's species."""
    check_range_threshold(range_threshold)
    if place.latitude is not None and not model.card.place:
        raise UsageError(f"{model.card.name} knows nothing of places. Try `model=birdnet-2.4`")
    prior, names = model.prior([place]), model.species(locale)
    possible, common = (is_expected(call, prior.range_score[0], range_threshold) for call in (1, 0))
    rows = []
    for index in np.argsort(-prior.occurrence[0], kind="stable").tolist():
        species, occurrence = names[index], float(prior.occurrence[0, index])
        if species.kind == "wildlife" and possible[index]:
            known = None if np.isnan(occurrence) else round(occurrence, 4)
            uncommon = not common[index]
            rows.append(Expected(species.scientific_name, species.common_name, species.code, known, uncommon))
    return rows


def write_species(path: Path, rows: list[Expected]) -> None:
    """A table if `path` ends in .csv, and else a species list as BirdNET writes it."""
    path = path / "species_list.txt" if path.is_dir() else path
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise UsageError(f"{path}: birdid writes no workbooks. End the name in .csv, which Excel opens")
    if path.suffix.lower() == ".csv":
        write_csv(path, Expected._fields, rows)
        return
    with replacing(path) as temporary:
        temporary.write_text("".join(f"{row.scientific_name}_{row.common_name}\n" for row in rows), "utf-8")
