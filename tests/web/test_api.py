"""What the page is told, without a browser."""

import shutil

import numpy as np
import pytest
import soundfile

from birdid.web.playback import BLANK, PLAYBACK_RATE
from tests.tones import BLACKBIRD, GREAT_TIT, tone
from tests.web.conftest import OWN, SOUTH, WREN


def places(answer):
    return [(clip["recording"]["name"], clip["start_s"]) for clip in answer["clips"]]


def statuses(overview):
    return {
        (row["species"]["name"], cell["site"]): cell["status"]
        for row in overview["rows"]
        for cell in row["cells"]
    }


@pytest.mark.parametrize(
    ("query", "cells"),
    [
        ({}, 5),
        ({"site": SOUTH}, 2),
        ({"first_date": "2026-05-02", "last_date": "2026-05-02"}, 2),
        ({"from_time": "20:00", "to_time": "04:30"}, 3),
        ({"from_time": "20:00"}, 2),
        ({"species": "Turdus merula"}, 2),
        ({"status": "confirmed"}, 0),
        ({"unexpected": "true"}, 1),
    ],
)
def test_each_filter_narrows_the_overview_and_the_queue_alike(api, query, cells):
    overview = api.get("overview", **query)
    assert (len(statuses(overview)), overview["left"]) == (cells, cells)
    assert api.post("queues/confirm", **query)["left"] == cells


@pytest.mark.parametrize(
    "query",
    [{"first_date": "soon"}, {"to_time": "25:00"}, {"first_date": "2026-05-02", "last_date": "2026-05-01"}],
)
def test_a_mistyped_address_is_explained(api, query):
    assert api.get("overview", code=400, **query)["error"]


def test_the_confirm_queue_holds_the_clips_for_a_no_and_for_a_yes(api):
    queue = api.post("queues/confirm")
    assert places(queue) == [
        ("n2.wav", 3),
        ("n1.wav", 0),
        ("n1.wav", 6),
        ("é & s.wav", 0),
        ("é & s.wav", 3),
        ("n2.wav", 9),
    ]
    assert places(api.post("queues/confirm", order="earliest"))[:2] == [("n1.wav", 0), ("n2.wav", 3)]
    at = {"at_site": "North", "at_species": "Turdus merula"}
    assert places(api.post("queues/confirm", **at, step=1))[0] == ("n1.wav", 6)
    assert places(api.post("queues/confirm", **at, step=-1))[0] == ("n2.wav", 9)
    api.judge(queue["clips"][0], "right")
    assert places(api.post("queues/confirm", **at)) == places(queue)[2:]
    assert ("n1.wav", 0) in places(api.post("queues/confirm", per="day"))


@pytest.mark.parametrize(
    ("typed", "wrong"), [("wren", "Wrentit"), ("crow", "Crested Owl"), ("dove", "Dovekie")]
)
def test_a_word_is_never_taken_for_a_banding_code(api, typed, wrong):
    choices = api.get("species", text=typed, any="true")
    assert len(choices) > 1 and choices[0]["name"] != wrong and not choices[0]["is_certain"]
    saved = api.judge(api.post("queues/confirm")["clips"][0], "other", other_species=typed)
    assert saved["other_species"]["name"] == typed


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("wren", WREN.scientific_name),
        ("eurrob1", "Erithacus rubecula"),
        ("speech", "Human vocal"),
        ("nois", "Noise"),
    ],
)
def test_the_search_offers_this_surveys_species_first_and_any_other(api, typed, first):
    assert api.get("species", text=typed, any="true")[0]["scientific_name"] == first


def test_the_filters_search_finds_only_this_surveys_species(api):
    assert [one["name"] for one in api.get("species", text="TIT")] == ["Great Tit"]
    assert api.get("species", text="robin") == []


