import datetime
import json
import logging
import tempfile
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid import fetch
from birdid.datasets.dataset import read_dataset
from birdid.datasets.xeno_canto import api as xeno_canto
from birdid.datasets.xeno_canto import session as xeno_canto_session
from birdid.datasets.xeno_canto.selection import DownloadRequest, download_dataset
from birdid.errors import BirdidError
from tests.datasets.xeno_canto_server import API_PATH, KEY, Server

INTERVAL_S = xeno_canto_session.REQUEST_INTERVAL_S
BLACKBIRD = ("--species", "Turdus merula")
SITE = ("--lat", "52.1", "--lon", "4.5")


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with Server() as server:
        monkeypatch.setattr(xeno_canto_session, "API_URL", server.address + API_PATH)
        monkeypatch.setattr(xeno_canto_session, "REQUEST_INTERVAL_S", 0)
        monkeypatch.setattr(fetch, "FIRST_WAIT_S", 0)
        monkeypatch.setenv("XENO_CANTO_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "*")
        yield server


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def download(cli, data):
    return lambda *arguments: cli("download", "-o", data, *arguments)


def numbers(data):
    return sorted(int(recording.id) for recording in read_dataset(data).recordings)


def test_a_real_reply_becomes_a_data_set_with_metadata_and_credits(server, download, data, shared_data):
    reply = json.loads((shared_data / "tables/xeno-canto-api-v3-reply.json").read_bytes())
    server.catalogue = [
        one | {"file": f"{server.address}/{one['id']}/download"} for one in reply["recordings"]
    ]
    outcome = download("--species", "blackc1", "--per-species", 50, "--max-length", "1h", "--min-length", 0)
    dataset = read_dataset(data)
    assert (outcome.code, len(dataset.recordings), dataset.problems) == (0, 33, [])
    assert "Skipped 17: licence by-nc-nd" in outcome.err
    assert {one.split for one in dataset.recordings} == {"train", "valid"}
    first = next(one for one in dataset.recordings if one.id == "1100196")
    assert first.path == data / "audio/Sylvia_atricapilla/XC1100196.mp3"
    assert first.metadata == (datetime.date(2026, 3, 24), datetime.time(10, 30), 46.6031, 0.1818, 130)
    assert (first.recordist, first.license) == ("Jack Berteau", "CC BY-NC-SA 4.0")
    assert [other.code for other in first.background] == ["sonthr1", "eurbla", "comchi1"]


def test_filters_hold_and_what_is_skipped_is_counted(server, download, data):
    server.add(q="B")
    server.add(lic="https://creativecommons.org/publicdomain/zero/1.0/")
    server.add(file="", _meta={"redacted_fields": {"file": "restricted_species"}})
    server.add(file=None)
    for odd in ({"q": "C"}, {"q": "no score"}, {"length": "2:01"}, {"status": "questioned"}, {"id": "../1"}):
        server.add(**odd)
    outcome = download(*BLACKBIRD)
    assert (outcome.code, numbers(data)) == (0, [1, 2])
    assert "Skipped 2: restricted" in outcome.err
    assert 'query=sp:"Turdus merula" q:">C" len:3-120&' in unquote_plus(server.paths(searches=True)[0])
    assert (
        "Skipped 4: licence by-nc-sa"
        in download(*BLACKBIRD, "--license", "CC0", "--quality", "any", "--max-length", "5m").err
    )


def test_odd_metadata_is_left_empty_and_text_stays_text(server, download, data):
    server.add(date="0000-00-00", time="?", lat="north", alt=None, rec="=1+1", **{"file-name": "../x.exe"})
    server.add(date="2020-05-03", time="6.30", alt="1,200", lat=None, lon=None, also=[""], _meta=[])
    assert download(*BLACKBIRD).code == 0
    first, second = read_dataset(data).recordings
    assert (first.metadata, first.path.name, first.recordist) == ((None,) * 5, "XC1.mp3", "=1+1")
    assert second.metadata == (datetime.date(2020, 5, 3), datetime.time(6, 30), None, None, 1200)
    assert ",=1+1" not in (data / "recordings.csv").read_text(encoding="utf-8")


def test_the_cap_is_spread_over_recordists_across_pages(server, download, data, monkeypatch):
    monkeypatch.setattr(xeno_canto, "PER_PAGE", 10)
    server.add(count=20, rec="A")
    server.add(count=5, rec="B", q="B")
    server.add(rec="C")
    download(*BLACKBIRD, "--per-species", 5)
    assert Counter(one.recordist for one in read_dataset(data).recordings) == {"A": 2, "B": 2, "C": 1}


@pytest.mark.parametrize("area", [SITE, ("--country", "netherlands")])
def test_an_area_chooses_the_species_and_the_world_tops_them_up(server, download, data, area):
    far = {"lat": "40", "cnt": "Spain"}
    server.add(count=3, q="B")
    server.add("Parus major", "Great Tit")
    server.add("Parus major", "Great Tit", **far)
    server.add(count=3, **far)
    server.add("Upupa epops", "Eurasian Hoopoe", **far)
    server.add("Mystery mystery", "Identity unknown")
    server.add("Hyla arborea", "Tree Frog", grp="frogs")
    for options, expected in [
        (["--max-species", 1], [1, 2, 3]),
        (["--local-only"], [1, 2, 3, 4]),
        ([], [1, 2, 3, 4, 5]),
    ]:
        assert download(*area, "--per-species", 3, *options).code == 0
        assert numbers(data) == expected


@given(st.floats(-90, 90), st.floats(-180, 180), st.floats(1, 3000))
def test_boxes_hold_the_place_and_stay_on_the_globe(latitude, longitude, radius):
    boxes = [list(map(float, box[4:].split(","))) for box in xeno_canto.around(latitude, longitude, radius)]
    assert all(-90 <= s < n <= 90 and -180 <= w <= e <= 180 for s, w, n, e in boxes)
    assert any(s <= latitude <= n and w <= longitude <= e for s, w, n, e in boxes)


def test_a_square_across_the_date_line_is_two_boxes():
    assert xeno_canto.around(0, 179.5, 111.2) == [
        "box:-1.000,178.500,1.000,180.000",
        "box:-1.000,-180.000,1.000,-179.500",
    ]


def test_a_list_finds_renamed_species_and_names_its_typos(server, download, data, tmp_path):
    server.add()
    server.add("Astur cooperii", "Cooper's Hawk")
    server.add("Newgenus major", "Great Tit")
    server.add("Parus other", "Lesser Great Tit")
    lines = ["\ufeffturdus MERULA ", "eurbla", "Accipiter cooperii", "Great Tit", "Engine", "Turdus merla"]
    text = "\r\n".join(lines)
    (tmp_path / "list.txt").write_bytes(text.encode())
    outcome = download("--species", tmp_path / "list.txt")
    assert (outcome.code, numbers(data)) == (1, [1, 2, 3])
    assert "Turdus merla: no recording" in outcome.err
    assert "did you mean Turdus merula" in outcome.err
    assert "Engine" not in outcome.err


def test_a_rerun_adds_only_what_is_missing_and_respects_deletions(server, download, data):
    server.add(count=5)
    download(*BLACKBIRD, "--per-species", 2)
    server.requests.clear()
    assert download("--species", "eurbla", "--per-species", 2).code == 0
    assert server.requests == []
    thrown_out, kept = read_dataset(data).recordings
    thrown_out.path.unlink()
    download(*BLACKBIRD)
    assert len(server.paths(searches=False)) == 3
    assert numbers(data) == sorted({1, 2, 3, 4, 5} - {int(thrown_out.id)})
    assert kept.path.exists()


def test_an_edited_manifest_is_never_overwritten(server, download, data):
    server.add()
    download(*BLACKBIRD)
    edited = (data / "recordings.csv").read_bytes() + b"mine.wav,Parus major\n"
    (data / "recordings.csv").write_bytes(edited)
    outcome = download(*BLACKBIRD)
    assert (outcome.code, (data / "recordings.csv").read_bytes()) == (2, edited)
    assert "Rename it" in outcome.err


def test_a_dry_run_writes_nothing(server, download, data):
    server.add(count=3)
    outcome = download(*SITE, "--dry-run")
    assert "Turdus merula" in outcome.out
    assert "3 still to download" in outcome.err
    assert not data.exists()
    assert server.paths(searches=False) == []


def hang_up(handler):
    pass


def cut(handler):
    handler.answer(200, b"{", missing=1000)


def web_page(handler):
    handler.answer(200, b"<html>Back soon</html>")


def busy(handler):
    handler.answer(503)


def empty_page(handler):
    handler.answer(200, {"numPages": 2, "recordings": []})


def test_passing_faults_are_retried(server, download, data):
    server.add(count=2)
    server.search_faults = [hang_up, cut, web_page, empty_page, busy]
    server.file_faults = [hang_up, cut, busy]
    assert (download(*BLACKBIRD).code, numbers(data)) == (0, [1, 2])
    assert {one.path.read_bytes() for one in read_dataset(data).recordings} == {server.sound}


def test_a_page_that_stays_empty_is_reported_and_passed(server, download, data, monkeypatch):
    monkeypatch.setattr(xeno_canto, "PER_PAGE", 2)
    server.add(count=4)
    server.search_faults = [empty_page] * 2
    assert "page 1 of 2" in download(*BLACKBIRD).err
    assert numbers(data) == [3, 4]


@pytest.mark.parametrize("count", [3, 4])
def test_one_page_too_many_is_no_cause_for_a_warning(server, download, data, monkeypatch, count):
    monkeypatch.setattr(xeno_canto, "PER_PAGE", 2)
    server.add(count=count)
    server.spare_pages = 1
    assert "missing" not in download(*BLACKBIRD).err
    assert (len(numbers(data)), len(server.paths(searches=True))) == (count, 2)


def test_requests_are_paced_and_retry_after_is_obeyed(server, download, monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    clock = Clock()
    for module in ("birdid.datasets.xeno_canto.session", "tenacity.nap", "tests.datasets.xeno_canto_server"):
        monkeypatch.setattr(f"{module}.time", clock)
    monkeypatch.setattr(xeno_canto_session, "REQUEST_INTERVAL_S", INTERVAL_S)
    server.add(count=2)
    server.search_faults = [lambda handler: handler.answer(429, headers=[("Retry-After", 30)])]
    assert download(*BLACKBIRD).code == 0
    first, *later = (when for when, _, _ in server.requests)
    assert (first, later[0], len(later)) == (0, 30, 3)
    assert all(1000 * (after - before) > 3600 for before, after in pairwise(later))


def test_a_bad_file_is_reported_and_another_takes_its_place(server, download, data):
    server.add(count=4)
    server.file_faults = [web_page, lambda handler: handler.answer(404)]
    outcome = download(*BLACKBIRD, "--per-species", 2)
    assert (outcome.code, len(numbers(data)), len(list(data.rglob("*.wav")))) == (1, 2, 2)
    assert "not audio" in outcome.err
    assert "404" in outcome.err


def test_an_outage_stops_the_run_with_a_usable_manifest_and_it_resumes(server, download, data):
    server.add(count=20)
    server.file_faults = [None, None, *[hang_up] * 1000]
    outcome = download(*BLACKBIRD)
    assert (outcome.code, len(numbers(data))) == (1, 2)
    assert "The same command resumes" in outcome.err
    server.file_faults = []
    assert (download(*BLACKBIRD).code, len(numbers(data))) == (0, 20)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "say which birds"),
        (("--lat", "52"), "--lat needs --lon"),
        (("--lat", "95", "--lon", "0"), "latitude 95"),
        ((*BLACKBIRD, "--quality", "good"), "not a quality"),
        ((*BLACKBIRD, "--license", "mit"), "not a licence"),
        ((*BLACKBIRD, "--min-length", "5m"), "above the longest"),
        ((*BLACKBIRD, "--local-only"), "needs --country"),
        (("--species", "missing.txt"), "no such file"),
    ],
)
def test_wrong_usage_is_named_before_any_request(server, download, arguments, cause):
    outcome = download(*arguments)
    assert (outcome.code, server.requests) == (2, [])
    assert cause in outcome.err


