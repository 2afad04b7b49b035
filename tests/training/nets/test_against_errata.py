"""The networks have the sizes and shapes that the papers' own code gives them."""

import numpy as np
import pytest
import torch
import torchaudio

from birdid.inference import pooling
from birdid.models.card import Encoding
from birdid.models.frontends import network_input, signal_share, slaney_filterbank
from birdid.training.nets.audio_net import attention, log_mean_exp
from birdid.training.networks import AUDIO_NETWORKS, geometry, metadata_network
from birdid.training.recipe import load_recipe


def build(name, classes):
    recipe = load_recipe(name)
    return AUDIO_NETWORKS[recipe.network](recipe, classes)


def size(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("name", "classes", "parameters"),
    [
        ("plain-lme", 1500, 4_865_053),
        ("plain-att16", 1500, 4_881_453),
        ("plain-att64", 1500, 4_930_653),
        ("resnet-lme", 1500, 5_488_669),
        ("resnet-att16", 1500, 5_505_069),
        ("resnet-att64", 1500, 5_554_269),
        ("koh-resnet18", 660, 2_390_404),
        ("koh-resnet34", 660, 3_023_556),
        ("koh-inception", 660, 22_988_564),
    ],
)
def test_audio_parameter_counts(name, classes, parameters):
    assert size(build(name, classes)) == parameters


@pytest.mark.parametrize(
    ("fields", "phases", "parameters"),
    [
        (("date", "time", "location", "elevation"), 3, 904_924),
        (("date", "time", "location", "elevation"), 12, 909_532),
        (("date", "time", "elevation"), 12, 908_508),
        (("date", "time", "location"), 3, 904_412),
        (("time",), 12, 904_668),
        (("elevation",), 3, 901_852),
    ],
)
def test_metadata_parameter_counts(fields, phases, parameters):
    encoding = Encoding(fields=fields, phases=phases, mean=(0, 0, 0), deviation=(1, 1, 1))
    assert size(metadata_network(load_recipe("metadata"), encoding, 1500)) == parameters


@pytest.mark.parametrize(("name", "field", "steps"), [("plain-lme", 103, 28), ("resnet-lme", 119, 29)])
def test_receptive_field_and_steps_in_five_seconds(name, field, steps):
    trunk = build(name, 2).trunk.eval()
    for index, layer in enumerate(trunk):
        if isinstance(layer, torch.nn.MaxPool2d):  # a maximum would hide all but one of its inputs
            trunk[index] = torch.nn.AvgPool2d(layer.kernel_size)
    spectrogram = torch.rand(1, 1, 347, 80, requires_grad=True)
    local = trunk(spectrogram)
    local[0, :, 10].sum().backward()
    heard = spectrogram.grad[0, 0].abs().sum(1).nonzero().ravel()
    shape = geometry(load_recipe(name))
    assert local.shape == (1, 2, steps, 1)
    assert len(heard) == field == shape.receptive_field
    assert heard[0] == 10 * shape.stride - shape.padding


def test_the_spectrogram_is_unpadded_under_a_symmetric_window():
    samples = np.random.default_rng(0).normal(0, 0.1, (1, 5 * 22_050)).astype(np.float32)
    ours = network_input(samples, load_recipe("plain-lme").frontend)
    window = torch.hann_window(1024, periodic=False)
    theirs = torch.stft(
        torch.from_numpy(samples), 1024, 315, window=window, center=False, return_complex=True
    )
    assert ours.shape == (1, 347, 465)
    np.testing.assert_allclose(ours[0], theirs[0, :465].abs().T, atol=1e-4)


def test_digital_silence_leaves_the_exponent_a_finite_gradient():
    frontend = build("plain-lme", 2).frontend
    magnitudes = torch.cat([torch.zeros(1, 20, 465), torch.rand(1, 20, 465)])
    frontend(magnitudes)[1].sum().backward()
    assert frontend.exponent_logit.grad.isfinite().all()
    np.testing.assert_allclose(frontend.filterbank.sum(0), 1, atol=1e-5)


@pytest.mark.parametrize("heads", [0, 3])
def test_pooling_in_pieces_equals_the_network_s_own(heads):
    local = 5 * torch.randn(1, 7, 40, generator=torch.Generator().manual_seed(0))
    pool = pooling.Attention(heads) if heads else pooling.LogMeanExp()
    for piece in np.split(local[0].T.numpy(), [1, 18]):
        pool.add(piece)
    whole = attention(local, heads) if heads else log_mean_exp(local)
    np.testing.assert_allclose(pool.result(), whole[0], atol=1e-5)


def test_koh_s_filterbank_is_slaney_s():
    theirs = torchaudio.functional.melscale_fbanks(513, 500, 15_000, 128, 44_100, "slaney", "slaney")
    np.testing.assert_allclose(slaney_filterbank(44_100, 1024), theirs, atol=1e-6)


def test_koh_s_image_has_high_notes_on_top_and_its_gate_tells_a_call_from_silence():
    times = np.arange(44_100) / 44_100
    call = np.sin(2 * np.pi * 12_000 * times) * (abs(times - 0.5) < 0.1)
    images = network_input(np.float32([call, 0 * call]), load_recipe("koh-resnet18").frontend)
    assert images.shape == (2, 128, 256)
    assert images[0, :, 128].argmax() < 16
    assert signal_share(images)[0] > 0.001 > signal_share(images)[1]
