"""Opening a results folder, and bringing one of format 1 up to date on the way."""

import os
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import numpy as np

from birdid.audio.decoder import Fault
from birdid.audio.metadata.record import FileMetadata
from birdid.files import replacing
from birdid.lock import locked
from birdid.models.card import Card
from birdid.sites.context import RecordingContext
from birdid.store.database import DamageError, Database, OldFormatError
from birdid.store.duplicates import clock_reading, is_soundless, mark_duplicates
from birdid.store.registry import Registry
from birdid.store.scores import RANK, REMEDY, STORE_NAME, Entry, Settings, Store, native_path, new_scores
from birdid.store.species_index import update_index

_WAIT_FOR_OTHERS_S = 120
_OLD_SCORE = np.dtype([("start_ms", "<u4"), ("end_ms", "<u4"), ("species", "<u4"), ("confidence", "<f4")])
_OLD_PLACED = np.dtype([("confidence", "<f4"), ("expected", "?")])
# Format 1 kept a file's faults only as words. Any others are damage.
_FAULT_WORDS: dict[str, Fault] = {
    "cannot be read: ": "disk_error",
    "silent: there is no signal at all": "silent",
    "partly silent": "partly_silent",
    "never triggered": "never_triggered",
    "clipped": "clipped",
    "samples are NaN": "invalid_samples",
    "cut off": "cut_off",
    "not closed": "not_closed",
}
_UNREADABLE = (DamageError, msgspec.MsgspecError, ValueError, TypeError, KeyError, AttributeError)


def open_store(folder: Path, *, is_locked: bool = False, may_write: bool = True) -> Store:
    """Where it cannot or may not write, an old store is converted in a temporary file each time."""
    with suppress(OldFormatError):
        return Store(folder)
    path = folder / STORE_NAME
    if not (may_write and os.access(folder, os.W_OK) and os.access(path, os.W_OK)):
        store = Store(None)
        _convert(path, store)
        store.folder = folder
        return store
    with locked(None if is_locked else folder, _WAIT_FOR_OTHERS_S):
        with suppress(OldFormatError):
            return Store(folder)  # Another process came first.
        with replacing(path) as temporary, closing(new_store_at(temporary, folder)) as store:
            _convert(path, store)
            Registry(store).close()  # It takes note of the files' ids.
    return Store(folder)


def new_store_at(temporary: Path, folder: Path) -> Store:
    """An empty store that is to take the place of the folder's own, and so needs no journal."""
    temporary.unlink(missing_ok=True)
    store = Store(folder, temporary)
    store.database.run("PRAGMA journal_mode = OFF")
    return store


def _convert(path: Path, store: Store) -> None:
    with closing(Database(path, (), 1, remedy=REMEDY)) as old, store.transaction() as state:
        try:
            survey = dict(old.run("SELECT name, value FROM survey"))
            if not survey:
                return
            settings = msgspec.json.decode(survey["settings"], type=Settings)
            if settings.channel == "auto":
                settings = msgspec.structs.replace(settings, channel="each")
            card = msgspec.json.decode(survey["card"], type=Card)
            store.describe(card, settings)
            state.home, state.unfinished = bytes(survey["home"]), bool(survey.get("unfinished"))
            state.tables = msgspec.json.decode(survey.get("tables", b"{}"), type=dict[str, str])
            state.is_migrated = True
            ids = [file_id for (file_id,) in old.run("SELECT id FROM files NOT INDEXED ORDER BY id")]
        except _UNREADABLE:
            raise old.damaged("its description of the survey cannot be read") from None

        same_sound = defaultdict(list)
        for old_id in ids:
            try:
                entry, scores, ranking = _read_file(old, old_id, len(card.species))
            except _UNREADABLE:
                state.unfinished = True
                continue
            store.save(entry)
            store.save_scores(entry.id, scores, ranking)
            if entry.status != "failed" and not is_soundless(entry):
                same_sound[entry.audio_checksum, entry.duration_s, clock_reading(entry.metadata.name)].append(
                    entry.id
                )
        for twins in same_sound.values():
            for entry in store.entries(twins if len(twins) > 1 else []):
                entry.sound = store.entry(twins[0]).recording_id
                store.save(entry)
        mark_duplicates(store)
    update_index(store)


def _read_file(old: Database, file_id: int, classes: int) -> tuple[Entry, np.ndarray, np.ndarray]:
    [(path, reason, metadata, context, packed, ranking, placed, *plain)] = old.run(
        "SELECT path, reason, stamps, placement, scores.windows, ranking, placed.windows,"
        " size, modified_ns, fingerprint, audio_checksum, key, status, duration_s, sample_rate, channels"
        " FROM files LEFT JOIN scores ON scores.file = id LEFT JOIN placed ON placed.file = id WHERE id = ?",
        file_id,
    )
    names = "size modified_ns fingerprint audio_checksum recording_id status duration_s sample_rate channels"
    entry = msgspec.convert(dict(zip(names.split(), plain, strict=True)), Entry)
    entry.path = native_path(path)
    entry.metadata = msgspec.json.decode(metadata, type=FileMetadata)
    entry.context = msgspec.json.decode(context, type=RecordingContext)
    if entry.status == "failed":
        entry.faults, packed, ranking = (("unreadable", reason),), b"", b""
    else:
        entry.faults = tuple((_fault_of(words), words) for words in reason.split("; ") if words)

    stored = np.frombuffer(packed, _OLD_SCORE)
    if (stored["species"] >= classes).any():
        raise ValueError
    scores = new_scores(stored["start_ms"], stored["end_ms"], stored["species"], stored["confidence"])
    if placed is not None:
        adjusted = np.frombuffer(placed, _OLD_PLACED)
        scores["confidence"], scores["range_score"] = adjusted["confidence"], adjusted["expected"]
    return entry, scores, np.frombuffer(ranking, RANK)


def _fault_of(words: str) -> Fault:
    return next((kind for known, kind in _FAULT_WORDS.items() if known in words), "damaged")
