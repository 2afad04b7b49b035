"""Audio that a program holds in memory. It becomes a file, and so takes the path of every recording."""

import numbers
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile

from birdid.errors import UsageError
from birdid.files import explaining_writes

ARRAY_NAME = "array.wav"

_RATES = (1000, 2_000_000)
_MOST_CHANNELS = 64


def as_recordings(inputs: Any, sample_rate: float | None, cleanup: ExitStack) -> Any:
    """Paths stay as they are. Samples, or `(samples, rate)`, become a file that `cleanup` removes."""
    if isinstance(inputs, tuple) and len(inputs) == 2 and isinstance(inputs[1], numbers.Real):
        inputs, sample_rate = inputs
    if not _is_audio(inputs):
        if sample_rate is not None:
            raise UsageError("`sample_rate=` is for an array of samples. A file has its own")
        return inputs
    if sample_rate is None:
        raise UsageError("an array of samples needs its rate, such as `sample_rate=48000`")
    if not isinstance(sample_rate, numbers.Real) or not _RATES[0] <= sample_rate <= _RATES[1]:
        raise UsageError(
            f"`sample_rate=` is in Hz, from {_RATES[0]:,} to {_RATES[1]:,}, and not {sample_rate!r}"
        )
    samples = _frames(np.asarray(inputs))
    path = Path(cleanup.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)), ARRAY_NAME)
    with explaining_writes(path, path):
        soundfile.write(path, samples, round(sample_rate), "FLOAT", format="RF64")
    return path


def _is_audio(inputs: Any) -> bool:
    if isinstance(inputs, list | tuple):
        return bool(inputs) and (isinstance(inputs[0], numbers.Number) or _is_audio(inputs[0]))
    return hasattr(inputs, "__array__") and np.asarray(inputs).dtype.kind not in "OSUT"


def _frames(samples: np.ndarray) -> np.ndarray:
    """As float32 (frame, channel), whichever way round the channels were given."""
    if (
        samples.ndim not in (1, 2)
        or not samples.size
        or (samples.ndim == 2 and min(samples.shape) > _MOST_CHANNELS)
    ):
        raise UsageError(
            f"audio has samples, or samples by channels. This array has the shape {samples.shape}"
        )
    if samples.dtype in (np.int16, np.int32):
        samples = samples.astype(np.float32) / -np.iinfo(samples.dtype).min
    elif samples.dtype.kind != "f":
        raise UsageError(f"samples are floats from -1 to 1, int16 or int32, and not {samples.dtype}")
    samples = samples.astype(np.float32, copy=False)
    return samples.T if samples.ndim == 2 and samples.shape[0] < samples.shape[1] else samples
