import csv
import io
import shutil

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from birdid.evidence.features import FeatureSpace
from birdid.evidence.rule import open_evidence
from birdid.evidence.search import Example, search
from birdid.evidence.survey_windows import SurveyWindows
from birdid.inference.embeddings import quantise
from birdid.store.learned import project
from birdid.store.reader import open_results
from tests.tones import BLACKBIRD, HERTZ, tones_in_turn

FROG_HZ, CRICKET_HZ = 5000, 7000


def hits(outcome):
    assert outcome.code == 0, outcome.err
    rows = list(csv.DictReader(io.StringIO(outcome.out)))
    similarities = [float(row["similarity"]) for row in rows]
    assert similarities == sorted(similarities, reverse=True)
    return [(row["file"].replace("\\", "/").rpartition("audio/")[2], float(row["start_s"])) for row in rows]


@pytest.fixture
def pond(season):
    season.add("a/20260501_220000.wav", tones_in_turn([0, FROG_HZ, 0, CRICKET_HZ, 0], seed=1))
    season.add("a/20260502_050000.wav", tones_in_turn([HERTZ[BLACKBIRD], 0, 0, FROG_HZ, 0], seed=2))
    season.add("b/20260503_230000.wav", tones_in_turn([FROG_HZ, 0, 0, 0, HERTZ[BLACKBIRD]], seed=3))
    soundfile.write(season.root / "call.wav", tones_in_turn([FROG_HZ], seed=9)[:16_000], 16_000)
    return season


@pytest.fixture
def find(pond, cli):
    pond.run()
    return lambda *options: cli("search", pond.results, *options)


FROGS = {("a/20260501_220000.wav", 3), ("a/20260502_050000.wav", 9), ("b/20260503_230000.wav", 0)}


def test_a_short_call_is_found_without_the_seasons_audio(pond, find):
    shutil.rmtree(pond.audio)
    outcome = find("--like", pond.root / "call.wav", "--top", 3)
    assert outcome.out.startswith("file,start_s,end_s,similarity")
    assert set(hits(outcome)) == FROGS


def test_a_span_of_a_recording_needs_neither_its_audio_nor_the_model(pond, find, monkeypatch):
    shutil.rmtree(pond.audio)
    monkeypatch.setattr("birdid.store.reader.stored_model", None)
    assert set(hits(find("--like", "20260501_220000.wav", "--start", 3.5, "--end", 5, "--top", 3))) == FROGS


def test_several_examples_and_detections(pond, find):
    first = pond.audio / "a" / "20260501_220000.wav"
    found = hits(find("--like", first, "--start", 3, "--like", first, "--start", "0:09", "--top", 4))
    assert set(found) == FROGS | {("a/20260501_220000.wav", 9)}
    assert {start for _, start in hits(find("--species", "Eurasian Blackbird", "--top", 2))} == {0, 12}


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (("--site", "b"), {"b/20260503_230000.wav"}),
        (("--from", "2026-05-02", "--to", "2026-05-02"), {"a/20260502_050000.wav"}),
        (("--hours", "21-4"), {"a/20260501_220000.wav", "b/20260503_230000.wav"}),
        (("--hours", "12:00-13:00"), set()),
    ],
)
def test_filters(pond, find, options, names):
    assert {name for name, _ in hits(find("--like", pond.root / "call.wav", *options))} == names


def test_one_bout_does_not_fill_the_top(survey):
    rng = np.random.default_rng(0)
    call = rng.random(160) * 3
    survey.add("chorus.wav", embeddings=call + rng.random((100, 160)) * 0.5)
    for number in range(5):
        embeddings = rng.random((200, 160)) ** 4
        embeddings[7] = call + rng.random(160)
        survey.add(f"{number}.wav", embeddings=embeddings)
    with open_results(survey.folder) as results:
        found = search(results, [Example("chorus.wav", 0, 3)], top=20)
    assert {hit.file.name for hit in found if hit.start_s == 21} >= {f"{number}.wav" for number in range(5)}
    assert np.diff(sorted(hit.start_s for hit in found if hit.file.name == "chorus.wav")).min() > 3


def test_hits_become_a_queue_and_then_labels(pond, find, cli):
    queue = pond.root / "hits" / "queue.csv"
    assert (
        find("--like", pond.root / "call.wav", "--top", 3, "--as", "Hyla arborea", "-o", queue.parent).code
        == 0
    )
    queue.write_text(queue.read_text("utf-8").replace("Hyla arborea,,", "Hyla arborea,y,"), "utf-8")
    assert cli("import", pond.results, queue).code == 0
    with open_evidence(pond.results) as evidence:
        assert [label.heard.scientific_name for label in evidence.labels()] == ["Hyla arborea"] * 3


def test_missing_embeddings_are_made_or_explained(pond, cli):
    pond.run("--no-embeddings")
    command = "search", pond.results, "--like", pond.root / "call.wav", "--top", 3
    pond.audio.rename(pond.root.parent / "unplugged")
    outcome = cli(*command)
    assert outcome.code == 1
    assert "holds no embeddings" in outcome.err
    (pond.root.parent / "unplugged").rename(pond.audio)
    assert set(hits(cli(*command))) == FROGS


def test_mistakes_are_explained(pond, find):
    call, silence = pond.root / "call.wav", pond.root / "silence.wav"
    soundfile.write(silence, np.zeros(48_000), 16_000)
    for options, code, words in [
        ((), 2, "--like call.wav"),
        (("--like", silence), 1, "silence.wav: the example is silent"),
        (("--like", "nothing.wav"), 2, "no such file"),
        (("--like", call, "--start", 50), 2, "ends before 50 s"),
        (("--like", call, "--start", 0.8, "--end", 0.2), 2, "cannot run from"),
        (("--like", call, "--like", call, "--start", 0), 2, "one --start for each"),
        (("--like", call, "--top", 0), 2, "--top must be"),
        (("--like", call, "--hours", "night"), 2, "20:00-04:00"),
        (("--species", "Great Tit"), 1, "no right label and no detection"),
    ]:
        outcome = find(*options)
        assert (outcome.code, words in outcome.err) == (code, True), outcome.err


def test_any_windows_can_be_read_by_their_numbers(survey):
    embeddings = np.random.default_rng(0).normal(size=(30, 160))
    for number, part in enumerate(np.split(embeddings, [1, 12])):
        survey.add(f"{number}.wav", embeddings=part)
        survey.add(f"{number}-without.wav")
    with open_results(survey.folder) as results:
        windows = SurveyWindows(results)

        @given(st.sets(st.integers(0, 29), min_size=1))
        def check(numbers):
            block = windows.read(np.array(sorted(numbers)))
            assert np.array_equal(
                block.vectors.codes, quantise(np.float32(embeddings)).codes[sorted(numbers)]
            )

        check()


@given(st.integers(0, 1000), st.booleans())
def test_a_scan_equals_the_features_times_the_weights(seed, signed):
    rng = np.random.default_rng(seed)
    vectors = quantise((rng.normal if signed else rng.exponential)(size=(300, 24)).astype(np.float32))
    space, weights = FeatureSpace(vectors.roots()), rng.normal(size=(24, 3)).astype(np.float32)
    expected = space.features(vectors.roots()) @ weights
    assert np.allclose(project(*vectors, space.centre, weights), expected, atol=1e-3)
