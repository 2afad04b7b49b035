"""From some segments of recordings to their windows' outputs: decode, cut, batch and score, as one stream."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass, field
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from birdid.audio.stream import AudioStream, open_audio
from birdid.errors import AudioError
from birdid.inference.scorer import ChunkOutputs, RecordingScorer, Scorer
from birdid.inference.windows import CHUNK_SAMPLES, CHUNK_WINDOWS, WindowChunk, WindowOutputs
from birdid.parallel import available_cores, map_ahead

Result = TypeVar("Result")


class Segment(NamedTuple):
    path: str | Path
    start_s: float = 0.0
    end_s: float | None = None
    size: int | None = None
    """Of the file, in bytes, where that is known already."""
    about: Any = None
    """Whatever else `reduce` needs to know of it."""


class Signature(Protocol):
    """Made from a sample rate, and shown each decoded (frame, channel) block."""

    def add(self, block: np.ndarray) -> None: ...


class ScoredSegment:
    """Iterate once for its windows, which raises AudioError if it cannot be read. The rest is then known."""

    audio: AudioStream
    signature: Any

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.scored_s = 0.0
        self.share_done = 0.0
        self._expected_s: float | None = None
        self._recordings: list[RecordingScorer] = []
        self._error: AudioError | None = None
        self._pieces: Iterable[_Piece] = ()
        self._abandoned = False

    def __iter__(self) -> Iterator[WindowOutputs]:
        for piece in self._pieces:
            for windows in self._recordings[piece.model].add(piece.outputs) if piece.outputs else ():
                self.scored_s = float(windows.end_s[-1])
                self.share_done = min(self.scored_s / self._expected_s, 1) if self._expected_s else 0
                yield windows._replace(model=piece.model)
        if self._error:
            raise self._error

    def recording_logits(self, model: int = 0) -> np.ndarray:
        """One for each species, for the segment as a whole."""
        return self._recordings[model].logits()


class _Piece(NamedTuple):
    """A chunk on its way to one model, the outputs on their way back, or, with neither, a segment's end."""

    scored: ScoredSegment
    model: int = 0
    chunk: WindowChunk | None = None
    outputs: ChunkOutputs | None = None


Reduce = Callable[[ScoredSegment], Result]


@dataclass
class Pipeline:
    """Many threads may call `run` at once."""

    scorers: Sequence[Scorer]
    signature: Callable[[int], Signature] | None = None
    pool: Executor | None = None
    """Scores the batches, so that one long file uses all cores."""
    stopped: threading.Event = field(default_factory=threading.Event)

    def run(self, reduce: Reduce[Result], segments: Sequence[ScoredSegment]) -> list[Result | AudioError]:
        batches = self._batches(chain.from_iterable(map(self._read, segments)))
        if self.pool:
            scored_batches = map_ahead(self.pool, self._score, batches, 2 * available_cores())
        else:
            scored_batches = map(self._score, batches)
        results: list[Result | AudioError] = []
        for scored, pieces in groupby(chain.from_iterable(scored_batches), lambda piece: piece.scored):
            scored._pieces = pieces
            try:
                results.append(reduce(scored))
            except AudioError as error:
                results.append(error.with_traceback(None))
            scored._abandoned, scored.share_done = True, 1
            scored._pieces, scored._recordings, scored.signature = (), [], None  # Its task may wait a while.
        return results

    def _read(self, scored: ScoredSegment) -> Iterator[_Piece]:
        try:
            with open_audio(scored.segment.path) as scored.audio:
                yield from self._chunks(scored)
        except AudioError as error:
            scored._error = error
        yield _Piece(scored)

    def _chunks(self, scored: ScoredSegment) -> Iterator[_Piece]:
        audio, (path, start_s, end_s, *_) = scored.audio, scored.segment
        channel = self.scorers[0].options.channel
        if isinstance(channel, int) and channel > audio.channels:
            raise AudioError(path, f"has no channel {channel}, only {audio.channels}")
        scored._expected_s = max((end_s or audio.expected_s or 0) - start_s, 0)
        scored._recordings = [RecordingScorer(one, audio.sample_rate, audio.channels) for one in self.scorers]
        scored.signature = self.signature and self.signature(audio.sample_rate)
        for block in audio.blocks(start_s, end_s):
            if self.stopped.is_set():
                raise CancelledError
            if scored._abandoned:
                return
            if self.signature:
                scored.signature.add(block)
            for at, recording in enumerate(scored._recordings):
                yield from (_Piece(scored, at, chunk) for chunk in recording.push(block))
        if not audio.duration_s:
            raise AudioError(path, f"it has no audio from {start_s:g} s on")
        for at, recording in enumerate(scored._recordings):
            yield from (_Piece(scored, at, chunk) for chunk in recording.finish())

    def _batches(self, pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
        batch, windows, samples = list[_Piece](), 0, 0
        wanted = sum(scorer.batch_windows for scorer in self.scorers)
        for piece in pieces:
            batch.append(piece)
            if piece.chunk:
                windows += len(piece.chunk.starts)
                samples += piece.chunk.samples.size
            if windows >= wanted or samples >= wanted * CHUNK_SAMPLES // CHUNK_WINDOWS:
                yield batch
                batch, windows, samples = [], 0, 0
        yield batch

    def _score(self, batch: list[_Piece]) -> list[_Piece]:
        returned = list(batch)
        for model, scorer in enumerate(self.scorers):
            chunks = {
                at: (piece.chunk, piece.scored.audio.sample_rate)
                for at, piece in enumerate(batch)
                if piece.chunk and piece.model == model
            }
            for at, outputs in zip(
                chunks, scorer.score_chunks([*chunks.values()]) if chunks else (), strict=True
            ):
                returned[at] = _Piece(batch[at].scored, model, None, outputs)
        return returned
