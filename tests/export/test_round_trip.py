"""From audio through `predict` and `export`, and back in through birdid's readers."""

import numpy as np
import pytest
import soundfile

from birdid.datasets.annotations import read_labels
from birdid.datasets.dataset import read_dataset
from birdid.evidence.rule import open_evidence
from tests.evidence.conftest import judge
from tests.tones import BLACKBIRD, GREAT_TIT, tone, tone_model


@pytest.fixture
def results(tmp_path, cli):
    for name, first in {"Süd, 1/a.wav": BLACKBIRD, "观鸟/a.flac": GREAT_TIT}.items():
        path = tmp_path / "audio" / name
        path.parent.mkdir(parents=True)
        soundfile.write(
            path, np.concatenate([tone(first), tone(first, level=0), tone(BLACKBIRD, 2.5)]), 16_000
        )
    model = tone_model(tmp_path / "tones.onnx")
    assert cli("predict", tmp_path / "audio", "--model", model, "-o", tmp_path / "results").code == 0
    return tmp_path / "results"


@pytest.mark.parametrize("format_name", ["csv", "raven", "audacity", "kaleidoscope", "birdnet"])
def test_each_table_gives_back_the_detections(results, cli, format_name):
    assert cli("export", results, "--format", format_name).code == 0
    tables = [path for path in (results / "exports").rglob("[!.]*.*") if ".list" not in path.suffixes]
    files = [read_labels(path, detections=True) for path in sorted(tables)]
    assert [[event[:3] for event in events] for file in files for events in file.events.values()] == [
        [(0, 3, BLACKBIRD), (6, 8.5, BLACKBIRD)],
        [(0, 3, GREAT_TIT), (6, 8.5, BLACKBIRD)],
    ]


def test_verdicts_become_a_data_set(results, cli):
    with open_evidence(results) as opened:
        first, second, third, _ = opened.detections()
        judge(opened, first, "right")
        judge(opened, second, "wrong")
        judge(opened, third, "other", BLACKBIRD)
    cli("export", results, "--format", "labels")
    recordings = read_dataset(results / "exports/labels/labels.csv").recordings
    assert [(one.path.name, one.start_s, one.end_s, one.species) for one in recordings] == [
        ("a.wav", 0, 3, BLACKBIRD),
        ("a.wav", 6, 8.5, None),
        ("a.flac", 0, 3, BLACKBIRD),
    ]
