import csv
import errno
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from birdid.errors import BirdidError
from birdid.evidence.rule import open_evidence
from birdid.inference.runner import Runner, Segment
from birdid.inference.scorer import concatenate
from birdid.models.builder import Builder
from birdid.models.card import Calibration
from birdid.models.file import write_model
from birdid.models.model import Model
from birdid.store.learned import Heads
from birdid.store.reader import open_results
from birdid.taxonomy.species import Species
from birdid.training.transfer import questions
from birdid.training.transfer.learn import learn
from birdid.training.transfer.questions import Questions
from tests.birdnet import birdnet, birdnet_files  # noqa: F401
from tests.tones import BLACKBIRD, GREAT_TIT, HERTZ, tone_model, tones_in_turn

FROG = Species("Hyla arborea", "Common Tree Frog")
SOUNDS = {
    "blackbird": HERTZ[BLACKBIRD],
    "tit": HERTZ[GREAT_TIT],
    "dialect": 2500,
    "frog": 5000,
    "pump": (HERTZ[GREAT_TIT], 3500, 4000, 6000),  # The model takes it for a great tit.
}
START_S = {name: 6.0 * place for place, name in enumerate(SOUNDS)}


def add_night(season, number):
    return season.add(
        f"{number}.wav", tones_in_turn([h for hz in SOUNDS.values() for h in (hz, 0)], seed=number)
    )


@pytest.fixture
def nights(season):
    for number in range(8):
        add_night(season, number)
    season.run()
    return season


def label(season, sound, species, verdict="right", files=range(5), **details):
    with open_evidence(season.results) as evidence:
        for number in files:
            span = START_S[sound], START_S[sound] + 3
            evidence.label(evidence.results.files[number].recording_id, *span, species, verdict, **details)


def detected(season, species, file="7.wav"):
    """The sounds that detections.csv gives as that species, in a file without labels."""
    sounds = {start: name for name, start in START_S.items()}
    return {
        sounds.get(float(row["start_s"]), "quiet")
        for row in csv.DictReader((season.results / "detections.csv").read_text("utf-8-sig").splitlines())
        if row["file"].endswith(file) and row["scientific_name"] == species.scientific_name
    }


def stored(season, species=None):
    with open_results(season.results) as results:
        rows = np.concatenate([results.scores(file) for file in results.files])
        return rows[rows["species"] == results.species.index(species)].tolist() if species else rows.tolist()


def test_it_adds_and_corrects_without_the_audio_and_can_be_taken_back(nights, cli):
    label(nights, "frog", FROG)
    label(nights, "dialect", GREAT_TIT)
    everything, blackbirds = stored(nights), stored(nights, BLACKBIRD)
    shutil.rmtree(nights.audio)
    outcome = cli("learn", nights.results)
    assert outcome.code == 0, outcome.err
    assert "0 -> 5 of 5" in outcome.out
    assert detected(nights, FROG) == {"frog"}
    assert detected(nights, GREAT_TIT) == {"tit", "dialect", "pump"}
    assert stored(nights, BLACKBIRD) == blackbirds

    learned = stored(nights)
    assert cli("learn", nights.results).code == 0
    assert stored(nights) == learned
    assert cli("learn", nights.results, "--undo").code == 0
    assert stored(nights) == everything
    assert detected(nights, FROG) == set()
    assert detected(nights, FROG, "0.wav") == {"frog"}


def test_a_table_that_is_open_in_excel_or_a_full_cache_does_not_stop_it(nights, cli, monkeypatch):
    def refuse(source, target):
        raise PermissionError(errno.EACCES, "in use", str(source))

    label(nights, "frog", FROG)
    monkeypatch.setattr("birdid.files.move_over", refuse)
    learned = cli("learn", nights.results)
    assert learned.code == 0
    assert "are not up to date" in learned.err and "Rescored 1 species" in learned.err


