"""A stand-in for Xeno-canto on loopback, which can be told to misbehave."""

import io
import json
import shlex
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import soundfile

KEY = "0123456789abcdef0123456789abcdef01234567"
API_PATH = "/api/3/recordings"


def _sound():
    file = io.BytesIO()
    soundfile.write(file, np.sin(np.arange(8000.0)) / 2, 8000, format="WAV")
    return file.getvalue()


def _in_box(recording, box):
    south, west, north, east = map(float, box.split(","))
    try:
        return south <= float(recording["lat"]) <= north and west <= float(recording["lon"]) <= east
    except (TypeError, ValueError):
        return False


_TAGS = {
    "sp": lambda recording, name: f"{recording['gen']} {recording['sp']}".lower().startswith(name.lower()),
    "en": lambda recording, name: name.lower() in recording["en"].lower(),
    "cnt": lambda recording, name: name.lower() == recording["cnt"].lower(),
    "grp": lambda recording, name: name == recording["grp"],
    "box": _in_box,
    # Ignored, which shows that the client checks them too.
    "q": lambda *_: True,
    "len": lambda *_: True,
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.requests.append((time.monotonic(), self.path, str(self.headers)))
        faults = self.server.search_faults if self.path.startswith(API_PATH) else self.server.file_faults
        ((faults.pop(0) if faults else None) or Handler.serve)(self)

    def answer(self, status, body=b"", headers=(), missing=0):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in [("Content-Length", len(body) + missing), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        if not self.path.startswith(API_PATH):
            return self.answer(200, self.server.sound)
        asked = dict(parse_qsl(urlsplit(self.path).query))
        if asked.get("key") != KEY:
            return self.answer(
                401, {"error": "client_error", "message": "Missing or invalid 'key' parameter."}
            )
        tags = [term.split(":", 1) for term in shlex.split(asked["query"])]
        found = [one for one in self.server.catalogue if all(_TAGS[tag](one, value) for tag, value in tags)]
        page, size = int(asked["page"]), int(asked["per_page"])
        reply = {"numRecordings": str(len(found)), "page": page, "numPages": max(-(-len(found) // size), 1)}
        reply["numPages"] += self.server.spare_pages
        return self.answer(200, reply | {"recordings": found[(page - 1) * size : page * size]})


class Server(ThreadingHTTPServer):
    """Each fault is a function of the handler, or None, and stands in for the next answer."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address, self.sound = f"http://127.0.0.1:{self.server_port}", _sound()
        self.catalogue, self.requests, self.search_faults, self.file_faults = [], [], [], []
        self.spare_pages = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, name="Turdus merula", en="Common Blackbird", count=1, **fields):
        genus, epithet = name.split()
        for _ in range(count):
            number = str(len(self.catalogue) + 1)
            usual = {"id": number, "gen": genus, "sp": epithet, "en": en, "grp": "birds", "q": "A"}
            usual |= {"rec": f"Recordist {number}", "cnt": "Netherlands", "lat": "52.1", "lon": "4.5"}
            usual |= {"lic": "//creativecommons.org/licenses/by-nc-sa/4.0/", "length": "0:20", "also": []}
            usual |= {"file": f"{self.address.removeprefix('http:')}/{number}/download", "file-name": "a.wav"}
            self.catalogue.append(usual | fields)

    def paths(self, searches):
        return [path for _, path, _ in self.requests if path.startswith(API_PATH) == searches]
