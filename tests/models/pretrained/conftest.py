import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from birdid import fetch
from tests.birdnet import birdnet, birdnet_files, peer  # noqa: F401


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = unquote(urlsplit(self.path).path[1:])
        self.server.asked.append(name)
        content, faults = self.server.files.get(name), self.server.faults[name]
        fault = faults.pop(0) if faults else 404 if content is None else None
        if isinstance(fault, int):
            self.send_error(fault)
            return
        self.send_response(200)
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
