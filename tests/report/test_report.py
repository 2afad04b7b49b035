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

from birdid.evidence.rule import open_evidence
from birdid.models import catalog
from birdid.report import page
from birdid.report.effort import MOST_COLUMNS, Calendar, Effort, per_hour
from birdid.report.findings import Findings
from birdid.sites.sun import sun_times
from birdid.store.records import Filter
from birdid.store.scores import Site
from birdid.taxonomy.names import with_call_type
from birdid.taxonomy.species import HUMAN_SPEECH, Species
from tests.report.conftest import MARKUP, section, text_of
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, HERTZ, tone, tone_model

SONG = tone(BLACKBIRD, 9)
THREE = [(0, BLACKBIRD, 0.7), (3, BLACKBIRD, 0.9), (6, BLACKBIRD, 0.8)]


def embedded(html, kind):
    return [io.BytesIO(base64.b64decode(data)) for data in re.findall(f'"data:{kind};base64,([^"]*)', html)]


def clip_starts(html):
    return [float(start) for start in re.findall(r"\.wav at ([\d.]+)&nbsp;s", html)]


def read(survey):
    with open_evidence(survey.folder) as evidence:
        effort = Effort(evidence)
        return effort, Findings(evidence, Filter(), effort)


def test_species_with_counts_sites_and_dates_and_the_unexpected_apart(survey, report):
    survey.add("a/1.wav", [*THREE, (6, CARDINAL, 0.95), (6, GREAT_TIT, 0.2)], start="2026-05-01T05:00")
    survey.add("b/1.wav", [(21, BLACKBIRD, 0.5)], seconds=60, start="2026-05-03T23:59:50")
    html = report(survey, "--clips", "0")
    assert "species confirmed 0 species unchecked 1 sites 2 of sound 72 s detections 4" in text_of(html)
    assert "Eurasian Blackbird Turdus merula unchecked 4 2 1 May 4 May 0.90 0.25" in section(html, "species")
    assert "Cardinal" not in section(html, "species") + section(html, "sites")
    assert "Cardinalis cardinalis unchecked 1 a 1 May 1 May 0.95" in section(html, "unexpected")
    assert "Great Tit" not in html
    assert "Parus major unchecked 1 1" in text_of(report(survey, "--clips", "0", "--min-confidence", "0.1"))


def test_it_leads_with_each_sites_statuses_and_all_that_people_heard(survey, report):
    frog = Species("Hyla arborea", "Tree Frog")
    survey.describe(sites=(Site("Empty"), Site("Wood")))
    survey.add("wood.wav", THREE, samples=SONG, site="Wood")
    survey.add("yard.wav", THREE[:1], samples=SONG, site="Yard")
    survey.judge("right", None, None, ("other", GREAT_TIT))
    with open_evidence(survey.folder) as evidence:
        evidence.label("wood.wav", 1, 1.2, frog)
    html = report(survey, "--min-confidence", "0.85")
    assert re.findall('<section id="([a-z]+)"', html)[0] == "sites"
    empty, wood, yard = (text_of(part) for part in re.findall("<details.*?</details>", html, re.DOTALL))
    assert "Empty not recorded" in empty
    assert "Turdus merula confirmed 2 1 right Tree Frog Hyla arborea confirmed 1 1 right" in wood
    assert "Parus major confirmed 1 1 right Eurasian Blackbird Turdus merula rejected 0 1 wrong" in yard
    assert "species confirmed 3 sites 2" in text_of(html)
    assert "confirmed missed by the model Wood wood.wav at 1.0 s" in section(html, "accounts")


def test_a_species_that_is_always_wrong_is_in_no_total(survey, report):
    survey.add(
        "a.wav", [(at * 15, BLACKBIRD, 0.9) for at in range(15)], seconds=300, start="2026-05-01T05:00"
    )
    survey.judge(*["wrong"] * 10)
    html = report(survey)
    assert "species confirmed 0 site 1 of sound 5 min detections 0" in text_of(html)
    assert "Turdus merula rejected 0 0 0.25 10 wrong" in section(html, "species")
    assert "<svg" not in html


