import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from birdid.evidence.rows import ROW
from birdid.export.formats import FORMATS
from birdid.export.job import merge_windows
from birdid.export.staging import Namer
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone

CSV, RAVEN = "birdid_detections.csv", "BirdNET_SelectionTable.txt"


def test_combined_raven_offsets_count_quiet_files_and_skip_failed_ones(survey):
    first = survey.add("1.wav", [(57, BLACKBIRD, 0.9)], seconds=59.9)
    quiet = survey.add("2.wav", seconds=59.9)
    survey.add("3.wav", status="failed")
    last = survey.add("10.wav", [(3, GREAT_TIT, 0.5)], seconds=59.9)
    survey.export("raven")
    columns = ("Selection", "Begin Time (s)", "End Time (s)", "File Offset (s)", "Begin Path", "Species Code")
    assert survey.rows(RAVEN, *columns, delimiter="\t") == [
        ("1", "57.0", "59.9", "57.0", str(first), "eurbla"),
        ("2", "122.8", "125.8", "3.0", str(last), "gretit1"),
    ]
    assert (survey.out / RAVEN).read_bytes().startswith(b"Selection\tView\tChannel\tBegin Time (s)\t")
    listed = (survey.out / "BirdNET_SelectionTable.list.txt").read_text(encoding="utf-8").splitlines()
    assert listed == [str(first), str(quiet), str(last)]


def test_raven_offsets_follow_the_filtered_list(survey):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9)], site="A")
    path = survey.add("b.wav", [(3, BLACKBIRD, 0.9)], site="B")
    survey.export("raven", "--site", "b")
    assert survey.rows(RAVEN, "Begin Time (s)", "Begin Path", delimiter="\t") == [("3.0", str(path))]


def test_files_of_the_same_name_get_their_own_tables(survey):
    for start, name in enumerate(["s1/a.flac", "s1/a.wav", "s2/a.wav"]):
        survey.add(name, [(start, BLACKBIRD, 0.9)])
    survey.add("s2/quiet.wav")
    survey.export("audacity")
    tables = {name.partition(".")[0]: (survey.out / name).read_text() for name in survey.written()}
    label = "Turdus merula_Eurasian Blackbird\t0.9\n"
    assert tables == {
        "s1/a": f"0.0\t3.0\t{label}",
        "s1/a (2)": f"1.0\t4.0\t{label}",
        "s2/a": f"2.0\t5.0\t{label}",
        "s2/quiet": "",
    }


@given(
    st.lists(st.lists(st.sampled_from(["a", "A", "a.wav", "a (2)", "C:", "..", "é"]), min_size=1, max_size=3))
)
def test_names_never_collide_or_leave_the_folder(names):
    namer = Namer()
    stems = [namer.stem_for("/".join(parts) + ".wav") for parts in names]
    assert len({stem.lower() for stem in stems}) == len(names)
    assert not any(":" in stem or ".." in stem.split("/") for stem in stems)


def test_birdnet_and_kaleidoscope_columns(survey):
    path = survey.add("=x/a.wav", [(3, BLACKBIRD, 0.87654)])
    survey.export("birdnet")
    survey.export("kaleidoscope")
    assert survey.rows("BirdNET_CombinedTable.csv") == [
        {"Start (s)": "3.0", "End (s)": "6.0", "Scientific name": "Turdus merula"}
        | {"Common name": "Eurasian Blackbird", "Confidence": "0.8765", "File": str(path)}
    ]
    assert survey.rows("BirdNET_Kaleidoscope.csv") == [
        {"INDIR": str(path.parents[1]), "FOLDER": f".{os.sep}=x", "IN FILE": "a.wav", "OFFSET": "3.0"}
        | {"DURATION": "3.0", "TOP1MATCH": "Eurasian Blackbird", "TOP1DIST": "0.8765"}
    ]


