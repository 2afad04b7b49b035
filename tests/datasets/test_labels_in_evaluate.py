"""What labels mean, seen through `evaluate` on another tool's detections."""

import numpy as np
import pytest
import soundfile

from birdid.evaluation.evaluate import evaluate

HEADER = "file,start_s,end_s,species"


@pytest.fixture
def measure(tmp_path):
    soundfile.write(tmp_path / "rec1.wav", np.zeros(8000 * 9), 8000)

    def precision_and_recall(labels, detections):
        (tmp_path / "labels.csv").write_text(labels)
        for name, text in detections.items():
            (tmp_path / "out" / name).parent.mkdir(exist_ok=True)
            (tmp_path / "out" / name).write_text(text)
        (result,) = evaluate(
            tmp_path / "rec1.wav",
            annotations=tmp_path / "labels.csv",
            detections=tmp_path / "out",
            segment_s=3,
            min_confidence=0.5,
            bootstrap=0,
        ).results
        return result.measures["precision"], result.measures["recall"]

    return precision_and_recall


def track(*names):
    """HawkEars' Audacity labels, with a name for each three seconds."""
    lines = (f"{3 * at}.00\t{3 * at + 3}.00\t{name}\n" for at, name in enumerate(names))
    return {"rec1_scores.txt": "".join(lines)}


def labels(*names, header=HEADER):
    return "\n".join(
        [header, *(f"rec1.wav,{3 * at + 1},{3 * at + 2},{name}" for at, name in enumerate(names))]
    )


@pytest.mark.parametrize(
    "detections",
    [
        track("AMRO;0.950", "AGOL;0.810", "SOSP;0.050") | {"rarities/rec1_scores.txt": "0\t3\tWOTH;0.9\n"},
        {"rec1_HawkEars.txt": "0\t3\tAmerican Robin;0.95\n3\t6\tAmerican Goldfinch;0.81\n"},
        {"scores.csv": "recording,name,start_time,end_time,score\nrec1,AMRO,0,3,0.95\nrec1,AGOL,3,6,0.8\n"},
    ],
)
def test_the_outputs_of_hawkears(measure, detections):
    assert measure(labels("American Robin", "Spinus tristis"), detections) == (1, 1)


def test_a_lump_is_found_by_any_of_its_parts(measure):
    assert measure(labels("Redpoll", "Redpoll"), track("Lesser Redpoll;0.9", "Hoary Redpoll;0.9")) == (1, 1)


@pytest.mark.parametrize(
    ("label", "precision"),
    [("Aves sp.", 1), ("Curruca melanocephala/undata", 1), ("Curruca undata?", 1), ("Turdus sp.", 0.5)],
)
def test_an_unidentified_sound_is_no_miss_and_excuses_only_what_it_could_be(measure, label, precision):
    assert measure(labels("AMRO", label), track("AMRO;0.9", "Curruca undata;0.9")) == (precision, 1)


@pytest.mark.parametrize(("verdict", "precision"), [("n", 0.5), ("0", 0.5), ("?", 1), ("", 1)])
def test_only_a_row_marked_right_is_a_true_call(measure, verdict, precision):
    reviewed = labels("AMRO,Y", f"SOSP,{verdict}", f"WOTH,{verdict}", header=f"{HEADER},Valid")
    assert measure(reviewed, track("AMRO;0.9", "SOSP;0.9")) == (precision, 1)
