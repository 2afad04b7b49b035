"""Choosing what to score in a recording with several channels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from birdid.audio.stream import open_audio
from birdid.errors import UsageError
from birdid.inference.windows import WindowChunk, Windower, windows_per_chunk

Channel = Literal["auto", "each", "mix"] | int

_SPAN_S = 3
"""`auto` chooses anew for each span of this length."""
_ALIKE = 0.95
_PROBE_STEP = 43
_FRAME_S = 0.0107
_BAND_HZ = (180, 10_000)
# These are natural logarithms of power, in which 0.7 is 3 dB.
_UNEQUAL = 0.7
_CANCELLED = 1.05
_CLEARER = 1.4
_SOMETHING = 0.15
_BY_CHANCE = 0.015
_STEADY_TONE = 0.06
_OF_NOISE = np.euler_gamma


def check_channel(channel: Channel) -> None:
    if channel not in ("auto", "each", "mix") and not (isinstance(channel, int) and channel >= 1):
        raise UsageError(f"the channel must be auto, each, mix or a number from 1, not {channel}")


def is_flat(samples: np.ndarray) -> bool:
    # A few samples settle it for nearly all real audio.
    return not len(samples) or all((part == samples[0]).all() for part in (samples[::997], samples))


def mix(samples: np.ndarray) -> np.ndarray:
    channels = samples.shape[1]
    if channels == 2:  # Several times as fast as the product.
        return (samples[:, 0] + samples[:, 1]) * np.float32(0.5)
    return samples[:, 0] if channels == 1 else samples @ np.full(channels, 1 / channels, np.float32)


def _slopes(samples: np.ndarray) -> np.ndarray:
    """By channel. Differences stress the frequencies of birds over the rumble that all microphones share."""
    return np.subtract(samples[1::_PROBE_STEP].T, samples[:-1:_PROBE_STEP].T, order="C")


def _are_alike(samples: np.ndarray) -> bool:
    slopes = _slopes(samples)
    products = slopes @ slopes.T
    norms = np.sqrt(products.diagonal())
    return bool((products > _ALIKE * np.outer(norms, norms)).all())


def distinct_signals(samples: np.ndarray) -> list[np.ndarray]:
    """Each channel that is not dead, or their mix if they are alike."""
    if samples.shape[1] == 1 or _are_alike(samples):
        return [mix(samples)]
    return [signal for signal in samples.T if not is_flat(signal)] or [samples[:, 0]]


def _measure(span: np.ndarray, sample_rate: int) -> tuple[np.ndarray, bool]:
    """How much stands out from the background in the mix and in each channel, and whether they match."""
    size = 1 << max(round(np.log2(_FRAME_S * sample_rate)), 4)
    if len(span) < 8 * size:
        return np.zeros(span.shape[1] + 1), True
    frames = sliding_window_view(span, size, axis=0)[:: 2 * size].swapaxes(0, 1)
    low, high = (min(round(hertz * size / sample_rate), int(0.42 * size)) for hertz in _BAND_HZ)
    tapered = np.multiply(frames, np.hanning(size).astype(np.float32), order="C")
    spectra = np.fft.rfft(tapered, norm="forward")[..., low:high]
    magnitudes = np.concatenate([np.abs(spectra.sum(axis=0, keepdims=True)) / len(spectra), np.abs(spectra)])
    # A call lasts for two frames, and a crackle does not.
    levels = np.log(magnitudes[:, :-1:2] * magnitudes[:, 1::2] + np.float32(1e-18))
    background = levels.mean(axis=1)
    levels -= background[:, None]
    levels -= levels.mean(axis=2, keepdims=True)
    contrast = np.log(np.exp(np.minimum(2 * levels, 60)).mean(axis=(1, 2))) / 2
    peaks = (background - np.median(background, axis=1, keepdims=True)).max(axis=1)
    unequal = np.ptp(background[1:], axis=0).mean() > _UNEQUAL
    cancelled = (background[1:] - background[0]).mean() > _CANCELLED + np.log(span.shape[1] / 2)
    return np.maximum(contrast, _OF_NOISE) + _STEADY_TONE * np.minimum(peaks / 3, 1), not (
        unequal or cancelled
    )


def _clearest(chunk: WindowChunk, sample_rate: int) -> np.ndarray:
    """For each span the mix, unless that would bury or cancel a call which one channel has."""
    if _are_alike(chunk.samples):
        return mix(chunk.samples)
    spans = np.split(chunk.samples, chunk.starts[1:])
    contrasts, matches = zip(*(_measure(span, sample_rate) for span in spans), strict=True)
    # A fault lasts. So where nothing stands out, the neighbouring spans say which channel works.
    # If they do not, the loudest is the least likely to be dead.
    overall = np.mean(contrasts, axis=0)[1:]
    overall[np.abs(_slopes(chunk.samples)).sum(axis=1).argmax()] += _BY_CHANCE
    usual = 1 + overall.argmax()
    signals = []
    for span, contrast, match in zip(spans, contrasts, matches, strict=True):
        default, margin = (0, _CLEARER) if match else (usual, _SOMETHING)
        chosen = contrast.argmax() if contrast.max() > contrast[default] + margin else default
        signals.append(span[:, chosen - 1] if chosen else mix(span))
    return np.concatenate(signals)


class Downmixer:
    """From blocks of a recording's channels to blocks of one, or of all if `each` is to be scored."""

    def __init__(self, channel: Channel, sample_rate: int, channels: int) -> None:
        self._channel, self._sample_rate = "mix" if channels == 1 else channel, sample_rate
        span = _SPAN_S * sample_rate
        spans = windows_per_chunk(span, channels)
        self._spans = Windower(span, span, spans)
        self.period_s = _SPAN_S * spans
        """Reading that begins at a multiple of this gives the same signal as reading from the start."""

    def push(self, block: np.ndarray) -> Iterator[np.ndarray]:
        if self._channel == "auto":
            yield from (_clearest(chunk, self._sample_rate)[:, None] for chunk in self._spans.push(block))
        elif isinstance(self._channel, int):
            yield block[:, self._channel - 1, None]
        else:
            yield block if self._channel == "each" else mix(block)[:, None]

    def finish(self) -> Iterator[np.ndarray]:
        return (_clearest(chunk, self._sample_rate)[:, None] for chunk in self._spans.finish())


