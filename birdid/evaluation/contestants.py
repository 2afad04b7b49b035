"""What can be scored: a model, or the detections that another tool has written."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from birdid.datasets.annotations import Event
from birdid.datasets.recording import Recording
from birdid.datasets.timed import attach_labels
from birdid.errors import BirdidError
from birdid.evaluation.truth import Truth
from birdid.models.model import Model
from birdid.models.prior import Prior, boosted, is_expected
from birdid.taxonomy.names import identify, is_unidentified
from birdid.taxonomy.species import Species


@dataclass
class ModelContestant:
    name: str
    model: Model
    threshold: float | None
    """None for a model of place and date alone, which detects nothing."""
    uses_metadata: bool

    @property
    def species(self) -> Sequence[Species]:
        return self.model.card.species

    def prior(self, recording: Recording) -> Prior | None:
        return (
            self.model.prior([recording.metadata]) if self.uses_metadata and self.model.card.place else None
        )

    def detected(self, confidence: np.ndarray, prior: Prior | None) -> np.ndarray:
        """What `predict` would put in detections.csv."""
        if prior is None:
            return confidence >= self.threshold
        confidence = boosted(confidence, prior.boost)
        return (confidence >= self.threshold) & is_expected(confidence, prior.range_score)


@dataclass
class TableContestant:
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
        return (scores > -np.inf) & (self.threshold is None or scores >= np.float32(self.threshold))


Contestant = ModelContestant | TableContestant


def read_detections(path: Path, truth: Truth, threshold: float | None) -> TableContestant:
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
    return TableContestant(path.name, species, events, threshold)
