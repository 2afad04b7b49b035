"""Choosing the species and windows whose verdicts would teach most."""

from collections import Counter
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

import numpy as np

from birdid.errors import BirdidError
from birdid.evidence.rule import Evidence
from birdid.evidence.search import Hit
from birdid.evidence.survey_windows import SurveyWindows
from birdid.models.logits import sigmoid
from birdid.store.embedding_file import EmbeddingBlock
from birdid.store.learned import Readout, project
from birdid.store.reader import Results
from birdid.store.records import EVERYTHING, Filter
from birdid.taxonomy.names import call_type_of
from birdid.taxonomy.species import Species
from birdid.training.transfer.fit import PRESENT, HeadFitter
from birdid.training.transfer.learned_model import last_layer, readout_of
from birdid.training.transfer.survey_labels import SurveyLabels, model_classes
from birdid.wording import quoted

_SHIFT_SHARE = 0.6
"""Less than in scoring: a window that the model suspects, and is unlike those confirmed, teaches more."""
_DOUBTFUL_LOGIT = 1.0
"""Above it, a window is so surely right that a verdict teaches less."""
_SAME_MINUTE_PENALTY = 5.0
_BOUT_PENALTY = 0.05
_CANDIDATES = 8192
_SPECIES_KEPT = 4
_RESCAN_AFTER = 5
_SUSPECTED_FOR_EACH_DETECTED = 2
_GIVE_UP_AFTER = 10
"""With so many wrong labels and no right one, a suspected species makes way for the next."""


def species_to_ask(evidence: Evidence, only: Filter = EVERYTHING) -> tuple[list[Species], list[Species]]:
    """Those that were heard or have detections left to judge, and those that are only suspected.

    The second have most to gain, as the model misses them, but most of them are not there.
    """
    labels = [one for one in evidence.presence() if one.species.kind == "wildlife"]
    heard = {one.species for one in labels if one.verdict == "right"}
    wrong = Counter(one.species for one in labels if one.verdict == "wrong")
    detected = {cell.species for cell in evidence.cells(only) if cell.unjudged}
    found = heard | {one for one in detected if one.scientific_name in evidence.results.species_index}
    passed = found | {one for one, count in wrong.items() if count >= _GIVE_UP_AFTER}
    return sorted(found, key=lambda one: one.name.casefold()), _suspected(evidence.results, only, passed)


def _suspected(results: Results, only: Filter, passed: Collection[Species]) -> list[Species]:
    """The expected species whose stored scores add up to most, also those far under the threshold."""
    cutoffs = results.cutoffs(only)
    total, is_detected = np.zeros(len(cutoffs)), np.zeros(len(cutoffs), bool)
    for _, rows in results.batches(only._replace(unexpected=False), cutoffs=np.zeros(len(cutoffs))):
        total += np.bincount(rows["species"], rows["confidence"], len(total))
        is_detected[rows["species"][rows["confidence"] >= cutoffs[rows["species"]]]] = True
    total = total[: len(results.card.species)]
    ranked = [results.species[index] for index in np.argsort(-total)[: np.count_nonzero(total)]]
    most = _SUSPECTED_FOR_EACH_DETECTED * max(is_detected.sum(), 1)
    return [one for one in ranked if one not in passed][:most]


class _Candidates(NamedTuple):
    numbers: np.ndarray
    block: EmbeddingBlock
    logits: np.ndarray


@dataclass
class _Search:
    """One species' most promising windows. Only they are ranked after a verdict, which keeps that quick."""

    readout: Readout
    stored: tuple[np.ndarray, np.ndarray]
    """Ascending keys of the windows that have a stored score, and those scores."""
    candidates: "Future[_Candidates] | None" = None
    coming: "Future[_Candidates] | None" = None
    labels: int = 0


