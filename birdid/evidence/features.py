"""The space in which search and learning compare windows."""

import numpy as np

from birdid.store.learned import LEAST_LENGTH

_DAMPING = 15
"""Whitening is light: it evens out only directions that vary this many times as much as the average one."""
_CENTRE_PRIOR = 4
"""As if this many windows lay at zero, so that the few windows of a tiny survey do not cancel out."""


class FeatureSpace:
    """Signed square roots of embeddings, centred on the background and at unit length.

    What varies most in the background, such as wind or the hiss of a site, counts least in a comparison.
    """

    def __init__(self, background: np.ndarray) -> None:
        """`background` holds the square roots of some windows' embeddings."""
        self.centre = (background.sum(axis=0) / (len(background) + _CENTRE_PRIOR)).astype(np.float32)
        features = self.features(background)
        size = len(self.centre)
        scatter = features.T @ features / len(features)
        damped = scatter + np.float32(_DAMPING / size) * np.eye(size, dtype=np.float32)
        whitening = np.linalg.inv(np.linalg.cholesky(damped)).T
        self.whitening = whitening / np.sqrt(np.vdot(whitening, scatter @ whitening))
        """Features times this have a length of about 1, and their dot product is their likeness."""

    def features(self, roots: np.ndarray) -> np.ndarray:
        centred = roots - self.centre
        return centred / np.linalg.norm(centred, axis=-1, keepdims=True).clip(LEAST_LENGTH)

    def whitened(self, roots: np.ndarray) -> np.ndarray:
        return self.features(roots) @ self.whitening
