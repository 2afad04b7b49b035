"""One model's outputs for the windows of a recording, and for the recording as a whole."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from birdid.errors import UsageError
from birdid.inference.channels import Channel, Downmixer, check_channel, distinct_signals, is_flat, mix
from birdid.inference.pooling import LogMeanExp, OnePass
from birdid.inference.resampling import FULL_BAND_RATE, network_windows, with_band_filled
from birdid.inference.thorough import Neighbourhood, denoised
from birdid.inference.windows import (
    CHUNK_WINDOWS,
    WindowChunk,
    Windower,
    WindowOutputs,
    concatenate,
    windows_per_chunk,
)
from birdid.models.card import AudioMember
from birdid.models.frontends import network_input, passes_gate
from birdid.models.logits import SILENCE_LOGIT, blend, log_mean_exp, log_odds
from birdid.models.model import Model

MIN_STEP_S = 0.05
GPU_BATCH_WINDOWS = 64
_VIEW_TEMPERATURE = 3


class ScoreOptions(NamedTuple):
    overlap_s: float = 0.0
    channel: Channel = "auto"
    thorough: bool = False
    embeddings: bool = False
    """Those of the model's first member that has any."""
    window_s: float | None = None
    """In place of the model's own. A network covers a longer window with several, and pads a shorter one."""


class ChunkOutputs(NamedTuple):
    windows: WindowOutputs
    member_logits: list[np.ndarray]
    last: bool


