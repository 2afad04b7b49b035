"""Spreading work over threads with bounded memory. Decoding, resampling and ONNX Runtime free the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from birdid.errors import AudioError

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerPool(ThreadPoolExecutor):
    """A pool whose `submit` waits while it is busy, so that many readers cannot pile up decoded audio."""

    def __init__(self, workers: int | None = None) -> None:
        workers = workers or available_cores()
        super().__init__(workers)
        self._slots = threading.Semaphore(workers + 1)

    def submit(self, work: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        self._slots.acquire()
        future = super().submit(work, *args, **kwargs)
        future.add_done_callback(lambda _: self._slots.release())
        return future


def map_ahead(
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `pool.map`, but it takes at most `ahead` items more than it has answered."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    workers = workers or available_cores()
    with ThreadPoolExecutor(workers) as pool:
        yield from map_ahead(pool, work, items, 4 * workers)


def attempts(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result | AudioError]:
    """Like `in_order`, but a file that cannot be read gives its error in place of a result."""

    def attempt(item: Item) -> Result | AudioError:
        try:
            return work(item)
        except AudioError as error:
            return error

    return in_order(attempt, items)
