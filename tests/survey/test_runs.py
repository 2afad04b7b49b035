"""Run once, ask again: resuming, adding, moving and refusing."""

import errno
import shutil
import signal
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from birdid.audio.wav import WavDecoder
from birdid.evidence.rule import open_evidence
from birdid.inference import runner
from birdid.lock import locked
from birdid.store.reader import open_results
from birdid.survey.predict import predict
from tests.audio.build import comment
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone, tone_model

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals, links or resource limits")


def fill(season, count):
    for number in range(count):
        season.add(f"{number}.wav", tone((BLACKBIRD, GREAT_TIT)[number % 2], 4, level=0.05 + number / 9000))


def test_a_rerun_analyses_nothing_and_writes_the_same(season, analysed):
    fill(season, 3)
    season.run()
    first = season.tables()
    assert "3 already analysed" in season.run().err
    assert (len(analysed), season.tables()) == (3, first)


def test_only_a_new_card_and_a_replaced_file_are_analysed(season, analysed):
    fill(season, 3)
    season.run()
    analysed.clear()
    season.add("1.wav", tone(CARDINAL, 4))
    season.add("card2/0.wav")
    season.run()
    assert sorted(analysed) == ["1.wav", "card2/0.wav"]
    assert season.tables() == season.unbroken_tables()
    assert ("1.wav", "Northern Cardinal") in season.table("detections", "file", "common_name")


def test_files_of_earlier_runs_stay_with_their_own_place(season):
    season.add("north/a.wav")
    season.run("--lat", 60, "--lon", 5)
    shutil.rmtree(season.audio / "north")
    season.add("south/b.wav")
    assert "1 kept from earlier runs" in season.run("--lat", 40, "--lon", 5).err
    assert season.table("files", "file", "latitude") == [("north/a.wav", "60.0"), ("south/b.wav", "40.0")]
    assert len(season.table("detections")) == 2


def test_a_repaired_file_is_tried_again_and_a_deleted_bad_one_forgotten(season):
    season.put("a.wav", b"")
    bad = season.put("b.wav", b"")
    season.run(code=1)
    season.add("a.wav")
    bad.unlink()
    season.run()
    assert season.table("files", "file", "status") == [("a.wav", "ok")]


def test_a_file_cut_short_by_a_failing_disk_is_read_again(season, monkeypatch):
    season.add("a.wav", tone(BLACKBIRD, 9))
    read = WavDecoder.read

    def failing(self, start):
        yield next(read(self, start))[:16_000]
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(WavDecoder, "read", failing)
        season.run()
    assert season.table("files", "status", "duration_s") == [("partial", "1.0")]
    season.run()
    assert season.table("files", "status", "duration_s") == [("ok", "9.0")]


@posix_only
def test_a_link_to_an_unplugged_drive_keeps_its_scores(season):
    target = season.add("a.wav").rename(season.root / "on the drive.wav")
    (season.audio / "a.wav").symlink_to(target)
    season.run()
    before = season.tables()
    target.unlink()
    season.run()
    assert season.tables() == before


def test_another_recorders_card_at_the_same_path_is_refused(season):
    text = "Recorded at 05:00:00 01/05/2024 (UTC) by AudioMoth {} at medium gain"
    for device, code in (("0123456789ABCDEF", 0), ("FEDCBA9876543210", 2)):
        season.add("20240501_050000.WAV", header=comment(text.format(device), f"AudioMoth {device}"))
        outcome = season.run(code=code)
    assert "a folder of its own" in outcome.err
    assert season.table("files", "recorder") == ["0123456789ABCDEF"]


def test_threshold_species_and_sites_need_no_new_inference(season, analysed):
    season.add("A/faint.wav", tone(BLACKBIRD, level=0.035))
    season.add("A/loud.wav", tone(CARDINAL))
    season.run(*season.sites("site,lat,lon\nA,40,75\n"))
    assert (season.table("detections", "file"), season.table("unexpected", "file")) == ([], ["A/loud.wav"])
    corrected = (*season.sites("site,lat,lon\nA,40,-75\n"), "--min-confidence", 0.05)
    season.run(*corrected)
    assert season.table("detections", "file") == ["A/loud.wav"]
    assert season.table("unexpected", "file") == ["A/faint.wav"]
    listed = (*corrected, "--species", season.write("list.txt", "norcar"))
    season.run(*listed)
    assert (len(analysed), season.table("unexpected")) == (2, [])
    assert season.tables() == season.unbroken_tables(*listed)


