"""Batches of spectrograms: length buckets as in Schlüter 2018, or mixtures."""

import math
from collections.abc import Iterator

import numpy as np

from birdid.inference.windows import padded_windows
from birdid.models.frontends import network_input
from birdid.training.recipe import Recipe
from birdid.training.sampling.excerpts import HELD_OUT_NOISES, NOISE, Excerpts
from birdid.training.sampling.mixer import Mixer
from birdid.training.sampling.noise import Rng
from birdid.training.sampling.place_sampler import PlaceSampler
from birdid.training.sampling.training_set import TrainingBatch, TrainingSet

_MIDDLE_BUCKETS = 8
_HELD_OUT_BATCH = 16
_LONG_SHARE = 0.2
"""Of batches of mixtures. Short ones teach more for their cost, and long ones are what prediction sees."""


def length_buckets(seconds: np.ndarray, shortest_s: float, longest_s: float, least: int) -> list[np.ndarray]:
    """Positions in `seconds`: the short, up to eight equal groups, and the long. Small groups are merged."""
    order = np.argsort(seconds, kind="stable")
    short, middle, long = np.split(order, np.searchsorted(seconds[order], [shortest_s, longest_s]))
    parts = np.array_split(middle, max(1, min(_MIDDLE_BUCKETS, len(middle) // least)))
    buckets = [short]
    for part in [*parts, long]:
        if len(buckets[-1]) < least or len(part) < least:
            buckets[-1] = np.concatenate([buckets[-1], part])
        else:
            buckets.append(part)
    return buckets


def held_out_windows(data: TrainingSet, excerpts: Excerpts, recipe: Recipe) -> Iterator[TrainingBatch]:
    """Each validation recording, and some noise, cut into the windows that prediction would score."""
    rng = np.random.default_rng(0)
    size = round(recipe.input_s * excerpts.rate)
    for row in [*data.valid, *[NOISE] * HELD_OUT_NOISES]:
        if row == NOISE:
            samples = excerpts.noise(rng, recipe.input_s, held_out=True)
        else:
            samples = excerpts.read(row, 0, recipe.validation_s)
        windows = padded_windows(samples, list(range(0, len(samples), size)), size)
        yield TrainingBatch((network_input(windows, recipe.frontend),), data.targets([row]))


class AudioSampler:
    def __init__(self, data: TrainingSet, recipe: Recipe, places: PlaceSampler | None = None) -> None:
        """With `places`, each batch also holds the metadata of its recordings."""
        self._data, self._recipe, self._places = data, recipe, places
        self._excerpts = Excerpts(data, recipe.sample_rate)
        self._mixer = Mixer(data, self._excerpts, recipe) if recipe.augment else None
        self._chances = data.chances(recipe.balance)
        seconds = self._excerpts.seconds
        self._buckets = length_buckets(
            seconds[data.train], recipe.shortest_s, recipe.longest_s, recipe.batch_size
        )
        excerpt_s = np.clip(seconds[data.train], recipe.shortest_s, recipe.longest_s).mean()
        if recipe.augment:
            excerpt_s = _LONG_SHARE * recipe.longest_s + (1 - _LONG_SHARE) * recipe.shortest_s
        self.epoch_size = max(len(data.train), seconds[data.train].sum() / excerpt_s)
        self.held_out_size = np.minimum(seconds[data.valid], recipe.validation_s).sum() / excerpt_s

    def _metadata(self, rows: list[int], rng: Rng | None) -> list[np.ndarray]:
        return [self._places.encoded(np.array(rows), rng)] if self._places else []

    def _batch(self, samples: list[np.ndarray], rows: list[int], rng: Rng | None) -> TrainingBatch:
        spectrograms = network_input(np.stack(samples), self._recipe.frontend)
        return TrainingBatch((spectrograms, *self._metadata(rows, rng)), self._data.targets(rows))

    def draw(self, rng: Rng) -> TrainingBatch:
        recipe, excerpts = self._recipe, self._excerpts
        count = min(recipe.batch_size - 1, rng.binomial(recipe.batch_size, recipe.none_share))
        nones = [excerpts.none_row(rng) for _ in range(count)]
        if mixer := self._mixer:
            rows = [mixer.any_species(rng) for _ in range(recipe.batch_size - count)] + nones
            seconds = recipe.longest_s if rng.random() < _LONG_SHARE else recipe.shortest_s
            mixtures, targets = zip(*(mixer.mixture(row, seconds, rng) for row in rows), strict=True)
            return TrainingBatch((np.stack(mixtures), *self._metadata(rows, rng)), np.stack(targets))
        bucket = self._buckets[
            rng.choice(len(self._buckets), p=[self._chances[b].sum() for b in self._buckets])
        ]
        size, chances = recipe.batch_size - count, self._chances[bucket]
        chosen = self._data.train[
            rng.choice(bucket, size, replace=len(bucket) < size, p=chances / chances.sum())
        ]
        seconds = float(np.clip(excerpts.seconds[chosen].min(), recipe.shortest_s, recipe.longest_s))
        rows = [*chosen, *nones]
        return self._batch([self._crop(row, seconds, rng.random(), rng) for row in rows], rows, rng)

    def _crop(
        self, row: int, seconds: float, position: float, rng: Rng, held_out: bool = False
    ) -> np.ndarray:
        if row == NOISE:
            return self._excerpts.noise(rng, seconds, held_out)
        return self._excerpts.looped(row, seconds, position)

    def held_out(self) -> Iterator[TrainingBatch]:
        recipe, valid = self._recipe, self._data.valid
        if recipe.network == "timm" and not self._places:
            yield from held_out_windows(self._data, self._excerpts, recipe)
            return
        rng = np.random.default_rng(0)
        by_length = valid[np.argsort(self._excerpts.seconds[valid], kind="stable")]
        groups = np.array_split(by_length, math.ceil(len(valid) / _HELD_OUT_BATCH)) if len(valid) else []
        for rows in [*groups, np.full(HELD_OUT_NOISES, NOISE)]:
            lengths = np.where(rows == NOISE, 0, self._excerpts.seconds[rows])
            wanted = min(max(lengths.min(), 0.8 * lengths.max()), recipe.validation_s)
            seconds = max(float(wanted), recipe.shortest_s)
            yield self._batch([self._crop(row, seconds, 0.5, rng, True) for row in rows], list(rows), None)
