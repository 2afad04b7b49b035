"""Batches of encoded date, time and place."""

from collections.abc import Iterator

import numpy as np

from birdid.errors import BirdidError
from birdid.models.card import Encoding
from birdid.models.encoding import COLUMNS, LATITUDE, LONGITUDE, columns_of, encode, raw_values
from birdid.training.recipe import Recipe
from birdid.training.sampling.noise import Rng
from birdid.training.sampling.training_set import FOREGROUND, TrainingBatch, TrainingSet

# Standard deviations in days, minutes, degrees of latitude and longitude, and metres.
NOISE_LEVELS = {
    "none": (0, 0, 0, 0, 0),
    "fine": (0.5, 8, 0.02, 0.02, 30),
    "small": (3, 3, 0.3, 0.3, 5),
    "medium": (7, 10, 1, 1, 20),
    "high": (14, 30, 3, 3, 100),
    "broad": (60, 300, 4, 6, 700),
}
_SHOWN = {"date": 0.7, "time": 0.4, "location": 0.9, "elevation": 0.4}
_ANYWHERE = 0.03


def fit_encoding(data: TrainingSet, recipe: Recipe) -> Encoding:
    raw = np.ma.masked_invalid(raw_values(data.recordings[row].metadata for row in data.train))
    mean = raw[:, LATITUDE:].mean(axis=0).filled(0)
    # The floors keep one site's data from making every other place look extreme.
    deviation = np.maximum(raw[:, LATITUDE:].std(axis=0).filled(0), [5, 5, 300])
    encoding = Encoding(
        fields=recipe.fields,
        phases=recipe.phases,
        mean=tuple(mean.tolist()),
        deviation=tuple(deviation.tolist()),
        periods={field: getattr(recipe, f"{field}_periods") for field in recipe.fields},
    )
    if not raw[:, columns_of(encoding)].count():
        raise BirdidError(f"no training recording has any of: {', '.join(recipe.fields)}")
    return encoding


class PlaceSampler:
    def __init__(self, data: TrainingSet, recipe: Recipe, encoding: Encoding) -> None:
        self._data, self._recipe, self._encoding = data, recipe, encoding
        self._raw = raw_values(recording.metadata for recording in data.recordings)
        self._cumulative = np.cumsum(data.chances(recipe.balance))
        self.epoch_size = float(len(data.train))
        self.held_out_size = float(len(data.valid))

    def encoded(self, rows: np.ndarray, rng: Rng | None) -> np.ndarray:
        """With `rng`, noisy. A row of no species borrows another's place, which must not give it away."""
        borrowed = (rng or np.random.default_rng(0)).choice(self._data.train, len(rows))
        raw = self._raw[np.where((rows < 0) | (self._data.foreground[rows] < 0), borrowed, rows)]
        if rng:
            level = self._recipe.metadata_noise
            # Fine noise has heavy tails, so that a match on all fields but one still counts.
            steps = (
                rng.standard_cauchy(raw.shape).clip(-200, 200)
                if level == "fine"
                else rng.standard_normal(raw.shape)
            )
            raw = raw + steps * NOISE_LEVELS[level]
        return encode(raw, self._encoding)

    def _donors(self, rows: np.ndarray, column: int, rng: Rng) -> np.ndarray:
        """For each row, a value of `column` from its own species or, failing that, from any."""
        data = self._data
        having = data.train[~np.isnan(self._raw[data.train, column])]
        if not len(having):
            return rows
        having = having[np.argsort(data.foreground[having], kind="stable")]
        first, end = (
            np.searchsorted(data.foreground[having], data.foreground[rows], side)
            for side in ("left", "right")
        )
        lacking = first == end
        return having[rng.integers(np.where(lacking, 0, first), np.where(lacking, len(having), end))]

    def _broad(self, rows: np.ndarray, rng: Rng) -> TrainingBatch:
        """Which fields are missing must say nothing about the species: fill them all, then hide some."""
        raw = self._raw[rows]
        for columns in COLUMNS.values():
            donated = self._raw[self._donors(rows, columns[0], rng)][:, columns]
            raw[:, columns] = np.where(np.isnan(raw[:, columns]), donated, raw[:, columns])
        reach = np.exp(rng.normal(0, 0.7, (len(rows), 1)))  # a few birds stray far
        raw += rng.standard_normal(raw.shape) * NOISE_LEVELS["broad"] * reach
        # Where there are no recordings, the network should have no opinion.
        targets = self._data.targets(rows)
        anywhere = rng.random(len(rows)) < _ANYWHERE
        raw[anywhere, LATITUDE : LONGITUDE + 1] = rng.uniform([-70, -180], [85, 180], (anywhere.sum(), 2))
        targets[anywhere] *= targets[anywhere] == FOREGROUND
        for field, columns in COLUMNS.items():
            raw[np.argwhere(rng.random(len(rows)) > _SHOWN[field]), columns] = np.nan
        return TrainingBatch((encode(raw, self._encoding),), targets)

    def draw(self, rng: Rng) -> TrainingBatch:
        picks = rng.random(self._recipe.batch_size) * self._cumulative[-1]
        rows = self._data.train[np.searchsorted(self._cumulative, picks)]
        if self._recipe.metadata_noise == "broad":
            return self._broad(rows, rng)
        return TrainingBatch((self.encoded(rows, rng),), self._data.targets(rows))

    def held_out(self) -> Iterator[TrainingBatch]:
        valid = self._data.valid[self._data.foreground[self._data.valid] >= 0]
        for start in range(0, len(valid), 1024):
            rows = valid[start : start + 1024]
            yield TrainingBatch((self.encoded(rows, None),), self._data.targets(rows))
