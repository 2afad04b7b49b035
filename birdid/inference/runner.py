"""The one way to run models over recordings, on this machine's threads or on a Dask cluster.

>>> def best(scored):
...     return max(windows.logits.max() for windows in scored)
>>> with Runner([model]) as runner:  # doctest: +SKIP
...     for logit_or_error in runner.map(best, [Segment("dawn.wav")]):
...         print(logit_or_error)

`reduce` runs in the worker and sees a few windows at a time, so only what it keeps takes memory or travels.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain
from time import monotonic
from typing import Any, Protocol, Self

from birdid.errors import AudioError, BirdidError
from birdid.inference.pipeline import Pipeline, Reduce, Result, ScoredSegment, Segment, Signature
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.models.graph import Device
from birdid.models.model import Model
from birdid.parallel import WorkerPool, available_cores
from birdid.progress import Progress, no_progress

__all__ = ["Runner", "ScoreOptions", "ScoredSegment", "Segment"]

_REPORT_S = 0.5
_TASKS_AHEAD = 8
"""For each worker: enough to stay busy while results are written."""
_TASK_SEGMENTS, _TASK_BYTES = 32, 8 << 20
"""Short files go to a worker together, and their windows share batches."""


class Executor(Protocol):
    devices: set[str]

    def size(self) -> int:
        """How many tasks it can work on at once, for now."""

    def submit(self, reduce: Reduce[Any], tasks: list[list[ScoredSegment]]) -> list[Future[Any]]: ...

    def collect(self, reduce: Reduce[Any], task: list[ScoredSegment], finished: Future[Any]) -> list[Any]: ...

    def close(self) -> None:
        """Abandons the tasks in hand."""


class LocalExecutor:
    """Readers each decode one task's files, and hand the batches to a pool that they share."""

    def __init__(
        self, scorers: Sequence[Scorer], signature: Callable[[int], Signature] | None, workers: int
    ) -> None:
        self.devices = {scorer.model.device for scorer in scorers}
        self._workers = workers
        self._readers, self._pool = ThreadPoolExecutor(workers), WorkerPool(workers)
        self._pipeline = Pipeline(scorers, signature, self._pool if workers > 1 else None)

    def size(self) -> int:
        return self._workers

    def submit(self, reduce: Reduce[Any], tasks: list[list[ScoredSegment]]) -> list[Future[Any]]:
        return [self._readers.submit(self._pipeline.run, reduce, task) for task in tasks]

    def collect(self, reduce: Reduce[Any], task: list[ScoredSegment], finished: Future[Any]) -> list[Any]:
        return finished.result()

    def close(self) -> None:
        self._pipeline.stopped.set()
        self._readers.shutdown(cancel_futures=True)
        self._pool.shutdown()


class Runner:
    """A context manager. Each file is decoded once, however many models there are."""

    def __init__(
        self,
        models: Sequence[Model],
        options: ScoreOptions = ScoreOptions(),  # noqa: B008 (frozen)
        *,
        signature: Callable[[int], Signature] | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        device: Device = "auto",
        notify: Callable[[str], None] = lambda message: None,
    ) -> None:
        """`scheduler` is a Dask cluster's address or file, and `device` what its workers are to use."""
        scorers = [Scorer(model, options) for model in models]
        self._executor: Executor
        if scheduler:
            self._executor = _cluster_executor()(scheduler, models, options, signature, device, notify)
        else:
            self._executor = LocalExecutor(scorers, signature, workers or available_cores())
        self.devices = self._executor.devices
        """Those that the models have run on: "cpu" or "cuda"."""
        self._in_hand: deque[tuple[list[ScoredSegment], Future[Any]]] = deque()
        self._collected_s = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._executor.close()

    def map(
        self, reduce: Reduce[Result], segments: Iterable[Segment], progress: Progress = no_progress
    ) -> Iterator[Result | AudioError]:
        """In order, what `reduce` makes of each segment, or why that could not be read."""
        return chain.from_iterable(self.batches(reduce, segments, progress))

    def batches(
        self, reduce: Reduce[Result], segments: Iterable[Segment], progress: Progress = no_progress
    ) -> Iterator[list[Result | AudioError]]:
        """Like `map`, but twice a second it yields all that have finished, if any. Progress is in bytes."""
        waiting = deque(map(_with_size, segments))
        total, done = sum(map(_work, waiting)), 0
        executor, in_hand = self._executor, self._in_hand
        in_hand.clear()

        def hand_out(most: int) -> None:
            if waiting and len(in_hand) <= most * 3 / 4:  # Many at once cost a cluster less.
                tasks = [_take_task(waiting) for _ in range(most - len(in_hand)) if waiting]
                in_hand.extend(zip(tasks, executor.submit(reduce, tasks), strict=True))

        while waiting or in_hand:
            most = _TASKS_AHEAD * max(executor.size(), 1)
            hand_out(most)
            finished, deadline = [], monotonic() + _REPORT_S
            try:
                while in_hand and (left := deadline - monotonic()) > 0 and wait([in_hand[0][1]], left).done:
                    task, future = in_hand.popleft()
                    finished += executor.collect(reduce, task, future)
                    done += sum(_work(one.segment) for one in task)
                    self._collected_s += sum(one.scored_s for one in task)
                    hand_out(most)
            finally:
                yield finished  # Also after a failure or a Ctrl-C, so that they are kept.
            begun = sum(_work(one.segment) * one.share_done for task, _ in in_hand for one in task)
            progress(done + begun, total)

    def seconds_per_second(self, segments: Sequence[Segment], trial_s: float) -> float:
        """How long this machine takes for a second of such audio, from a trial of about `trial_s`."""
        list(self.map(_discard, [segments[0]._replace(end_s=1)]))  # The first run is slower than the rest.
        began, self._collected_s = monotonic(), 0.0
        for _ in self.batches(_discard, segments):
            if monotonic() - began > trial_s:
                break
        scored_s = self._collected_s + sum(one.scored_s for task, _ in self._in_hand for one in task)
        return (monotonic() - began) / scored_s if scored_s else 0.0


def _discard(scored: ScoredSegment) -> None:
    deque(scored, maxlen=0)


def _with_size(segment: Segment) -> Segment:
    if segment.size is not None:
        return segment
    try:
        return segment._replace(size=os.stat(segment.path).st_size)  # noqa: PTH116 (a Path takes longer)
    except OSError:
        return segment._replace(size=0)


def _work(segment: Segment) -> int:
    """In bytes, counting 48 kHz and 16 bits for a part of a file."""
    size = segment.size or 1
    return size if segment.end_s is None else min(size, round((segment.end_s - segment.start_s) * 96_000) + 1)


def _take_task(waiting: deque[Segment]) -> list[ScoredSegment]:
    task, size = list[ScoredSegment](), 0
    while waiting and len(task) < _TASK_SEGMENTS and (not task or size + _work(waiting[0]) <= _TASK_BYTES):
        size += _work(waiting[0])
        task.append(ScoredSegment(waiting.popleft()))
    return task


def _cluster_executor() -> Callable[..., Executor]:
    try:
        from birdid.inference.cluster import ClusterExecutor
    except ModuleNotFoundError as error:
        if error.name not in ("dask", "distributed"):
            raise
        raise BirdidError(
            '`scheduler=` needs Dask. In the birdid folder, run: pip install ".[cluster]"'
        ) from None
    return ClusterExecutor
