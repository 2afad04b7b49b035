import pickle

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from birdid.errors import AudioError
from birdid.inference import embeddings
from birdid.inference.embeddings import EmbeddingSpool, quantise
from birdid.inference.runner import Runner, ScoreOptions, Segment
from birdid.inference.scorer import Scorer
from birdid.inference.windows import concatenate
from birdid.models import catalog
from birdid.models.graph import Graph
from tests.tones import BLACKBIRD, GREAT_TIT, tone, tone_model

RATE = 22_050


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return catalog.load(tone_model(tmp_path_factory.mktemp("model") / "tones.onnx"))


def write(folder, name, samples):
    soundfile.write(folder / name, samples, RATE, "FLOAT")
    return folder / name


def everything(scored):
    return concatenate(list(scored)), scored.recording_logits()


@pytest.mark.parametrize("thorough", [False, True])
@pytest.mark.parametrize("workers", [1, 3])
def test_neighbours_and_workers_change_nothing(model, tmp_path, workers, thorough):
    sounds = [tone(GREAT_TIT, seconds, RATE, seconds / 2, level=0.05) for seconds in (1, 100, 4, 0.2, 26)]
    segments = [Segment(write(tmp_path, f"{at}.wav", sound)) for at, sound in enumerate(sounds)]
    options = ScoreOptions(thorough=thorough)
    with Runner([model], options, workers=workers) as runner:
        for sound, (windows, whole) in zip(sounds, runner.map(everything, segments), strict=True):
            alone, alone_whole = Scorer(model, options).score_recording(sound, RATE)
            np.testing.assert_array_equal(windows.end_s, alone.end_s)
            np.testing.assert_allclose(windows.logits, alone.logits, atol=1e-5)
            np.testing.assert_allclose(whole, alone_whole, atol=1e-5)


def test_short_files_share_batches(model, tmp_path, monkeypatch):
    sizes, run = [], Graph.run
    monkeypatch.setattr(
        Graph, "run", lambda self, inputs, *names: sizes.append(len(inputs)) or run(self, inputs, *names)
    )
    with Runner([model]) as runner:
        list(runner.map(everything, [Segment(write(tmp_path, "a.wav", tone(BLACKBIRD, 1, RATE)))] * 8))
    assert sum(sizes) == 8
    assert min(sizes) > 1


def test_a_failure_is_a_value_and_stops_nothing(model, tmp_path):
    mono, stereo = write(tmp_path, "1.wav", np.ones(RATE)), write(tmp_path, "2.wav", np.ones((60 * RATE, 2)))

    def reduce(scored):
        first = next(iter(scored))
        if scored.segment.about:
            raise AudioError(scored.segment.path, scored.segment.about)
        return first.end_s.tolist()

    segments = [
        Segment(tmp_path / "gone.wav"),
        Segment(mono),
        Segment(stereo, 70),
        Segment(stereo, about="refused"),
    ]
    with Runner([model], ScoreOptions(channel=2)) as runner:
        *failures, last = runner.map(reduce, [*segments, Segment(stereo, 10, 14)])
    for failure, words in zip(
        failures, ["cannot be read", "no channel 2", "from 70 s", "refused"], strict=True
    ):
        assert words in failure.reason
    assert last == [3, 4]


def test_a_gpu_gets_batches_of_one_shape(model, monkeypatch):
    samples = tone(BLACKBIRD, 40, RATE, 7, 8)
    expected = Scorer(model).score(samples, RATE).logits
    sizes, run = set(), Graph.run
    monkeypatch.setattr(
        Graph, "run", lambda self, inputs, *names: sizes.add(len(inputs)) or run(self, inputs, *names)
    )
    monkeypatch.setattr(model, "device", "cuda")
    np.testing.assert_allclose(Scorer(model).score(samples, RATE).logits, expected, atol=1e-5)
    assert sizes == {64}


@given(arrays(np.float32, (3, 16), elements=st.integers(-(10**6), 10**6).map(lambda value: value / 1024)))
def test_a_byte_keeps_each_number_within_a_percent_of_the_largest(values):
    error = np.abs(quantise(values).values() - values)
    assert (error <= 0.008 * np.abs(values).max(axis=1, keepdims=True)).all()


def test_a_spool_gives_back_what_it_took_also_from_another_machine(monkeypatch):
    monkeypatch.setattr(embeddings, "_SPOOL_BYTES", 100)
    vectors, times, spool = (
        quantise(np.random.default_rng(0).normal(size=(3000, 5))),
        np.arange(3000),
        EmbeddingSpool(),
    )
    spool.add(times, times + 1, vectors)
    blocks = list(pickle.loads(pickle.dumps(spool)).blocks())
    assert len(blocks) == 2
    np.testing.assert_array_equal(np.concatenate([end_ms for _, end_ms, _ in blocks]), times + 1)
    np.testing.assert_array_equal(np.concatenate([one.roots() for *_, one in blocks]), vectors.roots())
