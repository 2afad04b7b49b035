"""Comparing one source's predictions with the truth, a few recordings or segments at a time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from birdid.datasets.recording import Recording
from birdid.evaluation.metrics import average_precision, foreground_ranks
from birdid.taxonomy.names import NameIndex, could_be
from birdid.taxonomy.species import Species

SUBMITTED = 100
"""BirdCLEF's scorer takes no more species for one recording or segment."""


class Predicted(NamedTuple):
    """Rows are recordings or segments, and columns those of the source's `LabelSpace`."""

    scores: np.ndarray
    """To rank by; -inf for a species that is not named."""
    detected: np.ndarray

    def without(self, cells: np.ndarray) -> "Predicted":
        """As if nothing had been said of these cells."""
        return Predicted(np.where(cells, np.float32(-np.inf), self.scores), self.detected & ~cells)


class ItemMetrics(NamedTuple):
    """What the measures need of some rows. It is small, however many species a model has."""

    average_precision: np.ndarray
    rank: np.ndarray
    """Of the foreground species; NaN without one."""
    detections: np.ndarray
    """(detection, 3): its row, its column, and whether it is right."""
    wanted: np.ndarray
    """(true answer, 3): its row, its column, and whether it was detected. Without background species."""
    confusions: np.ndarray
    """(confusion, 2): a wanted column, and the false one that was ranked first."""
    true_scores: np.ndarray
    """For c-MAP: the scores in the space's `true_columns`."""
    best: list[list[tuple[int, float]]]
    """For a submission: each row's best columns, with their scores."""


class LabelSpace:
    """The columns for evaluating one source: its `known` species, then the true ones that it lacks."""

    def __init__(self, species: Sequence[Species], truth: Iterable[Species], only: NameIndex | None) -> None:
        self.index, self.species, self.known = NameIndex(species), list(species), len(species)
        self.column: dict[Species, int] = {}
        covered = {one: self.index.find_all(one) for one in truth}
        for one, columns in covered.items():
            self.column[one] = columns[0] if columns else len(self.species)
            if not columns:
                self.species.append(one)
        # A lump's parts and a species' call types count as the label, unless they are labelled themselves.
        labelled = set(self.column.values())
        self._merged = {
            part: parts[0] for parts in covered.values() for part in parts if part not in labelled
        }
        self._possible: dict[Species, np.ndarray] = {}
        self.true_columns = np.array(sorted(set(self.column.values())), int)
        self.allowed = np.array([one.kind == "wildlife" for one in species], bool)
        if only:
            self.allowed &= self.among(only.species)

    def among(self, names: Iterable[Species]) -> np.ndarray:
        """Which of the source's species are named."""
        named = np.zeros(self.known, bool)
        named[[column for name in names for column in self.index.find_all(name)]] = True
        return named

    def possible(self, label: Species) -> np.ndarray:
        """The columns that a sound which was not identified, such as `Turdus sp.`, could be."""
        if label not in self._possible:
            self._possible[label] = np.array([could_be(label, one) for one in self.species], bool)
        return self._possible[label]

    def truth(self, recording: Recording) -> tuple[np.ndarray, int]:
        """Which columns are true of a recording, and that of its foreground species, or -1."""
        truth, named = np.zeros(len(self.species), bool), (recording.species, *recording.background)
        truth[[self.column[one] for one in named if one in self.column]] = True
        return truth, self.column.get(recording.species, -1) if recording.species else -1

    def predicted(self, scores: np.ndarray, detected: np.ndarray, candidates: np.ndarray | None) -> Predicted:
        """From arrays with a column for each of the source's own species."""
        allowed = self.allowed if candidates is None else self.allowed & candidates
        shape = len(scores), len(self.species)
        predicted = Predicted(np.full(shape, -np.inf, np.float32), np.zeros(shape, bool))
        np.copyto(predicted.scores[:, : self.known], scores, where=allowed)
        predicted.detected[:, : self.known] = detected & allowed
        for part, whole in self._merged.items():
            for values, nothing in zip(predicted, (-np.inf, False), strict=True):
                values[:, whole] = np.maximum(values[:, whole], values[:, part])
                values[:, part] = nothing
        return predicted


def _cells(chosen: np.ndarray, flag: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(chosen)
    return np.column_stack([rows, columns, flag[rows, columns]])


def _best(scores: np.ndarray) -> list[tuple[int, float]]:
    order = np.argsort(-scores, kind="stable")[:SUBMITTED]
    return [(column, float(scores[column])) for column in order.tolist() if scores[column] > -np.inf]


def item_metrics(
    space: LabelSpace, predicted: Predicted, truth: np.ndarray, foreground: int | None, submit: bool
) -> ItemMetrics:
    """`foreground` is the column of a recording's own species, -1 if it has none, and None for segments."""
    scores, rows = predicted.scores, np.arange(len(truth))
    wanted, rank = truth, np.full(len(truth), np.nan)
    if foreground is not None:
        wanted = truth & (np.arange(truth.shape[1]) == foreground)
        rank = foreground_ranks(scores, np.array([foreground])) if foreground >= 0 else rank
    first = scores.argmax(axis=1)
    highest = scores[rows, first]
    # In silence all species tie, and none was taken for another.
    is_alone = (scores == highest[:, None]).sum(axis=1) == 1
    is_mistaken = is_alone & np.isfinite(highest) & ~truth[rows, first]
    confused, meant = np.nonzero(wanted & is_mistaken[:, None])
    return ItemMetrics(
        average_precision(scores, truth),
        rank,
        _cells(predicted.detected, truth),
        _cells(wanted, predicted.detected),
        np.column_stack([meant, first[confused]]),
        scores[:, space.true_columns if foreground is None else []],
        [_best(row) for row in scores] if submit else [],
    )


def concatenate_metrics(parts: Sequence[ItemMetrics]) -> ItemMetrics:
    """The metrics of all rows, numbered through."""
    firsts = np.cumsum([0, *(len(part.rank) for part in parts)])
    shifted = [
        part._replace(detections=part.detections + shift, wanted=part.wanted + shift)
        for part, shift in zip(parts, np.outer(firsts, [1, 0, 0]), strict=False)
    ]
    arrays = {
        name: np.concatenate([getattr(part, name) for part in shifted]) for name in ItemMetrics._fields[:-1]
    }
    return ItemMetrics(**arrays, best=[row for part in parts for row in part.best])
