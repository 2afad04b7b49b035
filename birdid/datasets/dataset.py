"""Reading a data set, whichever way it comes."""

from collections import defaultdict
from pathlib import Path

import msgspec

from birdid.audio.find import AUDIO_SUFFIXES
from birdid.datasets import annotations as timed_labels
from birdid.datasets.folders import read_class_folders
from birdid.datasets.manifest import COLUMNS, MANIFEST_NAME, SPLITS, read_manifest
from birdid.datasets.recording import Dataset, Recording
from birdid.datasets.segments import labelled_segments
from birdid.datasets.sidecars import read_sidecars
from birdid.datasets.splits import with_splits
from birdid.datasets.timed import read_soundscapes
from birdid.errors import BirdidError, UsageError
from birdid.tables.reading import find_header
from birdid.tables.source import open_source
from birdid.taxonomy.names import display, one_record_each, with_call_type

_TABLE_NAMES = [
    stem + suffix
    for stem in (Path(MANIFEST_NAME).stem, "train_metadata", "train", "metadata", "annotations")
    for suffix in (".csv", ".xlsx")
]


def _holds_timed_labels(table: Path) -> bool:
    """A manifest may have times too, but then it has a column that timed labels lack."""
    source = open_source(table)
    is_timed = {"start_s", "end_s"} <= find_header(source, timed_labels.COLUMNS)
    return is_timed and not {"split", "background", "absent"} & find_header(source, COLUMNS)


def resolve(source: Path, annotations: Path | None) -> tuple[Path, Path | None]:
    """The table that a folder stands for or, if that holds timed labels, the folder and the table."""
    if annotations:
        # Reviewed detections say nothing of the rest of each file, so they are read as a manifest.
        is_reviewed = annotations.is_file() and "absent" in find_header(annotations, COLUMNS)
        return (annotations, None) if is_reviewed else (source, annotations)
    if not source.exists():
        raise UsageError(f"{source}: no such file or folder")
    if source.suffix.lower() in AUDIO_SUFFIXES:
        raise UsageError(f"{source}: a recording needs its labels: give them as `annotations=`")
    source = next((source / name for name in _TABLE_NAMES if (source / name).is_file()), source)
    return (source.parent, source) if source.is_file() and _holds_timed_labels(source) else (source, None)


def _read(source: Path, annotations: Path | None) -> Dataset:
    if annotations:
        return labelled_segments(read_soundscapes(source, annotations))
    if source.is_file():
        return read_manifest(source)
    sidecars = read_sidecars(source)
    if sidecars.recordings:
        return sidecars
    folders = read_class_folders(source)
    return sidecars if sidecars.problems and not folders.recordings else folders


def _unified(recordings: list[Recording]) -> list[Recording]:
    foreground = [recording.species for recording in recordings if recording.species]
    same = one_record_each(foreground + [other for recording in recordings for other in recording.background])
    unified = []
    for recording in recordings:
        species = same[recording.species] if recording.species else None
        others = tuple(dict.fromkeys(same[other] for other in recording.background if same[other] != species))
        unified.append(msgspec.structs.replace(recording, species=species, background=others))
    return unified


def _with_call_type_classes(recordings: list[Recording]) -> tuple[list[Recording], list[str]]:
    """A species that comes in several call types has a class for each, and a note that says so."""
    call_types = defaultdict(set)
    for one in recordings:
        if one.species and one.call_type:
            call_types[one.species].add(one.call_type)
    several = {species: sorted(kinds) for species, kinds in call_types.items() if len(kinds) > 1}
    classed = [
        msgspec.structs.replace(one, species=with_call_type(one.species, one.call_type))
        if one.species in several
        else one
        for one in recordings
    ]
    notes = [
        f"{display(species)} has a class for each call type: {', '.join(kinds)}"
        for species, kinds in several.items()
    ]
    return classed, notes


def _split(recordings: list[Recording]) -> list[Recording]:
    """Rows without audio are divided by themselves, so that those with audio keep their fifth."""
    parts = {
        has_audio: iter(with_splits([one for one in recordings if bool(one.path) == has_audio]))
        for has_audio in (True, False)
    }
    return [next(parts[bool(one.path)]) for one in recordings]


def read_dataset(source: Path, annotations: Path | None = None) -> Dataset:
    """Read a table or a folder. Each species has one record throughout, and every recording has a split."""
    dataset = _read(*resolve(source, annotations))
    if not dataset.recordings:
        raise BirdidError("\n".join([f"{source}: holds no labelled recording", *dataset.problems[:5]]))
    recordings, notes = _with_call_type_classes(_unified(dataset.recordings))
    dataset = msgspec.structs.replace(dataset, problems=[*notes, *dataset.problems])
    if not any(recording.split for recording in recordings):
        return msgspec.structs.replace(dataset, recordings=_split(recordings))
    recordings = [msgspec.structs.replace(one, split=one.split or "train") for one in recordings]
    return msgspec.structs.replace(dataset, recordings=recordings, names_splits=True)


def in_split(dataset: Dataset, split: str) -> list[Recording]:
    """The recordings of `train`, `valid`, `test` or `all`."""
    wanted = SPLITS.get(split.lower(), split.lower())
    chosen = [recording for recording in dataset.recordings if wanted in ("all", recording.split)]
    if not chosen:
        offered = ", ".join(sorted({recording.split for recording in dataset.recordings}))
        raise UsageError(f"no recording has the split {split!r}. For `split=`, choose {offered} or all")
    return chosen
