"""From a data set and a recipe to a model file."""

import hashlib
import math
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
from birdid.training.examples import Labels
from birdid.training.export import export
from birdid.training.loop import Loop, Tally, Validation
from birdid.training.new_card import new_card
from birdid.training.prepare import is_prepared, prepare
from birdid.training.recipe import DEFAULT, TEACHER_SHARE, Recipe, load_recipe, teacher_of
from birdid.training.status import Observer, Status
from birdid.training.tasks import Piece, Task, check_sources, make_task
from birdid.training.team import Team, joined
from birdid.wording import listed

_EXPORT_S = 10
_PLACE_SHARE = 0.1
"""Of a time limit, the most that the place network may take."""
_TEACHER_FROM_S = 3600
"""Under a shorter time limit, a teacher would be weak and would still halve its student's updates."""


@dataclass
class _Run:
    """Trains networks one after another, and gathers their graphs for one model file."""

    labels: Labels
    work: Path
    seed: int
    team: Team
    observer: Observer
    pieces: dict[str, Piece] = field(default_factory=dict)
    graphs: dict[str, bytes] = field(default_factory=dict)
    accounts: dict[str, Any] = field(default_factory=dict)

    def _loop(
        self, stage: str, task: Task, recipe: Recipe, seed: int, limit_s: float, sources: Sequence[Model] = ()
    ) -> tuple[Validation, Tally]:
        loop = Loop(task.network, task.examples, recipe, self.team, seed, task.teacher)
        settings = [recipe, seed, self.labels.recordings, [model.checksum for model in sources]]
        fingerprint = hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]
        torch.set_flush_denormal(True)  # without it, training on a CPU slows down as gradients shrink
        try:
            result = loop.run(stage, self.work / f"{fingerprint}.checkpoint", self.observer, limit_s)
        finally:
            torch.set_flush_denormal(False)
        return result, loop.tally

    def fit_teacher(self, recipe: Recipe, limit_s: float) -> torch.nn.Module:
        torch.manual_seed(self.seed)
        task = make_task(self.labels, recipe)
        # Another seed, so that it has not learned by heart the very batches that its student gets.
        self._loop("teacher network", task, recipe, self.seed + 1, limit_s)
        return task.network

    def fit(
        self,
        recipe: Recipe,
        limit_s: float,
        sources: Sequence[Model] = (),
        teacher: torch.nn.Module | None = None,
    ) -> Validation:
        torch.manual_seed(self.seed)
        task = make_task(self.labels, recipe, sources)
        task = task._replace(teacher=teacher or task.teacher)
        stage = "place network" if recipe.network == "metadata" else "audio network"
        result, tally = self._loop(stage, task, recipe, self.seed, limit_s, sources)
        inputs = task.examples.draw(np.random.default_rng(0)).inputs
        for piece, examples in zip(task.pieces, inputs, strict=True):
            name = "place" if piece.encoding else "audio"
            self.pieces[name] = piece
            self.graphs[name] = export(piece.network, piece.recipe, examples)
            self.accounts[name] = {
                "recipe": msgspec.to_builtins(piece.recipe),
                "fine_tuned_with": None if piece.recipe == recipe else msgspec.to_builtins(recipe),
                "seed": self.seed,
                "updates": tally.update,
                "seconds": round(tally.seconds),
                "seconds_waiting_for_batches": round(tally.waiting_s),
                "validation_map_fg": None if math.isnan(result.map_fg) else round(result.map_fg, 4),
            }
        return result


def _remarks(labels: Labels) -> list[str]:
    checked = set(labels.foreground[labels.valid])
    unchecked = [one.scientific_name for index, one in enumerate(labels.species) if index not in checked]
    lists = {
        "Left out, with no training recording": labels.untrained,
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
        lambda done, total: observer.progress(Status("decoding", done / total)),
    )


def train(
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
) -> Card:
    """Work is kept in a folder beside `output` until the model is written: the same call resumes from it."""
    began, output = time.monotonic(), Path(output)
    recipe = recipe if isinstance(recipe, Recipe) else load_recipe(recipe)
    place_recipe = load_recipe(recipe.place_recipe) if recipe.place_recipe else None
    limit_s = time_limit_s or math.inf
    if limit_s < _TEACHER_FROM_S:
        recipe = msgspec.structs.replace(recipe, teacher=())
    teacher_recipe = teacher_of(recipe)
    sources = [catalog.load(source) for source in start_from]
    check_sources(recipe, sources)
    work = output.with_name(f"{output.name}.training")
    with joined(device) as team:
        observer = observer if observer and team.leads else Observer()
        with team.in_turn():
            dataset = _dataset(data, annotations, recipe, work, observer)
        labels = Labels(dataset.recordings, sources[0].card.species if sources else None)
        for line in [*dataset.problems, *_remarks(labels)]:
            observer.message(line)
        where = f"the {team.device}" if team.size == 1 else f"{team.size} {team.device.type} processes"
        observer.message(
            f"Training on {len(labels.train)} recordings of {len(labels.species)} species, on {where}"
        )

        run = _Run(labels, work, seed, team, observer)
        located = [labels.recordings[row].metadata.latitude is not None for row in labels.train]
        if place_recipe and recipe.network != "metadata":
            if np.mean(located) >= 0.5:
                run.fit(place_recipe, _PLACE_SHARE * limit_s)
            else:
                observer.message("Most recordings have no position, so this model will not use place or date")
        teacher = run.fit_teacher(teacher_recipe, TEACHER_SHARE * limit_s) if teacher_recipe else None
        left_s = max(limit_s / 4, limit_s - (time.monotonic() - began) - _EXPORT_S)
        result = run.fit(recipe, left_s, sources, teacher)
        card = new_card(output.stem, labels, recipe, run.pieces, run.accounts, result)
        team.meet()  # nobody may still be reading the work folder
    if team.leads:
        write_model(output, card, run.graphs)
        shutil.rmtree(work)
    return card
