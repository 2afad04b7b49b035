"""What the training loop is fed, whatever the network."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from birdid.datasets.recording import Recording
from birdid.errors import BirdidError
from birdid.taxonomy.species import Species

FOREGROUND, BACKGROUND = 2, 1
"""The marks of a species in an example. They are also the paper's fg/bg targets."""


class Batch(NamedTuple):
    inputs: tuple[np.ndarray, ...]
    """In a held-out batch, several rows in turn may be the windows of one example."""
    marks: np.ndarray
    """(example, species)"""


class Examples(Protocol):
    epoch_size: float
    """How many examples show all of the training data about once."""
    held_out_size: float
    """The work of one validation, in examples."""

    def draw(self, rng: np.random.Generator) -> Batch: ...

    def held_out(self) -> Iterator[Batch]: ...


class Labels:
    """The recordings of the `train` and `valid` splits, as numbers. Other splits are never touched."""

    def __init__(self, recordings: Sequence[Recording], species: Sequence[Species] | None = None) -> None:
        trained = {r.species for r in recordings if r.species and r.split == "train"}
        self.species = tuple(species or sorted(trained, key=lambda one: one.scientific_name))
        column = {one.scientific_name: index for index, one in enumerate(self.species)}
        used = [r for r in recordings if r.split in ("train", "valid")]
        self.untrained = sorted({r.species.scientific_name for r in used if r.species} - set(column))
        self.recordings = [r for r in used if not r.species or r.species.scientific_name in column]
        self.foreground = np.array(
            [column[r.species.scientific_name] if r.species else -1 for r in self.recordings]
        )
        self._background = [
            [column[one.scientific_name] for one in r.background if one.scientific_name in column]
            for r in self.recordings
        ]
        training = np.array([r.split == "train" for r in self.recordings], bool)
        self.train = np.flatnonzero(training & (self.foreground >= 0))
        self.train_none = np.flatnonzero(training & (self.foreground < 0))
        self.valid = np.flatnonzero(~training)
        if not len(self.train):
            raise BirdidError("there is nothing to train on: no recording of a species has the split `train`")

    def marks(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Row -1 stands for made-up noise."""
        marks = np.zeros((len(rows), len(self.species)), np.float32)
        for example, row in zip(marks, rows, strict=True):
            if row >= 0:
                example[self._background[row]] = BACKGROUND
                if self.foreground[row] >= 0:
                    example[self.foreground[row]] = FOREGROUND
        return marks

    def chances(self, balance: float) -> np.ndarray:
        """Of drawing each row of `train`: at 0 all rows are as likely, at 1 all species."""
        species = self.foreground[self.train]
        weights = np.bincount(species)[species] ** -float(balance)
        return weights / weights.sum()
