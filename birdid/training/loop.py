"""The one training loop."""

import itertools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace

from birdid.errors import BirdidError
from birdid.evaluation.metrics import map_fg
from birdid.files import replacing
from birdid.parallel import available_cores, map_ahead
from birdid.training.examples import FOREGROUND, Batch, Examples
from birdid.training.losses import LOSSES
from birdid.training.recipe import Recipe
from birdid.training.schedule import Plateau, make_optimizer, set_rate
from birdid.training.status import Observer, Status
from birdid.training.team import Team

CHECKPOINT_EVERY_S = 30
FEWEST_UPDATES = 300
"""However few the recordings, a run of so many epochs takes at least this many updates."""


class Validation(NamedTuple):
    loss: float
    map_fg: float
    """NaN where no recording of a species is held out."""
    window_logits: list[np.ndarray]
    """(window, species) for each example."""
    marks: np.ndarray


@dataclass
class Tally:
    update: int = 0
    seconds: float = 0.0
    waiting_s: float = 0.0
    """Time in which the network stood still for want of a batch."""
    loss: float = 0.0


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class Loop:
    def __init__(
        self,
        network: torch.nn.Module,
        examples: Examples,
        recipe: Recipe,
        team: Team,
        seed: int = 0,
        teacher: torch.nn.Module | None = None,
    ) -> None:
        self._team, device = team, team.device
        # Channels last is faster, but gives wrong batch norm gradients on some versions of MPS.
        layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
        self._network = network.to(device, memory_format=layout)  # type: ignore[call-overload]
        self._shared = team.sharing_gradients(self._network)
        self._teacher = teacher and teacher.to(device).eval()
        self._examples, self._recipe, self._device, self._seed = examples, recipe, device, seed
        self._optimizer = make_optimizer(network, recipe)
        self._bfloat16 = _has_fast_bfloat16(device)
        self._plateau = Plateau()
        self.tally = Tally()
        self._updates = recipe.updates
        if recipe.epochs:
            wanted = max(
                FEWEST_UPDATES, math.ceil(recipe.epochs * examples.epoch_size / recipe.batch_size / team.size)
            )
            self._updates = min(recipe.updates, wanted)

    def _logits(self, network: torch.nn.Module, batch: Batch) -> torch.Tensor:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
            return network(*(torch.from_numpy(part).to(self._device) for part in batch.inputs))

    def _draw(self, update: int) -> Batch:
        # A batch depends on its number alone, so a resumed run sees what an unbroken one would.
        return self._examples.draw(np.random.default_rng([self._seed, update, self._team.rank]))

    def _step(self, batch: Batch) -> None:
        torch.default_generator.manual_seed(self._seed * 2**32 % 2**63 + self.tally.update)  # for dropout
        with torch.no_grad():
            taught = self._logits(self._teacher, batch) if self._teacher else None
        marks = torch.from_numpy(batch.marks).to(self._device)
        loss = LOSSES[self._recipe.loss](self._logits(self._shared, batch), marks, self._recipe, taught)
        if not math.isfinite(value := loss.item()):
            raise BirdidError(
                f"the loss is {value} at update {self.tally.update}. Try a lower learning_rate."
            )
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        self.tally.update += 1
        self.tally.loss += (value - self.tally.loss) / min(self.tally.update, 50)

    @torch.no_grad()
    def validate(self) -> Validation:
        self._network.eval()
        windows: list[torch.Tensor] = []
        all_marks = [np.zeros((0, self._draw(0).marks.shape[1]), np.float32)]
        for batch in self._examples.held_out():
            windows += self._logits(self._network, batch).cpu().chunk(len(batch.marks))
            all_marks.append(batch.marks)
        self._network.train()
        marks = np.concatenate(all_marks)
        named = np.flatnonzero((marks == FOREGROUND).any(axis=1))
        loss = score = math.nan
        if len(named):
            pooled = torch.stack(
                [windows[row].logsumexp(dim=0) - math.log(len(windows[row])) for row in named]
            )
            foreground_only = replace(self._recipe, targets="fg")
            loss = LOSSES[self._recipe.loss](pooled, torch.from_numpy(marks[named]), foreground_only).item()
            score = map_fg(pooled.numpy(), marks[named].argmax(axis=1))
        return Validation(loss, score, [part.numpy() for part in windows], marks)

    def _check(self, observer: Observer) -> Validation:
        result = self.validate()
        line = f"update {self.tally.update}: loss {self.tally.loss:.3f}"
        if not math.isnan(result.loss):
            line += f", validation loss {result.loss:.3f}, MAP-fg {result.map_fg:.3f}"
        observer.message(line)
        if self._recipe.schedule == "plateau":
            score = result.map_fg if self._recipe.monitor == "map" else -result.loss
            score = -self.tally.loss if math.isnan(score) else score
            self._plateau.observe(
                self._team.agree(score), self._network, self._optimizer, self._recipe.patience
            )
        return result

    def _save(self, checkpoint: Path) -> None:
        if not self._team.leads:
            return
        state = {
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "plateau": vars(self._plateau),
            "tally": vars(self.tally),
        }
        with replacing(checkpoint) as temporary, temporary.open("wb") as file:
            torch.save(state, file)

    def _restore(self, checkpoint: Path) -> None:
        state = torch.load(checkpoint, self._device, weights_only=True)
        self._network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._plateau, self.tally = Plateau(**state["plateau"]), Tally(**state["tally"])

    def _done(self, limit_s: float) -> float:
        tally = self.tally
        if self._plateau.drops >= self._recipe.drops:
            return 1
        # The closing validation is part of the time: forward alone is about a third of an update's work.
        example_s = tally.seconds / max(20, tally.update) / self._recipe.batch_size
        reserve_s = min(limit_s / 2, self._examples.held_out_size * example_s / 3)
        return max(tally.update / self._updates, tally.seconds / (limit_s - reserve_s))

    def run(self, stage: str, checkpoint: Path, observer: Observer, limit_s: float = math.inf) -> Validation:
        """Train, leave the final weights in the network, and return their validation."""
        if checkpoint.is_file():
            self._restore(checkpoint)
            observer.message(f"Resuming the {stage} at update {self.tally.update}")
        tally, recipe = self.tally, self._recipe
        self._network.train()
        result, saved_s = None, tally.seconds
        loaders = max(1, available_cores() // (4 if self._device.type == "cpu" else 1))
        with ThreadPoolExecutor(loaders) as pool:
            batches = map_ahead(pool, self._draw, itertools.count(tally.update), loaders + 1)
            began = time.monotonic() - tally.seconds
            while (done := self._team.agree(self._done(limit_s))) < 1:
                asked = time.monotonic()
                batch = next(batches)
                tally.waiting_s += time.monotonic() - asked
                set_rate(self._optimizer, recipe, done, self._plateau.drops)
                self._step(batch)
                result = self._check(observer) if tally.update % recipe.validate_every == 0 else None
                tally.seconds = time.monotonic() - began
                if tally.seconds - saved_s > CHECKPOINT_EVERY_S:
                    self._save(checkpoint)
                    saved_s = tally.seconds
                observer.progress(Status(stage, min(1, self._done(limit_s)), tally.update, tally.loss))
        self._save(checkpoint)
        result = result or self._check(observer)
        if self._plateau.misses or self._plateau.drops:
            self._plateau.roll_back(self._network, self._optimizer)
            result = self.validate()
        return result
