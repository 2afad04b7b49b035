import json

import msgspec
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from birdid.datasets.annotations import Event
from birdid.evaluation import metrics
from birdid.evaluation.evaluate import evaluate
from birdid.evaluation.grid import SegmentGrid, spans_of
from birdid.evaluation.items import LabelSpace, item_metrics
from birdid.evaluation.measures import Measures, intervals, resampled
from birdid.evidence.rule import open_evidence
from birdid.models import catalog
from birdid.models.card import Encoding, PlaceMember
from birdid.models.file import write_model
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, small_graph, tone, tone_model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tone_model(tmp_path / "tones.onnx")
    (tmp_path / "audio").mkdir()
    calls = tone(BLACKBIRD, 60.004, start_s=3.5, end_s=4.9) + tone(GREAT_TIT, 60.004, start_s=49, end_s=51)
    soundfile.write("audio/a.wav", calls, 16_000)
    soundfile.write("audio/b.wav", tone(BLACKBIRD, 5), 16_000)
    (tmp_path / "l.csv").write_text("file,start_s,end_s,label\na.wav,3.5,4.9,eurbla\na.wav,49,51,Great Tit\n")
    return tmp_path


@pytest.mark.parametrize(("segment", "count"), [(5, 12), (3, 20), (1, 60), (25, 3)])
def test_a_perfect_model_scores_one_on_any_grid(cli, folder, segment, count):
    outcome = cli(
        "evaluate", "audio", "--annotations", "l.csv", "-m", "tones.onnx", "--json", "--segment", segment
    )
    result = json.loads(outcome.out)
    assert [result[name] for name in ("cmap", "rmap", "precision", "recall", "segments")] == [
        1,
        1,
        1,
        1,
        count,
    ]
    assert "b.wav" in outcome.err


def test_files_without_labels_count_as_quiet_on_request(folder):
    evaluation = evaluate("audio", "tones.onnx", annotations="l.csv", all_labelled=True)
    assert (evaluation["cmap"], evaluation["false_alarms"]) == (0.75, 0.1)


def test_a_quiet_file_measures_only_false_alarms(cli, folder):
    (folder / "b.txt").touch()
    result = json.loads(cli("evaluate", "audio", "--annotations", "b.txt", "-m", "tones.onnx", "--json").out)
    assert (result["cmap"], result["rmap"], result["false_alarms"]) == (None, None, 1)


def test_another_tools_detections_worked_by_hand(folder):
    rows = [
        "0,3,Turdus merula,0.6",
        "21,24,Turdus merula,0.9",
        "45,48,Parus major,0.5",
        "45,48,Pica pica,0.7",
    ]
    header = "Start (s),End (s),Scientific name,Confidence\n"
    (folder / "a.BirdNET.results.csv").write_text(header + "\n".join(rows))
    model, tool = evaluate(
        "audio", "tones.onnx", annotations="l.csv", detections="a.BirdNET.results.csv"
    ).results
    expected = {"cmap": 0.5, "rmap": 0.5, "precision": 0.5, "recall": 2 / 3, "false_alarms": 1 / 9}
    assert (model.measures["cmap"], tool.measures) == (1, pytest.approx(expected))
    strict = evaluate("audio", annotations="l.csv", detections="a.BirdNET.results.csv", min_confidence=0.6)
    assert (strict["recall"], strict.segments) == (pytest.approx(1 / 3), 12)


def test_detections_of_other_recordings_are_refused(cli, folder):
    (folder / "d.csv").write_text("file,start,end,label,confidence\nz.wav,0,3,eurbla,0.5\n")
    outcome = cli("evaluate", "audio", "--annotations", "l.csv", "--detections", "d.csv")
    assert (outcome.code, "z.wav" in outcome.err) == (1, True)


def test_a_soundscape_submission_reads_back(folder):
    evaluate("audio", "tones.onnx", annotations="l.csv", submission="run.txt")
    assert (folder / "run.txt").read_text().startswith("a;00:00:00-00:00:05;eurbla;0.997")
    assert evaluate("audio", annotations="l.csv", detections="run.txt")["cmap"] == 1


def test_birdids_own_results_score_as_its_model(cli, folder):
    assert cli("predict", "audio", "--model", "tones.onnx", "-o", "results").code == 0
    model, table = evaluate(
        "audio", "tones.onnx", annotations="l.csv", detections="results", segment_s=3
    ).results
    assert table.measures.items() <= model.measures.items()


def test_results_are_ranked_by_their_scores_under_the_threshold_too(cli, folder):
    soundfile.write("audio/a.wav", tone(BLACKBIRD, 60, start_s=3, end_s=6, level=0.022), 16_000)
    assert (
        cli("predict", "audio", "--model", "tones.onnx", "-o", "results", "--min-confidence", 0.99).code == 0
    )
    (folder / "l.csv").write_text("file,start_s,end_s,label\na.wav,3.5,4.9,eurbla\n")
    strict, lenient = (
        evaluate("audio", annotations="l.csv", detections="results", segment_s=3, min_confidence=least)
        for least in (None, 0.01)
    )
    assert (strict["cmap"], strict["recall"], lenient["recall"]) == (1, 0, 1)


