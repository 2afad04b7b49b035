"""Giving each recording its id, and the same id again after a move, a conversion or growth.

The ids have a file of their own beside the labels that hang on them, because the scores may be deleted.
"""

import hashlib
import os
import zlib
from collections.abc import Container, Iterable
from pathlib import Path, PurePath
from typing import NamedTuple

from birdid.files import fingerprint
from birdid.sites.context import RecordingContext
from birdid.store.database import DamageError, Database
from birdid.store.duplicates import clock_reading, could_be_one, is_soundless, same_source
from birdid.store.locate import shared_tail
from birdid.store.old_ids import OldIds
from birdid.store.scores import Entry, Store, decode_entry, encode_entry
from birdid.store.signature import BANDS, read_signature, sound_alike

REGISTRY_NAME = "recordings.sqlite"
FORMAT_VERSION = 1

_SCHEMA = (
    """CREATE TABLE recordings (
        recording_id TEXT, checksum INTEGER, named_time TEXT, path_hash INTEGER, stem_hash INTEGER,
        format_hash INTEGER, opening_hash INTEGER, file BLOB, spectra BLOB, crc INTEGER,
        PRIMARY KEY (recording_id, checksum))""",
    "CREATE INDEX by_checksum ON recordings (checksum, named_time)",
    "CREATE INDEX by_path ON recordings (path_hash)",
    "CREATE INDEX by_stem ON recordings (stem_hash, format_hash)",
    "CREATE INDEX by_opening ON recordings (opening_hash)",
)
# The limits keep time linear where thousands of files share a name or a sound.
_CANDIDATES = "SELECT file, spectra FROM recordings WHERE rowid IN ({})".format(
    " UNION ALL ".join(
        f"SELECT * FROM (SELECT rowid FROM recordings WHERE {condition} LIMIT {most})"
        for condition, most in (
            ("path_hash = ?1", 100),
            ("checksum = ?2 AND named_time = ?3", 8),
            ("checksum = ?2 AND named_time BETWEEN '' AND ?4", 8),
            ("stem_hash = ?5 AND format_hash < ?6", 200),
            ("stem_hash = ?5 AND format_hash > ?6", 200),
            ("opening_hash = ?7", 8),
            ("opening_hash = ?5", 200),  # Those of format 1, which has no spectra.
        )
    )
)
_CODEC_PADDING_S = 0.2


class _Sighting(NamedTuple):
    entry: Entry
    spectra: bytes


