"""The counts behind a run's summary, made in one pass whatever the number of files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from birdid.evidence.rule import Evidence
from birdid.store.reader import Results
from birdid.store.records import Filter, SurveyFile
from birdid.taxonomy.species import Species

NAMED_FAILURES = 20


class Count(NamedTuple):
    species: Species
    detections: int
    best: float


def count_species(
    evidence: Evidence, only: Filter, files: Iterable[SurveyFile] | None = None
) -> tuple[list[Count], list[Count]]:
    """The expected species and the unexpected ones, each with the most often heard first."""
    species = evidence.species
    classes = len(species)
    counts, best = np.zeros(2 * classes, int), np.zeros(2 * classes)
    for _, rows in evidence.batches(only, files):
        cells = rows["species"] + classes * rows["unexpected"]
        counts += np.bincount(cells, minlength=len(counts))
        np.maximum.at(best, cells, np.ascontiguousarray(rows["confidence"]))
    expected: list[Count] = []
    unexpected: list[Count] = []
    for cell in np.lexsort((-best, -counts))[: np.count_nonzero(counts)].tolist():
        count = Count(species[cell % classes], int(counts[cell]), float(best[cell]))
        (unexpected if cell >= classes else expected).append(count)
    return expected, unexpected


def best_score(evidence: Evidence) -> Count | None:
    """For explaining an empty result: the species with the highest of all stored scores."""
    expected, unexpected = count_species(evidence, Filter(min_confidence=0))
    return max(expected + unexpected, key=lambda count: count.best, default=None)


class Tally:
    def __init__(self, evidence: Evidence, only: Filter) -> None:
        self.statuses = Counter[str]()
        self.audio_s = 0.0
        self.failures: list[SurveyFile] = []
        """The first few. All below is of the files that could be read."""
        self.time_sources, self.place_sources, self.notes = Counter[str](), Counter[str](), Counter[str]()
        self.first_notes: dict[str, tuple[SurveyFile, str]] = {}
        """For each kind of note, the first file that has it, and its words."""
        self.silent = self.only_utc = self.with_site_list = 0
        self.expected, self.unexpected = count_species(evidence, only, self._counted_files(evidence.results))

    @property
    def readable(self) -> int:
        return self.statuses["ok"] + self.statuses["partial"]

    def _counted_files(self, results: Results) -> Iterator[SurveyFile]:
        for file in results.stream_files():
            if file.duplicate_of:
                self.statuses["duplicate"] += 1
            else:
                self._add(file)
                yield file

    def _add(self, file: SurveyFile) -> None:
        self.statuses[file.status] += 1
        self.audio_s += file.duration_s
        if file.status == "failed":
            if len(self.failures) < NAMED_FAILURES:
                self.failures.append(file)
            return
        at = file.context
        self.time_sources[at.time_source] += 1
        self.place_sources[at.place_source] += 1
        self.silent += file.is_silent
        self.only_utc += at.only_utc
        self.with_site_list += bool(at.species_list)
        for note in filter(None, (*file.reason.split("; "), *at.notes)):
            kind = re.sub(r"[\d.,]", "", note.partition(":")[0])
            self.notes[kind] += 1
            self.first_notes.setdefault(kind, (file, note))
