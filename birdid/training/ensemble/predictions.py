"""Running every candidate of an ensemble once."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from birdid.datasets.recording import Recording
from birdid.errors import AudioError, BirdidError
from birdid.evaluation.evaluator import damage_of, segment_of
from birdid.evaluation.items import LabelSpace
from birdid.evaluation.truth import Truth
from birdid.inference.runner import Runner, ScoredSegment
from birdid.progress import Progress
from birdid.training.ensemble.members import Members
from birdid.training.ensemble.weight_search import Predictions

_CALIBRATED = 400
"""About so many recordings keep the logits of their windows."""
_MOST_WINDOWS = 60


class _CandidateLogits(NamedTuple):
    recording: np.ndarray
    """(audio candidate, species)"""
    windows: np.ndarray
    """(audio candidate, window, species)"""
    problems: list[str]


def _score_all(
    members: Members, recordings: Sequence[Recording], progress: Progress
) -> Iterator[_CandidateLogits | AudioError | None]:
    def reduce(scored: ScoredSegment) -> _CandidateLogits:
        most_windows = scored.segment.about
        kept = [np.empty((0, len(members.species)), np.float16)] * members.audio
        for windows in scored:
            at = windows.model
            kept[at] = np.concatenate([kept[at], windows.logits], dtype=np.float16)[:most_windows]
        whole = [scored.recording_logits(at) for at in range(members.audio)]
        return _CandidateLogits(np.array(whole), np.array(kept), damage_of(scored))

    if not members.audio:
        yield from [None] * len(recordings)
        return
    every = math.ceil(len(recordings) / _CALIBRATED)
    segments = [segment_of(one, 0 if at % every else _MOST_WINDOWS) for at, one in enumerate(recordings)]
    with Runner(members.audio_models()) as runner:
        yield from runner.map(reduce, segments, progress)


def predict_once(
    members: Members, truth: Truth, space: LabelSpace, progress: Progress
) -> tuple[Predictions, list[Recording], list[tuple[Recording, np.ndarray]]]:
    """The predictions, the recordings of a species that they are of, and some recordings' window logits."""
    known, audio = space.known, members.audio
    knows = np.pad(members.knows(), ((0, 0), (0, len(space.species) - known)))
    logits = np.zeros((len(knows), len(truth.recordings), len(space.species)), np.float32)
    used, windows = list[Recording](), []
    for recording, scored in zip(
        truth.recordings, _score_all(members, truth.recordings, progress), strict=True
    ):
        if isinstance(scored, AudioError):
            truth.leave_out(scored)
            continue
        truth.problems += scored.problems if scored else []
        if scored and scored.windows.size:
            windows.append((recording, scored.windows))
        if recording.species in space.column:
            if scored:
                logits[:audio, len(used), :known] = scored.recording * knows[:audio, :known]
            used.append(recording)
    if not any(one.species and space.column[one.species] < known for one in used):
        raise BirdidError(
            "\n".join(["no recording of the models' species could be used", *truth.problems[:5]])
        )
    logits = np.ascontiguousarray(logits[:, : len(used)])
    for at in range(audio, len(knows)):
        logits[at, :, :known] = members.candidates[at].alone.prior([one.metadata for one in used]).logits
    true, foreground = map(np.array, zip(*map(space.truth, used), strict=True))
    ranked = np.pad(space.allowed, (0, len(space.species) - known))
    return Predictions(logits, audio, knows, ranked, true, foreground), used, windows
