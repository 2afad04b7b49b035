"""The confidences and the threshold of a blend, from its members' logits."""

from collections.abc import Sequence

import msgspec
import numpy as np

from birdid.datasets.recording import Recording
from birdid.evaluation.items import LabelSpace
from birdid.inference.scorer import Scorer
from birdid.models.card import Calibration, Card
from birdid.models.logits import SILENCE_LOGIT, blend
from birdid.parallel import in_order
from birdid.taxonomy.ebird import taxonomy
from birdid.training.calibration import choose_threshold, fit_calibration
from birdid.training.ensemble.members import Members
from birdid.training.sampling.noise import SOUNDS, insects, log_uniform, unit_level
from birdid.training.sampling.training_set import BACKGROUND, FOREGROUND

_NOISE_RATE = 32_000
_NOISES = SOUNDS * 4


def _score_noises(members: Members, seed: int) -> list[np.ndarray]:
    rng, size = np.random.default_rng(seed), round(members.window_s * _NOISE_RATE)
    sounds = [log_uniform(rng, 0.001, 0.2) * unit_level(make(rng, size, _NOISE_RATE)) for make in _NOISES]

    scorers = [Scorer(model) for model in members.audio_models()]

    def score(sound: np.ndarray) -> np.ndarray:
        return np.array([scorer.score(sound, _NOISE_RATE).logits[:1] for scorer in scorers], np.float16)

    return list(in_order(score, sounds))


def _targets(recordings: Sequence[Recording], space: LabelSpace) -> np.ndarray:
    """As in training: a row for each recording, and then an empty one for each noise."""
    targets = np.zeros((len(recordings) + len(_NOISES), len(space.species)))
    for row, recording in enumerate(recordings):
        true, foreground = space.truth(recording)
        targets[row, true] = BACKGROUND
        if foreground >= 0:
            targets[row, foreground] = FOREGROUND
    return targets[:, : space.known]


def calibrated(
    card: Card,
    members: Members,
    weights: np.ndarray,
    space: LabelSpace,
    scored: Sequence[tuple[Recording, np.ndarray]],
    seed: int,
) -> Card:
    """Averaging draws logits together, so the members' own calibrations and thresholds are only a start."""
    chosen = np.flatnonzero(weights[: members.audio])
    on_common_list = [msgspec.structs.replace(member, classes=None) for member in card.audio]
    knows, wildlife = members.knows()[chosen, None], space.allowed
    logits = [
        blend(on_common_list, list(np.where(knows, windows[chosen].astype(np.float32), np.nan)), space.known)
        for windows in (*(windows for _, windows in scored), *_score_noises(members, seed))
    ]
    targets = _targets([recording for recording, _ in scored], space)
    cards = [members.models[members.candidates[at].model].card for at in chosen]
    own = [(*msgspec.structs.astuple(one.calibration), one.min_confidence) for one in cards]
    scale, competition, bias, threshold = np.average(own, axis=0, weights=weights[chosen]).tolist()
    start = Calibration(scale=scale, competition=competition, bias=bias)
    # Voices and engines are not labelled, and a cricket heard in made-up insects is no false alarm.
    is_bird = np.array([bool(taxonomy().named(one.scientific_name)) for one in card.species])
    counts = np.array(
        [wildlife] * len(scored) + [is_bird if make is insects else wildlife for make in _NOISES]
    )
    calibration = fit_calibration(logits, np.where(counts, targets, BACKGROUND), start)
    counted = [np.where(columns, part, SILENCE_LOGIT) for columns, part in zip(counts, logits, strict=True)]
    fitted = choose_threshold(counted, targets, calibration, len(_NOISES))
    # Without recordings of other sounds, the members' thresholds are all that speaks of those.
    has_others = not targets[: len(scored)].any(axis=1).all()
    threshold = fitted if has_others else max(fitted, round(threshold, 2))
    return msgspec.structs.replace(card, calibration=calibration, min_confidence=threshold)
