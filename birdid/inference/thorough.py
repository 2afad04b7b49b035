"""What `thorough=` adds to a window's own logits: those of a denoised copy, and those of its neighbours."""

from collections import deque
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from birdid.inference.windows import WindowOutputs
from birdid.models.logits import SILENCE_LOGIT

_FRAME_S = 1024 / 48_000
_SUBTRACTED = 1.3
"""Times the noise."""
_LEAST_GAIN = 0.1
CONTEXT_S = 60
_CONTEXT_WINDOWS = 3
_CONTEXT_SHARE = 0.4


def denoised(windows: np.ndarray, sample_rate: int) -> np.ndarray:
    """Each window with its steady background turned down. The zeros that fill one up stay as they are."""
    result = np.zeros_like(windows)
    size = 1 << round(np.log2(_FRAME_S * sample_rate))
    for window, out in zip(windows, result, strict=True):
        length = len(window) if window[-1] else len(window) - np.argmax(window[::-1] != 0)
        out[:length] = _subtract_noise(window[:length], size)
    return result


def _subtract_noise(samples: np.ndarray, size: int) -> np.ndarray:
    """Spectral subtraction, with each frequency's median as its noise."""
    hop = size // 2
    taper = np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size)
    frames = sliding_window_view(np.pad(samples, (hop, hop + -len(samples) % hop)), size)[::hop]
    spectra = np.fft.rfft(frames * taper, norm="ortho")
    magnitudes = np.abs(spectra)
    noise = np.sort(magnitudes[::2].T)[:, len(magnitudes) // 4]
    smooth = np.pad(magnitudes, 1, "edge")
    smooth = smooth[:-2] + smooth[1:-1] + smooth[2:]
    smooth = (smooth[:, :-2] + smooth[:, 1:-1] + smooth[:, 2:]) / 9
    gain = np.maximum(1 - _SUBTRACTED * noise / (smooth + 1e-12), _LEAST_GAIN)
    frames = np.fft.irfft(spectra * gain, norm="ortho") * taper
    return (frames[1:, :hop] + frames[:-1, hop:]).ravel()[: len(samples)]


class Neighbourhood:
    """Draws each logit towards the species' best ones nearby, since a bird that is there calls again."""

    def __init__(self) -> None:
        self._waiting: deque[WindowOutputs] = deque()
        self._best: deque[tuple[float, int, np.ndarray]] = deque()
        """For each chunk, its start, how many of its windows hold sound, and each species' best logits."""

    def add(self, windows: WindowOutputs, last: bool) -> Iterator[WindowOutputs]:
        """Takes a recording's chunks in order, and gives back those whose neighbours are all known."""
        self._waiting.append(windows)
        now_s = windows.start_s[0]
        while self._waiting[0].start_s[0] < now_s - CONTEXT_S:
            yield self._with_context(self._waiting.popleft())
        audible = windows.logits[_is_audible(windows)]
        self._best.append((now_s, len(audible), _best_of(audible, _CONTEXT_WINDOWS)))
        while last and self._waiting:
            yield self._with_context(self._waiting.popleft())

    def _with_context(self, windows: WindowOutputs) -> WindowOutputs:
        while self._best[0][0] < windows.start_s[0] - CONTEXT_S:
            self._best.popleft()
        audible, logits = _is_audible(windows), windows.logits.copy()
        if audible.any():
            _, counts, best = zip(*self._best, strict=True)
            # In a short recording, a bird has had no time to call again.
            wanted = np.clip(sum(counts) // 2, 1, _CONTEXT_WINDOWS)
            context = _best_of(np.concatenate(best), wanted).mean(axis=0)
            logits[audible] += _CONTEXT_SHARE * (context - logits[audible])
        return windows._replace(logits=logits)


def _is_audible(windows: WindowOutputs) -> np.ndarray:
    return windows.logits.max(axis=1) > SILENCE_LOGIT + 1e-3


def _best_of(logits: np.ndarray, count: int) -> np.ndarray:
    return np.sort(logits, axis=0)[-count:]
