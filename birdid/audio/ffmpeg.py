"""Every other format, through PyAV, which is slow to import.

That includes MP3: libsndfile stops at its guess of the length, and prints warnings that cannot be turned off.
"""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, cast

import av
import numpy as np

from birdid.audio.decoder import BLOCK_SAMPLES, MOST_CHANNELS, Faults, FormatError, cut_off
from birdid.audio.envelope import MP3_FRAME, PADDING, compare_with_declared_size, end_before_padding

# No playlists: FFmpeg would follow them to other files and hosts.
_CONTAINERS = (
    "wav,w64,aiff,caf,au,voc,nistsphere,ircam,flac,wv,ape,tta,mp3,ogg,aac,ac3,eac3,amr,"
    "mov,asf,matroska,avi,mpeg,mpegts,flv,mxf"
)
_EXACT_LENGTH = ("flac", "mov", "aiff", "wv", "ape", "tta", "mxf")
_EXACT_SEEK = ("flac", "mov", "aiff", "mp3", "aac", "ogg", "wav", "w64", "caf")  # WebM's times are rounded
_BARE_FRAMES = ("mp3", "aac", "ac3", "eac3", "flac")
"""Formats in which nothing marks the end of the audio, so that the decoder is handed whatever follows."""
_TAG = re.compile(rb"ID3|TAG|APETAGEX|LYRICSBEGIN")
_AAC_FRAME = re.compile(rb"\xff[\xf0\xf1\xf8\xf9]")
_MP3_LENGTH = re.compile(rb"(?:(?:Xing|Info)\0\0\0[\1\3\5\7\x09\x0b\x0d\x0f]|VBRI.{10})(....)", re.DOTALL)
_MPEG_PACK = b"\0\0\1\xba"
_PROBE_BYTES = 8192
_MOST_STRAY_BYTES = 8192
_LEAST_PADDING = 256
_LARGEST_OGG_PAGE = 65307
_WARM_UP_S = 1.0
_TOLERANCE_S = 0.05
_LONGEST_GAP_S = 600
_SCRAP_FRAMES, _MOST_SCRAPS = 64, 200
_UNDECODABLE = "damaged: some of it cannot be decoded"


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
        except (OSError, OverflowError, ValueError):  # a damaged header points anywhere
            return -1


def open_container(file: QuietFile) -> av.container.InputContainer:
    """FFmpeg guesses the format by counting patterns, and takes some MP3s for video."""
    file.seek(0)
    head = file.read(_PROBE_BYTES)
    is_mp3 = MP3_FRAME.match(head) and head.count(head[:2]) >= 4  # each frame starts alike
    try:
        container = _open_as(file, "mp3" if is_mp3 else None)
        if container.format.name == "mpeg" and not head.startswith(_MPEG_PACK):
            container.close()
            return _open_as(file, "mp3")
        return container
    except (av.FFmpegError, OSError, ValueError):
        if file.error:
            raise file.error from None
        if head[4:8] == b"ftyp":
            raise FormatError("the recording was never finished: this MP4 file has no usable index") from None
        raise FormatError("not audio in a format that birdid knows, or its header is damaged") from None


def _open_as(file: QuietFile, format_name: str | None) -> av.container.InputContainer:
    file.seek(0)
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
    return av.open(file, "r", format_name, container_options=options, metadata_errors="replace")


def is_mute_video(file: BinaryIO) -> bool:
    with open_container(QuietFile(file)) as container:
        return bool(container.streams.video) and not container.streams.audio


def _sound_track(container: av.container.InputContainer) -> av.AudioStream:
    """The first that can be decoded, made ready. Call it once for a container."""
    if not container.streams.audio:
        raise FormatError("it has no sound track")
    stream = next((one for one in container.streams.audio if one.codec_context is not None), None)
    if stream is None:
        raise FormatError("its sound is in an encoding that birdid cannot read: convert it to WAV or FLAC")
    codec = stream.codec_context
    codec.thread_count = 1
    # PyAV frees a layout with its own order of channels once for every frame, which aborts the process.
    # Where the loudspeakers stand is of no use here, so only their number is kept.
    layout = codec.layout
    codec.layout = f"{layout.nb_channels} channels" if layout.nb_channels else "mono"
    if layout.nb_channels > MOST_CHANNELS:
        raise FormatError(f"it has {layout.nb_channels} channels, and birdid reads at most {MOST_CHANNELS}")
    return stream


