"""The labels' own file, and its copy: scores can be made again, and hours of listening cannot."""

import datetime
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from birdid.errors import BirdidError
from birdid.files import replacing
from birdid.store.database import DamageError, Database, OldFormatError
from birdid.store.labels import Label, Rejection, Said, SampledWindow, Statement
from birdid.taxonomy.species import Species

LABELS_NAME = "verdicts.sqlite"
COPY_NAME = "verdicts.copy"
FORMAT_VERSION = 2

_SCHEMA = (
    "CREATE TABLE statements (id INTEGER PRIMARY KEY, line BLOB NOT NULL)",
    """CREATE TABLE sent_samples (recording_id TEXT, start_ms INTEGER, scientific_name TEXT, heads TEXT,
        PRIMARY KEY (recording_id, start_ms, scientific_name))""",
)
_COPY_HEADER = b"A copy of %s, which birdid restores from it. Format %d\n" % (
    LABELS_NAME.encode(),
    FORMAT_VERSION,
)
_DECODER = msgspec.json.Decoder(Label | Rejection)


class LabelLog:
    """Statements are only ever appended. Several processes may write at once, but one thread of each."""

    def __init__(self, folder: Path | None, species: Iterable[Species]) -> None:
        """`species` are the model's: format 1 kept only their scientific names."""
        self.statements: list[Label | Rejection] = []
        """All that was ever said, in the order of the ids."""
        self.standing: dict[tuple, Label | Rejection] = {}
        """By subject, oldest first."""
        self.repairs: list[str] = []
        """The damage that was found and mended, in words for the user."""
        self._latest: dict[tuple, Label | Rejection] = {}
        self._folder, self._species = folder, species
        self._database: Database | None = None
        self._is_read_only = bool(folder and folder.is_dir() and not os.access(folder, os.W_OK))
        self.catch_up()

    def close(self) -> None:
        if self._database:
            self._database.close()

    def catch_up(self) -> None:
        """Reads what other processes have added."""
        if self._database:
            try:
                self._take(_read_database(self._database, after=len(self.statements)))
                return
            except DamageError:
                self.close()
                self._database = None
        if not (self._folder and any((self._folder / name).exists() for name in (LABELS_NAME, COPY_NAME))):
            return
        if not self._is_read_only:
            self._open()
        elif not self.statements:
            self._take(self._read_as_it_is(self._folder / LABELS_NAME, self._folder / COPY_NAME))

    def latest(self, subject: tuple) -> Label | Rejection | None:
        """Also a withdrawal."""
        return self._latest.get(subject)

    def add(self, said: Sequence[Said]) -> list[Said]:
        """All of them are on disk when this returns. Each replaces the latest on its subject."""
        self.catch_up()
        database = self._database or self._open()
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        with database.transaction():
            self._take(_read_database(database, after=len(self.statements)))
            dated = [replace(one, given_at=now) for one in said]
            added = _numbered(dated, len(self.statements) + 1, self._latest)
            lines = _insert(database, added)
            if self._folder:
                with (self._folder / COPY_NAME).open("ab") as copy:
                    copy.write(b"".join(line + b"\n" for line in lines))
        self._take(added)
        return added

    def alone(self) -> AbstractContextManager[None]:
        """Keeps other processes from adding labels, or from rewriting what follows from them."""
        return self._database.transaction() if self._database else nullcontext()

    def note_sent_samples(self, heads_of: Mapping[SampledWindow, str]) -> None:
        """Remembers which windows went to a colleague as a random sample, and under which heads."""
        self.catch_up()
        database = self._database or self._open()
        with database.transaction():
            for window, heads in heads_of.items():
                database.run("REPLACE INTO sent_samples VALUES (?, ?, ?, ?)", *window, heads)

    def sent_samples(self) -> dict[SampledWindow, str]:
        rows = self._database.run("SELECT * FROM sent_samples") if self._database else []
        return {(recording, start_ms, name): heads for recording, start_ms, name, heads in rows}

    def _take(self, statements: Iterable[Label | Rejection]) -> None:
        for one in statements:
            self.statements.append(one)
            subject = one.subject
            self._latest[subject] = one
            self.standing.pop(subject, None)
            if not one.withdrawn:
                self.standing[subject] = one

    def _open(self) -> Database:
        if self._folder is None:
            self._database = Database(None, _SCHEMA, FORMAT_VERSION)
            return self._database
        path, copy = self._folder / LABELS_NAME, self._folder / COPY_NAME
        # The copy is begun first, so an empty database without one is never just a new one.
        if not path.exists():
            with suppress(FileExistsError), copy.open("xb") as stream:
                stream.write(_COPY_HEADER)
        elif not path.stat().st_size and not (copy.exists() and copy.stat().st_size):
            raise _lost(path, "it is empty")
        try:
            database, statements = self._read_both(path, copy)
        except DamageError:
            if not _is_whole(copy):
                raise _lost(path, "it is damaged, and has no whole copy") from None
            self.repairs.append(f"{path} was damaged, and is kept as {_set_aside(path).name}")
            database, statements = self._read_both(path, copy)
        self._database = database
        self._take(statements[len(self.statements) :])
        return database

    def _read_both(self, path: Path, copy: Path) -> tuple[Database, list[Label | Rejection]]:
        """Whichever of the database and its copy lacks something gets it from the other."""
        database = Database(path, _SCHEMA, FORMAT_VERSION, migrations={1: self._from_format_1})
        with _closed_on_failure(database):
            database.check_structure()
            copied, statements = _read_copy(copy), _read_database(database)
            if list(copied.values()) == statements and copy.exists():
                return database, statements
            with database.transaction():  # Another process may have been between its two writes.
                copied, kept = _read_copy(copy), _read_database(database)
                if any(copied.get(one.id, one) != one for one in kept):
                    self.repairs.append(f"{path} was replaced. What it held is in {_set_aside(copy).name}")
                    copied = {}
                statements = _joined(path, kept, copied)
                if restored := _insert(database, statements[len(kept) :]):
                    self.repairs.append(
                        f"{path} had lost {len(restored):,} label(s). {copy.name} restored them"
                    )
                with replacing(copy) as temporary:
                    temporary.write_bytes(_COPY_HEADER + b"".join(_line(one) + b"\n" for one in statements))
            return database, statements

    def _read_as_it_is(self, path: Path, copy: Path) -> Sequence[Label | Rejection]:
        """In a folder where nothing can be converted or restored."""
        with suppress(OldFormatError), closing(Database(path, (), FORMAT_VERSION)) as database:
            return _joined(path, _read_database(database), _read_copy(copy))
        with closing(Database(path, (), 1)) as database:
            return _read_format_1(database, self._species)

    def _from_format_1(self, database: Database) -> None:
        labels = _read_format_1(database, self._species)
        for statement in (*_SCHEMA, "DROP TABLE verdicts"):
            database.run(statement)
        _insert(database, labels)


