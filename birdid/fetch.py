"""Downloading one file, with progress, retries and a check of what arrived."""

import hashlib
from pathlib import Path
from urllib.parse import urlsplit

import requests
import tenacity

from birdid.errors import BirdidError
from birdid.files import replacing
from birdid.progress import Progress, no_progress

MAX_BYTES = 2_000_000_000
ATTEMPTS = 4
FIRST_WAIT_S = 1.0
_LONGEST_WAIT_S = 120
_TIMEOUT_S = (10, 60)
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}


class DownloadError(BirdidError):
    """The message leaves out the address's query, which may hold a key."""

    def __init__(self, url: str, reason: str, status: int | None = None, wait_s: float = 0) -> None:
        address = urlsplit(url)
        super().__init__(f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}: {reason}")
        self.reason = reason
        self.status = status
        """The HTTP status, if the server refused."""
        self.wait_s = wait_s


def fetch(
    url: str,
    destination: Path,
    *,
    size: int | None = None,
    sha256: str | None = None,
    progress: Progress = no_progress,
    session: requests.Session | None = None,
) -> None:
    """Write `destination` whole, or not at all. A `session` keeps the connection open between calls."""
    for attempt in tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=_wait_s,
        reraise=True,
    ):
        with attempt, replacing(destination) as temporary:
            # The library's own messages quote the whole address, so they are not passed on.
            try:
                with (session or requests).get(url, stream=True, timeout=_TIMEOUT_S) as response:
                    _save(url, response, temporary, size, progress)
            except requests.exceptions.SSLError:
                raise DownloadError(url, "no secure connection could be made") from None
            except requests.Timeout:
                raise DownloadError(url, "the server did not answer in time") from None
            except requests.ConnectionError:
                raise DownloadError(url, "no connection; is this computer online?") from None
            except requests.RequestException as error:
                raise DownloadError(url, f"the transfer failed ({type(error).__name__})") from None
            _check(url, temporary, size, sha256)


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, DownloadError) and error.status in (None, *_PASSING_STATUSES)


def _wait_s(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "wait_s", 0)
    return min(_LONGEST_WAIT_S, max(asked, FIRST_WAIT_S * 2 ** (state.attempt_number - 1)))


def _save(url: str, response: requests.Response, path: Path, size: int | None, progress: Progress) -> None:
    def header(name: str) -> int:
        value = response.headers.get(name, "")
        return int(value) if value.isdecimal() else 0

    if not response.ok:
        reason = f"the server answered {response.status_code} {response.reason}"
        raise DownloadError(url, reason, response.status_code, header("Retry-After"))
    total, limit, done = size or header("Content-Length"), size or MAX_BYTES, 0
    with path.open("wb") as file:
        for piece in response.iter_content(1 << 18):
            done += file.write(piece)
            if done > limit:
                raise DownloadError(url, f"the file is larger than {limit:,} bytes", response.status_code)
            progress(done, max(done, total))


def _check(url: str, path: Path, size: int | None, sha256: str | None) -> None:
    if size and path.stat().st_size != size:
        raise DownloadError(url, f"{path.stat().st_size:,} bytes arrived instead of {size:,}")
    if sha256:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise DownloadError(url, "what arrived does not have the published checksum")
