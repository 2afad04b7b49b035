"""From one species' verdicts to the threshold that gives a precision.

The chance of being right is a logistic curve in the logit of the score. The precision at a threshold is the
mean of that curve over the survey's own detections from there up, so it does not matter that the verdicts
were sampled evenly across the scores while the detections are not.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from birdid.errors import UsageError
from birdid.logistic import fit_logistic
from birdid.models.logits import log_odds, sigmoid

DEFAULT_PRECISION = 0.9
LEAST_VERDICTS = 20
LEAST_RIGHT = 3
LEAST_ABOVE = 10
"""A threshold needs so many verdicts at or above it, or it would rest on the curve's shape alone."""
ASSURANCE = 0.75
"""The chance that a threshold gives at least its precision. At a half, half would break the promise."""
BOUT_S = 10
INTERVAL = (0.05, 0.95)
STEPS = 1000
"""Thresholds are multiples of one in so many."""

_PRIOR_SPREAD = np.array([3.0, 2.0])  # Of the log-odds at the mean score, and of the slope.
_DRAWS = 1000
_NEAR = 0.1
_ENOUGH = 40
_PLENTY = 150
_MARGIN = 0.05
_PLOTTED_POINTS = 50


class Sample(NamedTuple):
    """One species' detections that were judged either way."""

    scores: np.ndarray
    is_right: np.ndarray
    weights: np.ndarray


class Fit(NamedTuple):
    right: int
    wrong: int
    problem: str = ""
    """Why there is no threshold."""
    enough: bool = False
    """Whether more verdicts would change little."""
    threshold: float | None = None
    threshold_low: float | None = None
    threshold_high: float | None = None
    """Also None where, at that end of the interval, no threshold gives the precision."""
    precision_low: float | None = None
    precision_high: float | None = None
    curves: np.ndarray | None = None
    """An intercept and a slope for each of many equally credible curves."""


def check_precision(precision: float) -> None:
    if not 0 < precision < 1:
        raise UsageError(f"`precision=` is a share between 0 and 1, such as 0.9, and cannot be {precision:g}")


