import csv
import shutil

import numpy as np
import pytest

from birdid.evidence import queues
from birdid.evidence.rule import open_evidence
from birdid.taxonomy.species import HUMAN_SPEECH
from tests.evidence.conftest import ROBIN, read_csv, statuses
from tests.tones import BLACKBIRD, GREAT_TIT, tone


@pytest.fixture
def heard(survey):
    """Two recorders that name their files alike, and a third file."""
    scores = [(0, BLACKBIRD, 0.9), (3, BLACKBIRD, 0.6), (6, GREAT_TIT, 0.7)]
    survey.add("oak/dawn.wav", scores, samples=tone(BLACKBIRD, 12), site="Oak")
    survey.add("fen/dawn.wav", scores[:1], samples=tone(BLACKBIRD, 11), site="Fen")
    survey.add("fen/dusk_2.wav", scores[2:], samples=tone(GREAT_TIT, 12), site="Fen")
    return survey


@pytest.fixture
def take(heard, cli):
    """Imports a file with this text, and returns the outcome and the labels that then stand."""

    def run(name, text=None, *options, code=0):
        path = heard.root / name
        if text is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        outcome = cli("import", heard.folder, path, *options)
        assert outcome.code == code, outcome.err
        with open_evidence(heard.folder) as evidence:
            labels = evidence.labels()
        return outcome, sorted((one.recording_id, one.start_s, one.species, one.verdict) for one in labels)

    return run


def fill(path, answer_for, **dialect):
    rows = read_csv(path)
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(row | answer_for(row) for row in rows)


def test_a_pack_holds_no_score_or_path_and_comes_back_as_verdicts(heard, take, evidence_of):
    heard.export("queue", "--for", "confirm", "--per-species", "1")
    rows = heard.rows("queue.csv")
    assert [(row["file"], row["start_s"], row["verdict"]) for row in rows] == [
        ("fen/dawn.wav", "0.0", ""),
        ("fen/dusk_2.wav", "6.0", ""),
        ("oak/dawn.wav", "0.0", ""),
        ("oak/dawn.wav", "6.0", ""),
    ]
    assert all((heard.out / row["clip"]).is_file() for row in rows)
    text = "".join((heard.out / name).read_text("utf-8") for name in ("queue.csv", "index.html"))
    assert [secret for secret in (heard.root.parent.name, "0.9", "confidence") if secret in text] == []

    answers = iter([{"verdict": "Y"}, {"verdict": "0"}, {"other_species": "european robin"}, {}])
    fill(heard.out / "queue.csv", lambda row: next(answers), delimiter=";")
    outcome, _ = take("out/queue.csv", None, "--reviewer", "Ana")
    assert "Imported 3 labels; 1 had no verdict" in outcome.err
    evidence = evidence_of(heard)
    assert statuses(evidence) == {
        ("Fen", BLACKBIRD): "confirmed",
        ("Fen", GREAT_TIT): "rejected",
        ("Oak", BLACKBIRD): "unchecked",
        ("Oak", ROBIN): "confirmed",
        ("Oak", GREAT_TIT): "unchecked",
    }

    evidence.change(evidence.labels()[0].id, verdict="wrong")
    history = evidence.history()
    take("out/queue.csv", None, "--reviewer", "Ana")
    assert evidence.history() == history
    outcome, _ = take("out/queue.csv", None, "--reviewer", "Ben")
    assert ("67%" in outcome.out, "disagree on 1 clip" in outcome.err) == (True, True)
    assert len(queues.disagreements(evidence)) == 1


def test_only_a_pack_for_calibrating_gives_a_threshold_whatever_columns_come_back(survey, cli, evidence_of):
    scores = [(3 * place, BLACKBIRD, score) for place, score in enumerate(np.linspace(0.26, 0.99, 60))]
    survey.add("a.wav", scores, samples=tone(BLACKBIRD, 180))
    for purpose, threshold in (("confirm", None), ("calibrate", 0.25)):
        survey.export("queue", "--for", purpose, "--per-species", "25")
        lines = [",".join([*list(row.values())[:4], "right"]) for row in survey.rows("queue.csv")]
        back = survey.root / "back.csv"
        back.write_text("\n".join(["file,start_s,end_s,scientific_name,verdict", *lines]))
        assert "Imported 25 labels" in cli("import", survey.folder, back).err
        found = evidence_of(survey).calibration(BLACKBIRD).fit.threshold
        assert found == (threshold and pytest.approx(threshold, abs=0.1))


def test_a_clip_with_speech_gives_way_to_the_next(survey):
    samples = tone(BLACKBIRD, 60) + tone(HUMAN_SPEECH, 60, start_s=3.1, end_s=4)
    survey.add("a.wav", [(0, BLACKBIRD, 0.9), (45, BLACKBIRD, 0.5)], samples=samples)
    assert "1 clip withheld" in survey.export("queue", "--per-species", "1").err
    assert (survey.rows("queue.csv", "start_s"), len(survey.written("*.wav"))) == ([("45.0",)], 1)


