"""A clip as a picture and as a sound that any browser plays."""

import io

import numpy as np
import soundfile
import soxr
from PIL import Image

from birdid.evidence.clips import Clip

HIGHEST_HZ = 12_000

_FFT_SIZE = 512
_RANGE_DB = (20, 55)  # The least and the most that lies between paper and full ink.
_NOISE_DB = 6.5
_SILENCE_DB = -100
_SMOOTHING_BINS = 12
_INKS = np.array([(255, 255, 255), (168, 205, 200), (48, 124, 128), (14, 54, 74), (4, 12, 24)])
_MOST_GAIN = 30


def top_hz(clip: Clip) -> float:
    return min(clip.sample_rate / 2, HIGHEST_HZ)


def spectrogram(clip: Clip, width: int, quality: int) -> bytes:
    """WebP, linear in frequency."""
    samples = soxr.resample(clip.samples - clip.samples.mean(), clip.sample_rate, 2 * top_hz(clip))
    darkness, stops = ink(samples, width), np.linspace(0, 1, len(_INKS))
    pixels = np.stack([np.interp(darkness, stops, channel) for channel in _INKS.T], -1).astype(np.uint8)
    picture = io.BytesIO()
    Image.fromarray(pixels).save(picture, "WEBP", quality=quality, method=2)
    return picture.getvalue()


def ink(samples: np.ndarray, width: int) -> np.ndarray:
    """(frequency, column), the highest first: 0 or less at the background noise, and about 1 at the loudest.

    So faint calls show as well as loud. A column that is longer than a frame is the mean of several.
    """
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, _FFT_SIZE // 2), _FFT_SIZE)
    window, power = np.hanning(_FFT_SIZE).astype(np.float32), np.float32(1e-12)
    pooled = len(samples) // (width * _FFT_SIZE // 2) + 1
    for part in range(pooled):
        centres = (np.arange(width) + (part + 0.5) / pooled) * len(samples) / width
        power = power + np.abs(np.fft.rfft(frames[centres.astype(int)] * window)).T ** 2 / pooled
    decibels = 10 * np.log10(power)
    # The gaps of a triggered recording are digital silence, which is not its background.
    has_sound = decibels.max(0) > _SILENCE_DB
    above = decibels - _background(decibels[:, has_sound] if has_sound.any() else decibels)[:, None]
    peak = float(np.quantile(above, 0.9995))
    white = max(_NOISE_DB / pooled**0.5, peak - _RANGE_DB[1])
    return (above[::-1] - white) / max(peak - white, _RANGE_DB[0])


def _background(decibels: np.ndarray) -> np.ndarray:
    """The level of wind and water at each frequency. Smoothed, lest a held note be taken for it."""
    steady = np.pad(np.quantile(decibels, 0.3, axis=1), _SMOOTHING_BINS, "edge")
    smooth = np.median(np.lib.stride_tricks.sliding_window_view(steady, 2 * _SMOOTHING_BINS + 1), axis=1)
    return np.maximum(smooth, np.median(smooth))


def mp3(clip: Clip) -> bytes:
    """Small, for mailing: 56 kbit/s."""
    return _sound(clip, 32_000, format="MP3", bitrate_mode="CONSTANT", compression_level=0.92)


def wav(clip: Clip) -> bytes:
    """Without a codec's artefacts, for judging."""
    return _sound(clip, 48_000, format="WAV", subtype="PCM_16")


def _sound(clip: Clip, rate: int, **encoding: object) -> bytes:
    """Louder, because field recordings are too quiet for a laptop's speakers."""
    samples = soxr.resample(clip.samples - clip.samples.mean(), clip.sample_rate, rate)
    gain = 0.7 / max(float(np.abs(samples).max(initial=0)), 0.7 / _MOST_GAIN)
    sound = io.BytesIO()
    soundfile.write(sound, samples * gain, rate, **encoding)
    return sound.getvalue()
