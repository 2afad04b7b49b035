"""Tells which birds are in your recordings. See docs/python.md."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from birdid.errors import BirdidError
    from birdid.evaluation.evaluate import evaluate
    from birdid.models.catalog import load
    from birdid.survey.predict import predict
    from birdid.training.dispatch import train as train

__all__ = ["BirdidError", "evaluate", "load", "predict"]  # `import *` must not need torch

# Before ONNX Runtime loads, or it keeps a device identifier and uploads events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that the command line starts fast and only `train` needs torch.
_MODULES = {
    "BirdidError": "errors",
    "evaluate": "evaluation.evaluate",
    "load": "models.catalog",
    "predict": "survey.predict",
    "train": "training.dispatch",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'birdid' has no attribute '{name}'")
    return getattr(importlib.import_module(f"birdid.{_MODULES[name]}"), name)