def test_csv_for_excel(survey):
    survey.add("a.wav", [(20, BLACKBIRD, 0.5)], 30, "2024-05-01T23:59:50-04:00", site="=1+1", longitude=-3.5)
    columns = ("site", "start_time", "date", "time", "longitude", "confidence")
    when = ("'=1+1", "2024-05-02T00:00:10-04:00", "2024-05-02", "00:00:10")
    survey.export("csv")
    assert (survey.out / CSV).read_bytes().startswith(b"\xef\xbb\xbffile,")
    assert survey.rows(CSV, *columns) == [(*when, "-3.5", "0.5")]
    survey.export("csv", "--decimal-comma")
    assert survey.rows(CSV, *columns, delimiter=";") == [(*when, "-3,5", "0,5")]


def test_parquet_keeps_types_and_text(survey):
    survey.add("a.wav", [(0, BLACKBIRD, 0.5), (3, CARDINAL, 0.75)], site="=1+1")
    survey.export("parquet", "--with-unexpected")
    table = (
        pytest.importorskip("arro3.io").read_parquet(str(survey.out / "birdid_detections.parquet")).read_all()
    )
    columns = [table[name].to_pylist() for name in ("confidence", "unexpected", "site", "latitude")]
    assert columns == [[0.5, 0.75], [False, True], ["=1+1"] * 2, [None] * 2]


def test_a_full_disk_is_a_message_and_keeps_the_earlier_export(survey, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    survey.add("a.wav", [(0, BLACKBIRD, 0.5)])
    survey.export("parquet")
    real_open = Path.open
    monkeypatch.setattr(Path, "open", lambda p, *a, **k: Full() if a == ("wb",) else real_open(p, *a, **k))
    outcome = survey.run("parquet")
    assert (outcome.code, survey.written()) == (1, ["birdid_detections.parquet"])
    assert f"{survey.out / 'birdid_detections.parquet'} could not be written: the disk is full" in outcome.err


def test_a_full_disk_under_a_csv_names_no_temporary_file(survey, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    survey.add("a.wav", [(0, BLACKBIRD, 0.5)], start="2024-05-01T05:00")
    monkeypatch.setattr(os, "fsync", full)
    outcome = survey.run("occupancy")
    assert (outcome.code, survey.written()) == (1, [])
    assert f"{survey.out / 'occupancy.csv'} could not be written: the disk is full" in outcome.err


def test_one_table_open_in_excel_leaves_all_as_they_were(survey, monkeypatch):
    def refusing(path, mode="r", *rest, **named):
        if path == held and mode != "rb":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real_open(path, mode, *rest, **named)

    survey.add("a.wav", [(0, BLACKBIRD, 0.5)], start="2024-05-01T05:00")
    survey.export("occupancy")
    before = [(survey.out / name).read_bytes() for name in survey.written()]
    survey.add("b.wav", start="2024-05-02T05:00")
    held, real_open = survey.out / "occupancy.wide.csv", Path.open
    monkeypatch.setattr(Path, "open", refusing)
    assert f"{held} could not be written: it is open in another program" in survey.run("occupancy").err
    assert [(survey.out / name).read_bytes() for name in survey.written()] == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("format_name", FORMATS)
def test_a_name_with_a_newline_or_in_latin_1_breaks_nothing(survey, format_name):
    for name in ("S\udcfcd/M\udce9sange.wav", "two\nlines/a\nb.wav"):
        path = survey.root / "audio" / name
        path.parent.mkdir(parents=True)
        with path.open("wb") as file:
            soundfile.write(file, tone(BLACKBIRD, 6), 16_000, format="WAV")
        heard = [(0, BLACKBIRD, 0.9), (3, GREAT_TIT, 0.9)]
        survey.add(name, heard, seconds=6, start="2024-05-01T05:00", recording_id=name[0])
    survey.judge("right", None, "right")
    assert "Wrote 0" not in survey.export(format_name).err
    for name in survey.written("*.csv") + survey.written("*.txt"):
        text = (survey.out / name).read_bytes().decode()
        if name.endswith(".txt"):  # Raven and Audacity know no quotation marks.
            assert len({line.count("\t") for line in text.splitlines()}) == 1
            assert len(text.splitlines()) in (2, 5)


def test_only_parquet_needs_its_library(survey):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9)])
    code = "import birdid, sys; birdid.open(sys.argv[1]).export('csv'); assert 'arro3' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code, survey.folder]).returncode == 0


