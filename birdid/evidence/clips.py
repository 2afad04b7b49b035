"""The sound of a detection, and whether people can be heard in it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from birdid.errors import AudioError, BirdidError
from birdid.evidence.rows import Detection
from birdid.evidence.rule import Evidence
from birdid.inference.channels import read_scored
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.models import catalog
from birdid.models.model import Model
from birdid.store.reader import Results
from birdid.store.records import SurveyFile
from birdid.taxonomy.species import Species

SPEECH_CONFIDENCE = 0.1
"""Lower than for a detection: withholding a clip costs little, and publishing a conversation a lot."""
_SPEECH_LOGIT = -1.0
"""For `SPEECH_MODEL`. Its confidence would not do, since a loud bird lowers that of every other class."""


class Clip(NamedTuple):
    file: SurveyFile
    start_s: float
    """Of the first sample, in the recording."""
    samples: np.ndarray
    """Mono float32."""
    sample_rate: int

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / self.sample_rate

    def overlaps(self, start_s: float, end_s: float) -> bool:
        """Times are stored to the millisecond, and a window that only touches the clip is not in it."""
        return min(end_s, self.end_s) - max(start_s, self.start_s) > 0.001


def read_clip(
    results: Results, detection: Detection, pad_s: float = 0, sample_rate: int | None = None
) -> Clip:
    """The signal that was scored. Raises AudioError if the audio is gone or changed."""
    path, channel = results.audio_path(detection.file), results.settings.channel
    start_s = max(detection.start_s - pad_s, 0)
    samples, rate = read_scored(path, channel, sample_rate, start_s, detection.end_s + pad_s)
    if not len(samples):
        raise AudioError(path, f"nothing can be read at {start_s:g} s")
    return Clip(detection.file, start_s, samples, rate)


class SpeechScreen:
    """Heeds the stored scores of voice classes, verdicts that name speech, and the bundled model.

    The bundled model always runs, because BirdNET's voice class misses most speech under birdsong.
    It fails closed: with no model that knows voices, making one raises BirdidError. Threads may share one.
    """

    def __init__(self, evidence: Evidence) -> None:
        results = self._results = evidence.results
        names = [results.card.name] if _voice_classes(results.species) else []
        self._model = None
        try:
            self._model = _bundled_model(results.card.name)
            names.append(self._model.card.name)
        except BirdidError:
            if not names:
                raise
        self.model_name = " and ".join(dict.fromkeys(names))
        self._reviewed: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for label in evidence.labels():  # One reviewer is enough, whatever the others say.
            if label.heard and label.heard.kind == "human":
                self._reviewed[results.file_by_id[label.recording_id].id].append((label.start_s, label.end_s))

    def holds_speech(self, clip: Clip) -> bool:
        if any(clip.overlaps(*span) for span in self._reviewed.get(clip.file.id, ())):
            return True
        if any(
            confidence >= SPEECH_CONFIDENCE and clip.overlaps(start_s, end_s)
            for start_s, end_s, confidence in self._results.voices(clip.file)
        ):
            return True
        return self._model is not None and hears_speech(self._model, clip.samples, clip.sample_rate)


def hears_speech(model: Model, samples: np.ndarray, sample_rate: int) -> bool:
    windows = Scorer(model, ScoreOptions(overlap_s=model.card.window_s / 2)).score(samples, sample_rate)
    return bool((windows.logits[:, _voice_classes(model.card.species)] >= _SPEECH_LOGIT).any())


def _voice_classes(species: tuple[Species, ...]) -> list[int]:
    return [index for index, one in enumerate(species) if one.kind == "human"]


def _bundled_model(results_model: str) -> Model:
    problem = f"clips cannot be screened for human speech: {results_model} has no class for voices, and"
    try:
        model = catalog.load(catalog.SPEECH_MODEL)
    except BirdidError as error:
        raise BirdidError(f"{problem} the bundled model does not open ({error})") from None
    if not _voice_classes(model.card.species):
        raise BirdidError(f"{problem} neither has the bundled model")
    return model
