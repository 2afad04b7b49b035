import io
import socket

import numpy as np
import pytest
import requests
import soundfile

from birdid.evidence.queues import Review
from birdid.store.reader import open_results
from birdid.taxonomy.species import HUMAN_SPEECH
from birdid.web.server import create_app
from tests.report.conftest import drawn_verdicts, text_of
from tests.tones import BLACKBIRD, GREAT_TIT, tone

OWN = {"Origin": "http://localhost"}
THREE = [(0, BLACKBIRD, 0.7), (3, BLACKBIRD, 0.9), (6, BLACKBIRD, 0.8)]


@pytest.fixture
def results(survey):
    survey.add("a.wav", THREE, samples=tone(BLACKBIRD, 9))
    with open_results(survey.folder) as opened:
        yield opened


@pytest.fixture
def client(results):
    return create_app(Review(results), "secret").test_client()


def numbers(response):
    return [clip["number"] for clip in response.json["clips"]]


def judge(client, number, answer, **more):
    return client.post("/secret/verdict", json={"number": number, "answer": answer, **more}, headers=OWN)


def test_the_sample_spans_the_scores_also_across_sittings_and_comes_to_an_end(survey):
    scores, _, is_right = drawn_verdicts(np.random.default_rng(0), 1000)
    heard = [(12 * n, BLACKBIRD, score) for n, score in enumerate(scores)]
    survey.add("a.wav", heard, seconds=12_000)
    with open_results(survey.folder) as results:
        for count in (7, 13):
            review = Review(results)
            for number in [n for n in range(len(review)) if not review.detection(n).verdict][:count]:
                review.judge(
                    number, "right" if is_right[int(review.detection(number).start_s) // 12] else "wrong"
                )
        bands, _ = np.histogram(
            [one.confidence for one in results.verdicts()], 10, (scores.min(), scores.max())
        )
        assert bands.tolist() == [2] * 10
        while not review.standings[0].enough:
            number += 1
            review.judge(
                number, "right" if is_right[int(review.detection(number).start_s) // 12] else "wrong"
            )
    assert 40 <= review.standings[0].checked < 200
    assert review.standings[0].fit.precision_low >= 0.85


def test_the_preloaded_clips_come_next_and_undo_brings_one_back(client, results):
    first, *ahead = numbers(client.get("/secret/species/0"))
    assert numbers(judge(client, first, "wrong")) == ahead
    assert [one.answer for one in results.verdicts()] == ["wrong"]
    assert numbers(client.post("/secret/undo", headers=OWN)) == [first, *ahead]
    assert results.verdicts() == []
    assert "no verdict to take back" in client.post("/secret/undo", headers=OWN).json["error"]
    last = [judge(client, number, "unsure") for number in (first, *ahead)][-1]
    assert (numbers(last), "All are checked" in text_of(last.json["heading"])) == ([], True)


@pytest.mark.parametrize(
    ("typed", "answer", "other"),
    [
        (" great tit", "other", GREAT_TIT.scientific_name),
        ("eurrob1", "other", "Erithacus rubecula"),
        ("speech", "other", HUMAN_SPEECH.scientific_name),
        ("Turdus merula", "right", None),
    ],
)
def test_another_species_is_found_by_any_of_its_names(client, results, typed, answer, other):
    judge(client, 0, "other", other=typed)
    [verdict] = results.verdicts()
    assert (verdict.answer, verdict.other_species and verdict.other_species.scientific_name) == (
        answer,
        other,
    )


def test_an_unknown_name_is_kept_only_when_insisted_on(client, results):
    assert "did you mean Parus major" in judge(client, 0, "other", other="Parus majr").json["error"]
    assert results.verdicts() == []
    judge(client, 0, "other", other="Hyla arborea", as_typed=True)
    assert results.verdicts()[0].other_species.scientific_name == "Hyla arborea"


def test_a_clip_has_a_second_on_each_side_and_can_be_sought_in(client):
    lengths = [
        soundfile.info(io.BytesIO(client.get(f"/secret/clips/{n}.wav").data)).duration for n in range(3)
    ]
    assert sorted(lengths) == [4, 4, 5]
    assert client.get("/secret/clips/0.wav", headers={"Range": "bytes=100-199"}).status_code == 206


@pytest.mark.parametrize(
    ("path", "headers", "body", "status"),
    [
        ("/secret/verdict", {"Origin": "http://other.test"}, {}, 403),
        ("/secret/verdict", {"Origin": "http://localhost:81"}, {}, 403),
        ("/secret/verdict", {}, {}, 403),
        ("/secret/verdict", {"Origin": "http://other.test", "Host": "other.test"}, {}, 400),
        ("/secret/undo", {"Origin": "null"}, {}, 403),
        ("/verdict", OWN, {}, 404),
        ("/secret/verdict", OWN, {"number": -1}, 404),
        ("/secret/verdict", OWN, {"answer": "perhaps"}, 400),
        ("/secret/verdict", OWN, {"answer": "other"}, 400),
    ],
)
def test_foreign_and_malformed_verdicts_are_refused(client, results, path, headers, body, status):
    response = client.post(path, json={"number": 0, "answer": "right"} | body, headers=headers)
    assert (response.status_code, results.verdicts()) == (status, [])


@pytest.mark.parametrize(
    "path", ["/", "/clips/0.wav", "/secret/clips/3.wav", "/secret/species/1", "/secret/static/../server.py"]
)
def test_nothing_else_is_served(client, path):
    assert client.get(path).status_code == 404


def test_unreadable_recordings_are_skipped_and_named(survey):
    survey.add("gone.wav", THREE)
    survey.add("here.wav", THREE[:1], samples=tone(BLACKBIRD))
    with open_results(survey.folder) as results:
        state = create_app(Review(results), "secret").test_client().get("/secret/species/0").json
    assert ["here.wav" in clip["html"] for clip in state["clips"]] == [True]
    assert "gone.wav: not found" in state["heading"]


def test_it_does_not_start_without_audio(survey, cli):
    survey.add("gone.wav", THREE)
    outcome = cli("review", survey.folder, "--no-browser")
    assert (outcome.code, "--audio" in outcome.err) == (1, True)


def test_a_port_in_use_is_explained(results, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("review", results.folder, "--no-browser", "--port", taken.getsockname()[1])
    assert (outcome.code, "Leave out --port" in outcome.err) == (1, True)


def test_empty_results_give_a_page_that_says_so(survey):
    with open_results(survey.folder) as results:
        assert "Nothing to review" in create_app(Review(results), "secret").test_client().get("/secret/").text


def test_a_verdict_survives_a_kill(results, serve):
    process, url = serve(results.folder)
    with requests.Session() as session:
        session.trust_env = False
        origin = {"Origin": url.rsplit("/", 2)[0]}
        session.post(f"{url}verdict", json={"number": 1, "answer": "right"}, headers=origin, timeout=60)
    process.kill()
    process.wait()
    assert [one.answer for one in results.verdicts()] == ["right"]