class FfmpegDecoder:
    def __init__(self, file: BinaryIO) -> None:
        self._source, self._file = file, QuietFile(file)
        self.damage: Faults = {}
        with open_container(self._file) as container:
            stream = _sound_track(container)
            # The first frame knows better than the header: HE-AAC doubles the rate that it declares.
            first = next(self._decode(container, stream), None)
            if first is None:
                raise FormatError("it holds no audio that can be decoded")
            self.sample_rate, self.channels = first.sample_rate, first.layout.nb_channels
            self._origin_s = first.time or 0.0
            length_s = (container.duration or 0) / av.time_base
            if stream.duration and stream.time_base:
                length_s = float(stream.duration * stream.time_base)
            self.expected_frames = round(length_s * self.sample_rate) if length_s > 0 else None
            name = container.format.name
        self._promised_frames = self.expected_frames if name.startswith(_EXACT_LENGTH) else None
        if name == "mp3":
            self._promised_frames = _stated_mp3_frames(file, self.sample_rate)

    def read(self, start: int) -> Iterator[np.ndarray]:
        rate, filled, scraps = self.sample_rate, 0, 0
        with open_container(self._file) as container:
            stream = _sound_track(container)
            position = None if self._seek(container, start / rate - _WARM_UP_S) else 0
            for time_s, run in _runs(self._decode(container, stream)):
                scraps += run.samples < _SCRAP_FRAMES
                if scraps > _MOST_SCRAPS:  # Going on would take hours.
                    raise FormatError("its times are damaged")
                stated = position if time_s is None else round((time_s - self._origin_s) * rate)
                if position is None:
                    position = start if stated is None else min(stated, start)
                # A damaged header can put a gap after every frame, so silence may not outgrow the sound.
                longest_gap_s = _LONGEST_GAP_S + min((position - 2 * filled) / rate, 0)
                if stated is not None and _TOLERANCE_S < (stated - position) / rate < longest_gap_s:
                    filled += stated - position
                    self.damage["damaged"] = "damaged: missing stretches count as silence, so times stay true"
                    step = BLOCK_SAMPLES // self.channels
                    for first in range(max(position, start), stated, step):
                        yield np.zeros((min(step, stated - first), self.channels), np.float32)
                    position = stated
                for samples in self._converted(run):
                    if position + len(samples) > start:
                        yield samples[max(start - position, 0) :]
                    position += len(samples)
            if self._file.error:
                raise self._file.error
            self._check_end(container.format.name, position)

    def _check_end(self, format_name: str, position: int | None) -> None:
        rate, expected = self.sample_rate, self._promised_frames or 0
        if position is not None and expected - position > 4 * _TOLERANCE_S * rate:
            self.damage["cut_off"] = cut_off(position / rate, expected / rate)
        elif format_name == "ogg" and not _ogg_is_finished(self._source):
            self.damage["cut_off"] = "cut off: the end of the Ogg stream is missing"
        else:
            self.damage.update(compare_with_declared_size(self._source))

    def _seek(self, container: av.container.InputContainer, time_s: float) -> bool:
        if time_s <= 0 or not container.format.name.startswith(_EXACT_SEEK):
            return False
        try:
            container.seek(round((time_s + self._origin_s) * av.time_base))
        except av.FFmpegError:
            container.seek(0)
        return True

    def _decode(
        self, container: av.container.InputContainer, stream: av.AudioStream
    ) -> Iterator[av.AudioFrame]:
        """A few stray bytes before the first frame or after the last cost no audio, and are no damage."""
        is_bare = container.format.name in _BARE_FRAMES
        stray, started = b"", False
        try:
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    content = bytes(packet)
                    if not is_bare or len(stray) > _MOST_STRAY_BYTES:
                        self.damage["damaged"] = _UNDECODABLE
                    elif content.strip(PADDING) and not _TAG.match(content.lstrip(PADDING)):
                        stray += content
                    continue
                if frames:
                    if stray and started:
                        self.damage["damaged"] = _UNDECODABLE
                    stray, started = b"", True
                    yield from frames
        except (av.FFmpegError, IndexError):  # PyAV raises the latter when a new stream appears midway
            is_padded = end_before_padding(self._source) < self._source.seek(0, os.SEEK_END) - _LEAST_PADDING
            if not is_padded and not container.format.name.startswith(_EXACT_LENGTH):
                self.damage["damaged"] = "damaged: the end cannot be read"
        if len(stray.strip(PADDING)) > _MOST_STRAY_BYTES:
            self.damage["damaged"] = _UNDECODABLE
        elif container.format.name == "aac" and _AAC_FRAME.match(stray):
            self.damage["cut_off"] = "cut off: it ends in the middle of a frame"

    def _converted(self, run: av.AudioFrame) -> list[np.ndarray]:
        """As floats of the first frame's rate and channels, which joined MP3s may change."""
        same_channels = run.layout.nb_channels == self.channels
        as_declared = same_channels and run.sample_rate == self.sample_rate
        if as_declared and run.format.name == "fltp" and self.channels <= 2:
            return [np.ascontiguousarray(run.to_ndarray().T)]
        try:
            layout = run.layout if same_channels else f"{self.channels}c"
            resampler = av.AudioResampler("flt", layout, self.sample_rate)
            frames = resampler.resample(run) + resampler.resample(None)
        except (av.FFmpegError, ValueError):
            self.damage["damaged"] = _UNDECODABLE
            return []
        return [frame.to_ndarray().reshape(-1, self.channels) for frame in frames]


