"""What can be scored: a model, or the detections that another tool has written."""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from birdid.datasets.file_index import FileIndex
from birdid.datasets.recording import Recording
from birdid.datasets.timed import attach_labels
from birdid.errors import BirdidError
from birdid.evaluation.grid import SPAN, SegmentGrid, spans_of
from birdid.evaluation.truth import Truth
from birdid.models.logits import is_detection, log_odds
from birdid.models.model import Model
from birdid.models.prior import OUT_OF_RANGE_LOGIT, Prior, boosted, is_expected
from birdid.store.reader import Results, open_results
from birdid.store.records import Filter, SurveyFile
from birdid.store.scores import has_store
from birdid.tables.time_and_place import Metadata
from birdid.taxonomy.groups import is_unidentified
from birdid.taxonomy.names import identify
from birdid.taxonomy.species import Species
from birdid.wording import counted

_SEGMENTS_AT_ONCE = 256
_NO_SPANS = np.empty(0, SPAN)


@dataclass
class ModelSource:
    name: str
    model: Model
    threshold: float | None
    """None for a model of place and date alone, which detects nothing."""
    uses_metadata: bool

    def __post_init__(self) -> None:
        self._prior = lru_cache(maxsize=8)(self.model.prior)

    @property
    def species(self) -> Sequence[Species]:
        return self.model.card.species

    def prior(self, recording: Recording, offsets_s: np.ndarray) -> Prior | None:
        """A row for each offset into the recording, or one for all. Time moves by the minute."""
        if not self.uses_metadata or not self.model.card.place:
            return None
        place = recording.metadata
        if place.time is None or not any(
            "time" in one.encoding.fields for one in self.model.card.place if one.encoding
        ):
            return self._prior((place,))
        minutes, rows = np.unique((recording.start_s + offsets_s) // 60, return_inverse=True)
        prior = self._prior(tuple(_later(place, minute) for minute in minutes.tolist()))
        return Prior(*(values[rows] for values in prior))

    def of_recording(self, number: int, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
        """What place and date add to a recording's logits. They detect nothing."""
        prior = self.prior(recording, np.zeros(1))
        scores = prior.logits if prior else np.zeros((1, len(self.species)), np.float32)
        return scores, np.zeros(scores.shape, bool)

    def detected(self, confidence: np.ndarray, prior: Prior | None) -> np.ndarray:
        """What `predict` would put in detections.csv."""
        assert self.threshold is not None
        if prior is None:
            return is_detection(confidence, self.threshold)
        confidence = boosted(confidence, prior.boost)
        return is_detection(confidence, self.threshold) & is_expected(confidence, prior.range_score)


def _later(place: Metadata, minutes: float) -> Metadata:
    assert place.time is not None
    start = datetime.datetime.combine(place.date or datetime.date(2001, 1, 1), place.time)
    moment = start + datetime.timedelta(minutes=minutes)
    return place._replace(date=place.date and moment.date(), time=moment.time())


@dataclass
class DetectionSource:
    """The scores that a tool has written."""

    name: str
    species: Sequence[Species]
    spans: dict[int, np.ndarray]
    """SPAN records, by the index of their recording."""
    threshold: float | None
    """None counts every row as a detection."""

    def of_recording(self, number: int, recording: Recording) -> tuple[np.ndarray, np.ndarray]:
        """Each species' highest score in what the labels cover, and whether it is detected."""
        spans = self.spans.get(number, _NO_SPANS)
        has_begun = spans["start_s"] < (recording.end_s or np.inf)
        spans = spans[has_begun & ((spans["end_s"] > recording.start_s) | (not recording.start_s))]
        scores, detected = np.full(len(self.species), -np.inf, np.float32), np.zeros(len(self.species), bool)
        np.maximum.at(scores, spans["column"], spans["score"])
        detected[spans["column"][spans["detected"]]] = True
        return scores[None], detected[None]

    def in_segments(
        self, number: int, segment_s: float, count: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The same for each of the first `count` segments, some at a time."""
        spans = self.spans.get(number, _NO_SPANS)
        every, detected = SegmentGrid(spans, segment_s), SegmentGrid(spans[spans["detected"]], segment_s)
        for first in range(0, count, _SEGMENTS_AT_ONCE):
            shape = min(_SEGMENTS_AT_ONCE, count - first), len(self.species)
            yield every.scores(first, *shape), detected.scores(first, *shape) > -np.inf


PredictionSource = ModelSource | DetectionSource


def read_detections(path: Path, truth: Truth, threshold: float | None) -> DetectionSource:
    """What cannot be read is noted in `truth`. A recording that the file does not name has no detections."""
    if has_store(path):
        with open_results(path) as results:
            return _stored_scores(path, results, truth, threshold)
    timed = truth.events is not None or any(one.start_s or one.end_s for one in truth.recordings)
    found = attach_labels(truth.recordings, path, detections=True, timed=timed)
    if not found.events and (found.strangers or found.problems or path.is_dir()):
        causes = [*found.problems, *found.strangers][:5]
        raise BirdidError(
            "\n".join([f"{path}: has no detections for any of the labelled recordings", *causes])
        )
    truth.problems += found.problems
    truth.left_out += found.left_out
    if found.strangers:
        others = len(found.strangers) - 1
        truth.problems.append(found.strangers[0] + (f", as are {others} more" if others else ""))
    meant = {identify(class_id): species for species, class_id in truth.class_ids.items()}
    events = {
        at: [
            event._replace(species=meant.get(event.species, event.species))
            for event in listed
            if not is_unidentified(event.species)
        ]
        for at, listed in found.events.items()
    }
    species = list(dict.fromkeys(event.species for listed in events.values() for event in listed))
    column = {one: index for index, one in enumerate(species)}
    spans = {at: spans_of(listed, column) for at, listed in events.items()}
    for some in spans.values() if threshold is not None else ():
        some["detected"] = is_detection(some["score"], threshold or 0)
    return DetectionSource(path.name, species, spans, threshold)


def _stored_scores(path: Path, results: Results, truth: Truth, threshold: float | None) -> DetectionSource:
    """All that the store keeps, also under the threshold. People's verdicts play no part."""
    files = _files_of(truth.recordings, results)
    if not files:
        raise BirdidError(f"{path}: holds none of the labelled recordings")
    if lacking := {one.path for at, one in enumerate(truth.recordings) if at not in files}:
        truth.problems.append(f"{path} lacks {counted(len(lacking), 'labelled file')}, where all is missed")
    if results.heads:
        truth.problems.append(
            f"{path} holds learned scores. The labels that they were fitted on flatter them"
        )
    cutoffs, spans = results.cutoffs(Filter(min_confidence=threshold)), dict[int, np.ndarray]()
    for batch in results.batches(
        files=list({one.id: one for one in files.values()}.values()), cutoffs=0 * cutoffs
    ):
        rows = batch.rows
        some = np.empty(len(rows), SPAN)
        some["start_s"], some["end_s"], some["column"] = rows["start_s"], rows["end_s"], rows["species"]
        some["score"] = log_odds(rows["confidence"]) + OUT_OF_RANGE_LOGIT * rows["unexpected"]
        some["detected"] = is_detection(rows["confidence"], cutoffs[rows["species"]]) & ~rows["unexpected"]
        of_each = np.split(some, rows["file"].searchsorted(range(1, len(batch.files))))
        spans |= {file.id: own for file, own in zip(batch.files, of_each, strict=True)}
    by_recording = {at: spans.get(file.id, _NO_SPANS) for at, file in files.items()}
    shown = results.settings.min_confidence if threshold is None else threshold
    return DetectionSource(path.name, results.species, by_recording, shown)


def _files_of(recordings: Sequence[Recording], results: Results) -> dict[int, SurveyFile]:
    """By the recording's index. Of several stored files with its name, the one whose path fits best."""
    index, claims = FileIndex(recordings), defaultdict(list)
    for file in results.all_files:
        found, spare = index.named(file.file, Path())
        for at in found if file.status != "failed" and not index.in_doubt(found) else ():
            claims[at].append((len(spare), results.file_by_id[file.recording_id]))
    files = {}
    for at, claimed in claims.items():
        fewest = min(spare for spare, _ in claimed)
        best = {file.id: file for spare, file in claimed if spare == fewest}
        if len(best) == 1:
            (files[at],) = best.values()
    return files
