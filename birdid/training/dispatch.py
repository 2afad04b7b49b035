"""`birdid.train`. It loads torch only for a network that is trained from the start."""

import warnings
from pathlib import Path
from typing import Any

from birdid.datasets.recording import Dataset
from birdid.errors import UsageError
from birdid.models.card import Card
from birdid.models.model import Model
from birdid.training.recipe import DEFAULT, Recipe


def train(
    data: str | Path | Dataset,
    output: str | Path,
    recipe: str | Path | Recipe = DEFAULT,
    *,
    base: str | Path | Model | None = None,
    **options: Any,
) -> Card:
    """Writes a model to `output`, and returns its card.

    With a `base` it adds the species of `data` to that model, and warns of what it left out. The options are
    then those of `train_base`, and otherwise those of `run_training`.
    """
    if base is None:
        from birdid.training.train import run_training

        return run_training(data, output, recipe, **options).card
    from birdid.training.transfer.train_base import train_base

    if recipe != DEFAULT:
        raise UsageError("`base=` builds on an existing model, and takes no `recipe=`")
    outcome = train_base(data, output, base, **options)
    for message in (*outcome.problems, *outcome.notes):
        warnings.warn(message, stacklevel=2)
    return outcome.card
