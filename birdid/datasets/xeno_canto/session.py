"""The connection to Xeno-canto: keeps to its rate limit, and is the only code that holds the key.

The API wants the key in the address, which libraries quote in their logs and exceptions. So the key is added
to a copy of the request just before it leaves, and taken out of everything that comes back.
"""

import io
import json
import logging
import os
import re
import time
from typing import Any
from urllib.parse import parse_qsl, urlencode

import requests
from requests.adapters import HTTPAdapter

from birdid.errors import UsageError

API_URL = "https://xeno-canto.org/api/3/recordings"
KEY_VARIABLE = "XENO_CANTO_API_KEY"
KEY_ADVICE = f"Copy your free key from https://xeno-canto.org/account into the variable {KEY_VARIABLE}"
REQUEST_INTERVAL_S = 3.61
"""Just under 1,000 requests an hour, the lowest limit that has been reported for API v3."""

_LOGGERS = [logging.getLogger(f"urllib3.{name}") for name in ("connectionpool", "connection", "util.retry")]


class _Adapter(HTTPAdapter):
    def __init__(self, key: str) -> None:
        super().__init__()
        self._key, self._next_request = key, 0.0
        for logger in _LOGGERS:
            logger.addFilter(self._censor)

    def close(self) -> None:
        super().close()
        for logger in _LOGGERS:
            logger.removeFilter(self._censor)

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, "hidden")

    def _censor(self, record: logging.LogRecord) -> bool:
        record.msg, record.args, record.exc_info = self._hidden(record.getMessage()), (), None
        return True

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> requests.Response:
        time.sleep(max(self._next_request - time.monotonic(), 0))
        self._next_request = time.monotonic() + REQUEST_INTERVAL_S
        address, _, query = str(request.url).partition("?")
        if address != API_URL:
            return super().send(request, *args, **options)
        keyed = request.copy()
        keyed.url = f"{address}?{urlencode(dict(parse_qsl(query), key=self._key))}"
        try:
            with super().send(keyed, *args, **options) as response:
                return self._without_key(response, request)
        except requests.RequestException as error:
            kind = type(error)
        raise kind  # outside the handler, or the original would stay attached to it

    def _without_key(self, keyed: requests.Response, request: requests.PreparedRequest) -> requests.Response:
        body = self._hidden(keyed.content.decode(errors="replace"))
        response = requests.Response()
        response.request, response.url, response.raw = request, str(request.url), io.BytesIO(body.encode())
        response.headers.update({name: self._hidden(value) for name, value in keyed.headers.items()})
        response.status_code, response.reason = keyed.status_code, self._hidden(keyed.reason or "")
        try:
            reply = json.loads(body)
        except ValueError:
            reply = None
        if isinstance(reply, dict) and "error" in reply:
            # Documented as {"error": {"message": ...}}, but sent as {"error": ..., "message": ...}.
            detail = reply["error"] if isinstance(reply["error"], dict) else reply
            response.reason = f"({detail.get('message', reply['error'])})"
            response.status_code = max(keyed.status_code, 400)
        elif keyed.status_code == 200 and not isinstance(reply, dict):
            raise requests.exceptions.InvalidJSONError  # such as a maintenance page: worth another try
        return response


def open_session() -> requests.Session:
    key = os.environ.get(KEY_VARIABLE, "").strip().strip("\"'")  # Windows' `set` keeps the quotes
    if not key:
        raise UsageError(f"Xeno-canto needs a key. {KEY_ADVICE}")
    if not re.fullmatch(r"[\w-]+", key, re.ASCII):  # anything else would be escaped, and then not hidden
        raise UsageError(f"{KEY_VARIABLE} holds more than letters and digits. {KEY_ADVICE}")
    session, adapter = requests.Session(), _Adapter(key)
    session.headers["User-Agent"] = "birdid"
    for scheme in ("https://", "http://"):
        session.mount(scheme, adapter)
    return session
