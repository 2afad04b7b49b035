"""Time, position and recorder from the tags of compressed files: phones, BAR-LTs, AudioMoth copies."""

import datetime
import os
from typing import BinaryIO

from birdid.audio.ffmpeg import QuietFile, open_container
from birdid.audio.metadata.audiomoth import comment_metadata
from birdid.audio.metadata.record import SourceMetadata, iso_position, iso_time, merged

_MOST_BOXES = 1000


def tag_metadata(file: BinaryIO, trust_creation_time: bool) -> SourceMetadata:
    """`trust_creation_time`: for want of better, take when an MP4 file was made, which may be an export."""
    with open_container(QuietFile(file)) as container:
        levels = [*(stream.metadata for stream in container.streams.audio), container.metadata]
        tags = {key.lower(): value for level in levels for key, value in level.items()}
        length = datetime.timedelta(microseconds=min(max(container.duration or 0, 0), 10**12))
        is_mp4 = container.format.name.startswith("mov")
    stamps = [comment_metadata(tags.get("comment", ""), tags.get("artist", "")), _frontier_labs(tags)]
    if is_mp4:
        stamps.append(_phone(file, tags, length, trust_creation_time))
    return merged(stamps)


def _frontier_labs(tags: dict[str, str]) -> SourceMetadata:
    if "sensoruid" not in tags and "recordingstart" not in tags:
        return SourceMetadata()
    return iso_position(tags.get("sensorlocation", ""))._replace(
        start=iso_time(tags.get("recordingstart", "")),
        recorder_id=tags.get("sensoruid", "").strip(),
        make="Frontier Labs",
        source="FLAC tags",
    )


def _phone(
    file: BinaryIO, tags: dict[str, str], length: datetime.timedelta, trust_creation: bool
) -> SourceMetadata:
    start = iso_time(tags.get("com.apple.quicktime.creationdate", "")) or iso_time(_voice_memo_date(file))
    if not start and trust_creation:
        start = iso_time(tags.get("creation_time", ""))
        if start and "com.android.version" in tags:  # Android stamps the file as it closes it
            start = (start - length).replace(microsecond=0)
    place = iso_position(tags.get("com.apple.quicktime.location.iso6709") or tags.get("location", ""))
    return place._replace(start=start, source="MP4 tags")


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
