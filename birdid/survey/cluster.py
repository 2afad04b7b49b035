"""A crew of Dask workers. They read the audio themselves; only this process writes to the results folder."""

import asyncio
import os
import re
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, KilledWorker, Worker, WorkerPlugin, get_worker

from birdid.errors import BirdidError, UsageError
from birdid.models.graph import Device
from birdid.models.model import Model
from birdid.store.locate import fingerprint
from birdid.store.scores import Settings
from birdid.survey.analysis import Analysis, Job, Listener, failure
from birdid.survey.plan import entry_now

_CONNECT_S = 10


class _Answer(NamedTuple):
    analysis: Analysis
    worker: str
    device: str


class _ModelCarrier(WorkerPlugin):
    """The scheduler gives a plugin to every worker, also to those that leave the cluster's queue later."""

    def __init__(self, content: bytes, device: Device) -> None:
        self.name = f"birdid-{uuid.uuid4().hex}"
        self._content, self._device, self._version = content, device, version("birdid")
        self._listener: Listener | None = None

    def setup(self, worker: Worker) -> None:
        self._path = Path(worker.local_directory) / f"{self.name}.onnx"
        self._opening = threading.Lock()

    def teardown(self, worker: Worker) -> None:
        if self._listener:
            self._listener.stopped.set()
        self._path.unlink(missing_ok=True)

    def listener(self) -> Listener:
        """Opened by the first task: a failure in `setup` would end the worker without a word to the user."""
        with self._opening:
            if self._listener is None:
                if (own := version("birdid")) != self._version:
                    raise BirdidError(f"it has birdid {own}, and this run needs {self._version}")
                self._path.write_bytes(self._content)
                self._listener, self._content = Listener(Model(self._path, self._device)), b""
            return self._listener


def _analyse(path: str, carrier_name: str, settings: Settings) -> _Answer:
    """Runs on a worker."""
    worker = get_worker()
    label = f"the worker {worker.name} on {socket.gethostname()}"
    carrier = worker.plugins[carrier_name]
    assert isinstance(carrier, _ModelCarrier)
    try:
        listener = carrier.listener()
        return _Answer(listener.analyse(Job(entry_now(path)), settings), label, listener.model.device)
    except BirdidError as error:
        raise BirdidError(f"{label}: {error}") from None


class ClusterCrew:
    def __init__(self, scheduler: str, model: Model, device: Device, notify: Callable[[str], None]) -> None:
        """`scheduler` is an address, or the file in which a scheduler wrote its address."""
        self.devices: set[str] = set()
        self._scheduler, self._notify = scheduler, notify
        self._threads: int | None = None
        self._client = _connect(scheduler)
        self._carrier = _ModelCarrier(model.path.read_bytes(), device)
        try:
            with self._explaining():
                self._client.register_plugin(self._carrier)
        except BaseException:
            self.close()
            raise

    def size(self) -> int:
        with self._explaining():
            threads = sum(self._client.nthreads().values())
        if not threads and self._threads != 0:
            self._notify(f"Waiting for workers to join the scheduler at {self._scheduler}.")
        self._threads = threads
        return threads

    def submit(self, jobs: list[Job], settings: Settings) -> list[Future[_Answer]]:
        paths, client = [job.entry.path for job in jobs], self._client
        with self._explaining():
            work = partial(_analyse, carrier_name=self._carrier.name, settings=settings.for_scoring())
            # Not Dask's own executor, whose futures never end if fetching the result fails.
            fetches = (client.gather(task, asynchronous=True) for task in client.map(work, paths, pure=False))
            loop: Any = client.loop  # Tornado's wrapper of an asyncio loop
            return [asyncio.run_coroutine_threadsafe(fetch, loop.asyncio_loop) for fetch in fetches]

    def collect(self, job: Job, finished: Future[_Answer]) -> Analysis:
        with self._explaining():
            if isinstance(died := finished.exception(), KilledWorker):
                return failure(job, f"{died.allowed_failures + 1} workers died while analysing it")
            analysis, worker, device = finished.result()
        here, there = job.entry, analysis.job.entry
        is_same = there.fingerprint and (there.size, there.modified_ns) == (here.size, here.modified_ns)
        if not is_same and fingerprint(here.path) != there.fingerprint:
            raise BirdidError(
                f"{worker} {'sees another file at' if there.fingerprint else 'cannot read'} {here.path}."
                " Every worker needs the recordings at the same path as this machine, as on a shared drive."
                " See to that and run the same command again"
            )
        there.size, there.modified_ns = here.size, here.modified_ns  # The next run compares them from here.
        job.entry = there
        self.devices.add(device)
        return analysis._replace(job=job)

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError, ValueError):  # The scheduler is gone, or never got the plugin.
                self._client.unregister_worker_plugin(self._carrier.name)
        self._client.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except BirdidError:
            raise
        except Exception as error:  # Dask passes on whatever went wrong on another machine.
            if isinstance(error, CancelledError | OSError) or self._client.status != "running":
                problem = "lost the connection. Run the same command again when it is back"
            else:
                problem = (
                    f"{error!r}. The scheduler and every worker need the same birdid and Dask as this one"
                )
            raise BirdidError(f"the cluster at {self._scheduler}: {problem}") from error


def _connect(scheduler: str) -> Client:
    is_file = os.path.isfile(scheduler)  # noqa: PTH113 (never raises, whatever the address looks like)
    if not is_file and not re.fullmatch(r"(\w+://)?\S+:\d+/?", scheduler):
        raise UsageError(
            f"--scheduler: {scheduler} is neither a scheduler's file nor an address such as tcp://HOST:8786"
        )
    where = {"scheduler_file" if is_file else "address": scheduler}
    try:
        return Client(**where, timeout=_CONNECT_S, set_as_default=False, name="birdid")
    except OSError:
        raise BirdidError(f"no Dask scheduler answers at {scheduler}") from None
    except (ValueError, TypeError) as error:
        raise UsageError(f"--scheduler {scheduler}: {error}") from None