def sample_of(judged: np.ndarray, is_right: np.ndarray) -> Sample:
    """From ROW records. Verdicts on one bout share one vote: they are mostly on the same sound."""
    bouts = judged["file"].astype(int) << 32 | (judged["start_s"] // BOUT_S).astype(int)
    _, bout, sizes = np.unique(bouts, return_inverse=True, return_counts=True)
    return Sample(judged["confidence"], is_right, 1 / sizes[bout])


def step_of(scores: np.ndarray | float) -> np.ndarray:
    return np.floor(np.asarray(scores) * STEPS + 1e-6).astype(int)


def score_counts(scores: np.ndarray) -> np.ndarray:
    """How many scores fall on each step from 0 to 1."""
    return np.bincount(step_of(scores), minlength=STEPS + 1)


def chance_right(curves: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """(curve, score)"""
    return sigmoid(curves[:, :1] + curves[:, 1:] * _logit(scores))


class CurveBand(NamedTuple):
    """The chance of being right across the scores that were judged, for a plot."""

    scores: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def curve_band(curves: np.ndarray, sample: Sample) -> CurveBand:
    scores = np.linspace(sample.scores.min(), sample.scores.max(), _PLOTTED_POINTS)
    chances = chance_right(curves, scores)
    return CurveBand(scores, chances.mean(0), *np.quantile(chances, INTERVAL, axis=0))


def fit_threshold(sample: Sample, counts: np.ndarray, default: float, precision: float) -> Fit:
    """`counts` are the `score_counts` of all the detections."""
    scores = sample.scores
    right, total = int(sample.is_right.sum()), len(scores)
    fit = Fit(right, total - right)
    if total < LEAST_VERDICTS:
        return fit._replace(problem=f"too few verdicts, {total} of {LEAST_VERDICTS}")
    if right < LEAST_RIGHT:
        return fit._replace(problem=f"{fit.wrong} of {total} were wrong", enough=total >= _ENOUGH)

    curves, lowest = _credible_curves(sample), _lowest_step(sample, default)
    precisions = _precisions(curves, counts, lowest)[: step_of(scores.max()) - lowest + 1]
    reached = precisions >= precision
    chosen = _first_assured(precisions, reached, precision)
    if right == total and precision**total <= 1 - ASSURANCE:
        chosen = 0  # Without a wrong verdict, nothing speaks for one score over another.
    fit = fit._replace(curves=curves)
    if np.isinf(chosen):
        is_sure = np.quantile(precisions.max(0), INTERVAL[1]) < precision
        problem = f"no threshold reaches a precision of {precision * 100:g}%"
        return fit._replace(problem=problem, enough=total >= (_ENOUGH if is_sure else _PLENTY))
    if np.count_nonzero(step_of(scores) >= lowest + chosen) < LEAST_ABOVE:
        return fit._replace(problem="too few verdicts on high scores", enough=total >= _PLENTY)

    ends = np.quantile(np.where(reached.any(0), reached.argmax(0), np.inf), INTERVAL, method="nearest")
    low, high = min(ends[0], chosen), max(ends[1], chosen)
    least, most = _interval(precisions[int(chosen)], sample)
    margin = min(1 - precision, _MARGIN)
    return fit._replace(
        enough=total >= _ENOUGH and least >= precision - margin,
        threshold=float(lowest + chosen) / STEPS,
        threshold_low=float(lowest + low) / STEPS,
        threshold_high=float(lowest + high) / STEPS if np.isfinite(high) else None,
        precision_low=least,
        precision_high=most,
    )


def precision_at(
    threshold: float, fit: Fit, sample: Sample, counts: np.ndarray, default: float
) -> tuple[float | None, float | None]:
    """The interval of the precision that any threshold gives, if the sample covers it."""
    if threshold == fit.threshold:
        return fit.precision_low, fit.precision_high
    step = int(step_of(threshold))
    if fit.curves is None or step < _lowest_step(sample, default):
        return None, None
    if np.count_nonzero(step_of(sample.scores) >= step) < LEAST_ABOVE:
        return None, None
    return _interval(_precisions(fit.curves, counts, step)[0], sample)


def _interval(precisions: np.ndarray, sample: Sample) -> tuple[float, float]:
    least, most = np.quantile(precisions.astype(float), INTERVAL).tolist()
    if sample.is_right.all():  # The prior alone would then set the bound, so the exact binomial one caps it.
        least = min(least, INTERVAL[0] ** (1 / len(sample.scores)))
    return round(least, 3), round(most, 3)


def _lowest_step(sample: Sample, default: float) -> int:
    """Nothing is known of scores well under the lowest that was checked."""
    least = sample.scores.min()
    return int(step_of(default if 0 <= least - default <= _NEAR else least))


def _precisions(curves: np.ndarray, counts: np.ndarray, lowest: int) -> np.ndarray:
    """(threshold, curve), for every step from `lowest` up. In place, since each verdict has it done again."""
    downward = np.arange(STEPS, lowest - 1, -1)
    logits, sizes = _logit((downward + 0.5) / STEPS), counts[downward, None].astype(np.float32)
    values = np.column_stack([np.ones(len(logits)), logits]).astype(np.float32) @ (curves.T / 2).astype(
        np.float32
    )
    np.tanh(values, out=values)  # Twice the chance of being right, less 1.
    values *= sizes
    for above, row in pairwise(values):  # Five times as fast as cumsum over the first axis.
        row += above
    values += sizes.cumsum(0)
    values /= 2 * np.maximum(sizes.cumsum(0), 1)
    return values[::-1]


def _first_assured(precisions: np.ndarray, reached: np.ndarray, wanted: float) -> float:
    """The first step whose lower quantile is `wanted` or more. Counting spares most of them the sorting."""
    for step in np.flatnonzero(np.count_nonzero(reached, axis=1) >= ASSURANCE * _DRAWS).tolist():
        if np.quantile(precisions[step], 1 - ASSURANCE) >= wanted:
            return step
    return np.inf


def _credible_curves(sample: Sample) -> np.ndarray:
    """Draws from the posterior. Its weak prior keeps the slope finite where a score separates perfectly."""
    logits = _logit(sample.scores)
    centre = logits.mean()
    # Verdicts with nearly the same score are pooled, which bounds the work however many there are.
    values, group = np.unique((logits - centre).round(2), return_inverse=True)
    trials, successes = (
        np.bincount(group, sample.weights),
        np.bincount(group, sample.weights * sample.is_right),
    )
    design = np.column_stack([np.ones(len(values)), values])

    mode, curvature = fit_logistic(design, successes / trials, _PRIOR_SPREAD**-2, row_weights=trials)

    # With few verdicts the posterior is skewed, so draws from a wider normal are resampled by their weight.
    random = np.random.default_rng(0)
    noise = random.standard_normal((4 * _DRAWS, 2))
    draws = mode + 1.5 * noise @ np.linalg.cholesky(np.linalg.inv(curvature)).T
    odds = draws @ design.T
    log_weights = odds @ successes - np.log(1 + np.exp(odds)) @ trials
    log_weights += ((noise**2).sum(1) - ((draws / _PRIOR_SPREAD) ** 2).sum(1)) / 2
    shares = np.exp(log_weights - log_weights.max()).cumsum()
    level, slope = draws[np.searchsorted(shares, (np.arange(_DRAWS) + 0.5) / _DRAWS * shares[-1])].T
    return np.column_stack([level - slope * centre, slope])


def _logit(scores: np.ndarray) -> np.ndarray:
    return log_odds(np.clip(scores, 0.5 / STEPS, 1 - 0.5 / STEPS))
