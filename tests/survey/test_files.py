"""Whatever is on the cards is analysed or accounted for."""

import csv
import datetime
import os
import shutil

import numpy as np
import pytest

from tests.audio.build import chunk, encode, gap_marker, wav
from tests.tones import BLACKBIRD, GREAT_TIT, tone


def pcm(samples):
    return (samples * 32767).astype("<i2")


def test_bad_files_are_listed_and_the_others_analysed(season):
    for number in range(50):
        season.add(f"{number}.wav")
    season.put("random.wav", np.random.default_rng(0).bytes(5000))
    season.put("empty.wav", b"")
    season.put("header.wav", wav(np.zeros(0, "<i2")))
    outcome = season.run(code=1)
    failed = {row["file"]: row["reason"] for row in season.table("files") if row["status"] == "failed"}
    assert failed.keys() == {"random.wav", "empty.wav", "header.wav"}
    assert "0 bytes" in failed["empty.wav"]
    assert "header" in failed["header.wav"]
    assert all(f"{name}: {reason}" in outcome.err for name, reason in failed.items())
    assert season.table("detections", "file") == [f"{number}.wav" for number in range(50)]


@pytest.mark.parametrize("claimed", [0, 10**6])
def test_a_file_cut_off_by_a_flat_battery_is_partial(season, claimed):
    season.put("cut.wav", wav(pcm(tone(BLACKBIRD, 4)), claimed=claimed))
    season.run()
    assert season.table("files", "status", "duration_s") == [("partial", "4.0")]
    assert season.table("detections", "start_s", "end_s") == [("0.0", "3.0"), ("3.0", "4.0")]


def test_formats_rates_and_channel_counts(season):
    season.add("rf64.wav", np.tile(tone(BLACKBIRD)[:, None], 6), format="RF64")
    season.put("float.wav", wav(tone(BLACKBIRD), before=chunk(b"JUNK", bytes(33)), encoding=3))
    for rate in (8000, 384_000):
        season.add(f"{rate}.wav", tone(BLACKBIRD, rate=rate), rate=rate)
    for name in ("a.flac", "b.ogg", "c.mp3"):
        season.add(name)
    for name in ("phone.m4a", "memo.aac"):
        encode(season.audio / name, pcm(tone(BLACKBIRD)), "aac")
    season.run()
    assert set(season.table("files", "status")) == {"ok"}
    heard = set(season.table("detections", "file", "common_name"))
    assert heard == {(path.name, "Eurasian Blackbird") for path in season.audio.iterdir()}


def test_upper_case_is_found_resource_forks_skipped_and_patterns_expanded(season):
    season.add("A.WAV")
    season.add("b.wav")
    season.put("._b.wav", b"\0\5\26\7")
    season.run(inputs=season.audio / "*.wav")
    assert season.table("files", "file") == ["A.WAV", "b.wav"]


@pytest.mark.parametrize("hiss", [0, 0.02])
def test_a_bird_on_one_channel_is_found_and_a_channel_can_be_chosen(season, hiss):
    other = np.random.default_rng(1).normal(0, hiss, 48_000)
    season.add("stereo.wav", np.stack([other, tone(BLACKBIRD, level=0.06)], axis=1))
    found = {
        channel: season.parse(season.pipe("--channel", channel).out, "common_name")
        for channel in ("auto", "1", "2")
    }
    assert found == {"auto": ["Eurasian Blackbird"], "1": [], "2": ["Eurasian Blackbird"]}


def test_a_missing_channel_fails_only_that_file(season):
    season.add("mono.wav")
    season.add("stereo.wav", np.tile(tone(BLACKBIRD)[:, None], 2))
    assert "no channel 2" in season.run("--channel", "2", code=1).err
    assert season.table("files", "status") == ["failed", "ok"]


