"""What a person said of each detection that they checked."""

import datetime
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from birdid.store.database import Database
from birdid.taxonomy.species import Species

VERDICTS_NAME = "verdicts.sqlite"
FORMAT_VERSION = 1

Answer = Literal["right", "wrong", "unsure", "other"]

_SCHEMA = (
    """CREATE TABLE verdicts (
        id INTEGER PRIMARY KEY, file_key TEXT NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL,
        scientific_name TEXT NOT NULL, confidence REAL NOT NULL,
        answer TEXT NOT NULL CHECK (answer IN ('right', 'wrong', 'unsure', 'other')),
        other_species TEXT NOT NULL, given_at TEXT NOT NULL)""",
)
_COLUMNS = "file_key, start_ms, end_ms, scientific_name, confidence, answer, other_species, given_at"


class Verdict(NamedTuple):
    file_key: str
    start_s: float
    end_s: float
    scientific_name: str
    confidence: float
    """As it was when the verdict was given."""
    answer: Answer
    other_species: Species | None = None
    """What it really was, with the answer "other"."""
    given_at: str = ""


class VerdictLog:
    """Verdicts are only ever appended, so that an undo brings back the one before.

    They have a file of their own: scores can be made again, and hours of listening cannot.
    """

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / VERDICTS_NAME
        self._database: Database | None = None

    def add(self, verdict: Verdict) -> None:
        """It is on disk when this returns."""
        key, start_s, end_s, name, confidence, answer, other, _ = verdict
        self._open().run(
            f"INSERT INTO verdicts ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(key, round(start_s * 1000), round(end_s * 1000), name, confidence, answer),
            msgspec.json.encode(other).decode(),
            datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        )

    def undo(self) -> Verdict | None:
        """Takes back the latest verdict, and returns it."""
        database = self._open()
        with database.transaction():
            rows = database.run(f"SELECT {_COLUMNS} FROM verdicts ORDER BY id DESC LIMIT 1")
            database.run("DELETE FROM verdicts WHERE id = (SELECT max(id) FROM verdicts)")
        return _verdict(*rows[0]) if rows else None

    def standing(self) -> list[Verdict]:
        """The latest verdict on each detection, oldest first."""
        if self._database is None and not (self._path and self._path.exists()):
            return []
        latest = "SELECT max(id) FROM verdicts GROUP BY file_key, start_ms, scientific_name"
        rows = self._open().run(f"SELECT {_COLUMNS} FROM verdicts WHERE id IN ({latest}) ORDER BY id")
        return [_verdict(*row) for row in rows]

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _open(self) -> Database:
        self._database = self._database or Database(self._path, _SCHEMA, FORMAT_VERSION)
        return self._database


def _verdict(
    key: str, start_ms: int, end_ms: int, name: str, confidence: float, answer: Answer, other: str, at: str
) -> Verdict:
    species = msgspec.json.decode(other, type=Species | None)
    return Verdict(key, start_ms / 1000, end_ms / 1000, name, confidence, answer, species, at)
