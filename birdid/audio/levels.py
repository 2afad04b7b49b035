"""Turning decoded blocks into finite floats, and noticing silence and clipping on the way."""

import numpy as np

from birdid.audio.decoder import Faults

_INT16_SCALE = 1 / 32768
_SILENT_RANGE = 2.5 * _INT16_SCALE
_FULL_SCALE = 0.999
_CLIPPED_SHARE = 0.001
_SILENT_SHARE = 0.1
# Float recorders go above 1, and some programs store floats on the scale of 16-bit integers.
_LARGEST_REAL = 1e5


class Levels:
    def __init__(self) -> None:
        self._samples = self._silent = self._clipped = self._invalid = 0

    def checked(self, block: np.ndarray) -> np.ndarray:
        """A healthy block costs only its minimum and maximum, taken before it is widened."""
        scale = _INT16_SCALE if block.dtype == np.int16 else 1.0
        low, high = float(block.min()) * scale, float(block.max()) * scale
        if not -_LARGEST_REAL <= low <= high <= _LARGEST_REAL:
            valid = np.abs(block) <= _LARGEST_REAL
            self._invalid += block.size - int(np.count_nonzero(valid))
            return self.checked(np.where(valid, block, np.float32(0)))
        self._samples += block.size
        if high - low < _SILENT_RANGE:
            self._silent += block.size
        elif max(-low, high) >= _FULL_SCALE:
            limit = block.dtype.type(_FULL_SCALE / scale)
            self._clipped += int(np.count_nonzero(block >= limit) + np.count_nonzero(block <= -limit))
        return block if scale == 1 else np.multiply(block, np.float32(scale), dtype=np.float32)

    def faults(self, triggered: bool) -> Faults:
        faults: Faults = {}
        if self._invalid:
            words = "samples are NaN, infinite or absurdly large, and count as silence"
            faults["invalid_samples"] = f"{self._invalid} {words}"
        if not self._samples:
            return faults
        silent, clipped = self._silent / self._samples, self._clipped / self._samples
        if triggered and silent == 1:
            faults["never_triggered"] = "never triggered"
        elif silent == 1:
            faults["silent"] = "silent: there is no signal at all"
        elif silent > _SILENT_SHARE and not triggered:
            faults["partly_silent"] = f"partly silent: no signal in about {silent:.0%} of it"
        if clipped > _CLIPPED_SHARE:
            faults["clipped"] = f"clipped: {clipped:.1%} of the samples are at full scale"
        return faults
