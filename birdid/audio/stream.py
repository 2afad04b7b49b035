"""The samples of a recording in any format, block by block, with an account of what was wrong."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from birdid.audio import riff
from birdid.audio.decoder import MOST_CHANNELS, Decoder, Faults, FormatError, open_file, take
from birdid.audio.envelope import without_tags
from birdid.audio.levels import Levels
from birdid.audio.triggered import StoredTimes, TriggeredDecoder, is_triggered
from birdid.audio.wav import WavDecoder, convert_first
from birdid.errors import AudioError

SAMPLE_RATES = range(1000, 2_000_001)
MOST_SAMPLES_A_SECOND = 8_000_000
"""Over all channels. It bounds the memory that a window takes."""
LONGEST_DAYS = 49
"""Times in a recording are kept as milliseconds in 32 bits."""

_HEAD_BYTES = 1024
_UNREADABLE = {
    ".zc": "a zero-crossing file holds no sound: use the recorder's full-spectrum WAV files",
    ".sud": "SUD is SoundTrap's own compression, which birdid cannot read: extract WAV with SoundTrap Host",
}


class AudioStream:
    """One open recording. `duration_s`, `partial` and `faults` are complete after the last block."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.duration_s = 0.0
        self._levels = Levels()
        self._read_error: Faults = {}
        with _naming(path):
            self._file = open_file(path)
            try:
                self._decoder = _choose_decoder(without_tags(self._file), path)
            except BaseException:
                self._file.close()
                raise
        self.sample_rate, self.channels = self._decoder.sample_rate, self._decoder.channels

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    @property
    def expected_s(self) -> float | None:
        """The length as far as it is known without decoding. For MP3 and AAC it may be a guess."""
        with _naming(self.path):
            frames = self._decoder.expected_frames
        return None if frames is None else frames / self.sample_rate

    def length_s(self) -> float:
        """`expected_s` or, where the header gives none, the length found by decoding it all."""
        return self.expected_s or sum(map(len, self.blocks())) / self.sample_rate

    @property
    def partial(self) -> bool:
        return bool(self._decoder.damage or self._read_error)

    @property
    def faults(self) -> Faults:
        triggered = isinstance(self._decoder, TriggeredDecoder)
        return self._decoder.damage | self._read_error | self._levels.faults(triggered)

    @property
    def notes(self) -> list[str]:
        return list(self.faults.values())

    def blocks(self, start_s: float = 0, end_s: float | None = None) -> Iterator[np.ndarray]:
        """Finite float32 arrays of (frames, channels), at the file's own rate. One iteration at a time."""
        start = max(round(start_s * self.sample_rate), 0)
        decoded = self._decoder.read(start)
        if end_s is not None:
            decoded = take(decoded, round(end_s * self.sample_rate) - start)
        frames, self.duration_s, self._levels = 0, 0.0, Levels()
        try:
            with _naming(self.path):
                for block in decoded:
                    frames += len(block)
                    self.duration_s = frames / self.sample_rate
                    yield self._levels.checked(block)
        except AudioError as error:
            if not frames:
                raise
            words = f"unreadable after {self.duration_s:.1f} s: {error.reason}"
            self._read_error = {"disk_error" if error.disk_error else "damaged": words}
        if not frames and not start and end_s is None:
            raise AudioError(self.path, "it holds no audio that can be decoded")


def open_audio(path: str | Path) -> AudioStream:
    """A context manager. The format is told from the content, not from the name."""
    return AudioStream(Path(path))


def stored_times(path: str | Path) -> StoredTimes | None:
    """For a triggered recording, which other programs play without its silences. Raises AudioError."""
    path = Path(path)
    with _naming(path), open_file(path) as file:
        if not is_triggered(path.name, file.read(_HEAD_BYTES)):
            return None
        decoder = _choose_decoder(without_tags(file), path)
        return decoder.stored_times() if isinstance(decoder, TriggeredDecoder) else None


def read_mono(
    path: str | Path,
    sample_rate: int | None,
    start_s: float = 0,
    end_s: float | None = None,
    channel: int | None = None,
) -> tuple[np.ndarray, int]:
    """One `channel`, from 1, or the mean of all, at `sample_rate` or the file's own, and that rate."""
    import soxr

    with open_audio(path) as audio:
        rate = sample_rate or audio.sample_rate
        weights = np.full(audio.channels, 1 / audio.channels, np.float32)
        if channel:
            weights = (np.arange(1, audio.channels + 1) == channel).astype(np.float32)
        blocks = (b[:, 0] if audio.channels == 1 else b @ weights for b in audio.blocks(start_s, end_s))
        nothing = np.empty(0, np.float32)
        if rate == audio.sample_rate:
            return np.concatenate([nothing, *blocks]), rate
        resampler = soxr.ResampleStream(audio.sample_rate, rate, 1)
        pieces = [*map(resampler.resample_chunk, blocks), resampler.resample_chunk(nothing, last=True)]
        return np.concatenate(pieces), rate


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise AudioError(path, str(error)) from None
    except OSError as error:
        raise AudioError(path, f"cannot be read: {error.strerror or error}", disk_error=True) from None


def _choose_decoder(file: BinaryIO, path: Path) -> Decoder:
    head = file.read(_HEAD_BYTES)
    if not head:
        raise FormatError("the file is empty (0 bytes)")
    if head.startswith(b"WAac"):
        raise FormatError(convert_first("WAC"))
    if path.suffix.lower() in _UNREADABLE:
        raise FormatError(_UNREADABLE[path.suffix.lower()])
    decoder = _decoder_for(file, path, head)
    _check_limits(decoder)
    return TriggeredDecoder(decoder) if decoder.channels == 1 and is_triggered(path.name, head) else decoder


def _check_limits(decoder: Decoder) -> None:
    rate, channels = decoder.sample_rate, decoder.channels
    if rate not in SAMPLE_RATES or channels > MOST_CHANNELS:
        limits = f"birdid reads 1 kHz to 2 MHz, and up to {MOST_CHANNELS} channels"
        raise FormatError(f"its header gives {rate} Hz and {channels} channels: {limits}")
    if rate * channels > MOST_SAMPLES_A_SECOND:
        raise FormatError(
            f"{channels} channels at {rate} Hz are over the limit of {MOST_SAMPLES_A_SECOND:,} samples"
            " a second: save fewer channels, or a lower rate"
        )
    if decoder.expected_frames == 0:
        raise FormatError("it has only a header, and no samples")
    if (decoder.expected_frames or 0) > LONGEST_DAYS * 86400 * rate:
        raise FormatError(f"it is longer than {LONGEST_DAYS} days: split it")


def _decoder_for(file: BinaryIO, path: Path, head: bytes) -> Decoder:
    if (
        riff.is_wav(head)
        and (wav := WavDecoder(file, riff.list_chunks(file), riff.byte_order(head))).is_uncompressed
    ):
        return wav
    if head.startswith(b"fLaC"):
        with suppress(FormatError):
            return _sndfile_decoder(file, path)
    from birdid.audio.ffmpeg import FfmpegDecoder

    try:
        return FfmpegDecoder(file)
    except FormatError:
        if head.startswith((b"FORM", b"caff", b"RIFX")):
            return _sndfile_decoder(file, path)
        raise


def _sndfile_decoder(file: BinaryIO, path: Path) -> Decoder:
    from birdid.audio.sndfile import SndfileDecoder

    return SndfileDecoder(file, path)
