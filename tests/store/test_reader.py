"""Queries, embeddings and learned scores."""

import datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from birdid.inference.embeddings import quantise
from birdid.store import species_index
from birdid.store.learned import Heads, Layer, Readout
from birdid.store.queries import sorted_rows
from birdid.store.reader import open_results
from birdid.store.records import Filter
from birdid.store.rescoring import set_heads
from birdid.survey.backfill import fill_embeddings
from birdid.taxonomy.species import Species
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone

BIRDS = [BLACKBIRD, GREAT_TIT, CARDINAL]
FROG = Species("Rana temporaria", "Common Frog")
HOURS = st.builds(datetime.time, st.integers(0, 23))
DAYS = st.none() | st.dates(datetime.date(2024, 3, 29), datetime.date(2024, 4, 2))
FILTERS = st.builds(
    Filter,
    species=st.none() | st.lists(st.sampled_from(BIRDS)),
    sites=st.none() | st.sets(st.sampled_from("ABC")),
    first_date=DAYS,
    last_date=DAYS,
    min_confidence=st.sampled_from([None, 0.01, 0.095, 0.5]),
    unexpected=st.none() | st.booleans(),
    times=st.none() | st.tuples(HOURS, HOURS).filter(lambda times: times[0] != times[1]),
)


@pytest.fixture
def nights(survey, monkeypatch):
    """Across midnight and a change of the clocks. The species index lacks the last files."""
    monkeypatch.setattr(species_index, "_CHUNK_SCORES", 50)
    monkeypatch.setattr(species_index, "_ROW_SCORES", 4)
    random, scores = np.random.default_rng(0), []
    for number in range(9):
        site, start = "ABC"[number % 3], f"2024-03-{29 + number // 5}T22:30+01:00" if number else None
        heard = [(900 * step, BIRDS[step % 3], round(random.uniform(0.1, 1) ** 2, 4)) for step in range(30)]
        survey.add(f"{9 - number}.wav", heard, 8 * 3600, start, site=site, zone="Europe/Paris")
        scores += [(f"{9 - number}.wav", *score) for score in heard]
        if number == 6:
            species_index.update_index(survey.store)
    with open_results(survey.folder) as results:
        yield results, sorted(scores, key=lambda score: score[:2])


def passes(only, file, start_s, species, confidence):
    moment = file.context.time_at(start_s)
    if only.times or only.first_date or only.last_date:
        if not moment or not (only.first_date or moment.date()) <= moment.date() <= (
            only.last_date or moment.date()
        ):
            return False
        if (
            only.times
            and (moment.hour - only.times[0].hour) % 24 >= (only.times[1].hour - only.times[0].hour) % 24
        ):
            return False
    return (
        (only.species is None or species in only.species)
        and (only.sites is None or file.site in only.sites)
        and confidence >= (only.min_confidence or 0.25)
        and only.unexpected in (None, species == CARDINAL)
    )


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(FILTERS)
def test_a_query_gives_the_rows_that_pass_its_filter(nights, only):
    results, scores = nights

    def named(files, rows):
        values = rows[["file", "start_s", "species", "confidence"]].tolist()
        return [
            (files[file].name, start_s, BIRDS[species], level) for file, start_s, species, level in values
        ]

    expected = [score for score in scores if passes(only, results.file_by_id[score[0]], *score[1:])]
    assert [row for batch in results.batches(only) for row in named(*batch)] == expected
    assert named(results.files, sorted_rows(results.scan(only))) == expected


def test_one_species_is_read_without_the_files_scores(season):
    season.add("a.wav", tone(BLACKBIRD) + tone(GREAT_TIT))
    season.run()
    season.add("a.wav", tone(GREAT_TIT, 6))
    season.run()
    with open_results(season.results) as results:
        results.store.database.run("DELETE FROM scores")
        assert [len(results.scan(Filter([one]))) for one in (BLACKBIRD, GREAT_TIT)] == [0, 2]


def test_embeddings_come_back_for_any_choice_of_files(survey):
    random = np.random.default_rng(0)
    vectors = {name: random.normal(size=(count, 7)) for name, count in (("c", 3), ("a", 5000), ("b", 1))}
    for name, values in vectors.items():
        survey.add(name, embeddings=values)
        survey.add(f"{name} without")
    with open_results(survey.folder) as results:
        for files in (results.files, results.files[::-2], results.files[4:], results.files[::-1]):
            blocks = list(results.embeddings(files))
            names = [file.name for file in files if file.name in vectors]
            assert [files[place].name for block in blocks for place in block.file] == [
                name for name in names for _ in vectors[name]
            ]
            expected = [quantise(vectors[name].astype(np.float32)).codes.tobytes() for name in names]
            assert b"".join(block.vectors.codes.tobytes() for block in blocks) == b"".join(expected)


@pytest.mark.parametrize("lost", ["never kept", "deleted"])
def test_embeddings_can_be_done_without_and_filled_in(season, analysed, lost):
    def stored():
        with open_results(season.results) as results:
            return [block.vectors.codes.tobytes() for block in results.embeddings()]

    season.add("a.wav", tone(BLACKBIRD, 7))
    season.unbroken_tables()
    season.run(*["--no-embeddings"] * (lost == "never kept"))
    if lost == "deleted":
        (season.results / "embeddings.bin").unlink()
    season.run()
    assert (stored(), len(analysed), (season.results / "embeddings.bin").exists()) == ([], 2, False)
    with open_results(season.results) as results:
        assert fill_embeddings(results) == []
    filled, season.results = stored(), season.root / "unbroken"
    assert filled == stored() != []


def heads(width):
    """They silence the blackbird, and call its tone a frog."""
    weights = np.zeros((width, 2), np.float32)
    weights[1000 // 50] = -40, 40
    layer = Layer(weights, np.float32([-40, -40]), np.float32([40, 40]), np.zeros(2, np.float32))
    readout = Readout(np.zeros((width, 2), np.float32), np.float32([-8, -8]), 0.01)
    centre = np.zeros(width, np.float32)
    return Heads(
        species=(BLACKBIRD, FROG),
        sources=(0, -1),
        centre=centre,
        layer=layer,
        readout=readout,
        threshold_logit=-1,
    )


def test_learned_scores_replace_the_models_reach_later_cards_and_can_be_taken_back(season):
    place = ("--lat", 52, "--lon", 4)
    season.add("a.wav", tone(BLACKBIRD, 6, end_s=3) + tone(GREAT_TIT, 6, start_s=3))
    season.run(*place)
    with open_results(season.results) as results, open_results(season.results) as stale:
        own = results.scores(results.files[0], own=True)
        set_heads(results, heads(results.store.state().embedding_width))
        assert [results.species[index] for index in sorted_rows(results.scan())["species"]] == [
            FROG,
            GREAT_TIT,
        ]
        assert (results.scores(results.files[0], own=True) == own).all()
        assert stale.scan()["species"].tolist() == stale.scores(stale.files[0])["species"].tolist() == [1]
    season.add("b.wav")
    season.run(*place)
    assert season.table("detections", "common_name") == ["Common Frog", "Great Tit", "Common Frog"]
    with open_results(season.results) as results:
        set_heads(results, None)
    season.run(*place)
    assert season.tables() == season.unbroken_tables(*place)
