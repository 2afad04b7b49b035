import base64
import datetime
import io
import re

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from birdid.evidence.rule import Evidence
from birdid.models import catalog
from birdid.report import page
from birdid.report.effort import MOST_COLUMNS, Calendar, Effort, per_hour
from birdid.report.tally import Tally
from birdid.sites.sun import sun_times
from birdid.store.reader import Filter, open_results
from birdid.taxonomy.species import HUMAN_SPEECH
from tests.report.conftest import MARKUP, text_of
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone, tone_model

SONG = tone(BLACKBIRD, 9)
THREE = [(0, BLACKBIRD, 0.7), (3, BLACKBIRD, 0.9), (6, BLACKBIRD, 0.8)]


def embedded(html, kind):
    return [io.BytesIO(base64.b64decode(data)) for data in re.findall(f'"data:{kind};base64,([^"]*)', html)]


def clip_starts(html):
    return [float(start) for start in re.findall(r"\.wav at ([\d.]+) s", html)]


def tallied(survey):
    with open_results(survey.folder) as results:
        effort = Effort(results.files)
        return effort, Tally(Evidence(results), Filter(), effort)


def test_species_with_counts_sites_and_dates_and_the_unexpected_apart(survey, report):
    survey.add("a/1.wav", [*THREE, (6, CARDINAL, 0.95), (6, GREAT_TIT, 0.2)], start="2026-05-01T05:00")
    survey.add("b/1.wav", [(21, BLACKBIRD, 0.5)], seconds=60, start="2026-05-03T23:59:50")
    expected, unexpected = text_of(report(survey, "--clips", "0")).split("Unexpected species", 1)
    assert "species detected 1 detections 4" in expected
    assert "Eurasian Blackbird Turdus merula 4 2 1 May 4 May 0.90 0.25 unchecked" in expected
    assert "Cardinal" not in expected
    assert "Cardinalis cardinalis 1 1 1 May 1 May 0.95" in unexpected
    assert "Great Tit" not in expected + unexpected
    assert "Parus major 1 1" in text_of(report(survey, "--clips", "0", "--min-confidence", "0.1"))


def test_hours_follow_the_site_through_a_change_of_the_clocks(survey):
    heard = [(0, BLACKBIRD, 0.9), (1800, BLACKBIRD, 0.9), (5400, BLACKBIRD, 0.9)]
    survey.add("a.wav", heard, seconds=7200, start="2026-03-29T01:30+01:00", zone="Europe/Amsterdam")
    effort, tally = tallied(survey)
    assert tally.expected[0].by_hour[:6].tolist() == [0, 1, 0, 1, 1, 0]
    assert effort.seconds[:6, 0].tolist() == [0, 1800, 0, 3600, 1800, 0]


def test_a_time_without_a_date_counts_by_hour_only(survey, report):
    survey.add("a.wav", [(120, BLACKBIRD, 0.9)], seconds=300, time=datetime.time(23, 59))
    survey.add("b.wav", THREE)
    [found] = tallied(survey)[1].expected
    assert (found.detections, found.first, found.by_hour.sum(), found.by_hour[0]) == (4, None, 1, 1)
    assert "No date is known for 2 recordings" in text_of(report(survey, "--clips", "0"))


def test_activity_is_a_rate_and_unrecorded_time_is_not_zero():
    rates = per_hour(np.array([10, 5, 0, 0, 1]), np.array([7200, 3600, 3600, 0, 2]))
    np.testing.assert_array_equal(rates, [5, 5, 0, np.nan, np.nan])


@given(st.sets(st.integers(730_000, 732_000), min_size=1, max_size=80))
def test_every_day_has_a_column_and_there_are_never_many(days):
    touched = np.array(sorted(days))
    calendar = Calendar(touched)
    since_start = touched - calendar.starts[calendar.column(touched)]
    assert ((since_start >= 0) & (since_start < calendar.days_per_column)).all()
    assert calendar.width <= MOST_COLUMNS + len(calendar.breaks)
    assert all(0 <= tick.percent <= 100 for tick in calendar.ticks(6))


@pytest.mark.parametrize(
    ("start", "place", "sunrise"),
    [
        ("2026-06-21T04:00+02:00", {"latitude": 52.37, "longitude": 4.9}, 5.3),  # Amsterdam, 05:18
        ("2026-06-21T04:00", {"latitude": 52.37, "longitude": 4.9}, 5.3),
        ("2026-06-21T04:00+00:00", {"latitude": 52.37, "longitude": 4.9}, 3.3),
        ("2026-03-20T04:00+00:00", {"latitude": 0, "longitude": 0}, 6.07),
        ("2026-06-21T04:00+02:00", {"latitude": 78.2, "longitude": 15.6}, None),
        ("2026-06-21T04:00+02:00", {}, None),
    ],
)
def test_sunrise_is_on_the_clock_of_the_recordings(survey, report, start, place, sunrise):
    survey.add("a.wav", THREE, seconds=7200, start=start, **place)
    rises = [hour for _, hour in sun_times((file.context, 1) for file in tallied(survey)[0].files).rises]
    assert rises == pytest.approx([sunrise] if sunrise else [], abs=0.05)
    assert ('<path class="dawn"' in report(survey, "--clips", "0")) == bool(sunrise)


