from pathlib import Path

import numpy as np
import pytest
import soundfile

from birdid.audio.find import find_audio
from birdid.models import catalog
from birdid.taxonomy.species import HUMAN_SPEECH
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone, tone_model

SONG = tone(BLACKBIRD, 9)
SONG_AND_SPEECH = SONG + tone(HUMAN_SPEECH, 9, start_s=4, end_s=5)
THREE = [(0, BLACKBIRD, 0.7), (3, BLACKBIRD, 0.9), (6, BLACKBIRD, 0.8)]


def starts(survey):
    return [float(start) for (start,) in survey.rows("clips.csv", "start_s")]


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    def make(*species):
        monkeypatch.setattr(
            catalog, "SPEECH_MODEL", str(tone_model(tmp_path / "bundled.onnx", species=species))
        )

    return make


def test_clips_hold_the_very_samples_and_never_collide(survey):
    paths = [survey.add(f"s{n}/a.wav", [(3, BLACKBIRD, 0.9)], samples=SONG / n) for n in (1, 2)]
    survey.export("clips", "--pad", "0.5")
    for (clip,), path in zip(survey.rows("clips.csv", "clip"), paths, strict=True):
        assert np.array_equal(soundfile.read(survey.out / clip)[0], soundfile.read(path)[0][40_000:104_000])
    assert find_audio([survey.root]) == paths


def test_the_best_of_each_species_with_the_unexpected_apart(survey):
    survey.add("a.wav", [*THREE, (6, GREAT_TIT, 0.3), (6, CARDINAL, 0.3)], samples=SONG)
    assert "--per-species 0" in survey.export("clips", "--per-species", "2").err
    assert [name.partition("_")[0] for name in survey.written("*.wav")] == [
        "Parus major/0.300",
        "Turdus merula/0.800",
        "Turdus merula/0.900",
        "unexpected/Cardinalis cardinalis/0.300",
    ]


def test_stored_voices_withhold_clips_and_remove_earlier_ones(survey):
    survey.add("a.wav", [*THREE, (3, HUMAN_SPEECH, 0.15)], samples=SONG_AND_SPEECH)
    survey.export("clips", "--keep-speech", "--per-species", "0")
    assert starts(survey) == [0, 3, 6]
    assert "1 clip(s) withheld" in survey.export("clips").err
    assert starts(survey) == [0, 6]
    assert len(survey.written("*.wav")) == 2
    survey.export("clips", "--pad", "1")
    assert survey.written("*.wav") == []


def test_the_bundled_model_listens_for_one_without_a_voice_class(survey_of, bundle):
    bundle(BLACKBIRD, HUMAN_SPEECH)
    survey = survey_of(BLACKBIRD)
    survey.add("a.wav", THREE, samples=SONG_AND_SPEECH)
    survey.export("clips")
    assert starts(survey) == [0, 6]


def test_with_no_model_for_voices_no_clip_is_written(survey_of, bundle):
    bundle(BLACKBIRD)
    survey = survey_of(BLACKBIRD)
    survey.add("a.wav", THREE, samples=SONG)
    outcome = survey.run("clips")
    assert (outcome.code, survey.written()) == (1, [])
    assert "cannot be screened" in outcome.err
    assert "--keep-speech" in outcome.err


def test_missing_audio_is_named_and_an_unplugged_drive_costs_no_clips(survey):
    first, second = (survey.add(name, THREE, samples=SONG) for name in ("a.wav", "b.wav"))
    first.unlink()
    outcome = survey.run("clips")
    assert (outcome.code, outcome.err.count("a.wav: not found"), starts(survey)) == (1, 1, [0, 3, 6])
    second.unlink()
    assert survey.run("clips").code == 1
    assert len(survey.written("*.wav")) == 3


def test_speech_named_in_review_withholds_other_species_clips(survey):
    survey.add("a.wav", [*THREE, (3, GREAT_TIT, 0.5)], samples=SONG)
    survey.judge(None, None, ("other", HUMAN_SPEECH))
    survey.export("clips")
    assert starts(survey) == [0, 6]


def test_clips_are_not_mixed_in_with_the_recordings(survey, cli):
    survey.add("card1/a.wav", [(0, BLACKBIRD, 0.9)], samples=np.zeros(48_000))
    audio = survey.root / "audio"
    assert cli("export", survey.folder, "-f", "clips", "-o", audio).code == 2
    assert cli("export", survey.folder, "-f", "clips", "-o", audio / "clips").code == 0
    assert find_audio([audio]) == [audio / "card1" / "a.wav"]


@pytest.mark.parametrize("format_name", ["clips", "queue"])
def test_what_is_shared_holds_no_path_or_position_and_still_comes_back(survey, cli, format_name):
    for folder in ("a", "b"):
        place = {"site": folder, "latitude": -27.3888, "longitude": 152.8808}
        survey.add(
            f"{folder}/REC [-27.3888 152.8808].wav", THREE[:1], samples=SONG, recording_id=folder, **place
        )
    survey.export(format_name)
    for path in filter(Path.is_file, survey.out.rglob("*")):
        content = path.name.encode() + path.read_bytes()
        assert not any(
            secret in content for secret in (b"27.3888", b"152.8808", survey.root.parent.name.encode())
        )

    if format_name == "clips":
        (survey.out / "Turdus merula").rename(survey.out / "Positive")
        returned = survey.root / "Turdus merula"
        survey.out.rename(returned)
    else:
        returned = survey.out / "queue.csv"
        returned.write_text(returned.read_text("utf-8").replace("merula,,", "merula,y,"), "utf-8")
    assert cli("import", survey.folder, returned).code == 0
    survey.export("species")
    assert survey.rows("species.csv", "site", "status") == [("a", "confirmed"), ("b", "confirmed")]


def test_clips_name_the_whole_path_if_asked(survey):
    path = survey.add("a.wav", THREE[:1], samples=SONG)
    survey.export("clips", "--full-paths")
    assert survey.rows("clips.csv", "file") == [(str(path),)]