def test_unexpected_detections_are_set_apart_until_confirmed(survey):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9), (3, CARDINAL, 0.9), (6, GREAT_TIT, 0.9)])
    assert "1 unexpected" in survey.export("csv").err
    assert survey.rows(CSV, "start_s") == [("0.0",), ("6.0",)]
    assert survey.rows(f"unexpected/{CSV}", "start_s") == [("3.0",)]
    survey.judge("wrong", "right")
    survey.export("csv")
    assert survey.rows(CSV, "start_s", "verdict") == [("3.0", "right"), ("6.0", "")]
    assert survey.written() == [CSV]
    survey.export("csv", "--unreviewed")
    assert survey.rows(CSV, "start_s") == [("0.0",), ("6.0",)]


@pytest.mark.parametrize(
    ("options", "starts"),
    [
        ((), [0, 3, 6, 1]),
        (("--min-confidence", "0.1"), [0, 3, 6, 9, 1]),
        (("--species", "great tit"), [6]),
        (("--species", "eurbla", "--site", "A"), [0, 3]),
        (("--from", "2024-05-02"), [6, 1]),
        (("--from", "2024-05-02", "--to", "2024-05-02"), [6]),
        (("--merge",), [0, 6, 1]),
        (("--hours", "23:00-00:00"), [0, 3]),
        (("--evidence", "confirmed"), []),
    ],
)
def test_filters(survey, options, starts):
    heard = [(0, BLACKBIRD, 0.9), (3, BLACKBIRD, 0.4), (6, GREAT_TIT, 0.6), (9, GREAT_TIT, 0.2)]
    survey.add("a.wav", heard, start="2024-05-01T23:59:55", site="A")
    survey.add("b.wav", [(1, BLACKBIRD, 0.9)], start="2024-05-03T05:00", site="B")
    survey.export("csv", *options)
    assert [float(start) for (start,) in survey.rows(CSV, "start_s")] == starts


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--species", "Great Titt"), "did you mean"),
        (("--site", "C"), "The results have A"),
        (("--from", "03/04/2024"), "ambiguous"),
        (("--from", "2024-05-02", "--to", "2024-05-01"), "is after"),
        (("--min-confidence", "0.001"), "not kept"),
        (("--pad", "1"), "--pad does not apply"),
        (("--format", "xls"), "Choose from: csv"),
    ],
)
def test_mistakes_are_explained(survey, options, cause):
    survey.add("a.wav", site="A")
    outcome = survey.run("csv", *options)
    assert outcome.code == 2
    assert cause in outcome.err


@given(
    st.dictionaries(st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 12)), st.integers(1, 9))
)
def test_events_are_the_runs_of_touching_windows(windows):
    wanted = []
    for (file, species, step), confidence in sorted(windows.items()):
        if wanted and wanted[-1][:2] == [file, species] and 1.5 * step <= wanted[-1][3]:
            wanted[-1][3:] = [1.5 * step + 3, max(wanted[-1][4], confidence)]
        else:
            wanted.append([file, species, 1.5 * step, 1.5 * step + 3, confidence])
    rows = [
        (file, 1.5 * n, 1.5 * n + 3, one, score, False, 0, 0) for (file, one, n), score in windows.items()
    ]
    events = merge_windows(np.array(rows, ROW))[["file", "species", "start_s", "end_s", "confidence"]]
    assert sorted(map(list, events.tolist())) == wanted


