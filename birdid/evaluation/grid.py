"""Timed labels and detections on a grid of equal segments."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from birdid.datasets.annotations import Event
from birdid.taxonomy.species import Species

_ROUNDING_S = 1e-6


def segment_count(duration_s: float, segment_s: float) -> int:
    """Labels do not reach a sliver at the end: a file of 5.004 s has one segment of 5 s."""
    sliver_s = min(0.5, segment_s / 2) - _ROUNDING_S
    return max(1, math.floor((duration_s - sliver_s) / segment_s) + 1)


class Grid:
    """An event marks every segment that it overlaps. One that ends on a boundary does not mark the next."""

    def __init__(self, events: Sequence[Event], column: Mapping[Species, int], segment_s: float) -> None:
        listed = [
            (e.start_s, e.end_s, column[e.species], e.confidence) for e in events if e.species in column
        ]
        starts, ends, columns, self._values = np.array(listed, float).reshape(-1, 4).T
        self._first = np.floor((starts + _ROUNDING_S) / segment_s)
        self._stop = np.maximum(np.ceil((ends - _ROUNDING_S) / segment_s), self._first + 1)
        self._columns = columns.astype(int)

    def scores(self, first: int, rows: int, columns: int) -> np.ndarray:
        """From segment `first` on, the highest confidence of each species, or -inf."""
        scores = np.full((rows, columns), -np.inf, np.float32)
        for at in np.flatnonzero((self._first < first + rows) & (self._stop > first)):
            marked = scores[
                max(0, int(self._first[at]) - first) : int(self._stop[at]) - first, self._columns[at]
            ]
            np.maximum(marked, self._values[at], out=marked)
        return scores
