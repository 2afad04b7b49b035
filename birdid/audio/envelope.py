"""Where the audio lies in a file, between the tags and the padding that other programs put around it."""

import io
import math
import os
import re
import struct
from typing import BinaryIO, Literal, cast

from birdid.audio.decoder import Faults

PADDING = b"\0\xff"
"""What a card or a copying program fills unused space with."""

MP3_FRAME = re.compile(rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd][^\xf0-\xff]")
AUDIO_START = re.compile(
    b"|".join(
        [
            rb"(?:RIF[FX]|RF64|BW64)....(?:WAVE|AVI )|riff\.\x91|FORM....AIF|caff|\.snd",
            rb"NIST_1A|Creative Voice",
            rb"fLaC|OggS|wvpk|TTA1|WAac|#!AMR|ID3[\x02-\x04]|\xff[\xf1\xf9]",  # the last is AAC
            MP3_FRAME.pattern,
            # MP4, Matroska, ASF, Flash, and MPEG's program and transport streams
            rb"....ftyp(?:M4[ABV]|mp4|iso|qt|3g)|\x1aE\xdf\xa3|0&\xb2u|FLV\x01|\0\0\x01\xba|(?:G.{187}){5}",
        ]
    ),
    re.DOTALL,
)
_ID3V2 = re.compile(rb"(?:ID3|3DI)[\2-\4]\0(.)([\0-\x7f]{4})", re.DOTALL)
_ID3V1_SIZE, _ID3V1_EXTENSION_SIZE = 128, 227
_ASF, _ASF_FILE_PROPERTIES = bytes.fromhex("3026b275"), bytes.fromhex("a1dcab8c47a9cf11")
_MATROSKA, _MATROSKA_SEGMENT = bytes.fromhex("1a45dfa3"), bytes.fromhex("18538067")
_MOST_TAGS = 16
_MISCOUNTED_BYTES = 256
_STEP = 1 << 16


class _Section(io.RawIOBase):
    """Some of a file's bytes, as a file."""

    def __init__(self, file: BinaryIO, start: int, end: int) -> None:
        self._file, self._start, self._size, self._position = file, start, end - start, 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._file.seek(self._start + position if position >= 0 else position)  # raises as a file does
        self._position = position
        return position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._file.seek(self._start + self._position)
        wanted = memoryview(buffer)[: max(self._size - self._position, 0)]
        count: int = self._file.readinto(wanted)  # type: ignore[attr-defined]
        self._position += count
        return count


def without_tags(file: BinaryIO) -> BinaryIO:
    """The file from the audio's own header on, without ID3, APE or Lyrics3 tags at either end."""
    size = file.seek(0, os.SEEK_END)
    start, end = 0, size
    for _ in range(_MOST_TAGS):
        before, after = _size_before(file, start), _size_after(file, end)
        if not (before or after) or start + before >= end - after:
            break
        start, end = start + before, end - after
    file.seek(0)
    return file if (start, end) == (0, size) else cast(BinaryIO, _Section(file, start, end))


def end_before_padding(file: BinaryIO) -> int:
    end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(end - _STEP, 0))
        if content := file.read(end - start).rstrip(PADDING):
            return start + len(content)
        end = start
    return 0


def compare_with_declared_size(file: BinaryIO) -> Faults:
    """Libraries read most containers to an early end without a word."""
    declared, size = _declared_size(file), file.seek(0, os.SEEK_END)
    if declared > size + _MISCOUNTED_BYTES:
        return {"cut_off": f"cut off: {size:,} bytes are there of the {declared:,} that the header claims"}
    return {}


def _declared_size(file: BinaryIO) -> int:
    """About the bytes that the container's header says the file has, or 0."""
    file.seek(0)
    head = file.read(_STEP)

    def number(start: int, length: int, order: Literal["little", "big"]) -> int:
        field = head[start : start + length]
        is_unknown = field.strip(b"\xff") in (b"", b"\x7f")  # written as a stream
        return 0 if is_unknown else int.from_bytes(field, order)

    if head.startswith(b"RIFF"):
        return number(4, 4, "little")
    if head.startswith((b"RIFX", b"FORM")):
        return number(4, 4, "big")
    if head.startswith(b"riff"):  # Wave64
        return number(16, 8, "little")
    if head.startswith(b".snd"):
        return number(8, 4, "big")
    if head.startswith(b"caff") and (data := head.find(b"data\0\0\0")) > 0:
        return data + number(data + 4, 8, "big")
    if head.startswith(_ASF) and (properties := head.find(_ASF_FILE_PROPERTIES)) > 0:
        return number(properties + 40, 8, "little")
    if head.startswith(_MATROSKA) and (segment := head.find(_MATROSKA_SEGMENT + b"\1")) > 0:
        return segment + number(segment + 5, 7, "big")
    if head.startswith(b"FLV") and (field := head.find(b"filesize\0")) > 0:
        [size] = struct.unpack(">d", head[field + 9 : field + 17].ljust(8, b"\0"))
        return int(size) if math.isfinite(size) else 0
    return 0


def _size_before(file: BinaryIO, start: int) -> int:
    file.seek(start)
    head = file.read(10)
    if head.startswith(b"ID3"):
        return _id3v2_size(head)
    if not head.startswith(bytes(4)):
        return 0
    head += file.read(_STEP)
    zeros = len(head) - len(head.lstrip(b"\0"))
    # MP4 and MPEG headers start with zeros of their own.
    return next((skip for skip in range(max(zeros - 3, 0), zeros + 1) if AUDIO_START.match(head, skip)), 0)


def _size_after(file: BinaryIO, end: int) -> int:
    start = file.seek(max(end - _ID3V1_SIZE - _ID3V1_EXTENSION_SIZE, 0))
    try:
        tail = file.read(end - start)
    except OSError:  # What comes before a bad sector is still worth reading.
        return 0
    if tail[-32:].startswith(b"APETAGEX"):
        has_header = tail[-9] & 0x80
        return int.from_bytes(tail[-20:-16], "little") + (32 if has_header else 0)
    if tail.endswith(b"LYRICS200") and tail[-15:-9].isdigit():
        return int(tail[-15:-9]) + 15
    if tail[-10:].startswith(b"3DI"):
        return _id3v2_size(tail[-10:])
    if tail[-_ID3V1_SIZE:].startswith(b"TAG"):
        return len(tail) if tail.startswith(b"TAG+") else _ID3V1_SIZE
    return 0


def _id3v2_size(header: bytes) -> int:
    if not (found := _ID3V2.match(header)):
        return 0
    has_footer = found[1][0] & 0x10
    return sum(byte << 7 * place for place, byte in enumerate(found[2][::-1])) + (20 if has_footer else 10)