class Registry:
    """It serves one run, which holds the folder's lock."""

    def __init__(self, store: Store, named: Container[str] = ()) -> None:
        """`named` holds the run's paths."""
        self._store, self._named = store, named
        self._holders = {entry.recording_id: entry.id for entry in store.entries() if entry.recording_id}
        path = store.folder and store.folder / REGISTRY_NAME
        try:
            self._database = _open_checked(path)
        except DamageError:
            assert path
            path.unlink()  # The store knows the same ids.
            self._database = _open_checked(path)
        self.close, self.transaction = self._database.close, self._database.transaction
        if self._database.run("SELECT count(*) FROM recordings")[0][0] < len(self._holders):
            self.update(store.entries())

    def unknown(self, recording_ids: Iterable[str]) -> set[str]:
        return {one for one in recording_ids if not self._is_taken(one)}

    def update(self, entries: Iterable[Entry]) -> None:
        """Notes where stored files lie now."""
        with self.transaction():
            for entry in entries:
                if entry.recording_id:
                    query = "SELECT spectra FROM recordings WHERE recording_id = ? AND checksum = ?"
                    rows = self._database.run(query, entry.recording_id, entry.audio_checksum)
                    self._note(entry, rows[0][0] if rows else b"")

    def identify(self, entry: Entry, spectra: bytes, earlier: Entry | None, old_ids: OldIds) -> None:
        """Fills in the ids of a file that has just been analysed, and whether it repeats a stored one.

        `earlier` is what the store holds at the same path. Store and registry must be in a transaction.
        """
        if earlier:
            entry.id = earlier.id
            if self._holders.get(earlier.recording_id) == earlier.id:
                del self._holders[earlier.recording_id]
        if entry.status == "failed":
            return
        new = _Sighting(entry, spectra)
        matches = [known.entry for known in self._candidates(new) if _same_sound(known, new)]
        matches.sort(key=lambda known: _closeness(known, entry), reverse=True)
        free, twins = [], []
        for known in matches:
            if holder := self._holders.get(known.recording_id):
                twins.append(self._store.entry(holder))
            elif known.path == entry.path or known.path not in self._named or _is_gone(known):
                free.append(known)

        gone = next((twin for twin in twins if _is_replaced_by(twin, entry)), None)
        if gone and not (free and free[0].path == entry.path):
            self._store.forget(gone.id)
            twins = [twin for twin in twins if twin.id != gone.id]
            free.insert(0, gone)
        entry.id = entry.id or self._store.new_id()
        old = [] if free else [one for one in old_ids.of(entry) if not self._is_taken(one)]
        entry.recording_id = free[0].recording_id if free else old[0] if old else self._new_id(entry)
        self._holders[entry.recording_id] = entry.id

        inherited = [known for known in free if could_be_one(known, entry)]
        if earlier and earlier.recording_id == entry.recording_id:
            inherited.append(earlier)
        former = {name for known in inherited for name in (known.recording_id, *known.former_ids)}
        entry.former_ids = tuple(sorted({*former, *old} - {entry.recording_id}))
        self._link(entry, [twin for twin in twins if _may_repeat(twin, entry)])
        self._note(entry, spectra)

    def _link(self, entry: Entry, twins: list[Entry]) -> None:
        """Until `mark_duplicates` has seen them all, the file that came first is the one that counts."""
        if not twins:
            return
        entry.sound = next((twin.sound for twin in twins if twin.sound), twins[0].recording_id)
        entry.duplicate_of = next(
            (one.duplicate_of or one.id for one in twins if could_be_one(one, entry)), 0
        )
        if entry.duplicate_of == entry.id:
            entry.duplicate_of = 0
        for twin in twins:
            if not twin.sound:
                twin.sound = entry.sound
                self._store.save(twin)

    def _new_id(self, entry: Entry) -> str:
        """From the sound and its time, so that another results folder of the same files gets the same ids."""
        times = clock_reading(entry.metadata.name) or clock_reading(entry.metadata.header)
        name = _digest(f"{entry.audio_checksum} {entry.duration_s} {times}")
        while self._is_taken(name):
            name = _digest(f"{name} {entry.path}")
        return name

    def _is_taken(self, recording_id: str) -> bool:
        return bool(self._database.run("SELECT 1 FROM recordings WHERE recording_id = ?", recording_id))

    def _candidates(self, new: _Sighting) -> list[_Sighting]:
        time, (path, stem, kind, opening) = clock_reading(new.entry.metadata.name), _hashes(new)
        last_time = "" if time else "~"  # A file without a time in its name may repeat one with any.
        rows = self._database.run(
            _CANDIDATES, path, new.entry.audio_checksum, time, last_time, stem, kind, opening
        )
        return [_Sighting(decode_entry(file), spectra) for file, spectra in rows]

    def _note(self, entry: Entry, spectra: bytes) -> None:
        essentials = Entry(
            path=entry.path,
            fingerprint=entry.fingerprint,
            audio_checksum=entry.audio_checksum,
            recording_id=entry.recording_id,
            former_ids=entry.former_ids,
            duration_s=entry.duration_s,
            sample_rate=entry.sample_rate,
            channels=entry.channels,
            metadata=entry.metadata,
            context=RecordingContext(site=entry.context.site),
        )
        file = encode_entry(essentials)
        self._database.run(
            "REPLACE INTO recordings VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(entry.recording_id, entry.audio_checksum, clock_reading(entry.metadata.name)),
            *_hashes(_Sighting(entry, spectra)),
            *(file, spectra, zlib.crc32(file + spectra)),
        )


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


