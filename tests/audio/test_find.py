import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.audio.find import CLIPS_MARKER, find_audio, natural_key, search_audio
from birdid.errors import UsageError
from tests.audio.build import chirp, video, wav


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def touch(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).touch()

    return touch


def found(*inputs):
    return [path.as_posix() for path in find_audio(inputs)]


def test_a_folder_gives_its_recordings_in_natural_order(make):
    wanted = ["s/2.wav", "s/10.flac", "s/A.WAV", "s/b.wac", "s/site2/x.m4a", "s/site10/x.m4a"]
    make(*wanted, "s/._a.wav", "s/CONFIG.TXT", "s/.Trashes/1.wav", "s/$RECYCLE.BIN/1.wav")
    assert found("s") == wanted


def test_patterns_are_expanded_whatever_the_case_of_the_suffix(make):
    make("a.wav", "B.WAV", "._a.wav", "c.mp3", "deep/er/d.wav", "notes.txt")
    assert found("*.wav") == ["a.wav", "B.WAV"]
    assert found("**/*.wav") == ["a.wav", "B.WAV", "deep/er/d.wav"]
    assert found("*") == found(".") == ["a.wav", "B.WAV", "c.mp3", "deep/er/d.wav"]
    assert found("a.wav", "._a.wav") == ["a.wav"]


def test_brackets_may_be_text_or_a_pattern(make):
    make("Bar [27.2 90.1]/x.wav", "s1/x.wav", "s3/x.wav")
    assert found("Bar [27.2 90.1]/*.wav") == ["Bar [27.2 90.1]/x.wav"]
    assert found("s[12]/*.wav") == ["s1/x.wav"]


def test_a_file_reached_twice_counts_once(make, tmp_path):
    make("s/a.wav")
    assert found("s", "s/a.wav", tmp_path / "s", "s/../s") == ["s/a.wav"]


@pytest.mark.skipif(os.name == "nt", reason="links need privileges")
def test_links_are_followed_without_looping(make):
    make("s/a.wav", "elsewhere/b.wav")
    Path("s/loop").symlink_to(".")
    Path("s/card").symlink_to("../elsewhere")
    assert found("s") == ["s/a.wav", "s/card/b.wav"]


def test_exported_clips_are_not_taken_for_recordings(make):
    make("s/a.wav", "s/clips/owl/b.wav", f"s/clips/{CLIPS_MARKER}")
    assert found("s") == ["s/a.wav"]
    assert found("s/clips") == ["s/clips/owl/b.wav"]


@pytest.mark.parametrize(
    ("given_input", "cause"), [("x.wav", "no such file"), ("*.wav", "no recording matches")]
)
def test_what_is_not_there_is_named(make, given_input, cause):
    with pytest.raises(UsageError, match=cause):
        find_audio([given_input])


@given(st.lists(st.integers(0, 10**30)))
def test_numbers_sort_by_value(numbers):
    assert sorted((f"a{n}.wav" for n in numbers), key=natural_key) == [f"a{n}.wav" for n in sorted(numbers)]


def test_sound_is_found_under_any_name_and_what_might_hold_some_is_counted(make):
    make("s/.hidden.wav", "s/._a.wav", "s/photo.JPG", "s/empty")
    files = {
        "data": wav(),
        "FILE0001.CHK": wav(),
        "a.wav.bak": wav(),
        "card.zip": b"PK\3\4",
        "NOTES": b"Rain",
    }
    for name, content in files.items():
        Path("s", name).write_bytes(content)
    video(Path("s/camera.mov"), chirp(1))
    video(Path("s/mute.avi"))
    paths, skipped = search_audio(["s"])
    assert [path.name for path in paths] == ["camera.mov", "data", "FILE0001.CHK"]
    assert [path.name for path in skipped] == [".hidden.wav", "a.wav.bak", "card.zip", "mute.avi"]
    assert Path("s/mute.avi") not in search_audio(["s", "s/mute.avi"]).skipped
