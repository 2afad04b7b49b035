"""FLAC through libsndfile, which decodes a whole block without the GIL and is quick to import.

It also reads what FFmpeg refuses of AIFF, CAF and big-endian WAV, such as some channel layouts.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from birdid.audio.decoder import BLOCK_SAMPLES, FormatError
from birdid.audio.envelope import compare_with_declared_size

_UNKNOWN_LENGTH = 1 << 62


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Or soundfile would seek after every read, which is slow and fails near damage."""
        return False


class SndfileDecoder:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        # By name: through a Python file, libsndfile would take the GIL for every read and swallow its errors.
        self._file, self._name = file, os.fsencode(path) if os.name == "posix" else str(path)
        self.damage = compare_with_declared_size(file)
        try:
            with _Sequential(self._name) as sound:
                self.sample_rate, self.channels = sound.samplerate, sound.channels
                self.expected_frames = sound.frames if 0 < sound.frames < _UNKNOWN_LENGTH else None
        except (soundfile.SoundFileError, TypeError):  # It wants to be told the format of a `.raw`.
            raise FormatError("the header is damaged or cut off") from None

    def read(self, start: int) -> Iterator[np.ndarray]:
        position = start
        try:
            with _Sequential(self._name) as sound:
                dtype = "int16" if sound.subtype == "PCM_16" else "float32"
                if start:
                    sound.seek(start)
                # Not a frame too many, or it would stumble over a tag or padding after the last.
                most, end = BLOCK_SAMPLES // self.channels, self.expected_frames or _UNKNOWN_LENGTH
                while len(block := sound.read(min(most, max(end - position, 0)), dtype, always_2d=True)):
                    position += len(block)
                    yield block
            if position == self.expected_frames:
                return
        except soundfile.SoundFileError:
            pass
        # libsndfile gives up at the first fault. FFmpeg reads on, and says what is missing.
        from birdid.audio.ffmpeg import FfmpegDecoder

        rest = FfmpegDecoder(self._file)
        if (rest.sample_rate, rest.channels) != (self.sample_rate, self.channels):
            raise FormatError("the header is damaged: it does not describe the audio")
        self.damage = rest.damage
        if self.expected_frames is None:
            self.damage["not_closed"] = "not closed by the recorder: the header gives no length"
        yield from rest.read(position)
