"""Logistic regression on a few features, with a Gaussian prior."""

from typing import NamedTuple

import numpy as np

_MOST_STEPS = 50
_MOST_HALVINGS = 20
_CLOSE_ENOUGH = 1e-12


class LogisticFit(NamedTuple):
    weights: np.ndarray
    """The most probable ones."""
    curvature: np.ndarray
    """Of the cost there. Its inverse approximates the covariance of the weights."""


def fit_logistic(
    features: np.ndarray,
    targets: np.ndarray,
    penalty: float | np.ndarray,
    origin: np.ndarray | None = None,
    row_weights: float | np.ndarray = 1.0,
) -> LogisticFit:
    """`targets` lie from 0 to 1. `penalty`, the prior's inverse variance, pulls the weights to `origin`."""
    centre = np.zeros(features.shape[1]) if origin is None else origin
    penalties = np.broadcast_to(penalty, centre.shape)

    def cost(weights: np.ndarray) -> float:
        odds = features @ weights
        misfit = row_weights * (np.logaddexp(0, odds) - targets * odds)
        return misfit.sum() + penalties @ np.square(weights - centre) / 2

    weights = centre
    for _ in range(_MOST_STEPS):  # Newton's method, with the step halved while it overshoots
        chances = (1 + np.tanh(features @ weights / 2)) / 2
        slope = features.T @ (row_weights * (chances - targets)) + penalties * (weights - centre)
        curvature = (features.T * (row_weights * chances * (1 - chances))) @ features + np.diag(penalties)
        step = np.linalg.solve(curvature, slope)
        if slope @ step < _CLOSE_ENOUGH:
            break
        now, shorter = cost(weights), (weights - step / 2**k for k in range(_MOST_HALVINGS))
        better = next((candidate for candidate in shorter if cost(candidate) < now), None)
        if better is None:
            break
        weights = better
    return LogisticFit(weights, curvature)
