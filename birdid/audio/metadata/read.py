"""When, where and by what a file was recorded, according to its header and to its name."""

from pathlib import Path

from birdid.audio import riff
from birdid.audio.decoder import FormatError, open_file
from birdid.audio.envelope import without_tags
from birdid.audio.metadata.file_names import name_metadata, stem_of
from birdid.audio.metadata.record import FileMetadata, SourceMetadata
from birdid.audio.metadata.tags import flac_metadata, tag_metadata
from birdid.audio.metadata.wav_headers import wav_metadata


def read_header(path: str | Path) -> SourceMetadata:
    """Never raises: what cannot be read is left out. No samples are read, and no modification time."""
    try:
        with open_file(Path(path)) as file:
            audio = without_tags(file)
            head = audio.read(12)
            if riff.is_wav(head):
                return wav_metadata(audio) if riff.byte_order(head) == "<" else SourceMetadata()
            if head.startswith(b"fLaC"):
                return flac_metadata(audio)
            return tag_metadata(file) if head else SourceMetadata()
    except (OSError, FormatError):
        return SourceMetadata()


def read_metadata(path: str | Path) -> FileMetadata:
    """What the file itself says, whatever lies beside it."""
    return FileMetadata(read_header(path), name_metadata(stem_of(Path(path).name)))