def test_a_raven_table_with_a_column_of_verdicts(take):
    head = "Selection\tBegin Time (s)\tEnd Time (s)\tCommon Name\tConfidence\tBegin Path\tFile Offset (s)"
    rows = [
        "1\t0\t3\tEurasian Blackbird\t0.9\tD:\\cards\\fen\\dawn.wav\t0\ty",
        "2\t26\t29\tEurasian Blackbird\t0.6\tD:\\cards\\oak\\dawn.wav\t3\tn",
        "3\t29\t32\tGreat Tit\t0.7\tD:\\cards\\oak\\dawn.wav\t6\t",
    ]
    outcome, labels = take("a.txt", "\n".join([head, *(row.rpartition("\t")[0] for row in rows)]), code=1)
    assert ("Add a column Valid" in outcome.err, labels) == (True, [])
    _, labels = take("a.txt", "\n".join([f"{head}\tValid", *rows]).encode("utf-16"))
    assert labels == [("fen/dawn.wav", 0, BLACKBIRD, "right"), ("oak/dawn.wav", 3, BLACKBIRD, "wrong")]


def test_audacity_labels_go_by_their_file_s_name_and_may_name_anything(take):
    outcome, labels = take(
        "dusk_2.txt", "1.5\t2.5\tErithacus rubecula\n\\\t2000\t6000\n4\t4\tCreaking gate\n"
    )
    assert [(start_s, species.name) for _, start_s, species, _ in labels] == [
        (1.5, ROBIN.name),
        (4, "Creaking gate"),
    ]
    assert "kept as they are: Creaking gate" in outcome.err
    assert "may be any of" in take("dawn.txt", "1\t2\tGreat Tit\n", code=1)[0].err


def test_clips_sorted_into_positive_and_negative(heard, take):
    for name in (
        "Great Tit/Positive/0.700_1_dusk_2_6.0s_9.0s.wav",
        "Eurasian Blackbird/Negative/0.600_2_dawn_3.0s_6.0s.wav",
        "Eurasian Blackbird/Positive/0.900_1_dawn_0.0s_3.0s.wav",
        "Eurasian Blackbird/0.500_3_dawn_9.0s_12.0s.wav",
    ):
        (heard.root / "segments" / name).parent.mkdir(parents=True, exist_ok=True)
        (heard.root / "segments" / name).touch()
    outcome, labels = take("segments", code=1)
    assert labels == [("fen/dusk_2.wav", 6, GREAT_TIT, "right"), ("oak/dawn.wav", 3, BLACKBIRD, "wrong")]
    assert "0.900_1_dawn_0.0s_3.0s.wav: dawn may be any of" in outcome.err


def test_our_own_clips_and_labels_come_back_too(heard, take, cli):
    heard.export("clips", "--species", "Parus major")
    (heard.out / "Positive").mkdir()
    shutil.move(heard.out / "Parus major", heard.out / "Positive")
    take("out")
    _, labels = take("one.csv", "file,start_s,end_s,species,verdict\noak/dawn.wav,0,3,eurbla,Great Tit\n")
    assert [verdict for *_, verdict in labels] == ["right", "other", "right"]
    cli("export", heard.folder, "--format", "labels", "-o", heard.root / "labels.csv")
    for path in heard.folder.glob("verdicts.*"):
        path.rename(path.with_name(f"old {path.name}"))
    assert take("labels.csv")[1] == labels


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("oak/noon.wav,0,3,Turdus merula,y,", "no recording of these results is named oak/noon.wav"),
        ("moor/dusk_2.wav,0,3,Turdus merula,y,", "no recording of these results is named moor/dusk_2.wav"),
        ("dawn.wav,0,3,Turdus merula,y,", "may be any of fen/dawn.wav, oak/dawn.wav"),
        ("oak/dawn.wav,30,33,Turdus merula,y,", "ends at 12 s"),
        ("oak/dawn.wav,0,3,Turdus merula,purple,", "not a verdict"),
        *(
            (f"oak/dawn.wav,0,3,Turdus merula,other,{word}", "not a whole name")
            for word in ("wren", "CROW", "dove")
        ),
        ("oak/dawn.wav,0,3,Turdus merula,other,Parus majr", "did you mean Parus major"),
        ("oak/dawn.wav,0,3,Turdus merula,y,\noak/dawn.wav,0,3,Turdus merula,n,", "different verdicts"),
    ],
)
def test_a_row_that_cannot_be_taken_is_named_and_the_others_are_kept(take, row, message):
    head = "file,start_s,end_s,scientific_name,verdict,other_species"
    text = f"{head}\n{row}\nfen/dawn.wav,0,3,Turdus merula,y,\n"
    outcome, labels = take("queue.csv", text, code=1)
    assert ("queue.csv, row 2" in outcome.err, message in outcome.err) == (True, True), outcome.err
    assert labels == [("fen/dawn.wav", 0, BLACKBIRD, "right")]


def test_imported_verdicts_reach_the_folder_s_own_tables(heard, take):
    take("said.csv", "file,start_s,end_s,scientific_name,verdict\noak/dawn.wav,6,9,Parus major,n\n")
    rows = read_csv(heard.folder / "detections.csv")
    assert [row["site"] for row in rows if row["scientific_name"] == "Parus major"] == ["Fen"]
