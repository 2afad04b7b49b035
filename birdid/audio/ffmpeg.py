"""Every other format, through PyAV, which is slow to import.

That includes MP3: libsndfile stops at its guess of the length, and prints warnings that cannot be turned off.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO, cast

import av
import numpy as np

from birdid.audio.decoder import BLOCK_SAMPLES, Faults, FormatError, cut_off

# No playlists: FFmpeg would follow them to other files and hosts.
_CONTAINERS = "wav,w64,aiff,caf,au,flac,wv,mp3,ogg,mov,aac,amr,asf,matroska,avi,mpeg,mpegts"
_EXACT_LENGTH = ("flac", "mov", "aiff")
_EXACT_SEEK = (*_EXACT_LENGTH, "mp3", "aac", "ogg", "wav", "w64", "caf")  # WebM's times are rounded
_RUN_FRAMES = BLOCK_SAMPLES // 4
_LARGEST_OGG_PAGE = 65307
_WARM_UP_S = 1.0
_TOLERANCE_S = 0.05
_LONGEST_GAP_S = 600


class QuietFile:
    """Answers a failure as FFmpeg expects, because PyAV prints a traceback for what a file raises."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.tell = file, file.tell
        self.error: OSError | None = None

    def read(self, size: int) -> bytes:
        try:
            return self._file.read(size)
        except OSError as error:
            self.error = error
            return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return self._file.seek(offset, whence)
        except OSError:  # a damaged header points anywhere
            return -1


def open_container(file: QuietFile) -> av.container.InputContainer:
    file.seek(0)
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    try:
        return av.open(file, "r", container_options=options, metadata_errors="replace")
    except (av.FFmpegError, OSError, ValueError):
        if file.error:
            raise file.error from None
        file.seek(4)
        if file.read(4) == b"ftyp":
            raise FormatError("the recording was never finished: this MP4 file has no usable index") from None
        raise FormatError("not audio in a format that birdid knows, or its header is damaged") from None


class FfmpegDecoder:
    def __init__(self, file: BinaryIO) -> None:
        self._file = QuietFile(file)
        self.damage: Faults = {}
        with open_container(self._file) as container:
            if not container.streams.audio:
                raise FormatError("it has no sound track")
            stream = container.streams.audio[0]
            # The first frame knows better than the header: HE-AAC doubles the rate that it declares.
            first = next(self._decode(container), None)
            if first is None:
                raise FormatError("it holds no audio that can be decoded")
            self.sample_rate, self.channels = first.sample_rate, first.layout.nb_channels
            self._layout, self._origin_s = first.layout, first.time or 0.0
            length_s = (container.duration or 0) / av.time_base
            if stream.duration and stream.time_base:
                length_s = float(stream.duration * stream.time_base)
            self.expected_frames = round(length_s * self.sample_rate) if length_s > 0 else None
            # An MP3 states its length only in a Xing header, which also sets a start time.
            name = container.format.name
            self._length_is_exact = name.startswith(_EXACT_LENGTH) or (
                name == "mp3" and bool(stream.start_time)
            )

    def read(self, start: int) -> Iterator[np.ndarray]:
        rate = self.sample_rate
        with open_container(self._file) as container:
            position = None if self._seek(container, start / rate - _WARM_UP_S) else 0
            for time_s, run in _joined(self._decode(container)):
                stamped = position if time_s is None else round((time_s - self._origin_s) * rate)
                if position is None:
                    position = start if stamped is None else min(stamped, start)
                if stamped is not None and _TOLERANCE_S < (stamped - position) / rate < _LONGEST_GAP_S:
                    self.damage["damaged"] = (
                        "damaged: missing stretches count as silence, so that times stay true"
                    )
                    for first in range(max(position, start), stamped, rate):
                        yield np.zeros((min(rate, stamped - first), self.channels), np.float32)
                    position = stamped
                for samples in self._converted(run):
                    if position + len(samples) > start:
                        yield samples[max(start - position, 0) :]
                    position += len(samples)
            if self._file.error:
                raise self._file.error
            if container.format.name == "ogg" and not _ogg_is_finished(self._file):
                self.damage["cut_off"] = "cut off: the end of the Ogg stream is missing"
        expected = self.expected_frames or 0
        if self._length_is_exact and position is not None and expected - position > 4 * _TOLERANCE_S * rate:
            self.damage["cut_off"] = cut_off(position / rate, expected / rate)

    def _seek(self, container: av.container.InputContainer, time_s: float) -> bool:
        if time_s <= 0 or not container.format.name.startswith(_EXACT_SEEK):
            return False
        try:
            container.seek(round((time_s + self._origin_s) * av.time_base))
        except av.FFmpegError:
            container.seek(0)
        return True

    def _decode(self, container: av.container.InputContainer) -> Iterator[av.AudioFrame]:
        stream = container.streams.audio[0]
        if stream.codec_context is None:
            raise FormatError(
                "its sound is in an encoding that birdid cannot read: convert it to WAV or FLAC"
            )
        stream.codec_context.thread_count = 1
        try:
            for packet in container.demux(stream):
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self.damage["damaged"] = "damaged: some of it cannot be decoded"
        except (av.FFmpegError, IndexError):  # PyAV raises the latter when a new stream appears midway
            self.damage["damaged"] = "damaged: the end cannot be read"

    def _converted(self, run: av.AudioFrame) -> list[np.ndarray]:
        """As floats of the first frame's rate and channels, which joined MP3s may change."""
        as_declared = (run.sample_rate, run.layout.nb_channels) == (self.sample_rate, self.channels)
        if as_declared and run.format.name == "fltp" and self.channels <= 2:
            return [np.ascontiguousarray(run.to_ndarray().T)]
        resampler = av.AudioResampler("flt", self._layout, self.sample_rate)
        try:
            frames = resampler.resample(run) + resampler.resample(None)
        except (av.FFmpegError, ValueError):
            self.damage["damaged"] = "damaged: some of it cannot be decoded"
            return []
        return [frame.to_ndarray().reshape(-1, self.channels) for frame in frames]


def _joined(frames: Iterator[av.AudioFrame]) -> Iterator[tuple[float | None, av.AudioFrame]]:
    """Runs of like frames without a gap, and their times. Converting frame by frame doubles the cost."""
    queue, first_s, first_pts, tick_s, rate = av.AudioFifo(), None, None, 0.0, 1
    for frame in frames:
        pts, frame.pts = frame.pts, None  # or the queue would insist on exact times
        if queued := queue.samples:
            late_s = 0 if pts is None or first_pts is None else (pts - first_pts) * tick_s - queued / rate
            if late_s <= _TOLERANCE_S and queued < _RUN_FRAMES:
                try:
                    queue.write(frame)
                    continue
                except ValueError:  # another rate or other channels
                    pass
            yield first_s, cast(av.AudioFrame, queue.read())
        queue, first_pts, tick_s, rate = av.AudioFifo(), pts, float(frame.time_base or 0), frame.sample_rate
        first_s = pts * tick_s if pts is not None and tick_s else None
        queue.write(frame)
    if run := queue.samples and queue.read():
        yield first_s, run


def _ogg_is_finished(file: QuietFile) -> bool:
    """Whether the last page has the end-of-stream flag."""
    file.seek(max(file.seek(0, os.SEEK_END) - _LARGEST_OGG_PAGE, 0))
    last_page = file.read(_LARGEST_OGG_PAGE).rpartition(b"OggS\0")[2]
    return bool(last_page and last_page[0] & 4)
