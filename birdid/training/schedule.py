"""The learning rate over a run, and when the run is over."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch

from birdid.training.recipe import Recipe

_WARM_UP = 0.03
EXPONENT_RATE = 10


def make_optimizer(network: torch.nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        speed = EXPONENT_RATE if name.endswith("exponent_logit") else 1
        decay = recipe.weight_decay if parameter.ndim > 1 else 0
        groups.setdefault((speed, decay), []).append(parameter)
    settings = [
        {"params": group, "speed": speed, "weight_decay": decay} for (speed, decay), group in groups.items()
    ]
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(settings, recipe.learning_rate, momentum=0.9)
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return kind(settings, recipe.learning_rate, fused=True)


def set_rate(optimizer: torch.optim.Optimizer, recipe: Recipe, done: float, drops: int) -> None:
    """`done` is the share of the run, from 0 to 1."""
    rate = recipe.learning_rate * recipe.drop_factor**drops
    if recipe.schedule == "cosine":
        rate *= min(1, 0.02 + done / _WARM_UP) * (1 + math.cos(math.pi * min(done, 1))) / 2
    for group in optimizer.param_groups:
        group["lr"] = float(rate * group["speed"])  # a checkpoint cannot hold numpy's numbers


@dataclass
class Plateau:
    """After `patience` validations without a new best, go back to the best and lower the rate."""

    best_score: float = -math.inf
    best_state: dict[str, Any] | None = None
    misses: int = 0
    drops: int = 0

    def observe(
        self, score: float, network: torch.nn.Module, optimizer: torch.optim.Optimizer, patience: int
    ) -> None:
        if score >= self.best_score:
            self.best_score, self.misses = score, 0
            self.best_state = copy.deepcopy(
                {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            )
            return
        self.misses += 1
        if self.misses >= patience:
            self.roll_back(network, optimizer)
            self.misses, self.drops = 0, self.drops + 1

    def roll_back(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
        if self.best_state:
            network.load_state_dict(self.best_state["network"])
            optimizer.load_state_dict(copy.deepcopy(self.best_state["optimizer"]))
