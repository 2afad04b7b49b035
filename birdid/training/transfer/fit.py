"""Fitting a head for each species, and testing it on labels that it was not fitted to.

A head is a ridge regression from a window's features to a shift of its logit: far up where the species was
heard, and down to the level of the background where it was not. The numbers were tuned on NIPS4Bplus.
"""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from birdid.evaluation.metrics import average_precision
from birdid.evidence.features import FeatureSpace
from birdid.models.logits import log_odds
from birdid.store.learned import Effect, Heads, Layer, Readout, Tested
from birdid.taxonomy.species import Species

PRESENT, ABSENT, UNKNOWN = 1.0, -1.0, 0.0
FOLDS = 5
CROSS_VALIDATED = "labels that were held back in turn"
UNHEARD_LOGIT = -7.0
"""Where the model's own is not known, as for a species that it lacks."""

_PRESENT_SHIFT = 12.0
_ABSENT_LOGIT = -7.0
_LIKENESS_SHIFT = 6.0
"""Added in the direction of the mean right window, which steadies a fit to few labels."""
_ROUNDS = 2
_HARDEST = 100
"""In each round, so many of the wrong windows that score highest join the fit."""
_POOLING_TEMPERATURE = 2.0
_NEW_CHANCE_SHIFT = 0.65
"""A new class has no logit to start from. Its head is made as sensitive as false alarms allow."""
_SUPPORT_RANGE = (5.5, 10.0)
_SUPPORT_DEVIATIONS = 9.0
_SUPPORT_OVER_NOISE = 1.0
_CHANCE_MISTAKES = 1


class LabelledWindows(NamedTuple):
    """An example is one or more windows. A species that is present is so in at least one of them."""

    roots: np.ndarray
    """(window, feature): signed square roots of the embeddings."""
    logits: np.ndarray
    """(window, species): the log-odds of the model's own confidence."""
    example: np.ndarray
    """For each window, ascending."""
    truth: np.ndarray
    """(example, species): PRESENT, ABSENT or UNKNOWN. A fraction of the first two is a guess."""
    sources: Sequence[int]
    """For each species, the model's class, or -1 if it lacks one."""
    fold: np.ndarray
    """For each example. Those of one recording, or one recordist, share a fold."""

    def test(self, column: int, logits: np.ndarray, threshold_logit: float) -> Tested:
        """How some logits of the windows do on the examples that are sure for one species."""
        truth = self.truth[:, column]
        best = np.maximum.reduceat(logits, self.example.searchsorted(np.arange(len(truth))))
        sure = abs(truth) == 1
        best, present = best[sure], truth[sure] == PRESENT
        ranking = float(average_precision(best, present)) if present.any() and not present.all() else None
        detected = best >= threshold_logit
        right, found = int(present.sum()), int(detected[present].sum())
        return Tested(right, found, len(present) - right, int(detected.sum()) - found, ranking)


