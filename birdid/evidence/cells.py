"""The table of sites by species."""

import datetime
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from birdid.evidence.rows import (
    REJECTED,
    RIGHT,
    STATUSES,
    UNJUDGED,
    UNSURE,
    EvidenceStatus,
    is_wrong,
)
from birdid.store.records import SurveyFile
from birdid.taxonomy.species import Species

Moment = datetime.datetime | datetime.date | None
"""Local. Only a date where the time of day is unknown."""


class Cell(NamedTuple):
    """One species at one site."""

    site: str
    species: Species
    status: EvidenceStatus
    detections: int
    """Those that count and are expected. The best confidence and the first and last moment are theirs,
    or those of the unexpected ones where there are no others."""
    right: int
    wrong: int
    unsure: int
    unjudged: int
    """What is left to listen to, expected or not."""
    unexpected: int
    best_confidence: float | None
    first: Moment
    last: Moment

    @property
    def only_unexpected(self) -> bool:
        return bool(self.unexpected) and not self.detections


def site_cells(
    site: str, rows: np.ndarray, files: Sequence[SurveyFile], starts: np.ndarray, species: Sequence[Species]
) -> Iterator[tuple[int, Cell]]:
    """Each species' index and cell. `rows` hold the rejected too, and `starts` are the `local_starts`."""
    classes = np.ascontiguousarray(rows["species"])
    present = np.flatnonzero(np.bincount(classes))
    group_of = np.zeros(len(species), int)
    group_of[present] = np.arange(len(present))
    groups, status, verdict = group_of[classes], rows["status"].copy(), rows["verdict"].copy()

    def count(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(groups[chosen], minlength=len(present))

    counts = status != REJECTED
    expected = counts & ~rows["unexpected"]
    detections = count(expected)
    described = np.flatnonzero(expected | (counts & (detections == 0)[groups]))
    moments = starts[rows["file"][described]] + rows["start_s"][described]
    best, first, last = (
        _highest(values, groups[described], described, len(present))
        for values in (rows["confidence"][described], -moments, moments)
    )
    strongest = np.full(len(present), REJECTED, np.int8)
    np.minimum.at(strongest, groups, status)

    def moment(number: int) -> Moment:
        if number < 0:
            return None
        context, start_s = files[rows["file"][number]].context, float(rows["start_s"][number])
        return context.time_at(start_s) or context.date

    right, wrong, unsure = count(verdict == RIGHT), count(is_wrong(rows)), count(verdict == UNSURE)
    unjudged, unexpected = count(counts & (verdict == UNJUDGED)), count(counts & ~expected)
    for group, index in enumerate(present.tolist()):
        cell = Cell(
            site=site,
            species=species[index],
            status=STATUSES[strongest[group]],
            detections=int(detections[group]),
            right=int(right[group]),
            wrong=int(wrong[group]),
            unsure=int(unsure[group]),
            unjudged=int(unjudged[group]),
            unexpected=int(unexpected[group]),
            best_confidence=float(rows["confidence"][best[group]]) if best[group] >= 0 else None,
            first=moment(first[group]),
            last=moment(last[group]),
        )
        yield index, cell


def _highest(values: np.ndarray, groups: np.ndarray, numbers: np.ndarray, size: int) -> np.ndarray:
    """For each group, the one of `numbers` with the highest value that is not NaN, or else -1."""
    highest, found = np.full(size, -np.inf), np.full(size, -1)
    np.fmax.at(highest, groups, values)
    is_it = values == highest[groups]
    found[groups[is_it]] = numbers[is_it]
    return found
