"""The workspace's server: on loopback, under a secret path, for its own page only."""

import inspect
import logging
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import flask
import msgspec
from waitress.server import TcpWSGIServer, create_server
from werkzeug.exceptions import HTTPException

from birdid.errors import BirdidError, UsageError
from birdid.evidence.rule import Evidence
from birdid.web import label_api, learning_api, playback, queue_api, recording_api, survey_api
from birdid.web.workspace import Workspace

STATIC = Path(__file__).with_name("static")
SHARED_STATIC = Path(__file__).parents[1] / "report" / "static"

# Each takes the workspace and perhaps a struct, which is read from the query string or from the JSON body.
GETS: dict[str, Callable] = {
    "survey": survey_api.survey,
    "overview": survey_api.overview,
    "standing": survey_api.standing,
    "species": survey_api.find_species,
    "samples": survey_api.samples,
    "team": survey_api.team,
    "recordings": recording_api.recordings,
    "recording": recording_api.recording,
    "beside": recording_api.beside,
    "history": label_api.history,
    "learning": learning_api.state,
    "learning/progress": learning_api.progress,
    "spectrogram": playback.spectrogram,
    "sound": playback.sound,
}
POSTS: dict[str, Callable] = {
    "reviewer": survey_api.set_reviewer,
    "thresholds": survey_api.save_thresholds,
    "labels": label_api.add_label,
    "labels/change": label_api.change_label,
    "withdraw": label_api.withdraw,
    "rejections": label_api.reject,
    "undo": label_api.undo,
    "queues/confirm": queue_api.confirm,
    "queues/sample": queue_api.sample,
    "queues/disagreements": queue_api.disagreements,
    "queues/search": learning_api.search_queue,
    "queues/learn": learning_api.learn_queue,
    "examples": learning_api.add_example,
    "learning/learn": learning_api.learn,
    "learning/forget": learning_api.forget,
    "learning/embed": learning_api.embed,
}

# Python would ask the Windows registry, where .js may be text/plain, and then no script would run.
_FILE_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MOST_BODY_BYTES = 2_000_000
_NOT_HERE = "Not here. Open the whole address that birdid review printed: it is new each time."


def _send(folder: Path, name: str) -> flask.Response:
    if Path(name).suffix not in _FILE_TYPES:
        flask.abort(404)
    return flask.send_from_directory(folder, name, mimetype=_FILE_TYPES[Path(name).suffix])


def _arguments(handler: Callable) -> list[Any]:
    request = flask.request
    given = request.get_json() if request.is_json else request.args.to_dict()
    try:
        parameters = list(inspect.signature(handler).parameters.values())[1:]
        return [msgspec.convert(given, one.annotation, strict=False) for one in parameters]
    except msgspec.ValidationError as error:
        raise UsageError(f"The address or the request is not valid: {error}") from None


def create_app(workspace: Workspace, secret: str) -> flask.Flask:
    """The secret keeps out other sites' pages, and other people who use this computer."""
    app = flask.Flask(__name__, static_folder=None)
    # Any other host is a site whose name was pointed at this computer.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=_MOST_BODY_BYTES)

    @app.get(f"/{secret}/")
    @app.get(f"/{secret}/static/<path:name>")
    def own_file(name: str = "index.html") -> flask.Response:
        return _send(STATIC, name)

    @app.get(f"/{secret}/base.css")
    def shared_styles() -> flask.Response:
        return _send(SHARED_STATIC, "base.css")

    @app.route(f"/{secret}/api/<path:name>", methods=["GET", "POST"])
    def answer(name: str) -> flask.Response:
        handler = (POSTS if flask.request.method == "POST" else GETS).get(name) or flask.abort(404)
        workspace.follow_store()
        result = handler(workspace, *_arguments(handler))
        if isinstance(result, bytes):
            response = flask.Response(result, mimetype="application/octet-stream")
        else:
            response = flask.jsonify(result)
        response.cache_control.no_store = True
        return response

    @app.before_request
    def refuse_other_sites() -> None:
        request = flask.request
        if request.method == "POST" and request.origin != request.host_url.rstrip("/"):
            flask.abort(403)

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(BirdidError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> tuple[dict, int]:
        return {"error": str(error)}, 400 if isinstance(error, UsageError) else 500

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[dict | str, int]:
        if error.code == 404:
            return _NOT_HERE, 404
        return {"error": error.description}, error.code or 500

    return app


class Server(NamedTuple):
    url: str
    run: Callable[[], None]
    """Serves until Ctrl+C."""


@contextmanager
def listening(
    evidence: Evidence, precision: float | None = None, min_confidence: float | None = None, port: int = 0
) -> Iterator[Server]:
    """`precision` and `min_confidence` are for sampling."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    secret = secrets.token_urlsafe(16)
    with tempfile.TemporaryDirectory(prefix="birdid-", ignore_cleanup_errors=True) as uploads:
        app = create_app(Workspace(evidence, Path(uploads), precision, min_confidence), secret)
        try:
            server = create_server(app, host="127.0.0.1", port=port, threads=8)
        except OSError as error:
            raise BirdidError(
                f"port {port}: {error.strerror}. Leave out `port=` to take any free one"
            ) from None
        assert isinstance(server, TcpWSGIServer)
        try:
            yield Server(f"http://127.0.0.1:{server.getsockname()[1]}/{secret}/", server.run)
        finally:
            server.close()
