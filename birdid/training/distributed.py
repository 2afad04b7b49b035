"""The device, and the processes that train together under `torchrun`. Most runs have one process."""

import datetime
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import distributed

from birdid.errors import UsageError

_PATIENCE = datetime.timedelta(hours=12)
"""The others wait while the leader decodes a data set."""


class DistributedContext(NamedTuple):
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def broadcast(self, value: float) -> float:
        """The leader's value. Clocks differ between processes, and all must take the same decisions."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return shared.item()

    def barrier(self) -> None:
        if self.size > 1:
            distributed.barrier()

    @contextmanager
    def in_turn(self) -> Iterator[None]:
        """One process at a time, the leader first."""
        for _ in range(self.rank):
            self.barrier()
        yield
        for _ in range(self.rank, self.size):
            self.barrier()

    def seed(self, seed: int) -> None:
        """The generators of the CPU and of the device. `torch.manual_seed` is too slow for every update."""
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def sharing_gradients(self, network: torch.nn.Module) -> torch.nn.Module:
        return network if self.size == 1 else torch.nn.parallel.DistributedDataParallel(network)


def _device(name: str, alone: bool) -> torch.device:
    has_mps = alone and torch.backends.mps.is_available()  # processes cannot share its gradients
    present = {"cuda": torch.cuda.is_available(), "mps": has_mps, "cpu": True}
    if name == "auto":
        return torch.device(next(kind for kind in present if present[kind]))
    if not present.get(name):
        raise UsageError(f"there is no device '{name}' here, only: {', '.join(filter(present.get, present))}")
    return torch.device(name)


@contextmanager
def process_group(device_name: str) -> Iterator[DistributedContext]:
    alone = int(os.environ.get("WORLD_SIZE", "1")) == 1
    device = _device(device_name, alone)
    if alone:
        yield DistributedContext(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
