from birdid.store.scores import Settings
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT


def statuses(survey):
    return survey.rows("occupancy.csv", "date", "detected", "status", "effort_s")


def test_a_dead_recorder_is_not_a_zero(survey):
    for site in "ABC":
        for day in range(1, 6):
            if (site, day) != ("B", 3):
                heard = [(0, BLACKBIRD, 0.9), (3, BLACKBIRD, 0.5)] if day == 2 else []
                survey.add(f"{site}/{day}.wav", heard, start=f"2024-05-0{day}T05:00", site=site)
    survey.export("occupancy")
    table = survey.rows("occupancy.csv", "status", "detections", "max_confidence")
    assert len(table) == 15
    assert table[5:8] == [("not detected", "0", "NA"), ("detected", "2", "0.9"), ("not recorded", "NA", "NA")]
    days = [f"2024-05-0{day}" for day in range(1, 6)]
    assert survey.rows("occupancy.wide.csv", "site", *days)[1] == ("B", "0", "1", "NA", "0", "0")
    assert survey.rows("occupancy.effort.csv", *days)[1] == ("12.0", "12.0", "0.0", "12.0", "12.0")


def test_an_unchecked_unexpected_detection_is_neither(survey):
    for day in range(1, 5):
        survey.add(f"{day}.wav", [(0, CARDINAL, 0.9)], start=f"2024-05-0{day}T05:00", site="A")
    survey.judge(None, "right", "wrong", "unsure")
    survey.export("occupancy")
    assert [row[1:3] for row in statuses(survey)] == [
        ("NA", "unverified"),
        ("1", "detected"),
        ("0", "not detected"),
        ("NA", "unverified"),
    ]


def test_effort_is_split_at_local_midnight_when_the_clocks_change(survey):
    heard = [(24 * 3600, BLACKBIRD, 0.9)]
    survey.add("a.wav", heard, 25 * 3600, "2024-03-30T23:00+01:00", site="A", zone="Europe/Amsterdam")
    survey.export("occupancy")
    assert statuses(survey) == [
        ("2024-03-30", "0", "not detected", "3600.0"),
        ("2024-03-31", "0", "not detected", f"{23 * 3600}.0"),
        ("2024-04-01", "1", "detected", "3600.0"),
    ]
    survey.export("occupancy", "--from", "2024-03-31", "--to", "2024-03-31", "--species", "eurbla")
    assert statuses(survey) == [("2024-03-31", "0", "not detected", f"{23 * 3600}.0")]


def test_silent_failed_and_undated_files_are_no_effort_and_winter_has_no_rows(survey):
    survey.add("1.wav", start="2024-05-01T05:00", reason="silent")
    survey.add("2.wav", start="2024-05-02T05:00", status="failed")
    survey.add("3.wav", start="2025-05-01T05:00")
    survey.add("4.wav", [(0, BLACKBIRD, 0.9)])
    assert "1 file(s) without a date" in survey.export("occupancy", "--species", "eurbla").err
    assert [row[2] for row in statuses(survey)] == ["not recorded", "not recorded", "not detected"]


def test_folders_stand_for_missing_sites(survey):
    survey.add("s10/a.wav", [(0, BLACKBIRD, 0.9)], start="2024-05-01T05:00")
    survey.add("s2/a.wav", start="2024-05-01T05:00")
    survey.export("occupancy")
    assert survey.rows("occupancy.csv", "site", "detected") == [("s2", "0"), ("s10", "1")]


def test_without_dates_there_is_no_table(survey):
    survey.add("a.wav")
    outcome = survey.run("occupancy")
    assert (outcome.code, survey.written()) == (1, [])
    assert "--date" in outcome.err


def test_a_species_that_a_list_leaves_out_is_not_a_zero(survey):
    lists = {"species_list": (0, 1), "site_lists": {"blackbird.txt": (0,)}}
    survey.store.describe(survey.card, Settings(model_checksum="0" * 64, **lists))
    survey.add("a.wav", [(0, GREAT_TIT, 0.9)], start="2024-05-01T05:00", site="A")
    survey.add(
        "b.wav", [(0, GREAT_TIT, 0.9)], start="2024-05-01T05:00", site="B", species_list="blackbird.txt"
    )
    outcome = survey.export("occupancy", "--species", "Great Tit", "--species", "norcar")
    assert [row[1:] for row in statuses(survey)] == [("1", "detected", "12.0"), ("NA", "not searched", "0.0")]
    assert "Cardinalis cardinalis was not searched for" in outcome.err
