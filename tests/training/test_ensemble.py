import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

from birdid.evaluation.evaluate import evaluate
from birdid.inference import pipeline
from birdid.models.catalog import load
from birdid.taxonomy.species import Species
from birdid.training.ensemble.blend import ensemble, search_and_check
from birdid.training.ensemble.weight_search import Predictions
from tests.places import place_model
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, HERTZ, tone, tone_model

pytest.importorskip("hyperopt")
MODELS = ["a.onnx", "b.onnx", "place.onnx"]


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Each model lacks a species, and a louder rival sings in every third recording."""
    monkeypatch.chdir(tmp_path)
    tone_model(tmp_path / "a.onnx", species=(BLACKBIRD, GREAT_TIT))
    tone_model(tmp_path / "b.onnx", window_s=2, rate=32_000, species=(CARDINAL, BLACKBIRD))
    place_model(tmp_path / "place.onnx", (CARDINAL, Species("Pica pica"), GREAT_TIT, BLACKBIRD))
    rows = ["path,species,lat,lon,split"]
    for number in range(24):
        species = [BLACKBIRD, GREAT_TIT, CARDINAL][number // 8]
        rival = tone(BLACKBIRD if species == CARDINAL else CARDINAL, 4, level=0.075 * (number % 3 == 0))
        soundfile.write(f"{number}.wav", tone(species, 4, level=0.07) + rival, 16_000)
        rows.append(f"{number}.wav,{species.code},45,{-80 if species == CARDINAL else 5},valid")
    Path("m.csv").write_text("\n".join(rows))
    return Path("m.csv")


def test_a_searched_blend_works_wherever_it_is_moved(cli, data):
    outcome = cli("ensemble", *MODELS, "--data", data, "-o", "blend", "--trials", 25, "--json")
    report = json.loads(outcome.out)
    assert (outcome.code, report["held_out"]["map_fg"]) == (0, 1)
    assert report["gain"] > 0.1
    for model in MODELS:
        Path(model).unlink()
    shutil.move("blend", "moved")
    assert evaluate(data, "moved")["map_fg"] == report["fitted"]["map_fg"]
    assert {one.common_name for one in load("moved").species("de")} == {
        "Amsel",
        "Kohlmeise",
        "Northern Cardinal",
    }
    soundfile.write("noise.wav", np.random.default_rng(1).normal(0, 0.01, 96_000), 16_000)
    rows = cli("predict", "10.wav", "noise.wav", "--model", "moved").out.splitlines()[1:]
    assert {(Path(row.split(",")[0]).name, row.split(",")[3]) for row in rows} == {("10.wav", "Parus major")}


def test_given_weights_score_in_the_file_as_reported_and_each_file_is_decoded_once(data, monkeypatch):
    opened, real = Counter(), pipeline.open_audio
    monkeypatch.setattr(pipeline, "open_audio", lambda path: opened.update([path]) or real(path))
    blend = ensemble(MODELS, data, "blend", weights=[3, 1, 0.04])
    assert list(opened.values()) == [1] * 24
    card = load("blend").card
    assert [member.weight for member in (*card.audio, card.place[-1])] == pytest.approx([0.75, 0.25, 0.01])
    assert evaluate(data, "blend")["map_bg"] == pytest.approx(blend.fitted.map_bg)
    for part in blend.parts[:2]:
        assert part.alone.map_fg == pytest.approx(evaluate(data, part.model)["map_fg"])


def test_equal_weights_and_an_ensemble_of_an_ensemble(cli, data):
    assert "Equal weights" in cli("ensemble", "a.onnx", "b.onnx", "--data", data, "-o", "ab", "--equal").out
    ensemble(["ab", "a.onnx"], data, "again", weights=[1, 1])
    assert [member.weight for member in load("again").card.audio] == [0.25, 0.25, 0.5]
    assert evaluate(data, "again")["top5"] == 1


def test_models_of_places_alone_need_no_audio(data, tmp_path):
    place_model(tmp_path / "second.onnx")
    data.write_text("species,lat,lon,split\n" + "eurbla,52,5,valid\nnorcar,40,-80,valid\n" * 6)
    blend = ensemble(["place.onnx", "second.onnx"], data, "blend", trials=5)
    assert evaluate(data, "blend")["map_fg"] == blend.fitted.map_fg == 1


def test_species_are_joined_across_a_change_of_genus(data, tmp_path, monkeypatch):
    for name in ("Charadrius dubius", "Thinornis dubius"):
        monkeypatch.setitem(HERTZ, Species(name), 4000)
        tone_model(tmp_path / f"{name[0]}.onnx", species=(Species(name), BLACKBIRD))
    ensemble(["C.onnx", "T.onnx"], data, "blend", weights=[1, 1])
    assert len(load("blend").card.species) == 2


@pytest.mark.parametrize(
    "mistake", ["-o x", "b.onnx -o b.onnx", "b.onnx -o x --weights 1", "b.onnx -o x --split test"]
)
def test_wrong_usage(cli, data, mistake):
    assert cli("ensemble", "a.onnx", "--data", data, *mistake.split()).code == 2
    assert not Path("x").exists()


def made_up(skills, recordings, species):
    rng = np.random.default_rng(0)
    foreground = rng.integers(species, size=recordings)
    truth = np.eye(species, dtype=bool)[foreground]
    logits = np.array([skill * truth + rng.standard_normal(truth.shape) for skill in skills], np.float32)
    knows = np.ones((len(skills), species), bool)
    return Predictions(logits, len(skills), knows, knows[0], truth, foreground)


def searched(predictions):
    start, fold_of = np.ones(len(predictions.logits)), np.arange(len(predictions.foreground)) % 3
    return search_and_check(predictions, fold_of, start, 60, 0, lambda done, total: None)


def test_the_search_finds_the_good_networks():
    predictions = made_up([3, 0, 3, 0], 120, 400)
    weights, held_out = searched(predictions)
    assert weights[[0, 2]].sum() > 0.85
    assert held_out.mean() > predictions.measures(np.ones(4)).mean() + 0.2


def test_cross_validation_finds_no_gain_among_useless_networks():
    predictions = made_up([0] * 12, 60, 4)
    weights, held_out = searched(predictions)
    chance = np.mean(1 / np.arange(1, 5))
    assert predictions.measures(weights).mean() > chance + 0.03 > held_out.mean()


def test_no_species_is_lost_with_a_network_that_the_search_drops():
    predictions = made_up([1, 1, 1], 2, 3)
    predictions.knows[[0, 2], 2] = False
    assert predictions.settled(np.array([0.5, -1, -1])) == pytest.approx([0.999, 0.001, 0], abs=1e-5)


@pytest.mark.parametrize("output", ["m.csv", "a.onnx", "."])
def test_no_input_is_overwritten(cli, data, output):
    outcome = cli("ensemble", *MODELS, "--data", data, "-o", output, "--equal")
    assert (outcome.code, "Name a new file" in outcome.err) == (2, True)
