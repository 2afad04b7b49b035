import json

import numpy as np
import pytest
import soundfile

from birdid.datasets.dataset import read_dataset
from birdid.evidence.rule import open_evidence
from birdid.store.learned import Heads, Layer, Readout
from birdid.store.rescoring import set_heads
from birdid.taxonomy.species import Species
from tests.evidence.conftest import drawn_verdicts, judge, read_csv
from tests.tones import BLACKBIRD, GREAT_TIT, tone, tone_model


def saved(folder):
    return {row["scientific_name"]: row for row in read_csv(folder / "thresholds.csv")}


def judge_all(folder, answer_for):
    with open_evidence(folder) as evidence:
        for detection in list(evidence.detections(reviewed=False)):
            if answer := answer_for(detection):
                judge(evidence, detection, *([answer] if isinstance(answer, str) else answer))


@pytest.fixture
def reviewed(survey):
    """Of 400 blackbirds the first 80 are judged, and of 30 tits the first 5."""
    scores, _, is_right = drawn_verdicts(np.random.default_rng(3), 400, level=2, slope=2.5)
    survey.add("a.wav", [(12 * n, BLACKBIRD, score) for n, score in enumerate(scores)], seconds=5000)
    survey.add("b.wav", [(12 * n, GREAT_TIT, 0.3) for n in range(30)], seconds=5000)
    survey.judge(*("right" if one else "wrong" for one in is_right[:80]), *[None] * 320, *["right"] * 5)
    return survey, scores, is_right


def exported(survey):
    survey.export("csv")
    return survey.rows("birdid_detections.csv", "scientific_name").count(("Turdus merula",))


def test_a_threshold_leaves_out_detections_once_calibrate_has_saved_it(reviewed, cli):
    survey, scores, is_right = reviewed
    assert exported(survey) == 400 - np.count_nonzero(~is_right[:80])
    outcome = cli("calibrate", survey.folder, "--precision", "0.9")
    assert (outcome.code, "unchecked: too few verdicts, 5 of 20" in outcome.out) == (0, True)
    blackbird, tit = saved(survey.folder).values()
    threshold = float(blackbird["threshold"])
    assert float(blackbird["threshold_low"]) < threshold < float(blackbird["threshold_high"])
    assert is_right[80:].mean() < 0.9 < is_right[80:][scores[80:] >= threshold].mean()
    assert (tit["threshold"], tit["status"][:9]) == ("", "unchecked")
    assert f"threshold {threshold:g}" in (survey.folder / "calibration.html").read_text("utf-8")

    kept = np.count_nonzero(is_right[:80]) + np.count_nonzero(scores[80:] >= threshold)
    assert (exported(survey), f" {kept} " in outcome.out) == (kept, True)


def test_later_verdicts_move_the_threshold_and_its_table(reviewed, cli):
    survey, _, is_right = reviewed
    cli("calibrate", survey.folder)
    before, kept = saved(survey.folder)["Turdus merula"], exported(survey)
    survey.judge(*[None] * 80, *["wrong"] * 25)
    after = saved(survey.folder)["Turdus merula"]
    assert (after["threshold"] != before["threshold"], int(after["wrong"])) == (
        True,
        sum(~is_right[:80]) + 25,
    )
    assert not (survey.folder / "calibration.html").exists()
    with open_evidence(survey.folder) as evidence:
        assert evidence.calibration(BLACKBIRD).keeps == exported(survey) != kept


def test_a_typed_threshold_survives_and_gets_its_own_figures(reviewed, cli):
    survey, table = reviewed[0], reviewed[0].folder / "thresholds.csv"
    table.write_text("Species;Threshold\ngreat tit;0,6\n")
    cli("calibrate", survey.folder)
    fitted = saved(survey.folder)["Turdus merula"]
    table.write_text(
        table.read_text("utf-8").replace(f"Blackbird,{fitted['threshold']}", "Blackbird,0.7"), "utf-8"
    )
    outcome = cli("calibrate", survey.folder)
    assert ("Kept your own threshold of 0.7" in outcome.err, f" {exported(survey)} " in outcome.out) == (
        True,
        True,
    )
    blackbird, tit = saved(survey.folder).values()
    assert [row["threshold"] for row in (blackbird, tit)] == ["0.7", "0.6"]
    assert (blackbird["precision_low"] > fitted["precision_low"], tit["precision_low"]) == (True, "")


@pytest.mark.parametrize(
    ("options", "code", "message"), [([], 1, "birdid review"), (["--precision", "90"], 2, "such as 0.9")]
)
def test_mistakes_are_explained_and_write_nothing(survey, cli, options, code, message):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9)])
    outcome = cli("calibrate", survey.folder, *options)
    assert (outcome.code, message in outcome.err) == (code, True)
    assert not (survey.folder / "thresholds.csv").exists()