@pytest.mark.parametrize("format_name", FORMATS)
def test_every_format_copes_with_no_detections(survey, cli, format_name):
    survey.add("a.wav", start="2024-05-01T05:00")
    outcome = cli("export", survey.folder, "--format", format_name)
    assert outcome.code == 0
    assert "Wrote 0 " in outcome.err
    assert any((survey.folder / "exports" / format_name).glob("[!.]*"))


def test_a_table_can_be_named(survey, cli):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9)])
    assert cli("export", survey.folder, "-o", survey.out / "owls.csv").code == 0
    assert survey.rows("owls.csv", "start_s") == [("0.0",)]


@pytest.mark.parametrize(
    ("format_name", "name"), [("csv", "a.parquet"), ("parquet", "a.csv"), ("csv", "a.xlsx"), ("csv", "-")]
)
def test_a_name_that_promises_another_format_is_refused(survey, cli, monkeypatch, format_name, name):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9)])
    monkeypatch.chdir(survey.root)
    assert cli("export", survey.folder, "-f", format_name, "-o", name).code == 2
    assert not (survey.root / name).exists()


def test_a_table_is_not_taken_for_its_results_folder(survey, cli):
    assert "Name the folder" in cli("export", survey.folder / "scores.sqlite").err


def test_a_raven_table_that_leads_to_no_audio_says_so(survey):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9)], samples=np.zeros(48_000))
    assert "--audio" not in survey.export("raven").err
    moved = (survey.root / "audio").rename(survey.root / "moved")
    assert "--audio" in survey.export("raven").err
    assert "--audio" not in survey.export("raven", "--audio", moved).err


def test_an_edited_table_is_never_overwritten(survey):
    survey.add("a.wav", [(0, BLACKBIRD, 0.9)])
    survey.export("raven")
    (survey.out / RAVEN).write_text("hours of annotation")
    outcome = survey.run("raven")
    assert outcome.code == 1
    assert f"{RAVEN} was edited" in outcome.err
    assert (survey.out / RAVEN).read_text() == "hours of annotation"


def test_a_new_export_removes_only_its_own_stale_files(survey):
    for name in "abc":
        survey.add(f"{name}.wav", site=name)
    survey.export("birdnet", "--per-file")
    (survey.out / "b.BirdNET.results.csv").write_text("edited")
    (survey.out / "notes.txt").write_text("mine")
    survey.export("birdnet", "--per-file", "--site", "a")
    assert survey.written() == ["a.BirdNET.results.csv", "b.BirdNET.results.csv", "notes.txt"]


def test_labels(survey):
    path = survey.add("a.wav", [(at, BLACKBIRD, 0.9) for at in (0, 3, 6, 9, 12)], seconds=15)
    survey.judge("right", "wrong", ("other", GREAT_TIT), "unsure")
    survey.export("labels")
    assert survey.rows("labels.csv", "file", "start_s", "end_s", "scientific_name", "absent") == [
        (str(path), "0.0", "3.0", "Turdus merula", ""),
        (str(path), "3.0", "6.0", "", "Turdus merula"),
        (str(path), "6.0", "9.0", "Parus major", "Turdus merula"),
    ]


def test_calibrated_thresholds_and_verdicts_apply_unless_unreviewed(survey):
    heard = [(0, BLACKBIRD, 0.9), (3, BLACKBIRD, 0.8), (6, BLACKBIRD, 0.5), (9, BLACKBIRD, 0.4)]
    survey.add("a.wav", [*heard, (9, GREAT_TIT, 0.3)])
    survey.judge(None, "wrong", "right")
    (survey.folder / "thresholds.csv").write_text("species,threshold\nTurdus merula,0.7\n")
    assert "2 verdict(s) and 1 calibrated threshold(s)" in survey.export("csv").err
    assert survey.rows("birdid_detections.csv", "confidence") == [("0.9",), ("0.5",), ("0.3",)]
    survey.export("csv", "--unreviewed")
    assert len(survey.rows("birdid_detections.csv")) == 5
