"""Timed labels and detections on a grid of equal segments."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from birdid.datasets.annotations import Event
from birdid.taxonomy.species import Species

SPAN = np.dtype([("start_s", "f8"), ("end_s", "f8"), ("column", "i4"), ("score", "f4"), ("detected", "?")])

_ROUNDING_S = 1e-6


def segment_count(duration_s: float, segment_s: float) -> int:
    """Labels do not reach a sliver at the end: a file of 5.004 s has one segment of 5 s."""
    sliver_s = min(0.5, segment_s / 2) - _ROUNDING_S
    return max(1, math.floor((duration_s - sliver_s) / segment_s) + 1)


def spans_of(events: Sequence[Event], column: Mapping[Species, int]) -> np.ndarray:
    """SPAN records of the events whose species have a column."""
    listed = [
        (e.start_s, e.end_s, column[e.species], e.confidence, True) for e in events if e.species in column
    ]
    return np.array(listed, SPAN)


class SegmentGrid:
    """A span marks every segment that it overlaps. One that ends on a boundary does not mark the next."""

    def __init__(self, spans: np.ndarray, segment_s: float) -> None:
        self._spans = spans
        self._first = np.floor((spans["start_s"] + _ROUNDING_S) / segment_s)
        self._stop = np.maximum(np.ceil((spans["end_s"] - _ROUNDING_S) / segment_s), self._first + 1)

    def scores(self, first: int, rows: int, columns: int) -> np.ndarray:
        """From segment `first` on, the highest score of each species, or -inf."""
        starts, stops = (np.clip(edges - first, 0, rows).astype(int) for edges in (self._first, self._stop))
        lengths = stops - starts
        spans = self._spans.repeat(lengths)
        marked = np.arange(len(spans)) + (stops - lengths.cumsum()).repeat(lengths)
        scores = np.full((rows, columns), -np.inf, np.float32)
        np.maximum.at(scores, (marked, spans["column"]), spans["score"])
        return scores