def _all_audible(samples: np.ndarray) -> np.ndarray:
    """A mix in which no channel drowns or cancels another."""
    signals = np.array(distinct_signals(samples))
    if len(signals) == 1:
        return signals[0]
    slopes = np.diff(signals)
    levels = np.linalg.norm(slopes, axis=1)
    weights = np.where(slopes @ slopes[levels.argmax()] < 0, -1, 1) * levels.mean() / levels / len(levels)
    return weights.astype(np.float32) @ signals


def read_scored(
    path: str | Path, channel: Channel, sample_rate: int | None, start_s: float, end_s: float
) -> tuple[np.ndarray, int]:
    """The signal that was scored, at `sample_rate` or the file's own, and that rate."""
    with open_audio(path) as audio:
        own_rate = audio.sample_rate
        downmixer = Downmixer(channel, own_rate, audio.channels)
        from_s, to_s = start_s, end_s
        if channel == "auto" and audio.channels > 1:
            period_s = downmixer.period_s
            from_s, to_s = start_s // period_s * period_s, -(-end_s // period_s) * period_s
        blocks = [one for block in audio.blocks(from_s, to_s) for one in downmixer.push(block)]
        blocks += downmixer.finish()
    first, last = (round(at_s * own_rate) - round(from_s * own_rate) for at_s in (start_s, end_s))
    samples = np.concatenate(blocks or [np.empty((0, 1), np.float32)])[first:last]
    signal, rate = _all_audible(samples), sample_rate or own_rate
    return signal if rate == own_rate else soxr.resample(signal, own_rate, rate), rate