def _read_format_1(database: Database, species: Iterable[Species]) -> list[Label]:
    """Its review drew every clip at random."""
    database.check_structure()
    known, rows = (
        {one.scientific_name: one for one in species},
        database.run("SELECT * FROM verdicts ORDER BY id"),
    )
    try:
        fields = [
            {
                "recording_id": key,
                "start_s": start_ms / 1000,
                "end_s": end_ms / 1000,
                "species": known.get(name, [name]),
                "verdict": verdict,
                "other_species": msgspec.json.decode(other),
                "picked": "sample",
                "confidence": confidence,
                "given_at": given_at,
            }
            for _, key, start_ms, end_ms, name, confidence, verdict, other, given_at in rows
        ]
        return _numbered(msgspec.convert(fields, list[Label]), 1, {})
    except (msgspec.MsgspecError, TypeError, ValueError):
        raise database.damaged("a verdict cannot be read") from None


def recording_ids(folder: Path | None, species: Iterable[Species], repairs: list[str]) -> set[str]:
    """Of all the recordings that were ever labelled. `species` are the model's."""
    with closing(LabelLog(folder, species)) as log:
        repairs += log.repairs
        return {one.recording_id for one in log.statements if isinstance(one, Label)}


def _numbered(said: Iterable[Said], first_id: int, latest: Mapping[tuple, Statement]) -> list[Said]:
    numbered, newest = [], dict[tuple, Said]()
    for number, one in enumerate(said, first_id):
        earlier = newest.get(one.subject) or latest.get(one.subject)
        newest[one.subject] = replace(one, id=number, replaces=earlier.id if earlier else 0)
        numbered.append(newest[one.subject])
    return numbered


def _line(statement: Statement) -> bytes:
    """A checksum, and JSON."""
    text = msgspec.json.encode(statement)
    return b"%08x %s" % (zlib.crc32(text), text)


def _parse(line: object) -> Label | Rejection | None:
    if isinstance(line, bytes) and line[:8] == b"%08x" % zlib.crc32(line[9:]):
        return _DECODER.decode(line[9:])
    return None


def _insert(database: Database, statements: Sequence[Statement]) -> list[bytes]:
    lines = [_line(one) for one in statements]
    for one, line in zip(statements, lines, strict=True):
        database.run("INSERT INTO statements VALUES (?, ?)", one.id, line)
    return lines


def _read_database(database: Database, after: int = 0) -> list[Label | Rejection]:
    statements = []
    rows = database.run("SELECT id, line FROM statements WHERE id > ? ORDER BY id", after)
    for expected, (number, line) in enumerate(rows, after + 1):
        one = _parse(line)
        if one is None or not one.id == number == expected:
            raise DamageError(f"{database.path}: label {expected} cannot be read")
        statements.append(one)
    return statements


def _copy_lines(copy: Path) -> list[bytes]:
    return copy.read_bytes().removeprefix(_COPY_HEADER).splitlines() if copy.exists() else []


def _read_copy(copy: Path) -> dict[int, Label | Rejection]:
    """By id. An id comes twice where the database failed after the copy was written; the later stands."""
    return {one.id: one for one in map(_parse, _copy_lines(copy)) if one}


def _is_whole(copy: Path) -> bool:
    ids = _read_copy(copy).keys()
    return bool(ids) and max(ids) == len(ids) and _parse(_copy_lines(copy)[-1]) is not None


def _joined(
    path: Path, kept: list[Label | Rejection], copied: Mapping[int, Label | Rejection]
) -> list[Label | Rejection]:
    missing = range(len(kept) + 1, max(copied, default=0) + 1)
    if any(number not in copied for number in missing):
        raise _lost(path, "it has lost labels, and its copy is damaged")
    return kept + [copied[number] for number in missing]


def _lost(path: Path, cause: str) -> BirdidError:
    return BirdidError(
        f"{path}: {cause}. It held the verdicts: restore it from a backup."
        f" To go on without them, delete it and any {COPY_NAME}"
    )


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.name}.old{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))


@contextmanager
def _closed_on_failure(database: Database) -> Iterator[None]:
    try:
        yield
    except BaseException:
        database.close()
        raise
