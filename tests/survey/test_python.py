"""`birdid.open`, `birdid.predict` and `birdid.embed`, as a notebook uses them."""

import copy
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import birdid
from birdid.survey.results import Filter, open_results
from tests.tones import BLACKBIRD, GREAT_TIT, tone

SONGS = tone(BLACKBIRD, 9, end_s=6) + tone(GREAT_TIT, 9, start_s=6)


@pytest.fixture
def opened(season):
    for site in ("north", "south"):
        season.add(f"{site}/20240501_050000.wav", SONGS)
    sites = pd.DataFrame({"site": ["north", "south"], "lat": [52.1, 52.2], "lon": [4.5, 4.6]})
    with birdid.predict(season.audio, model=season.model, output=season.results, sites=sites):
        pass
    with birdid.open(season.results, reviewer="Ann") as survey:
        yield survey


def test_each_table_is_what_its_command_writes(opened, season):
    opened.label("north/20240501_050000.wav", 0, 3, "Eurasian Blackbird")
    written = {
        "species": opened.species_by_site(),
        "occupancy": opened.occupancy(),
        "labels": opened.labels(),
        "csv": opened.table(details=True),
    }
    for name, table in written.items():
        frame = pd.DataFrame(table)
        text = {column: "" for column, kind in table.columns.items() if kind is str}
        from_file = pd.read_csv(opened.export(name).path, dtype=dict.fromkeys(text, str)).fillna(text)
        assert len(frame)
        pd.testing.assert_frame_equal(frame, from_file, check_dtype=False)


def test_an_empty_table_has_its_columns_and_types_and_is_still_a_list(opened):
    opened.label("north/20240501_050000.wav", 0, 3, "eurbla")
    for call in (opened.table, opened.species_by_site, opened.labels):
        full, empty = call(), call(species="Northern Cardinal")
        assert pd.DataFrame(empty).dtypes.to_dict() == pd.DataFrame(full).dtypes.to_dict()
        assert (empty, json.dumps(empty, indent=1), list(empty), bool(empty)) == ([], "[]", [], False)
        for table in (full, empty):
            for copied in (pickle.loads(pickle.dumps(table)), copy.deepcopy(table)):
                assert pd.DataFrame(copied).equals(pd.DataFrame(table))


def test_released_programs_go_on(opened, season):
    with open_results(season.results, audio_folder=season.audio) as results:
        first = next(results.detections())
        assert (first.species, first.file, first.start_s) == (BLACKBIRD, results.files[0], 0)
        assert len(list(results.detections(Filter(species=[GREAT_TIT])))) == 2
        assert (results.species, results.audio_path(first.file)) == (results.card.species, first.file.path)
        rows = json.loads(json.dumps(results.table()))
        assert [list(row) for row in rows] == [list(row) for row in season.table("detections")]
        assert (results.file_table()[0]["elevation"], next(results.ranked(1)).rank) == (None, 1)


def test_verdicts_reach_the_tables_of_predict(opened, season):
    rows = pd.DataFrame(opened.table(site="north")).assign(verdict=["y", "n", "n"])
    assert (opened.add_labels(rows), opened.add_labels(rows)) == (3, 0)
    with birdid.predict(season.audio, model=season.model, output=season.results) as found:
        assert type(found) is type(opened)
        assert len(found.table()) == 4
    assert set(opened.labels()["reviewer"]) == {"Ann"}


def test_a_verdict_can_be_changed_back_and_a_mistake_is_named(opened):
    for verdict in ("right", "wrong", "right"):
        opened.label(opened.files[0], 0, 3, BLACKBIRD, verdict)
    assert [row["verdict"] for row in opened.labels()] == ["right"]
    for file, species, cause in [
        ("nowhere.wav", "eurbla", "nowhere"),
        (opened.files[0], "wren", "whole name"),
    ]:
        with pytest.raises(birdid.BirdidError, match=cause):
            opened.label(file, 0, 3, species)


