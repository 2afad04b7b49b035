"""The recordings to train on and their targets, and what the loop asks of every sampler."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from birdid.datasets.recording import Recording
from birdid.errors import BirdidError
from birdid.taxonomy.species import Species

FOREGROUND, BACKGROUND = 2, 1
"""A species' target in an example; 0 if it is absent. These are also the paper's fg/bg weights."""


class TrainingBatch(NamedTuple):
    inputs: tuple[np.ndarray, ...]
    """In a held-out batch, several rows in turn may be the windows of one example."""
    targets: np.ndarray
    """(example, species)"""


class BatchSampler(Protocol):
    epoch_size: float
    """How many examples show all of the training data about once."""
    held_out_size: float
    """The work of one validation, in examples."""

    def draw(self, rng: np.random.Generator) -> TrainingBatch: ...

    def held_out(self) -> Iterator[TrainingBatch]: ...


class TrainingSet:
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
        named = [
            [column[one.scientific_name] for one in r.background if one.scientific_name in column]
            for r in self.recordings
        ]
        self._background = np.full((len(named), max(map(len, named), default=0)), -1, np.int32)
        for row, columns in zip(self._background, named, strict=True):
            row[: len(columns)] = columns
        training = np.array([r.split == "train" for r in self.recordings], bool)
        self.train = np.flatnonzero(training & (self.foreground >= 0))
        self.train_none = np.flatnonzero(training & (self.foreground < 0))
        self.valid = np.flatnonzero(~training)
        if not len(self.train):
            raise BirdidError("there is nothing to train on: no recording of a species has the split `train`")

    def targets(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Row -1 stands for made-up noise."""
        rows = np.asarray(rows, int)
        real = np.flatnonzero(rows >= 0)
        targets = np.zeros((len(rows), len(self.species) + 1), np.float32)  # the last column takes the -1s
        targets[real[:, None], self._background[rows[real]]] = BACKGROUND
        targets[real, self.foreground[rows[real]]] = FOREGROUND
        return targets[:, :-1]

    def chances(self, balance: float) -> np.ndarray:
        """Of drawing each row of `train`: at 0 all rows are as likely, at 1 all species."""
        species = self.foreground[self.train]
        weights = np.bincount(species)[species] ** -float(balance)
        return weights / weights.sum()
