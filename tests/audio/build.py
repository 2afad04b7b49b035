"""Recordings as recorders write them, built by hand."""

import struct

import av
import numpy as np

RATE = 16000


def chirp(seconds, rate=RATE):
    """No two stretches are alike, so a shift in time shows."""
    time = np.arange(round(seconds * rate)) / rate
    return (10000 * np.sin(2 * np.pi * (300 * time + 40 * time**2))).astype(np.int16)


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body + b"\0" * (len(body) % 2)


def wav(samples=None, before=b"", after=b"", claimed=None, rate=RATE, encoding=1):
    samples = chirp(0.05) if samples is None else samples
    width = samples.itemsize
    description = chunk(b"fmt ", struct.pack("<HHIIHH", encoding, 1, rate, rate * width, width, 8 * width))
    data = chunk(b"data", samples.tobytes(), claimed)
    size = 4 + len(before + description + after) + (len(data) if claimed is None else 8 + claimed)
    return chunk(b"RIFF", b"WAVE" + before + description + data + after, min(size, 0xFFFFFFFF))


def comment(text, artist="AudioMoth 0123456789ABCDEF"):
    entries = chunk(b"ICMT", text.encode().ljust(384, b"\0")) + chunk(
        b"IART", artist.encode().ljust(32, b"\0")
    )
    return chunk(b"LIST", b"INFO" + entries)


def guano(*lines):
    return chunk(b"guan", "\n".join(["GUANO|Version: 1.0", *lines]).encode())


def wamd(fields):
    return chunk(b"wamd", b"".join(struct.pack("<HI", key, len(text)) + text for key, text in fields.items()))


def bext(originator, time):
    return chunk(b"bext", (bytes(256) + originator.ljust(64, b"\0") + time).ljust(602, b"\0"))


def gap_marker(units):
    return np.array([1 if units >> bit & 1 else -1 for bit in range(32)] + [0] * 224, np.int16)


def encode(path, samples, codec, rate=RATE, tags=None, options=None, codec_options=None):
    with av.open(str(path), "w", options=options or {}) as container:
        container.metadata.update(tags or {})
        stream = container.add_stream(codec, rate=rate, layout="mono", options=codec_options or {})
        stream.bit_rate = 64000
        frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


def video(path, samples=None):
    codec = "pcm_s16le" if path.suffix == ".avi" else "aac"
    with av.open(str(path), "w") as container:
        picture = container.add_stream("mpeg4", rate=25, width=16, height=16)
        sound = None if samples is None else container.add_stream(codec, rate=RATE, layout="mono")
        container.mux(picture.encode(av.VideoFrame(16, 16, "yuv420p")) + picture.encode(None))
        if sound:
            frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(sound.encode(frame) + sound.encode(None))
    return path
