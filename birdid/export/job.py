"""One export in progress: what every format is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.evidence.rows import ROW, Detection
from birdid.evidence.rule import Evidence
from birdid.export.events import merge_windows
from birdid.progress import Progress
from birdid.store import queries
from birdid.store.reader import Filter, Results, SurveyFile

FileRows = tuple[SurveyFile, np.ndarray]
"""A file and its detections, as ROW records in order of time."""

_NO_ROWS = np.empty(0, ROW)


class Options(NamedTuple):
    per_file: bool = False
    merge: bool = False
    """Join a species' consecutive windows into one event."""
    with_unexpected: bool = False
    """Put unexpected detections among the others, and not in a folder of their own."""
    decimal_comma: bool = False
    unreviewed: bool = False
    """The model's own detections, whatever the verdicts and their thresholds say."""
    purpose: str | None = None
    """What a queue is for."""
    per_species: int | None = None
    """So many clips, or 0 for all. None leaves it to the format."""
    pad: float = 0.0
    """Seconds on each side of a clip."""
    keep_speech: bool = False
    clips: tuple[Detection, ...] = ()
    """For a queue of just these, such as the hits of a search."""


@dataclass
class Outcome:
    path: Path
    """The main file or, where there are many, the folder."""
    rows: int = 0
    unexpected_rows: int = 0
    """Those written apart."""
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """Recordings that were needed and could not be read."""


@dataclass
class Job:
    evidence: Evidence
    only: Filter
    options: Options
    outcome: Outcome
    progress: Progress

    @property
    def results(self) -> Results:
        return self.evidence.results

    @cached_property
    def files(self) -> list[SurveyFile]:
        """Those that the filter's sites and dates touch, failed ones too."""
        return [file for file in self.results.files if queries.selects(file, self.only)]

    def by_file(self, among: list[SurveyFile] | None = None) -> Iterator[FileRows]:
        """Every file that was analysed, also those without detections. Only those `among` are looked into."""
        found = self.with_detections(self.files if among is None else among)
        ahead = next(found, None)
        for done, file in enumerate(self.files):
            self.progress(done, len(self.files))
            if ahead and ahead[0] is file:
                yield ahead
                ahead = next(found, None)
            elif file.status != "failed":
                yield file, _NO_ROWS

    def with_detections(self, files: list[SurveyFile]) -> Iterator[FileRows]:
        for held, rows in self.evidence.batches(self.only, files, reviewed=not self.options.unreviewed):
            rows = merge_windows(rows) if self.options.merge else rows
            bounds = np.searchsorted(rows["file"], np.arange(len(held) + 1)).tolist()
            for file, start, end in zip(held, bounds, bounds[1:], strict=False):
                if end > start:
                    yield file, rows[start:end]


def each_row(rows: np.ndarray) -> Iterator[tuple]:
    """As Python values, a few at a time: a long file can have a million."""
    for first in range(0, len(rows), 10_000):
        yield from rows[first : first + 10_000].tolist()