def test_precision_follows_the_verdicts_and_is_not_shown_for_another_threshold(survey, report, cli):
    scores = np.linspace(0.3, 0.99, 80)
    survey.add("a.wav", [(at * 15, BLACKBIRD, score) for at, score in enumerate(scores)], seconds=1200)
    survey.judge(*["right", None] * 40)
    assert cli("calibrate", survey.folder).code == 0

    def precision(*options):
        return re.findall(r"precision (\d+)\S+ from", report(survey, "--clips", "0", *options))

    assert int(precision()[0]) > 85
    assert precision("--min-confidence", "0.9") == []
    survey.judge(*["right", "wrong"] * 40)
    assert int(precision()[0]) < 60


def test_unexpected_rows_do_not_borrow_the_verdicts_of_their_species(survey, report):
    survey.add("a.wav", [(0, CARDINAL, 0.9), (6, CARDINAL, 0.8)])
    survey.judge("right")
    html = report(survey, "--clips", "0")
    assert section(html, "species").endswith("confirmed 1 1 0.90 0.25 1 right")
    assert section(html, "unexpected").endswith("cardinalis unchecked 1 audio 0.80 0.25")


def test_a_call_type_is_no_further_species(survey_of, monkeypatch, report):
    alarm = with_call_type(BLACKBIRD, "alarm")
    monkeypatch.setitem(HERTZ, alarm, 2500)
    survey = survey_of(BLACKBIRD, alarm)
    survey.add("a.wav", [*THREE, (3, alarm, 0.8)])
    text = text_of(report(survey, "--clips", "0"))
    assert "species unchecked 1 site 1 of sound 12 s detections 3" in text
    assert "Turdus merula (alarm) unchecked 1" in text


def test_hours_follow_the_site_through_a_change_of_the_clocks(survey):
    heard = [(0, BLACKBIRD, 0.9), (1800, BLACKBIRD, 0.9), (5400, BLACKBIRD, 0.9)]
    survey.add("a.wav", heard, seconds=7200, start="2026-03-29T01:30+01:00", zone="Europe/Amsterdam")
    effort, findings = read(survey)
    assert findings.expected[0].by_hour[:6].tolist() == [0, 1, 0, 1, 1, 0]
    assert effort.seconds[:6, 0].tolist() == [0, 1800, 0, 3600, 1800, 0]


def test_a_time_without_a_date_counts_by_hour_only(survey, report):
    survey.add("a.wav", [(120, BLACKBIRD, 0.9)], seconds=300, time=datetime.time(23, 59))
    survey.add("b.wav", THREE)
    [found] = read(survey)[1].expected
    assert (found.detections, found.first, found.by_hour[:24].sum(), found.by_hour[0]) == (4, None, 1, 1)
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
    assert all(0 <= tick.percent <= 100 for tick in calendar.axis(6).ticks)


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
    rises = [hour for _, hour in sun_times((file.context, 1) for file in read(survey)[0].files).rises]
    assert rises == pytest.approx([sunrise] if sunrise else [], abs=0.05)
    assert (">sunrise</text>" in report(survey, "--clips", "0")) == bool(sunrise)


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


def test_confirmed_clips_come_first(survey, report):
    survey.add("a.wav", THREE, samples=SONG)
    survey.add("b.wav", [(1, BLACKBIRD, 0.95)], samples=SONG)
    survey.judge("right", None, "right")
    assert clip_starts(report(survey)) == [6, 0, 1]


def test_rejected_detections_are_left_out_and_unsure_ones_not_played(survey, report):
    survey.add("a.wav", THREE, samples=SONG)
    survey.judge("unsure", "wrong", "right")
    html = report(survey)
    assert (clip_starts(html), "Turdus merula confirmed 2 1 0.80" in text_of(html)) == ([6], True)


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
        catalog, "SPEECH_MODEL", str(tone_model(tmp_path / "b.onnx", species=(BLACKBIRD, *voices)))
    )
    survey = survey_of(BLACKBIRD)
    survey.add("a.wav", THREE, samples=SONG + tone(HUMAN_SPEECH, 9, start_s=4, end_s=5))
    assert clip_starts(report(survey, code=code)) == starts


