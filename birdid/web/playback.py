"""Any span of a recording as the bytes of a spectrogram, or as samples to play."""

from typing import Annotated

import msgspec
import numpy as np
import soxr

from birdid.errors import AudioError, UsageError
from birdid.evidence import media
from birdid.inference.channels import read_scored
from birdid.web.workspace import Workspace

PLAYBACK_RATE = 48_000
"""player.js expects it."""
BLANK = 64
"""The byte of no ink. picture.js expects it."""

_MOST_SAMPLES = 13_000_000
_LONGEST_S = 250
_READ_AT_ONCE = 12_000_000  # Samples. Each read seeks anew, which is slow far into an MP3.
_FILTER_MARGIN_S = 0.05
_FILTER_ORDER = 18

Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e8)]
Hertz = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class SpanQuery(msgspec.Struct, kw_only=True):
    recording: str
    start_s: Seconds
    end_s: Seconds


class SpectrogramQuery(SpanQuery, kw_only=True):
    top_hz: Annotated[float, msgspec.Meta(ge=100, le=1e6)]
    columns: Annotated[int, msgspec.Meta(ge=1, le=4000)]


class SoundQuery(SpanQuery, kw_only=True):
    low_hz: Hertz = 0
    high_hz: Hertz = 0
    """The band to keep. 0 leaves that side open."""
    slowdown: Annotated[int, msgspec.Meta(ge=1, le=20)] = 1


def _read(workspace: Workspace, recording_id: str, start_s: float, end_s: float, rate: float) -> np.ndarray:
    """The signal that was scored, with silence outside the recording. Memory follows `rate` alone."""
    length = round((end_s - start_s) * rate)
    if not 0 < length <= _MOST_SAMPLES or end_s - start_s > _LONGEST_S:
        raise UsageError("That span is empty, or too long to show or play at once.")
    results, file = workspace.results, workspace.results.recording(recording_id)
    path, resampler = results.audio_path(file), soxr.ResampleStream(file.sample_rate, rate, 1)
    pieces, read = [np.zeros(round(max(-start_s, 0) * rate), np.float32)], 0
    piece_s = _READ_AT_ONCE / (file.sample_rate * max(file.channels, 1))
    for from_s in np.arange(max(start_s, 0), end_s, piece_s).tolist():
        to_s = min(from_s + piece_s, end_s)
        samples, _ = read_scored(path, results.settings.channel, None, from_s, to_s)
        if len(samples):
            read += len(samples)
            # A recorder's constant offset goes, but digital silence stays silent.
            pieces.append(resampler.resample_chunk(samples - samples.mean() * (samples != 0)))
    if not read:
        raise AudioError(path, f"nothing can be read at {start_s:g} s")
    pieces.append(resampler.resample_chunk(np.empty(0, np.float32), last=True))
    signal = np.concatenate(pieces)[:length]
    return np.pad(signal, (0, length - len(signal)))


def spectrogram(workspace: Workspace, query: SpectrogramQuery) -> bytes:
    """A byte for each pixel, row by row from the highest frequency."""
    samples = _read(workspace, query.recording, query.start_s, query.end_s, 2 * query.top_hz)
    levels = BLANK + media.ink(samples, query.columns) * (255 - BLANK)
    return levels.clip(0, 255).astype(np.uint8).tobytes()


def sound(workspace: Workspace, query: SoundQuery) -> bytes:
    """Little-endian float32. Slowed down, sounds above hearing come within it."""
    rate, is_filtered = PLAYBACK_RATE * query.slowdown, bool(query.low_hz or query.high_hz)
    if query.high_hz and query.high_hz <= query.low_hz:
        raise UsageError("The filter lets nothing through: its first frequency must be under its second.")
    # The margins take the filter's ringing, so that pieces join without a click.
    margin_s = _FILTER_MARGIN_S * is_filtered
    samples = _read(workspace, query.recording, query.start_s - margin_s, query.end_s + margin_s, rate)
    if is_filtered:
        margin = round(margin_s * rate)
        samples = _band_pass(samples, rate, query.low_hz, query.high_hz)[margin:-margin]
    return samples.astype("<f4").tobytes()


def _band_pass(samples: np.ndarray, rate: int, low_hz: float, high_hz: float) -> np.ndarray:
    """With the slopes of a Butterworth filter, and no delay."""
    size = 1 << (len(samples) - 1).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / rate).clip(1)
    outside = np.maximum(low_hz / hertz, hertz / high_hz if high_hz else 0).clip(max=10)
    return np.fft.irfft(np.fft.rfft(samples, size) / np.sqrt(1 + outside ** (2 * _FILTER_ORDER)))[
        : len(samples)
    ]
