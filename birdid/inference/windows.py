"""Cutting a stream of samples into windows, a few at a time, and what a model makes of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

CHUNK_WINDOWS = 8
CHUNK_SAMPLES = 4_000_000
"""Audio at a very high rate, or with many channels, has fewer windows in a chunk."""
_MOST_MOVED = 5 / 6
"""Of a step. Any further, and the last window would only repeat the one before."""


class WindowChunk(NamedTuple):
    samples: np.ndarray
    offset: int
    """The position of the first sample in the whole stream."""
    starts: list[int]
    """Where each window starts in `samples`. The stream's last window may run past their end."""
    last: bool


class WindowOutputs(NamedTuple):
    start_s: np.ndarray
    """From the start of what was read."""
    end_s: np.ndarray
    logits: np.ndarray
    """(window, species)"""
    embeddings: np.ndarray | None
    """(window, feature). Those of a silent window are zero."""
    model: int = 0
    """Its position among a runner's models."""

    def milliseconds(self) -> tuple[np.ndarray, np.ndarray]:
        """Starts and ends. Ends are rounded down, so that none passes the end of the file."""
        end_ms = (self.end_s * 1000 + 1e-6).astype(np.uint32)
        return np.minimum(np.rint(self.start_s * 1000).astype(np.uint32), end_ms), end_ms


def concatenate(parts: Sequence[WindowOutputs]) -> WindowOutputs:
    return WindowOutputs(
        np.concatenate([part.start_s for part in parts]),
        np.concatenate([part.end_s for part in parts]),
        np.concatenate([part.logits for part in parts]),
        None if parts[0].embeddings is None else np.concatenate([part.embeddings for part in parts]),
        parts[0].model,
    )


def windows_per_chunk(size: int, channels: int) -> int:
    return min(CHUNK_WINDOWS, max(1, CHUNK_SAMPLES // (size * channels)))


class Windower:
    """Windows of `size` samples start every `step` (which may be fractional), until one reaches the end."""

    def __init__(self, size: int, step: float, per_chunk: int, full_last: bool = False) -> None:
        """With `full_last`, the last window moves back to end with the stream, unless it adds very little."""
        self._full_last, self._before = full_last, np.empty(0)
        self._size, self._step, self._per_chunk = size, step, per_chunk
        self._blocks: list[np.ndarray] = []
        self._window = 0
        self._received = 0

    def _start(self, window: int) -> int:
        return round(window * self._step)

    def _span(self, windows: int) -> int:
        return self._start(self._window + windows - 1) + self._size - self._start(self._window)

    def _held(self) -> int:
        return self._received - self._start(self._window)

    def _take(self, windows: int, last: bool) -> WindowChunk:
        samples = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        offset = self._start(self._window)
        starts = [self._start(self._window + index) - offset for index in range(windows)]
        chunk = WindowChunk(samples[: self._span(windows)], offset, starts, last)
        self._window += windows
        self._before, *self._blocks = np.split(samples, [self._start(self._window) - offset])
        return chunk

    def push(self, block: np.ndarray) -> Iterator[WindowChunk]:
        self._blocks.append(block)
        self._received += len(block)
        while self._held() > self._span(self._per_chunk):
            yield self._take(self._per_chunk, last=False)

    def finish(self) -> Iterator[WindowChunk]:
        if self._received:
            windows = next(n for n in range(1, self._per_chunk + 1) if self._span(n) >= self._held())
            before, chunk = self._before, self._take(windows, last=True)
            yield self._moved_back(chunk, before) if self._full_last else chunk

    def _moved_back(self, chunk: WindowChunk, before: np.ndarray) -> WindowChunk:
        missing = chunk.starts[-1] + self._size - len(chunk.samples)
        needed = max(missing - chunk.starts[-1], 0)
        if needed > len(before) or missing > _MOST_MOVED * self._step:
            return chunk
        samples = np.concatenate([before[-needed:], chunk.samples]) if needed else chunk.samples
        return WindowChunk(
            samples, chunk.offset - needed, [*chunk.starts[:-1], len(samples) - self._size], True
        )


def padded_windows(samples: np.ndarray, starts: list[int], size: int) -> np.ndarray:
    """Mono windows as rows, with zeros past the end of the samples."""
    end = len(starts) * size
    if starts == list(range(0, end, size)) and len(samples) >= end:
        return samples[:end].reshape(-1, size)
    windows = np.zeros((len(starts), size), np.float32)
    for window, start in zip(windows, starts, strict=True):
        present = samples[start : start + size]
        window[: len(present)] = present
    return windows
