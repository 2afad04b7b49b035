"""A folder that commit 0479850 wrote opens whole, and its season goes on."""

import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import soundfile

from birdid.evidence.rule import open_evidence
from birdid.store.reader import open_results
from birdid.survey.backfill import fill_embeddings
from tests.seasons import Season
from tests.tones import tone_model

FORMAT_1 = Path(__file__).with_name("format_1")
VERDICTS = {
    ("north/20240501_050000", 0, "wrong"),  # It was given on the duplicate.
    ("north/20240501_050000", 3, "right"),
    ("north/20240502_050000", 0, "wrong"),
    ("south/20240501_050000", 0, "other"),
}


@pytest.fixture
def old(tmp_path, cli):
    season = Season(tmp_path / "season", tmp_path / "season/tones.onnx", cli)
    shutil.copytree(FORMAT_1, season.root, dirs_exist_ok=True)
    season.options = ("--sites", season.root / "sites.csv")
    return season


def verdicts(season):
    with open_evidence(season.results) as evidence:
        files = evidence.results.file_by_id
        return {
            (files[label.recording_id].name.partition(".")[0], label.start_s, label.verdict)
            for label in evidence.labels()
        }


def scores(season):
    with open_results(season.results) as results:
        return [
            (files[file].name, start_s, results.species[species].code, confidence, unexpected)
            for files, rows in results.batches()
            for file, start_s, _, species, confidence, unexpected in rows.tolist()
        ]


SCORES = [
    ("north/20240501_050000.wav", 0, "eurbla", 0.9975, False),
    ("north/20240501_050000.wav", 3, "eurbla", 0.9975, False),
    ("north/20240502_050000.wav", 0, "gretit1", 0.9975, False),
    ("north/20240502_050000.wav", 3, "norcar", 0.9975, True),
    ("south/20240501_050000.wav", 0, "gretit1", 0.8353, False),
]


def test_it_opens_whole_without_model_or_audio(old):
    shutil.rmtree(old.audio)
    old.model.unlink()
    assert (scores(old), verdicts(old)) == (SCORES, VERDICTS)
    with open_results(old.results) as results:
        assert [(file.status, file.is_silent) for file in results.files[-2:]] == [
            ("ok", True),
            ("failed", False),
        ]
        assert results.files[0].start_time.isoformat() == "2024-05-01T05:00:00+02:00"
        assert not results.caveats()


def test_the_season_goes_on_without_new_inference(old, analysed):
    old.add("north/20240503_050000.wav")
    old.run(*old.options, "--range-threshold", 0, code=1)
    assert sorted(analysed) == ["north/20240503_050000.wav", "south/empty.wav"]
    assert (old.table("unexpected"), verdicts(old)) == ([], VERDICTS)
    assert old.table("detections", "file", "common_name")[:2] == [
        ("north/20240501_050000.wav", "Eurasian Blackbird"),
        ("north/20240502_050000.wav", "Northern Cardinal"),
    ]


def test_verdicts_outlive_the_scores_and_their_table(old):
    """Then only the path that the audio still has can tell its old id."""
    path = str(old.audio / "north/20240502_050000.wav")
    with closing(sqlite3.connect(old.results / "scores.sqlite")) as store:
        query = "SELECT key, audio_checksum, duration_s FROM files WHERE CAST(path AS TEXT) LIKE ?"
        [(key, *audio)] = store.execute(query, ["%north/20240502_050000.wav"])
    here = hashlib.sha256(os.fsencode(f"{path} {tuple(audio)}")).hexdigest()[:20]
    with closing(sqlite3.connect(old.results / "verdicts.sqlite")) as log, log:
        log.execute("UPDATE verdicts SET file_key = ? WHERE file_key = ?", (here, key))
    for name in ("scores.sqlite", "files.csv"):
        (old.results / name).unlink()
    old.run(*old.options, code=1)
    assert "Great Tit" not in [
        name for file, name in old.table("detections", "file", "common_name") if "north" in file
    ]


def test_another_model_is_still_refused(old):
    old.model = tone_model(old.root / "other.onnx", window_s=2)
    assert "another version of the model tones" in old.run(code=2).err


@pytest.mark.parametrize("deleted", ["never", "before the upgrade", "after the upgrade"])
@pytest.mark.parametrize("change", ["none", "converted", "grown"])
def test_verdicts_outlive_the_scores_and_changes_to_the_audio(old, deleted, change):
    if deleted == "after the upgrade":
        open_results(old.results).close()
    if deleted != "never":
        (old.results / "scores.sqlite").unlink()
    path = old.audio / "north/20240502_050000.wav"
    samples, rate = soundfile.read(path, dtype="int16")
    if change == "converted":
        path.unlink()
        soundfile.write(path.with_suffix(".flac"), samples, rate)
    elif change == "grown":
        soundfile.write(path, [*samples, *samples[:9000]], rate)
    old.run(*old.options, code=1)
    assert verdicts(old) == VERDICTS


def test_embeddings_are_filled_in_where_the_audio_is(old):
    old.run(*old.options, code=1)
    (old.audio / "south/20240501_050000.wav").unlink()
    with open_results(old.results) as results:
        [error] = fill_embeddings(results)
        assert "not found" in error.reason
        assert [file.has_embeddings for file in results.files] == [True, True, False, True, False]
        assert [block.start_s.tolist() for block in results.embeddings()] == [[0, 3, 0, 3, 0]]
    assert scores(old) == SCORES


def test_a_folder_that_cannot_be_written_is_read_as_it_is(old, monkeypatch):
    before = {path: path.read_bytes() for path in old.results.iterdir()}
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # Modes do not stop root.
    assert scores(old) == SCORES
    assert {path: path.read_bytes() for path in old.results.iterdir()} == before


_KILLED = """
import os, sys
from birdid.store import database, reader

run, left = database.Database.run, int(sys.argv[2])

def run_or_die(*arguments):
    global left
    left -= 1
    return run(*arguments) if left else os._exit(9)

database.Database.run = run_or_die
reader.open_results(sys.argv[1])
"""


@pytest.mark.parametrize("statements", [20, 60, 100, 130])
def test_a_kill_during_the_upgrade_loses_nothing(old, statements):
    assert subprocess.run([sys.executable, "-c", _KILLED, old.results, str(statements)]).returncode == 9
    assert (scores(old), verdicts(old)) == (SCORES, VERDICTS)
