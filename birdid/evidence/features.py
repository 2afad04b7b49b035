"""The space in which search and learning compare windows."""

from functools import cached_property

import numpy as np

from birdid.store.learned import LEAST_LENGTH

_DAMPING = 15
"""Whitening is light: it evens out only directions that vary this many times as much as the average one."""
_UNWHITENED_SHARE = 0.4
_DECOY_SHARE = 0.25
"""These two keep a sound that fills the survey, such as a chorus of frogs, from becoming its background."""
_FEWEST_DECOYS = 128


def decoys(roots: np.ndarray, count: int) -> np.ndarray:
    """Real embeddings with their numbers shuffled. They stand in for all the sounds that are not there."""
    rng = np.random.default_rng(0)
    return rng.permuted(rng.choice(roots, count), axis=1)


class FeatureSpace:
    """Signed square roots of embeddings, centred on the background and at unit length.

    What varies most in the background, such as wind or the hiss of a site, counts least in a comparison.
    """

    def __init__(self, background: np.ndarray) -> None:
        """`background` holds the square roots of some windows' embeddings."""
        count = max(round(_DECOY_SHARE * len(background)), _FEWEST_DECOYS)
        background = np.vstack([background, decoys(background, count)])
        self.centre = background.mean(axis=0)
        features, identity = self.features(background), np.eye(len(self.centre), dtype=np.float32)
        scatter = features.T @ features / len(features)
        inverse = np.linalg.inv(scatter + _DAMPING / len(identity) * identity)
        self.metric = inverse / (np.vdot(inverse, scatter) or 1)
        """a @ metric @ b is the likeness of two windows' features in a search."""

    @cached_property
    def whitening(self) -> np.ndarray:
        """For learning. Features times this have a length of about 1, and are compared by dot products."""
        identity = np.eye(len(self.centre), dtype=np.float32)
        return np.linalg.cholesky((1 - _UNWHITENED_SHARE) * self.metric + _UNWHITENED_SHARE * identity)

    def unit(self, features: np.ndarray) -> np.ndarray:
        """Scaled so that the likeness of each to itself is 1."""
        return features / np.sqrt(np.vecdot(features @ self.metric, features)).clip(LEAST_LENGTH)[..., None]

    def features(self, roots: np.ndarray) -> np.ndarray:
        centred = roots - self.centre
        return centred / np.linalg.norm(centred, axis=-1, keepdims=True).clip(LEAST_LENGTH)

    def whitened(self, roots: np.ndarray) -> np.ndarray:
        return self.features(roots) @ self.whitening
