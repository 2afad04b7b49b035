"""Running every candidate of an ensemble once."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from birdid.datasets.recording import Recording
from birdid.errors import AudioError, BirdidError
from birdid.evaluation.listening import Audience
from birdid.evaluation.marking import Sheet
from birdid.evaluation.truth import Truth
from birdid.inference.scorer import Windows
from birdid.parallel import attempts
from birdid.progress import Progress
from birdid.training.ensemble.members import Members
from birdid.training.ensemble.search import Predictions

_CALIBRATED = 400
"""About so many recordings keep the logits of their windows."""
_MOST_WINDOWS = 60


class Heard(NamedTuple):
    recording: np.ndarray
    """(audio candidate, species)"""
    windows: np.ndarray
    """(audio candidate, window, species)"""
    problems: list[str]


def hear_with_all(
    members: Members, listen: Callable[[Audience], Iterable[tuple[int, Windows]]], most_windows: int
) -> Heard:
    audience = Audience([one.alone for one in members.candidates[: members.audio]])
    kept = [np.empty((0, len(members.species)), np.float16) for _ in range(members.audio)]
    for at, windows in listen(audience):
        kept[at] = np.concatenate([kept[at], windows.logits], dtype=np.float16)[:most_windows]
    return Heard(np.array(audience.recording_logits()), np.array(kept), audience.problems)


def predict_once(
    members: Members, truth: Truth, sheet: Sheet, progress: Progress
) -> tuple[Predictions, list[Recording], list[tuple[Recording, np.ndarray]]]:
    """The predictions, the recordings of a species that they are of, and some recordings' window logits."""
    every = math.ceil(len(truth.recordings) / _CALIBRATED)

    def hear(number: int) -> Heard | None:
        if not members.audio:
            return None
        recording, most_windows = truth.recordings[number], 0 if number % every else _MOST_WINDOWS
        return hear_with_all(members, lambda audience: audience.listen_to(recording), most_windows)

    known, audio, count = sheet.known, members.audio, len(truth.recordings)
    knows = np.pad(members.knows(), ((0, 0), (0, len(sheet.species) - known)))
    logits = np.zeros((len(knows), count, len(sheet.species)), np.float32)
    scored, windows = list[Recording](), []
    for number, heard in enumerate(attempts(hear, range(count))):
        progress(number + 1, count)
        recording = truth.recordings[number]
        if isinstance(heard, AudioError):
            truth.leave_out(heard)
            continue
        truth.problems += heard.problems if heard else []
        if heard and heard.windows.size:
            windows.append((recording, heard.windows))
        if recording.species in sheet.column:
            if heard:
                logits[:audio, len(scored), :known] = heard.recording * knows[:audio, :known]
            scored.append(recording)
    if not any(one.species and sheet.column[one.species] < known for one in scored):
        raise BirdidError(
            "\n".join(["no recording of the models' species could be used", *truth.problems[:5]])
        )
    logits = np.ascontiguousarray(logits[:, : len(scored)])
    for at in range(audio, len(knows)):
        logits[at, :, :known] = members.candidates[at].alone.prior([one.metadata for one in scored]).logits
    true, foreground = map(np.array, zip(*map(sheet.truth, scored), strict=True))
    ranked = np.pad(sheet.allowed, (0, len(sheet.species) - known))
    return Predictions(logits, audio, knows, ranked, true, foreground), scored, windows
