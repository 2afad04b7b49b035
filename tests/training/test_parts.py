import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from birdid.errors import UsageError
from birdid.models.card import Calibration
from birdid.models.logits import sigmoid
from birdid.training.calibration import fit_calibration
from birdid.training.distributed import DistributedContext
from birdid.training.losses import born_again_loss, detection_loss, softmax_loss
from birdid.training.networks import AUDIO_NETWORKS
from birdid.training.recipe import load_recipe
from birdid.training.sampling import image_sampler, noise
from birdid.training.sampling.audio_sampler import length_buckets
from birdid.training.sampling.training_set import FOREGROUND
from birdid.training.schedule import Plateau, make_optimizer, set_rate
from birdid.training.validation import Validation, beats_chance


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
    assert born_again_loss(logits, teacher, fg) == pytest.approx(0.2 * math.log(2) + 0.8 * math.log(4))


def detection(odds, targets):
    logits = torch.tensor([odds], dtype=torch.float32).log().requires_grad_()
    loss = detection_loss(logits, torch.tensor([targets]), load_recipe())
    loss.backward()
    return loss.item(), logits.grad[0].sign().tolist()


def test_the_detection_loss_raises_the_present_lowers_the_absent_and_leaves_the_background():
    loss, slopes = detection([4, 9, 1], [2, 1, 0])
    assert loss == pytest.approx(math.log(1 + 2 / 4) + 0.3 * math.log(2))
    assert slopes == [-1, 0, 1]


def test_two_birds_at_once_do_not_compete_in_the_detection_loss():
    assert detection([1e4, 1e6, 1e-4], [2, 2, 0])[0] < 1e-3


def test_the_detection_loss_lowers_every_species_in_a_sound_of_none():
    assert detection([1, 2, 3], [0, 0, 0]) == (pytest.approx(math.log(7)), [1, 1, 1])


def test_knowing_which_species_is_common_does_not_beat_chance():
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 200, p=[0.8, 0.15, 0.05])
    noisy = rng.normal(size=(200, 3))
    assert not beats_chance(np.tile([3.0, 2, 1], (200, 1)), truth)
    assert beats_chance(noisy + 2 * np.eye(3)[truth], truth)
    assert sum(beats_chance(rng.normal(size=(200, 3)), truth) for _ in range(200)) < 12
    assert beats_chance(np.eye(2), np.arange(2))


@pytest.mark.parametrize(("logit", "at_chance"), [(-3, True), (2, False)])
def test_a_model_of_one_species_must_tell_it_from_noise(logit, at_chance):
    logits = np.float32([logit, logit, -3, -2, -4]).reshape(5, 1, 1)
    targets = np.float32([[2], [2], [0], [0], [0]])
    assert Validation(list(logits), targets, load_recipe()).is_at_chance() == at_chance


def test_a_gpu_s_generator_is_seeded_with_the_cpu_s(monkeypatch):
    seeds = []
    monkeypatch.setattr(torch.cuda, "manual_seed", seeds.append)
    DistributedContext(torch.device("cuda")).seed(7)
    assert seeds == [7] == [torch.initial_seed()]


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


@pytest.mark.parametrize("augmentation", image_sampler.AUGMENTATIONS)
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
        ("# nothing", "empty"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_recipe(tmp_path / "mine.toml")


def test_a_recipe_file_with_the_retired_teacher_key_still_loads(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "resnet-lme"\nteacher = []')
    assert load_recipe(tmp_path / "mine.toml") == load_recipe("resnet-lme")
