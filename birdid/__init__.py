"""Tells which birds are in your recordings. See docs/python.md."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from birdid.errors import BirdidError
    from birdid.evaluation.evaluate import evaluate
    from birdid.models.catalog import load
    from birdid.survey.results import embed, predict
    from birdid.survey.results import open_results as open  # noqa: F401
    from birdid.training.dispatch import train

__all__ = ["BirdidError", "embed", "evaluate", "load", "predict", "train"]  # `open` would hide Python's own

# Before ONNX Runtime loads, or it keeps a device identifier and uploads events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that the command line starts fast and only `train` needs torch.
_ORIGINS = {
    "BirdidError": "errors:BirdidError",
    "embed": "survey.results:embed",
    "evaluate": "evaluation.evaluate:evaluate",
    "load": "models.catalog:load",
    "open": "survey.results:open_results",
    "predict": "survey.results:predict",
    "train": "training.dispatch:train",
}


def __getattr__(name: str) -> Any:
    if name not in _ORIGINS:
        raise AttributeError(f"module 'birdid' has no attribute '{name}'")
    module, attribute = _ORIGINS[name].split(":")
    return getattr(importlib.import_module(f"birdid.{module}"), attribute)


def __dir__() -> list[str]:
    """For a notebook's completion."""
    return list(_ORIGINS)
