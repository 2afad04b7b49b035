import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from birdid.errors import BirdidError
from birdid.evidence.rule import open_evidence
from birdid.store.label_log import COPY_NAME, LABELS_NAME, LabelLog
from birdid.store.labels import Label
from tests.evidence.conftest import read_csv
from tests.tones import BLACKBIRD

FORMAT_1 = Path(__file__).with_name("format1")
"""Written by commit 0479850: 80 blackbirds and 2 tits judged, a typed threshold, calibrate and an export."""

_WRITER = """
import sys, pathlib
from birdid.store.label_log import LabelLog
from birdid.store.labels import Label
from birdid.taxonomy.species import Species
log = LabelLog(pathlib.Path(sys.argv[1]), [])
for start in range(25):
    where = dict(recording_id=sys.argv[2], start_s=start, end_s=start + 1)
    log.add([Label(**where, species=Species("x"), verdict="right", picked="drawn")])
"""
_KILLED_IN_MIGRATION = """
import os, sys, pathlib
from birdid.store import label_log as labels
insert = labels._insert
labels._insert = lambda database, statements: (insert(database, statements[:40]), os._exit(9))
labels.LabelLog(pathlib.Path(sys.argv[1]), [])
"""


def write_some(folder, count=60):
    fields = {"recording_id": "a", "species": BLACKBIRD, "verdict": "right", "picked": "drawn"}
    with closing(LabelLog(folder, [])) as log:
        return log.add([Label(start_s=start, end_s=start + 1, **fields) for start in range(count)])


def reopened(folder):
    with closing(LabelLog(folder, [])) as log:
        return log


def test_several_processes_write_at_once(tmp_path):
    writers = [subprocess.Popen([sys.executable, "-c", _WRITER, tmp_path, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    log = reopened(tmp_path)
    assert ([one.id for one in log.statements], len(log.standing), log.repairs) == ([*range(1, 76)], 75, [])


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(b""), Path.unlink])
@pytest.mark.parametrize("name", [LABELS_NAME, COPY_NAME])
def test_either_file_restores_the_other(tmp_path, harm, name):
    written = write_some(tmp_path)
    harm(tmp_path / name)
    log = reopened(tmp_path)
    assert (log.statements, "had lost 60" in "".join(log.repairs)) == (written, name == LABELS_NAME)
    harm(tmp_path / (COPY_NAME if name == LABELS_NAME else LABELS_NAME))
    assert reopened(tmp_path).statements == written


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([LABELS_NAME, COPY_NAME]), st.floats(0, 1), st.binary(min_size=1, max_size=8))
def test_overwritten_bytes_lose_no_label(tmp_path_factory, name, place, pattern):
    folder = tmp_path_factory.mktemp("labels")
    written = write_some(folder)
    with (folder / name).open("rb+") as file:
        file.seek(int(place * (folder / name).stat().st_size))
        file.write((pattern * 512)[:512])
    assert reopened(folder).statements == written
    assert len(write_some(folder, 1)) == 1


def test_an_emptied_file_without_a_copy_is_not_taken_for_no_verdicts(survey, cli):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9)])
    (survey.folder / LABELS_NAME).touch()
    outcome = survey.run("csv")
    assert (outcome.code, "it is empty" in outcome.err) == (1, True)


def test_damage_to_both_is_an_error_and_alters_neither(tmp_path):
    write_some(tmp_path)
    for name in (LABELS_NAME, COPY_NAME):
        (tmp_path / name).write_bytes(
            (tmp_path / name).read_bytes().replace(b'"start_s":7,', b'"start_s":8,')
        )
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(BirdidError, match="restore it from a backup"):
        reopened(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_later_format_is_refused_and_left_alone(tmp_path):
    write_some(tmp_path)
    with closing(sqlite3.connect(tmp_path / LABELS_NAME)) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(BirdidError, match="Upgrade birdid"):
        reopened(tmp_path)


def test_format_1_is_read_where_nothing_may_be_written(tmp_path, monkeypatch):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "results"))
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert len(reopened(folder).standing) == 82
    assert (folder / LABELS_NAME).read_bytes() == (FORMAT_1 / LABELS_NAME).read_bytes()


def test_damage_to_format_1_is_named(tmp_path):
    (tmp_path / LABELS_NAME).write_bytes((FORMAT_1 / LABELS_NAME).read_bytes().replace(b"null", b"nu{l", 1))
    with pytest.raises(BirdidError, match="damaged"):
        reopened(tmp_path)


def test_format_1_opens_whole_also_after_a_kill(tmp_path, cli):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "results"))
    assert subprocess.run([sys.executable, "-c", _KILLED_IN_MIGRATION, folder], check=False).returncode == 9
    assert cli("export", folder, "-o", tmp_path / "now.csv").code == 0

    def rows(path):
        columns = ("site", "start_s", "scientific_name", "confidence", "verdict")
        return {tuple(row[column] for column in columns) for row in read_csv(path)}

    robin = ("Fen", "700.0", "Erithacus rubecula", "0.0", "right")
    assert rows(tmp_path / "now.csv") == rows(FORMAT_1 / "exported.csv") | {robin}
    with open_evidence(folder) as evidence:
        assert (len(evidence.history()), len(evidence.labels())) == (83, 82)
        now = [(one.threshold, one.origin, one.precision_low) for one in evidence.calibrations()]
    blackbird, _ = read_csv(FORMAT_1 / "thresholds.csv")
    assert now == [
        (float(blackbird["threshold"]), "fitted", float(blackbird["precision_low"])),
        (0.55, "typed", None),
    ]
