"""birdid recipes"""

import json
from typing import Annotated

import typer

from birdid.cli.console import print_table


def recipes(
    name: Annotated[str | None, typer.Argument(help="Print this recipe in full, as TOML to edit.")] = None,
) -> None:
    """List the training recipes, or print one.

    Example: birdid recipes resnet-lme > mine.toml
    """
    import msgspec

    from birdid.training.recipe import load_recipe, presets

    if name is None:
        print_table(["Recipe", "What it trains"], ((key, load_recipe(key).about) for key in presets()))
        return
    for key, value in msgspec.structs.asdict(load_recipe(name)).items():
        print(key, "=", json.dumps(value))  # for these values, JSON is valid TOML
