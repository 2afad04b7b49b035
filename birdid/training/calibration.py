"""Confidences that mean what they say, and a threshold that noise stays under."""

import math
from collections.abc import Sequence

import numpy as np

from birdid.logistic import fit_logistic
from birdid.models.card import Calibration
from birdid.models.logits import confidence, logsumexp_others
from birdid.training.sampling.training_set import BACKGROUND, FOREGROUND

FALSE_ALARM_SHARE = 0.1
"""Of the held-out recordings of no known species, at most this share may get a detection."""
LOWEST_THRESHOLD = 0.5
_FEWEST_RECORDINGS = 20
_PULL = 2.0


def fit_calibration(
    window_logits: Sequence[np.ndarray], targets: np.ndarray, start: Calibration
) -> Calibration:
    """Logistic regression of "it is the recording's species" on each species' best window.

    It is pulled towards `start`, and stays there if there are too few recordings to go by.
    """
    if (targets == FOREGROUND).any(axis=1).sum() < _FEWEST_RECORDINGS:
        return start
    best = [logits.argmax(axis=0)[None] for logits in window_logits]
    own = np.concatenate([np.take_along_axis(z, at, 0) for z, at in zip(window_logits, best, strict=True)])
    rivals = np.concatenate(
        [np.take_along_axis(logsumexp_others(z), at, 0) for z, at in zip(window_logits, best, strict=True)]
    )
    sure = targets != BACKGROUND
    features = np.stack([own[sure], -rivals[sure], np.ones(sure.sum())], axis=1)
    truth = targets[sure] == FOREGROUND
    origin = np.array([start.scale, start.competition, start.bias])
    scale, competition, bias = fit_logistic(features, truth, _PULL, origin).weights.tolist()
    return Calibration(scale=scale, competition=competition, bias=bias) if scale > 0 else start


def choose_threshold(
    window_logits: Sequence[np.ndarray], targets: np.ndarray, calibration: Calibration, noises: int
) -> float:
    """The last `noises` examples are made-up noise, of which none may pass."""
    highest = np.array([confidence(logits, calibration).max() for logits in window_logits])
    real = len(targets) - noises
    others = highest[:real][~targets[:real].any(axis=1)]
    bounds = [LOWEST_THRESHOLD, *(highest[real:] + 0.01)]
    if len(others):
        bounds.append(np.quantile(others, 1 - FALSE_ALARM_SHARE, method="higher"))
    return min(0.99, math.ceil(100 * max(bounds)) / 100)
