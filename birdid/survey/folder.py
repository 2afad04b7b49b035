"""Taking a results folder for one run: nobody else writes to it, and its scores are never mixed."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec

from birdid.errors import BirdidError, UsageError
from birdid.files import checksum_of
from birdid.store.scores import STORE_NAME, Settings, Store
from birdid.survey.outputs import TABLE_NAMES

LOCK_NAME = ".lock"


@contextmanager
def reserved(folder: Path | None) -> Iterator[None]:
    """The lock is SQLite's, on an empty file. The system lets go of it however the process ends."""
    if folder is None:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    strangers = [name for name in TABLE_NAMES if (folder / name).exists()]
    if strangers and not (folder / STORE_NAME).exists() and not (folder / LOCK_NAME).exists():
        raise UsageError(f"{folder} has a {strangers[0]} that would be overwritten. Choose another folder")
    (folder / LOCK_NAME).touch()
    with closing(sqlite3.connect(folder / LOCK_NAME, timeout=0, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise BirdidError(f"{folder / LOCK_NAME}: {error}") from None
            raise BirdidError(
                f"{folder}: another birdid predict is running on it. Wait for it to end"
            ) from None
        yield


@contextmanager
def keeping_edits(store: Store, folder: Path, problems: list[str]) -> Iterator[None]:
    """Around the writing of the tables. People add notes to them in a spreadsheet, which must not be lost."""
    for name, written in store.table_checksums().items():
        if name in TABLE_NAMES and checksum_of(folder / name) not in (None, written):
            copies = ((folder / name).with_suffix(f".edited-{number}.csv") for number in count(1))
            copy = (folder / name).rename(next(path for path in copies if not path.exists()))
            problems.append(f"{name} was edited since birdid wrote it. Your version is now {copy}")
    try:
        yield
    finally:
        # Also after a failure, which may have replaced some of them. It must not hide that failure's cause.
        with suppress(BirdidError, OSError), store.transaction():
            store.save_table_checksums(
                {name: checksum for name in TABLE_NAMES if (checksum := checksum_of(folder / name))}
            )


def continued(store: Store, wanted: Settings, model_name: str) -> Settings:
    """The settings with which to go on in a store. Refuses any that would give other scores."""
    stored = store.settings()
    if stored is None or not store.has_scores():
        return wanted
    other_folder = "or choose another folder with -o"
    if stored.model_checksum != wanted.model_checksum:
        name = store.card().name
        which = "another version of the model" if name == model_name else "the model"
        advice = "Give that model's file with --model" if name == model_name else f"Add --model {name}"
        raise UsageError(f"{store.folder} holds the scores of {which} {name}. {advice}, {other_folder}")
    for option, was, now in (
        ("--overlap", stored.overlap_s, wanted.overlap_s),
        ("--channel", stored.channel, wanted.channel),
    ):
        if was != now:
            raise UsageError(
                f"{store.folder} holds scores made with {option} {was}. Use that, {other_folder}"
            )
    if wanted.floor < stored.floor:
        raise UsageError(
            f"{store.folder} keeps no scores under {stored.floor:g}. Use no lower threshold, {other_folder}"
        )
    site_lists = stored.site_lists | wanted.site_lists  # Files that this run does not name keep theirs.
    return msgspec.structs.replace(wanted, floor=stored.floor, site_lists=site_lists)
