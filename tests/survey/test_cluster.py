"""A real Dask scheduler and real worker processes, on loopback."""

import json
import os
import socket
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from birdid.errors import BirdidError
from birdid.inference import runner
from birdid.survey.predict import predict
from tests.tones import BLACKBIRD, CARDINAL, tone

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")

PLACE = {"lat": 52, "lon": 4, "top": 2}
OPTIONS = [text for name, value in PLACE.items() for text in (f"--{name}", value)]


def local_cluster(workers, folder):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        local_directory=str(folder),
        scheduler_kwargs={"dashboard": False, "allowed_failures": 1},
    )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(2, tmp_path_factory.mktemp("workers")) as running:
        yield running


@pytest.fixture
def cards(season):
    for number in range(12):
        samples = tone(BLACKBIRD, 6, level=0.05 + number / 1000) + tone(CARDINAL, 6, end_s=1)
        season.add(f"SMM1_202405{number + 1:02}_050000.wav", samples)
    season.put("zero.wav", b"")
    return season


class Fatal(distributed.WorkerPlugin):
    """Ends the worker that starts on a file of this name: every time, or only until `mark` exists."""

    name = "fatal"

    def __init__(self, file_name, mark=None):
        self.file_name, self.mark = file_name, mark

    def setup(self, worker):
        from birdid.inference import pipeline

        self.open_audio, began = pipeline.open_audio, time.monotonic()

        def open_audio(path):
            if path.endswith(self.file_name) and not (self.mark and self.mark.exists()):
                if self.mark:
                    self.mark.touch()
                # A worker that dies while it is still starting is not started again.
                time.sleep(max(began + 2 - time.monotonic(), 0))
                os._exit(1)
            return self.open_audio(path)

        pipeline.open_audio = open_audio

    def teardown(self, worker):
        from birdid.inference import pipeline

        pipeline.open_audio = self.open_audio


@pytest.fixture
def kill_on(cluster):
    with distributed.Client(cluster, set_as_default=False) as client:
        yield lambda *arguments: client.register_plugin(Fatal(*arguments))
        client.wait_for_workers(1)
        client.unregister_worker_plugin(Fatal.name)


def test_the_tables_equal_a_local_runs_and_either_resumes_the_other(cards, cluster, analysed):
    scheduler = ("--scheduler", cluster.scheduler_address)
    assert "on the CPU" in cards.run(*OPTIONS, *scheduler, code=1).err
    assert analysed == []
    assert cards.tables() == cards.unbroken_tables(*OPTIONS)
    assert "12 already analysed" in cards.run(*OPTIONS, code=1).err
    assert cards.pipe(*scheduler).out == cards.pipe().out
    assert not [name for name in cluster.scheduler.worker_plugins if "birdid" in name]


def test_a_killed_worker_changes_nothing(cards, cluster, kill_on):
    kill_on("0505_050000.wav", cards.root / "killed")
    cards.run(*OPTIONS, "--scheduler", cluster.scheduler_address, code=1)
    assert (cards.root / "killed").exists()
    assert cards.tables() == cards.unbroken_tables(*OPTIONS)


def test_a_file_that_kills_every_worker_fails_alone(season, cluster, kill_on):
    season.add("poison.wav")
    season.add("sound.wav")
    kill_on("poison.wav")
    outcome = season.run("--scheduler", cluster.scheduler_address, code=1)
    assert "poison.wav: 2 workers died" in outcome.err
    assert season.table("files", "status") == ["failed", "ok"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_worker_that_cannot_see_the_audio_is_named(cards, cluster, monkeypatch):
    monkeypatch.chdir(cards.root)
    only_here = Path("/proc/self/cwd/audio")
    err = cards.run("--scheduler", cluster.scheduler_address, inputs=only_here, code=1).err
    [line] = err.splitlines()
    assert f"on {socket.gethostname()} cannot read {only_here}" in line
    assert cards.tables() == {}


def test_a_scheduler_file(cards, cluster):
    with distributed.Client(cluster, set_as_default=False) as client:
        # As a scheduler writes it on starting. Dask's own call fails on the metrics of busy workers.
        (cards.root / "scheduler.json").write_text(json.dumps(client.scheduler_info() | {"workers": {}}))
    assert cards.pipe("--scheduler", cards.root / "scheduler.json").out == cards.pipe().out


def test_it_waits_for_the_first_worker_and_survives_losing_the_scheduler(cards, monkeypatch):
    monkeypatch.setattr(runner, "_TASKS_AHEAD", 1)
    monkeypatch.setattr(runner, "_TASK_SEGMENTS", 1)
    monkeypatch.setattr(runner, "_REPORT_S", 0.005)
    monkeypatch.setattr("birdid.inference.cluster._CONNECT_S", 1)
    messages = []
    with local_cluster(0, cards.root) as empty, pytest.raises(BirdidError, match="lost the connection"):
        predict(
            cards.audio,
            model=cards.model,
            output=cards.results,
            scheduler=empty.scheduler_address,
            notify=lambda message: (messages.append(message), empty.scale(1)),
            on_files=lambda *_: empty.close(),
            **PLACE,
        )
    assert ["Waiting for workers" in message for message in messages] == [True]
    assert "already analysed" in cards.run(*OPTIONS, code=1).err
    assert cards.tables() == cards.unbroken_tables(*OPTIONS)


def test_no_scheduler_at_the_address(cards, monkeypatch):
    monkeypatch.setattr("birdid.inference.cluster._CONNECT_S", 0.2)
    with closing(socket.socket()) as reserved_port:
        reserved_port.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved_port.getsockname()[1]}"
        assert f"no Dask scheduler answers at {address}" in cards.run("--scheduler", address, code=1).err
    assert "neither" in cards.run("--scheduler", cards.root / "missing.json", code=2).err
    assert not cards.results.exists()
