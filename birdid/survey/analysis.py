"""Listening to one file, from its path to what the store keeps of it."""

import threading
import zlib
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from birdid.audio.find import as_unicode
from birdid.audio.metadata.read import read_metadata
from birdid.audio.metadata.record import FileMetadata
from birdid.audio.stream import AudioStream, open_audio
from birdid.errors import AudioError
from birdid.inference.scorer import Hearing, Windows
from birdid.models.logits import NOTHING
from birdid.models.model import Model
from birdid.store.locate import fingerprint
from birdid.store.scores import RANK, RANKING_LENGTH, SCORE, Entry, Settings

MOST_SCORES = 20_000_000
LONGEST_DAYS = 49  # The store counts milliseconds in 32 bits.

_CHECKSUM_STEP = 499
_STAMPS = msgspec.json.Decoder(FileMetadata)


@dataclass(slots=True)
class Job:
    entry: Entry
    earlier: Entry | None = None
    """What the store holds of another file at the same path."""
    heard_s: float = 0.0
    share_done: float = 0.0


class Analysis(NamedTuple):
    job: Job
    scores: np.ndarray
    ranking: np.ndarray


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


@dataclass
class Listener:
    """Many threads may call `analyse` at once."""

    model: Model
    pool: Executor | None = None
    end_s: float | None = None
    """To hear only the start of each file."""
    stopped: threading.Event = field(default_factory=threading.Event)

    def analyse(self, job: Job, settings: Settings) -> Analysis:
        """Fills in the job's entry. A file that cannot be read is "failed", and has no scores."""
        entry = job.entry
        entry.stamps, entry.fingerprint = stamps_bytes(entry.path), fingerprint(entry.path)
        try:
            with open_audio(entry.path) as audio:
                scores, ranking = self._listen(job, audio, settings)
        except AudioError as error:
            return failure(job, error.reason)
        account_for(entry, audio, audio.duration_s)
        return Analysis(job, scores, ranking)

    def _listen(self, job: Job, audio: AudioStream, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        hearing = Hearing(self.model, settings.overlap_s, settings.channel, self.pool)
        expected_s, kept = audio.expected_s, bytearray()
        for windows in hearing.listen(self._blocks(job.entry, audio), audio.sample_rate):
            if windows.end_s[-1] > LONGEST_DAYS * 86400:
                raise AudioError(audio.path, f"it is longer than {LONGEST_DAYS} days: split it")
            kept += self._scores(windows, settings.floor).tobytes()
            if len(kept) > MOST_SCORES * SCORE.itemsize:
                advice = "split it, or use less overlap or a higher threshold"
                raise AudioError(audio.path, f"it has over {MOST_SCORES:,} scores to keep: {advice}")
            job.heard_s = float(windows.end_s[-1])
            job.share_done = min(job.heard_s / expected_s, 1) if expected_s else 0
        return np.frombuffer(kept, SCORE), _ranking(hearing.recording_logits())

    def _blocks(self, entry: Entry, audio: AudioStream) -> Iterator[np.ndarray]:
        frames = 0
        for block in audio.blocks(0, self.end_s):
            if self.stopped.is_set():
                raise CancelledError
            sampled = block[-frames % _CHECKSUM_STEP :: _CHECKSUM_STEP]
            entry.audio_checksum = zlib.crc32(sampled.tobytes(), entry.audio_checksum)
            frames += len(block)
            yield block

    def _scores(self, windows: Windows, floor: float) -> np.ndarray:
        confidence = self.model.confidence(windows.logits)
        found = np.flatnonzero(confidence >= floor)
        window, species = np.divmod(found, confidence.shape[1])
        scores = np.empty(len(found), SCORE)
        # Ends are rounded down, so that none passes the end of the file, and no start passes its end.
        scores["end_ms"] = windows.end_s[window] * 1000 + 1e-6
        scores["start_ms"] = np.minimum(np.rint(windows.start_s[window] * 1000), scores["end_ms"])
        scores["species"], scores["confidence"] = species, confidence.ravel()[found]
        return scores


def _ranking(logits: np.ndarray) -> np.ndarray:
    best = np.argpartition(-logits, min(RANKING_LENGTH, len(logits)) - 1)[:RANKING_LENGTH]
    best = np.sort(best[logits[best] > NOTHING + 1e-3])  # Silence ranks nothing.
    ranking = np.empty(len(best), RANK)
    ranking["species"], ranking["logit"] = best, logits[best]
    return ranking
