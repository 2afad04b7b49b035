"""A recording counts once, and keeps its id, however it is reached."""

import shutil

import numpy as np
import pytest
import soundfile
import soxr

from birdid.errors import AudioError
from birdid.store.reader import open_results
from tests.audio.build import comment, wav
from tests.tones import BLACKBIRD, GREAT_TIT, tone

NAME = "card/20240501_050000"


def sound(seed=1, seconds=6, species=BLACKBIRD):
    noise = np.random.default_rng(seed).normal(0, 0.02, round(seconds * 16_000))
    return ((tone(species, seconds) + noise) * 32767).astype("<i2")


def write(season, name, samples, rate=16_000):
    path = season.put(name, b"")
    soundfile.write(path, samples, rate, **({"compression_level": 0} if name.endswith(".mp3") else {}))
    return path


def ids(season):
    """Each id that a label may have, and the name of the file that it leads to."""
    with open_results(season.results) as results:
        return {
            name: file.path.relative_to(season.audio).as_posix() for name, file in results.file_by_id.items()
        }


def statuses(season):
    return dict(season.table("files", "file", "status"))


def as_flac(season, samples):
    return write(season, f"{NAME}.flac", samples)


def as_mp3(season, samples):
    return write(season, f"{NAME}.mp3", samples)


def resampled(season, samples):
    return write(season, "small/20240501_050000.wav", soxr.resample(samples, 16_000, 8000), 8000)


def backed_up(season, samples):
    return write(season, "card backup/20240501_050000.wav", samples)


def renamed(season, samples):
    return write(season, "card/best blackbird.wav", samples)


COPIES = [as_flac, as_mp3, resampled, backed_up, renamed]


@pytest.mark.parametrize("copy", [*COPIES, lambda season, samples: backed_up(season, samples[:50_000])])
@pytest.mark.parametrize("first", ["both", "copy"])
def test_a_copy_counts_once_and_names_its_original(season, copy, first):
    duplicate = copy(season, sound())
    if first == "copy":
        season.run()
        [labelled] = ids(season)
    original = write(season, f"{NAME}.wav", sound())
    assert "1 duplicate" in season.run().err
    rows = {row["status"]: row for row in season.table("files")}
    assert (season.audio / rows["duplicate"]["file"], rows["duplicate"]["duplicate_of"]) == (
        duplicate,
        str(original),
    )
    assert season.table("detections", "file") == [f"{NAME}.wav"] * 2
    assert first == "both" or ids(season)[labelled] == f"{NAME}.wav"


def test_a_pipe_gets_a_recording_once(season):
    write(season, f"{NAME}.wav", sound())
    as_flac(season, sound())
    assert len(season.parse(season.pipe().out)) == 2


@pytest.mark.parametrize(
    "change", [*COPIES, lambda season, _: write(season, f"{NAME}.wav", sound(seconds=9))]
)
@pytest.mark.parametrize("scores", ["kept", "deleted"])
def test_an_id_outlives_a_change_of_the_file(season, change, scores):
    original = write(season, f"{NAME}.wav", sound())
    season.run()
    [before] = ids(season)
    original.unlink()
    now = change(season, sound()).relative_to(season.audio).as_posix()
    if scores == "deleted":
        (season.results / "scores.sqlite").unlink()
    assert "kept from earlier" not in season.run().err
    assert (ids(season), statuses(season)) == ({before: now}, {now: "ok"})


def test_the_ids_of_a_deleted_copy_lead_to_the_one_that_stays(season):
    original, _ = write(season, f"{NAME}.wav", sound()), as_flac(season, sound())
    season.run()
    before = ids(season)
    original.unlink()
    for _ in range(2):
        season.run()
        assert (ids(season), statuses(season)) == (
            dict.fromkeys(before, f"{NAME}.flac"),
            {f"{NAME}.flac": "ok"},
        )
        (season.results / "scores.sqlite").unlink()


def test_other_audio_gets_another_id_and_the_first_its_own_back(season):
    seen = []
    for samples in (sound(1), sound(2), sound(1)):
        write(season, f"{NAME}.wav", samples)
        season.run()
        seen += ids(season)
    assert seen[0] == seen[2] != seen[1]


