"""The score store: what the model heard in each file. docs/survey.md describes the format."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from birdid.files import absolute
from birdid.inference.channels import Channel
from birdid.models.card import Card
from birdid.sites.context import RecordingContext
from birdid.store.database import Database

STORE_NAME = "scores.sqlite"
FORMAT_VERSION = 1
FLOOR = 0.01
RANKING_LENGTH = 200

SCORE = np.dtype([("start_ms", "<u4"), ("end_ms", "<u4"), ("species", "<u4"), ("confidence", "<f4")])
RANK = np.dtype([("species", "<u4"), ("logit", "<f4")])
PLACED = np.dtype([("confidence", "<f4"), ("expected", "?")])

Status = Literal["ok", "partial", "failed"]

_SCHEMA = (
    "CREATE TABLE survey (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    """CREATE TABLE files (
        id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL UNIQUE, size INTEGER, modified_ns INTEGER,
        fingerprint TEXT, audio_checksum INTEGER, key TEXT, status TEXT, reason TEXT, duration_s REAL,
        sample_rate INTEGER, channels INTEGER, stamps BLOB, placement BLOB)""",
    "CREATE TABLE scores (file INTEGER PRIMARY KEY, windows BLOB NOT NULL, ranking BLOB NOT NULL)",
    "CREATE TABLE placed (file INTEGER PRIMARY KEY, windows BLOB NOT NULL)",
)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    # The scores depend on these, so they never change.
    model_checksum: str
    overlap_s: float = 0.0
    channel: Channel = "auto"
    floor: float = FLOOR
    """Lower confidences were not kept."""

    # These are the latest run's, and apply when the scores are read.
    birdid_version: str = ""
    min_confidence: float = 0.25
    thresholds: dict[str, float] = {}
    """By scientific name, from `--thresholds`."""
    species_list: tuple[int, ...] | None = None
    """Indices of the card's species."""
    site_lists: dict[str, tuple[int, ...]] = {}
    """The same for each list that a site table has named, by its path."""
    locale: str | None = None
    common_names: tuple[str, ...] = ()
    """In that locale, in the order of the card's species."""
    top: int | None = None

    def for_scoring(self) -> "Settings":
        """Without the long lists that only reading needs."""
        return Settings(model_checksum="", overlap_s=self.overlap_s, channel=self.channel, floor=self.floor)


class Entry(msgspec.Struct, gc=False):
    """One row of `files`."""

    id: int | None
    path: str
    size: int = 0
    modified_ns: int = 0
    fingerprint: str = ""
    """Recognises the file after a move."""
    audio_checksum: int = 0
    key: str = ""
    """Names this audio for as long as it stays the same, wherever it moves. Verdicts hang on it."""
    status: Status = "failed"
    reason: str = ""
    duration_s: float = 0.0
    sample_rate: int = 0
    channels: int = 0
    stamps: bytes = b""
    placement: bytes = b""

    def placed(self) -> RecordingContext:
        return _PLACEMENTS.decode(self.placement)


_PLACEMENTS = msgspec.json.Decoder(RecordingContext)
_COLUMNS = ", ".join(Entry.__struct_fields__)
_PAGE = 900  # Older SQLite takes 999 values in a statement.


