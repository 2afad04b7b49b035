"""What a recording's sound is recognised by, in whatever file it lies."""

import zlib
from functools import cache

import numpy as np

from birdid.audio.stream import open_audio
from birdid.errors import AudioError

BANDS = 16

_CHECKSUM_STEP = 499  # Format 1 made its recording ids from this checksum, so it must not change.
_FRAMES, _FRAME_S, _FIRST_FRAME_S = 16, 1 / 8, 0.25
_BAND_BINS = (
    25  # 200 Hz. Bands so narrow show the chance ripple of the noise, which no other recorder shares.
)
_STEP_DB = 0.25
_LEAST_FRAMES = 2
_MOST_DEVIATION_DB = 0.65  # Common codecs stay under 0.6. The same sound 50 ms later is over 0.9.
_MOST_TILT_DB = 6


class SoundSignature:
    """Give it all of a recording's blocks, in order."""

    def __init__(self, sample_rate: int) -> None:
        self.checksum = 0
        """Of samples from end to end. A lossless conversion keeps it."""
        self._position = 0
        self._starts = [round((_FIRST_FRAME_S + second) * sample_rate) for second in range(_FRAMES)]
        self._size = round(_FRAME_S * sample_rate)
        self._pieces: list[np.ndarray] = []

    def add(self, block: np.ndarray) -> None:
        sampled = block[-self._position % _CHECKSUM_STEP :: _CHECKSUM_STEP]
        self.checksum = zlib.crc32(sampled.tobytes(), self.checksum)
        for start in self._starts:
            first = start - self._position
            if -self._size < first < len(block):
                self._pieces.append(block[max(first, 0) : first + self._size].copy())
        self._position += len(block)

    def spectra(self) -> bytes:
        """The levels from 200 to 3,400 Hz at a moment of each of the first seconds. MP3 keeps them nearly."""
        frames = sum(map(len, self._pieces)) // self._size
        if not frames:
            return b""
        samples = np.concatenate(self._pieces)[: frames * self._size]
        mono = samples @ np.ones(samples.shape[1], np.float32)
        bins = np.fft.rfft(mono.reshape(frames, -1) * _taper(self._size))[:, _BAND_BINS:][
            :, : BANDS * _BAND_BINS
        ]
        power = np.zeros((frames, BANDS * _BAND_BINS))
        power[:, : bins.shape[1]] = np.abs(bins) ** 2
        decibels = 10 * np.log10(power.reshape(frames, BANDS, -1).sum(axis=2) + 1e-20)
        return np.rint(decibels / _STEP_DB).astype("<i2").tobytes()


@cache
def _taper(size: int) -> np.ndarray:
    return (np.hanning(size) / size).astype(np.float32)


def read_signature(path: str, end_s: float = _FRAMES) -> SoundSignature | None:
    """Of the start of a file, by default enough for `spectra`. None if it cannot be read."""
    try:
        with open_audio(path) as audio:
            signature = SoundSignature(audio.sample_rate)
            for block in audio.blocks(0, end_s):
                signature.add(block)
    except AudioError:
        return None
    return signature


def sound_alike(first: bytes, second: bytes) -> bool:
    """Whether two files' spectra differ only as a lossy codec, another sample rate or a gain makes them."""
    one, other = (np.frombuffer(spectra, "<i2").reshape(-1, BANDS) * _STEP_DB for spectra in (first, second))
    frames = min(len(one), len(other))
    difference = (one[:frames] - other[:frames])[one[:frames].min(axis=1) > -190]  # Silence says nothing.
    if len(difference) < _LEAST_FRAMES:
        return False
    gains = np.median(difference, axis=0)
    return bool(np.abs(difference - gains).mean() < _MOST_DEVIATION_DB and np.ptp(gains) < _MOST_TILT_DB)
