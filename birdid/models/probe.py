"""Trying a graph before it is installed."""

from pathlib import Path

import numpy as np
import onnx

from birdid.errors import BirdidError
from birdid.models.graph import Graph


def noise(windows: int, samples: int) -> np.ndarray:
    return np.random.default_rng(0).normal(0, 0.1, (windows, samples)).astype(np.float32)


def answers(content: bytes, origin: Path, inputs: np.ndarray) -> dict[str, np.ndarray]:
    """By name, the graph's outputs that hold one row of numbers for each input."""
    graph = Graph(content, origin, "cpu")
    names = [output.name for output in onnx.load_model_from_string(content).graph.output]
    results = zip(names, map(np.asarray, graph.run(inputs, *names)), strict=True)
    return {name: rows for name, rows in results if rows.shape[:-1] == inputs.shape[:1]}


def class_output(outputs: dict[str, np.ndarray], classes: int, origin: Path) -> str:
    """The one output with a number for each label."""
    fitting = [name for name, rows in outputs.items() if rows.shape[1] == classes]
    if len(fitting) != 1:
        widths = ", ".join(f"{name} has {rows.shape[1]}" for name, rows in outputs.items()) or "there is none"
        raise BirdidError(
            f"{origin}: exactly one output must have a number for each of {classes} labels, but {widths}"
        )
    if not np.isfinite(outputs[fitting[0]]).all():
        raise BirdidError(f"{origin}: its output {fitting[0]} is not finite")
    return fitting[0]


def check_probabilities(rows: np.ndarray, origin: Path) -> None:
    if rows.min() < 0 or rows.max() > 1:
        span = f"{rows.min():.3g} to {rows.max():.3g}"
        raise BirdidError(f"{origin}: its scores run from {span}, so they are logits, not probabilities")
