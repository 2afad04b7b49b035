"""The score store: each file's account and scores. docs/formats.md describes the format."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from birdid.audio.decoder import Fault
from birdid.audio.metadata.record import FileMetadata
from birdid.files import absolute
from birdid.inference.channels import Channel
from birdid.inference.embeddings import Quantised
from birdid.models.card import Card
from birdid.models.prior import RANGE_THRESHOLD
from birdid.sites.context import RecordingContext
from birdid.store.database import CheckedTable, Database
from birdid.store.embedding_file import EmbeddingFile

STORE_NAME = "scores.sqlite"
FORMAT_VERSION = 2
FLOOR = 0.01
RANKING_LENGTH = 200
REMEDY = "Run the same birdid predict again: it analyses again only what was hit"

SCORE = np.dtype(
    [
        ("start_ms", "<u4"),
        ("end_ms", "<u4"),
        ("species", "<u2"),
        ("source", "<u2"),
        ("raw", "<f4"),  # The confidence from the sound alone.
        ("confidence", "<f4"),  # Given time and place as well.
        ("range_score", "<f4"),
    ]
)
MODEL, OVERRULED, LEARNED = range(3)
"""A score's source. The model's own is kept as OVERRULED while a learned head speaks for its species."""
RANK = np.dtype([("species", "<u4"), ("logit", "<f4")])

Status = Literal["ok", "partial", "failed"]

# The spare comes last, so that no one fault of the disk reaches both it and the survey table.
_TABLES = ("survey", "files", "scores", "rankings", "chunks", "by_species", "spare")
_STATE, _SETTINGS, _CARD, _HEADS, _ORDER = _SURVEY_KEYS = range(1, 6)
_SCORES_AT_ONCE = 16
# The id of a chunk of the species index holds those of its last and its first file.
_DROP_CHUNK = """DELETE FROM chunks
    WHERE id = (SELECT min(id) FROM chunks WHERE id >= ?1 << 32) AND id & 0xFFFFFFFF <= ?1"""


class Site(msgspec.Struct, frozen=True, omit_defaults=True):
    """A row of the site table."""

    name: str
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
    covariates: dict[str, str] = {}
    """The table's other columns, by their headings."""


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    # The scores depend on these, so they never change.
    model_checksum: str
    """The model's identity."""
    overlap_s: float = 0.0
    channel: Channel = "auto"
    thorough: bool = False
    floor: float = FLOOR
    """Lower confidences were not kept."""

    # These are the latest run's, and apply when the scores are read.
    model_path: bytes = b""
    birdid_version: str = ""
    min_confidence: float = 0.25
    range_threshold: float = RANGE_THRESHOLD
    thresholds: dict[str, float] = {}
    """By scientific name."""
    species_list: tuple[int, ...] | None = None
    """Indices of the card's species."""
    site_lists: dict[str, tuple[int, ...]] = {}
    """The same for each list that a site table has named, by its path."""
    sites: tuple[Site, ...] = ()
    site_table: bytes = b""
    """Its path, if it was a file."""
    locale: str | None = None
    common_names: tuple[str, ...] = ()
    """In that locale, in the order of the card's species."""
    top: int | None = None


class State(msgspec.Struct):
    """What changes as a store fills. It is written with every transaction."""

    files: int = 0
    """The ids run from 1 to this without a gap, so that a lost row is noticed."""
    embedding_rows: int = 0
    embedding_width: int = 0
    home: bytes = b""
    """Where the results folder lay when the files' paths were written."""
    unfinished: bool = False
    """The latest run still had files to analyse when it stopped, or is still going."""
    is_ordered: bool = False
    is_migrated: bool = False
    """From format 1, with no run since. Its range scores are only 1 for expected and 0 for unexpected."""
    tables: dict[str, str] = {}
    """The checksum of each table as the latest run wrote it, by name."""


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """One row of `files`."""

    id: int = 0
    """0 until it is saved."""
    path: str = ""
    size: int = 0
    modified_ns: int = 0
    fingerprint: str = ""
    """Of its bytes. It recognises the file after a move."""
    audio_checksum: int = 0
    recording_id: str = ""
    """Labels hang on it. `store.registry` keeps it the same."""
    former_ids: tuple[str, ...] = ()
    """Those of copies that are gone."""
    sound: str = ""
    """Shared by the files that hold the same sound; empty if no other does."""
    duplicate_of: int = 0
    """The id of the file that counts in its place."""
    status: Status = "failed"
    faults: tuple[tuple[Fault | Literal["unreadable", "low_rate"], str], ...] = ()
    """The kind of each, and its words."""
    duration_s: float = 0.0
    sample_rate: int = 0
    channels: int = 0
    metadata: FileMetadata = FileMetadata()
    context: RecordingContext = RecordingContext()
    first_window: int = 0
    windows: int = 0
    """With `first_window`, its rows in the file of embeddings."""
    heads: str = ""
    """The id of the learned heads that have scored it."""

    def has_fault(self, kind: Fault) -> bool:
        return any(one == kind for one, _ in self.faults)