def test_changing_an_old_verdict_changes_that_one_and_moves_no_row(survey, open_api):
    survey.add("a.wav", [(3 * n, BLACKBIRD, 0.3 + n / 40) for n in range(16)], samples=tone(BLACKBIRD, 48))
    api = open_api(survey.folder)
    first, *_ = [
        api.judge(api.post("queues/sample", species="Turdus merula")["clips"][0], "right", "sample")
        for _ in range(16)
    ]
    api.post("labels/change", id=first["id"], verdict="wrong")
    entries = api.get("history", limit=5, including=first["id"])["entries"]
    assert [one["verdict"] for one in entries] == ["right"] * 15 + ["wrong"]
    assert [one["verdict"] for one in entries[-1]["earlier"]] == ["right"]


def test_undo_without_an_id_reaches_only_this_reviewers_earlier_sittings(birds, open_api):
    earlier = open_api(birds.folder, "A")
    clips = earlier.post("queues/confirm")["clips"]
    earlier.judge(clips[0], "right")
    open_api(birds.folder, "B").judge(clips[1], "wrong")
    now = open_api(birds.folder, "A")
    now.judge(clips[2], "unsure")
    now.post("undo")
    now.post("undo", code=400)
    assert [label.verdict for label in now.evidence.labels()] == ["wrong", "unsure"]


def test_another_reviewers_verdict_is_answered_and_not_overwritten(birds, open_api):
    first, second = open_api(birds.folder, "A"), open_api(birds.folder, "B")
    entry = first.judge(first.post("queues/confirm")["clips"][0], "right", comment="clear")
    assert second.post("labels/change", id=entry["id"], verdict="wrong")["beside"] == "A"
    assert second.get("team")["agreement"][0] | {"kappa": 0} == {
        "first": "A",
        "second": "B",
        "shared": 1,
        "agreed": 0,
        "kappa": 0,
    }
    [clip] = second.post("queues/disagreements")["clips"]
    assert [(one["reviewer"], one["verdict"]) for one in clip["labels"]] == [("A", "right"), ("B", "wrong")]


def test_min_confidence_samples_species_that_have_only_fainter_scores(survey, open_api):
    survey.add("a.wav", [(0, BLACKBIRD, 0.7), (3, GREAT_TIT, 0.1)], samples=tone(BLACKBIRD, 6))
    api = open_api(survey.folder, min_confidence=0.05, precision=0.8)
    assert (len(api.get("samples")["rows"]), api.get("samples")["precision"]) == (2, 0.8)
    assert places(api.post("queues/sample", species="Parus major")) == [("a.wav", 3)]


def test_clips_without_audio_are_passed_over_until_it_is_back(survey, open_api):
    gone = survey.add("gone.wav", [(3 * n, BLACKBIRD, 0.9) for n in range(10)], samples=tone(BLACKBIRD, 30))
    survey.add("here.wav", [(0, BLACKBIRD, 0.5)], samples=tone(BLACKBIRD))
    api, away = open_api(survey.folder), gone.rename(gone.with_suffix(".away"))
    queue = api.post("queues/confirm")
    assert (places(queue), "gone.wav: not found" in queue["missing"]) == ([("here.wav", 0)], True)
    away.rename(gone)
    assert places(api.post("queues/confirm"))[0] == ("gone.wav", 0)


def test_audio_that_comes_back_under_the_named_folder_is_found(birds, open_api, tmp_path):
    away, disk = shutil.move(birds.root / "audio", tmp_path / "away"), tmp_path / "disk"
    disk.mkdir()
    api = open_api(birds.folder, audio=disk)
    assert api.post("queues/confirm")["clips"] == []
    shutil.move(away, disk / "audio")
    assert api.post("queues/confirm", look_again=True)["clips"]


def test_scores_that_another_program_adds_appear(birds, api):
    assert api.get("survey")["recordings"] == 3
    birds.add("new.wav", [(0, GREAT_TIT, 0.9)], site="West")
    assert statuses(api.get("overview"))["Great Tit", "West"] == "unchecked"


def test_recordings_are_listed_by_filter_with_their_detections(api):
    def listed(**query):
        return [
            (row["recording"]["name"], row["detections"]) for row in api.get("recordings", **query)["rows"]
        ]

    assert listed() == [("n1.wav", 2), ("n2.wav", 2), ("é & s.wav", 2)]
    assert listed(species="Parus major") == [("n1.wav", 1)]
    assert listed(from_time="20:00") == listed(text="N2") == [("n2.wav", 2)]


