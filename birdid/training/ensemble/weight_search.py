"""Choosing an ensemble's weights from predictions that were computed once (Schlüter 2018, section 4)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import EllipsisType

import numpy as np

from birdid.evaluation.metrics import average_precision, foreground_ranks, mean_defined

SHORTLIST = 192
"""A search ranks only so many species for each recording. All figures that are reported rank them all."""
_FAVOURITES = 3
_TOKEN_WEIGHT = 1e-3


@dataclass(frozen=True)
class Predictions:
    logits: np.ndarray
    """(candidate, recording, column), and 0 where a candidate lacks the species. Audio comes first."""
    audio: int
    knows: np.ndarray
    """(candidate, species)"""
    ranked: np.ndarray
    """Which species take part in a ranking."""
    truth: np.ndarray
    """(recording, column)"""
    foreground: np.ndarray
    species: np.ndarray | EllipsisType = ...
    """In a shortlist, the species of each (recording, column)."""

    def scores(self, weights: np.ndarray) -> np.ndarray:
        """As in the model file: the weighted mean of the audio that knows a species, plus the places."""
        weights, audio = weights.astype(np.float32), self.audio
        leading = audio if weights[:audio].any() else len(weights)
        share = weights[:leading] @ self.knows[:leading]
        scores = np.tensordot(weights[:leading], self.logits[:leading], 1)
        if leading == audio:
            scores /= np.maximum(share, 1e-30)[self.species]
            scores += np.tensordot(weights[audio:], self.logits[audio:], 1)
        return scores + np.where(self.ranked & (share > 0), 0, -np.inf).astype(np.float32)[self.species]

    def measures(self, weights: np.ndarray) -> np.ndarray:
        """(2, recording): each one's part of MAP-fg and of MAP-bg."""
        scores = self.scores(weights)
        return np.stack(
            [1 / foreground_ranks(scores, self.foreground), average_precision(scores, self.truth)]
        )

    def settled(self, weights: np.ndarray) -> np.ndarray:
        """Scaled so that the audio sums to 1. The only network that knows a species keeps a token weight."""
        leading = self.audio or len(weights)
        settled = np.maximum(weights, 0.0)
        if not settled[:leading].any():
            settled[weights[:leading].argmax()] = 1
        knows = self.knows[:leading]
        while (gains := (knows & ~knows[settled[:leading] > 0].any(axis=0)).sum(axis=1)).any():
            settled[gains.argmax()] = _TOKEN_WEIGHT * settled[:leading].sum()
        return settled / settled[:leading].sum()

    def shortlist(self, rows: np.ndarray) -> "Predictions":
        """For each of `rows`: its true species, every candidate's favourites, and the likeliest others."""
        priority = self.scores(self.settled(np.ones(len(self.logits))))[rows]
        at, count = np.arange(len(rows))[:, None], min(SHORTLIST, self.truth.shape[1])
        for logits, knows in zip(self.logits, self.knows, strict=True):
            own = np.where(knows & self.ranked, -logits[rows], np.inf)
            priority[at, np.argpartition(own, min(_FAVOURITES, count - 1), axis=1)[:, :_FAVOURITES]] = 1e30
        priority[self.truth[rows]] = np.inf
        species = np.argpartition(-priority, count - 1, axis=1)[:, :count]
        return replace(
            self,
            logits=np.stack([logits[rows[:, None], species] for logits in self.logits]),
            truth=self.truth[rows[:, None], species],
            foreground=(species == self.foreground[rows, None]).argmax(axis=1),
            species=species,
        )


def search(
    predictions: Predictions,
    rows: np.ndarray,
    start: np.ndarray,
    trials: int,
    seed: int,
    tick: Callable[[], None],
) -> np.ndarray:
    """The weights with the best mean of MAP-fg and MAP-bg on `rows`; `start` unless a trial beats it.

    A weight is drawn from -1 to 1 and cut off at 0: as in the paper, a network is left out half of the
    time, but with half as many parameters. One that says nothing about these rows keeps its start.
    """
    from hyperopt import fmin, hp, tpe

    few = predictions.shortlist(rows)
    is_silent = ~few.logits.any(axis=(1, 2))
    best = few.settled(start)
    kept, best_score = best.copy(), mean_defined(few.measures(best))

    def loss(drawn: tuple[float, ...]) -> float:
        nonlocal best, best_score
        weights = np.where(is_silent, kept, few.settled(np.array(drawn)))
        score = mean_defined(few.measures(weights))
        if score > best_score:
            best, best_score = weights, score
        tick()
        return -score

    space = [hp.uniform(f"weight {index}", -1, 1) for index in range(len(start))]
    fmin(loss, space, tpe.suggest, trials, rstate=np.random.default_rng(seed), verbose=False)
    return best


def cross_validated(
    predictions: Predictions,
    fold_of: np.ndarray,
    start: np.ndarray,
    trials: int,
    seed: int,
    tick: Callable[[], None],
) -> np.ndarray:
    """`Predictions.measures`, each recording's from weights that were searched without its fold."""
    measures = np.empty((2, len(fold_of)))
    for fold in np.unique(fold_of):
        held = fold_of == fold
        weights = search(predictions, np.flatnonzero(~held), start, trials, seed, tick)
        measures[:, held] = predictions.measures(weights)[:, held]
    return measures
