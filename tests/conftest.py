from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from birdid.cli.app import main

pytest_plugins = ["tests.seasons", "tests.made_surveys", "tests.browsers"]

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real recordings in ../shared/data are absent")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def birdid_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("BIRDID_HOME", str(home))
    return home


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process: `cli("predict", path)`."""
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
