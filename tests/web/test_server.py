"""The server's guards, its files, and the command."""

import mimetypes
import re
import socket

import pytest
import requests

from birdid.web.server import STATIC
from tests.tones import BLACKBIRD
from tests.web.conftest import OWN, said

LABEL = {"recording": "n1.wav", "start_s": 0, "end_s": 3, "species": "Turdus merula"}
LABEL |= {"verdict": "right", "picked": "confirm"}


@pytest.mark.parametrize(
    ("path", "headers", "body", "status"),
    [
        ("/secret/api/labels", {"Origin": "http://other.test"}, {}, 403),
        ("/secret/api/labels", {"Origin": "http://localhost:81"}, {}, 403),
        ("/secret/api/labels", {}, {}, 403),
        ("/secret/api/labels", {"Origin": "http://other.test", "Host": "other.test"}, {}, 400),
        ("/secret/api/undo", {"Origin": "null"}, {}, 403),
        ("/api/labels", OWN, {}, 404),
        ("/secret/api/labels", OWN, {"recording": "../n1.wav"}, 400),
        ("/secret/api/labels", OWN, {"verdict": "perhaps"}, 400),
        ("/secret/api/labels", OWN, {"verdict": "other"}, 400),
        ("/secret/api/labels", OWN, {"species": " "}, 400),
        ("/secret/api/labels", OWN, {"start_s": 50, "end_s": 53}, 400),
    ],
)
def test_foreign_and_malformed_verdicts_are_refused(api, path, headers, body, status):
    response = api.client.post(path, json=LABEL | body, headers=headers)
    assert (response.status_code, api.evidence.labels()) == (status, [])


def test_nothing_else_is_served_and_a_get_changes_nothing(api):
    for path in (
        "/",
        "/api/survey",
        "/secret/static/../server.py",
        "/secret/static/../../report/static/base.css",
    ):
        assert api.client.get(path).status_code == 404
    api.get("labels", code=404, **LABEL)


def test_file_types_do_not_come_from_the_system(api, monkeypatch):
    monkeypatch.setattr(mimetypes, "guess_type", lambda *_, **__: ("text/plain", None))
    types = {"": "text/html", "base.css": "text/css", "static/views/learn.js": "text/javascript"}
    for path, expected in types.items():
        with api.client.get(f"/secret/{path}") as response:
            assert (response.mimetype, response.headers["X-Content-Type-Options"]) == (expected, "nosniff")
            assert "unsafe" not in response.headers["Content-Security-Policy"]


def test_no_script_parses_text_as_markup():
    scripts = list(STATIC.rglob("*.js"))
    parsing = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write")
    assert scripts and not [path.name for path in scripts if parsing.search(path.read_text("utf-8"))]


def test_a_verdict_carries_the_reviewer_and_survives_a_kill(birds, serve, open_api):
    process, url = serve(birds.folder, "--reviewer", "First Reviewer")
    with requests.Session() as session:
        session.trust_env = False
        session.post(f"{url}api/labels", json=LABEL, headers={"Origin": url.rsplit("/", 2)[0]}, timeout=60)
    process.kill()
    process.wait()
    assert said(birds.folder) == [(BLACKBIRD, "right")]
    assert open_api(birds.folder).get("team")["reviewers"] == [{"name": "First Reviewer", "labels": 1}]


def test_without_audio_it_says_what_to_do(survey, serve):
    survey.add("gone.wav", [(0, BLACKBIRD, 0.7)])
    process, _ = serve(survey.folder)
    process.stderr.readline()
    assert "--audio" in process.stderr.readline()


def test_a_port_in_use_is_explained(birds, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        outcome = cli("review", birds.folder, "--no-browser", "--port", taken.getsockname()[1])
    assert (outcome.code, "Leave out --port" in outcome.err) == (1, True)


@pytest.mark.parametrize(
    ("option", "value", "named"), [("--precision", 90, "0.9"), ("--min-confidence", 0.0001, "0.01")]
)
def test_impossible_options_are_refused(birds, cli, option, value, named):
    outcome = cli("review", birds.folder, "--no-browser", option, value)
    assert (outcome.code, named in outcome.err) == (2, True)
