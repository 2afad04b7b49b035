"""A versioned SQLite file, whose failures become messages."""

import sqlite3
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from birdid.errors import BirdidError

_APPLICATION_ID = int.from_bytes(b"Bird")
_WAIT_FOR_OTHERS_S = 60
_ADVICE = {
    "SQLITE_FULL": "Free some space and run the same command again: what was finished is kept",
    "SQLITE_IOERR": "If the disk is full or was unplugged, see to that and run the same command again",
    "SQLITE_CORRUPT": "Restore the file from a backup, or use a new results folder",
    "SQLITE_NOTADB": "Restore the file from a backup, or use a new results folder",
}


class Database:
    """Any thread may use it. It keeps SQLite's rollback journal, which also works on network drives."""

    def __init__(self, path: Path | None, schema: Sequence[str], version: int) -> None:
        """Without a `path`, SQLite holds it in a nameless temporary file once it outgrows its cache."""
        self.path = path
        self._lock = RLock()
        with self._explaining():
            self._connection = sqlite3.connect(
                path or "", timeout=_WAIT_FOR_OTHERS_S, isolation_level=None, check_same_thread=False
            )
        # A notebook never closes its results.
        self.close = weakref.finalize(self, self._connection.close)
        try:
            self._prepare(schema, version)
        except BirdidError:
            self.close()
            raise

    def _prepare(self, schema: Sequence[str], version: int) -> None:
        if self._is_blank():
            with self.transaction():
                if self._is_blank():  # Another process may have come first.
                    marks = [f"PRAGMA application_id = {_APPLICATION_ID}", f"PRAGMA user_version = {version}"]
                    for statement in [*schema, *marks]:
                        self.run(statement)
        if self.run("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise BirdidError(f"{self.path}: this database was not written by birdid")
        [(found,)] = self.run("PRAGMA user_version")
        if found != version:
            raise BirdidError(
                f"{self.path}: it has format {found}, and this birdid reads format {version}. Upgrade birdid"
            )

    def _is_blank(self) -> bool:
        return not self.run("SELECT 1 FROM sqlite_master LIMIT 1")

    def run(self, statement: str, *values: object) -> list[Any]:
        # All rows at once: an open cursor would keep another process from writing.
        with self._lock:
            try:
                return self._connection.execute(statement, values).fetchall()
            except sqlite3.DatabaseError as error:
                raise self._explained(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._explaining(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._explained(error) from None

    def _explained(self, error: sqlite3.DatabaseError) -> BirdidError:
        name = getattr(error, "sqlite_errorname", "")
        advice = "".join(f". {text}" for code, text in _ADVICE.items() if name.startswith(code))
        return BirdidError(f"{self.path or 'the temporary store'}: {error}{advice}")
