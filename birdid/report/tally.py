"""One pass over the detections, which keeps only what the report shows."""

import datetime
from collections import Counter, defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from birdid.evidence.rows import ROW, UNSURE, Detection
from birdid.evidence.rule import Evidence
from birdid.report.effort import NO_DAY, NO_HOUR, Effort
from birdid.store.reader import Filter
from birdid.taxonomy.species import Species

CANDIDATES = 20
"""For each species' clips: more than are shown, as some may hold speech or be unreadable."""

_NEVER = np.iinfo(np.int32).max


class Found(NamedTuple):
    """A species' expected detections, or its unexpected ones."""

    species_index: int
    species: Species
    unexpected: bool
    detections: int
    first: datetime.date | None
    last: datetime.date | None
    best: float
    by_hour: np.ndarray
    by_column: np.ndarray
    by_site: Counter[int]
    candidates: list[Detection]


class Tally:
    def __init__(self, evidence: Evidence, only: Filter, effort: Effort) -> None:
        self._evidence, self._effort = evidence, effort
        groups, columns = 2 * len(evidence.species), effort.calendar.width + 1
        self._by_hour, self._by_column = (
            np.zeros((groups, NO_HOUR + 1), int),
            np.zeros((groups, columns), int),
        )
        self._first, self._last = np.full(groups, _NEVER, np.int32), np.full(groups, NO_DAY, np.int32)
        self._best = np.zeros(groups)
        self._by_site: dict[int, Counter[int]] = defaultdict(Counter)
        self._candidates = np.empty(0, ROW)
        self.expected_counts = np.zeros(effort.seconds.shape, int)
        """(hour, column)"""
        for files, rows in evidence.batches(only):
            rows["file"] = np.array([effort.numbers[file.id] for file in files])[rows["file"]]
            self._add(rows)
        found = sorted(
            map(self._found, self._by_site), key=lambda one: (-one.detections, -one.best, one.species_index)
        )
        self.expected = [one for one in found if not one.unexpected]
        self.unexpected = [one for one in found if one.unexpected]

    def _add(self, rows: np.ndarray) -> None:
        effort, groups = self._effort, _groups(rows)
        days, hours = effort.moments(rows["file"], rows["start_s"])
        columns, expected = effort.calendar.column(days), ~rows["unexpected"]
        np.add.at(self._by_hour, (groups, hours), 1)
        np.add.at(self._by_column, (groups, columns), 1)
        np.add.at(self.expected_counts, (hours[expected], columns[expected]), 1)
        np.minimum.at(self._first, groups, np.where(days == NO_DAY, _NEVER, days))
        np.maximum.at(self._last, groups, days)
        np.maximum.at(self._best, groups, np.ascontiguousarray(rows["confidence"]))
        sites = len(effort.sites)
        pairs, counts = np.unique(groups * sites + effort.site_of_file[rows["file"]], return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self._by_site[pair // sites][pair % sites] += count
        showable = rows[rows["verdict"] != UNSURE]
        self._candidates = _best(np.concatenate([self._candidates, showable]))

    def _found(self, group: int) -> Found:
        (index, unexpected), files = divmod(group, 2), self._effort.files
        species = self._evidence.species[index]
        own = self._candidates[slice(*self._candidate_groups.searchsorted([group, group + 1]))]
        dated = self._last[group] != NO_DAY
        return Found(
            index,
            species,
            bool(unexpected),
            self._by_site[group].total(),
            datetime.date.fromordinal(self._first[group]) if dated else None,
            datetime.date.fromordinal(self._last[group]) if dated else None,
            float(self._best[group]),
            self._by_hour[group, :-1],
            self._by_column[group, :-1],
            self._by_site[group],
            [self._evidence.detection(files[row[0]], row) for row in own.tolist()],
        )

    @cached_property
    def _candidate_groups(self) -> np.ndarray:
        return _groups(self._candidates)


def _groups(rows: np.ndarray) -> np.ndarray:
    return rows["species"].astype(int) * 2 + rows["unexpected"]


def _best(rows: np.ndarray) -> np.ndarray:
    """By group: each recording's best first, so that the clips are not all of one bout of song."""
    rows = rows[np.lexsort((-rows["confidence"], rows["file"], _groups(rows)))]
    in_file = _ranks(_groups(rows) << 32 | rows["file"])
    rows = rows[np.lexsort((-rows["confidence"], in_file, _groups(rows)))]
    return rows[_ranks(_groups(rows)) < CANDIDATES]


def _ranks(ordered: np.ndarray) -> np.ndarray:
    """Each value's place among its equals."""
    return np.arange(len(ordered)) - ordered.searchsorted(ordered)
