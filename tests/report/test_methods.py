import msgspec
import numpy as np
import pytest

from birdid.evidence.rule import open_evidence
from birdid.models.card import PlaceMember
from birdid.training.transfer.learn import forget, learn
from tests.report.conftest import section
from tests.tones import BLACKBIRD, GREAT_TIT, tone


@pytest.fixture
def methods(survey, report):
    return lambda *options: section(report(survey, "--clips", "0", *options), "methods")


def test_files_clock_model_and_range(survey, methods):
    credit = "Made, A. (2026). A model of tones."
    survey.card = msgspec.structs.replace(survey.card, credits=(credit,), place=(PlaceMember(graph=""),))
    survey.describe(thorough=True, range_threshold=0.05)
    place = {"latitude": 52, "longitude": 5, "zone": "Europe/Amsterdam", "zone_source": "position"}
    survey.add("a.wav", start="2026-05-01T05:00+02:00", **place)
    survey.add("b.wav", start="2026-05-09T05:00+02:00", status="failed", reason="not audio", **place)
    text = methods()
    for words in (
        "12 s of sound in 1 recording from 1 site (1 May 2026), sampled at 16 kHz.",
        "We left out 1 unreadable file.",
        "Europe/Amsterdam (looked up from the position)",
        credit,
        "Scoring was thorough",
        "In the 1 recording with a known position",
        "under 0.05 for that place and date (under 0.001 for a score of 0.7 or more)",
        "No detection was checked by a person",
    ):
        assert words in text


def test_a_copy_is_counted_once(season, cli):
    original = season.add("a.wav", tone(BLACKBIRD, 6))
    season.put("copy.wav", original.read_bytes())
    season.run()
    assert cli("report", season.results, "--clips", "0").code == 0
    text = section((season.results / "report.html").read_text("utf-8"), "methods")
    assert "6 s of sound in 1 recording" in text
    assert "We left out 1 duplicate." in text


def test_reviewers_and_their_agreement(survey, methods):
    survey.add("a.wav", [(at, BLACKBIRD, 0.9) for at in (0, 3, 6, 9)])
    for reviewer, verdicts in {"A": "right right wrong wrong", "B": "right right wrong right"}.items():
        with open_evidence(survey.folder, reviewer=reviewer) as evidence:
            for at, verdict in zip((0, 3, 6, 9), verdicts.split(), strict=True):
                evidence.label("a.wav", at, at + 3, BLACKBIRD, verdict, picked="confirm")
    text = methods()
    assert "We checked 4 clips: 2 right, 1 wrong and 1 unsure. Of these, 4 were picked to confirm" in text
    assert "checked by A (4 verdicts) and B (4 verdicts)" in text
    assert "A and B on 3 of 4 (Cohen's kappa 0.50)" in text


def test_what_was_learned_is_told_until_it_is_undone(season, cli):
    for number in range(8):
        season.add(f"{number}.wav", tone(GREAT_TIT if number % 2 else BLACKBIRD, 6, level=0.1 + number / 50))
    season.run()

    def text():
        assert cli("report", season.results, "--clips", "0").code == 0
        return section((season.results / "report.html").read_text("utf-8"), "methods")

    with open_evidence(season.results) as evidence:
        frog = msgspec.structs.replace(
            GREAT_TIT, scientific_name="Hyla arborea", common_name="Tree Frog", code=""
        )
        for file, verdict in zip(
            evidence.results.files, np.tile(["wrong", "right"], 4).tolist(), strict=True
        ):
            evidence.label(file.recording_id, 0, 3, frog, verdict)
        learn(evidence)
        assert "From 8 labels of this survey" in text()
        assert "They added Tree Frog (4 right, 4 wrong)" in text()
        forget(evidence)
    assert "heads" not in text()
