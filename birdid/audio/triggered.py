"""AudioMoth's triggered recordings (T.WAV), with the silence that the recorder left out put back.

In place of each quiet stretch the recorder writes a marker of 256 samples: 32 of -1 or 1, which spell the
stretch's length in units of 256 samples, lowest bit first, and then zeros.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from birdid.audio.decoder import BLOCK_SAMPLES, Decoder, FormatError, take

_MARKER, _BITS = 256, 32
_LONGEST_DAYS = 7
_NAME = re.compile(r"\d{8}_\d{6}T(?![A-Za-z0-9])")
_COMMENT = re.compile(rb"(?:by AudioMoth|deployment)[^\0]*(?:threshold|trigger)")


def is_triggered(name: str, head: bytes) -> bool:
    return bool(_NAME.search(name) or _COMMENT.search(head))


class StoredTimes(NamedTuple):
    """The start, both ends of each silence and the end: in the recording, and in the file as it is."""

    true_s: np.ndarray
    stored_s: np.ndarray

    def of(self, true_s: np.ndarray) -> np.ndarray:
        return np.interp(true_s, self.true_s, self.stored_s)


class TriggeredDecoder:
    def __init__(self, stored: Decoder) -> None:
        self._stored = stored
        self.sample_rate, self.channels = stored.sample_rate, stored.channels
        self.damage = stored.damage

    @cached_property
    def gaps(self) -> dict[int, int]:
        """From each marker's position among the stored samples to the samples that it stands for."""
        gaps: dict[int, int] = {}
        position, tail = 0, np.empty(0, np.int16)
        for block in self._stored.read(0):
            samples = np.concatenate([tail, block[:, 0]])
            gaps.update((position + index, length) for index, length in _markers(samples))
            tail = samples[1 - _MARKER :]
            position += len(samples) - len(tail)
        if sum(gaps.values()) > _LONGEST_DAYS * 86400 * self.sample_rate:
            raise FormatError(f"damaged: its silences between triggers add up to over {_LONGEST_DAYS} days")
        return gaps

    @property
    def expected_frames(self) -> int | None:
        stored = self._stored.expected_frames
        return None if stored is None else stored + sum(self.gaps.values()) - _MARKER * len(self.gaps)

    def stored_times(self) -> StoredTimes:
        true, stored, left_out = [0], [0], 0
        for marker, length in self.gaps.items():
            stored += [marker, marker + _MARKER]
            true += [marker + left_out, marker + left_out + length]
            left_out += length - _MARKER
        end = self._stored.expected_frames or sum(map(len, self._stored.read(0)))
        seconds = np.array([[*true, end + left_out], [*stored, end]]) / self.sample_rate
        return StoredTimes(*seconds)

    def read(self, start: int) -> Iterator[np.ndarray]:
        stored_at, skip = 0, start
        for marker, length in self.gaps.items():
            if skip < marker - stored_at:
                yield from take(self._stored.read(stored_at + skip), marker - stored_at - skip)
            skip = max(skip - (marker - stored_at), 0)
            for first in range(skip, length, BLOCK_SAMPLES):
                yield np.zeros((min(BLOCK_SAMPLES, length - first), 1), np.int16)
            stored_at, skip = marker + _MARKER, max(skip - length, 0)
        yield from self._stored.read(stored_at + skip)
        self.damage = self._stored.damage


def _markers(samples: np.ndarray) -> Iterator[tuple[int, int]]:
    """At any position: the recorder aligns them in the file, but an editor changes the header's size."""
    if len(samples) < _MARKER:
        return
    windows = sliding_window_view(samples, _MARKER)
    candidates = np.flatnonzero((np.abs(windows[:, _BITS - 1]) == 1) & (windows[:, _BITS] == 0))
    for column in range(_MARKER):
        candidates = candidates[np.abs(windows[candidates, column]) == (column < _BITS)]
    for index in candidates.tolist():
        units = sum(1 << bit for bit in range(_BITS) if windows[index, bit] == 1)
        if units:
            yield index, units * _MARKER
