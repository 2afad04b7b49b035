"""From windows of samples to a network's input: the one path for training and for prediction."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from birdid.models.card import Frontend

# Of the log-mel image.
BANDS, FRAMES = 128, 256
LOWEST_HZ, HIGHEST_HZ = 500, 15_000
_PRE_EMPHASIS = 0.95
_FLOOR_DB = -80


def magnitudes(frames: np.ndarray, taper: np.ndarray, bins: int) -> np.ndarray:
    """(window, frame, sample) to the unscaled magnitudes of the lowest bins, (window, frame, bin)."""
    # Unscaled, numpy transforms float32 in double precision. So let it scale, and undo that in the taper.
    taper = (taper * len(taper)).astype(np.float32)
    result = np.empty((*frames.shape[:2], bins), np.float32)
    for window, out in zip(frames, result, strict=True):  # one at a time stays in the cache
        np.abs(np.fft.rfft(window * taper, norm="forward")[:, :bins], out=out)
    return result


def _stft(windows: np.ndarray, frontend: Frontend) -> np.ndarray:
    """Schlüter 2018: (window, frame, bin) magnitudes under a symmetric Hann window, without padding."""
    frames = sliding_window_view(windows, frontend.fft_size, axis=-1)[:, :: frontend.hop]
    return magnitudes(frames, np.hanning(frontend.fft_size), frontend.bins)


@cache
def slaney_filterbank(sample_rate: int, fft_size: int) -> np.ndarray:
    """(bin, band) triangles of equal area on Slaney's mel scale: linear up to 1 kHz, then logarithmic."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(LOWEST_HZ * 3 / 200, 15 + np.log(HIGHEST_HZ / 1000) / log_step, BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * log_step))
    frequencies = np.fft.rfftfreq(fft_size, 1 / sample_rate)
    triangles = [
        np.interp(frequencies, corners, [0, 2 / (corners[2] - corners[0]), 0])
        for corners in sliding_window_view(edges, 3)
    ]
    return np.array(triangles, np.float32).T


def log_mel_image(windows: np.ndarray, frontend: Frontend) -> np.ndarray:
    """Koh et al. 2019: (window, band, frame) from 0 to 1, with the highest band in row 0."""
    emphasised = windows.copy()
    emphasised[:, 1:] -= _PRE_EMPHASIS * windows[:, :-1]
    size = frontend.fft_size
    centred = np.pad(emphasised, [(0, 0), (size // 2, size // 2)], "reflect")
    frames = sliding_window_view(centred, size, axis=-1)[:, :: frontend.hop]
    spectra = magnitudes(frames, np.hanning(size + 1)[:-1], frontend.bins)
    mel = spectra @ slaney_filterbank(frontend.sample_rate, size)[: frontend.bins]
    decibels = 20 * np.log10(np.maximum(mel, 1e-5))
    decibels = np.maximum(decibels - decibels.max((1, 2), keepdims=True), _FLOOR_DB)
    images = decibels[:, :FRAMES, ::-1].transpose(0, 2, 1)
    images = images - images.min((1, 2), keepdims=True)
    return images / np.maximum(images.max((1, 2), keepdims=True), 1e-12)


def _neighbours(pixels: np.ndarray) -> np.ndarray:
    """How many of the 3 x 3 pixels around each one are set."""
    padded = np.pad(pixels.astype(np.uint8), [(0, 0), (1, 1), (1, 1)], "edge")
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]


def signal_share(images: np.ndarray) -> np.ndarray:
    """Koh's "SNR": the share of pixels that stand out from both their band and their frame."""
    over_band = images >= 1.25 * np.median(images, axis=2, keepdims=True)
    over_frame = images >= 1.15 * np.median(images, axis=1, keepdims=True)
    smoothed = _neighbours((images > 0) & over_band & over_frame) >= 5
    closed = _neighbours(_neighbours(smoothed) > 0) == 9
    return closed.mean(axis=(1, 2))


FRONTENDS: dict[str, Callable[[np.ndarray, Frontend], np.ndarray]] = {
    "waveform": lambda windows, frontend: windows,
    "stft": _stft,
    "log-mel-image": log_mel_image,
}


def network_input(windows: np.ndarray, frontend: Frontend) -> np.ndarray:
    return FRONTENDS[frontend.kind](windows, frontend)


def passes_gate(inputs: np.ndarray, frontend: Frontend) -> np.ndarray:
    if not frontend.min_signal:
        return np.ones(len(inputs), bool)
    return signal_share(inputs) >= frontend.min_signal