class HeadFitter:
    def __init__(
        self, space: FeatureSpace, windows: LabelledWindows, threshold: float, noise: np.ndarray | None = None
    ) -> None:
        """No head finds its species in the `noise`, which holds roots as `windows` does."""
        self.space, self.windows = space, windows
        self.threshold_logit = float(log_odds(np.array(threshold)))
        self._whitened = space.whitened(windows.roots)
        self._noise = space.whitened(windows.roots[:0] if noise is None else noise)

    def fit(self, column: int, used: np.ndarray | bool = True) -> tuple[Layer, np.ndarray]:
        """One species' head from the `used` examples, and the new logit of every window."""
        truth = (self.windows.truth[:, column] * used)[self.windows.example]
        logits = self.windows.logits[:, column]
        present, absent = np.flatnonzero(truth > 0), np.flatnonzero(truth < 0)
        shift, hardest = np.zeros_like(logits), absent[:0]
        for _ in range(_ROUNDS):
            scores = logits + shift
            hardest = np.union1d(hardest, absent[np.argsort(-scores[absent])[:_HARDEST]])
            pooled, certainty = self._pooled(present, scores[present], truth[present])
            weights = _ridge(
                np.vstack([pooled, self._whitened[hardest]]),
                np.r_[np.full(len(pooled), _PRESENT_SHIFT), np.minimum(_ABSENT_LOGIT - logits[hardest], 0)],
                np.r_[certainty, -truth[hardest]],
            )
            if len(pooled):
                weights += _LIKENESS_SHIFT * np.average(pooled, axis=0, weights=certainty)
            shift = self._whitened @ weights
        if self.windows.sources[column] < 0 and weights.any():
            gain = max(_NEW_CHANCE_SHIFT / self._chance_shift(weights), 1)
            weights, shift = gain * weights, gain * shift
        head = self._head(weights, may_lower=ABSENT in truth, may_raise=PRESENT in truth)
        return head, head.shifted(logits, shift, self.threshold_logit)

    def _pooled(
        self, rows: np.ndarray, scores: np.ndarray, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A label does not say which of its windows hold the species, so those that score best count most."""
        if not len(rows):
            return self._whitened[rows], truth
        _, firsts, owner = np.unique(self.windows.example[rows], return_index=True, return_inverse=True)
        share = np.exp((scores - np.maximum.reduceat(scores, firsts)[owner]) / _POOLING_TEMPERATURE)
        share /= np.add.reduceat(share, firsts)[owner]
        return np.add.reduceat(self._whitened[rows] * share[:, None], firsts), truth[firsts]

    def _chance_shift(self, whitened_weights: np.ndarray) -> float:
        """The standard deviation of the shift that an unrelated sound gets."""
        return float(np.sqrt(np.mean(np.square(self.space.whitening @ whitened_weights))))

    def _head(self, whitened_weights: np.ndarray, may_lower: bool, may_raise: bool) -> Layer:
        support = max(
            np.clip(_SUPPORT_DEVIATIONS * self._chance_shift(whitened_weights), *_SUPPORT_RANGE),
            (self._noise @ whitened_weights).max(initial=0) + _SUPPORT_OVER_NOISE,
        )
        least, most = -np.inf if may_lower else 0, np.inf if may_raise else 0
        return Layer(self.space.whitening @ whitened_weights, *np.array([least, most, support], np.float32))

    def effect(self, column: int, species: Species) -> Effect:
        """By cross-validation."""
        truth, folds = self.windows.truth[:, column], self.windows.fold
        right, wrong, new = truth == PRESENT, truth == ABSENT, self.windows.sources[column] < 0
        effect = Effect(species=species, new=new, right=int(right.sum()), wrong=int(wrong.sum()))
        sure = right | wrong
        if not sure.any() or (new and not right.any()):
            return replace(effect, applied=False, reason="there is no example of it")
        if new and not self.windows.test(column, self.fit(column)[1], self.threshold_logit).found:
            return replace(effect, applied=False, reason="its examples are too like noise or other sounds")
        if len(np.unique(folds[right if new else sure])) < 2:
            return effect
        own = self.windows.logits[:, column]
        held_out = own.copy()
        for fold in np.unique(folds[sure]):
            rows = folds[self.windows.example] == fold
            held_out[rows] = self.fit(column, folds != fold)[1][rows]
        before, after = (
            self.windows.test(column, logits, self.threshold_logit) for logits in (own, held_out)
        )
        harms = not new and _is_worse(before, after)
        return replace(
            effect,
            before=None if new else before,
            after=after,
            applied=not harms,
            reason="it would make more mistakes" if harms else "",
        )

    def heads(self, species: Sequence[Species], readout: Readout, keep_all: bool = False) -> Heads:
        """Of the species that learning does not harm. `keep_all` also keeps the model's others."""
        effects = [self.effect(column, one) for column, one in enumerate(species)]
        kept = [
            column for column, effect in enumerate(effects) if effect.applied or (keep_all and not effect.new)
        ]
        layers = [self.fit(column, effects[column].applied)[0] for column in kept]
        weights = np.array([layer.weights for layer in layers], np.float32).reshape(
            -1, len(self.space.centre)
        )
        limits = np.array([layer[1:] for layer in layers], np.float32).reshape(-1, 3)
        return Heads(
            species=tuple(species[column] for column in kept),
            sources=tuple(self.windows.sources[column] for column in kept),
            centre=self.space.centre,
            layer=Layer(weights.T, *limits.T),
            readout=Readout(readout.weights[:, kept], readout.bias[kept], readout.floor),
            threshold_logit=self.threshold_logit,
            accounts=tuple(effects),
            learned_on=datetime.date.today().isoformat(),
        )


def _ridge(rows: np.ndarray, targets: np.ndarray, certainty: np.ndarray) -> np.ndarray:
    """Solved for the rows or for the features, whichever are fewer."""
    emphasis = np.sqrt(certainty, dtype=np.float32)
    rows, targets = rows * emphasis[:, None], targets.astype(np.float32) * emphasis
    identity = np.eye(min(rows.shape), dtype=np.float32)
    if len(rows) <= rows.shape[1]:
        return np.linalg.solve(rows @ rows.T + identity, targets) @ rows
    return np.linalg.solve(rows.T @ rows + identity, targets @ rows)


def _is_worse(before: Tested, after: Tested) -> bool:
    """More mistakes than chance explains, and no better ranking.

    The ranking alone cannot tell: the windows that were asked about are those that the model scored best,
    or that looked most like the right ones, so it tends to fall even where learning helps.
    """
    added_mistakes = (after.false_alarms - before.false_alarms) + (before.found - after.found)
    return added_mistakes > _CHANCE_MISTAKES and (after.average_precision or 0) <= (
        before.average_precision or 0
    )
