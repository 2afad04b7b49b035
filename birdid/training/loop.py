"""The one training loop."""

import itertools
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from birdid.errors import BirdidError
from birdid.files import replacing
from birdid.parallel import available_cores, map_ahead
from birdid.training.distributed import DistributedContext
from birdid.training.losses import LOSSES, born_again_loss
from birdid.training.recipe import Recipe
from birdid.training.sampling.training_set import TrainingBatch
from birdid.training.schedule import Plateau, make_optimizer, set_rate
from birdid.training.tasks import TrainingTask
from birdid.training.validation import Validation

CHECKPOINT_EVERY_S = 30
_NORM_BATCHES = 24
FEWEST_UPDATES = 300
"""However few the recordings, a run of so many epochs takes at least this many updates."""


class TrainingProgress(NamedTuple):
    stage: str
    done: float
    """The share of this stage, from 0 to 1."""
    update: int = 0
    loss: float | None = None


@dataclass(frozen=True)
class Observer:
    """What a training run tells its caller."""

    progress: Callable[[TrainingProgress], None] = lambda progress: None
    message: Callable[[str], None] = lambda line: None


@dataclass
class LoopState:
    update: int = 0
    seconds: float = 0.0
    waiting_s: float = 0.0
    """Time in which the network stood still for want of a batch."""
    loss: float = 0.0


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class TrainingLoop:
    def __init__(
        self,
        task: TrainingTask,
        recipe: Recipe,
        context: DistributedContext,
        seed: int = 0,
    ) -> None:
        network, sampler, teacher = task.network, task.sampler, task.teacher
        self._context, device = context, context.device
        # Channels last is faster, but gives wrong batch norm gradients on some versions of MPS.
        layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
        self._network = network.to(device, memory_format=layout)  # type: ignore[call-overload]
        self._shared = context.sharing_gradients(self._network)
        self._teacher = teacher and teacher.to(device).eval()
        self._sampler, self._recipe, self._device, self._seed = sampler, recipe, device, seed
        self._optimizer = make_optimizer(network, recipe)
        self._bfloat16 = _has_fast_bfloat16(device)
        self._start = [weight.detach().clone() for weight in network.parameters() if recipe.start_share]
        self._plateau = Plateau()
        self.state = LoopState()
        self._updates = recipe.updates
        if recipe.epochs:
            wanted = max(
                FEWEST_UPDATES,
                math.ceil(recipe.epochs * sampler.epoch_size / recipe.batch_size / context.size),
            )
            self._updates = min(recipe.updates, wanted)

    def _logits(self, network: torch.nn.Module, batch: TrainingBatch) -> torch.Tensor:
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._bfloat16):
            return network(*(torch.from_numpy(part).to(self._device) for part in batch.inputs))

    def _draw(self, update: int) -> TrainingBatch:
        # A batch depends on its number alone, so a resumed run sees what an unbroken one would.
        return self._sampler.draw(np.random.default_rng([self._seed, update, self._context.rank]))

    def _step(self, batch: TrainingBatch) -> None:
        # So does dropout, on a GPU too: a checkpoint then needs no generator's state.
        self._context.seed(hash((self._seed, self.state.update, self._context.rank)) % 2**63)
        logits = self._logits(self._shared, batch)
        targets = torch.from_numpy(batch.targets).to(self._device)
        loss = LOSSES[self._recipe.loss](logits, targets, self._recipe)
        if self._teacher:
            with torch.no_grad():
                taught = self._logits(self._teacher, batch)
            loss = loss + born_again_loss(logits, taught, self._recipe)
        if not math.isfinite(value := loss.item()):
            raise BirdidError(
                f"the loss is {value} at update {self.state.update}. Try a lower learning_rate."
            )
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        self.state.update += 1
        self.state.loss += (value - self.state.loss) / min(self.state.update, 50)

    @torch.no_grad()
    def validate(self) -> Validation:
        self._network.eval()
        windows: list[torch.Tensor] = []
        all_targets = [np.zeros((0, self._draw(0).targets.shape[1]), np.float32)]
        for batch in self._sampler.held_out():
            windows += self._logits(self._network, batch).cpu().chunk(len(batch.targets))
            all_targets.append(batch.targets)
        self._network.train()
        return Validation([part.numpy() for part in windows], np.concatenate(all_targets), self._recipe)

    def _check(self, observer: Observer) -> Validation:
        result = self.validate()
        line = f"update {self.state.update}: loss {self.state.loss:.3f}"
        if not math.isnan(result.loss):
            line += f", validation loss {result.loss:.3f}, MAP-fg {result.map_fg:.3f}"
        observer.message(line)
        if self._recipe.schedule == "plateau":
            score = result.map_fg if self._recipe.monitor == "map" else -result.loss
            score = -self.state.loss if math.isnan(score) else score
            self._plateau.observe(
                self._context.broadcast(score), self._network, self._optimizer, self._recipe.patience
            )
        return result

    def _save(self, checkpoint: Path) -> None:
        if not self._context.is_leader:
            return
        saved = {
            "network": self._network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "plateau": vars(self._plateau),
            "loop": vars(self.state),
        }
        with replacing(checkpoint) as temporary, temporary.open("wb") as file:
            torch.save(saved, file)

    def _restore(self, checkpoint: Path) -> None:
        saved = torch.load(checkpoint, self._device, weights_only=True)
        self._network.load_state_dict(saved["network"])
        self._optimizer.load_state_dict(saved["optimizer"])
        self._plateau, self.state = Plateau(**saved["plateau"]), LoopState(**saved["loop"])

    @torch.no_grad()
    def _average_with_start(self) -> None:
        """Networks of one origin average well, and often beat both. Batch norm must then be measured anew."""
        for weight, start in zip(self._network.parameters(), self._start, strict=True):
            weight.lerp_(start, self._recipe.start_share)
        self._network.eval()
        for layer in self._network.modules():
            if isinstance(layer, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d):
                layer.reset_running_stats()
                layer.momentum = None  # a plain mean over the batches
                layer.train()
        for update in range(_NORM_BATCHES):
            self._logits(self._network, self._draw(update))

    def _done(self, limit_s: float) -> float:
        state = self.state
        if self._plateau.drops >= self._recipe.drops:
            return 1
        # The closing validation is part of the time: forward alone is about a third of an update's work.
        example_s = state.seconds / max(20, state.update) / self._recipe.batch_size
        reserve_s = min(limit_s / 2, self._sampler.held_out_size * example_s / 3)
        return max(state.update / self._updates, state.seconds / (limit_s - reserve_s))

    def run(self, stage: str, checkpoint: Path, observer: Observer, limit_s: float = math.inf) -> Validation:
        """Train, leave the final weights in the network, and return their validation."""
        if checkpoint.is_file():
            self._restore(checkpoint)
            observer.message(f"Resuming the {stage} at update {self.state.update}")
        state, recipe = self.state, self._recipe
        self._network.train()
        result, saved_s = None, state.seconds
        loaders = max(1, available_cores() // (4 if self._device.type == "cpu" else 1))
        with ThreadPoolExecutor(loaders) as pool:
            batches = map_ahead(pool, self._draw, itertools.count(state.update), loaders + 1)
            began = time.monotonic() - state.seconds
            while (done := self._context.broadcast(self._done(limit_s))) < 1:
                asked = time.monotonic()
                batch = next(batches)
                state.waiting_s += time.monotonic() - asked
                set_rate(self._optimizer, recipe, done, self._plateau.drops)
                self._step(batch)
                result = self._check(observer) if state.update % recipe.validate_every == 0 else None
                state.seconds = time.monotonic() - began
                if state.seconds - saved_s > CHECKPOINT_EVERY_S:
                    self._save(checkpoint)
                    saved_s = state.seconds
                observer.progress(
                    TrainingProgress(stage, min(1, self._done(limit_s)), state.update, state.loss)
                )
        self._save(checkpoint)
        result = result or self._check(observer)
        if self._plateau.misses or self._plateau.drops:
            self._plateau.roll_back(self._network, self._optimizer)
            result = self.validate()
        if recipe.start_share:
            self._average_with_start()
            result = self.validate()
        return result
