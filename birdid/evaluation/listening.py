"""Several models hearing one recording, which is decoded once."""

import copy
import heapq
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from itertools import tee
from typing import Any

import msgspec
import numpy as np

from birdid.audio.stream import open_audio
from birdid.datasets.recording import Recording
from birdid.errors import AudioError
from birdid.inference.scorer import Hearing, Windows
from birdid.inference.windows import Windower
from birdid.models.model import Model


def variant(model: Model, **changes: Any) -> Model:
    """The same open graphs under a changed card."""
    for member in (*model.card.audio, *model.card.place):
        model.graph(member.graph)  # Only the file's own card can find them.
    changed = copy.copy(model)
    changed.card = msgspec.structs.replace(model.card, **changes)
    return changed


def _each_alone(blocks: Iterable[np.ndarray], size: int, window: int) -> Iterator[np.ndarray]:
    """Segments of `size` samples, with silence after each to fill a longer window."""
    windower = Windower(size, size, per_chunk=1)
    for block in blocks:
        for segment in windower.push(block):
            yield np.pad(segment.samples, ((0, window - size), (0, 0)))
    yield from (segment.samples for segment in windower.finish())


class Audience:
    """For one recording. `duration_s`, `problems` and `recording_logits` are complete once it is heard."""

    def __init__(self, models: Sequence[Model], pool: Executor | None = None) -> None:
        self._models = models
        self._hearings = [Hearing(model, pool=pool) for model in models]
        self.duration_s = 0.0
        self.problems: list[str] = []

    def listen_to(
        self, recording: Recording, segment_s: float | None = None
    ) -> Iterator[tuple[int, Windows]]:
        """`listen`, to the labelled stretch of a file. Raises AudioError if none of that can be read."""
        with open_audio(recording.path or "") as audio:
            blocks = audio.blocks(recording.start_s, recording.end_s)
            yield from self.listen(blocks, audio.sample_rate, segment_s)
        if not audio.duration_s:
            raise AudioError(audio.path, f"it has no audio from {recording.start_s:g} s on")
        if audio.partial:
            self.problems.append(f"{audio.path}: scored as far as it goes: {audio.notes[0]}")
        self.duration_s = audio.duration_s

    def listen(
        self, blocks: Iterable[np.ndarray], sample_rate: int, segment_s: float | None = None
    ) -> Iterator[tuple[int, Windows]]:
        """Yields a model's index with its next windows.

        With `segment_s`, which no window may be shorter than, each window holds one segment and nothing else.
        """

        def turns(index: int, own: Iterable[np.ndarray]) -> Iterator[tuple[float, int, Windows]]:
            window_s = self._models[index].card.window_s
            step_s = segment_s or window_s
            if step_s < window_s:
                own = _each_alone(own, round(step_s * sample_rate), round(window_s * sample_rate))
            for windows in self._hearings[index].listen(own, sample_rate):
                yield windows.end_s[-1] * step_s / window_s, index, windows

        # Taking turns by time keeps the models level, so that little audio waits in memory.
        each = [turns(index, own) for index, own in enumerate(tee(blocks, len(self._models)))]
        for _, index, windows in heapq.merge(*each, key=lambda turn: turn[0]):
            yield index, windows

    def recording_logits(self) -> list[np.ndarray]:
        return [hearing.recording_logits() for hearing in self._hearings]
