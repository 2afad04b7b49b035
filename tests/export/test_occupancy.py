import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from birdid.store.scores import Settings, Site
from tests.evidence.conftest import ROBIN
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


def test_a_doubtful_detection_is_a_zero_and_never_missing(survey):
    for day in range(1, 5):
        survey.add(f"{day}.wav", [(0, CARDINAL, 0.9)], start=f"2024-05-0{day}T05:00", site="A")
    survey.judge(None, "right", "wrong", "unsure")
    survey.export("occupancy")
    assert [row[1:3] for row in statuses(survey)] == [
        ("0", "unverified"),
        ("1", "detected"),
        ("0", "not detected"),
        ("0", "unverified"),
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
    unsearched = ("NA", "not searched", "0.0")
    assert [row[1:] for row in statuses(survey)] == [
        unsearched,
        ("1", "detected", "12.0"),
        unsearched,
        unsearched,
    ]
    assert "Cardinalis cardinalis was not searched for" in outcome.err


def test_only_species_that_count_somewhere_are_listed(survey):
    heard = [(0, BLACKBIRD, 0.9), (3, CARDINAL, 0.9), (6, GREAT_TIT, 0.9)]
    survey.add("a.wav", heard, start="2024-05-01T05:00")
    survey.judge(None, None, "wrong")
    survey.export("occupancy")
    assert survey.rows("occupancy.csv", "common_name") == [("Eurasian Blackbird",)]


def test_a_bird_that_the_model_lacks_is_never_a_zero(survey):
    for day in (1, 2):
        survey.add(f"{day}.wav", [(0, BLACKBIRD, 0.9)], start=f"2024-05-0{day}T05:00", site="A")
    assert "the model does not know it" in survey.export("occupancy", "--species", "Tawny Owl").err
    assert [row[1:3] for row in statuses(survey)] == [("NA", "not searched")] * 2
    survey.judge(("other", ROBIN))
    assert "Only people listened for European Robin" in survey.export("occupancy").err
    assert [row[1] for row in statuses(survey)] == ["1", "NA", "0", "1"]


@pytest.mark.parametrize(("level", "history"), [("confirmed", "1000"), ("probable", "1100"), ("any", "1110")])
def test_levels_of_evidence(survey, level, history):
    survey.add("1.wav", [(3 * n, BLACKBIRD, 0.9) for n in range(63)], 200, "2024-05-01T05:00", site="A")
    survey.add("2.wav", [(0, BLACKBIRD, 0.95)], start="2024-05-02T05:00", site="A")
    survey.add("3.wav", [(0, BLACKBIRD, 0.15)], start="2024-05-03T05:00", site="A")
    survey.add("4.wav", start="2024-05-04T05:00", site="A")
    survey.judge(*["right"] * 63)
    survey.export("occupancy", "--evidence", level, "--min-confidence", "0.1")
    assert "".join(row[1] for row in statuses(survey)) == history


def test_a_night_is_not_cut_in_two(survey):
    for start in ("01T23", "02T03", "02T23", "03T03"):
        heard = [(0, BLACKBIRD, 0.9)] * (start == "03T03")
        survey.add(f"{start}.wav", heard, start=f"2024-05-{start}:00", site="A")
    survey.export("occupancy", "--occasion", "night")
    nights = [("2024-05-01", "0", "not detected", "24.0"), ("2024-05-02", "1", "detected", "24.0")]
    assert statuses(survey) == nights
    survey.export("occupancy", "--occasion", "night", "--from", "2024-05-02", "--to", "2024-05-02")
    assert statuses(survey) == nights[1:]


def test_weeks_count_from_the_first_date_and_on_past_new_year(survey):
    for date in ("2024-12-27", "2025-01-02", "2025-01-03", "2025-01-20"):
        survey.add(f"{date}.wav", [(0, BLACKBIRD, 0.9)], start=f"{date}T05:00", site="A")
    survey.export("occupancy", "--occasion", "7d")
    assert survey.rows("occupancy.csv", "date", "detections", "day_of_year") == [
        ("2024-12-27", "2", "362"),
        ("2025-01-03", "1", "369"),
        ("2025-01-10", "NA", "376"),
        ("2025-01-17", "1", "383"),
    ]
    survey.export("occupancy", "--occasion", "week", "--from", "2024-12-23")
    assert survey.rows("occupancy.csv", "date", "detections")[:2] == [
        ("2024-12-23", "1"),
        ("2024-12-30", "2"),
    ]


def test_a_window_around_sunrise_bounds_effort_and_detections(survey):
    # In Amsterdam, the sun rises at 05:18 on that day.
    heard = [(hour * 3600, BLACKBIRD, 0.9) for hour in (4, 4.5, 7, 7.5)]
    place = {"zone": "Europe/Amsterdam", "latitude": 52.37, "longitude": 4.9}
    survey.add("a.wav", heard, 86_400, "2024-06-21T00:00+02:00", site="A", **place)
    survey.add("b.wav", heard, 86_400, "2024-06-21T00:00+02:00", site="B")
    assert "Left out 1 file" in survey.export("occupancy", "--hours", "sunrise-1h..sunrise+2h").err
    assert survey.rows("occupancy.csv", "detections", "effort_s") == [("2", "10800.0"), ("NA", "0.0")]


def test_the_site_table_s_other_columns_pass_through(survey):
    covariates = {"habitat": "reed", "slope": "-0,5"}, {"slope": "12"}
    survey.describe(
        sites=tuple(Site(name, covariates=own) for name, own in zip("AB", covariates, strict=True))
    )
    for site in "AB":
        survey.add(f"{site}.wav", start="2024-05-01T05:00", site=site)
    survey.export("occupancy")
    assert survey.rows("occupancy.sites.csv", "habitat", "slope") == [("reed", "-0.5"), ("NA", "12")]
    assert survey.rows("occupancy.date.csv", "2024-05-01") == [("122",), ("122",)]


@pytest.fixture
def rscript():
    program = os.environ.get("BIRDID_TEST_RSCRIPT") or shutil.which("Rscript")
    if not program:
        pytest.skip("needs Rscript on the PATH or in BIRDID_TEST_RSCRIPT")
    if subprocess.run(
        [program, "-e", "quit(status = !nzchar(system.file(package = 'unmarked')))"]
    ).returncode:
        pytest.skip("needs the R package unmarked")
    return program


def test_the_r_code_of_the_docs_recovers_a_simulated_season(survey, rscript):
    random, sites, days = np.random.default_rng(1), 200, 6
    habitats = ["field", "wood"] * (sites // 2)
    occupied = random.random(sites) < np.tile([0.3, 0.8], sites // 2)
    names = ["NA", "Süd", *(f"{number:03}" for number in range(2, sites))]
    survey.describe(
        sites=tuple(Site(n, covariates={"habitat": h}) for n, h in zip(names, habitats, strict=True))
    )
    survey.store.database.run("PRAGMA synchronous = OFF")
    seen = np.zeros(sites, bool)
    for site, day in np.ndindex(sites, days):
        name, where = f"{site}/{day}.wav", {"start": f"2024-05-0{day + 1}T05:00", "site": names[site]}
        if random.random() < 0.1 or site == sites - 1:  # The recorder was dead.
            survey.add(name, status="failed", **where)
            continue
        hours = random.choice([0.5, 2.0])
        sings = occupied[site] and random.random() < 1 / (1 + np.exp(2 - hours))
        seen[site] |= sings
        heard = [(0, BLACKBIRD, 0.9)] if sings else []
        heard += [(3, GREAT_TIT, 0.9)] if site % 3 == 0 and random.random() < 0.5 else []
        survey.add(name, heard, float(hours * 3600), **where)
    survey.out = survey.root / "occupancy"
    survey.export("occupancy")

    page = (Path(__file__).parents[2] / "docs" / "export.md").read_text("utf-8")
    checks = """
        data <- spoccupancy_data(survey)
        stopifnot(dim(data$y) == c(2, 199, 6), nrow(data$occ.covs) == 199, !anyNA(data$occ.covs))
        gaps <- is.na(data$y[1, , ])
        stopifnot(gaps == is.na(data$y[2, , ]), gaps == is.na(data$det.covs$day))
        stopifnot(dim(spoccupancy_data(survey, "Parus major")$y) == c(199, 6))
        both <- occuMulti(c("~1", "~1"), c("~1", "~1", "0"), unmarked_frame(survey, searched_species(survey)))
        psi <- predict(fit, "state", data.frame(habitat = c("field", "wood")))$Predicted
        cat("\\n", psi, coef(fit, "det")[2], plogis(coef(both, "state")[1]))
    """
    (survey.root / "fit.R").write_text(re.findall(r"```r\n(.*?)```", page, re.DOTALL)[0] + checks, "utf-8")
    done = subprocess.run([rscript, "fit.R"], cwd=survey.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    field, wood, effect_of_effort, great_tit = map(float, done.stdout.splitlines()[-1].split())
    truth = occupied[::2].mean(), occupied[1::2].mean()
    assert (field, wood, great_tit) == pytest.approx((*truth, 1 / 3), abs=0.07)
    assert effect_of_effort == pytest.approx(1, abs=0.4)
    assert abs(field + wood - sum(truth)) < sum(truth) - 2 * seen.mean()  # Better than counting sites.
