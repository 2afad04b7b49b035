"""The folder that `birdid download` fills: audio, a note beside each file, and a manifest of them all.

A note is written once its audio is whole. One whose audio is gone marks a recording that the user threw out.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec
import requests

from birdid.audio.find import AUDIO_SUFFIXES, natural_key
from birdid.audio.stream import open_audio
from birdid.datasets.manifest import MANIFEST_NAME, write_manifest
from birdid.datasets.recording import Recording
from birdid.datasets.xeno_canto.api import CatalogueEntry
from birdid.errors import AudioError, BirdidError, UsageError
from birdid.fetch import DownloadError, fetch
from birdid.files import replacing
from birdid.tables import values
from birdid.tables.time_and_place import Metadata
from birdid.taxonomy.names import identify
from birdid.taxonomy.species import Species


class _Note(msgspec.Struct):
    version: Literal[1]
    species: Species
    entry: CatalogueEntry


class DownloadFolder:
    def __init__(self, path: Path) -> None:
        self._path, self._manifest, self._checksum = path, path / MANIFEST_NAME, path / ".manifest-checksum"
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path} is a file. Name a folder")
        if self._manifest_is_foreign():
            raise UsageError(
                f"{self._manifest} has been edited, or birdid download did not write it. "
                "Rename it to keep it, and run the command again"
            )
        self.known: set[str] = set()
        """The numbers of the recordings that are here, or were."""
        self.held: dict[Species, list[CatalogueEntry]] = {}
        for file in sorted(path.glob("audio/*/XC*.json"), key=natural_key):
            try:
                self._remember(msgspec.json.decode(file.read_bytes(), type=_Note))
            except msgspec.DecodeError as error:
                raise BirdidError(f"{file}: damaged, or from a newer birdid ({error})") from None

    def _manifest_is_foreign(self) -> bool:
        if not self._manifest.exists():
            return False
        return not self._checksum.exists() or self._checksum.read_bytes() != self._digest()

    def _digest(self) -> bytes:
        return hashlib.sha256(self._manifest.read_bytes()).hexdigest().encode()

    def _audio(self, species: Species, entry: CatalogueEntry) -> Path:
        suffix = entry.suffix if entry.suffix in AUDIO_SUFFIXES else ".mp3"
        return self._path / "audio" / re.sub(r"\W+", "_", species.scientific_name) / f"XC{entry.id}{suffix}"

    def _remember(self, note: _Note) -> None:
        self.known.add(note.entry.id)
        if self._audio(note.species, note.entry).exists():
            self.held.setdefault(note.species, []).append(note.entry)

    def add(self, session: requests.Session, species: Species, entry: CatalogueEntry) -> None:
        audio, note = self._audio(species, entry), _Note(1, species, entry)
        fetch(entry.url, audio, session=session)
        try:
            with open_audio(audio):
                pass
        except AudioError as error:
            audio.unlink()
            raise DownloadError(entry.url, error.reason) from None
        with replacing(audio.with_suffix(".json")) as temporary:
            temporary.write_bytes(msgspec.json.encode(note))
        self._remember(note)

    def write_manifest(self) -> None:
        if self._manifest_is_foreign():
            raise BirdidError(f"{self._manifest} was edited meanwhile. Rename it, and run the command again")
        recordings = [
            _recording(self._audio(species, entry), species, entry)
            for species in sorted(self.held, key=lambda species: species.scientific_name)
            for entry in sorted(self.held[species], key=lambda entry: int(entry.id))
        ]
        if recordings:
            write_manifest(self._manifest, recordings)
            with replacing(self._checksum) as temporary:
                temporary.write_bytes(self._digest())


def _recording(path: Path, species: Species, entry: CatalogueEntry) -> Recording:
    def known(parser: Callable[[str], Any], text: str) -> Any:
        with suppress(ValueError):
            return None if values.is_missing(text) else parser(text)
        return None

    position = known(values.parse_latitude, entry.latitude), known(values.parse_longitude, entry.longitude)
    latitude, longitude = (None, None) if None in position else position
    metadata = Metadata(
        known(values.parse_date, entry.date),
        known(values.parse_time, entry.time),
        latitude,
        longitude,
        known(values.parse_elevation, entry.elevation),
    )
    others = (identify(name) for name in entry.background if name != entry.scientific_name)
    return Recording(
        path,
        species,
        background=tuple(dict.fromkeys(others)),
        metadata=metadata,
        split="",
        id=entry.id,
        recordist=entry.recordist,
        license=entry.license,
    )