class Store:
    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._database = Database(folder and folder / STORE_NAME, _SCHEMA, FORMAT_VERSION)
        self.transaction = self._database.transaction
        self.close = self._database.close
        self._run = self._database.run

    def settings(self) -> Settings | None:
        """None in a store that no run has begun to fill."""
        stored = self._value("settings")
        return msgspec.json.decode(stored, type=Settings) if stored else None

    def card(self) -> Card:
        return msgspec.json.decode(self._value("card"), type=Card)

    def home(self) -> str:
        """Where the results folder lay when the files' paths were written."""
        return os.fsdecode(self._value("home"))

    def describe(self, card: Card, settings: Settings) -> None:
        values = {
            "card": msgspec.json.encode(card),
            "settings": msgspec.json.encode(settings),
            "home": _portable(absolute(self.folder)) if self.folder else b"",
        }
        for name, value in values.items():
            self._set_value(name, value)

    def is_unfinished(self) -> bool:
        """Whether the latest run still had files to analyse when it stopped, or is still going."""
        return bool(self._value("unfinished"))

    def set_unfinished(self, unfinished: bool) -> None:
        self._set_value("unfinished", b"1" if unfinished else b"")

    def table_checksums(self) -> dict[str, str]:
        """By name, as the latest run wrote them."""
        return msgspec.json.decode(self._value("tables") or b"{}", type=dict[str, str])

    def save_table_checksums(self, checksums: dict[str, str]) -> None:
        self._set_value("tables", msgspec.json.encode(checksums))

    def _set_value(self, name: str, value: bytes) -> None:
        self._run("REPLACE INTO survey VALUES (?, ?)", name, value)

    def _value(self, name: str) -> bytes:
        rows = self._run("SELECT value FROM survey WHERE name = ?", name)
        return rows[0][0] if rows else b""

    def has_scores(self) -> bool:
        return bool(self._run("SELECT 1 FROM scores LIMIT 1"))

    def pages(self, ids: Sequence[int]) -> Iterator[list[Entry]]:
        """The entries in the order of `ids`, a few at a time, so that a season need not fit in memory."""
        for first in range(0, len(ids), _PAGE):
            some = ids[first : first + _PAGE]
            rows = self._run(f"SELECT {_COLUMNS} FROM files WHERE id IN ({','.join('?' * len(some))})", *some)
            found = {file_id: Entry(file_id, _native(path), *rest) for file_id, path, *rest in rows}
            yield [found[file_id] for file_id in some if file_id in found]  # A run may be replacing some.

    def entries(self) -> Iterator[Entry]:
        return chain.from_iterable(self.pages([file_id for file_id, _, _ in self.paths()]))

    def paths(self) -> Iterator[tuple[int, str, int]]:
        """The id, path and size of each entry."""
        last_id = 0
        while rows := self._run(
            "SELECT id, path, size FROM files WHERE id > ? ORDER BY id LIMIT ?", last_id, _PAGE
        ):
            for last_id, path, size in rows:
                yield last_id, _native(path), size

    def save(self, entry: Entry) -> None:
        """Gives the entry its id, if it has none."""
        _, path, *rest = msgspec.structs.astuple(entry)
        marks = ", ".join("?" * (len(rest) + 2))
        self._run(f"REPLACE INTO files ({_COLUMNS}) VALUES ({marks})", entry.id, _portable(path), *rest)
        if entry.id is None:
            [(entry.id,)] = self._run("SELECT last_insert_rowid()")

    def forget(self, entry: Entry) -> None:
        for table, column in (("files", "id"), ("scores", "file"), ("placed", "file")):
            self._run(f"DELETE FROM {table} WHERE {column} = ?", entry.id)

    def save_scores(self, entry: Entry, scores: np.ndarray, ranking: np.ndarray) -> None:
        self._run("REPLACE INTO scores VALUES (?, ?, ?)", entry.id, scores.tobytes(), ranking.tobytes())

    def save_placed(self, entry: Entry, placed: np.ndarray | None) -> None:
        """What time and place make of each score. It is derived, and kept so that reading needs no model."""
        if placed is None:
            self._run("DELETE FROM placed WHERE file = ?", entry.id)
        else:
            self._run("REPLACE INTO placed VALUES (?, ?)", entry.id, placed.tobytes())

    def scores(self, file_id: int | None) -> tuple[np.ndarray, np.ndarray | None]:
        """SCORE records in order of time and, if time or place say anything, a PLACED record for each."""
        rows = self._run(
            "SELECT scores.windows, placed.windows FROM scores LEFT JOIN placed USING (file) WHERE file = ?",
            file_id,
        )
        scores, placed = rows[0] if rows else (b"", None)
        return np.frombuffer(scores, SCORE), None if placed is None else np.frombuffer(placed, PLACED)

    def ranking(self, file_id: int | None) -> np.ndarray:
        rows = self._run("SELECT ranking FROM scores WHERE file = ?", file_id)
        return np.frombuffer(rows[0][0] if rows else b"", RANK)


def _native(path: bytes) -> str:
    return os.fsdecode(path).replace("/", os.sep)


def _portable(path: str) -> bytes:
    # Bytes, because a file's name need not be valid text.
    return os.fsencode(path.replace(os.sep, "/"))
