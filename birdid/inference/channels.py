"""Choosing what to listen to in a recording with several channels."""

from pathlib import Path
from typing import Literal

import numpy as np

from birdid.audio.stream import read_mono
from birdid.errors import UsageError

Channel = Literal["auto", "each", "mix"] | int

_ALIKE = 0.95
_PROBE_STEP = 11


def check_channel(channel: Channel) -> None:
    if channel not in ("auto", "each", "mix") and not (isinstance(channel, int) and channel >= 1):
        raise UsageError(f"the channel must be auto, each, mix or a number from 1, not {channel}")


def is_flat(samples: np.ndarray) -> bool:
    # A few samples settle it for nearly all real audio.
    return not len(samples) or all((part == samples[0]).all() for part in (samples[::997], samples))


def mix(samples: np.ndarray) -> np.ndarray:
    channels = samples.shape[1]
    return samples[:, 0] if channels == 1 else samples @ np.full(channels, 1 / channels, np.float32)


def _alike(samples: np.ndarray) -> bool:
    # Differences stress the frequencies of birds over the rumble that all microphones share.
    slopes = samples[1::_PROBE_STEP] - samples[:-1:_PROBE_STEP]
    products = slopes.T @ slopes
    norms = np.sqrt(products.diagonal())
    return bool((products > _ALIKE * np.outer(norms, norms)).all())


def signals(samples: np.ndarray, channel: Channel) -> list[np.ndarray]:
    """With "auto", channels that differ are each heard, since a hissing one would bury a bird in the mix."""
    channels = samples.shape[1]
    if isinstance(channel, int):
        return [samples[:, channel - 1]]
    if channels == 1 or channel == "mix" or _alike(samples):
        return [mix(samples)]
    return [signal for signal in samples.T if not is_flat(signal)] or [samples[:, 0]]


def read_scored(
    path: str | Path, channel: Channel, sample_rate: int | None, start_s: float, end_s: float
) -> tuple[np.ndarray, int]:
    """The signal that was scored, at `sample_rate` or the file's own, and that rate."""
    return read_mono(path, sample_rate, start_s, end_s, channel if isinstance(channel, int) else None)