def test_a_forgotten_site_table_is_pointed_out(season):
    season.add("A/a.wav")
    season.run(*season.sites("site,lat,lon\nA,40,75\n"))
    assert "now lack it: 1" in season.run("--timezone", "UTC").err


@pytest.mark.parametrize("change", [("--overlap", 1), ("--channel", "mix"), ("--min-confidence", 0.001), ()])
def test_scores_are_never_mixed(season, change):
    season.add("a.wav")
    season.run()
    before = season.tables(), (season.results / "scores.sqlite").read_bytes()
    if not change:
        season.model = tone_model(season.root / "other.onnx", name="other")
    assert "another folder" in season.run(*change, code=2).err
    assert (season.tables(), (season.results / "scores.sqlite").read_bytes()) == before


def test_someone_elses_tables_are_not_overwritten(season):
    season.add("a.wav")
    season.results.mkdir()
    (season.results / "files.csv").write_text("mine")
    assert "overwritten" in season.run(code=2).err
    assert season.tables() == {"files.csv": b"mine"}


def test_notes_in_a_table_outlive_a_rerun(season):
    season.add("a.wav")
    season.run()
    written = season.tables()
    for number in (1, 2):
        (season.results / "detections.csv").write_text(f"my notes {number}")
        assert f"detections.edited-{number}.csv" in season.run().err
    assert "edited" not in season.run("--top", 1).err + season.run().err
    mine = {"detections.edited-1.csv": b"my notes 1", "detections.edited-2.csv": b"my notes 2"}
    assert season.tables() == written | mine


def test_export_and_report_say_that_a_run_was_stopped(season, cli):
    def interrupt(prediction, files):
        raise KeyboardInterrupt

    def said():
        messages = [cli("export", season.results).err, cli("report", season.results, "--clips", 0).err]
        page = (season.results / "report.html").read_text("utf-8")
        return {"has not finished" in text for text in (*messages, page)}

    fill(season, 3)
    with pytest.raises(KeyboardInterrupt):
        predict(season.audio, model=season.model, output=season.results, on_files=interrupt)
    assert said() == {True}
    season.run()
    assert said() == {False}


def test_a_second_run_at_the_same_time_is_refused(season):
    season.add("a.wav")
    with locked(season.results):
        second = season.start("-o", season.results)
        assert "another birdid is writing" in second.communicate()[1]
    assert second.returncode == 1
    season.run()


def test_a_newer_store_is_named(season):
    season.add("a.wav")
    season.run()
    store = season.results / "scores.sqlite"
    with closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "format 99" in season.run(code=1).err


_STOP_AFTER_A_FILE = """
import os, signal, sys
from birdid.cli.app import main
from birdid.store import scores as store
from birdid.inference import runner

runner._TASK_SEGMENTS = 1
runner._TASKS_AHEAD, runner._REPORT_S, save = 1, 0.001, store.Store.save_scores

def save_and_stop(self, file_id, *arrays):
    save(self, file_id, *arrays)
    if file_id == 8:
        os.kill(os.getpid(), int(sys.argv[1]))

store.Store.save_scores = save_and_stop
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
main(sys.argv[2:])
"""


@posix_only
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_a_run_stopped_in_the_middle_of_a_write_resumes(season, analysed, name):
    fill(season, 12)
    arguments = ["predict", season.audio, "--model", season.model, "-o", season.results, "--workers", "1"]
    script = [sys.executable, "-c", _STOP_AFTER_A_FILE, str(getattr(signal, name).value), *arguments]
    stopped = subprocess.run(script, capture_output=True, text=True)
    assert stopped.returncode == {"SIGKILL": -9, "SIGINT": 130}[name]
    assert "Traceback" not in stopped.stderr
    with open_results(season.results) as results:
        kept = [file.path.name for file in results.files]
    season.run()
    assert 0 < len(kept) < 8
    assert sorted(kept + analysed) == sorted(path.name for path in season.audio.iterdir())
    assert season.tables() == season.unbroken_tables()


