"""Class folders: a folder for each species, perhaps inside `train`, `valid` and `test`."""

from pathlib import Path

import msgspec

from birdid.audio.find import as_unicode, find_audio
from birdid.datasets.manifest import SPLITS
from birdid.datasets.recording import Dataset
from birdid.datasets.sidecars import describe
from birdid.taxonomy.names import identify, is_unidentified
from birdid.taxonomy.species import Species

_WRAPPERS = {"audio", "data", "recordings", "clips", "wav", "train_audio", "train_short_audio"}


def _folder_species(name: str) -> list[Species]:
    """As in BirdNET-Analyzer, commas join several labels, and a leading minus means "not this species"."""
    parts = name.split(",")
    labels = parts if all("_" in part for part in parts) else [name]
    named = (identify(label) for label in labels if not label.startswith("-"))
    return [species for species in named if species.kind != "noise"]


def read_class_folders(folder: Path) -> Dataset:
    recordings, problems = [], []
    for path in find_audio([folder]):
        above = path.relative_to(folder).parent.parts
        label = next((name for name in above if name.lower() not in {*SPLITS, *_WRAPPERS}), "")
        split = next((SPLITS[name.lower()] for name in above if name.lower() in SPLITS), "")
        species = _folder_species(as_unicode(label))
        if not label or any(map(is_unidentified, species)):
            problems.append(f"{path}: not in a folder that is named after a species; left out")
            continue
        first, others = next(iter(species), None), tuple(species[1:])
        recordings.append(
            msgspec.structs.replace(describe(path), species=first, background=others, split=split)
        )
    return Dataset(recordings, problems, len(problems))