@pytest.mark.parametrize("overlap", [0, 0.7, 1.5, 2.9])
def test_short_files_and_last_seconds_are_heard_and_nothing_passes_the_end(season, overlap):
    season.add("short.wav", tone(BLACKBIRD, 0.4))
    season.add("late.wav", tone(GREAT_TIT, 10.2345, start_s=9.5))
    season.run("--overlap", overlap)
    ends = {file: float(end) for file, end in season.table("detections", "file", "end_s")}
    assert ends == {"short.wav": 0.4, "late.wav": 10.234}


def test_silence_clipping_and_nan_are_flagged(season):
    season.add("silent.wav", np.zeros(48_000))
    season.add("clipped.wav", np.clip(tone(BLACKBIRD, level=3), -1, 1))
    broken = tone(BLACKBIRD)
    broken[100:200] = np.nan
    season.add("nan.wav", broken, subtype="FLOAT")
    outcome = season.run()
    reasons = dict(season.table("files", "file", "reason"))
    for name, word in {"silent.wav": "silent", "clipped.wav": "clipped", "nan.wav": "NaN"}.items():
        assert word in reasons[name]
        assert reasons[name] in outcome.err
    assert set(season.table("detections", "file")) == {"clipped.wav", "nan.wav"}
    assert all(0 < float(value) <= 1 for value in season.table("detections", "confidence"))


def test_one_name_in_two_folders_is_two_recordings(season):
    names = ["site1/20240501_050000.WAV", "site2/20240501_050000.WAV"]
    season.add(names[0])
    season.run()
    season.add(names[1])
    season.run("--top", 1, inputs=season.audio / "site2")
    assert [season.table(table, "file") for table in ("files", "detections", "ranking")] == [names] * 3


def test_a_triggered_recording_gets_its_true_times(season):
    gap = gap_marker(60 * 16_000 // 256)
    season.put("20240501_050000T.WAV", wav(np.concatenate([gap, pcm(tone(BLACKBIRD))])))
    season.run()
    assert season.table("detections", "start_s", "start_time") == [("60.0", "2024-05-01T05:01:00+00:00")]


def test_foreign_folder_names_in_a_locale_that_is_not_utf8(season):
    folder = season.root / "观鸟" / "Süd, 1"
    season.audio, season.results = folder / "audio", folder / "results"
    season.add("Mésange.wav")
    season.model = shutil.copy(season.model, folder)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    sites = season.sites('folder,site\n"观鸟/Süd, 1",Süd\n')
    out, err = season.start(*sites, env=ascii_only).communicate()
    assert season.parse(out, "file", "site") == [("Mésange.wav", "Süd")], err
    season.start(*sites, "-o", season.results, env=ascii_only).communicate()
    assert season.table("detections", "file", "site") == [("Mésange.wav", "Süd")]


def test_real_recorder_files(season, shared_data):
    season.audio = shared_data / "recorders"
    season.run(code=1)
    found = {row["file"]: row for row in season.table("files")}
    with (season.audio / "EXPECTED.csv").open(encoding="utf-8") as stream:
        expected = list(csv.DictReader(stream))
    assert found.keys() == {row["file"] for row in expected}
    unreadable = {"wildlife_acoustics/test-wac-1.wac", "damaged/20220104_183000.WAV", "damaged/empty_2c.wav"}
    assert {name for name, row in found.items() if row["status"] == "failed"} == unreadable
    assert "WAC" in found["wildlife_acoustics/test-wac-1.wac"]["reason"]
    for right in expected:
        row = found[right["file"]]
        if right["start_wall_clock"]:
            start = datetime.datetime.fromisoformat(row["start_time"]).replace(microsecond=0)
            assert start.isoformat() == right["start_wall_clock"] + right["utc_offset"]
        for column in ("latitude", "longitude"):
            assert float(row[column] or 0) == pytest.approx(float(right[column] or 0))
        if seconds := right["expanded_duration_s"] or right["duration_s"]:
            assert float(row["duration_s"]) == pytest.approx(float(seconds), abs=0.07)