def _runs(frames: Iterator[av.AudioFrame]) -> Iterator[tuple[float | None, av.AudioFrame]]:
    """Runs of like frames without a gap, and their times. Converting frame by frame doubles the cost."""
    queue, first_s, first_pts = av.AudioFifo(), None, None
    tick_s, rate, channels, longest = 0.0, 1, 0, 0
    for frame in frames:
        pts, frame.pts = frame.pts, None  # or the queue would insist on exact times
        if queued := queue.samples:
            late_s = 0 if pts is None or first_pts is None else (pts - first_pts) * tick_s - queued / rate
            # The queue does not check the channels, and would read ones that are not there.
            if late_s <= _TOLERANCE_S and queued < longest and frame.layout.nb_channels == channels:
                try:
                    queue.write(frame)
                    continue
                except ValueError:  # another rate
                    pass
            yield first_s, cast(av.AudioFrame, queue.read())
        queue, first_pts, tick_s = av.AudioFifo(), pts, float(frame.time_base or 0)
        rate, channels = frame.sample_rate, frame.layout.nb_channels
        longest = BLOCK_SAMPLES // max(channels, 4)
        first_s = pts * tick_s if pts is not None and tick_s else None
        queue.write(frame)
    if run := queue.samples and queue.read():
        yield first_s, run


def _stated_mp3_frames(file: BinaryIO, rate: int) -> int | None:
    """The least that its first frame promises. FFmpeg guesses a length instead if the file is padded."""
    file.seek(0)
    if not (found := _MP3_LENGTH.search(file.read(64))):
        return None
    trimmed = 3  # at most, as the encoder's delay and padding
    return (int.from_bytes(found[1]) - trimmed) * (1152 if rate >= 32000 else 576)


def _ogg_is_finished(file: BinaryIO) -> bool:
    """Whether the last page has the end-of-stream flag."""
    file.seek(max(end_before_padding(file) - _LARGEST_OGG_PAGE, 0))
    last_page = file.read(_LARGEST_OGG_PAGE).rpartition(b"OggS\0")[2]
    return bool(last_page and last_page[0] & 4)
