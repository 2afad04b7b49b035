"""Embeddings at a byte a number.

A code is the signed square root of a number, on a scale of its window's own. That keeps small numbers
precise, suits signed and non-negative embeddings alike, and is what search compares: a scan decodes nothing.
"""

import tempfile
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

LARGEST_CODE = 127
_BLOCK_WINDOWS = 2048
_SPOOL_BYTES = 3 << 20


class Quantised(NamedTuple):
    codes: np.ndarray
    """(window, feature) int8"""
    scale: np.ndarray
    """(window,) float32. It is 0 for a silent window."""

    def roots(self) -> np.ndarray:
        return self.codes * self.scale[:, None]

    def values(self) -> np.ndarray:
        roots = self.roots()
        return roots * np.abs(roots)


def quantise(embeddings: np.ndarray) -> Quantised:
    roots = np.sqrt(np.abs(embeddings), dtype=np.float32)
    scale = roots.max(axis=1, initial=0) / np.float32(LARGEST_CODE)
    steps = np.rint(roots / np.where(scale > 0, scale, 1)[:, None])
    return Quantised(np.copysign(steps, embeddings).astype(np.int8), scale)


class EmbeddingSpool:
    """A recording's embeddings on their way to the store. Those of a long one wait in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115 (it outlives this call)
        weakref.finalize(self, self._file.close)
        self._features = 0

    def add(self, start_ms: np.ndarray, end_ms: np.ndarray, vectors: Quantised) -> None:
        self._features = vectors.codes.shape[1]
        rows = np.empty(len(start_ms), self._row())
        rows["start_ms"], rows["end_ms"] = start_ms, end_ms
        rows["codes"], rows["scale"] = vectors
        self._file.write(rows.tobytes())

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, Quantised]]:
        """What was added, in order, about two thousand windows at a time."""
        self._file.seek(0)
        while content := self._file.read(_BLOCK_WINDOWS * self._row().itemsize):
            rows = np.frombuffer(content, self._row())
            yield rows["start_ms"], rows["end_ms"], Quantised(rows["codes"].copy(), rows["scale"].copy())

    def _row(self) -> np.dtype:
        times = [("start_ms", "<u4"), ("end_ms", "<u4")]
        return np.dtype([*times, ("scale", "<f4"), ("codes", "i1", (self._features,))])

    def __reduce__(self) -> tuple[Any, ...]:
        """A file does not travel from a cluster's worker, but its content does."""
        return EmbeddingSpool, (), list(self.blocks())

    def __setstate__(self, blocks: list[tuple[np.ndarray, np.ndarray, Quantised]]) -> None:
        for block in blocks:
            self.add(*block)