class Scorer:
    """Threads may share one. A window's outputs do not depend on what else is scored with it."""

    def __init__(self, model: Model, options: ScoreOptions = ScoreOptions()) -> None:  # noqa: B008 (frozen)
        card = model.card
        self.model, self.options = model, options
        self.window_s = options.window_s or card.window_s
        if not card.audio:
            raise UsageError(f"{card.name} knows only dates and places. Join it to an audio model first.")
        if not 0 <= options.overlap_s <= self.window_s - MIN_STEP_S:
            raise UsageError(
                f"the overlap must be from 0 to {self.window_s - MIN_STEP_S:g} s for {card.name}"
            )
        check_channel(options.channel)
        self._embedder = next((one for one in card.audio if options.embeddings and one.embedding), None)
        if options.embeddings and not self._embedder:
            raise UsageError(f"the model {card.name} gives no embeddings")
        self.batch_windows = GPU_BATCH_WINDOWS if model.device == "cuda" else CHUNK_WINDOWS
        """So many are worth collecting for one call of `score_chunks`."""

    def score(self, samples: np.ndarray, sample_rate: int) -> WindowOutputs:
        """For sound in memory: mono, or (frame, channel)."""
        return self.score_recording(samples, sample_rate)[0]

    def score_recording(self, samples: np.ndarray, sample_rate: int) -> tuple[WindowOutputs, np.ndarray]:
        """Like `score`, and also the logits of the whole."""
        block = np.asarray(samples, np.float32).reshape(len(samples), -1)
        recording = RecordingScorer(self, sample_rate, block.shape[1])
        chunks = (*recording.push(block), *recording.finish())
        parts = [
            part for chunk in chunks for part in recording.add(*self.score_chunks([(chunk, sample_rate)]))
        ]
        return concatenate(parts), recording.logits()

    def score_chunks(self, chunks: Sequence[tuple[WindowChunk, int]]) -> list[ChunkOutputs]:
        """Takes chunks of any recordings, each with its sample rate, and runs them as one batch."""
        card, outputs = self.model.card, []
        by_member = [self._score_member(member, chunks) for member in card.audio]
        for (chunk, rate), *members in zip(chunks, *by_member, strict=True):
            start_s = (chunk.offset + np.array(chunk.starts)) / rate
            end_s = np.minimum(start_s + self.window_s, (chunk.offset + len(chunk.samples)) / rate)
            logits = [own for own, _ in members]
            embeddings = next((own for _, own in members if own is not None), None)
            windows = WindowOutputs(start_s, end_s, blend(card.audio, logits, len(card.species)), embeddings)
            outputs.append(ChunkOutputs(windows, logits, chunk.last))
        return outputs

    def classes(self, member: AudioMember) -> int:
        return len(self.model.card.species if member.classes is None else member.classes)

    def _score_member(
        self, member: AudioMember, chunks: Sequence[tuple[WindowChunk, int]]
    ) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """For each chunk, the member's logits and embeddings of its windows.

        The network runs on every view of every signal, in as many of its own windows as cover one of ours.
        Views are averaged. Of the signals and the covering windows, the highest logit counts.
        """
        cover = math.ceil(self.window_s / member.window_s - 1e-9)
        views, shapes = [], []
        for chunk, rate in chunks:
            signals = [
                self._views(member, signal, rate, chunk.starts, cover)
                for signal in distinct_signals(chunk.samples)
            ]
            views += [view for of_signal in signals for view in of_signal]
            shapes.append((len(signals), len(signals[0]), len(chunk.starts), cover))
        windows, audible = views[0] if len(views) == 1 else map(np.concatenate, zip(*views, strict=True))
        all_logits, all_embeddings = self._run(member, windows, audible)
        outputs, rows = [], slice(0, 0)
        for shape in shapes:
            rows = slice(rows.stop, rows.stop + math.prod(shape))
            logits, embeddings = self._of_views(all_logits[rows].reshape(*shape, -1)).max(axis=2), None
            if all_embeddings is not None:
                of_plain_view = all_embeddings[rows].reshape(*shape, -1)[:, 0].mean(axis=2)
                embeddings = of_plain_view[logits.max(axis=2).argmax(axis=0), np.arange(shape[2])]
            outputs.append((logits.max(axis=0), embeddings))
        return outputs

    def _views(
        self, member: AudioMember, signal: np.ndarray, rate: int, starts: list[int], cover: int
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The member's windows at its own rate, plain and altered, each with which of them hold any sound."""
        frontend, length_s = member.frontend, min(member.window_s, self.window_s)
        length = round(length_s * rate)
        positions = np.add.outer(starts, np.linspace(0, self.window_s - length_s, cover) * rate).ravel()
        audible = np.array([not is_flat(signal[at : at + length]) for at in positions.round().astype(int)])
        windows = network_windows(signal, rate, positions, length_s, frontend)
        if missing := round(member.window_s * frontend.sample_rate) - windows.shape[1]:
            windows = np.pad(windows, ((0, 0), (0, missing)))
        views = [windows]
        if rate < min(FULL_BAND_RATE, frontend.sample_rate) and frontend.kind == "waveform":
            views.append(with_band_filled(windows, rate / frontend.sample_rate))
        if self.options.thorough:
            views += [denoised(view, frontend.sample_rate) for view in views]
        return [(view, audible) for view in views]

    def _of_views(self, logits: np.ndarray) -> np.ndarray:
        """The mean over the second axis, which holds the views in the order of `_views`."""
        if self.options.thorough:  # The higher counts more: denoising also removes a song that never pauses.
            logits = log_mean_exp(np.stack(np.split(logits, 2, axis=1)), 0, _VIEW_TEMPERATURE)
        return log_mean_exp(logits, 1, -_VIEW_TEMPERATURE)  # A name must hold with the band empty and filled.

    def _run(
        self, member: AudioMember, windows: np.ndarray, audible: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        logits = np.full((len(windows), self.classes(member)), SILENCE_LOGIT, np.float32)
        embeddings = []
        if not audible.all():
            windows = windows[audible]
        rows = np.flatnonzero(audible)
        size = GPU_BATCH_WINDOWS if self.model.device == "cuda" else member.batch_size
        for first in range(0, len(windows), size):
            some, inputs = (
                rows[first : first + size],
                network_input(windows[first : first + size], member.frontend),
            )
            scores, *embedded = self._run_graph(member, inputs)
            if member.gives == "probabilities":
                scores = log_odds(scores)
            counts = passes_gate(inputs, member.frontend)[:, None] & np.isfinite(scores)
            logits[some] = np.where(counts, scores, SILENCE_LOGIT)
            embeddings += embedded
        if member is not self._embedder:
            return logits, None
        of_all = np.zeros(
            (len(audible), embeddings[0].shape[1] if embeddings else self._features), np.float32
        )
        if embeddings:
            of_all[rows] = np.nan_to_num(np.concatenate(embeddings))
        return logits, of_all

    def _run_graph(self, member: AudioMember, inputs: np.ndarray) -> list[np.ndarray]:
        names = [
            member.output,
            *([member.embedding] if member.embedding and member is self._embedder else []),
        ]
        count = len(inputs)
        if self.model.device == "cuda":  # It searches for its kernels anew with each new shape.
            inputs = inputs.take(np.arange(GPU_BATCH_WINDOWS), axis=0, mode="clip")
        return [output[:count] for output in self.model.graph(member.graph).run(inputs, *names)]

    @cached_property
    def _features(self) -> int:
        member = self._embedder
        assert member
        silence = np.zeros((1, round(member.window_s * member.frontend.sample_rate)), np.float32)
        return self._run_graph(member, network_input(silence, member.frontend))[1].shape[1]


class RecordingScorer:
    """One recording on its way through a `Scorer`: blocks become chunks, whose outputs return in order.

    Windows start at even steps until one reaches the end. That last one is scored however little it holds,
    filled up with silence or, if thorough, moved back to end with the recording.
    """

    def __init__(self, scorer: Scorer, sample_rate: int, channels: int) -> None:
        self._scorer, self._card, options = scorer, scorer.model.card, scorer.options
        size = round(scorer.window_s * sample_rate)
        step = (scorer.window_s - options.overlap_s) * sample_rate
        full_last = options.thorough and options.window_s is None
        self._downmixer = Downmixer(options.channel, sample_rate, channels)
        self._windower = Windower(size, step, windows_per_chunk(size, channels), full_last)
        self._neighbourhood = Neighbourhood() if options.thorough else None
        self._pools = [LogMeanExp() for _ in self._card.audio]
        self._passes = {
            at: OnePass(scorer.model.graph(member.graph), member.frontend, member.geometry, sample_rate)
            for at, member in enumerate(self._card.audio)
            if member.geometry
        }
        self._passed: dict[int, np.ndarray] = {}

    def push(self, block: np.ndarray) -> Iterator[WindowChunk]:
        """Takes (frame, channel) blocks. Their sizes change nothing."""
        return self._chunks(self._downmixer.push(block))

    def finish(self) -> Iterator[WindowChunk]:
        yield from self._chunks(self._downmixer.finish())
        yield from self._windower.finish()
        self._passed = {at: one_pass.finish() for at, one_pass in self._passes.items()}

    def _chunks(self, blocks: Iterator[np.ndarray]) -> Iterator[WindowChunk]:
        for block in blocks:
            for one_pass in self._passes.values():
                one_pass.push(mix(block))
            yield from self._windower.push(block)

    def add(self, outputs: ChunkOutputs) -> Iterator[WindowOutputs]:
        for pool, logits in zip(self._pools, outputs.member_logits, strict=True):
            pool.add(logits)
        if self._neighbourhood:
            yield from self._neighbourhood.add(outputs.windows, outputs.last)
        else:
            yield outputs.windows

    def logits(self) -> np.ndarray:
        """One for each species, once every chunk's outputs have been added."""
        logits = [
            np.broadcast_to(self._passed.get(at, pool.result()), self._scorer.classes(member))
            for at, (member, pool) in enumerate(zip(self._card.audio, self._pools, strict=True))
        ]
        return blend(self._card.audio, logits, len(self._card.species)).copy()
