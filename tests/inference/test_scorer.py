import datetime
import shutil
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.errors import BirdidError, UsageError
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.inference.thorough import denoised
from birdid.inference.windows import Windower
from birdid.models import catalog
from birdid.models.prior import birdnet_week, is_expected, prior
from birdid.tables.time_and_place import Metadata
from tests.tones import BLACKBIRD, tone, tone_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return catalog.load(tone_model(tmp_path_factory.mktemp("model") / "tones.onnx"))


def hear(model, samples, rate=16_000, **options):
    windows = Scorer(model, ScoreOptions(**options)).score(samples, rate)
    return windows.start_s, windows.end_s, model.confidence(windows.logits)


@given(st.integers(2, 20), st.floats(0.1, 1), st.integers(1, 5), st.lists(st.integers(0, 60), max_size=8))
def test_windows_cover_the_stream_whatever_its_blocks(size, step_share, per_chunk, block_sizes):
    step = max(1, size * step_share)
    stream = np.arange(sum(block_sizes))
    windower = Windower(size, step, per_chunk)
    chunks = [chunk for block in np.split(stream, np.cumsum(block_sizes)) for chunk in windower.push(block)]
    chunks += windower.finish()
    windows = [chunk.samples[start : start + size].tolist() for chunk in chunks for start in chunk.starts]
    assert windows == [stream[round(k * step) :][:size].tolist() for k in range(len(windows))]
    assert {sample for window in windows for sample in window} == set(stream)
    assert sum(window[-1] == stream[-1] for window in windows) == min(1, len(stream))


@pytest.mark.parametrize("overlap_s", [0, 1, 2.5])
@pytest.mark.parametrize("rate", [8000, 44_100, 384_000])
def test_a_call_in_the_last_second_is_heard(model, overlap_s, rate):
    _, end_s, confidence = hear(model, tone(BLACKBIRD, 6.5, rate, start_s=6.1), rate, overlap_s=overlap_s)
    assert end_s[-1] == 6.5
    assert confidence[-1, 0] > 0.9 > confidence[0, 0]


@given(st.integers(6, 20), st.integers(1, 4), st.lists(st.integers(0, 60), max_size=8))
def test_a_full_last_window_ends_with_the_stream(size, per_chunk, block_sizes):
    stream, windower = np.arange(sum(block_sizes)), Windower(size, size, per_chunk, full_last=True)
    chunks = [chunk for block in np.split(stream, np.cumsum(block_sizes)) for chunk in windower.push(block)]
    for chunk in windower.finish():
        start = chunk.starts[-1]
        last = chunk.samples[start : start + size].tolist()
        assert last == stream[chunk.offset + start :].tolist()
        assert len(last) == size or len(stream) < size or len(last) < size / 6
    assert all(len(chunk.samples) == size * per_chunk for chunk in chunks)


def test_denoising_turns_down_the_background_and_keeps_the_call():
    call = tone(BLACKBIRD, 3, start_s=1, end_s=1.5)
    noisy = call + np.random.default_rng(0).normal(0, 0.02, len(call)).astype(np.float32)
    noisy[40_000:] = 0
    [clean] = denoised(noisy[None], 16_000)
    assert (clean - call).std() < 0.4 * (noisy - call).std()
    assert not clean[40_000:].any()


def test_thorough_lifts_a_faint_call_near_clear_ones_and_no_other(model):
    faint = [tone(BLACKBIRD, 300, start_s=at_s, end_s=at_s + 3, level=0.02) for at_s in (30, 270)]
    samples = tone(BLACKBIRD, 300, end_s=9) + sum(faint)
    samples[33 * 16_000 : 36 * 16_000] = 0
    plain, (start_s, _, thorough) = hear(model, samples)[2], hear(model, samples, thorough=True)
    assert start_s.tolist() == list(range(0, 300, 3))
    assert plain[10, 0] == pytest.approx(plain[90, 0], abs=0.001)
    assert thorough[10, 0] > 1.2 * thorough[90, 0]
    assert thorough[11].max() < 1e-9


def test_digital_silence_is_not_scored(model):
    assert hear(model, np.zeros(80_000, np.float32))[2].max() < 1e-9


def test_the_range_model_says_what_is_expected(model):
    prior = model.prior(
        [Metadata(latitude=52, longitude=4), Metadata(latitude=40, longitude=-80), Metadata()]
    )
    assert is_expected(0, prior.range_score).tolist() == [
        [True, True, False, True],
        [False, False, True, True],
        [True] * 4,
    ]
    assert not prior.boost.any()


def test_half_a_position_sets_no_species_apart(model):
    expects_nothing = Mock(run=lambda places, output: [np.zeros((len(places), 4))])
    places = [Metadata(latitude=40), Metadata(longitude=-80), Metadata(latitude=40, longitude=-80)]
    found = prior(model.card, lambda name: expects_nothing, places)
    assert is_expected(0, found.range_score).all(axis=1).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("day", "week"), [("01-07", 1), ("01-08", 2), ("02-29", 8), ("05-15", 19), ("12-31", 48)]
)
def test_birdnet_weeks(day, week):
    assert birdnet_week(datetime.date.fromisoformat(f"2024-{day}")) == week


def test_a_moved_model_keeps_its_names_and_scores(model, tmp_path):
    (tmp_path / "观鸟").mkdir()
    moved = catalog.load(shutil.copy(model.path, tmp_path / "观鸟" / "Süd, 1"))
    assert moved.card == model.card
    assert [species.common_name for species in moved.species("de-AT")][1:3] == [
        "Kohlmeise",
        "Northern Cardinal",
    ]
    np.testing.assert_array_equal(hear(moved, tone(BLACKBIRD))[2], hear(model, tone(BLACKBIRD))[2])


def test_the_chosen_default_is_loaded(model):
    catalog.use(model.path)
    assert catalog.load().card.name == "tones"
    with pytest.raises(UsageError, match=r"models install birdnet-2\.4"):
        catalog.load("birdnet-2.4")


@pytest.mark.parametrize(
    ("card", "message"), [(None, "no birdid card"), ('{"format": 99}', "newer birdid"), ("{", "damaged")]
)
def test_a_bad_card_is_explained(model, tmp_path, card, message):
    proto = onnx.load(model.path)
    onnx.helper.set_model_props(proto, {"birdid.card": card} if card else {})
    onnx.save(proto, tmp_path / "bad.onnx")
    with pytest.raises(BirdidError, match=message):
        catalog.load(tmp_path / "bad.onnx")


@pytest.mark.parametrize("content", [b"", b"not a graph"])
def test_another_kind_of_file_is_named(tmp_path, content):
    (tmp_path / "notes.onnx").write_bytes(content)
    with pytest.raises(BirdidError, match=r"notes\.onnx: not a model"):
        catalog.load(tmp_path / "notes.onnx")
