import hashlib
import socket

import numpy as np
import pytest

from birdid.fetch import ATTEMPTS, DownloadError, fetch, fetch_published
from birdid.models import makers_files

CONTENT = np.random.default_rng(0).bytes(1_024_000)
PINNED = (f"sha256:{hashlib.sha256(CONTENT).hexdigest()}", len(CONTENT))


@pytest.fixture
def url(server):
    server.files["model"] = CONTENT
    return server.url + "model"


@pytest.mark.parametrize("fault", [429, 503, "cut", "cut, of no stated length", "garbled"])
def test_a_passing_fault_is_tried_again(server, url, tmp_path, fault):
    server.faults["model"] = [fault] * (ATTEMPTS - 1)
    steps = []
    fetch_published(url, tmp_path / "file", *PINNED, lambda *step: steps.append(step))
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert len(server.asked) == ATTEMPTS
    assert {asked.agent.partition("/")[0] for asked in server.asked} == {"birdid"}
    assert steps[0][0] < steps[-1][0] == len(CONTENT)


@pytest.mark.parametrize("size", [len(CONTENT), None])
def test_a_transfer_that_is_cut_again_and_again_asks_only_for_the_rest(server, url, tmp_path, size):
    server.faults["model"] = ["cut"] * (ATTEMPTS + 1)
    fetch_published(url, tmp_path / "file", PINNED[0], size)
    assert (tmp_path / "file").read_bytes() == CONTENT
    starts = [asked.start for asked in server.asked]
    assert starts[1:4] == pytest.approx([512_000, 768_000, 896_000], rel=0.05)


@pytest.mark.parametrize(
    ("left", "faults", "starts"),
    [
        (CONTENT, [], []),
        (CONTENT[:1000], [], [1000]),
        (CONTENT[:1000], ["ignores ranges"], [1000]),
        (b"other", [], [5, 0]),
        (CONTENT[::-1], [], [len(CONTENT), 0]),
    ],
    ids=["whole", "half", "no ranges", "wrong start", "wrong whole"],
)
def test_what_an_earlier_run_left_is_used_if_it_is_right(server, url, tmp_path, left, faults, starts):
    (tmp_path / "file").write_bytes(left)
    server.faults["model"] = faults
    fetch_published(url, tmp_path / "file", *PINNED)
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert [asked.start for asked in server.asked] == starts


@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [(404, "answered 404", 1), (503, "answered 503", ATTEMPTS), ("cut", "transfer failed", ATTEMPTS)],
)
def test_a_lasting_fault_keeps_the_earlier_file(server, url, tmp_path, fault, cause, requests):
    server.faults["model"] = [fault] * 9
    (tmp_path / "file").write_text("earlier")
    with pytest.raises(DownloadError, match=cause) as raised:
        fetch(url + "?key=secret", tmp_path / "file")
    assert "secret" not in str(raised.value)
    assert len(server.asked) == requests
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_file_larger_than_promised_is_given_up_at_once(server, url, tmp_path):
    with pytest.raises(DownloadError, match="larger than 1,000 bytes"):
        fetch_published(url, tmp_path / "file", PINNED[0], 1000)
    assert len(server.asked) == 1


def test_offline_the_message_says_what_to_fetch_by_hand(cli, publish, monkeypatch):
    with socket.socket() as deaf:  # Ours, and not listening.
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(makers_files, "ZENODO", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        publish("birdnet-2.4", {"BirdNET_v2.4_tflite.zip": CONTENT})
        code, _, err = cli("models", "install", "birdnet-2.4")
    assert code == 1
    assert "is this computer online?" in err
    assert f"\n  {makers_files.ZENODO}/records/1/files/BirdNET_v2.4_tflite.zip\n" in err
    assert "birdid models install birdnet-2.4 --from FOLDER" in err
