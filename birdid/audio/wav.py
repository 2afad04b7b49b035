"""Uncompressed WAV and Wave64, read straight into arrays.

libsndfile trusts a header that claims too few samples, and takes three times as long to make floats.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from birdid.audio.decoder import BLOCK_SAMPLES, Faults, FormatError, cut_off
from birdid.audio.riff import Chunk

_INTEGER, _FLOAT, _EXTENSIBLE, _W4V = 1, 3, 0xFFFE, 0x5741
_WIDTHS = {_INTEGER: (1, 2, 3, 4), _FLOAT: (4, 8)}
_FORMAT = "HHIIHH"


class WavDecoder:
    def __init__(self, file: BinaryIO, chunks: list[Chunk], byte_order: str) -> None:
        first = {chunk.name: chunk for chunk in reversed(chunks)}
        description = first[b"fmt "].read(file) if b"fmt " in first else b""
        if len(description) < struct.calcsize(_FORMAT) or b"data" not in first:
            raise FormatError("the WAV header is damaged or cut off")
        fields = struct.unpack_from(byte_order + _FORMAT, description)
        self._encoding, self.channels, self.sample_rate, _, frame_size, bits = fields
        if self._encoding == _EXTENSIBLE:
            # Writers of big-endian files disagree on which half of the field holds it.
            self._encoding = max(struct.unpack(f"{byte_order}HH", description[24:28].ljust(4, b"\0")))
        if self._encoding == _W4V:
            raise FormatError(convert_first("W4V"))
        if not self.channels or not self.sample_rate:
            raise FormatError("the WAV header is damaged: it gives no channels or no sample rate")
        self._file, self._data, self._order = file, first[b"data"], byte_order
        self._width = 4 if (bits, frame_size) == (24, 4 * self.channels) else -(-bits // 8)
        self.is_uncompressed = self._width in _WIDTHS.get(self._encoding, ())
        self._frame_size = max(self._width, 1) * self.channels
        self.expected_frames = self._data.size // self._frame_size
        self.damage = self._compare_with_header()

    def _compare_with_header(self) -> Faults:
        claimed = self._data.claimed_size // self._frame_size
        found_s, claimed_s = self.expected_frames / self.sample_rate, claimed / self.sample_rate
        if claimed > self.expected_frames:
            return {"cut_off": cut_off(found_s, claimed_s)}
        if claimed < self.expected_frames:
            lengths = f"the header claims {claimed_s:.1f} s, {found_s:.1f} s are there"
            return {"not_closed": f"not closed by the recorder: {lengths}"}
        return {}

    def read(self, start: int) -> Iterator[np.ndarray]:
        block_frames = max(BLOCK_SAMPLES // self.channels, 1)
        for first in range(start, self.expected_frames, block_frames):
            wanted = min(block_frames, self.expected_frames - first) * self._frame_size
            raw = np.empty(wanted + 1, np.uint8)  # one spare byte, for reading 24 bits as 32
            self._file.seek(self._data.offset + first * self._frame_size)
            if self._file.readinto(raw[:wanted]) < wanted:  # type: ignore[attr-defined]
                raise FormatError("the file shrank while it was being read")
            yield self._samples(raw).reshape(-1, self.channels)

    def _samples(self, raw: np.ndarray) -> np.ndarray:
        if self._encoding == _FLOAT:
            with np.errstate(over="ignore", invalid="ignore"):
                return raw[:-1].view(f"{self._order}f{self._width}").astype(np.float32, copy=False)
        if self._width == 1:
            return (raw[:-1].astype(np.int16) - 128) << 8
        if self._width == 2:
            return raw[:-1].view(f"{self._order}i2").astype(np.int16, copy=False)
        words = np.ndarray((len(raw) - 1) // self._width, f"{self._order}i4", raw, strides=self._width)
        if self._width == 3:
            words = words << 8 if self._order == "<" else words & ~0xFF
        return np.multiply(words, np.float32(2**-31), dtype=np.float32)


def convert_first(wildlife_acoustics_format: str) -> str:
    return (
        f"{wildlife_acoustics_format} is Wildlife Acoustics' own compression, which birdid cannot read: "
        "convert it to WAV with their free Kaleidoscope Lite"
    )
