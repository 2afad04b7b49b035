"""Class folders: a folder for each species, perhaps inside `train`, `valid` and `test`."""

import re
from pathlib import Path

import msgspec

from birdid.audio.find import as_unicode, find_audio
from birdid.audio.metadata.neighbours import NameReader
from birdid.datasets.columns import notes_on_codes
from birdid.datasets.manifest import SPLITS
from birdid.datasets.recording import Dataset
from birdid.datasets.sidecars import describe
from birdid.taxonomy.ebird import taxonomy
from birdid.taxonomy.groups import is_unidentified
from birdid.taxonomy.names import identify_call, meanings
from birdid.taxonomy.species import Species

_WRAPPERS = {"audio", "data", "recordings", "clips", "wav", "train_audio", "train_short_audio"}


def _label(name: str) -> tuple[Species, str]:
    """A folder's species and call type."""
    species, call_type = identify_call(name)
    genus = re.fullmatch(r"([A-Z][a-z]+) spp?\.?", species.scientific_name)
    if genus and not is_unidentified(Species(genus[1])):
        return Species(genus[1], species.name), call_type  # Whoever made `Myotis sp.` wants that class.
    # Any small word may be a call type here, as in `Parus major_teacher`. A capital starts a common name.
    first, _, last = name.rpartition("_")
    if not call_type and last[:1].islower() and " " in first and not taxonomy().named(last):
        whole, _ = identify_call(first)
        if meanings(whole):
            return whole, last
    return species, call_type


def _folder_labels(name: str) -> list[tuple[Species, str]]:
    """As in BirdNET-Analyzer, commas join several labels, and a leading minus means "not this species"."""
    parts = name.split(",")
    names = parts if all("_" in part for part in parts) else [name]
    labels = (_label(one) for one in names if not one.startswith("-"))
    return [(species, call_type) for species, call_type in labels if species.kind != "noise"]


def read_class_folders(folder: Path) -> Dataset:
    recordings, problems, folder_names = [], [], set()
    names = NameReader()
    for path in find_audio([folder]):
        above = [as_unicode(name) for name in path.relative_to(folder).parent.parts]
        name, *inner = [name for name in above if name.lower() not in {*SPLITS, *_WRAPPERS}] or [""]
        split = next((SPLITS[name.lower()] for name in above if name.lower() in SPLITS), "")
        folder_names.add(name)
        labels = _folder_labels(name) if name else []
        if not name or any(is_unidentified(species) for species, _ in labels):
            problems.append(f"{path}: not in a folder that is named after a species; left out")
            continue
        species, call_type = labels[0] if labels else (None, "")
        if species and inner and not call_type:
            _, call_type = identify_call(f"{species.scientific_name}_{inner[0]}")
        others = tuple(other for other, _ in labels[1:])
        recordings.append(
            msgspec.structs.replace(
                describe(path, names), species=species, call_type=call_type, background=others, split=split
            )
        )
    return Dataset(recordings, problems + notes_on_codes(folder, folder_names), len(problems))