@pytest.mark.parametrize(("key", "code"), [("", 2), ("my key", 2), ("abcdef123456", 1)])
def test_a_missing_or_wrong_key_says_where_to_get_one(download, monkeypatch, key, code):
    monkeypatch.setenv("XENO_CANTO_API_KEY", key)
    outcome = download(*BLACKBIRD)
    assert outcome.code == code
    assert "xeno-canto.org/account" in outcome.err
    assert not key or key not in outcome.err


ECHOES = {
    "hang-up": hang_up,
    "cut": cut,
    "error": lambda handler: handler.answer(400, {"error": "client_error", "message": handler.path}),
    "nested error": lambda handler: handler.answer(200, {"error": {"message": handler.path}}),
    "no list": lambda handler: handler.answer(200, {"asked": handler.path}),
    "reason": lambda handler: handler.wfile.write(f"HTTP/1.0 500 {handler.path}\r\n\r\n".encode()),
    "bad status line": lambda handler: handler.wfile.write(f"{handler.path}\r\n\r\n".encode()),
    "bad header": lambda handler: handler.wfile.write(f"HTTP/1.0 500 x\r\nno colon {KEY}\r\n\r\n".encode()),
    "redirect loop": lambda handler: handler.answer(302, headers=[("Location", handler.path)]),
}


@pytest.mark.parametrize("fault", ECHOES)
def test_the_key_reaches_no_exception_or_log(server, data, caplog, fault):
    caplog.set_level(logging.DEBUG)
    server.search_faults = [ECHOES[fault]] * 200
    with pytest.raises(BirdidError) as raised:
        download_dataset(DownloadRequest(areas=[xeno_canto.in_country("Peru")]), data)
    assert KEY in server.paths(searches=True)[0]
    assert caplog.text
    assert KEY not in caplog.text
    error = raised.value
    while error:
        assert KEY not in repr((error, getattr(getattr(error, "request", None), "url", "")))
        error = error.__cause__ or error.__context__


def test_the_key_reaches_no_file_message_or_other_host(server, download, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Server() as other:
        server.add(rec=KEY, file=f"{other.address}/1/download?key={KEY}")
        server.add()
        other.search_faults = [busy]
        server.search_faults = [lambda h: h.answer(302, headers=[("Location", other.address + h.path)])]
        outcome = download(*BLACKBIRD)
    assert (outcome.code, len(other.requests)) == (0, 2)
    assert KEY not in repr((outcome, other.requests, server.paths(searches=False)))
    assert not [path for path in tmp_path.rglob("*.*") if KEY.encode() in path.read_bytes()]
