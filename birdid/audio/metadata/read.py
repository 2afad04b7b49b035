"""When, where and by what a file was recorded, according to its header and to its name."""

import datetime
from pathlib import Path

from birdid.audio import riff
from birdid.audio.decoder import FormatError, open_file
from birdid.audio.metadata.audiomoth import card_settings
from birdid.audio.metadata.file_names import name_metadata
from birdid.audio.metadata.record import AUDIOMOTH, FileMetadata, SourceMetadata
from birdid.audio.metadata.wav_headers import wav_metadata


def read_metadata(path: str | Path) -> FileMetadata:
    """Never raises: what cannot be read is left out. No samples are read, and no modification time."""
    path = Path(path)
    name = name_metadata(path.stem)
    header = _header_metadata(path, name_has_time=name.start is not None)
    return FileMetadata(header, _with_audiomoth_zone(name, header, path.parent))


def _header_metadata(path: Path, name_has_time: bool) -> SourceMetadata:
    try:
        with open_file(path) as file:
            head = file.read(12)
            if riff.is_wav(head):
                return wav_metadata(file)
            if not head:
                return SourceMetadata()
            from birdid.audio.metadata.tags import tag_metadata

            return tag_metadata(file, trust_creation_time=not name_has_time)
    except (OSError, FormatError):
        return SourceMetadata()


def _with_audiomoth_zone(name: SourceMetadata, header: SourceMetadata, folder: Path) -> SourceMetadata:
    """An AudioMoth names its files in UTC, unless it was given a zone."""
    if name.start is None or name.start.tzinfo:
        return name
    start, is_audiomoth = name.start, AUDIOMOTH in (header.make, name.make)
    zone = (header.start and header.start.tzinfo) or datetime.UTC
    may_be_audiomoth = is_audiomoth or not (header.make or name.recorder_id)
    if may_be_audiomoth and not header.start and (card := card_settings(folder)):
        device, zone = card
        name, is_audiomoth = name._replace(recorder_id=name.recorder_id or device), True
    return name._replace(start=start.replace(tzinfo=zone), make=AUDIOMOTH) if is_audiomoth else name
