"""From a data set and a recipe to a model file."""

import hashlib
import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch

from birdid.datasets.dataset import read_dataset
from birdid.datasets.recording import Dataset
from birdid.evidence.label_set import table_of_labels
from birdid.models import catalog
from birdid.models.card import Card
from birdid.models.file import write_model
from birdid.models.model import Model
from birdid.training.distributed import DistributedContext, process_group
from birdid.training.loop import Observer, TrainingLoop, TrainingProgress
from birdid.training.new_card import new_card
from birdid.training.onnx_export import export
from birdid.training.prepare import is_prepared, prepare
from birdid.training.recipe import DEFAULT, Recipe, load_recipe
from birdid.training.sampling.training_set import TrainingSet
from birdid.training.tasks import Subnetwork, check_sources, make_task
from birdid.training.validation import Validation
from birdid.wording import listed

_EXPORT_S = 10
_PLACE_SHARE = 0.1
"""Of a time limit, the most that the place network may take."""


class TrainingOutcome(NamedTuple):
    card: Card
    left_out: int
    """How many rows, files and species were of no use."""
    at_chance: bool
    """The model did no better on the held-out recordings than guessing would."""


@dataclass
class _Run:
    """Trains networks one after another, and gathers their graphs for one model file."""

    data: TrainingSet
    work: Path
    seed: int
    context: DistributedContext
    observer: Observer
    subnetworks: dict[str, Subnetwork] = field(default_factory=dict)
    graphs: dict[str, bytes] = field(default_factory=dict)
    accounts: dict[str, Any] = field(default_factory=dict)

    def fit(self, recipe: Recipe, limit_s: float, sources: Sequence[Model] = ()) -> Validation:
        torch.manual_seed(self.seed)
        task = make_task(self.data, recipe, sources)
        loop = TrainingLoop(task, recipe, self.context, self.seed)
        stage = "place network" if recipe.network == "metadata" else "audio network"
        checksums = [model.checksum for model in sources]
        settings = [recipe, self.seed, self.data.recordings, checksums]
        fingerprint = hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]
        torch.set_flush_denormal(True)  # without it, training on a CPU slows down as gradients shrink
        try:
            result = loop.run(stage, self.work / f"{fingerprint}.checkpoint", self.observer, limit_s)
        finally:
            torch.set_flush_denormal(False)
        inputs = task.sampler.draw(np.random.default_rng(0)).inputs
        for subnetwork, examples in zip(task.subnetworks, inputs, strict=True):
            name = "place" if subnetwork.encoding else "audio"
            self.subnetworks[name] = subnetwork
            self.graphs[name] = export(subnetwork.network, subnetwork.recipe, examples)
            self.accounts[name] = {
                "recipe": msgspec.to_builtins(subnetwork.recipe),
                "fine_tuned_with": None if subnetwork.recipe == recipe else msgspec.to_builtins(recipe),
                "started_from": [f"{model.card.name}, version {model.card.version}" for model in sources],
                "seed": self.seed,
                "updates": loop.state.update,
                "seconds": round(loop.state.seconds),
                "seconds_waiting_for_batches": round(loop.state.waiting_s),
                "validation_map_fg": None if math.isnan(result.map_fg) else round(result.map_fg, 4),
            }
        return result


def _remarks(data: TrainingSet) -> list[str]:
    checked = set(data.foreground[data.valid])
    unchecked = [one.scientific_name for index, one in enumerate(data.species) if index not in checked]
    lists = {
        "Left out, with no training recording": data.untrained,
        "Not validated, with no recording held out": unchecked,
    }
    return [f"{why}: {listed(names, 8)}" for why, names in lists.items() if names]


def _dataset(
    data: str | Path | Dataset, annotations: Path | None, recipe: Recipe, work: Path, observer: Observer
) -> Dataset:
    dataset = data if isinstance(data, Dataset) else read_dataset(table_of_labels(Path(data)), annotations)
    if recipe.network == "metadata" or (not isinstance(data, Dataset) and is_prepared(Path(data))):
        return dataset
    return prepare(
        dataset,
        work,
        recipe.sample_rate,
        lambda done, total: observer.progress(TrainingProgress("decoding", done / total)),
    )


def run_training(
    data: str | Path | Dataset,
    output: str | Path,
    recipe: str | Path | Recipe = DEFAULT,
    *,
    annotations: Path | None = None,
    start_from: Sequence[str | Path | Model] = (),
    time_limit_s: float | None = None,
    seed: int = 0,
    device: str = "auto",
    observer: Observer | None = None,
) -> TrainingOutcome:
    """Work is kept in a folder beside `output` until the model is written: the same call resumes from it."""
    began, output = time.monotonic(), Path(output)
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    place_recipe = load_recipe(recipe.place_recipe) if recipe.place_recipe else None
    limit_s = time_limit_s or math.inf
    sources = [catalog.load(source) for source in start_from]
    check_sources(recipe, sources)
    work = output.with_name(f"{output.name}.training")
    with process_group(device) as context:
        observer = observer if observer and context.is_leader else Observer()
        with context.in_turn():
            dataset = _dataset(data, annotations, recipe, work, observer)
        usable = TrainingSet(dataset.recordings, sources[0].card.species if sources else None)
        for line in [*dataset.problems, *_remarks(usable)]:
            observer.message(line)
        kind = context.device.type
        where = f"the {kind}" if context.size == 1 else f"{context.size} {kind} processes"
        observer.message(
            f"Training on {len(usable.train)} recordings of {len(usable.species)} species, on {where}"
        )

        run = _Run(usable, work, seed, context, observer)
        located = [usable.recordings[row].metadata.latitude is not None for row in usable.train]
        if place_recipe and recipe.network != "metadata":
            if np.mean(located) >= 0.5:
                run.fit(place_recipe, _PLACE_SHARE * limit_s)
            else:
                observer.message("Most recordings have no position, so this model will not use place or date")
        left_s = max(limit_s / 4, limit_s - (time.monotonic() - began) - _EXPORT_S)
        result = run.fit(recipe, left_s, sources)
        card = new_card(output.stem, usable, recipe, run.subnetworks, run.accounts, result, sources)
        context.barrier()  # nobody may still be reading the work folder
    if context.is_leader:
        write_model(output, card, run.graphs)
        shutil.rmtree(work)
    if at_chance := result.is_at_chance():
        observer.message(
            "On the held-out recordings this model does no better than chance. "
            "Train for longer or on more recordings, and check the labels."
        )
    return TrainingOutcome(card, dataset.left_out + len(usable.untrained), at_chance)