@pytest.mark.parametrize("archive", ["archive", "older"])  # It is analysed before the card, or after.
def test_an_id_follows_its_sound_when_the_next_card_takes_its_path(season, archive):
    write(season, "card/0001.wav", sound(1))
    season.run()
    [before] = ids(season)
    (season.audio / "card").rename(season.audio / archive)
    write(season, "card/0001.wav", sound(2))
    season.run()
    assert (ids(season)[before], list(statuses(season).values())) == (f"{archive}/0001.wav", ["ok", "ok"])


def test_ids_follow_from_the_sound_where_nothing_else_is_left(season):
    write(season, f"{NAME}.wav", sound())
    season.run()
    [before] = ids(season)
    shutil.rmtree(season.results)
    season.audio = season.audio.rename(season.root / "elsewhere")
    season.run()
    assert list(ids(season)) == [before]


def test_a_folder_retyped_in_another_case_is_the_same(season, analysed):
    write(season, f"{NAME}.wav", sound())
    season.run()
    if not (season.audio / "CARD").exists():  # Where case matters, a link does what Windows would.
        (season.audio / "CARD").symlink_to(season.audio / "card")
    season.run(inputs=season.audio / "CARD")
    assert (len(analysed), len(season.table("files")), len(season.table("detections"))) == (1, 1, 2)


def from_audiomoth(serial):
    text = f"Recorded at 05:00:00 01/05/2024 (UTC) by AudioMoth {serial} at medium gain"
    return wav(sound(9), before=comment(text, f"AudioMoth {serial}"), rate=16_000)


@pytest.mark.parametrize("together", [True, False])
def test_recordings_that_only_resemble_each_other_are_all_kept(season, together):
    silence = np.zeros(48_000, "<i2")
    pairs = [
        (("a/20240501_050000.wav", sound(1)), ("b/20240501_050000.wav", sound(2))),
        (("a/20240502_050000.wav", sound(3)), ("b/20240502_050000.flac", sound(4))),
        (("a/20240503_050000.wav", sound(5)), ("a/20240504_050000.wav", sound(5))),
        (("a/ONE_20240505_050000.wav", sound(6)), ("a/TWO_20240505_050000.wav", sound(6))),
        (("north/Data/x.wav", sound(7)), ("south/Data/x.wav", sound(7))),
        (("a/Data/20240506_050000.wav", silence), ("b/Data/20240506_050000.wav", silence)),
        (("a/song.wav", sound(8)), ("a/song.flac", sound(8, species=GREAT_TIT))),
    ]
    sites = season.sites("site,lat,lon\nnorth,52,4\nsouth,50,4\n")
    for side, serial in enumerate(("0123456789ABCDEF", "FEDCBA9876543210")):
        paths = [write(season, *pair[side]) for pair in pairs]
        paths.append(season.put(f"moth{side}/20240501_050000.WAV", from_audiomoth(serial)))
        if not together:
            season.run(*paths[1:], *sites, inputs=paths[0])
    if together:
        season.run(*sites)
    assert list(statuses(season).values()) == ["ok"] * 16
    assert len(ids(season)) == 16


def test_the_site_table_decides_anew_whether_two_files_are_one(season, analysed):
    for folder in ("north", "south"):
        write(season, f"{folder}/a.wav", sound())
    for rows, expected in (("south,50,4", ["duplicate", "ok"]), ("north,52,4\nsouth,50,4", ["ok", "ok"])):
        season.run(*season.sites(f"site,lat,lon\n{rows}\n"))
        assert list(statuses(season).values()) == expected
    assert len(analysed) == 2


def test_the_wrong_card_is_not_taken_for_the_audio(season):
    write(season, f"{NAME}.wav", sound(1))
    season.run()
    right = season.audio.rename(season.root / "right")
    write(season, f"{NAME}.wav", sound(2))
    wrong = season.audio.rename(season.root / "wrong")
    with open_results(season.results, wrong) as results:
        assert not results.files[0].path.is_relative_to(wrong)
        with pytest.raises(AudioError, match="not found"):
            results.audio_path(results.files[0])
    with open_results(season.results, right) as results:
        assert results.audio_path(results.files[0]).is_relative_to(right)
