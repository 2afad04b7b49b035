"""What `stream` asks of the reader of each file format."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

import numpy as np

BLOCK_SAMPLES = 1 << 19
"""In one block, over all channels: few enough to stay in the processor's cache."""

MOST_CHANNELS = 64

Fault = Literal[
    "cut_off",
    "not_closed",
    "damaged",
    "disk_error",
    "invalid_samples",
    "silent",
    "partly_silent",
    "never_triggered",
    "clipped",
]
Faults = dict[Fault, str]
"""What is wrong with a recording: each kind, with the words for it that a user sees."""


class FormatError(Exception):
    """The bytes are not audio that can be read. `stream` adds the file's name."""


class Decoder(Protocol):
    sample_rate: int
    channels: int
    damage: Faults
    """Why some of the recording is missing. Complete once `read` has reached the end."""

    @property
    def expected_frames(self) -> int | None: ...

    def read(self, start: int) -> Iterator[np.ndarray]:
        """Blocks of (frames, channels) from frame `start` to the end: int16, or float32 from -1 to 1."""
        ...


def cut_off(found_s: float, claimed_s: float) -> str:
    return f"cut off: {found_s:.1f} s are there of the {claimed_s:.1f} s that the header claims"


def take(blocks: Iterator[np.ndarray], frames: int) -> Iterator[np.ndarray]:
    """The first `frames` frames, without reading a block too many."""
    while frames > 0 and (block := next(blocks, None)) is not None:
        yield block[:frames]
        frames -= len(block)


def open_file(path: Path) -> BinaryIO:
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        os.scandir(path).close()  # raises the reason why `find` could not list it
    if not stat.S_ISREG(mode):  # opening a pipe would wait for ever
        raise FormatError("not an ordinary file")
    # Without its name, from which FFmpeg would guess a format and then find sound in random bytes.
    return os.fdopen(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")
