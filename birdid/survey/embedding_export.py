"""Writing embeddings for other programs, one recording at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import AudioError, BirdidError, UsageError
from birdid.files import absolute, replacing
from birdid.inference.runner import Runner, ScoredSegment, ScoreOptions, Segment
from birdid.models.model import Model
from birdid.progress import Progress, no_progress
from birdid.tables.writing import open_csv

_WINDOW_COLUMNS = ("file", "start_s", "end_s")
_DECIMALS = 5


class Embedded(NamedTuple):
    path: str | Path
    start_s: np.ndarray
    end_s: np.ndarray
    embeddings: np.ndarray
    """(window, feature)"""
    notes: list[str]
    """What was wrong with the file, such as being cut off."""

    def windows(self) -> Iterator[tuple[str, float, float]]:
        for start_s, end_s in zip(self.start_s.round(3).tolist(), self.end_s.round(3).tolist(), strict=True):
            yield absolute(self.path), start_s, end_s


def embed(
    paths: Iterable[Path], model: Model, overlap_s: float = 0.0, progress: Progress = no_progress
) -> Iterator[Embedded | AudioError]:
    with Runner([model], ScoreOptions(overlap_s, embeddings=True)) as runner:
        yield from runner.map(_embedded, map(Segment, paths), progress)


def _embedded(scored: ScoredSegment) -> Embedded:
    parts = [(windows.start_s, windows.end_s, windows.embeddings) for windows in scored]
    start_s, end_s, embeddings = map(np.concatenate, zip(*parts, strict=True))
    return Embedded(scored.segment.path, start_s, end_s, embeddings, scored.audio.notes)


def write_embeddings(path: Path, files: Iterable[Embedded]) -> list[Path]:
    """As CSV or as a NumPy array, by the ending of `path`. Returns the files written."""
    write = {".csv": _write_table, ".npy": _write_array}.get(path.suffix.lower())
    if write is None:
        raise UsageError(f"{path}: the output must end in .csv or .npy")
    files = iter(files)
    first = next(files, None)
    if first is None:
        raise BirdidError("no recording could be read, so nothing was written")
    return write(path, chain([first], files), first.embeddings.shape[1])


def _write_table(path: Path, files: Iterable[Embedded], width: int) -> list[Path]:
    with open_csv(path, [*_WINDOW_COLUMNS, *(f"e{number}" for number in range(1, width + 1))]) as writer:
        for file in files:
            rows = zip(file.windows(), file.embeddings, strict=True)
            writer.write((*window, *row.astype(float).round(_DECIMALS).tolist()) for window, row in rows)
    return [path]


def _write_array(path: Path, files: Iterable[Embedded], width: int) -> list[Path]:
    table, rows = path.with_suffix(".windows.csv"), 0
    with (
        open_csv(table, _WINDOW_COLUMNS) as writer,
        replacing(path) as temporary,
        temporary.open("wb") as array,
    ):
        # NumPy pads the header so that the number of rows can be filled in afterwards.
        header = {"descr": "<f4", "fortran_order": False}
        np.lib.format.write_array_header_1_0(array, header | {"shape": (0, width)})
        for file in files:
            writer.write(file.windows())
            array.write(file.embeddings.astype("<f4").tobytes())
            rows += len(file.embeddings)
        array.seek(0)
        np.lib.format.write_array_header_1_0(array, header | {"shape": (rows, width)})
    return [path, table]
