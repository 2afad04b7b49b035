"""Analysing many files at once: a crew of threads or machines takes them, and they return in order."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from time import monotonic
from typing import Any, Protocol

from birdid.models.model import Model
from birdid.parallel import WorkerPool
from birdid.progress import Progress
from birdid.store.scores import Settings
from birdid.survey.analysis import Analysis, Job, Listener

_BATCH_S = 0.5
_FILES_AHEAD = 16
"""For each worker: enough to stay busy while a batch is written."""


class Crew(Protocol):
    devices: set[str]
    """Those that the model has run on."""

    def size(self) -> int:
        """How many files it can work on at once, for now."""

    def submit(self, jobs: list[Job], settings: Settings) -> list[Future[Any]]: ...

    def collect(self, job: Job, finished: Future[Any]) -> Analysis: ...

    def close(self) -> None:
        """Abandons the files in hand."""


class LocalCrew:
    """Readers each decode one file and hand its windows to a shared pool, so a long file uses all cores."""

    def __init__(self, model: Model, workers: int, end_s: float | None = None) -> None:
        self.devices = {model.device}
        self._workers = workers
        self._readers, self._pool = ThreadPoolExecutor(workers), WorkerPool(workers)
        self._listener = Listener(model, self._pool if workers > 1 else None, end_s)

    def size(self) -> int:
        return self._workers

    def submit(self, jobs: list[Job], settings: Settings) -> list[Future[Analysis]]:
        return [self._readers.submit(self._listener.analyse, job, settings) for job in jobs]

    def collect(self, job: Job, finished: Future[Analysis]) -> Analysis:
        return finished.result()

    def close(self) -> None:
        self._listener.stopped.set()
        self._readers.shutdown(cancel_futures=True)
        self._pool.shutdown()


def analyse_all(
    jobs: deque[Job], crew: Crew, settings: Settings, progress: Progress | None = None
) -> Iterator[list[Analysis]]:
    """Empties `jobs`. Twice a second it yields the finished ones, if any, in order. Progress is in bytes."""
    total, done = sum(job.entry.size for job in jobs), 0
    in_hand: deque[tuple[Job, Future[Any]]] = deque()

    def hand_out(most: int) -> None:
        if jobs and len(in_hand) <= most * 3 / 4:  # Many at once cost a cluster less.
            some = [jobs.popleft() for _ in range(min(most - len(in_hand), len(jobs)))]
            in_hand.extend(zip(some, crew.submit(some, settings), strict=True))

    while jobs or in_hand:
        most = _FILES_AHEAD * max(crew.size(), 1)
        hand_out(most)
        finished, deadline = [], monotonic() + _BATCH_S
        try:
            while (
                in_hand and (patience := deadline - monotonic()) > 0 and wait([in_hand[0][1]], patience).done
            ):
                finished.append(crew.collect(*in_hand.popleft()))
                hand_out(most)
        finally:
            yield finished  # Also after a failure or a Ctrl-C, so that they are kept.
        done += sum(analysis.job.entry.size for analysis in finished)
        if progress:
            progress(done + sum(job.entry.size * job.share_done for job, _ in in_hand), total)
