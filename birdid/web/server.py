"""The review page's server: on loopback, under a secret path, for its own page only."""

import io
import logging
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import flask
import msgspec
from waitress.server import TcpWSGIServer, create_server

from birdid.errors import BirdidError, UsageError
from birdid.evidence import media
from birdid.evidence.queues import Review
from birdid.report.rendering import STATIC, render
from birdid.store.labels import Answer
from birdid.store.reader import Results
from birdid.taxonomy.names import NameIndex, identify
from birdid.taxonomy.species import HUMAN_SPEECH, Species

_AHEAD = 3
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Verdict(msgspec.Struct):
    number: int
    answer: Answer
    other: str = ""
    as_typed: bool = False


class _UnknownName(UsageError):
    pass


class _Views:
    def __init__(self, review: Review) -> None:
        self.review = review
        self._lock = threading.Lock()

    def page(self) -> str:
        review = self.review
        standings = sorted(review.standings.values(), key=lambda one: -one.detections)
        # The species that were detected come first, as the likeliest mix-ups.
        suggested = [
            HUMAN_SPEECH,
            Species("Noise"),
            *(one.species for one in standings),
            *review.results.species,
        ]
        names = dict.fromkeys(one.name for one in suggested)
        return render("review.html", standings=standings, names=names, precision=review.precision)

    def species(self, index: int) -> dict:
        if index not in self.review.standings:
            flask.abort(404)
        with self._lock:
            return self._state(index)

    def verdict(self) -> dict:
        try:
            number, answer, typed, as_typed = msgspec.structs.astuple(
                msgspec.convert(flask.request.get_json(), _Verdict)
            )
        except msgspec.ValidationError as error:
            raise UsageError(str(error)) from None
        detection = self.review.detection(self._known(number))
        other = self._named(typed, as_typed) if answer == "other" else None
        if other == detection.species:
            answer, other = "right", None
        with self._lock:
            self.review.judge(number, answer, other)
            said = f"it was {other.name}" if other else answer
            return self._state(self.review.species_of(number)) | {
                "message": f"Saved: {said}. The model's score was {detection.confidence:.2f}."
            }

    def undo(self) -> dict:
        with self._lock:
            number = self.review.undo()
            state = {} if number is None else self._state(self.review.species_of(number), first=number)
        return state | {"message": "The last verdict was taken back."}

    def picture(self, number: int) -> flask.Response:
        picture = media.spectrogram(self.review.clip(self._known(number)), width=1200, quality=85)
        return flask.Response(picture, mimetype="image/webp")

    def sound(self, number: int) -> flask.Response:
        # send_file answers range requests, without which browsers cannot seek.
        return flask.send_file(io.BytesIO(media.wav(self.review.clip(self._known(number)))), "audio/wav")

    def _known(self, number: int) -> int:
        if not 0 <= number < len(self.review):
            flask.abort(404)
        return number

    def _state(self, index: int, first: int | None = None) -> dict:
        review = self.review
        numbers = list(islice(review.waiting(index), _AHEAD))
        if first is not None and review.is_readable(first):
            numbers = list(dict.fromkeys([first, *numbers]))
        values = {"standing": review.standings[index], "precision": review.precision}
        return {
            "index": index,
            "row": render("review_row.html", **values),
            "heading": render("review_heading.html", unreadable=list(review.unreadable.values()), **values),
            "clips": [{"number": number, "html": self._clip(number)} for number in numbers],
        }

    def _clip(self, number: int) -> str:
        detection = self.review.detection(number)
        axes = media.axes(self.review.clip(number), detection)
        return render("review_clip.html", number=number, detection=detection, axes=axes)

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex(self.review.results.species)

    def _named(self, typed: str, as_typed: bool) -> Species:
        if not typed.strip():
            raise UsageError("type the name of the species")
        if (index := self._names.find(typed)) is not None:
            return self._names.species[index]
        species = identify(typed)
        if not (species.code or species.kind != "wildlife" or as_typed):
            raise _UnknownName(self._names.explain(typed))
        return species


def create_app(review: Review, secret: str) -> flask.Flask:
    """The secret keeps out other sites' pages, and other people who use this computer."""
    app = flask.Flask(__name__, static_folder=STATIC, static_url_path=f"/{secret}/static")
    # Any other host is a site whose name was pointed at this computer.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=4096)
    views = _Views(review)
    app.get(f"/{secret}/")(views.page)
    app.get(f"/{secret}/species/<int:index>")(views.species)
    app.get(f"/{secret}/clips/<int:number>.webp")(views.picture)
    app.get(f"/{secret}/clips/<int:number>.wav")(views.sound)
    app.post(f"/{secret}/verdict")(views.verdict)
    app.post(f"/{secret}/undo")(views.undo)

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
    def explain(error: BirdidError) -> tuple[dict, int]:
        answer = {"error": str(error), "unknown_name": isinstance(error, _UnknownName)}
        return answer, 400 if isinstance(error, UsageError) else 500

    @app.errorhandler(404)
    def point_to_the_address(error: Exception) -> tuple[str, int]:
        return "Not here. Open the whole address that birdid review printed: it is new each time.", 404

    return app


class Server(NamedTuple):
    url: str
    run: Callable[[], None]
    """Serves until Ctrl+C."""


@contextmanager
def listening(
    results: Results, precision: float = 0.9, min_confidence: float | None = None, port: int = 0
) -> Iterator[Server]:
    review, secret = Review(results, precision, min_confidence), secrets.token_urlsafe(16)
    if len(review) and not any(map(review.is_readable, range(len(review)))):
        first = next(iter(review.unreadable.values()))
        raise BirdidError(f"no recording can be read. If the audio has moved, use --audio. {first}")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    try:
        server = create_server(create_app(review, secret), host="127.0.0.1", port=port, threads=6)
    except OSError as error:
        raise BirdidError(f"port {port}: {error.strerror}. Leave out --port to take any free one") from None
    assert isinstance(server, TcpWSGIServer)
    try:
        yield Server(f"http://127.0.0.1:{server.getsockname()[1]}/{secret}/", server.run)
    finally:
        server.close()