def test_rejections_alone_teach_and_raise_nothing(nights, cli):
    label(nights, "pump", GREAT_TIT, "wrong")
    before = stored(nights, GREAT_TIT)
    assert cli("learn", nights.results).code == 0
    assert detected(nights, GREAT_TIT) == {"tit"}
    assert max(row[4] for row in stored(nights, GREAT_TIT)) <= max(row[4] for row in before)


def test_a_species_that_it_would_harm_is_left_alone(nights):
    """The verdicts contradict each other."""
    label(nights, "tit", GREAT_TIT, files=[0])
    label(nights, "tit", GREAT_TIT, "wrong", files=[1])
    label(nights, "dialect", GREAT_TIT, files=[2])
    label(nights, "dialect", GREAT_TIT, "wrong", files=[3])
    label(nights, "frog", FROG)
    before = stored(nights, GREAT_TIT)
    with open_evidence(nights.results) as evidence:
        frog, tit = learn(evidence).effects
    assert (frog.applied, tit.applied) == (True, False)
    assert stored(nights, GREAT_TIT) == before


def test_call_types_are_classes_of_their_own(nights, cli):
    label(nights, "tit", GREAT_TIT, call_type="Song")
    label(nights, "dialect", GREAT_TIT, call_type="alarm")
    assert cli("learn", nights.results).code == 0
    assert detected(nights, Species("Parus major (alarm)")) == {"dialect"}
    assert "dialect" not in detected(nights, Species("Parus major (song)")) >= {"tit"}
    assert detected(nights, GREAT_TIT) >= {"tit", "dialect"}


def test_verdicts_that_it_was_fitted_on_support_no_threshold(nights):
    label(nights, "tit", GREAT_TIT, files=range(8), picked="sample")
    with open_evidence(nights.results) as evidence:
        assert evidence.calibration(GREAT_TIT).fit.right == 8
        learn(evidence)
        assert evidence.calibration(GREAT_TIT).fit.right == 0
        assert len(evidence.labels()) == 8


def test_a_later_card_gets_the_learned_scores(nights, cli):
    label(nights, "frog", FROG)
    cli("learn", nights.results)
    add_night(nights, 8)
    nights.run()
    assert detected(nights, FROG, "8.wav") == {"frog"}


def assert_scores_as_the_season(folder, model):
    with open_results(folder) as results:
        assert [one.scientific_name for one in model.card.species] == list(results.species_index)
        file = results.files[0]
        rows = results.scores(file)
    with Runner([model]) as runner:
        [windows] = runner.map(lambda scored: concatenate(list(scored)), [Segment(file.path)])
    confidence = model.confidence(windows.logits)
    expected = np.zeros_like(confidence)
    expected[windows.start_s.searchsorted(rows["start_s"] - 0.01), rows["species"]] = rows["confidence"]
    assert abs(confidence - expected)[expected > 0].max() < 0.002
    assert confidence[expected == 0].max() < 0.0101
    return confidence