class Questions:
    """Keep one for as long as the survey's files stay the same. Threads may share it."""

    def __init__(self, evidence: Evidence, only: Filter = EVERYTHING) -> None:
        self._evidence, self._results, self._only = evidence, evidence.results, only
        self._windows = SurveyWindows(self._results)
        self._labels = SurveyLabels(self._windows)
        self._last_layer = last_layer(self._results.model())
        self._searches: dict[str, _Search] = {}
        self._scanner, self._lock = ThreadPoolExecutor(1), Lock()

    def next(self, species: Species, n: int = 5, skipped: Collection[tuple[str, int, str]] = ()) -> list[Hit]:
        """Windows without a verdict on the species. `skipped` holds the `Detection.key`s to pass over.

        A hit's `similarity` is a rough chance that it is right.
        """
        with self._lock:
            search, weights, asked = self._fit(species)
            numbers, block, logits = self._candidates(search, weights, len(asked))
        scores = logits + self._shift(block, weights)
        passed = {key[:2] for key in skipped if key[2] == species.scientific_name}
        minutes = block.file << 32 | (block.start_s // 60).astype(np.int64)
        priority = np.where(np.isin(numbers, asked), -np.inf, _priority(scores))
        if len(asked):
            earlier = self._windows.read(asked)
            counts = Counter((earlier.file << 32 | (earlier.start_s // 60).astype(np.int64)).tolist())
            priority -= _SAME_MINUTE_PENALTY * np.array([counts[minute] for minute in minutes.tolist()])
        hits: list[Hit] = []
        while len(hits) < n and np.isfinite(priority).any():
            at = priority.argmax()
            priority[at] = -np.inf
            file, start_s = self._windows.files[block.file[at]], float(block.start_s[at])
            if (file.recording_id, round(start_s * 1000)) not in passed:
                hits.append(Hit(file, start_s, float(block.end_s[at]), float(sigmoid(scores[at]))))
                priority[minutes == minutes[at]] -= _SAME_MINUTE_PENALTY
        return hits

    def _fit(self, species: Species) -> tuple[_Search, np.ndarray, np.ndarray]:
        """With the weights of a head on the standing labels, and the windows that were asked about."""
        search, space = self._search(species), self._windows.space
        said = self._evidence.presence([species, call_type_of(species)[0]])
        labels = [one for one in said if self._labels.numbers(one)]
        weights, is_heard = np.zeros_like(space.centre), False
        if labels:
            labelled = self._labels.labelled_windows(labels, [species], search.readout)
            weights = HeadFitter(space, labelled, self._results.card.min_confidence).fit(0)[0].weights
            is_heard = PRESENT in labelled.truth
        if not is_heard and model_classes(self._results, [species]) == [-1]:
            raise BirdidError(
                f"{self._results.card.name} does not know {species.name}, so it needs a first example."
                f" Label one in: birdid review {quoted(self._results.folder)}"
            )
        votes = (vote for one in self._evidence.judgements([species]) for vote in one.votes)
        asked = {number for vote in votes for number in self._labels.numbers(vote.label)}
        return search, weights, np.array(sorted(asked), int)

    def _search(self, species: Species) -> _Search:
        search = self._searches.pop(species.scientific_name, None)
        if search is None:
            results, sources = self._results, model_classes(self._results, [species])
            readout = readout_of(
                self._last_layer, sources, len(self._windows.space.centre), results.settings.floor
            )
            search = _Search(readout, self._stored(species if sources != [-1] else None))
        self._searches = dict([*self._searches.items(), (species.scientific_name, search)][-_SPECIES_KEPT:])
        return search

    def _stored(self, species: Species | None) -> tuple[np.ndarray, np.ndarray]:
        results = self._results
        rows = results.scan(Filter(species=[species] if species else []), np.zeros(len(results.species)))
        places = np.cumsum([file.has_embeddings for file in results.files]) - 1
        rows = rows[np.array([file.has_embeddings for file in results.files])[rows["file"]]]
        keys = _keys(places[rows["file"]], rows["start_s"])
        order = keys.argsort()
        return np.append(keys[order], np.iinfo(np.int64).max), np.append(rows["confidence"][order], 0)

    def _logits(self, search: _Search, block: EmbeddingBlock) -> np.ndarray:
        """The model's own where its last layer gives them, and else the stored ones."""
        if search.readout.weights.any():
            return search.readout.estimate(*block.vectors)[:, 0]
        (stored_keys, confidence), keys = search.stored, _keys(block.file, block.start_s)
        at = stored_keys.searchsorted(keys)
        own = np.where(stored_keys[at] == keys, confidence[at], 0).astype(np.float32)
        return search.readout.logits(*block.vectors, own[:, None])[:, 0]

    def _shift(self, block: EmbeddingBlock, weights: np.ndarray) -> np.ndarray:
        return _SHIFT_SHARE * project(*block.vectors, self._windows.space.centre, weights[:, None])[:, 0]

    def _candidates(self, search: _Search, weights: np.ndarray, labels: int) -> _Candidates:
        """Every few verdicts a large survey is scanned again, while the reviewer goes on."""
        if search.coming and search.coming.done():
            search.candidates, search.coming = search.coming, None
        if search.candidates is None:
            search.candidates, search.labels = self._scanner.submit(self._scan, search, weights), labels
        elif (
            len(self._windows) > _CANDIDATES and not search.coming and labels >= search.labels + _RESCAN_AFTER
        ):
            search.coming, search.labels = self._scanner.submit(self._scan, search, weights), labels
        return search.candidates.result()

    def _scan(self, search: _Search, weights: np.ndarray) -> _Candidates:
        def priority(block: EmbeddingBlock) -> np.ndarray:
            return _priority(self._logits(search, block) + self._shift(block, weights))

        scores = self._windows.scan(priority, self._only)
        numbers = np.sort(self._windows.best(np.arange(len(scores)), scores, _CANDIDATES, _BOUT_PENALTY))
        if not len(numbers):
            raise BirdidError("no recording lies at those sites and times")
        block = self._windows.read(numbers)
        return _Candidates(numbers, block, self._logits(search, block))


def _priority(logits: np.ndarray) -> np.ndarray:
    return -abs(logits - _DOUBTFUL_LOGIT)


def _keys(file: np.ndarray, start_s: np.ndarray) -> np.ndarray:
    return file.astype(np.int64) << 32 | np.rint(start_s * 1000).astype(np.int64)
