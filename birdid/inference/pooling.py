"""Pooling over time piece by piece, in constant memory, to the same result as pooling all at once."""

import numpy as np

from birdid.models.logits import NOTHING, log_sum_exp


class LogMeanExp:
    def __init__(self) -> None:
        self._total: np.ndarray | float = -np.inf
        self._steps = 0

    def add(self, logits: np.ndarray) -> None:
        """Take (step, class) logits."""
        self._total = np.logaddexp(self._total, log_sum_exp(logits.astype(np.float64), 0))
        self._steps += len(logits)

    def result(self) -> np.ndarray:
        return np.asarray(self._total - np.log(self._steps) if self._steps else NOTHING, np.float32)


class Attention:
    def __init__(self, heads: int) -> None:
        self._heads = heads
        self._mass = np.full(heads, -np.inf)
        self._means = np.zeros((heads, 1))

    def add(self, outputs: np.ndarray) -> None:
        """Take (step, class + head) outputs."""
        logits, scores = np.split(outputs.astype(np.float64), [-self._heads], axis=1)
        mass = np.logaddexp(self._mass, log_sum_exp(scores, 0))
        self._means = self._means * np.exp(self._mass - mass)[:, None] + np.exp(scores - mass).T @ logits
        self._mass = mass

    def result(self) -> np.ndarray:
        return self._means.mean(axis=0).astype(np.float32)
