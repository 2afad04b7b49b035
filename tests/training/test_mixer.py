"""The default recipe's mixtures: what they hold must agree with their targets."""

import numpy as np
import pytest

from birdid.datasets.dataset import read_dataset
from birdid.models.frontends import network_input
from birdid.training.recipe import load_recipe
from birdid.training.sampling.excerpts import NOISE, Excerpts
from birdid.training.sampling.mixer import CALL_OVER_NOISE_DB, Mixer, audibility
from birdid.training.sampling.training_set import FOREGROUND, TrainingSet
from tests.tones import GREAT_TIT, HERTZ, tone

RECIPE = load_recipe()
RATE = RECIPE.sample_rate


def spectrogram(samples):
    return network_input(np.float32(samples)[None], RECIPE.frontend)[0]


@pytest.fixture(scope="module")
def data(manifest):
    return TrainingSet(read_dataset(manifest).recordings)


@pytest.fixture(scope="module")
def mixer(data):
    return Mixer(data, Excerpts(data, RATE), RECIPE)


@pytest.fixture(scope="module")
def mixtures(data, mixer):
    """Of the first species, as (magnitudes, targets)."""
    row = next(row for row in data.train if data.foreground[row] == 0)
    made = [mixer.mixture(row, 2.5, np.random.default_rng(seed)) for seed in range(150)]
    return tuple(map(np.array, zip(*made, strict=True)))


def prominence_db(magnitudes, species):
    """Of the species' tone, give or take a change of speed, over the pitches beside it."""
    power = np.square(magnitudes).mean(axis=1)
    ratio = np.arange(power.shape[1]) * RATE / RECIPE.fft_size / HERTZ[species]
    beside = (abs(ratio - 1) > 0.12) & (abs(ratio - 1) < 0.25)
    return 10 * np.log10(power[:, abs(ratio - 1) < 0.08].max(axis=1) / np.median(power[:, beside], axis=1))


def test_a_mixture_has_the_shape_that_prediction_gives_the_network(mixtures):
    magnitudes, _ = mixtures
    assert magnitudes.shape[1:] == spectrogram(np.zeros(round(2.5 * RATE))).shape
    assert magnitudes.dtype == np.float32
    assert np.isfinite(magnitudes).all()
    assert magnitudes.min() >= 0


def test_a_species_is_a_target_where_it_sounds_and_nowhere_else(data, mixtures):
    magnitudes, targets = mixtures
    assert (targets[:, 0] == FOREGROUND).all()
    second = data.species.index(GREAT_TIT)
    sounds = prominence_db(magnitudes, GREAT_TIT) > 4
    assert 10 < (targets[:, second] == FOREGROUND).sum() < 60
    assert sounds[targets[:, second] == FOREGROUND].mean() > 0.8
    assert sounds[targets[:, second] == 0].mean() < 0.2


def test_most_calls_are_buried_some_barely_audible_and_some_left_clean(data, mixtures):
    faint, middle, clean = np.quantile(prominence_db(mixtures[0], data.species[0]), [0.1, 0.5, 0.95])
    assert 2 < faint < 15
    assert middle < CALL_OVER_NOISE_DB[1] < clean


def test_noise_is_never_given_a_species(mixer):
    assert not any(mixer.mixture(NOISE, 1, np.random.default_rng(seed))[1].any() for seed in range(30))


def test_the_generator_decides_the_mixture(data, mixer):
    one, same, other = (mixer.mixture(data.train[0], 1, np.random.default_rng(seed))[0] for seed in (0, 0, 1))
    assert (one == same).all()
    assert not np.allclose(one, other)


def test_only_noise_at_the_call_s_pitch_covers_it():
    call = spectrogram(tone(GREAT_TIT, 2, RATE, start_s=0.5, end_s=1))
    hiss = spectrogram(np.random.default_rng(0).normal(0, 0.1, 2 * RATE))
    rumble = hiss * np.where(np.arange(hiss.shape[1]) < 16, 10, 1)
    assert audibility(call, 10 * hiss) == pytest.approx(audibility(call, hiss) - 20, abs=0.01)
    assert audibility(call, rumble) == pytest.approx(audibility(call, hiss), abs=0.01)
