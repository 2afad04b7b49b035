"""Batches of one-second log-mel images, as Koh et al. 2019 would have drawn them from disk."""

from collections.abc import Iterator

import numpy as np
import torch
from torch.nn import functional
from torchvision.transforms import functional as transforms

from birdid.models.frontends import network_input, signal_share
from birdid.training.recipe import Recipe
from birdid.training.sampling.audio_sampler import held_out_windows
from birdid.training.sampling.excerpts import NOISE, Excerpts
from birdid.training.sampling.noise import Rng
from birdid.training.sampling.training_set import TrainingBatch, TrainingSet

STEP_S = 0.75
_TRIES = 8


def _tensor(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(image, np.float32))[None, None]


def speckle(image: np.ndarray, rng: Rng) -> np.ndarray:
    return image + rng.uniform(0, np.sqrt(0.05)) * rng.standard_normal(image.shape, np.float32)


def brightness(image: np.ndarray, rng: Rng) -> np.ndarray:
    return image * rng.uniform(0.85, 1.15)


def multiply(image: np.ndarray, rng: Rng) -> np.ndarray:
    return image * rng.uniform(0.75, 1.25, image.shape)


def blur(image: np.ndarray, rng: Rng) -> np.ndarray:
    return functional.avg_pool2d(_tensor(image), 3, 1, 1, count_include_pad=False)[0, 0].numpy()


def roll(image: np.ndarray, rng: Rng) -> np.ndarray:
    return np.roll(image, (rng.uniform(-1, 1, 2) * [0.15, 0.5] * image.shape).astype(int), (0, 1))


def crop(image: np.ndarray, rng: Rng) -> np.ndarray:
    top, bottom = (max(1, int(rng.uniform(0, most) * len(image))) for most in (0.1, 0.05))
    return functional.interpolate(_tensor(image[top:-bottom, 1:-1]), image.shape, mode="bicubic")[
        0, 0
    ].numpy()


def rotate(image: np.ndarray, rng: Rng) -> np.ndarray:
    rotated = transforms.rotate(_tensor(image), rng.uniform(-10, 10), transforms.InterpolationMode.BILINEAR)
    return rotated[0, 0].numpy()


def dropout(image: np.ndarray, rng: Rng) -> np.ndarray:
    return image * (rng.random(image.shape) >= 0.25)


def blackout(image: np.ndarray, rng: Rng) -> np.ndarray:
    start = rng.integers(image.shape[1] - 25 + 1)
    result = image.copy()
    result[:, start : start + 25] = 0
    return result


AUGMENTATIONS = (speckle, brightness, multiply, blur, roll, crop, rotate, dropout, blackout)
"""The paper's nine, each from a (band, frame) image in 0..1 to another."""


def augmented(image: np.ndarray, rng: Rng) -> np.ndarray:
    """Two tries, and no operation twice."""
    for index in dict.fromkeys(rng.integers(len(AUGMENTATIONS), size=2)):
        image = np.clip(AUGMENTATIONS[index](image, rng), 0, 1)
    return image


class ImageSampler:
    """Images are made as they are drawn, so the copies that the paper stores are chances here."""

    def __init__(self, data: TrainingSet, recipe: Recipe) -> None:
        self._data, self._recipe = data, recipe
        self._excerpts = Excerpts(data, recipe.sample_rate)
        seconds = self._excerpts.seconds
        self._chunks = np.maximum(1, (seconds - 1) // STEP_S + 1).astype(int)
        species = data.foreground[data.train]
        originals = np.bincount(species, self._chunks[data.train], len(data.species))
        self._original_share = originals / np.maximum(originals, max(1, recipe.top_up_to))
        weights = self._chunks[data.train] / self._original_share[species]
        self._chances = weights / weights.sum()
        self.epoch_size = weights.sum() * (2 if recipe.noisy_copies else 1)
        self.held_out_size = np.minimum(seconds[data.valid], recipe.validation_s).sum()
        self._known_signal: dict[tuple[int, int], float] = {}

    def _image(self, samples: np.ndarray) -> np.ndarray:
        return network_input(np.resize(samples, (1, self._excerpts.rate)), self._recipe.frontend)

    def _gated(self, row: int, rng: Rng) -> np.ndarray:
        """A chunk that passes the gate or, if several fail, the best of those."""
        failed = []
        for chunk in rng.permutation(self._chunks[row])[:_TRIES]:
            image = self._image(self._excerpts.read(row, chunk * STEP_S, 1))
            if (row, chunk) not in self._known_signal:
                self._known_signal[row, chunk] = signal_share(image)[0]
            if self._known_signal[row, chunk] >= self._recipe.min_signal:
                return image[0]
            failed.append((self._known_signal[row, chunk], image[0]))
        return max(failed, key=lambda tried: tried[0])[1]

    def _example(self, row: int, rng: Rng) -> np.ndarray:
        image = self._image(self._excerpts.noise(rng, 1))[0] if row == NOISE else self._gated(row, rng)
        species = -1 if row == NOISE else self._data.foreground[row]
        if species >= 0 and rng.random() >= self._original_share[species]:
            image = augmented(image, rng)
        if self._recipe.noisy_copies and rng.random() < 0.5:
            image = np.clip(speckle(image, rng), 0, 1)
        return image

    def draw(self, rng: Rng) -> TrainingBatch:
        rows = [
            self._excerpts.none_row(rng) if rng.random() < self._recipe.none_share else row
            for row in rng.choice(self._data.train, self._recipe.batch_size, p=self._chances)
        ]
        return TrainingBatch(
            (np.array([self._example(row, rng) for row in rows], np.float32),), self._data.targets(rows)
        )

    def statistics(self) -> tuple[float, float]:
        """The mean and deviation of the training images, from four batches of them."""
        rng = np.random.default_rng(0)
        images = np.concatenate([self.draw(rng).inputs[0] for _ in range(4)])
        return float(images.mean()), float(images.std())

    def held_out(self) -> Iterator[TrainingBatch]:
        return held_out_windows(self._data, self._excerpts, self._recipe)
