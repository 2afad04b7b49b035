"""Taking a folder, so that no other birdid writes to it meanwhile."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from birdid.errors import BirdidError

LOCK_NAME = ".lock"


@contextmanager
def locked(folder: Path | None, wait_s: float = 0) -> Iterator[None]:
    """The system lets go of the lock however the process ends. None needs no lock."""
    if folder is None:
        yield
        return
    with _holding(folder / LOCK_NAME, wait_s):
        yield


@contextmanager
def locked_without_trace(path: Path) -> Iterator[None]:
    """For a folder of the user's own: the lock is the file at `path`, which is removed afterwards."""
    is_held = False
    try:
        with _holding(path, 0):
            is_held = True
            yield
    finally:
        if is_held:
            with suppress(OSError):  # Windows refuses if the next process has it open already.
                path.unlink()


@contextmanager
def _holding(path: Path, wait_s: float) -> Iterator[None]:
    """SQLite's lock on an empty file, which works wherever the results themselves do."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    with closing(sqlite3.connect(path, timeout=wait_s, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise BirdidError(
                    f"{path.parent}: another birdid is writing to it. Wait for it to end"
                ) from None
            raise BirdidError(f"{path}: {error}. Delete this file, and try again") from None
        yield