def has_store(folder: str | Path | None) -> bool:
    return folder is not None and (Path(folder) / STORE_NAME).is_file()


def new_scores(start_ms: np.ndarray, end_ms: np.ndarray, species: np.ndarray, raw: np.ndarray) -> np.ndarray:
    """SCORE records on which time and place have no opinion yet."""
    scores = np.zeros(len(raw), SCORE)
    scores["start_ms"], scores["end_ms"], scores["species"] = start_ms, end_ms, species
    scores["raw"], scores["confidence"], scores["range_score"] = raw, raw, np.nan
    return scores


class Store:
    """Whatever writes does so inside `transaction`, and holds the folder's lock."""

    def __init__(self, folder: Path | None, path: Path | None = None) -> None:
        """`path` is for a database that is not yet the folder's own. With neither, it is temporary."""
        self.folder = folder
        schema = [CheckedTable.schema(name) for name in _TABLES]
        schema += [
            f"INSERT INTO survey VALUES ({key}, {key + 1}, x'')" for key in _SURVEY_KEYS
        ]  # Empty values.
        self.database = Database(
            path or (folder and folder / STORE_NAME), schema, FORMAT_VERSION, remedy=REMEDY
        )
        self.close = self.database.close
        tables = (CheckedTable(self.database, name) for name in _TABLES)
        self._survey, self._files, self._scores, self._rankings, self.chunks, self.by_species, self._spare = (
            tables
        )
        self._state: State | None = None
        self._has_new_embeddings = False

    @contextmanager
    def transaction(self) -> Iterator[State]:
        with self.database.transaction():
            state = self.state()
            self._state, self._has_new_embeddings = state, False
            try:
                yield state
            finally:
                self._state = None
            if self._has_new_embeddings:
                self.embedding_file(state).sync()
            self._set_value(_STATE, msgspec.json.encode(state))

    def data_version(self) -> int:
        """It changes whenever another program has written."""
        return self.database.run("PRAGMA data_version")[0][0]

    def state(self) -> State:
        return self._state or msgspec.json.decode(self._survey.get(_STATE) or b"{}", type=State)

    def settings(self) -> Settings | None:
        """None in a store that no run has begun to fill."""
        return msgspec.json.decode(self._survey.get(_SETTINGS) or b"null", type=Settings | None)

    def card(self) -> Card:
        return msgspec.json.decode(self._survey.get(_CARD), type=Card)

    def home(self) -> str:
        return native_path(self.state().home)

    def describe(self, card: Card, settings: Settings) -> None:
        self._set_value(_CARD, msgspec.json.encode(card))
        self._set_value(_SETTINGS, msgspec.json.encode(settings))
        self.state().home = portable_path(absolute(self.folder)) if self.folder else b""

    def heads(self) -> bytes:
        return self._survey.get(_HEADS)

    def save_heads(self, encoded: bytes) -> None:
        self._set_value(_HEADS, encoded)

    def order(self) -> tuple[list[int], str] | None:
        """The ids in order of path, and the folder that the files share, unless a file has changed since."""
        if not self.state().is_ordered:
            return None
        ids, shared = msgspec.json.decode(self._survey.get(_ORDER), type=tuple[list[int], bytes])
        return ids, native_path(shared)

    def save_order(self, ids: list[int], shared: str) -> None:
        self._set_value(_ORDER, msgspec.json.encode((ids, portable_path(shared))))
        self.state().is_ordered = True

    def _set_value(self, key: int, value: bytes) -> None:
        """Twice, because no file's scores could be read without these."""
        self._survey.put(key, value)
        self._spare.put(key, value)

    def check(self) -> None:
        """Reads everything, and raises DamageError unless it is all as it was written."""
        self.database.check_structure()
        ids = range(1, self.state().files + 1)
        expected = [
            (self._survey, _SURVEY_KEYS),
            (self._files, ids),
            (self._rankings, ids),
            (self._scores, ids),
        ]
        others = [(table, table.keys()) for table in (self._spare, self.chunks, self.by_species)]
        for table, keys in expected + others:
            deque(table.get_many(keys, _SCORES_AT_ONCE), maxlen=0)

    def copy_survey(self, damaged: "Store") -> bool:
        """Takes over all that does not belong to one file. False if that is lost."""
        values = {}
        for key in (_STATE, _SETTINGS, _CARD, _HEADS):
            values[key] = damaged._survey.salvage(key) or damaged._spare.salvage(key) or b""
        if not (values[_STATE] and values[_SETTINGS] and values[_CARD]):
            return False
        for key, value in values.items():
            self._set_value(key, value)
        stored = msgspec.json.decode(values[_STATE], type=State)
        for field in State.__struct_fields__:
            setattr(self.state(), field, getattr(stored, field))
        return True

    def entries(self, ids: Sequence[int] | None = None) -> Iterator[Entry]:
        """In the order of `ids`, or all. A few are read at a time, so a season need not fit in memory."""
        values = self._files.get_many(range(1, self.state().files + 1) if ids is None else ids)
        return map(decode_entry, filter(None, values))

    def entry(self, file_id: int) -> Entry:
        return next(self.entries([file_id]))

    def new_id(self) -> int:
        self.state().files += 1
        return self.state().files

    def save(self, entry: Entry, keep_order: bool = False) -> None:
        """Gives the entry its id, if it has none. `keep_order` says that it lies and counts as it did."""
        entry.id = entry.id or self.new_id()
        self._files.put(entry.id, encode_entry(entry))
        self.state().is_ordered &= keep_order

    def forget(self, file_id: int) -> None:
        self._files.put(file_id, b"")
        self.save_scores(file_id, np.empty(0, SCORE), np.empty(0, RANK))
        self.state().is_ordered = False

    def save_scores(self, file_id: int, scores: np.ndarray, ranking: np.ndarray | None = None) -> None:
        """Every id needs them, if only empty ones, and at first a ranking too."""
        self._scores.put(file_id, scores.tobytes())
        if ranking is not None:
            self._rankings.put(file_id, ranking.tobytes())
        self.database.run(_DROP_CHUNK, file_id)

    def scores(self, file_id: int) -> np.ndarray:
        """SCORE records in order of time."""
        return np.frombuffer(self._scores.get(file_id), SCORE)

    def packed_scores(self, ids: Sequence[int]) -> Iterator[bytes]:
        return self._scores.get_many(ids, _SCORES_AT_ONCE)

    def ranking(self, file_id: int) -> np.ndarray:
        return np.frombuffer(self._rankings.get(file_id), RANK)

    def embedding_file(self, state: State | None = None) -> EmbeddingFile:
        assert self.folder
        return EmbeddingFile(self.folder, (state or self.state()).embedding_width)

    def save_embeddings(
        self, entry: Entry, blocks: Iterable[tuple[np.ndarray, np.ndarray, Quantised]]
    ) -> None:
        """Takes start_ms, end_ms and vectors. The entry must be saved afterwards."""
        state = self.state()
        entry.first_window = state.embedding_rows
        for start_ms, end_ms, vectors in blocks:
            state.embedding_width = vectors.codes.shape[1]
            self.embedding_file().write(state.embedding_rows, start_ms, end_ms, vectors)
            state.embedding_rows += len(start_ms)
            self._has_new_embeddings = True
        entry.windows = state.embedding_rows - entry.first_window


_ENTRIES = msgspec.json.Decoder(Entry)


def encode_entry(entry: Entry) -> bytes:
    return portable_path(entry.path) + b"\0" + msgspec.json.encode(msgspec.structs.replace(entry, path=""))


def decode_entry(value: bytes) -> Entry:
    path, _, rest = value.partition(b"\0")
    entry = _ENTRIES.decode(rest)
    entry.path = native_path(path)
    return entry


def native_path(path: bytes) -> str:
    return os.fsdecode(path).replace("/", os.sep)


def portable_path(path: str) -> bytes:
    # Bytes, because a file's name need not be valid text.
    return os.fsencode(path.replace(os.sep, "/"))
