"""Analysing one file, from its path to what the store keeps of it."""

import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from birdid.audio.find import as_unicode
from birdid.audio.metadata.read import read_metadata
from birdid.audio.metadata.record import FileMetadata
from birdid.audio.stream import AudioStream
from birdid.errors import AudioError
from birdid.files import fingerprint
from birdid.inference.embeddings import EmbeddingSpool, quantise
from birdid.inference.runner import Runner, ScoredSegment, Segment
from birdid.models.card import Calibration
from birdid.models.logits import NOTHING, confidence
from birdid.progress import Progress, no_progress
from birdid.store.scores import RANK, RANKING_LENGTH, SCORE, Entry

MOST_SCORES = 20_000_000
LONGEST_DAYS = 49  # The store counts milliseconds in 32 bits.

_CHECKSUM_STEP = 499
_STAMPS = msgspec.json.Decoder(FileMetadata)


@dataclass(slots=True)
class Job:
    entry: Entry
    earlier: Entry | None = None
    """What the store holds of another file at the same path."""


class Analysis(NamedTuple):
    job: Job
    scores: np.ndarray
    ranking: np.ndarray
    embeddings: EmbeddingSpool | None = None


def stamps_bytes(path: str) -> bytes:
    stamps = (s._replace(recorder_id=as_unicode(s.recorder_id)) for s in read_metadata(path))
    return msgspec.json.encode(FileMetadata(*stamps))


def stamps_of(entry: Entry) -> FileMetadata:
    return _STAMPS.decode(entry.stamps)


def account_for(entry: Entry, audio: AudioStream, duration_s: float) -> None:
    entry.status, entry.reason = "partial" if audio.partial else "ok", "; ".join(audio.notes)
    entry.duration_s, entry.sample_rate, entry.channels = duration_s, audio.sample_rate, audio.channels


def failure(job: Job, reason: str) -> Analysis:
    entry = job.entry
    entry.status, entry.reason, entry.stamps = "failed", reason, entry.stamps or stamps_bytes(entry.path)
    return Analysis(job, np.empty(0, SCORE), np.empty(0, RANK))


class AudioChecksum:
    def __init__(self, sample_rate: int) -> None:
        self.value = self._frames = 0

    def add(self, block: np.ndarray) -> None:
        sampled = block[-self._frames % _CHECKSUM_STEP :: _CHECKSUM_STEP]
        self.value = zlib.crc32(sampled.tobytes(), self.value)
        self._frames += len(block)


def analyse(scored: ScoredSegment, calibration: Calibration, floor: float) -> Analysis:
    """Runs in the worker. The segment is `about` its job. A file that cannot be read is "failed"."""
    job = scored.segment.about
    entry, kept, embeddings = job.entry, bytearray(), EmbeddingSpool()
    entry.stamps, entry.fingerprint = stamps_bytes(entry.path), fingerprint(entry.path)
    try:
        for windows in scored:
            if windows.end_s[-1] > LONGEST_DAYS * 86400:
                raise AudioError(entry.path, f"it is longer than {LONGEST_DAYS} days: split it")
            start_ms, end_ms = windows.milliseconds()
            kept += _scores(start_ms, end_ms, confidence(windows.logits, calibration), floor).tobytes()
            if len(kept) > MOST_SCORES * SCORE.itemsize:
                advice = "split it, or use less overlap or a higher threshold"
                raise AudioError(entry.path, f"it has over {MOST_SCORES:,} scores to keep: {advice}")
            if windows.embeddings is not None:
                embeddings.add(start_ms, end_ms, quantise(windows.embeddings))
    except AudioError as error:
        return failure(job, error.reason)
    entry.audio_checksum = scored.signature.value
    account_for(entry, scored.audio, scored.audio.duration_s)
    return Analysis(job, np.frombuffer(kept, SCORE), _ranking(scored.recording_logits()), embeddings)


def analyse_all(
    jobs: deque[Job], runner: Runner, calibration: Calibration, floor: float, progress: Progress = no_progress
) -> Iterator[list[Analysis]]:
    """Empties `jobs`. Twice a second it yields the finished ones, if any, in order."""
    reduce = partial(analyse, calibration=calibration, floor=floor)
    segments = [Segment(job.entry.path, size=job.entry.size, about=job) for job in jobs]
    for finished in runner.batches(reduce, segments, progress):
        pairs = [(jobs.popleft(), one) for one in finished]
        yield [failure(job, one.reason) if isinstance(one, AudioError) else one for job, one in pairs]


def _scores(start_ms: np.ndarray, end_ms: np.ndarray, confidences: np.ndarray, floor: float) -> np.ndarray:
    found = np.flatnonzero(confidences >= floor)
    window, species = np.divmod(found, confidences.shape[1])
    scores = np.empty(len(found), SCORE)
    scores["start_ms"], scores["end_ms"] = start_ms[window], end_ms[window]
    scores["species"], scores["confidence"] = species, confidences.ravel()[found]
    return scores


def _ranking(logits: np.ndarray) -> np.ndarray:
    best = np.argpartition(-logits, min(RANKING_LENGTH, len(logits)) - 1)[:RANKING_LENGTH]
    best = np.sort(best[logits[best] > NOTHING + 1e-3])  # Silence ranks nothing.
    ranking = np.empty(len(best), RANK)
    ranking["species"], ranking["logit"] = best, logits[best]
    return ranking