def test_the_labels_in_a_results_folder_are_a_truth(cli, folder):
    soundfile.write("audio/b.wav", tone(BLACKBIRD, 6) + tone(GREAT_TIT, 6), 16_000)
    assert cli("predict", "audio/b.wav", "--model", "tones.onnx", "-o", "results").code == 0
    with open_evidence("results") as evidence:
        recording_id = evidence.results.files[0].recording_id
        evidence.label(recording_id, 0, 3, BLACKBIRD, "right")
        evidence.label(recording_id, 3, 6, BLACKBIRD, "wrong")
    for result in evaluate("results", "tones.onnx", detections="results").results:
        # Nobody judged the tit.
        assert (result.measures["precision"], result.measures["recall"]) == (0.5, 1)


def test_evaluate_advances_the_time_of_day_as_predict_does(cli, folder):
    """A network of times and places expects the blackbird before noon, and the cardinal after."""
    tones = catalog.load("tones.onnx")
    weights = np.zeros((8, 4))
    weights[3] = [5000, 0, -5000, 0]  # The sine of the time of day
    graph = small_graph([("MatMul", ["x", "w"], "logits", {})], 2, ["logits"], w=weights)
    encoding = Encoding(fields=("time", "location"), phases=3, mean=(0, 0, 0), deviation=(1, 1, 1))
    card = msgspec.structs.replace(tones.card, place=(PlaceMember(graph="clock", encoding=encoding),))
    write_model(folder / "clock.onnx", card, tones.parts() | {"clock": graph})
    (folder / "noon").mkdir()
    soundfile.write("noon/20240501_115700.wav", tone(BLACKBIRD, 360), 16_000)
    (folder / "l.csv").write_text("file,start_s,end_s,label\n20240501_115700.wav,0,360,eurbla\n")
    assert cli("predict", "noon", "-m", "clock.onnx", "--lat", 52, "--lon", 4, "-o", "results").code == 0
    direct, stored = evaluate(
        "noon", "clock.onnx", annotations="l.csv", detections="results", segment_s=3, lat=52, lon=4
    ).results
    assert direct.measures["recall"] == stored.measures["recall"] == pytest.approx(4 / 6)


@given(st.integers(0, 200), st.integers(0, 100), st.integers(1, 30))
def test_an_event_marks_the_segments_that_it_overlaps(start, length, size):
    grid = SegmentGrid(
        spans_of([Event(start / 10, (start + length) / 10, BLACKBIRD)], {BLACKBIRD: 0}), size / 10
    )
    marked = np.concatenate([grid.scores(first, 50, 1) for first in range(0, 350, 50)])
    assert set(np.flatnonzero(marked > 0)) == {
        tenth // size for tenth in range(start, start + max(1, length))
    }


def measures_of(scores, truth):
    species = [BLACKBIRD, GREAT_TIT, CARDINAL]
    space = LabelSpace(species, species, None)
    return Measures(
        space,
        item_metrics(space, space.predicted(scores, scores > 1, None), truth, None, False),
        True,
        True,
        (),
    )


@given(st.integers(0, 1000))
def test_a_weighted_draw_equals_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    scores, truth = rng.choice([-np.inf, 0, 1, 2, 3], (12, 3)), rng.random((12, 3)) < 0.3
    weights = rng.integers(3, size=12)
    drawn, repeated = (
        measures_of(scores, truth).of(weights[None]),
        (scores.repeat(weights, 0), truth.repeat(weights, 0)),
    )
    assert drawn["cmap"][0] == pytest.approx(metrics.cmap(*repeated), nan_ok=True)
    assert drawn["rmap"][0] == pytest.approx(metrics.rmap(*repeated), nan_ok=True)


def test_intervals_are_as_wide_as_the_groups_warrant():
    """Recall is 1 in 50 groups and 0 in 50: its standard error is 0.05, however many rows a group has."""
    scores = np.repeat([2.0, 0.0], 500)[:, None] * np.ones(3)
    groups = np.arange(1000).reshape(100, 10).tolist()
    samples = resampled(measures_of(scores, np.ones((1000, 3), bool)), groups, 1000, 0)
    assert intervals(samples)["recall"] == pytest.approx((0.402, 0.598), abs=0.015)


@pytest.mark.parametrize("all_labelled", [False, True])
def test_a_recording_whose_labels_cannot_be_read_is_left_out_and_not_quiet(folder, all_labelled):
    (folder / "audio/a.txt").write_text("3.5\t4.9\teurbla\n49\t51\tGreat Tit\n")
    (folder / "audio/b.csv").write_text("start,end,bird\n0,5,eurbla\n")
    (folder / "audio/README.txt").write_text("Recorded in May.")
    evaluation = evaluate("audio", "tones.onnx", annotations="audio", all_labelled=all_labelled)
    assert (evaluation.recordings, evaluation.left_out, evaluation["cmap"]) == (1, 1, 1)