@pytest.fixture
def season(tmp_path, cli):
    """Real predictions of 40 blackbirds, from faint to clear, and then of 4 tits."""
    (tmp_path / "audio").mkdir()
    birds = [(BLACKBIRD, level) for level in np.linspace(0.044, 0.07, 40)]
    birds += [(GREAT_TIT, level) for level in (0.3, 0.31, 0.32, 0.33)]
    for number, (species, level) in enumerate(birds):
        soundfile.write(
            tmp_path / "audio" / f"{number}.wav", tone(species, 6, end_s=2.9, level=level), 16_000
        )
    model = tone_model(tmp_path / "tones.onnx")

    def predict(output, *options):
        outcome = cli("predict", tmp_path / "audio", "--model", model, "-o", tmp_path / output, *options)
        assert outcome.code == 0, outcome.err
        return tmp_path / output

    return predict


def test_verdicts_outlive_a_rerun_and_predict_takes_the_thresholds(season, cli):
    folder = season("results")
    judge_all(folder, lambda detection: "right" if detection.confidence > 0.55 else "wrong")
    cli("calibrate", folder)
    first = saved(folder)
    threshold = float(first["Turdus merula"]["threshold"])

    with open_evidence(season("next", "--thresholds", folder / "thresholds.csv")) as evidence:
        assert threshold <= min(one.confidence for one in evidence.detections()) < threshold + 0.05
    # The verdicts under the threshold must still count, or each round would raise it.
    cli("calibrate", season("results", "--thresholds", folder))
    assert saved(folder) == first
    assert min(float(row["confidence"]) for row in read_csv(folder / "detections.csv")) > 0.55


def test_learning_withdraws_a_threshold_until_a_new_sample_or_until_it_is_forgotten(season, cli):
    folder = season("results")
    judge_all(folder, lambda detection: "right" if detection.confidence > 0.55 else "wrong")
    cli("calibrate", folder)
    first = saved(folder)["Turdus merula"]
    with open_evidence(folder) as evidence:
        width = evidence.results.store.state().embedding_width
        unchanged = Layer(np.zeros((width, 1), np.float32), *np.zeros((3, 1), np.float32))
        readout = Readout(np.zeros((width, 1), np.float32), np.float32([-8]), 0.01)
        parts = {"centre": np.zeros(width, np.float32), "layer": unchanged, "readout": readout}
        set_heads(evidence.results, Heads(species=(BLACKBIRD,), sources=(0,), threshold_logit=-1, **parts))
        evidence.refresh()
        evidence.update_thresholds()
        assert [saved(folder)["Turdus merula"][name] for name in ("threshold", "right")] == [
            "",
            first["right"],
        ]

        for number in range(0, 40, 2):  # Asked again, they are still those that the heads were fitted on.
            judge(evidence, list(evidence.detections(reviewed=False))[number], "right", comment="again")
        assert evidence.calibration(BLACKBIRD).fit.threshold is None
        for label in evidence.history(20):
            evidence.undo(label.id)
    assert cli("learn", folder, "--undo").code == 0
    assert saved(folder)["Turdus merula"] == first


def test_a_pack_for_learning_gets_the_embeddings_that_it_needs(season, cli, tmp_path):
    folder, pack = season("results", "--no-embeddings"), tmp_path / "pack"
    options = ("--for", "learn", "--species", "eurbla", "--per-species", 5, "--keep-speech")
    assert cli("export", folder, "--format", "queue", *options, "-o", pack).code == 0
    assert [row["scientific_name"] for row in read_csv(pack / "queue.csv")] == ["Turdus merula"] * 5


def test_verdicts_are_labels_that_train_and_evaluate_read(season, cli, tmp_path):
    folder, labels = season("results"), tmp_path / "labels.csv"
    answers = {"0": "wrong", "1": "unsure", "2": ("other", Species("Erithacus rubecula", "European Robin"))}
    judge_all(folder, lambda detection: answers.get(detection.file.path.stem, "right"))
    assert cli("export", folder, "--format", "labels", "-o", labels).code == 0

    stretches = {one.path.stem: one for one in read_dataset(labels).recordings}
    assert "1" not in stretches
    assert [stretches[stem].species.scientific_name for stem in ("2", "3", "40")] == [
        "Erithacus rubecula",
        "Turdus merula",
        "Parus major",
    ]
    assert {(one.start_s, one.end_s) for one in stretches.values()} == {(0, 3)}
    evaluated = cli("evaluate", labels, "--model", tmp_path / "tones.onnx", "--json")
    assert 0.9 < json.loads(evaluated.out)["top1"] < 1
    direct = cli("evaluate", folder, "--model", tmp_path / "tones.onnx", "--json")
    assert json.loads(direct.out)["top1"] == json.loads(evaluated.out)["top1"]

    pytest.importorskip("torch").set_num_threads(1)
    from birdid.models.catalog import load
    from birdid.training.dispatch import train
    from birdid.training.recipe import load_recipe
    from tests.training.test_train import SMALL

    train(folder, tmp_path / "mine.onnx", load_recipe("resnet-lme", **SMALL, updates=2))
    assert {"Turdus merula", "Parus major"} <= {
        one.scientific_name for one in load(tmp_path / "mine.onnx").card.species
    }
