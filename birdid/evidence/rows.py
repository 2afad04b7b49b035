"""The records in which the evidence is read."""

import datetime
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from birdid.store import records
from birdid.store.labels import SampledWindow, Verdict
from birdid.store.queries import DAY_S
from birdid.store.records import SurveyFile
from birdid.taxonomy.species import Species

EvidenceStatus = Literal["confirmed", "probable", "unchecked", "rejected"]

STATUSES: tuple[EvidenceStatus, ...] = ("confirmed", "probable", "unchecked", "rejected")
"""Strongest first."""
CONFIRMED, PROBABLE, UNCHECKED, REJECTED = range(len(STATUSES))

VERDICTS: tuple[Verdict | None, ...] = (None, "right", "wrong", "unsure", "other")
UNJUDGED, RIGHT, WRONG, UNSURE, OTHER = range(len(VERDICTS))

ROW = np.dtype([*records.ROW.descr, ("verdict", "i1"), ("status", "i1")])
"""The store's row, with an index of VERDICTS and one of STATUSES. `species` indexes `Evidence.species`."""


class Detection(NamedTuple):
    """A window that the model scored, or a span that a person labelled."""

    file: SurveyFile
    start_s: float
    end_s: float
    species: Species
    confidence: float
    """0 where the model gave no score that was kept."""
    unexpected: bool = False
    """Out of range or season."""
    verdict: Verdict | None = None
    status: EvidenceStatus = "unchecked"

    @property
    def key(self) -> SampledWindow:
        return self.file.recording_id, round(self.start_s * 1000), self.species.scientific_name

    @property
    def start_time(self) -> datetime.datetime | None:
        return self.file.context.time_at(self.start_s)

    @property
    def date(self) -> datetime.date | None:
        """The local date, which may be known without the time."""
        return self.file.context.date_at(self.start_s)


def is_wrong(rows: np.ndarray) -> np.ndarray:
    return (rows["verdict"] == WRONG) | (rows["verdict"] == OTHER)


def local_starts(files: Sequence[SurveyFile]) -> np.ndarray:
    """When each began by the local clock, in seconds from the first day of the calendar. NaN if unknown."""
    starts = np.full(len(files), np.nan)
    for number, file in enumerate(files):
        if start := file.context.start:
            starts[number] = start.toordinal() * DAY_S + start.hour * 3600 + start.minute * 60 + start.second
        elif file.context.date:
            starts[number] = file.context.date.toordinal() * DAY_S
    return starts


def ranks(ordered: np.ndarray) -> np.ndarray:
    """Each value's place among its equals."""
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)
