"""The records that a survey's results are read as."""

import datetime
import posixpath
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from birdid.sites.context import RecordingContext
from birdid.store.scores import Status
from birdid.taxonomy.species import Species

ROW = np.dtype(
    [
        ("file", "i4"),  # An index of the batch's files.
        ("start_s", "f8"),
        ("end_s", "f8"),
        ("species", "i4"),  # An index of `Results.species`.
        ("confidence", "f8"),
        ("unexpected", "?"),  # Out of range or season.
    ]
)


class SurveyFile(msgspec.Struct, frozen=True, gc=False):
    id: int
    """Its row in this store."""
    recording_id: str
    """It outlives a move, a conversion, growth and a store made anew. A failed file may have none."""
    file: str
    """The absolute path, after any move. `Results.audio_path` also checks that the audio is the same."""
    name: str
    """The path under the folder that all the survey's files share, with forward slashes."""
    status: Status
    faults: tuple[tuple[str, str], ...]
    """The kind of each thing that is wrong with its audio, and the words for it."""
    duration_s: float
    """What was really read, exactly."""
    sample_rate: int
    channels: int
    context: RecordingContext
    fingerprint: str
    embedding_rows: range
    former_ids: tuple[str, ...]
    duplicate_of: int
    """The `id` of the file that counts in its place, or 0."""

    @property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def site(self) -> str:
        return self.context.site

    @property
    def site_or_folder(self) -> str:
        """For tables and charts by site: where a file has none, its folder stands in."""
        return self.context.site or posixpath.dirname(self.name) or self.path.parent.name

    @property
    def has_embeddings(self) -> bool:
        return bool(self.embedding_rows)

    @property
    def is_silent(self) -> bool:
        return any(kind == "silent" for kind, _ in self.faults)

    @property
    def reason(self) -> str:
        return "; ".join(words for _, words in self.faults)

    @property
    def remarks(self) -> str:
        """All that is wrong with its audio, time or place."""
        return "; ".join(filter(None, (self.reason, *self.context.notes)))

    @property
    def start_time(self) -> datetime.datetime | None:
        """Local. Use `context.time_at(seconds)` for later moments: it knows when clocks change."""
        return self.context.start

    @property
    def latitude(self) -> float | None:
        return self.context.latitude

    @property
    def longitude(self) -> float | None:
        return self.context.longitude


class Batch(NamedTuple):
    """All that was asked for of some files, as an array of ROW records."""

    files: list[SurveyFile]
    rows: np.ndarray


class Filter(NamedTuple):
    """Which scores to read. The default is all that reach their threshold, expected or not."""

    species: Collection[Species] | None = None
    sites: Collection[str] | None = None
    """As `SurveyFile.site_or_folder` names them."""
    first_date: datetime.date | None = None
    last_date: datetime.date | None = None
    """Local dates, both included. With either, scores without a date are left out."""
    min_confidence: float | None = None
    """Takes the place of the run's threshold. A species' own threshold still holds where it is higher."""
    unexpected: bool | None = None
    """True for only the unexpected, False for only the expected."""
    times: tuple[datetime.time, datetime.time] | None = None
    """From one local time of day until before another, which may be on the next day."""


EVERYTHING = Filter()