def test_health_names_gaps_and_silent_and_failed_files(survey, report):
    for site in "ABC":
        for day in range(1, 6):
            trouble = {
                ("A", 2): {"status": "failed", "reason": "the file is empty (0 bytes)"},
                ("A", 3): {"reason": "silent: there is no signal at all"},
                ("C", 3): {"status": "partial", "reason": "cut off", "seconds": 4},
            }.get((site, day), {})
            if (site, day) != ("B", 5):
                survey.add(f"{site}/{day}.wav", start=f"2026-05-0{day}T05:00", site=site, **trouble)
    text = text_of(report(survey))
    assert (
        "A 36 s in 5 files Sound on 3 of 5 days. Not recorded: 2 May to 3 May 2026. 1 failed 1 silent" in text
    )
    assert "Sound on 4 of 5 days. Not recorded: 5 May 2026." in text
    assert "Sound on 5 of 5 days, 1 of them with under half the usual. 1 cut short" in text
    assert "A/2.wav failed the file is empty (0 bytes)" in text
    assert "in 12 recordings from 3 sites (1 May 2026 to 5 May 2026)" in text


def test_clips_show_and_play_the_detection_at_the_right_time_and_pitch(survey, report):
    survey.add("a.wav", [(3, GREAT_TIT, 0.9)], samples=tone(GREAT_TIT, 9, start_s=4.5, end_s=6, level=0.03))
    html = report(survey)
    [picture], [sound] = embedded(html, "image/webp"), embedded(html, "audio/mpeg")
    dark = np.argwhere(np.asarray(Image.open(picture).convert("L")) < 60) / Image.open(picture).size[::-1]
    assert (1 - dark[:, 0].mean()) * 8000 == pytest.approx(2000, abs=50)
    assert dark[:, 1].min() * 3 == pytest.approx(1.5, abs=0.05)
    assert '<span style="bottom:25%">2</span>' in html
    samples, rate = soundfile.read(sound)
    assert np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples) == pytest.approx(2000, abs=5)
    assert np.abs(samples).max() > 0.5


def test_clips_come_from_different_recordings_first(survey, report):
    survey.add("a.wav", THREE, samples=SONG)
    survey.add("b.wav", [(1, BLACKBIRD, 0.5)], samples=SONG)
    assert clip_starts(report(survey)) == [3, 1, 6]


def test_rejected_detections_are_left_out_and_unsure_ones_not_played(survey, report):
    survey.add("a.wav", THREE, samples=SONG)
    survey.judge("unsure", "wrong", "right")
    html = report(survey)
    assert (clip_starts(html), "Turdus merula 2 1 0.80" in text_of(html)) == ([6], True)


def test_speech_is_withheld_unless_asked_for(survey, report):
    survey.add("a.wav", [*THREE, (3, HUMAN_SPEECH, 0.15)], samples=SONG)
    html = report(survey)
    assert (clip_starts(html), len(embedded(html, "audio/mpeg")), "Human vocal" in html) == ([6, 0], 2, False)
    assert clip_starts(report(survey, "--keep-speech")) == [3, 6, 0]


def test_speech_that_the_results_model_missed_is_withheld_too(survey, report):
    survey.add("a.wav", THREE, samples=SONG + tone(HUMAN_SPEECH, 9, start_s=4, end_s=5))
    assert clip_starts(report(survey)) == [6, 0]


@pytest.mark.parametrize(("voices", "code", "starts"), [([HUMAN_SPEECH], 0, [6, 0]), ([], 1, [])])
def test_without_a_voice_class_the_bundled_model_screens_or_no_clip_is_shown(
    survey_of, report, tmp_path, monkeypatch, voices, code, starts
):
    monkeypatch.setattr(
        catalog, "BUNDLED", str(tone_model(tmp_path / "b.onnx", species=(BLACKBIRD, *voices)))
    )
    survey = survey_of(BLACKBIRD)
    survey.add("a.wav", THREE, samples=SONG + tone(HUMAN_SPEECH, 9, start_s=4, end_s=5))
    assert clip_starts(report(survey, code=code)) == starts


def test_missing_audio_costs_only_its_clips(survey, report):
    survey.add("a.wav", THREE, samples=SONG).unlink()
    survey.add("b.wav", [(1, BLACKBIRD, 0.5)], samples=SONG)
    html = report(survey, code=1)
    assert (clip_starts(html), "Turdus merula 4" in text_of(html)) == ([1], True)


def test_the_page_keeps_its_size_and_every_species_gets_a_clip_first(survey, report, monkeypatch):
    survey.add("a.wav", [*THREE, (1, GREAT_TIT, 0.5)], samples=SONG)
    monkeypatch.setattr(page, "MOST_BYTES", len(report(survey, "--clips", "1").encode()) + 20_000)
    html = report(survey)
    assert (clip_starts(html), len(html.encode()) <= page.MOST_BYTES) == ([3, 1], True)


def test_names_stay_text_and_the_page_gives_away_no_path(marked_up, report):
    html = report(marked_up, "--title", f"caf\udce9 {MARKUP}")
    assert "<img src=x" not in html
    assert all(name in text_of(html) for name in (f"Mésange {MARKUP}", f"Süd {MARKUP}", "=1+1", "caf? <img"))
    assert str(marked_up.root.parent) not in html


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (None, "No recording has been analysed yet"),
        ({"status": "failed", "reason": "not audio"}, "1 of 1 file could not be read"),
        ({"reason": "silent: there is no signal at all"}, "Silent, with no signal at all: 1 of 1 file"),
        ({"heard": [(0, GREAT_TIT, 0.2)]}, "The highest was 0.20, for Great Tit"),
        ({"heard": [(0, CARDINAL, 0.9)]}, "All that was heard is unexpected"),
        ({}, "There may be no bird in the recordings"),
    ],
)
def test_an_empty_report_says_why(survey, report, file, reason):
    if file is not None:
        survey.add("a.wav", **file)
    assert reason in text_of(report(survey, "--clips", "0"))


def test_the_page_never_takes_the_place_of_another_kind_of_file(survey, cli):
    assert cli("report", survey.folder, "-o", survey.folder / "scores.sqlite").code == 2
    assert cli("report", survey.folder, "-o", survey.out).code == 0
    assert survey.written() == ["report.html"]
