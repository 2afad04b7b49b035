"""Where the chunks of a WAV file are, also when the recorder never finished its header."""

import os
import re
import struct
from typing import BinaryIO, NamedTuple

from birdid.audio.envelope import PADDING, end_before_padding

_CHUNK_HEADER = struct.Struct("<4sI")
_W64_CHUNK_HEADER = struct.Struct("<4s12xQ")
_W64_START = b"riff\x2e\x91\xcf\x11"
_W64_FIRST_CHUNK = 40
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_UNKNOWN_SIZE = 0xFFFFFFFF
_MOST_CHUNKS = 1000
_LARGEST_METADATA = 1 << 20
_LARGEST_STRAY_TAIL = 4096


class Chunk(NamedTuple):
    name: bytes
    offset: int
    size: int
    """The bytes that are really there."""
    claimed_size: int

    def read(self, file: BinaryIO) -> bytes:
        file.seek(self.offset)
        return file.read(min(self.size, _LARGEST_METADATA))


def is_wav(head: bytes) -> bool:
    is_riff = head[:4] in (b"RIFF", b"RIFX", b"RF64", b"BW64") and head[8:12] == b"WAVE"
    return is_riff or head.startswith(_W64_START)


def byte_order(head: bytes) -> str:
    """As `struct` and numpy write it."""
    return ">" if head.startswith(b"RIFX") else "<"


def list_chunks(file: BinaryIO) -> list[Chunk]:
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    head = file.read(8)
    if head == _W64_START:
        return _w64_chunks(file, file_size)
    header = struct.Struct(f"{byte_order(head)}4sI")

    def starts_chunk(position: int) -> bool:
        file.seek(position)
        found = file.read(8).ljust(8, b"\0")
        if found[:4] in (b"ID3\2", b"ID3\3", b"ID3\4"):  # as appended by tag editors
            return True
        return bool(_CHUNK_NAME.match(found)) and position + header.unpack(found)[1] <= file_size

    riff_end = 8 + header.unpack(head)[1]
    chunks: list[Chunk] = []
    position, long_data_size = 12, 0
    while position + 8 <= file_size and len(chunks) < _MOST_CHUNKS:
        file.seek(position)
        name, claimed = header.unpack(file.read(8))
        if not name.strip(PADDING) and any(chunk.name == b"data" for chunk in chunks):
            break
        offset = position + 8
        if name == b"ds64":
            sizes = file.read(16)
            riff_end = 8 + int.from_bytes(sizes[:8], "little")
            long_data_size = int.from_bytes(sizes[8:], "little")
        if name == b"data" and claimed == _UNKNOWN_SIZE:
            claimed = long_data_size
        size = min(claimed, file_size - offset)
        end = offset + size
        # A chunk of odd size should be followed by a pad byte, but AudioMoths and others leave it out.
        position = end + 1 if size % 2 and not starts_chunk(end) else end
        if name == b"data" and not starts_chunk(position):
            is_stale = riff_end < file_size and _goes_on(file, end, file_size)
            if is_stale or not claimed:
                size, position = file_size - offset, file_size
        chunks.append(Chunk(name, offset, size, claimed))
    return chunks


def _goes_on(file: BinaryIO, end: int, file_size: int) -> bool:
    """Whether there are samples after the `end` that the header gives, and not just padding."""
    return file_size - end > _LARGEST_STRAY_TAIL and end_before_padding(file) - end > _LARGEST_STRAY_TAIL


def _w64_chunks(file: BinaryIO, file_size: int) -> list[Chunk]:
    """Wave64 has longer names, which start as WAV's do, and sizes that include the chunk's header."""
    file.seek(16)
    riff_end = int.from_bytes(file.read(8), "little")
    chunks: list[Chunk] = []
    position = _W64_FIRST_CHUNK
    while (offset := position + _W64_CHUNK_HEADER.size) <= file_size and len(chunks) < _MOST_CHUNKS:
        file.seek(position)
        name, whole = _W64_CHUNK_HEADER.unpack(file.read(_W64_CHUNK_HEADER.size))
        claimed = max(whole - _W64_CHUNK_HEADER.size, 0) if whole < 1 << 62 else 0
        size = min(claimed, file_size - offset)
        is_stale = name == b"data" and riff_end < file_size and _goes_on(file, offset + size, file_size)
        if is_stale or (name == b"data" and not claimed):
            size = file_size - offset
        chunks.append(Chunk(name, offset, size, claimed))
        position = offset + size + -size % 8
    return chunks


def info_texts(body: bytes) -> dict[bytes, bytes]:
    """The entries of a LIST chunk of the kind INFO."""
    texts = {}
    position = 4 if body.startswith(b"INFO") else len(body)
    while position + 8 <= len(body):
        name, size = _CHUNK_HEADER.unpack_from(body, position)
        position += 8 + size
        texts[name] = body[position - size : position].partition(b"\0")[0]
        if body[position : position + 1] == b"\0":
            position += 1
    return texts
