"""Learning a linear layer on embeddings: a correction to a known species' logit, or all of a new one's.

A recording's label does not say which of its windows hold the species. So its windows are pooled, as a
recording's score is, and the pooled logit is pushed up. Every window of every other recording is pushed down.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from birdid.models.logits import sigmoid
from birdid.training.transfer.hearing import Heard, joined

PRESENT, ABSENT, UNSURE = 1, 0, -1

_NEW_LOGIT, _DECOY_LOGIT = -12.0, -8.0
_DECOYS = 512
_NEGATIVES_WEIGHT = 1000
"""Noise and decoys together count as this many recordings: in the field, a species is mostly absent."""
_NEW_SHARE = 0.2
"""A new species' recordings count as at least this share of the others, or a large set would drown them."""
_DECAY, _BIAS_DECAY = 0.01, 0.001
_SKETCH_LOGITS = 20
_STEPS, _STEP_SIZE = 100, 0.3


class Lesson(NamedTuple):
    """logit = the base model's, if `known`, + embedding @ weights + bias"""

    known: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def logits(self, heard: Heard) -> np.ndarray:
        return heard.logits * self.known + heard.embeddings @ self.weights + self.bias


def _decoys(embeddings: np.ndarray, classes: int, seed: int) -> Heard:
    """Real embeddings with their features shuffled stand in for all the sounds that were not given."""
    rng = np.random.default_rng(seed)
    shuffled = rng.permuted(rng.choice(embeddings, _DECOYS), axis=1)
    return Heard(shuffled, np.full((_DECOYS, classes), _DECOY_LOGIT, np.float32))


def _sketch(means: np.ndarray, others: np.ndarray, present: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Weights to start from, by ridge regression on each recording's mean embedding: crude, but steady.

    The higher the base model's logits for a species were `before`, the less of them that species gets.
    """
    rows = np.vstack([means, others])
    rows -= rows.mean(axis=0)
    damping = np.square(rows).sum(axis=1).mean() + 1e-6
    scatter = rows.T @ rows + damping * np.eye(rows.shape[1], dtype=np.float32)
    missed = 1 - (present * sigmoid(before)).sum(axis=0) / present.sum(axis=0).clip(1)
    weights = _SKETCH_LOGITS * np.linalg.solve(scatter, rows[: len(means)].T @ present)
    return (weights * missed).astype(np.float32)


def fit(recordings: Sequence[Heard], truth: np.ndarray, known: np.ndarray, noise: Heard, seed: int) -> Lesson:
    """`truth` is (recording, class), of PRESENT, ABSENT and UNSURE."""
    sizes = np.array([len(one.logits) for one in recordings])
    owner, firsts, real = np.repeat(np.arange(len(sizes)), sizes), sizes.cumsum() - sizes, sizes.sum()
    labelled = joined(recordings)
    features, start = joined([labelled, noise, _decoys(labelled.embeddings, len(known), seed)])
    start[:, ~known] = _NEW_LOGIT
    centre, scale = features.mean(axis=0), np.linalg.norm(labelled.embeddings) / np.float32(real**0.5)
    features -= centre
    features /= scale

    share = (1 / sizes[:, None]).astype(np.float32)
    absent = np.full_like(start, _NEGATIVES_WEIGHT / (len(start) - real))
    absent[:real], present = ((truth == ABSENT) * share)[owner], truth == PRESENT
    least = _NEW_SHARE * ~known * (truth == ABSENT).sum(axis=0) / present.sum(axis=0).clip(1)
    emphasis = (present * least.clip(1)).astype(np.float32)

    means = np.add.reduceat(features[:real], firsts) * share
    sketch = _sketch(means, features[real:], present, np.maximum.reduceat(start[:real], firsts))
    start += features @ sketch

    def slopes(logits: np.ndarray) -> np.ndarray:
        """Of the cross-entropy, by each window's logit."""
        highest = np.maximum.reduceat(logits[:real], firsts)
        odds = np.exp(np.maximum(logits[:real] - highest[owner], -60))
        total = np.add.reduceat(odds, firsts)
        result = absent * sigmoid(logits)
        result[:real] -= odds * (emphasis * sigmoid(-highest - np.log(total * share)) / total)[owner]
        return result

    # Adam on the whole set; the last row is the bias.
    layer, mean, square = np.zeros((3, features.shape[1] + 1, len(known)), np.float32)
    for step in range(1, _STEPS + 1):
        weights, bias = layer[:-1], layer[-1]
        slope = slopes(start + features @ weights + bias)
        gradient = np.vstack([features.T @ slope + _DECAY * weights, slope.sum(axis=0) + _BIAS_DECAY * bias])
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        layer -= _STEP_SIZE * (1 - step / _STEPS) * direction
    weights = (sketch + layer[:-1]) / scale
    return Lesson(known, weights, layer[-1] - centre @ weights + np.float32(_NEW_LOGIT) * ~known)
