"""Windows of a recording at the sample rate that a network takes."""

import numpy as np
import soxr

from birdid.inference.windows import padded_windows
from birdid.models.card import Frontend

FULL_BAND_RATE = 16_000
"""Under this sample rate, much birdsong lies above what a recording can hold."""

_NEARLY_FULL_BAND = 0.75


def network_windows(
    signal: np.ndarray, sample_rate: int, starts: np.ndarray, length_s: float, frontend: Frontend
) -> np.ndarray:
    """Rows of `length_s` from `starts`, which count the signal's samples, with zeros past its end."""
    own_rate = frontend.sample_rate
    size = round(length_s * own_rate)
    if not signal[::997].any() and not signal.any():  # As in most of a triggered recording.
        return np.zeros((len(starts), size), np.float32)
    if frontend.kind == "waveform" and sample_rate < _NEARLY_FULL_BAND * own_rate:
        return _upsampled(signal, starts.round().astype(int), round(length_s * sample_rate), size)
    if sample_rate != own_rate:
        signal = soxr.resample(signal, sample_rate, own_rate)
    return padded_windows(signal, (starts * own_rate / sample_rate).round().astype(int).tolist(), size)


def _upsampled(signal: np.ndarray, starts: np.ndarray, length: int, size: int) -> np.ndarray:
    """By an FFT of each window, as in BirdNET's library.

    The network's input reaches above the recording's band, so what a resampler leaves there moves its scores.
    """
    windows = np.zeros((len(starts), size), np.float32)
    whole = int(np.count_nonzero(starts + length <= len(signal)))
    if whole:
        _interpolate(padded_windows(signal, starts[:whole].tolist(), length), windows[:whole])
    for window, start in zip(windows[whole:], starts[whole:], strict=True):
        if len(rest := signal[start:]):
            _interpolate(rest[None], window[None, : round(len(rest) * size / length)])
    return windows


def _interpolate(rows: np.ndarray, out: np.ndarray) -> None:
    spectra = np.fft.rfft(rows, norm="forward")
    if rows.shape[1] % 2 == 0:
        spectra[:, -1] /= 2  # The highest bin stood for a positive and a negative frequency.
    # Unscaled, numpy transforms float32 in double precision.
    np.fft.irfft(spectra * np.float32(out.shape[1]), out.shape[1], out=out)


def with_band_filled(windows: np.ndarray, band_share: float) -> np.ndarray:
    """Windows in which only the lowest `band_share` of frequencies hold sound, with noise above that.

    A network takes the edge of an empty band for a call, and noise in its place for other calls. It seldom
    takes both for the same one.
    """
    spectra = np.fft.rfft(windows, norm="forward")
    edge = band_share * spectra.shape[1]
    level = np.median(np.abs(spectra[:, round(0.6 * edge) : round(0.85 * edge)]), axis=1, keepdims=True)
    first = round(0.92 * edge)  # A recorder's own filter begins to cut here.
    noise = np.random.default_rng(0).normal(0, 0.5**0.5, (spectra.shape[1] - first, 2)) @ [1, 1j]
    spectra[:, first:] += level * noise
    return np.fft.irfft(spectra, windows.shape[1], norm="forward") * (windows != 0)
