"""Analysing one file, from its path to what the store keeps of it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from birdid.audio.find import as_unicode
from birdid.audio.metadata.read import read_metadata
from birdid.audio.metadata.record import FileMetadata
from birdid.audio.stream import LONGEST_DAYS, AudioStream
from birdid.errors import AudioError
from birdid.files import fingerprint
from birdid.inference.embeddings import EmbeddingSpool, quantise
from birdid.inference.resampling import FULL_BAND_RATE
from birdid.inference.runner import Runner, ScoredSegment, Segment
from birdid.models.card import Calibration
from birdid.models.logits import SILENCE_LOGIT, confidence
from birdid.progress import Progress, no_progress
from birdid.store.scores import RANK, RANKING_LENGTH, SCORE, Entry, new_scores

MOST_SCORES = 20_000_000


@dataclass(slots=True)
class FileJob:
    entry: Entry
    earlier: Entry | None = None
    """What the store holds of another file at the same path."""


class Analysis(NamedTuple):
    job: FileJob
    scores: np.ndarray
    ranking: np.ndarray
    spectra: bytes = b""
    embeddings: EmbeddingSpool | None = None


def storable_metadata(path: str) -> FileMetadata:
    return FileMetadata(
        *(one._replace(recorder_id=as_unicode(one.recorder_id)) for one in read_metadata(path))
    )


def note_audio(entry: Entry, audio: AudioStream, duration_s: float) -> None:
    entry.status = "partial" if audio.partial else "ok"
    entry.faults = tuple((kind, as_unicode(words)) for kind, words in audio.faults.items())
    if (rate := audio.sample_rate) < FULL_BAND_RATE:
        limit = f"at {rate / 1000:g} kHz it holds no sound above {rate / 2000:g} kHz"
        entry.faults += (("low_rate", f"{limit}, so most songbirds are missed and names are less sure"),)
    entry.duration_s, entry.sample_rate, entry.channels = duration_s, audio.sample_rate, audio.channels


def failure(job: FileJob, reason: str) -> Analysis:
    entry = job.entry
    entry.status, entry.faults = "failed", (("unreadable", as_unicode(reason)),)
    return Analysis(job, np.empty(0, SCORE), np.empty(0, RANK))


def analyse(scored: ScoredSegment, calibration: Calibration, floor: float) -> Analysis:
    """Runs in the worker. The segment is `about` its job. A file that cannot be read is "failed"."""
    job = scored.segment.about
    entry, kept, embeddings = job.entry, bytearray(), EmbeddingSpool()
    entry.metadata, entry.fingerprint = storable_metadata(entry.path), fingerprint(entry.path)
    try:
        for windows in scored:
            if windows.end_s[-1] > LONGEST_DAYS * 86400:  # The store counts milliseconds in 32 bits.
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
    entry.audio_checksum = scored.signature.checksum
    note_audio(entry, scored.audio, scored.audio.duration_s)
    ranking = _ranking(scored.recording_logits())
    return Analysis(job, np.frombuffer(kept, SCORE), ranking, scored.signature.spectra(), embeddings)


def analyse_all(
    jobs: deque[FileJob],
    runner: Runner,
    calibration: Calibration,
    floor: float,
    progress: Progress = no_progress,
) -> Iterator[list[Analysis]]:
    """Empties `jobs`. Twice a second it yields the finished ones, if any, in order."""
    reduce = partial(analyse, calibration=calibration, floor=floor)
    segments = (Segment(job.entry.path, size=job.entry.size, about=job) for job in jobs)
    for finished in runner.batches(reduce, segments, progress):
        pairs = [(jobs.popleft(), one) for one in finished]
        yield [failure(job, one.reason) if isinstance(one, AudioError) else one for job, one in pairs]


def _scores(start_ms: np.ndarray, end_ms: np.ndarray, confidences: np.ndarray, floor: float) -> np.ndarray:
    found = np.flatnonzero(confidences >= floor)
    window, species = np.divmod(found, confidences.shape[1])
    return new_scores(start_ms[window], end_ms[window], species, confidences.ravel()[found])


def _ranking(logits: np.ndarray) -> np.ndarray:
    best = np.argpartition(-logits, min(RANKING_LENGTH, len(logits)) - 1)[:RANKING_LENGTH]
    best = np.sort(best[logits[best] > SILENCE_LOGIT + 1e-3])  # Silence ranks nothing.
    ranking = np.empty(len(best), RANK)
    ranking["species"], ranking["logit"] = best, logits[best]
    return ranking
