"""Taking a folder, so that no other birdid writes to it meanwhile."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from birdid.errors import BirdidError

LOCK_NAME = ".lock"


@contextmanager
def locked(folder: Path | None, wait_s: float = 0) -> Iterator[None]:
    """The system lets go of the lock however the process ends. None needs no lock.

    It is SQLite's lock on an empty file, so it works wherever the results themselves do.
    """
    if folder is None:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / LOCK_NAME
    path.touch()
    with closing(sqlite3.connect(path, timeout=wait_s, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                raise BirdidError(f"{folder}: another birdid is writing to it. Wait for it to end") from None
            raise BirdidError(f"{path}: {error}. Delete this file, and try again") from None
        yield