def signed_model(path):
    """Like the tone model, with an embedding that is half negative and classes that compete."""
    base, graph = Model(tone_model(path)), Builder("signed")
    peaks = graph("ReduceMax", "x", axes=[1], keepdims=0)
    graph("MatMul", peaks, np.random.default_rng(0).normal(size=(160, 200)), named="embedding")
    picks = np.eye(160)[:, [hertz // 50 for hertz in HERTZ.values()]]
    graph("Min", graph("Sub", graph("MatMul", peaks, 2 * picks), 8.0), 6.0, named="logits")
    content = graph.model({"x": ["n", "frames", 160]}, {"embedding": ["n", 200], "logits": ["n", 4]})
    card = replace(base.card, calibration=Calibration(scale=0.9, competition=0.6, bias=-0.5))
    write_model(path.with_name("signed.onnx"), card, base.parts() | {"audio": content})
    return path.with_name("signed.onnx")


@pytest.mark.parametrize("make_model", [tone_model, signed_model])
def test_the_model_that_it_writes_scores_as_the_season(season, cli, make_model):
    season.model = make_model(season.root / "base.onnx")
    for number in range(8):
        add_night(season, number)
    season.run()
    label(season, "frog", FROG)
    label(season, "dialect", GREAT_TIT)
    label(season, "pump", GREAT_TIT, "wrong")
    assert cli("learn", season.results, "-o", season.root / "local.onnx").code == 0
    assert detected(season, FROG) == {"frog"}
    confidence = assert_scores_as_the_season(season.results, Model(season.root / "local.onnx"))

    shutil.rmtree(season.audio)
    assert cli("train", season.results, "--base", season.model, "-o", season.root / "same.onnx").code == 0
    add_night(season, 0)
    same = assert_scores_as_the_season(season.results, Model(season.root / "same.onnx"))
    assert np.array_equal(confidence, same)


def test_birdnet_learns_a_frog_under_the_floor_too(birdnet, shared_data, cli, tmp_path):  # noqa: F811
    paths = sorted((shared_data / "frogs-insects" / "audio").glob("eastern-*-[145].opus"))
    assert cli("predict", *paths, "-m", birdnet.path, "-o", tmp_path).code == 0
    with open_evidence(tmp_path) as evidence:
        toad = evidence.species[evidence.species_index["Gastrophryne carolinensis"]]
        for file in evidence.results.files[1:]:
            evidence.label(file.recording_id, 0, 3, toad, "right" if "toad" in file.name else "wrong")
        learn(evidence, tmp_path / "local.onnx")
        heads = evidence.results.heads
    assert heads.readout.weights.any()
    assert Heads.decode(heads.encode()).id == heads.id
    assert_scores_as_the_season(tmp_path, Model(tmp_path / "local.onnx"))


@pytest.mark.parametrize("candidates", [8192, 30])
def test_questions_follow_the_verdicts_far_under_the_threshold(nights, monkeypatch, candidates):
    monkeypatch.setattr(questions, "_CANDIDATES", candidates)
    with open_evidence(nights.results) as evidence:
        asker = Questions(evidence)
        with pytest.raises(BirdidError, match="needs a first example"):
            asker.next(FROG)
        label(nights, "frog", FROG, files=[0, 1])
        first = asker.next(FROG, 3)
        assert {hit.start_s for hit in first} == {START_S["frog"]}
        evidence.label(first[0].file.recording_id, first[0].start_s, first[0].end_s, FROG, "unsure")
        skipped = {(first[1].file.recording_id, round(first[1].start_s * 1000), FROG.scientific_name)}
        asked = {(hit.file.name, hit.start_s) for hit in asker.next(FROG, 100, skipped)}
    passed = {(name, START_S["frog"]) for name in ("0.wav", "1.wav", first[0].file.name, first[1].file.name)}
    assert len(asked) > 20
    assert not asked & passed


def test_a_pack_also_asks_about_species_under_the_threshold(nights, cli, tmp_path):
    def asked(name, *options):
        cli("export", nights.results, "--format", "queue", "--for", "learn", "-o", tmp_path / name, *options)
        rows = csv.DictReader((tmp_path / name / "queue.csv").read_text("utf-8-sig").splitlines())
        return [row["scientific_name"] for row in rows]

    undetected = "--per-species", "8", "--min-confidence", "1"
    assert asked("first", *undetected).count(GREAT_TIT.scientific_name) == 5
    label(nights, "frog", GREAT_TIT, "wrong")
    assert GREAT_TIT.scientific_name in asked("second", *undetected)
    label(nights, "dialect", GREAT_TIT, "wrong")
    assert set(asked("third", *undetected)) == {BLACKBIRD.scientific_name}


def test_what_is_missing_is_explained(nights, cli, tmp_path):
    outcome = cli("learn", nights.results)
    assert (outcome.code, f"birdid review {nights.results}" in outcome.err) == (1, True)
    assert "Nothing had been learned" in cli("learn", nights.results, "--undo").err
    label(nights, "frog", FROG, "wrong")
    assert "left alone: there is no example of it" in cli("learn", nights.results).err
    assert cli("learn", nights.results, "-o", tmp_path / "local.onnx").code == 1
    assert not (tmp_path / "local.onnx").exists()
    assert cli("learn", nights.results, "-o", nights.model).code == 2
