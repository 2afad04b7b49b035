"""Arithmetic on logits that stays finite."""

import math
from collections.abc import Sequence

import numpy as np

from birdid.models.card import Calibration, Member

DECIMALS = 4
"""Of a confidence in the tables."""
SILENCE_LOGIT = -30.0
"""The logit of a class in a silent window."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(logits, -60, 60)))


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.log(
        np.maximum(probabilities, np.exp(SILENCE_LOGIT)) / np.maximum(1 - probabilities, 1e-7)
    ).astype(probabilities.dtype)


def log_sum_exp(logits: np.ndarray, axis: int) -> np.ndarray:
    largest = logits.max(axis, keepdims=True)
    return np.log(np.exp(logits - largest).sum(axis)) + largest.squeeze(axis)


def log_mean_exp(logits: np.ndarray, axis: int, temperature: float = 1.0) -> np.ndarray:
    """A mean that leans to the highest logit or, at a negative temperature, to the lowest."""
    count = logits.shape[axis]
    if count == 1:
        return logits.squeeze(axis)
    return temperature * (log_sum_exp(logits / temperature, axis) - math.log(count))


def logsumexp_others(logits: np.ndarray) -> np.ndarray:
    """For each class, log(1 + the sum of exp(logit) over the other classes)."""
    odds = np.exp(np.minimum(logits, 30), dtype=np.float64)
    return np.log1p(np.maximum(odds.sum(-1, keepdims=True) - odds, 0)).astype(logits.dtype)


def confidence(logits: np.ndarray, calibration: Calibration) -> np.ndarray:
    odds = calibration.scale * logits + calibration.bias
    if calibration.competition:
        odds -= calibration.competition * logsumexp_others(logits)
    return sigmoid(odds)


def is_detection(confidence: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    """The one rule for a detection: its confidence, as the tables print it, reaches the threshold."""
    return np.round(np.asarray(confidence, float), DECIMALS) >= threshold


def spread(member: Member, values: np.ndarray, classes: int, fill: float) -> np.ndarray:
    """A member's outputs in the order of the card's species, with `fill` for those that it lacks."""
    if member.classes is None:
        return values
    positions = np.asarray(member.classes)
    result = np.full((*values.shape[:-1], classes), fill, values.dtype)
    result[..., positions[positions >= 0]] = values[..., positions >= 0]
    return result


def blend(members: Sequence[Member], logits: Sequence[np.ndarray], classes: int) -> np.ndarray:
    """For each species, the weighted mean of the logits of the members that know it."""
    if len(members) == 1:
        return spread(members[0], logits[0], classes, SILENCE_LOGIT)
    stacked = np.stack([spread(m, part, classes, np.nan) for m, part in zip(members, logits, strict=True)])
    weights = np.array([member.weight for member in members], np.float32)
    total = np.tensordot(weights, np.nan_to_num(stacked), 1)
    share = np.tensordot(weights, ~np.isnan(stacked), 1)
    return np.divide(total, share, out=np.full_like(total, SILENCE_LOGIT), where=share > 0)
