import subprocess
import sys

import numpy as np
import pytest

from birdid.evidence.rule import open_evidence
from birdid.taxonomy.species import Species
from birdid.web.server import create_app
from birdid.web.workspace import Workspace
from tests import tones
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, tone

MARKUP = '<img src=x onerror="window.hacked=1">'
SOUTH = f"Süd {MARKUP}"
WREN = Species("Troglodytes troglodytes", f"Eurasian Wren {MARKUP}", "winwre4")
OWN = {"Origin": "http://localhost"}


@pytest.fixture
def birds(survey_of, monkeypatch):
    """Two sites. Blackbirds sing at both, on two days in the north; the cardinal is unexpected."""
    monkeypatch.setitem(tones.HERTZ, WREN, 4000)
    made = survey_of(BLACKBIRD, GREAT_TIT, CARDINAL, WREN)
    files = {
        "n1.wav": ("North", "05-01T04", [(0, BLACKBIRD, 0.6), (0, WREN, 0.1), (6, GREAT_TIT, 0.8)]),
        "n2.wav": ("North", "05-02T21", [(3, BLACKBIRD, 0.9), (9, CARDINAL, 0.5)]),
        "é & s.wav": (SOUTH, "05-03T05", [(0, BLACKBIRD, 0.7), (3, WREN, 0.4)]),
    }
    for name, (site, start, heard) in files.items():
        made.add(name, heard, samples=tone(BLACKBIRD, 12), start=f"2026-{start}:00:00+02:00", site=site)
    made.add("bad.wav", status="failed", reason=MARKUP, site="North")
    return made


@pytest.fixture
def frogs(season):
    """Analysed for real. A frog that the model lacks calls at 5 kHz in every fourth window."""
    random, times = np.random.default_rng(0), np.arange(48_000) / 16_000
    for number in range(4):
        windows = [
            0.2 * np.sin(2 * np.pi * (5000 if at % 4 == 1 else random.choice([1000, 2000, 6500])) * times)
            for at in range(12)
        ]
        samples = np.concatenate(windows) + random.normal(0, 0.002, 12 * len(times))
        season.add(f"pond/2026050{number + 1}_220000.wav", samples.astype(np.float32))
    season.run()
    return season.results


class Api:
    """The workspace's requests, without a browser."""

    def __init__(self, evidence, uploads, **options):
        self.evidence = evidence
        workspace = Workspace(evidence, uploads, options.get("precision"), options.get("min_confidence"))
        self.client = create_app(workspace, "secret").test_client()

    def get(self, path, code=200, **query):
        response = self.client.get(f"/secret/api/{path}", query_string=query)
        assert response.status_code == code, response.text
        return response.json if response.is_json else response.data

    def post(self, path, code=200, **body):
        response = self.client.post(f"/secret/api/{path}", json=body, headers=OWN)
        assert response.status_code == code, response.text
        return response.json

    def judge(self, clip, verdict, picked="confirm", **more):
        span = {"recording": clip["recording"]["id"], "start_s": clip["start_s"], "end_s": clip["end_s"]}
        fields = {"species": clip["species"]["scientific_name"], "verdict": verdict, "picked": picked}
        return self.post("labels", **span, **fields, **more)


@pytest.fixture
def open_api(tmp_path):
    opened = []

    def open_one(folder, reviewer="", audio=None, **options):
        opened.append(open_evidence(folder, audio, reviewer))
        return Api(opened[-1], tmp_path, **options)

    yield open_one
    for evidence in opened:
        evidence.close()


@pytest.fixture
def api(birds, open_api):
    return open_api(birds.folder)


@pytest.fixture
def serve():
    """Starts `birdid review` as a user does, and returns its process and address."""
    started = []

    def start(folder, *options):
        command = [sys.executable, "-m", "birdid", "review", folder, "--no-browser", *options]
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8"))
        line = started[-1].stderr.readline()
        assert line.startswith("Review at http://127.0.0.1:"), line
        return started[-1], line.split()[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def said(folder):
    """Each standing label's species and verdict, oldest first."""
    with open_evidence(folder) as evidence:
        return [(label.species, label.other_species or label.verdict) for label in evidence.labels()]
