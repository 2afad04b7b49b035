"""A versioned SQLite file whose failures become messages, and tables whose rows carry a checksum."""

import sqlite3
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    "SQLITE_BUSY": "Another program is writing to it: wait for that to end",
    "SQLITE_READONLY": "Copy the folder to a place where you may write",
    "SQLITE_CANTOPEN": "Check that you may read and write in its folder",
}
_MOST_VALUES = 900  # Older SQLite takes 999 in a statement.
# A damaged file can put any bytes into SQLite's messages, and any length on a value.
_FAILURES = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)


class DamageError(BirdidError):
    """A stored file no longer holds what was written to it."""


class OldFormatError(BirdidError):
    """A database has an earlier format, and was opened without a migration for it."""


class Database:
    """Any thread may use it. It keeps SQLite's rollback journal, which also works on network drives."""

    def __init__(
        self,
        path: Path | None,
        schema: Sequence[str],
        version: int,
        migrations: Mapping[int, Callable[["Database"], None]] | None = None,
        remedy: str = "Restore the file from a backup",
    ) -> None:
        """Without a `path`, SQLite holds it in a nameless temporary file once it outgrows its cache.

        `migrations[n]` turns format n into the next, inside a transaction. `remedy` is the advice on damage.
        """
        self.path, self._remedy = path, remedy
        self._lock = RLock()
        with self._explaining():
            self._connection = sqlite3.connect(
                path or "", timeout=_WAIT_FOR_OTHERS_S, isolation_level=None, check_same_thread=False
            )
        # A notebook never closes its results.
        self.close = weakref.finalize(self, self._connection.close)
        try:
            self._prepare(schema, version, migrations or {})
        except BaseException:
            self.close()
            raise

    def _prepare(
        self, schema: Sequence[str], version: int, migrations: Mapping[int, Callable[["Database"], None]]
    ) -> None:
        if self._is_blank():
            with self.transaction():
                if self._is_blank():  # Another process may have come first.
                    pragmas = [
                        f"PRAGMA application_id = {_APPLICATION_ID}",
                        f"PRAGMA user_version = {version}",
                    ]
                    for statement in [*schema, *pragmas]:
                        self.run(statement)
        if self.run("PRAGMA application_id") != [(_APPLICATION_ID,)]:
            raise self.damaged("it does not begin as birdid's databases do")
        while self._version() in migrations:
            with self.transaction():
                if (found := self._version()) in migrations:
                    migrations[found](self)
                    self.run(f"PRAGMA user_version = {found + 1}")
        found = self._version()
        message = f"{self.path}: it has format {found}, and this birdid reads format {version}"
        if found > version:
            raise BirdidError(f"{message}. Upgrade birdid")
        if found < version:
            raise OldFormatError(message)

    def _version(self) -> int:
        return int(self.run("PRAGMA user_version")[0][0])

    def _is_blank(self) -> bool:
        return not self.run("SELECT 1 FROM sqlite_master LIMIT 1") and not self._version()

    def run(self, statement: str, *values: object) -> list[Any]:
        # All rows at once: an open cursor would keep another process from writing.
        with self._lock:
            try:
                return self._connection.execute(statement, values).fetchall()
            except _FAILURES as error:
                raise self._explained(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._explaining(), self._connection:
            self.run("BEGIN IMMEDIATE")
            yield

    def check_structure(self) -> None:
        """Reads the whole file. It finds the damage that would make writing unsafe, not altered values."""
        if self.run("PRAGMA quick_check(1)") != [("ok",)]:
            raise self.damaged("its pages do not fit together")

    def damaged(self, how: str) -> DamageError:
        return DamageError(f"{self.path} is damaged: {how}. {self._remedy}")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> BirdidError:
        name, where = getattr(error, "sqlite_errorname", ""), self.path or "the temporary store"
        for code, advice in _ADVICE.items():
            if name.startswith(code):
                return BirdidError(f"{where}: {error}. {advice}")
        if isinstance(error, sqlite3.ProgrammingError | sqlite3.IntegrityError):
            return BirdidError(f"{where}: {error}")
        return self.damaged("SQLite cannot read it")


class CheckedTable:
    """Bytes under whole numbers. Each row has a CRC-32 of both, since SQLite notices no altered value."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name

    @staticmethod
    def schema(name: str) -> str:
        return f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, crc INTEGER, value BLOB)"

    def put(self, key: int, value: bytes) -> None:
        self._database.run(f"REPLACE INTO {self._name} VALUES (?, ?, ?)", key, _crc(key, value), value)

    def delete(self, first: int, last: int) -> None:
        self._database.run(f"DELETE FROM {self._name} WHERE id BETWEEN ? AND ?", first, last)

    def keys(self) -> list[int]:
        return [key for (key,) in self._database.run(f"SELECT id FROM {self._name} ORDER BY id")]

    def get(self, key: int) -> bytes:
        """A row that is missing is damage too."""
        return next(self.get_many([key]))

    def get_many(self, keys: Sequence[int], at_once: int = _MOST_VALUES) -> Iterator[bytes]:
        for first in range(0, len(keys), at_once):
            some = keys[first : first + at_once]
            slots = ",".join("?" * len(some))
            rows = self._database.run(f"SELECT id, crc, value FROM {self._name} WHERE id IN ({slots})", *some)
            whole = {
                key: value for key, crc, value in rows if type(value) is bytes and crc == _crc(key, value)
            }
            for key in some:
                if key not in whole:
                    raise self._database.damaged(f"row {key} of its table '{self._name}' is altered or lost")
                yield whole[key]

    def salvage(self, key: int) -> bytes | None:
        """None if the row is damaged or missing."""
        try:
            return self.get(key)
        except DamageError:
            return None


def _crc(key: int, value: bytes) -> int:
    return zlib.crc32(value, (key + 1) % 0xFFFFFFFF)
