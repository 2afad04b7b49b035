"""The species that a model expects at a place."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import UsageError
from birdid.files import replacing
from birdid.models.model import Model
from birdid.tables.time_and_place import Metadata
from birdid.tables.writer import write_csv


class Expected(NamedTuple):
    scientific_name: str
    common_name: str
    ebird_code: str
    occurrence: float | None
    """The place model's probability; None where it has no opinion."""


def expected_species(model: Model, place: Metadata, locale: str | None = None) -> list[Expected]:
    """Likeliest first. Without a position, all of the model's species."""
    if place.latitude is not None and not model.card.place:
        raise UsageError(f"{model.card.name} knows nothing of places. Try: --model birdnet-2.4")
    prior, names = model.prior([place]), model.species(locale)
    rows = []
    for index in np.argsort(-prior.occurrence[0], kind="stable").tolist():
        species, occurrence = names[index], float(prior.occurrence[0, index])
        if species.kind == "wildlife" and prior.expected[0, index]:
            known = None if np.isnan(occurrence) else round(occurrence, 4)
            rows.append(Expected(species.scientific_name, species.common_name, species.code, known))
    return rows


def write_species(path: Path, rows: list[Expected]) -> None:
    """A table if `path` ends in .csv, and else a species list as BirdNET writes it."""
    path = path / "species_list.txt" if path.is_dir() else path
    if path.suffix.lower() == ".csv":
        write_csv(path, Expected._fields, rows)
        return
    with replacing(path) as temporary:
        temporary.write_text("".join(f"{row.scientific_name}_{row.common_name}\n" for row in rows), "utf-8")