def _open_checked(path: Path | None) -> Database:
    database = Database(path, _SCHEMA, FORMAT_VERSION)
    try:
        database.check_structure()
        last = 0
        query = "SELECT rowid, file, spectra, crc FROM recordings WHERE rowid > ? ORDER BY rowid LIMIT 1000"
        while rows := database.run(query, last):
            for last, file, spectra, crc in rows:
                if not type(file) is type(spectra) is bytes or zlib.crc32(file + spectra) != crc:
                    raise database.damaged(f"row {last} is altered")
    except DamageError:
        database.close()
        raise
    return database


def _stem_and_format(entry: Entry) -> tuple[str, tuple[str, int, int]]:
    stem, suffix = os.path.splitext(os.path.basename(entry.path).casefold())  # noqa: PTH119, PTH122
    # A converter may add its ending to the old one.
    return stem.removesuffix(".wav"), (suffix, entry.sample_rate, entry.channels)


def _hashes(sighting: _Sighting) -> tuple[int, int, int, int]:
    """Of its path, its name, its format, and its name with its first sound."""
    stem, kind = _stem_and_format(sighting.entry)
    path, stem_hash, kind_hash = (
        zlib.crc32(os.fsencode(one)) for one in (sighting.entry.path, stem, str(kind))
    )
    return path, stem_hash, kind_hash, zlib.crc32(sighting.spectra[: 2 * BANDS], stem_hash)


def _same_sound(known: _Sighting, new: _Sighting) -> bool:
    before, now = known.entry, new.entry
    if before.path != now.path and not same_source(before, now):
        return False
    if (before.audio_checksum, before.duration_s) == (now.audio_checksum, now.duration_s):
        return not known.spectra or known.spectra == new.spectra
    (stem, kind), (new_stem, new_kind) = _stem_and_format(before), _stem_and_format(now)
    if stem != new_stem:
        return False
    if kind != new_kind and abs(before.duration_s - now.duration_s) <= _CODEC_PADDING_S:
        return _is_conversion(known, new)
    return before.duration_s != now.duration_s and _begin_alike(known, new)


def _is_conversion(known: _Sighting, new: _Sighting) -> bool:
    """Of files with one name and length in two formats."""
    before, now = PurePath(known.entry.path), PurePath(new.entry.path)
    if known.spectra:
        return sound_alike(known.spectra, new.spectra)
    if before != now and (signature := read_signature(known.entry.path)):
        return sound_alike(signature.spectra(), new.spectra)
    return before.parent == now.parent  # Format 1 kept no spectra, and the file is gone.


def _begin_alike(known: _Sighting, new: _Sighting) -> bool:
    """Whether one is the start of the other, as when a file was still being written or copied."""
    before, now = known.entry, new.entry
    if known.spectra:
        if not (known.spectra.startswith(new.spectra) or new.spectra.startswith(known.spectra)):
            return False
    elif before.path != now.path and (os.path.lexists(before.path) or shared_tail(before.path, now.path) < 2):
        return False
    shorter, longer = sorted((before, now), key=lambda entry: entry.duration_s)
    if longer is now or before.path != now.path:
        signature = read_signature(longer.path, shorter.duration_s)
        if signature:
            return signature.checksum == shorter.audio_checksum
    return bool(known.spectra and new.spectra)


def _closeness(known: Entry, entry: Entry) -> tuple:
    return (
        known.path == entry.path,
        known.context.site == entry.context.site,
        shared_tail(known.path, entry.path),
    )


def _may_repeat(twin: Entry, entry: Entry) -> bool:
    """All silence sounds alike, so there the file's place or its header must tell."""
    if not (is_soundless(twin) or is_soundless(entry)):
        return True
    headers = twin.metadata.header, entry.metadata.header
    beside = PurePath(twin.path).with_suffix("") == PurePath(entry.path).with_suffix("")
    return beside or all(header.recorder_id and header.start for header in headers)


def _is_gone(known: Entry) -> bool:
    """Also if another file has taken its place, as the next card's does."""
    return fingerprint(known.path) != known.fingerprint


def _is_replaced_by(twin: Entry, entry: Entry) -> bool:
    """Whether a stored file is gone, and all of its sound is in this one."""
    is_whole = entry.duration_s >= twin.duration_s - _CODEC_PADDING_S
    return is_whole and could_be_one(twin, entry) and _may_repeat(twin, entry) and _is_gone(twin)
