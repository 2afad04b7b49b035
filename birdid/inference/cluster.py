"""Running on Dask workers. They read the audio themselves, and send back only what `reduce` keeps."""

import asyncio
import os
import re
import socket
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, KilledWorker, Worker, WorkerPlugin, get_worker

from birdid.errors import AudioError, BirdidError, UsageError
from birdid.files import fingerprint
from birdid.inference.pipeline import Pipeline, Reduce, ScoredSegment, Segment, Signature
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.models.graph import Device
from birdid.models.model import Model

_CONNECT_S = 10


class _FileSeen(NamedTuple):
    size_and_time: tuple[int, int] | None
    fingerprint: str
    """Empty if the worker cannot read the file."""


class _TaskResult(NamedTuple):
    results: list[Any]
    files: list[_FileSeen]
    worker: str
    devices: set[str]


class _ModelCarrier(WorkerPlugin):
    """The scheduler gives a plugin to every worker, also to those that leave the cluster's queue later."""

    def __init__(
        self,
        models: Sequence[Model],
        options: ScoreOptions,
        signature: Callable[[int], Signature] | None,
        device: Device,
    ) -> None:
        self.name = f"birdid-{uuid.uuid4().hex}"
        self._contents, self._version = [model.path.read_bytes() for model in models], version("birdid")
        self._options, self._signature, self._device = options, signature, device
        self._pipeline: Pipeline | None = None

    def setup(self, worker: Worker) -> None:
        folder = Path(worker.local_directory)
        self._paths = [folder / f"{self.name}-{at}.onnx" for at in range(len(self._contents))]
        self._opening = threading.Lock()

    def teardown(self, worker: Worker) -> None:
        if self._pipeline:
            self._pipeline.stopped.set()
        for path in self._paths:
            path.unlink(missing_ok=True)

    def pipeline(self) -> Pipeline:
        """Opened by the first task: a failure in `setup` would end the worker without a word to the user."""
        with self._opening:
            if self._pipeline is None:
                if (own := version("birdid")) != self._version:
                    raise BirdidError(f"it has birdid {own}, and this run needs {self._version}")
                for path, content in zip(self._paths, self._contents, strict=True):
                    path.write_bytes(content)
                scorers = [Scorer(Model(path, self._device), self._options) for path in self._paths]
                self._pipeline, self._contents = Pipeline(scorers, self._signature), []
            return self._pipeline


def _size_and_time(path: str | Path) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _run_task(segments: list[Segment], carrier_name: str, reduce: Reduce[Any]) -> _TaskResult:
    """Runs on a worker."""
    worker = get_worker()
    label = f"the worker {worker.name} on {socket.gethostname()}"
    carrier = worker.plugins[carrier_name]
    assert isinstance(carrier, _ModelCarrier)
    files = [_FileSeen(_size_and_time(one.path), fingerprint(one.path)) for one in segments]
    try:
        pipeline = carrier.pipeline()
        results = pipeline.run(reduce, [ScoredSegment(one) for one in segments])
    except BirdidError as error:
        raise BirdidError(f"{label}: {error}") from None
    return _TaskResult(results, files, label, {scorer.model.device for scorer in pipeline.scorers})


def _check_same_file(path: str | Path, seen: _FileSeen, worker: str) -> None:
    is_same = seen.fingerprint and seen.size_and_time == _size_and_time(path)
    if not is_same and fingerprint(path) != seen.fingerprint:
        raise BirdidError(
            f"{worker} {'sees another file at' if seen.fingerprint else 'cannot read'} {path}."
            " Every worker needs the recordings at the same path as this machine, as on a shared drive."
            " See to that and run the same command again"
        )


class ClusterExecutor:
    def __init__(
        self,
        scheduler: str,
        models: Sequence[Model],
        options: ScoreOptions,
        signature: Callable[[int], Signature] | None,
        device: Device,
        notify: Callable[[str], None],
    ) -> None:
        self.devices: set[str] = set()
        self._scheduler, self._notify = scheduler, notify
        self._threads: int | None = None
        self._client = _connect(scheduler)
        self._carrier = _ModelCarrier(models, options, signature, device)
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

    def submit(self, reduce: Reduce[Any], tasks: list[list[ScoredSegment]]) -> list[Future[_TaskResult]]:
        client, segments = self._client, [[one.segment for one in task] for task in tasks]
        with self._explaining():
            work = partial(_run_task, carrier_name=self._carrier.name, reduce=reduce)
            # Not Dask's own executor, whose futures never end if fetching the result fails.
            fetches = (
                client.gather(one, asynchronous=True) for one in client.map(work, segments, pure=False)
            )
            loop: Any = client.loop  # Tornado's wrapper of an asyncio loop
            return [asyncio.run_coroutine_threadsafe(fetch, loop.asyncio_loop) for fetch in fetches]

    def collect(
        self, reduce: Reduce[Any], task: list[ScoredSegment], finished: Future[_TaskResult]
    ) -> list[Any]:
        with self._explaining():
            if isinstance(died := finished.exception(), KilledWorker):
                if len(task) == 1:
                    reason = f"{died.allowed_failures + 1} workers died while analysing it"
                    return [AudioError(task[0].segment.path, reason)]
                # One at a time, so that the file that kills them fails alone.
                return [self.collect(reduce, [one], *self.submit(reduce, [[one]]))[0] for one in task]
            results, files, worker, devices = finished.result()
        for one, seen in zip(task, files, strict=True):
            _check_same_file(one.segment.path, seen, worker)
        self.devices |= devices
        return results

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
            f"`scheduler=`: {scheduler} is neither a scheduler's file nor an address such as tcp://HOST:8786"
        )
    where = {"scheduler_file" if is_file else "address": scheduler}
    try:
        return Client(**where, timeout=_CONNECT_S, set_as_default=False, name="birdid")
    except OSError:
        raise BirdidError(f"no Dask scheduler answers at {scheduler}") from None
    except (ValueError, TypeError) as error:
        raise UsageError(f"`scheduler={scheduler}`: {error}") from None
