"""One model listening to one recording: logits for each window, and for the recording as a whole."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

import numpy as np
import soxr

from birdid.errors import AudioError, UsageError
from birdid.inference.channels import Channel, check_channel, is_flat, mix, signals_to_hear
from birdid.inference.one_pass import OnePass
from birdid.inference.pooling import LogMeanExp
from birdid.inference.windows import Chunk, Windower, padded_windows
from birdid.models.card import AudioMember
from birdid.models.frontends import network_input, passes_gate
from birdid.models.logits import NOTHING, blend, log_odds
from birdid.models.model import Model
from birdid.parallel import available_cores, map_ahead

MIN_STEP_S = 0.05
_CHUNK_WINDOWS = 8
_CHUNK_SAMPLES = 4_000_000


class Windows(NamedTuple):
    start_s: np.ndarray
    end_s: np.ndarray
    logits: np.ndarray
    """(window, species)"""
    embeddings: np.ndarray | None


class _Heard(NamedTuple):
    """One member's answer for some windows."""

    logits: np.ndarray
    embeddings: np.ndarray | None


class Hearing:
    def __init__(
        self,
        model: Model,
        overlap_s: float = 0.0,
        channel: Channel = "auto",
        pool: Executor | None = None,
        embeddings: bool = False,
    ) -> None:
        """`pool` is best a `WorkerPool`. Embeddings are those of the first member that has any."""
        card = model.card
        if not card.audio:
            raise UsageError(f"{card.name} knows only dates and places. Join it to an audio model first.")
        if not 0 <= overlap_s <= card.window_s - MIN_STEP_S:
            raise UsageError(
                f"the overlap must be from 0 to {card.window_s - MIN_STEP_S:g} s for {card.name}"
            )
        check_channel(channel)
        self._embedder = next((member for member in card.audio if embeddings and member.embedding), None)
        if embeddings and not self._embedder:
            raise UsageError(f"the model {card.name} gives no embeddings")
        self._model, self._card = model, card
        self._step_s, self._channel, self._pool = card.window_s - overlap_s, channel, pool
        self._pooled = [LogMeanExp() for _ in card.audio]
        self._one_pass: dict[int, np.ndarray] = {}

    def listen(self, blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[Windows]:
        """Take (frame, channel) blocks. The answer does not depend on their sizes, nor on the pool."""
        hear = partial(self._hear_chunk, sample_rate=sample_rate)
        chunks = self._chunks(blocks, sample_rate)
        ahead = 2 * available_cores()
        for windows, by_member in (
            map_ahead(self._pool, hear, chunks, ahead) if self._pool else map(hear, chunks)
        ):
            for pooled, logits in zip(self._pooled, by_member, strict=True):
                pooled.add(logits)
            yield windows

    def recording_logits(self) -> np.ndarray:
        """One logit for each species, once `listen` has ended."""
        logits = [
            np.broadcast_to(self._one_pass.get(index, pooled.result()), self._outputs(member))
            for index, (member, pooled) in enumerate(zip(self._card.audio, self._pooled, strict=True))
        ]
        return blend(self._card.audio, logits, len(self._card.species)).copy()

    def _outputs(self, member: AudioMember) -> int:
        return len(self._card.species if member.classes is None else member.classes)

    def _chunks(self, blocks: Iterable[np.ndarray], sample_rate: int) -> Iterator[Chunk]:
        passes = {
            index: OnePass(self._model.graph(member.graph), member.frontend, member.geometry, sample_rate)
            for index, member in enumerate(self._card.audio)
            if member.geometry
        }
        size = round(self._card.window_s * sample_rate)
        windower = None
        for block in blocks:
            channels = block.shape[1]
            if windower is None:
                if isinstance(self._channel, int) and self._channel > channels:
                    raise AudioError("the recording", f"has no channel {self._channel}, only {channels}")
                per_chunk = min(_CHUNK_WINDOWS, max(1, _CHUNK_SAMPLES // (size * channels)))
                windower = Windower(size, self._step_s * sample_rate, per_chunk)
            for one_pass in passes.values():
                one_pass.push(block[:, self._channel - 1] if isinstance(self._channel, int) else mix(block))
            yield from windower.push(block)
        if windower:
            yield from windower.finish()
            self._one_pass = {index: one_pass.finish() for index, one_pass in passes.items()}

    def _hear_chunk(self, chunk: Chunk, sample_rate: int) -> tuple[Windows, list[np.ndarray]]:
        signals = signals_to_hear(chunk.samples, self._channel)
        by_member, embeddings = [], None
        for member in self._card.audio:
            heard = [self._hear_signal(member, signal, chunk.starts, sample_rate) for signal in signals]
            logits = np.stack([answer.logits for answer in heard])
            by_member.append(logits.max(axis=0))
            if member is self._embedder:
                clearest = logits.max(axis=2).argmax(axis=0)
                stacked = np.array([answer.embeddings for answer in heard])
                embeddings = stacked[clearest, np.arange(len(chunk.starts))]
        start_s = (chunk.offset + np.array(chunk.starts)) / sample_rate
        end_s = np.minimum(start_s + self._card.window_s, (chunk.offset + len(chunk.samples)) / sample_rate)
        blended = blend(self._card.audio, by_member, len(self._card.species))
        return Windows(start_s, end_s, blended, embeddings), by_member

    def _hear_signal(self, member: AudioMember, signal: np.ndarray, starts: list[int], rate: int) -> _Heard:
        """Each of the card's windows gets the highest logits of the member's windows that cover it."""
        cover = math.ceil(self._card.window_s / member.window_s - 1e-9)
        shifts = np.linspace(0, self._card.window_s - member.window_s, cover) * rate
        positions = np.add.outer(starts, shifts).ravel()
        length = round(member.window_s * rate)
        audible = np.array([not is_flat(signal[at : at + length]) for at in positions.round().astype(int)])
        own_rate = member.frontend.sample_rate
        if rate != own_rate:
            signal = soxr.resample(signal, rate, own_rate)
        own_starts = (positions * own_rate / rate).round().astype(int).tolist()
        windows = padded_windows(signal, own_starts, round(member.window_s * own_rate))
        logits, embeddings = self._run(member, windows, audible)
        return _Heard(
            logits.reshape(len(starts), cover, -1).max(axis=1),
            None if embeddings is None else embeddings.reshape(len(starts), cover, -1).mean(axis=1),
        )

    def _run(self, member: AudioMember, windows: np.ndarray, audible: np.ndarray) -> _Heard:
        graph = self._model.graph(member.graph)
        extra = [member.embedding] if member.embedding and member is self._embedder else []
        logits = np.full((len(windows), self._outputs(member)), NOTHING, np.float32)
        embeddings = []
        for first in range(0, len(windows), member.batch_size):
            rows = slice(first, first + member.batch_size)
            if not (extra or audible[rows].any()):
                continue
            inputs = network_input(windows[rows], member.frontend)
            scored = audible[rows] & passes_gate(inputs, member.frontend)
            scores, *embedded = graph.run(inputs, member.output, *extra)
            if member.gives == "probabilities":
                scores = log_odds(scores)
            np.copyto(logits[rows], scores, where=scored[:, None] & np.isfinite(scores))
            embeddings += embedded
        return _Heard(logits, np.nan_to_num(np.concatenate(embeddings)) if embeddings else None)
