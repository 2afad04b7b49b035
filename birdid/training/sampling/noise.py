"""Made-up sounds that are no bird: hiss, wind, rain, engines and insects."""

from collections.abc import Callable

import numpy as np

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def unit_level(samples: np.ndarray) -> np.ndarray:
    return (samples / (np.sqrt(np.mean(np.square(samples))) + 1e-9)).astype(np.float32)


def _filtered(samples: np.ndarray, rate: int, gain: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    hertz = np.maximum(np.fft.rfftfreq(len(samples), 1 / rate), 20)
    return np.fft.irfft(np.fft.rfft(samples) * gain(hertz), len(samples))


def _band(samples: np.ndarray, rate: int, centre: float, octaves: float) -> np.ndarray:
    return _filtered(samples, rate, lambda hertz: np.exp(-0.5 * (np.log2(hertz / centre) / octaves) ** 2))


def _drift(rng: Rng, size: int, knots: int) -> np.ndarray:
    return np.interp(np.linspace(0, knots - 1, size), np.arange(knots), rng.standard_normal(knots))


def hiss(rng: Rng, size: int, rate: int) -> np.ndarray:
    slope = rng.uniform(-1.2, 0.2)
    return _filtered(rng.standard_normal(size), rate, lambda hertz: hertz**slope)


def wind(rng: Rng, size: int, rate: int) -> np.ndarray:
    rush = _band(rng.standard_normal(size), rate, log_uniform(rng, 40, 900), rng.uniform(0.4, 2))
    return rush * np.exp(rng.uniform(0.2, 1) * _drift(rng, size, int(rng.integers(3, 25))))


def rain(rng: Rng, size: int, rate: int) -> np.ndarray:
    drops = (rng.random(size) < log_uniform(rng, 3, 2000) / rate) * rng.standard_t(3, size)
    patter = _band(drops, rate, log_uniform(rng, 600, 7000), rng.uniform(0.3, 2.5))
    return unit_level(patter) + log_uniform(rng, 0.05, 2) * unit_level(hiss(rng, size, rate))


def engine(rng: Rng, size: int, rate: int) -> np.ndarray:
    hertz = log_uniform(rng, 20, 220) * np.exp(log_uniform(rng, 0.001, 0.15) * _drift(rng, size, 4))
    harmonics = np.arange(1, 41)
    cycle = np.fft.irfft(np.r_[0, rng.standard_normal(40) * harmonics ** -rng.uniform(0.3, 1.5)], 2048)
    drone = cycle[(np.cumsum(hertz / rate) % 1 * 2048).astype(int)]
    return unit_level(drone) + log_uniform(rng, 0.02, 1.5) * unit_level(hiss(rng, size, rate))


def insects(rng: Rng, size: int, rate: int) -> np.ndarray:
    times = np.arange(size) / rate
    chorus = np.zeros(size)
    for _ in range(rng.integers(1, 4)):
        pitch = min(log_uniform(rng, 2500, 11_000), 0.45 * rate)
        if rng.random() < 0.5:
            voice = np.sin(2 * np.pi * pitch * times)
        else:
            voice = _band(rng.standard_normal(size), rate, pitch, log_uniform(rng, 0.02, 0.5))
        pulses = np.sin(np.pi * log_uniform(rng, 12, 250) * times) ** (2 * rng.integers(0, 3))
        chirps = (log_uniform(rng, 1, 6) * times + rng.random()) % 1 < rng.uniform(0.25, 1.5)
        chorus += log_uniform(rng, 0.2, 1) * unit_level(voice * pulses * chirps)
    return chorus + log_uniform(rng, 0.02, 1) * unit_level(hiss(rng, size, rate))


SOUNDS = (hiss, hiss, wind, rain, engine, insects)


def any_noise(rng: Rng, size: int, rate: int) -> np.ndarray:
    return unit_level(SOUNDS[rng.integers(len(SOUNDS))](rng, size, rate))
