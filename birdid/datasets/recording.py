"""The one record that every kind of data set is converted to."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from birdid.tables.time_and_place import Metadata
from birdid.taxonomy.species import Species
from birdid.wording import counted


class Recording(msgspec.Struct, frozen=True):
    """A labelled recording, or a labelled segment of a long one."""

    path: Path | None
    """None in a table without audio."""
    species: Species | None
    """The foreground species. None marks sound that holds none of the data set's species."""
    background: tuple[Species, ...] = ()
    metadata: Metadata = Metadata()
    split: str = "train"
    group: str = ""
    """The recordist or site. A split never separates a group."""
    start_s: float = 0.0
    end_s: float | None = None
    id: str = ""
    recordist: str = ""
    license: str = ""
    class_id: str = ""
    """BirdCLEF's own code for the foreground species, for submission lines."""
    unidentified: tuple[Species, ...] = ()
    """Labels such as `Turdus sp.`, of other sounds in it."""
    call_type: str = ""
    judged: tuple[Species, ...] = ()
    """For a verdict on a detection, the only species that it speaks of."""


class Dataset(msgspec.Struct, frozen=True):
    recordings: list[Recording]
    problems: list[str] = []
    """What was left out or not understood, each with its file and row."""
    left_out: int = 0
    """How many rows or files were of no use."""
    names_splits: bool = False
    """Whether the splits are the data set's own."""


def lacking_audio(recordings: Iterable[Recording]) -> list[str]:
    """A message, if there are any: BirdCLEF's and Kaggle's tables may come without some of their audio."""
    count = sum(one.path is None for one in recordings)
    return [f"{counted(count, 'row')} without an audio file; left out"] if count else []
