"""A network's answers on the held-out examples, and what they say about it."""

import math

import numpy as np
import torch
from msgspec.structs import replace

from birdid.evaluation.metrics import map_fg
from birdid.training.losses import LOSSES
from birdid.training.nets.audio_net import log_mean_exp
from birdid.training.recipe import Recipe
from birdid.training.sampling.training_set import FOREGROUND


def beats_chance(scores: np.ndarray, truth: np.ndarray) -> bool:
    """Whether (example, class) scores rank the true classes higher than they would shuffled labels.

    So a network that has only learned which classes are common does not pass. The margin is two standard
    errors or, with few examples, half of the way to a perfect score.
    """
    reciprocal_ranks = 1 / ((-scores).argsort(axis=1, kind="stable").argsort(axis=1) + 1)
    shares = np.bincount(truth, minlength=scores.shape[1]) / len(truth)
    expected = reciprocal_ranks @ shares
    variance = (np.square(reciprocal_ranks) @ shares - np.square(expected)).mean()
    margin = min(2 * math.sqrt(max(variance, 0) / len(truth)), (1 - expected.mean()) / 2)
    return bool(reciprocal_ranks[np.arange(len(truth)), truth].mean() > expected.mean() + margin + 1e-9)


class Validation:
    """`loss` and `map_fg` are NaN where no recording of a species is held out."""

    def __init__(self, window_logits: list[np.ndarray], targets: np.ndarray, recipe: Recipe) -> None:
        """`window_logits` holds a (window, species) array for each row of `targets`."""
        self.window_logits, self.targets = window_logits, targets
        self._named = named = (targets == FOREGROUND).any(axis=1)
        self.loss = self.map_fg = math.nan
        if named.any():
            pooled = torch.stack([log_mean_exp(torch.from_numpy(part.T)) for part in window_logits])
            self._pooled = pooled.numpy()
            foreground_only = replace(recipe, targets="fg")
            self.loss = LOSSES[recipe.loss](
                pooled[named], torch.tensor(targets[named]), foreground_only
            ).item()
            self.map_fg = map_fg(self._pooled[named], targets[named].argmax(axis=1))

    def is_at_chance(self) -> bool:
        """False also where too little is held out to tell."""
        named, truth = self._named, self.targets.argmax(axis=1)
        if len(set(truth[named])) > 1:
            return not beats_chance(self._pooled[named], truth[named])
        if named.all() or not named.any():
            return False
        # One species alone can only be told from the noise.
        own = self._pooled[:, truth[named][0]]
        return bool(np.median(own[named]) <= np.quantile(own[~named], 0.9))
