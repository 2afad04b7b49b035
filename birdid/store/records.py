"""The records that a survey's results are read as."""

import datetime
import os
import posixpath
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from birdid.audio.levels import SILENT
from birdid.sites.context import RecordingContext
from birdid.store.labels import Answer
from birdid.store.scores import Entry, Status
from birdid.taxonomy.species import Species

ANSWERS: tuple[Answer | None, ...] = (None, "right", "wrong", "unsure", "other")

ROW = np.dtype(
    [
        ("file", "i4"),  # An index of the batch's files.
        ("start_s", "f8"),
        ("end_s", "f8"),
        ("species", "i4"),  # An index of `Results.species`.
        ("confidence", "f8"),
        ("unexpected", "?"),
        ("verdict", "i1"),  # An index of ANSWERS.
    ]
)


class SurveyFile(msgspec.Struct, frozen=True, gc=False):
    id: int
    file: str
    """The absolute path, after any move. `Results.audio_path` also checks that the audio is the same."""
    name: str
    """The path under the folder that all the survey's files share, with forward slashes."""
    status: Status
    reason: str
    duration_s: float
    """What was really read, exactly."""
    sample_rate: int
    channels: int
    placement: RecordingContext
    key: str
    fingerprint: str

    @property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def site(self) -> str:
        return self.placement.site

    @property
    def site_or_folder(self) -> str:
        """For tables and charts by site: where a file has none, its folder stands in."""
        return self.site or posixpath.dirname(self.name) or self.path.parent.name

    @property
    def is_silent(self) -> bool:
        return SILENT in self.reason

    @property
    def remarks(self) -> str:
        """All that is wrong with its audio, time or place."""
        return "; ".join(filter(None, (self.reason, *self.placement.notes)))

    @property
    def start_time(self) -> datetime.datetime | None:
        """Local. Use `placement.time_at(seconds)` for later moments: it knows when clocks change."""
        return self.placement.start

    @property
    def latitude(self) -> float | None:
        return self.placement.latitude

    @property
    def longitude(self) -> float | None:
        return self.placement.longitude


def survey_file(entry: Entry, path: str, shared: int) -> SurveyFile:
    """`path` is where it lies now, and `shared` the length of the folder that all the files share."""
    audio = entry.status, entry.reason, entry.duration_s, entry.sample_rate, entry.channels
    name = path[shared:].replace(os.sep, "/")
    return SurveyFile(entry.id or 0, path, name, *audio, entry.placed(), entry.key, entry.fingerprint)


class Detection(NamedTuple):
    file: SurveyFile
    start_s: float
    end_s: float
    species: Species
    confidence: float
    unexpected: bool
    """Out of range or season."""
    verdict: Answer | None

    @property
    def start_time(self) -> datetime.datetime | None:
        return self.file.placement.time_at(self.start_s)

    @property
    def date(self) -> datetime.date | None:
        """The local date, which may be known without the time."""
        return self.file.placement.date_at(self.start_s)


class Batch(NamedTuple):
    """All the detections of some files, as an array of ROW records."""

    files: list[SurveyFile]
    rows: np.ndarray


class Filter(NamedTuple):
    """Which detections to read. The default is all that count, expected or not."""

    species: Collection[Species] | None = None
    sites: Collection[str] | None = None
    first_date: datetime.date | None = None
    last_date: datetime.date | None = None
    """Local dates, both included. With either, detections without a date are left out."""
    min_confidence: float | None = None
    """Takes the place of the run's threshold. A species' own threshold still holds where it is higher."""
    unexpected: bool | None = None
    """True for only the unexpected, False for only the expected."""
    reviewed: bool = True
    """Apply `calibrate`'s thresholds and the verdicts: "wrong" and "other" are left out, and "right" is
    kept under its species' threshold and is no longer unexpected. False gives the rows that `predict` wrote,
    still marked with their verdicts."""
    own_thresholds: bool = True
    """False holds every species to the one threshold, as the review of a species' own threshold needs."""
