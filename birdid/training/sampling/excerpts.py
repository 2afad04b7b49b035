"""Reading stretches of prepared recordings, and of noise."""

from functools import cache

import numpy as np
import soxr

from birdid.audio.stream import read_mono
from birdid.datasets.segments import duration_of
from birdid.models.frontends import magnitudes
from birdid.training.sampling.noise import Rng, any_noise, log_uniform
from birdid.training.sampling.training_set import TrainingSet

NOISE = -1
"""In place of a row: made-up noise."""
HELD_OUT_NOISES = 24
_NOISE_BANK, _NOISE_S = 300, 6
_STEP_S = 0.25
_LONGEST_WEIGHT_S = 60
"""Recordings of no species are drawn by their length, up to this."""


class Excerpts:
    def __init__(self, data: TrainingSet, sample_rate: int) -> None:
        self._data, self.rate = data, sample_rate
        self.seconds = np.array([duration_of(recording) for recording in data.recordings])
        # Kept, since making a noise or a profile takes longer than training on it.
        self._bank = cache(
            lambda seed: any_noise(np.random.default_rng(seed), _NOISE_S * self.rate, self.rate)
        )
        self._profile = cache(self._salience)

    def _samples(self, row: int, start_s: float = 0, end_s: float | None = None) -> tuple[np.ndarray, int]:
        return read_mono(self._data.recordings[row].path or "", None, start_s, end_s)

    def read(self, row: int, start_s: float, seconds: float, speed: float = 1.0) -> np.ndarray:
        """As much as there is of `seconds`, played at `speed`."""
        samples, rate = self._samples(row, start_s, start_s + seconds * speed + 0.001)
        if rate * speed != self.rate:
            # The quick method folds back what lies over the new limit, so it suits small changes only.
            quality = "QQ" if rate == self.rate else "HQ"
            samples = soxr.resample(samples, rate * speed, self.rate, quality)
        return samples[: round(seconds * self.rate)]

    def looped(self, row: int, seconds: float, position: float) -> np.ndarray:
        """A crop at `position`, from 0 to 1. A shorter recording repeats from its start."""
        start_s = position * max(0, self.seconds[row] - seconds)
        return np.resize(self.read(row, start_s, seconds), round(seconds * self.rate))

    def noise(self, rng: Rng, seconds: float, held_out: bool = False) -> np.ndarray:
        size = round(seconds * self.rate)
        level = log_uniform(rng, 0.001, 0.2)
        if held_out:
            return level * any_noise(rng, size, self.rate)
        sound = self._bank(int(rng.integers(_NOISE_BANK)))
        return level * np.resize(sound[rng.integers(self.rate) :], size)

    def none_row(self, rng: Rng) -> int:
        """Something that is none of the species: one of the data set's own, or else made-up noise."""
        own = self._data.train_none
        if rng.random() >= min(0.8, len(own) / 50):
            return NOISE
        weights = np.minimum(self.seconds[own], _LONGEST_WEIGHT_S)
        return int(rng.choice(own, p=weights / weights.sum()))

    def _salience(self, row: int) -> np.ndarray:
        """For each step, how far its loudest moment stands above the recording's steady sound."""
        samples, rate = self._samples(row)
        frames_per_step = 8
        size = round(_STEP_S * rate / frames_per_step)
        steps = np.pad(samples, (0, -len(samples) % (size * frames_per_step))).reshape(
            -1, frames_per_step, size
        )
        spectra = magnitudes(steps, np.hanning(size), size // 2)[..., 8:]  # from 250 Hz
        return np.maximum(spectra - 3 * np.median(spectra[:, 0], axis=0), 0).max(axis=(1, 2))

    def salient_start(self, row: int, seconds: float, rng: Rng) -> float:
        """A start time, more likely where the excerpt then holds a loud sound. It may lie before 0."""
        salience = self._profile(row).astype(np.float64) + 1e-9
        moment_s = (rng.choice(len(salience), p=salience / salience.sum()) + 0.5) * _STEP_S
        return moment_s - rng.uniform(0.08, 0.92) * seconds
