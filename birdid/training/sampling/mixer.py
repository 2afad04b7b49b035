"""Making a few close, clean recordings sound like many distant and noisy ones.

Sounds are mixed as (frame, bin) magnitudes, where each can be filtered, and measured against the noise at
its own pitch, for next to nothing.
"""

import math
from functools import cache

import numpy as np
from msgspec.structs import replace

from birdid.models.frontends import network_input
from birdid.training.recipe import Recipe
from birdid.training.sampling.excerpts import NOISE, Excerpts
from birdid.training.sampling.noise import Rng, log_uniform
from birdid.training.sampling.training_set import BACKGROUND, FOREGROUND, TrainingSet

CALL_OVER_NOISE_DB = (5, 31)
"""The range of `audibility` to which a call is buried."""
AUDIBLE_DB = 3
"""A second bird that the noise covers further counts as background."""
_LOUDEST_NOISE_DB = 25
"""Over the whole spectrum. Noise far from a call's pitch would otherwise grow without bound."""
_PATCH = (4, 8)
"""Frames and bins over which a call's loudness is measured."""
_TABLE_S = 30
_TINY = 1e-12


def _gain(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def _unit_level(sound: np.ndarray) -> np.ndarray:
    return sound / (float(np.linalg.norm(sound)) / sound.size**0.5 + _TINY)


def _steady_spectrum(sound: np.ndarray) -> np.ndarray:
    """The level of the background in each bin: a low quantile, scaled to be the RMS of a hiss."""
    frames = sound[:: max(1, len(sound) // 32)]
    return 1.9 * np.sort(frames, axis=0)[len(frames) // 4]


def _patch_power(sound: np.ndarray) -> np.ndarray:
    height, width = np.minimum(_PATCH, sound.shape)
    rows, columns = sound.shape[0] // height, sound.shape[1] // width
    power = np.square(sound[: rows * height, : columns * width])
    return power.reshape(rows, height, -1).mean(axis=1).reshape(rows, columns, width).mean(axis=2)


def audibility(call: np.ndarray, noise: np.ndarray) -> float:
    """Decibels by which the call's loudest moment stands over the noise at the call's own pitches."""
    power = _patch_power(call)
    peaks = np.maximum(power.max(axis=0) - 4 * power.min(axis=0), 0).astype(np.float64) + _TINY
    masking = np.average(_patch_power(noise).mean(axis=0), weights=peaks**2)
    return float(10 * np.log10(peaks.max() / (masking + _TINY)))


def _random_filter(bins: int, rng: Rng) -> np.ndarray:
    """Gains for each bin, as of another microphone."""
    position = np.sqrt(np.linspace(0, 1, bins))
    return (10 ** (np.interp(position, np.linspace(0, 1, 6), rng.normal(0, 3, 6)) / 20)).astype(np.float32)


def _degrade(sound: np.ndarray, rng: Rng) -> np.ndarray:
    """A recorder's faults: its microphone, a cut-off at either end, a notch and a gap."""
    frames, bins = sound.shape
    position, decibels = np.linspace(0, 1, bins), np.zeros(bins)
    if rng.random() < 0.1:
        decibels[position > rng.uniform(0.6, 1)] -= rng.uniform(30, 80)
    if rng.random() < 0.2:
        decibels -= rng.uniform(10, 50) * np.maximum(0, 1 - position / rng.uniform(0.01, 0.08))
    if rng.random() < 0.2:
        notch = abs(np.sqrt(position) - rng.uniform(0.1, 1)) < rng.uniform(0.01, 0.04)
        decibels[notch] -= rng.uniform(10, 30)
    sound = sound * (_random_filter(bins, rng) * (10 ** (decibels / 20)).astype(np.float32))
    if rng.random() < 0.2:
        start = rng.integers(frames)
        sound[start : start + rng.integers(frames // 8 + 1)] = sound.min(axis=0)
    return sound


class Mixer:
    """Makes one example at a time: a recording among other birds, voices and noise."""

    def __init__(self, data: TrainingSet, excerpts: Excerpts, recipe: Recipe) -> None:
        self._data, self._excerpts, self._frontend = data, excerpts, recipe.frontend
        self._cumulative = np.cumsum(data.chances(recipe.balance))
        self._voices = [row for row in data.train.tolist() if self._kind(row) == "human"]
        # Slices of two tables stand in for fresh random numbers, which cost more than all of the mixing.
        rng = np.random.default_rng(0)
        white = rng.standard_normal(round((recipe.longest_s + _TABLE_S) * recipe.sample_rate), np.float32)
        self._hiss = _unit_level(network_input(white[None], self._frontend)[0])
        self._cosines = np.cos(rng.uniform(0, np.pi, self._hiss.shape)).astype(np.float32)
        self._ambience = cache(self._ambience_of)

    def _kind(self, row: int) -> str | None:
        species = -1 if row == NOISE else self._data.foreground[row]
        return self._data.species[species].kind if species >= 0 else None

    def any_species(self, rng: Rng) -> int:
        pick = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
        return int(self._data.train[pick])

    def _frames(self, seconds: float) -> int:
        frontend = self._frontend
        return max(1, (round(seconds * frontend.sample_rate) - frontend.fft_size) // frontend.hop + 1)

    def _slice(self, table: np.ndarray, frames: int, rng: Rng) -> np.ndarray:
        start = rng.integers(len(table) - frames + 1)
        return table[start : start + frames]

    def _add(self, one: np.ndarray, other: np.ndarray, rng: Rng) -> np.ndarray:
        """The magnitudes of the sum of two sounds, whose phases are unrelated."""
        cosines = self._slice(self._cosines, len(one), rng)
        return np.sqrt(np.abs(one * one + other * (other + 2 * one * cosines)))

    def _sound(self, row: int, frames: int, rng: Rng) -> np.ndarray:
        """A loud part of the recording, a little higher or lower, and faster or slower."""
        excerpts, frontend = self._excerpts, self._frontend
        # Voices and sounds of no species are bent further, so that they stand for more than themselves.
        bend = 1.06 if self._kind(row) not in (None, "human") else 1.35
        speed = log_uniform(rng, 1 / bend, bend) if rng.random() < 0.6 else 1.0
        hop = max(1, round(frontend.hop * log_uniform(rng, 1 / 1.12, 1.12)))
        size = (frames - 1) * hop + frontend.fft_size
        seconds = size / excerpts.rate
        if row == NOISE:
            samples = excerpts.noise(rng, seconds)
        else:
            start_s = excerpts.salient_start(row, seconds * speed, rng)
            start_s = max(0, min(start_s, excerpts.seconds[row] - seconds * speed))
            samples = excerpts.read(row, start_s, seconds, speed)
        if missing := size - len(samples):
            before = rng.integers(missing + 1)
            looped = len(samples) and rng.random() < 0.5
            samples = np.pad(samples, (before, missing - before), "wrap" if looped else "constant")
        return _unit_level(network_input(samples[None], replace(frontend, hop=hop))[0])

    def _echo(self, sound: np.ndarray, rng: Rng) -> np.ndarray:
        steps = np.arange(len(sound), dtype=np.float32)
        decay = log_uniform(rng, 0.02, 0.2) * self._frontend.sample_rate / self._frontend.hop  # in frames
        lags = steps[:, None] - steps
        response = np.exp(-np.minimum(np.abs(lags) / decay, 30)) * (lags >= 0)
        response *= log_uniform(rng, 0.05, 3) / decay
        tail = np.sqrt(response @ np.square(sound)) * self._slice(self._hiss, len(sound), rng)
        return self._add(sound, tail, rng)

    def _call(self, row: int, frames: int, rng: Rng) -> np.ndarray:
        """The recording as from further away, and at times without the background that gives it away."""
        sound = self._sound(row, frames, rng)
        if row != NOISE and rng.random() < 0.35:
            sound = np.maximum(sound - rng.uniform(0.7, 1.8) * _steady_spectrum(sound), 0.15 * sound)
        if rng.random() < 0.4:
            sound = self._echo(sound, rng)
        gains = _random_filter(sound.shape[1], rng)
        if rng.random() < 0.4:  # air takes the high frequencies first
            loss_db = rng.uniform(0, 30) * np.linspace(0, 1, len(gains)) ** 1.5
            gains *= 10 ** (-loss_db / 20)
        return _unit_level(sound * gains)

    def _ambience_of(self, row: int) -> np.ndarray:
        samples = self._excerpts.looped(row, 4, 0.5)
        return _steady_spectrum(network_input(samples[None], self._frontend)[0])

    def _noise(self, frames: int, rng: Rng) -> np.ndarray:
        """Made-up noise, the steady background of another recording, or both."""
        choice = rng.random()
        if choice < 0.3:
            return self._sound(NOISE, frames, rng)
        spectrum = self._ambience(int(rng.choice(self._data.train)))
        ambience = _unit_level(self._slice(self._hiss, frames, rng) * spectrum)
        if choice < 0.75:
            return ambience
        made_up = _gain(rng.uniform(-15, 10)) * self._sound(NOISE, frames, rng)
        return _unit_level(self._add(ambience, made_up, rng))

    def _other_sounds(self, row: int, rng: Rng) -> list[tuple[int, float]]:
        """The other recordings to be heard, each with its level in decibels."""
        others = []
        if self._kind(row):
            count = rng.choice(3, p=[0.5, 0.38, 0.12])
            others += [(self.any_species(rng), rng.uniform(-12, 4)) for _ in range(count)]
        if self._voices and rng.random() < 0.08:  # the speech screen must hear talk behind a bird
            others.append((int(rng.choice(self._voices)), rng.uniform(-26, 0)))
        if rng.random() < 0.4:
            others.append((self._excerpts.none_row(rng), rng.uniform(-20, 6)))
        return others

    def mixture(self, row: int, seconds: float, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
        """The magnitudes and the targets of `row` among other sounds."""
        whole = self._frames(seconds)
        # Prediction pads a short file with silence.
        frames = math.ceil(whole * rng.uniform(0.3, 1)) if rng.random() < 0.12 else whole
        rows, levels = zip((row, 0.0), *self._other_sounds(row, rng), strict=True)
        calls = [_gain(level) * self._call(one, frames, rng) for one, level in zip(rows, levels, strict=True)]
        targets = self._data.targets(rows)
        mixed = calls[0]
        for call in calls[1:]:
            mixed = self._add(mixed, call, rng)
        if rng.random() < 0.8:
            noise = self._noise(frames, rng)
            level = audibility(calls[0], noise) - rng.uniform(*CALL_OVER_NOISE_DB)
            noise = _gain(min(level, _LOUDEST_NOISE_DB)) * noise
            mixed = self._add(mixed, noise, rng)
            for call, target in zip(calls[1:], targets[1:], strict=True):
                if target.max() == FOREGROUND and audibility(call, noise) < AUDIBLE_DB:
                    np.minimum(target, BACKGROUND, out=target)
        mixed = _degrade(mixed, rng) * _gain(rng.uniform(-35, 0))
        return np.pad(mixed, ((0, whole - frames), (0, 0))), targets.max(axis=0)
