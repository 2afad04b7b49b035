"""What can be scored: a model, or the detections that another tool has written."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from birdid.datasets.annotations import Event
from birdid.datasets.recording import Recording
from birdid.datasets.timed import attach_labels
from birdid.errors import BirdidError
from birdid.evaluation.truth import Truth
from birdid.models.logits import is_detection
from birdid.models.model import Model
from birdid.models.prior import Prior, boosted, is_expected
from birdid.tables.time_and_place import Metadata
from birdid.taxonomy.names import identify, is_unidentified
from birdid.taxonomy.species import Species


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

    def recording_scores(self, number: int, recording: Recording) -> np.ndarray:
        """What place and date add to a recording's logits."""
        prior = self.prior(recording, np.zeros(1))
        return prior.logits if prior else np.zeros((1, len(self.species)), np.float32)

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
class TableSource:
    """The detections that a tool has written."""

    name: str
    species: list[Species]
    events: dict[int, list[Event]]
    """By the index of their recording."""
    threshold: float | None
    """None counts every row as a detection."""

    def __post_init__(self) -> None:
        self.column = {one: index for index, one in enumerate(self.species)}

    def detected(self, scores: np.ndarray) -> np.ndarray:
        return scores > -np.inf if self.threshold is None else is_detection(scores, self.threshold)

    def recording_scores(self, number: int, recording: Recording) -> np.ndarray:
        """Each species' highest confidence in the recording, or in its labelled segment."""
        scores = np.full((1, len(self.species)), -np.inf, np.float32)
        start_s, end_s = recording.start_s, recording.end_s or np.inf
        for event in self.events.get(number, []):
            if event.start_s < end_s and (event.end_s > start_s or not start_s):
                column = self.column[event.species]
                scores[0, column] = max(scores[0, column], event.confidence)
        return scores


PredictionSource = ModelSource | TableSource


def read_detections(path: Path, truth: Truth, threshold: float | None) -> TableSource:
    """What cannot be read is noted in `truth`. A recording that the file does not name has no detections."""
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
    return TableSource(path.name, species, events, threshold)
