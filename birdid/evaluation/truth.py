"""The labelled recordings that an evaluation asks about."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import msgspec

from birdid.datasets.annotations import Event
from birdid.datasets.columns import FILE_HEADINGS, SPECIES_COLUMNS, listed_species, row_species
from birdid.datasets.dataset import in_split, read_dataset, resolve
from birdid.datasets.file_index import FileIndex
from birdid.datasets.manifest import COLUMNS
from birdid.datasets.recording import Dataset, Recording, lacking_audio
from birdid.datasets.species_list import read_species
from birdid.datasets.timed import read_soundscapes
from birdid.errors import AudioError, BirdidError, UsageError
from birdid.evidence.label_set import table_of_labels
from birdid.tables.reading import RowError, read_table
from birdid.tables.time_and_place import Metadata
from birdid.taxonomy.groups import is_unidentified
from birdid.taxonomy.names import NameIndex
from birdid.taxonomy.species import Species

_CANDIDATE_COLUMNS = {
    "path": [*FILE_HEADINGS, "id", *COLUMNS["id"]],
    **SPECIES_COLUMNS,
    "species_list": ["list"],
}


@dataclass
class Truth:
    recordings: list[Recording]
    problems: list[str]
    left_out: int
    split: str = "all"
    events: dict[int, list[Event]] | None = None
    """By the recording's index, if the labels are timed."""
    classes: list[Species] = field(default_factory=list)
    """The foreground species of the whole data set."""
    class_ids: dict[Species, str] = field(default_factory=dict)

    def species(self, sources: Sequence[NameIndex], only: NameIndex | None) -> list[Species]:
        """Those that count. As in BirdCLEF, a background name counts only if it is in the list of classes:
        here those of the data set and of any source."""
        named = [event.species for events in (self.events or {}).values() for event in events]
        named += [one.species for one in self.recordings if one.species]
        classes = set(self.classes)
        for other in dict.fromkeys(other for one in self.recordings for other in one.background):
            if other in classes or any(index.find_all(other) for index in sources):
                named.append(other)
        return [
            one
            for one in dict.fromkeys(named)
            if one.kind == "wildlife" and not is_unidentified(one) and (only is None or only.find_all(one))
        ]

    def require_audio(self) -> None:
        kept = [one for one in self.recordings if one.path]
        if not kept:
            raise BirdidError("the data set has no audio, so it suits only models of dates and places")
        self.problems += lacking_audio(self.recordings)
        self.left_out += len(self.recordings) - len(kept)
        self.recordings = kept

    def leave_out(self, unreadable: AudioError) -> None:
        self.problems.append(f"{unreadable}; left out")
        self.left_out += 1

    def use_typed(self, typed: Metadata) -> None:
        """A typed position wins over a recording's own; a typed date only fills in."""
        for at, one in enumerate(self.recordings):
            own = one.metadata
            position = own if typed.latitude is None else typed
            metadata = Metadata(
                own.date or typed.date, own.time, position.latitude, position.longitude, own.elevation
            )
            self.recordings[at] = msgspec.structs.replace(one, metadata=metadata)


def read_truth(data: Path, annotations: Path | None, split: str | None, all_labelled: bool) -> Truth:
    """Without a `split`: what the data set itself holds back from training, or else all of it."""
    data, annotations = resolve(table_of_labels(data), annotations and table_of_labels(annotations))
    if annotations:
        labelled = read_soundscapes(data, annotations, all_labelled)
        kept = list(labelled.events)
        if split and split.lower() != "all":
            if len(kept) == 1:
                raise UsageError("`split=` needs timed labels for several recordings")
            paths = {one.path for one in in_split(read_dataset(data, annotations), split)}
            kept = [at for at in kept if labelled.recordings[at].path in paths]
        events = {number: labelled.events[at] for number, at in enumerate(kept)}
        if unnamed := sum(is_unidentified(event.species) for listed in events.values() for event in listed):
            labelled.problems.append(f"{annotations}: {unnamed} labels name no species, and are not scored")
        recordings = [labelled.recordings[at] for at in kept]
        return Truth(recordings, labelled.problems, labelled.left_out, split or "all", events)
    if all_labelled:
        raise UsageError("`all_labelled=` goes with timed labels (`annotations=`)")
    dataset = read_dataset(data)
    offered = {one.split for one in dataset.recordings if dataset.names_splits}
    split = split or next((name for name in ("valid", "test") if name in offered), "all")
    return truth_of(dataset, split)


def truth_of(dataset: Dataset, split: str) -> Truth:
    labelled = [(one.species, one.class_id) for one in dataset.recordings if one.species]
    return Truth(
        in_split(dataset, split),
        list(dataset.problems),
        dataset.left_out,
        split,
        classes=[species for species, _ in labelled],
        class_ids={species: class_id for species, class_id in labelled if class_id},
    )


def read_candidates(path: Path, recordings: Sequence[Recording]) -> dict[int, list[Species]]:
    """By the recording's index, the species that may be predicted for it, as in run 3 of Schlüter 2018.

    A row names a file or an id, and its species or a file that lists them.
    """
    table = read_table(path, _CANDIDATE_COLUMNS, ["path", (*SPECIES_COLUMNS, "species_list")])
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
