import hashlib
import threading
from collections import defaultdict, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from birdid import fetch
from birdid.models import makers_files
from birdid.models.install import PUBLISHED
from tests.birdnet import birdnet, birdnet_files, peer  # noqa: F401

Asked = namedtuple("Asked", "name start agent")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = unquote(urlsplit(self.path).path[1:])
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        self.server.asked.append(Asked(name, start, self.headers["User-Agent"]))
        content, faults = self.server.files.get(name), self.server.faults[name]
        fault = faults.pop(0) if faults else 404 if content is None else None
        if isinstance(fault, int) or start >= len(content):
            self.send_error(fault or 416)
            return
        if fault == "ignores ranges":
            start, fault = 0, None
        content = content[start:]
        self.send_response(206 if start else 200)
        if fault != "cut, of no stated length":
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if fault:
            content = content[::-1] if fault == "garbled" else content[: len(content) // 2]
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """Serves `files` on loopback. Each request for a name first uses up one of its `faults`."""
    monkeypatch.setattr(fetch, "FIRST_WAIT_S", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.asked = {}, defaultdict(list), []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    """`publish(name, files)` makes the loopback server the Zenodo of a model, with these files."""
    monkeypatch.setattr(makers_files, "ZENODO", server.url.rstrip("/"))

    def put(name, files):
        downloads = []
        for file, content in files.items():
            downloads.append(
                makers_files.on_zenodo(1, file, f"md5:{hashlib.md5(content).hexdigest()}", len(content))
            )
            server.files[f"records/1/files/{file}"] = content
        monkeypatch.setitem(PUBLISHED, name, PUBLISHED[name]._replace(downloads=tuple(downloads)))

    return put
