import pytest

from birdid.store.scores import Site
from tests.report.conftest import section

SILENT = {"reason": "silent: there is no signal at all"}
FAILED = {"status": "failed", "reason": "the file is empty (0 bytes)"}


def record(survey, folder, days, site="Wood", **details):
    for day in days:
        survey.add(f"{folder}/{site}{day}.wav", start=f"2026-05-{day:02}T05:00", site=site, **details)


@pytest.fixture
def health(survey, report):
    return lambda: section(report(survey), "health")


def test_gaps_and_silent_and_failed_files_are_named(survey, health):
    record(survey, "A", [1, 4, 5], site="A")
    record(survey, "A", [2], site="A", **FAILED)
    record(survey, "A", [3], site="A", **SILENT)
    record(survey, "C", [1, 2, 4, 5], site="C")
    record(survey, "C", [3], site="C", status="partial", reason="cut off", seconds=4)
    text = health()
    assert (
        "A gaps 36 s in 5 files Sound on 3 of 5 days. Not recorded: 2 May to 3 May 2026. 1 failed 1 silent"
    ) in text
    assert "Sound on 5 of 5 days, 1 of them with under half the usual. 1 damaged" in text
    assert "A/A2.wav failed the file is empty (0 bytes)" in text


def test_it_opens_with_an_empty_card_and_a_recorder_that_stopped_early(survey, health):
    survey.describe(sites=(Site("Marsh"), Site("Wood"), Site("Yard")))
    record(survey, "wood", range(1, 6))
    record(survey, "yard", range(1, 5), site="Yard")
    text = health()
    assert text.startswith("Recorder health 2 of 3 recorders need a look: 1 with no files, 1 stopped early.")
    assert "Marsh no files" in text
    assert (
        "Yard stopped early 48 s in 4 files Sound on 4 of 5 days. Its last sound was on 4 May 2026." in text
    )


@pytest.mark.parametrize(
    ("north", "south", "name"),
    [
        ({"folder": "north"}, {"folder": "south"}, "south"),
        ({"folder": "a", "recorder": "SM1"}, {"folder": "b", "recorder": "SM2"}, "SM2"),
        ({"folder": "a", "recorder": "SM"}, {"folder": "b", "recorder": "SM"}, "b/SM"),
    ],
)
@pytest.mark.parametrize(
    ("fault", "state"), [({}, "stopped early"), (SILENT, "no sound"), (FAILED, "no sound")]
)
def test_one_dead_recorder_of_two_at_a_site_shows(survey, health, north, south, name, fault, state):
    record(survey, days=range(1, 6), **north)
    record(survey, days=[1, 2], **south, **fault)
    text = health()
    assert "1 of 2 recorders needs a look" in text
    assert f"Wood, {name} {state}" in text


def test_a_lone_recorder_whose_later_files_are_silent_stopped_early(survey, health):
    record(survey, "a", [1, 2])
    record(survey, "a", [3, 4], **SILENT)
    assert "Wood stopped early" in health()


def test_changed_cards_moved_recorders_and_a_shared_schedule_are_no_fault(survey, health):
    record(survey, "card1", [1, 3], recorder="SM1")
    record(survey, "card2", [5, 7], recorder="SM2")
    record(survey, "card3", [9, 11, 13, 15], site="Yard", recorder="SM2")
    text = health()
    assert text.startswith("Recorder health No file failed, and no recorder fell silent before the others.")
    assert "Wood working" in text
