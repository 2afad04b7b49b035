import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from birdid.errors import UsageError
from birdid.models.card import Calibration
from birdid.models.logits import sigmoid
from birdid.training import image_augment, noise
from birdid.training.sampling.audio_sampler import length_buckets
from birdid.training.calibration import fit_calibration
from birdid.training.sampling.training_set import FOREGROUND
from birdid.training.losses import softmax_loss
from birdid.training.networks import AUDIO_NETWORKS
from birdid.training.recipe import load_recipe
from birdid.training.schedule import Plateau, make_optimizer, set_rate


@given(st.lists(st.floats(0.1, 90), min_size=1, max_size=300), st.integers(2, 32))
def test_buckets_hold_each_recording_once_and_can_fill_a_batch(seconds, batch_size):
    buckets = length_buckets(np.array(seconds), 5, 30, batch_size)
    assert sorted(np.concatenate(buckets)) == list(range(len(seconds)))
    assert len(buckets) <= 10
    assert min(map(len, buckets)) >= min(batch_size, len(seconds))


def test_the_three_targets():
    logits, targets = torch.tensor([[0.5, 0.25, 0.25]]).log(), torch.tensor([[2.0, 1, 0]])
    fg, fg_bg = (load_recipe(name, none_share=0) for name in ("plain-lme", "plain-lme-fgbg"))
    teacher = torch.tensor([[0.2, 0.3, 0.5]]).log()
    assert softmax_loss(logits, targets, fg) == pytest.approx(math.log(2))
    assert softmax_loss(logits, targets, fg_bg) == pytest.approx(2 * math.log(2) + math.log(4))
    assert softmax_loss(logits, targets, fg, teacher) == pytest.approx(1.2 * math.log(2) + 0.8 * math.log(4))


def test_a_plateau_rolls_back_the_weights_and_adam_s_state():
    network = torch.nn.Linear(1, 1)
    optimizer, plateau, weights = torch.optim.Adam(network.parameters()), Plateau(), []
    for score in (1, 2, 2, 0, 1):  # equalling the best is no miss
        network(torch.ones(1)).backward()
        optimizer.step()
        weights.append(network.weight.item())
        plateau.observe(score, network, optimizer, patience=2)
    assert (plateau.drops, plateau.misses, plateau.best_score) == (1, 0, 2)
    assert network.weight.item() == weights[2]
    assert optimizer.state[network.weight]["step"] == 3


def test_the_exponent_learns_ten_times_as_fast():
    recipe = load_recipe("plain-lme")
    network = AUDIO_NETWORKS["plain"](recipe, 2)
    optimizer = make_optimizer(network, recipe)
    set_rate(optimizer, recipe, done=0.5, drops=1)
    rates = {parameter: group["lr"] for group in optimizer.param_groups for parameter in group["params"]}
    assert rates.pop(network.frontend.exponent_logit) == pytest.approx(1e-3)
    assert list(set(rates.values())) == [pytest.approx(1e-4)]


@pytest.mark.parametrize("augmentation", image_augment.AUGMENTATIONS)
def test_each_of_the_nine_augmentations_changes_a_copy(augmentation):
    image = np.random.default_rng(0).random((128, 256), np.float32)
    before = image.copy()
    result = augmentation(image, np.random.default_rng(1))
    assert result.shape == image.shape
    assert not np.allclose(result, image)
    assert (image == before).all()


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_made_up_noise_has_unit_level(rate):
    rng = np.random.default_rng(0)
    levels = [np.sqrt(np.square(noise.any_noise(rng, rate, rate)).mean()) for _ in range(40)]
    np.testing.assert_allclose(levels, 1, atol=1e-3)


def test_calibration_recovers_the_odds_that_made_the_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 4, (2000, 1, 3))
    targets = FOREGROUND * (rng.random((2000, 3)) < sigmoid(0.5 * logits[:, 0] - 1))
    fitted = fit_calibration(list(logits), targets, Calibration())
    assert (fitted.scale, fitted.competition, fitted.bias) == pytest.approx((0.5, 0, -1), abs=0.12)


def test_a_printed_recipe_reads_back(cli, tmp_path):
    (tmp_path / "mine.toml").write_text(cli("recipes", "koh-resnet18").out, "utf-16")
    assert load_recipe(tmp_path / "mine.toml") == load_recipe("koh-resnet18")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("learning_rat = 1", "learning_rat"),
        ("batch_size = 0", "batch_size"),
        ("base = 'nope'", "nope"),
        ("= 3", "line 1"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_recipe(tmp_path / "mine.toml")