def test_the_spectrogram_reaches_the_full_band_and_slowing_makes_it_audible(season, open_api):
    times = np.arange(2 * 250_000) / 250_000
    call = 0.2 * np.sin(2 * np.pi * 100_000 * times) * (times > 1)
    season.add(
        "bat.wav", (call + np.random.default_rng(0).normal(0, 0.01, len(times))).astype("f4"), rate=250_000
    )
    season.run()
    api = open_api(season.results)
    span = {"recording": api.get("recordings")["rows"][0]["recording"]["id"], "start_s": 0, "end_s": 2}
    levels = np.frombuffer(api.get("spectrogram", **span, top_hz=125_000, columns=100), np.uint8).reshape(
        -1, 100
    )
    row = levels.mean(1).argmax()
    assert 1 - row / len(levels) == pytest.approx(0.8, abs=0.01)
    assert levels[row, :48].max() < BLANK + 30 < 240 < levels[row, 52:].min()
    samples = np.frombuffer(api.get("sound", **span, slowdown=10), "<f4")
    assert len(samples) == 20 * PLAYBACK_RATE
    assert np.abs(np.fft.rfft(samples)).argmax() / 20 == pytest.approx(10_000, abs=5)


def test_the_gaps_of_a_triggered_recording_are_not_taken_for_its_background(survey, open_api):
    noise = np.random.default_rng(0).normal(0.05, 0.01, 16_000).astype("f4")
    survey.add("a.wav", samples=np.r_[np.zeros(48_000, "f4"), noise])
    picture = open_api(survey.folder).get(
        "spectrogram", recording="a.wav", start_s=0, end_s=4, top_hz=8000, columns=400
    )
    assert np.median(np.frombuffer(picture, np.uint8).reshape(-1, 400)[:, 310:]) < BLANK


def test_the_filter_keeps_its_band_and_pieces_join(survey, open_api):
    survey.add("a.wav", samples=tone(BLACKBIRD, 4) + tone(GREAT_TIT, 4))
    api = open_api(survey.folder)

    def sound(start_s, end_s, **band):
        return np.frombuffer(api.get("sound", recording="a.wav", start_s=start_s, end_s=end_s, **band), "<f4")

    for band, kept, lost in (({"low_hz": 1500}, 2000, 1000), ({"high_hz": 1500}, 1000, 2000)):
        spectrum = np.abs(np.fft.rfft(sound(0, 1, **band)))
        assert spectrum[kept] > 0.14 * PLAYBACK_RATE > 0.002 * PLAYBACK_RATE > spectrum[lost]
    joined = np.r_[sound(1, 2, low_hz=1500), sound(2, 3, low_hz=1500)]
    assert np.abs(joined - sound(1, 3, low_hz=1500)).max() < 0.002
    api.get("sound", code=400, recording="a.wav", start_s=0, end_s=1, low_hz=3000, high_hz=1000)
    api.get("sound", code=400, recording="a.wav", start_s=0, end_s=1e6)


def test_a_file_of_the_users_is_an_example_to_search_with(frogs, open_api, tmp_path):
    api, call = open_api(frogs), tmp_path / "call.wav"
    soundfile.write(call, 0.1 * np.sin(2 * np.pi * 5000 * np.arange(32_000) / 16_000), 16_000)

    def upload(content):
        return api.client.post("/secret/api/examples?name=call.wav", data=content, headers=OWN).json

    assert upload(b"no sound")["error"].startswith("call.wav: ")
    queue = api.post("queues/search", like=[upload(call.read_bytes())["example"]])
    assert [start_s % 12 for _, start_s in places(queue)] == [3] * 6


def test_embeddings_that_are_lacking_can_be_made(season, open_api):
    season.add("a.wav")
    season.run("--no-embeddings")
    api = open_api(season.results)
    assert api.get("survey")["without_embeddings"] == 1
    api.post("learning/embed")
    assert api.get("survey")["without_embeddings"] == 0