@posix_only
@pytest.mark.parametrize("full_at", ["scores.sqlite", "embeddings.bin", "detections.csv"])
def test_a_full_disk_loses_nothing(season, analysed, monkeypatch, full_at):
    import resource

    monkeypatch.setattr(runner, "_REPORT_S", 0.001)
    monkeypatch.setattr(runner, "_TASKS_AHEAD", 1)
    monkeypatch.setattr(runner, "_TASK_SEGMENTS", 1)
    for number in range(6):
        season.add(f"{number}.wav", tone(BLACKBIRD, 30))
    options = ("--overlap", 2.9, "--workers", 1, *["--no-embeddings"] * (full_at != "embeddings.bin"))
    expected = season.unbroken_tables(*options)
    room = (season.root / "unbroken" / full_at).stat().st_size - 5000
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        outcome = season.pipe("-o", season.results, *options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome.code == 1
    assert full_at in outcome.err
    assert "the same command" in outcome.err
    assert "detections.csv" not in season.tables()
    analysed.clear()
    season.run(*options)
    assert len(analysed) in ([0] if full_at == "detections.csv" else range(6))
    assert season.tables() == expected


def test_a_season_moved_with_its_results_finds_its_audio(season, analysed):
    fill(season, 2)
    season.run()
    moved = shutil.copytree(season.root, season.root.parent / "drive" / "2024", copy_function=shutil.copy)
    shutil.rmtree(season.root)
    season.root, season.audio, season.results = moved, moved / "audio", moved / "results"
    with open_results(season.results) as results:
        assert [results.audio_path(file) for file in results.files] == sorted(season.audio.iterdir())
    season.run()
    assert len(analysed) == 2
    assert season.tables() == season.unbroken_tables()


def test_audio_that_moved_or_was_renamed_alone_keeps_its_scores_and_verdicts(season, analysed):
    fill(season, 2)
    season.run()
    with open_evidence(season.results) as evidence:
        evidence.label(evidence.results.files[0].recording_id, 0, 3, BLACKBIRD)
    season.audio = season.audio.rename(season.root / "archive")
    (season.audio / "0.wav").rename(season.audio / "20240501_050000.wav")
    assert "2 found in a new place" in season.run().err
    assert (len(analysed), season.tables()) == (2, season.unbroken_tables())
    with open_evidence(season.results) as evidence:
        judged = [one.file.path.name for one in evidence.detections() if one.verdict]
    assert judged == ["20240501_050000.wav"]


def test_the_audio_is_never_written_to(season):
    path = season.add("a.wav")
    before = path.read_bytes(), path.stat().st_mtime_ns
    season.run()
    assert (path.read_bytes(), path.stat().st_mtime_ns, *season.audio.iterdir()) == (*before, path)


def test_one_worker_or_many_give_the_same_rows_in_the_order_of_numbers(season):
    fill(season, 12)
    season.add("0.wav", tone(BLACKBIRD, 120))
    one, many = (season.pipe("--workers", workers).out for workers in (1, 5))
    assert one == many
    rows = [(int(file[:-4]), float(start)) for file, start in season.parse(one, "file", "start_s")]
    assert rows == sorted(rows)
    assert len(rows) == 40 + 11 * 2
    season.run()
    assert season.table("detections") == season.parse(one)


def test_many_files_are_streamed_and_the_first_come_early(season, analysed, monkeypatch):
    fill(season, 30)
    expected, begun = season.unbroken_tables("--top", 1), []
    analysed.clear()
    monkeypatch.setattr("birdid.store.reader._FILES_AT_ONCE", 7)
    monkeypatch.setattr(runner, "_REPORT_S", 1e-4)
    monkeypatch.setattr(runner, "_TASKS_AHEAD", 2)
    monkeypatch.setattr(runner, "_TASK_SEGMENTS", 1)
    options = {"model": season.model, "output": season.results, "top": 1, "workers": 1}
    predict(season.audio, on_files=lambda *_: begun.append(len(analysed)), **options).close()
    assert begun[0] < 30
    assert season.tables() == expected
    season.run("--top", 1)
    assert (len(analysed), season.tables()) == (30, expected)


def test_memory_does_not_grow_with_a_files_length(season):
    peaks = []
    for minutes in (3, 15):
        path = season.add("long.wav", np.tile(tone(BLACKBIRD, 60, level=0), minutes))
        tracemalloc.start()
        predict(path, model=season.model, workers=1).close()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
