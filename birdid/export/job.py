"""One export in progress: what every format is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import UsageError
from birdid.evidence.filters import Names
from birdid.evidence.rows import CONFIRMED, PROBABLE, RIGHT, ROW, UNCHECKED, Detection
from birdid.evidence.rule import Evidence
from birdid.progress import Progress, no_progress
from birdid.sites.hours import WHOLE_DAY, Hours, Span, parse_hours
from birdid.store import queries
from birdid.store.reader import Results
from birdid.store.records import Filter, SurveyFile
from birdid.tables.values import parse_option
from birdid.wording import counted

FileRows = tuple[SurveyFile, np.ndarray]
"""A file and its detections, as ROW records in order of time."""

WEAKEST_STATUS = {"confirmed": CONFIRMED, "probable": PROBABLE, "any": UNCHECKED}

_NO_ROWS = np.empty(0, ROW)
_TOUCHING_S = 0.0015  # Times are stored to the millisecond.


class ExportOptions(NamedTuple):
    """Named as on the command line."""

    hours: str | None = None
    """A window in the day."""
    evidence: str | None = None
    """A key of WEAKEST_STATUS. None leaves it to the format."""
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
    full_paths: bool = False
    occasion: str | None = None
    exact_positions: bool = False
    round_km: float = 1.0
    blur: Names | None = None
    """Species and sites whose positions an archive rounds to `blur_km`."""
    blur_km: float = 10.0
    leave_out: Names | None = None
    title: str | None = None
    creator: str | None = None
    license: str | None = None


@dataclass
class ExportSummary:
    path: Path = Path()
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
    options: ExportOptions
    summary: ExportSummary
    progress: Progress = no_progress

    @property
    def results(self) -> Results:
        return self.evidence.results

    @cached_property
    def files(self) -> list[SurveyFile]:
        """Those that the filter's sites and dates touch, failed ones too."""
        return [file for file in self.results.files if queries.selects(file, self.only)]

    @cached_property
    def hours(self) -> Hours | None:
        """Asking for it the first time notes the files in which it cannot be found."""
        hours = parse_option("`hours=`", self.options.hours, parse_hours)
        if hours:
            needs = "a time of day and a position" if hours.needs_sun else "a time of day"
            lacking = sum(
                file.start_time is None or (hours.needs_sun and file.latitude is None)
                for file in self.files
                if file.status != "failed"
            )
            if lacking:
                self.summary.notes.append(f"Left out {counted(lacking, 'file')}: `hours=` needs {needs}")
        return hours

    @cached_property
    def weakest_status(self) -> int:
        level = (self.options.evidence or "any").lower()
        if level not in WEAKEST_STATUS:
            raise UsageError(f"`evidence=` is confirmed, probable or any, and not '{level}'")
        return WEAKEST_STATUS[level]

    def spans(self, file: SurveyFile, day: Hours = WHOLE_DAY) -> list[Span]:
        """A dated file's parts within the window, split where a `day` ends."""
        context = file.context
        assert context.date
        # A failed file has no length, and a file may lack its time of day. Both still have a date.
        days = list(day.spans(context, file.duration_s or 1e-6)) or [Span(0, file.duration_s, context.date)]
        if self.hours is None:
            return days
        windows = list(self.hours.spans(context, file.duration_s))
        return [
            Span(max(one.start_s, window.start_s), min(one.end_s, window.end_s), one.day)
            for one in days
            for window in windows
            if window.start_s < one.end_s and window.end_s > one.start_s
        ]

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

    def with_detections(self, files: list[SurveyFile], any_evidence: bool = False) -> Iterator[FileRows]:
        hours, weakest, reviewed = self.hours, self.weakest_status, not self.options.unreviewed
        for held, rows in self.evidence.batches(self.only, files, reviewed):
            if weakest != UNCHECKED and not any_evidence:
                rows = rows[rows["status"] <= weakest]
            if hours:
                rows = np.concatenate([_NO_ROWS, *(_within(hours, *one) for one in _split(held, rows))])
            yield from _split(held, merge_windows(rows) if self.options.merge else rows)


def _split(files: list[SurveyFile], rows: np.ndarray) -> Iterator[FileRows]:
    bounds = np.searchsorted(rows["file"], np.arange(len(files) + 1)).tolist()
    for file, start, end in zip(files, bounds, bounds[1:], strict=False):
        if end > start:
            yield file, rows[start:end]


def _within(hours: Hours, file: SurveyFile, rows: np.ndarray) -> np.ndarray:
    edges = [edge for span in hours.spans(file.context, file.duration_s) for edge in span[:2]]
    return rows[np.searchsorted(edges, rows["start_s"], side="right") % 2 == 1]


def merge_windows(rows: np.ndarray) -> np.ndarray:
    """Windows of one species that touch or overlap in a file become one row, with their highest confidence.

    An event is "right" if any of its windows is, and else has the verdict of its best window.
    It has the strongest of their statuses.
    """
    if not len(rows):
        return rows
    rows = rows[np.lexsort([rows[key] for key in ("start_s", "unexpected", "species", "file")])]
    earlier, later = rows[:-1], rows[1:]
    continues = later["start_s"] <= earlier["end_s"] + _TOUCHING_S
    for key in ("file", "species", "unexpected"):
        continues &= later[key] == earlier[key]
    begins = np.concatenate([[True], ~continues])
    firsts = np.flatnonzero(begins)
    events = rows[np.lexsort((-rows["confidence"], begins.cumsum()))[firsts]]
    events["start_s"], events["end_s"] = rows["start_s"][firsts], np.maximum.reduceat(rows["end_s"], firsts)
    events["verdict"][np.logical_or.reduceat(rows["verdict"] == RIGHT, firsts)] = RIGHT
    events["status"] = np.minimum.reduceat(rows["status"], firsts)
    return events[np.lexsort((-events["confidence"], events["start_s"], events["file"]))]


def each_row(rows: np.ndarray) -> Iterator[tuple]:
    """As Python values, a few at a time: a long file can have a million."""
    for first in range(0, len(rows), 10_000):
        yield from rows[first : first + 10_000].tolist()