def test_missing_audio_costs_only_its_clips(survey, report):
    survey.add("a.wav", THREE, samples=SONG).unlink()
    survey.add("b.wav", [(1, BLACKBIRD, 0.5)], samples=SONG)
    html = report(survey, code=1)
    assert (clip_starts(html), "Turdus merula unchecked 4" in text_of(html)) == ([1], True)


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
    "position",
    [
        "52.12345_4.56789",
        "[52.12345 4.56789]",
        "52.12345N 4.56789E",
        "lat52.12345_lon4.56789",
        "52.12345x4.56789",
    ],
)
def test_no_exact_position_unless_asked(survey, report, position):
    place = {"latitude": 52.12345, "longitude": 4.56789}
    note = "positions disagree: 52.3456, 4.67891 (GUANO) was not used"
    for day in "12":
        name, start = f"nest {position}/{day}_{position}.wav", f"2026-05-0{day}T05:00"
        survey.add(name, THREE, samples=SONG, start=start, notes=(note,), **place)
    html = report(survey, "--figures", survey.out)
    shared = re.sub(r'"data:[^"]*', "", html) + " ".join(survey.written())
    shared += "".join(path.read_text("utf-8") for path in survey.out.glob("[!.]*"))
    assert not re.search("12345|56789|3456|67891", shared)
    text = text_of(report(survey, "--exact-positions"))
    assert all(part in text for part in ("52.12345, 4.56789", f"1_{position}.wav", note))


@pytest.mark.parametrize("position", ["52.12N 4.56E", "52°12'34''N 4°56'07''E"])
def test_a_position_in_minutes_or_with_few_decimals_is_hidden_too(survey, report, position):
    survey.add(f"nest {position}.wav", status="failed", reason="not audio")
    assert "nest xN xE.wav failed" in section(report(survey), "health")


def test_sunrise_tells_only_the_nearest_degree(survey, report):
    pages = set()
    for latitude, longitude in ((51.6, 4.6), (52.4, 5.4)):
        made = type(survey)(survey.root / str(latitude), None)
        for day in "123":
            place = {"latitude": latitude, "longitude": longitude, "zone": "Europe/Amsterdam"}
            made.add(f"{day}.wav", THREE, seconds=7200, start=f"2026-06-0{day}T04:00+02:00", **place)
        made.store.close()
        pages.add(tuple(re.findall("<svg.*?</svg>", report(made, "--clips", "0"))))
    assert len(pages) == 1


def test_files_on_two_disks_show_no_full_path(survey, report):
    for path in ("/media/anna/card/wood/a.wav", "/home/anna/birds/yard/a.wav"):
        survey.add(path, THREE, status="partial", reason=f"{survey.root / path} is cut off")
    html = report(survey, "--clips", "0")
    assert "anna" not in html
    assert "wood/a.wav damaged wood/a.wav is cut off" in text_of(html)


def test_long_lists_keep_every_site_and_lose_their_least_supported_rows(survey, report, monkeypatch):
    monkeypatch.setattr(page, "MOST_LIST_ROWS", 2)
    for site in "AB":
        survey.add(f"{site}.wav", [(0, BLACKBIRD, 0.9), (3, GREAT_TIT, 0.5)], site=site)
    survey.judge(None, "right")
    text = section(report(survey, "--clips", "0"), "sites")
    assert "Parus major confirmed 1 1 right These are the first 1 of 2" in text
    assert "Turdus merula unchecked 1 These are the first 1 of 2" in text


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (None, "No recording has been analysed yet"),
        ({"status": "failed", "reason": "not audio"}, "1 of 1 file could not be read"),
        ({"reason": "silent: there is no signal at all"}, "Silent, with no signal at all: 1 of 1 file"),
        ({"heard": [(0, GREAT_TIT, 0.2)]}, "The highest was 0.20, for Great Tit"),
        ({"heard": [(0, CARDINAL, 0.9)]}, "All that was detected is unexpected"),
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
