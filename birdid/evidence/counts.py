"""Counting each species' detections, in one pass whatever the number of files."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from birdid.evidence.rule import Evidence
from birdid.store.records import Filter, SurveyFile
from birdid.taxonomy.species import Species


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
