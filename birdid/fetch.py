"""Downloading one file, with progress, retries and a check of what arrived."""

import hashlib
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import requests
import tenacity

from birdid.errors import BirdidError
from birdid.files import replacing
from birdid.progress import Progress, no_progress

USER_AGENT = f"birdid/{version('birdid')}"  # Zenodo refuses that of `requests`.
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


def fetch(url: str, destination: Path, *, session: requests.Session | None = None) -> None:
    """Write `destination` whole, or not at all. A `session` keeps the connection open between calls."""
    for attempt in _retrying():
        with attempt, replacing(destination) as temporary:
            _transfer(url, temporary, 0, None, no_progress, session)


def fetch_published(
    url: str, path: Path, checksum: str, size: int | None = None, progress: Progress = no_progress
) -> None:
    """Complete the file at `path`, whose `checksum` is known, as in "md5:c13f...".

    What has arrived stays there after a failure, and the next call asks only for the rest.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    furthest = path.stat().st_size
    while not _has_checksum(path, checksum):
        for attempt in _retrying():
            with attempt:
                try:
                    _transfer(url, path, path.stat().st_size, size, progress)
                except DownloadError as error:
                    # On a poor line a transfer may be cut many times. Only attempts that gain nothing count.
                    if not _may_pass(error) or path.stat().st_size <= furthest:
                        raise
                    furthest = path.stat().st_size
                    continue
                if not _has_checksum(path, checksum):
                    path.write_bytes(b"")
                    raise DownloadError(url, "what arrived does not have the published checksum")


def _retrying() -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=_wait_s,
        reraise=True,
    )


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, DownloadError) and error.status in (None, *_PASSING_STATUSES)


def _wait_s(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "wait_s", 0)
    return min(_LONGEST_WAIT_S, max(asked, FIRST_WAIT_S * 2 ** (state.attempt_number - 1)))


def _transfer(
    url: str,
    path: Path,
    offset: int,
    size: int | None,
    progress: Progress,
    session: requests.Session | None = None,
) -> None:
    headers = {"User-Agent": USER_AGENT}
    if offset:
        headers |= {"Range": f"bytes={offset}-", "Accept-Encoding": "identity"}
    # The library's own messages quote the whole address, so they are not passed on.
    try:
        with (session or requests).get(url, headers=headers, stream=True, timeout=_TIMEOUT_S) as response:
            if offset and response.status_code == requests.codes.range_not_satisfiable:
                return  # There is no more, and the checksum will tell whether it is right.
            _save(url, response, path, size, progress)
    except requests.exceptions.SSLError:
        raise DownloadError(url, "no secure connection could be made") from None
    except requests.Timeout:
        raise DownloadError(url, "the server did not answer in time") from None
    except requests.ConnectionError:
        raise DownloadError(url, "no connection; is this computer online?") from None
    except requests.RequestException as error:
        raise DownloadError(url, f"the transfer failed ({type(error).__name__})") from None


def _save(url: str, response: requests.Response, path: Path, size: int | None, progress: Progress) -> None:
    def header(name: str) -> int:
        value = response.headers.get(name, "")
        return int(value) if value.isdecimal() else 0

    if not response.ok:
        reason = f"the server answered {response.status_code} {response.reason}"
        raise DownloadError(url, reason, response.status_code, header("Retry-After"))
    # A server is free to ignore the range, and send all.
    with path.open("ab" if response.status_code == requests.codes.partial_content else "wb") as file:
        done = file.tell()
        total, limit = size or done + header("Content-Length"), size or MAX_BYTES
        for piece in response.iter_content(1 << 14):
            done += file.write(piece)
            if done > limit:
                file.truncate(0)
                raise DownloadError(url, f"the file is larger than {limit:,} bytes", response.status_code)
            progress(done, max(done, total))
    if size and done < size:
        raise DownloadError(url, f"{done:,} bytes arrived instead of {size:,}")


def _has_checksum(path: Path, checksum: str) -> bool:
    algorithm, _, published = checksum.partition(":")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return digest.hexdigest() == published
