"""The embeddings of a results folder: one flat file of records, a window each, that is only appended to."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import BirdidError
from birdid.inference.embeddings import Quantised

EMBEDDINGS_NAME = "embeddings.bin"

_BLOCK_WINDOWS = 2048
_ROW_FACTOR = 0x9E3779B1  # Any large odd number.


class EmbeddingBlock(NamedTuple):
    """Windows of one or more recordings, in order of file and time."""

    file: np.ndarray
    """An index of the files that were asked for."""
    start_s: np.ndarray
    end_s: np.ndarray
    vectors: Quantised


def _record(width: int) -> np.dtype:
    fields = [("start_ms", "<u4"), ("end_ms", "<u4"), ("scale", "<f4"), ("check", "<u4")]
    return np.dtype([*fields, ("codes", "i1", (width,))], align=True)


def _errors(records: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """0 for each record whose 32-bit words add up to what its row number demands.

    A sum, because a CRC of each window would take several times as long as reading it.
    """
    sums = records.view("<u4").reshape(len(records), -1).sum(axis=1, dtype=np.uint32)
    return (rows + 1).astype(np.uint32) * np.uint32(_ROW_FACTOR) - sums


class EmbeddingFile:
    def __init__(self, folder: Path, width: int) -> None:
        self.path, self._record = folder / EMBEDDINGS_NAME, _record(width)

    def rows_present(self) -> int:
        return self.path.stat().st_size // self._record.itemsize if self.path.exists() else 0

    def write(self, first_row: int, start_ms: np.ndarray, end_ms: np.ndarray, vectors: Quantised) -> None:
        """Whatever a killed run left from `first_row` on is overwritten."""
        records = np.zeros(len(start_ms), self._record)
        records["start_ms"], records["end_ms"] = start_ms, end_ms
        records["codes"], records["scale"] = vectors.codes, vectors.scale
        records["check"] = _errors(records, first_row + np.arange(len(records)))
        try:
            with self.path.open("r+b" if first_row else "wb") as file:
                file.seek(first_row * self._record.itemsize)
                file.write(records.data)
        except OSError as error:
            raise self._not_written(error) from None

    def sync(self) -> None:
        try:
            with self.path.open("r+b") as file:
                os.fsync(file.fileno())
        except OSError as error:
            raise self._not_written(error) from None

    def _not_written(self, error: OSError) -> BirdidError:
        advice = "Free some space and run the same command again: what was finished is kept"
        return BirdidError(f"{self.path}: {error.strerror}. {advice}")

    def read(self, spans: Sequence[range]) -> Iterator[tuple[EmbeddingBlock, np.ndarray]]:
        """The windows of files that lie in these rows, each block with the files in it that are damaged."""
        counts = np.fromiter(map(len, spans), np.int64, len(spans))
        ends, total = counts.cumsum(), int(counts.sum())
        shifts = np.array([span.start for span in spans], np.int64) - (ends - counts)
        if not total:
            return
        with self.path.open("rb", buffering=0) as stream:
            for first in range(0, total, _BLOCK_WINDOWS):
                positions = np.arange(first, min(first + _BLOCK_WINDOWS, total))
                file = ends.searchsorted(positions, "right")
                rows, records = positions + shifts[file], np.empty(len(positions), self._record)
                jumps = np.flatnonzero(np.diff(rows) != 1) + 1
                for start, end in pairwise([0, *jumps.tolist(), len(rows)]):
                    stream.seek(int(rows[start]) * self._record.itemsize)
                    target = records[start:end].view(np.uint8)
                    target[stream.readinto(target.data) :] = 0
                vectors = Quantised(records["codes"], records["scale"])
                block = EmbeddingBlock(file, records["start_ms"] / 1000, records["end_ms"] / 1000, vectors)
                yield block, file[_errors(records, rows) != 0]
