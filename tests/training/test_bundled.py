"""What the bundled weights can do. The bounds lie a little under the figures in docs/accuracy.md.

`voices/` is from scripts/synthesise_speech.py, in the one voice that training never hears.
"""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from birdid.audio.stream import read_mono
from birdid.datasets.dataset import read_dataset
from birdid.evidence.clips import hears_speech
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.models.catalog import BUNDLED, SPEECH_MODEL, load
from birdid.training.sampling.noise import any_noise, unit_level
from tests.tones import GREAT_TIT, tone

RATE = 24_000


@pytest.fixture(scope="module")
def birds(shared_data):
    """The first 5 s of every sixth held-out recording, with its species."""
    recordings = read_dataset(shared_data / "xeno-canto" / "recordings.csv").recordings
    held_out = [one for one in recordings if one.split == "valid"][::6]
    return [(one.species, np.resize(read_mono(one.path, RATE, 0, 5)[0], 5 * RATE)) for one in held_out]


def share_withheld(sounds, voice_db):
    model = load(SPEECH_MODEL)
    voices = [read_mono(path, RATE, 0, 5)[0] for path in sorted(Path(__file__).with_name("voices").iterdir())]
    withheld = []
    for sound, voice in zip(sounds, itertools.cycle(voices)):
        mixture = unit_level(sound)
        mixture[: len(voice)] += 10 ** (voice_db / 20) * unit_level(voice)
        withheld.append(hears_speech(model, 0.01 * mixture, RATE))
    return np.mean(withheld)


@pytest.mark.parametrize(("voice_db", "least", "most"), [(0, 0.95, 1), (-np.inf, 0, 0.05)])
def test_the_speech_screen_tells_a_voice_in_noise_from_the_noise_alone(voice_db, least, most):
    noises = [any_noise(np.random.default_rng([2**31, number]), 5 * RATE, RATE) for number in range(24)]
    assert least <= share_withheld(noises, voice_db) <= most


@pytest.mark.parametrize(("voice_db", "least", "most"), [(-10, 0.93, 1), (-20, 0.75, 1), (-np.inf, 0, 0.05)])
def test_the_speech_screen_hears_a_voice_behind_a_bird(birds, voice_db, least, most):
    assert least <= share_withheld([samples for _, samples in birds], voice_db) <= most


def test_embeddings_find_the_same_call_under_noise(birds):
    scorer, rng = Scorer(load(BUNDLED), ScoreOptions(embeddings=True)), np.random.default_rng(0)
    clean = [0.01 * unit_level(samples) for _, samples in birds]
    noisy = [samples + rng.normal(0, 0.01, len(samples)).astype(np.float32) for samples in clean]
    vectors = [scorer.score(samples, RATE).embeddings[0] for samples in [*clean, *noisy]]
    nearest = np.corrcoef(vectors)[len(clean) :, : len(clean)].argmax(axis=1)
    assert (nearest == np.arange(len(clean))).mean() > 0.8


def test_a_season_begun_with_version_1_goes_on_with_it(cli, tmp_path):
    first, cards, results = load(f"{BUNDLED}-1"), tmp_path / "cards", tmp_path / "results"
    assert first.identity == "dccdde978518428ef1d28a41691acc09fb26950ab087bebab4cb4db378076b9d"  # as released
    cards.mkdir()
    soundfile.write(cards / "a.wav", tone(GREAT_TIT), 16_000)
    # As in 0.1.0, the file that began the folder is not where the model lies today.
    earlier = shutil.copy(first.path, tmp_path / f"{BUNDLED}.onnx")
    assert cli("predict", cards, "-o", results, "--model", earlier).code == 0
    earlier.unlink()
    soundfile.write(cards / "b.wav", tone(GREAT_TIT, 4), 16_000)
    assert cli("predict", cards, "-o", results, "--model", BUNDLED).code == 2
    assert cli("predict", cards, "-o", results).code == 0
    assert "b.wav" in (results / "files.csv").read_text("utf-8")
