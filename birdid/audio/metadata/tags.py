"""Time, position and recorder from the tags of compressed files: phones, BAR-LTs, AudioMoth copies."""

import datetime
import os
from typing import BinaryIO

from birdid.audio.metadata.audiomoth import comment_metadata
from birdid.audio.metadata.record import FILE_CREATION, SourceMetadata, iso_position, iso_time, merged

_MOST_BOXES = 1000
_FLAC_COMMENTS, _LAST_FLAC_BLOCK = 4, 0x80


def tag_metadata(file: BinaryIO) -> SourceMetadata:
    from birdid.audio.ffmpeg import QuietFile, open_container

    with open_container(QuietFile(file)) as container:
        levels = [*(stream.metadata for stream in container.streams.audio), container.metadata]
        tags = {key.lower(): value for level in levels for key, value in level.items()}
        length = datetime.timedelta(microseconds=min(max(container.duration or 0, 0), 10**12))
        is_mp4 = container.format.name.startswith("mov")
    return merged([_recorder(tags), _phone(file, tags, length)]) if is_mp4 else _recorder(tags)


def flac_metadata(file: BinaryIO) -> SourceMetadata:
    """Without FFmpeg, which takes longer to import than a short file takes to analyse."""
    file.seek(4)
    for _ in range(_MOST_BOXES):
        header = file.read(4).ljust(4, b"\xff")
        size = int.from_bytes(header[1:])
        if header[0] & ~_LAST_FLAC_BLOCK == _FLAC_COMMENTS:
            return _recorder(_vorbis_comments(file.read(size)))
        if header[0] & _LAST_FLAC_BLOCK:
            break
        file.seek(size, os.SEEK_CUR)
    return SourceMetadata()


def _vorbis_comments(block: bytes) -> dict[str, str]:
    tags = {}
    position = 4 + int.from_bytes(block[:4], "little") + 4  # after the encoder's name and the count
    while size := int.from_bytes(block[position : position + 4], "little"):
        key, _, value = block[position + 4 : position + 4 + size].decode(errors="replace").partition("=")
        tags[key.lower()] = value
        position += 4 + size
    return tags


def _recorder(tags: dict[str, str]) -> SourceMetadata:
    comment = tags.get("comment") or tags.get("description", "")
    return merged([comment_metadata(comment, tags.get("artist", "")), _frontier_labs(tags)])


def _frontier_labs(tags: dict[str, str]) -> SourceMetadata:
    if "sensoruid" not in tags and "recordingstart" not in tags:
        return SourceMetadata()
    return iso_position(tags.get("sensorlocation", ""))._replace(
        start=iso_time(tags.get("recordingstart", "")),
        recorder_id=tags.get("sensoruid", "").strip(),
        make="Frontier Labs",
        source="FLAC tags",
    )


def _phone(file: BinaryIO, tags: dict[str, str], length: datetime.timedelta) -> SourceMetadata:
    place = iso_position(tags.get("com.apple.quicktime.location.iso6709") or tags.get("location", ""))
    if start := iso_time(tags.get("com.apple.quicktime.creationdate", "")) or iso_time(
        _voice_memo_date(file)
    ):
        return place._replace(start=start, source="MP4 tags")
    start = iso_time(tags.get("creation_time", ""))
    if start and "com.android.version" in tags:  # Android dates the file as it closes it
        start = (start - length).replace(microsecond=0)
    return place._replace(start=start, source=FILE_CREATION)


def _voice_memo_date(file: BinaryIO) -> str:
    """The box moov/udta/date, which FFmpeg skips. A voice memo's creation time is when it was shared."""
    start, end = 0, file.seek(0, os.SEEK_END)
    wanted = [b"moov", b"udta", b"date"]
    for _ in range(_MOST_BOXES):
        if start + 8 > end:
            break
        file.seek(start)
        header = file.read(16)
        size, header_size = int.from_bytes(header[:4]), 8
        if size == 1:
            size, header_size = int.from_bytes(header[8:]), 16
        if size < header_size:
            break
        if header[4:8] != wanted[0]:
            start += size
            continue
        start, end, wanted = start + header_size, min(start + size, end), wanted[1:]
        if not wanted:
            file.seek(start)
            return file.read(min(max(end - start, 0), 64)).decode(errors="replace").strip("\0")
    return ""
