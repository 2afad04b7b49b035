"""From logits and targets to a loss. Where there is a "none of these" class, its logit is fixed at 0."""

import torch
from torch import Tensor
from torch.nn import functional

from birdid.training.recipe import Recipe
from birdid.training.sampling.training_set import FOREGROUND


def _with_none(logits: Tensor) -> Tensor:
    return functional.pad(logits, (0, 1))


def log_probabilities(logits: Tensor, recipe: Recipe) -> Tensor:
    return (_with_none(logits) if recipe.none_share else logits).log_softmax(dim=1)


def softmax_loss(logits: Tensor, targets: Tensor, recipe: Recipe) -> Tensor:
    """Cross-entropy against weights that need not sum to 1 (Schlüter 2018, equations 6 to 8)."""
    weights = targets if recipe.targets == "fg-bg" else (targets == FOREGROUND).float()
    if recipe.none_share:
        weights = torch.cat([weights, (targets != FOREGROUND).all(dim=1, keepdim=True)], dim=1)
    return -(weights * log_probabilities(logits, recipe)).sum(dim=1).mean()


def detection_loss(logits: Tensor, targets: Tensor, recipe: Recipe) -> Tensor:
    """Each species present must beat 0 and all that are absent; 0 must beat all that are absent.

    This learns as fast as a softmax, yet lets two birds, or none, be heard. A background species may or
    may not sound in a given excerpt, so it counts as neither.
    """
    rivals = _with_none(logits.masked_fill(targets > 0, -1e4)).logsumexp(dim=1, keepdim=True)
    present = targets == FOREGROUND
    misses = (functional.softplus(rivals - logits) * present).sum(dim=1)
    false_alarms = rivals.squeeze(1) * torch.where(present.any(dim=1), 0.3, 1.0)
    return (misses + false_alarms).mean()


def born_again_loss(logits: Tensor, teacher_logits: Tensor, recipe: Recipe) -> Tensor:
    """Cross-entropy against a teacher's probabilities, to add to the labels' loss (equation 9)."""
    taught = log_probabilities(teacher_logits, recipe).exp()
    return -(taught * log_probabilities(logits, recipe)).sum(dim=1).mean()


LOSSES = {"softmax": softmax_loss, "detection": detection_loss}