def test_filters_take_what_pandas_gives(opened):
    day = pd.Timestamp("2024-05-01")
    assert len(opened.table(first_date=day, last_date=day.to_datetime64(), site=pd.Series(["north"]))) == 3
    assert (
        len(opened.table(species=np.array(["Great Tit"]), hours="4-6", min_confidence=np.float32(0.5))) == 2
    )
    with pytest.raises(birdid.BirdidError, match="there is no option `sites=`"):
        opened.table(sites="north")


def test_an_open_survey_sees_a_new_card(opened, season):
    assert len(opened.table()) == 6
    season.add("north/20240502_050000.wav")
    season.run()
    assert len(opened.table()) == 7


@pytest.mark.parametrize(
    "samples", [SONGS, (SONGS * 32767).astype(np.int16), np.stack([SONGS] * 2), np.stack([SONGS] * 2).T]
)
def test_samples_in_memory(season, samples):
    start = pd.Timestamp("2024-05-01 05:00")
    with birdid.predict(samples, sample_rate=16_000, model=season.model, date=start) as found:
        assert list(found.table()["common_name"]) == [BLACKBIRD.name] * 2 + [GREAT_TIT.name]
        assert found.table()[2]["start_time"] == "2024-05-01T05:00:06"
        path = found.files[0].path
    assert not path.exists()


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (SONGS, {}, "needs its rate"),
        (SONGS, {"sample_rate": 16}, "in Hz"),
        (np.zeros((2, 2, 2)), {"sample_rate": 16_000}, "shape"),
        (np.arange(9000), {"sample_rate": 16_000}, "int64"),
        (SONGS, {"sample_rate": 16_000, "output": "results"}, "recordings that stay"),
    ],
)
def test_arrays_that_are_no_audio_are_explained(samples, options, cause):
    with pytest.raises(birdid.BirdidError, match=cause):
        birdid.predict(samples, **options)


def test_stored_embeddings_are_those_of_embed(opened, season):
    season.put("north/broken.wav", b"RIFF")
    fresh, stored = birdid.embed(season.audio / "north", season.model), opened.embeddings(site="north")
    assert fresh.windows == stored.windows
    assert "broken.wav" in fresh.windows.notes[0]
    assert np.allclose(fresh.vectors, stored.vectors, atol=0.02 * fresh.vectors.max())
    assert birdid.embed((SONGS, 16_000), season.model).vectors.shape == stored.vectors.shape
    assert not opened.embeddings(hours="12-13").windows


def test_search_by_row_file_and_samples(opened):
    row = opened.table(species="Great Tit")[0]
    by_samples = opened.search(tone(GREAT_TIT), sample_rate=16_000, top=2)
    for hits in (opened.search(row, top=2), opened.search(row["file"], 6, 9, top=2), by_samples):
        assert sorted((hit["site"], hit["start_s"]) for hit in hits) == [("north", 6), ("south", 6)]


def test_learning_a_new_sound_and_forgetting_it(opened):
    opened.label(opened.files[0], 6, 9, "Tawny Owl")
    opened.label(opened.files[0], 0, 3, "Tawny Owl", "wrong")
    [effect] = opened.learn()
    assert (effect["common_name"], effect["new"], effect["applied"]) == ("Tawny Owl", True, True)
    assert list(opened.table(species="Tawny Owl")["site"]) == ["north", "south"]
    assert list(opened.occupancy(species="Tawny Owl")["detected"]) == [1, 1]
    opened.forget()
    assert list(opened.occupancy(species="Tawny Owl")["status"]) == ["detected", "not searched"]


def test_the_example_runs(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "notebook.py"
    done = subprocess.run([sys.executable, script, tmp_path / "results"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Cinereous Tinamou  confirmed" in done.stdout
    assert (tmp_path / "results" / "birds.zip").is_file()
