import hashlib
import socket

import pytest

from birdid.fetch import ATTEMPTS, DownloadError, fetch

CONTENT = bytes(range(256)) * 4000
PINNED = {"size": len(CONTENT), "sha256": hashlib.sha256(CONTENT).hexdigest()}


@pytest.fixture
def url(server):
    server.files["model"] = CONTENT
    return server.url + "model"


@pytest.mark.parametrize("fault", [429, 503, "cut", "cut, of no stated length", "garbled"])
def test_a_passing_fault_is_tried_again(server, url, tmp_path, fault):
    server.faults["model"] = [fault] * (ATTEMPTS - 1)
    steps = []
    fetch(url, tmp_path / "file", **PINNED, progress=lambda *step: steps.append(step))
    assert (tmp_path / "file").read_bytes() == CONTENT
    assert len(server.asked) == ATTEMPTS
    assert steps[0][0] < len(CONTENT)
    assert steps[-1] == (len(CONTENT), len(CONTENT))


@pytest.mark.parametrize(
    ("fault", "cause", "requests"),
    [
        (404, "answered 404", 1),
        (503, "answered 503", ATTEMPTS),
        ("cut", "transfer failed", ATTEMPTS),
        ("cut, of no stated length", "512,000 bytes arrived instead of 1,024,000", ATTEMPTS),
        ("garbled", "checksum", ATTEMPTS),
    ],
)
def test_a_lasting_fault_keeps_the_earlier_file(server, url, tmp_path, fault, cause, requests):
    server.faults["model"] = [fault] * 9
    (tmp_path / "file").write_text("earlier")
    with pytest.raises(DownloadError, match=cause) as raised:
        fetch(url + "?key=secret", tmp_path / "file", **PINNED)
    assert "secret" not in str(raised.value)
    assert len(server.asked) == requests
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_a_cut_is_noticed_without_a_pinned_size(server, url, tmp_path):
    server.faults["model"] = ["cut"]
    fetch(url, tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == CONTENT


def test_a_file_larger_than_promised_is_given_up_at_once(server, url, tmp_path):
    with pytest.raises(DownloadError, match="larger than 1,000 bytes"):
        fetch(url, tmp_path / "file", size=1000)
    assert len(server.asked) == 1


def test_offline_the_message_says_what_to_fetch_by_hand(cli, server, monkeypatch, birdid_home):
    with socket.socket() as deaf:  # Ours, and not listening.
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        monkeypatch.setattr("birdid.models.birdnet.v24.ADDRESS", address)
        code, _, err = cli("models", "install", "birdnet-2.4")
    assert code == 1
    assert "is this computer online?" in err
    assert f"\n  {address}BirdNET_v2.4_tflite.zip\n" in err
    assert "birdid models install birdnet-2.4 --from FOLDER" in err
    assert not [path for path in birdid_home.rglob("*") if path.is_file()]
