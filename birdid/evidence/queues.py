"""Which detections to check next, and whether enough have been."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from birdid.errors import AudioError, UsageError
from birdid.evidence.clips import Clip, read_clip
from birdid.evidence.precision import Fit, check_precision, fit_threshold, sample_of, score_counts
from birdid.report.calibration import rows_from
from birdid.store.labels import Answer
from birdid.store.reader import Detection, Filter, Results, SurveyFile
from birdid.store.records import ANSWERS, ROW
from birdid.store.thresholds import check_kept
from birdid.taxonomy.species import Species

BANDS = 10
CONTEXT_S = 1.0


class Standing(NamedTuple):
    """How far the review of one species has come."""

    species_index: int
    species: Species
    detections: int
    unexpected: int
    checked: int
    fit: Fit

    @property
    def enough(self) -> bool:
        return self.fit.enough or self.checked == self.detections


class Review:
    """Holds every detection, each species' in the order of review, and knows them by their number in that.

    Only one thread at a time may use it, but any may call `detection` and `clip`.
    """

    def __init__(self, results: Results, precision: float = 0.9, min_confidence: float | None = None) -> None:
        check_precision(precision)
        self.results, self.precision = results, precision
        self.unreadable: dict[int, AudioError] = {}
        """By the file's id."""
        self.clip = lru_cache(maxsize=16)(self._read)
        self._defaults = results.cutoffs(Filter(reviewed=False))
        self._files, self._rows = _gather(results, min_confidence)
        indices, starts = np.unique(self._rows["species"], return_index=True)
        ends = [*starts[1:].tolist(), len(self._rows)]
        self._spans = dict(zip(indices.tolist(), map(slice, starts.tolist(), ends), strict=False))
        for span in self._spans.values():
            self._rows[span] = self._rows[span][_spread(self._rows[span])]
        self._passed = np.zeros(len(self._rows), bool)
        self.standings = {index: self._standing(index) for index in self._spans}

    def __len__(self) -> int:
        return len(self._rows)

    def detection(self, number: int) -> Detection:
        row = self._rows[number].tolist()
        return self.results.detection(self._files[row[0]], row)

    def species_of(self, number: int) -> int:
        return int(self._rows["species"][number])

    def _read(self, number: int) -> Clip:
        return read_clip(self.results, self.detection(number), CONTEXT_S)

    def waiting(self, index: int) -> Iterator[int]:
        """The species' detections that have no verdict, and whose audio can be read."""
        span = self._spans[index]
        for number in np.flatnonzero((self._rows["verdict"][span] == 0) & ~self._passed[span]) + span.start:
            if self.is_readable(int(number)):
                yield int(number)

    def is_readable(self, number: int) -> bool:
        file = self._files[self._rows["file"][number]]
        if file.id not in self.unreadable:
            try:
                self.clip(number)
                return True
            except AudioError as error:
                self.unreadable[file.id] = error
        self._passed[number] = True
        return False

    def judge(self, number: int, answer: Answer, other: Species | None = None) -> None:
        self.results.judge(self.detection(number), answer, other)
        self._mark(number, answer)

    def undo(self) -> int | None:
        """Takes back the latest verdict, and returns its detection if that is among those under review."""
        undone = self.results.undo()
        if undone is None:
            raise UsageError("there is no verdict to take back")
        span = self._spans.get(self.results.species_index.get(undone.scientific_name, -1), slice(0, 0))
        for number in np.flatnonzero(self._rows["start_s"][span] == undone.start_s) + span.start:
            if self.detection(number).file.key == undone.file_key:
                earlier = [one.answer for one in self.results.verdicts() if one[:4] == undone[:4]]
                self._mark(number, earlier[0] if earlier else None)
                return int(number)
        return None

    def _mark(self, number: int, answer: Answer | None) -> None:
        self._rows["verdict"][number] = ANSWERS.index(answer)
        self.standings[self.species_of(number)] = self._standing(self.species_of(number))

    def _standing(self, index: int) -> Standing:
        rows = self._rows[self._spans[index]]
        counts, default = score_counts(rows["confidence"]), float(self._defaults[index])
        fit = fit_threshold(sample_of(rows), counts, default, self.precision)
        unexpected, checked = (np.count_nonzero(rows[field]) for field in ("unexpected", "verdict"))
        return Standing(index, self.results.species[index], len(rows), int(unexpected), int(checked), fit)


def _gather(results: Results, min_confidence: float | None) -> tuple[list[SurveyFile], np.ndarray]:
    """Sorted by species. A species is sampled from as low as the run, or an earlier review, went."""
    asked = Filter(min_confidence=min_confidence, reviewed=False)
    check_kept(min_confidence, results.settings.floor)
    lowest = np.minimum(results.cutoffs(asked), min_confidence or 1)
    for verdict in results.verdicts():
        if (index := results.species_index.get(verdict.scientific_name)) is not None:
            lowest[index] = min(lowest[index], verdict.confidence)
    files: list[SurveyFile] = []
    parts = [np.empty(0, ROW)]
    for held, rows in rows_from(results, float(lowest.min())):
        rows["file"] += len(files)
        files += held
        parts.append(rows[rows["confidence"] >= lowest[rows["species"]]])
    rows = np.concatenate(parts)
    return files, rows[np.argsort(rows["species"], kind="stable")]


def _spread(rows: np.ndarray) -> np.ndarray:
    """An order that takes one at random from each band of scores in turn, counting those already judged."""
    random, scores = np.random.default_rng(0), rows["confidence"]
    bands = np.digitize(scores, np.linspace(scores.min(), scores.max(), BANDS + 1)[1:-1])
    by_band = np.lexsort((random.random(len(rows)), rows["verdict"] == 0, bands))
    turns = np.arange(len(rows)) - np.searchsorted(bands[by_band], bands[by_band])
    # Shuffled within each turn too, so that the order gives no score away.
    return by_band[np.argsort(turns + random.random(len(rows)))]
