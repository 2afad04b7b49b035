import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from birdid.inference.channels import Downmixer, read_scored
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.models import catalog
from tests.tones import BLACKBIRD, GREAT_TIT, tone, tone_model

RATE = 16_000


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return catalog.load(tone_model(tmp_path_factory.mktemp("model") / "tones.onnx"))


def hiss(level, seconds=3, seed=1):
    return np.random.default_rng(seed).normal(0, level, seconds * RATE).astype(np.float32)


def confidence(model, stereo, channel="auto"):
    return model.confidence(Scorer(model, ScoreOptions(channel=channel)).score(stereo, RATE).logits)


def downmixed(stereo, blocks=1):
    downmixer = Downmixer("auto", RATE, stereo.shape[1])
    parts = [part for block in np.array_split(stereo, blocks) for part in downmixer.push(block)]
    return np.concatenate([*parts, *downmixer.finish()])[:, 0]


@pytest.mark.parametrize("channel", ["auto", "each", 2])
@pytest.mark.parametrize("other", ["dead", "hissing", "inverted"])
def test_a_bird_on_one_channel_is_found(model, other, channel):
    bird = tone(BLACKBIRD, level=0.06)
    stereo = np.stack([{"dead": 0 * bird, "hissing": hiss(0.03), "inverted": -bird}[other], bird], axis=1)
    assert confidence(model, stereo, channel)[0, 0] > 0.8 > confidence(model, stereo, "mix")[0, 0]


def test_two_working_microphones_are_mixed(model):
    left = tone(BLACKBIRD, start_s=1, end_s=2) + hiss(0.01)
    right = tone(GREAT_TIT, start_s=1, end_s=2) + hiss(0.01, seed=2)
    np.testing.assert_allclose(downmixed(np.stack([left, right], axis=1)), (left + right) / 2, atol=1e-7)


def test_a_hissing_channel_stays_out_between_the_calls():
    live = tone(BLACKBIRD, 24, start_s=4, end_s=5) + hiss(0.003, 24)
    np.testing.assert_array_equal(downmixed(np.stack([hiss(0.1, 24, seed=2), live], axis=1)), live)


def test_a_call_that_arrives_in_opposite_phase_is_not_cancelled():
    call = tone(BLACKBIRD, start_s=1, end_s=2)
    stereo = np.stack([call + hiss(0.003), hiss(0.003, seed=2) - call], axis=1)
    assert downmixed(stereo).std() > 0.9 * call.std()


@pytest.fixture(scope="module")
def wandering(tmp_path_factory):
    """The working channel changes after 30 s."""
    calls = np.tile(tone(BLACKBIRD, start_s=1, end_s=2), 20) + hiss(0.003, 60)
    stereo = np.stack([calls, hiss(0.1, 60, seed=2)], axis=1)[: 58 * RATE + 7]
    stereo[30 * RATE :] = stereo[30 * RATE :, ::-1].copy()
    path = tmp_path_factory.mktemp("audio") / "stereo.wav"
    soundfile.write(path, stereo, RATE, "FLOAT")
    return path, stereo


@settings(max_examples=15, deadline=None)
@given(st.floats(0, 62), st.floats(0.01, 30), st.integers(1, 9))
def test_a_clip_is_what_was_scored(wandering, start_s, length_s, blocks):
    path, stereo = wandering
    clip, rate = read_scored(path, "auto", None, start_s, start_s + length_s)
    span = slice(round(start_s * rate), round((start_s + length_s) * rate))
    np.testing.assert_array_equal(clip, downmixed(stereo, blocks)[span])


def test_a_clip_of_each_channel_holds_a_call_in_opposite_phase(tmp_path):
    call = tone(BLACKBIRD)
    soundfile.write(tmp_path / "a.wav", np.stack([call, -call], axis=1), RATE)
    clip, rate = read_scored(tmp_path / "a.wav", "each", 8000, 0, 3)
    assert (len(clip), clip.std()) == (3 * rate, pytest.approx(call.std(), rel=0.05))
