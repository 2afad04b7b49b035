"""Tags, padding, byte orders, channel layouts and cuts, in each container."""

import os
import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from birdid.audio.stream import open_audio, stored_times
from birdid.errors import AudioError
from tests.audio.build import RATE, chirp, chunk, encode, gap_marker, video, wav

CODECS = {"wav": "pcm_s16le", "w64": "pcm_s16le", "aiff": "pcm_s16be", "flac": "flac"}
CODECS |= {"mp3": "libmp3lame", "aac": "aac", "opus": "libopus", "m4a": "aac"}

PICTURE = np.random.default_rng(0).bytes(30_000)
ID3V1 = b"TAG" + b"A title".ljust(125, b"\0")
ID3V2 = b"ID3\3\0\0\0\0\x10\0" + PICTURE[:2048]


def ape_edge(flags):
    return b"APETAGEX" + struct.pack("<IIII8x", 2000, len(PICTURE) + 32, 1, flags)


WRAPPINGS = {
    "id3v1": (b"", ID3V1),
    "ape": (b"", ape_edge(0xA0000000) + PICTURE + ape_edge(0x80000000) + ID3V1),
    "lyrics": (b"", b"LYRICSBEGININD0000210000021LYRICS200" + ID3V1),
    "zeros": (b"", bytes(100_000)),
    "erased flash": (b"", b"\xff" * 9000),
    "id3v2 behind": (b"", ID3V2),
    "id3v2 in front": (ID3V2 + bytes(300), b""),
}


def read(path, content=None):
    if content is not None:
        path.write_bytes(content)
    with open_audio(path) as audio:
        return np.concatenate(list(audio.blocks())), audio


@pytest.mark.parametrize("suffix", CODECS)
def test_tags_and_padding_are_no_damage(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", chirp(2), CODECS[suffix])
    whole, content = read(path)[0], path.read_bytes()
    for name, (before, after) in WRAPPINGS.items():
        samples, audio = read(path, before + content + after)
        assert audio.faults == {}, name
        assert len(whole) <= len(samples) < len(whole) + 0.1 * RATE, name
        np.testing.assert_array_equal(samples[: len(whole)], whole, name)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *((suffix, codec) for suffix, codec in CODECS.items() if suffix != "m4a"),
        *[("wav", "adpcm_ms"), ("w64", "pcm_mulaw"), ("caf", "pcm_s16le"), ("au", "pcm_s16be")],
        *[("wma", "wmav2"), ("webm", "libopus"), ("avi", "pcm_s16le"), ("wv", "wavpack")],
    ],
)
def test_half_a_file_is_partial(tmp_path, suffix, codec):
    path = encode(tmp_path / f"a.{suffix}", chirp(8), codec)
    assert not read(path)[1].partial
    _, audio = read(path, path.read_bytes()[: path.stat().st_size // 2 + 41])
    assert 2 < audio.duration_s < 6
    assert "cut_off" in audio.faults


def test_an_mp3_whose_second_half_was_zeroed_is_partial(tmp_path):
    content = encode(tmp_path / "a.mp3", chirp(8), "libmp3lame").read_bytes()
    _, audio = read(tmp_path / "a.mp3", content[: len(content) // 2].ljust(len(content), b"\0"))
    assert "cut_off" in audio.faults


def test_an_mp3_with_the_patterns_of_a_video(tmp_path):
    content = bytearray(encode(tmp_path / "a.mp3", np.zeros(8 * RATE, np.int16), "libmp3lame").read_bytes())
    frame_size = 288
    for frame_end in range(len(content), 1000, -frame_size):
        content[frame_end - 40 : frame_end - 28] = b"\0\0\1\xc0\0\6\x80\x80\5\x21\0\1"
    assert read(tmp_path / "a.mp3", content)[1].duration_s == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"])
def test_big_endian_wav(tmp_path, subtype):
    path = tmp_path / "a.wav"
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, (999, 2)), RATE, subtype, "BIG")
    samples, audio = read(path)
    np.testing.assert_allclose(samples, soundfile.read(path)[0], atol=1e-6)
    assert audio.faults == {}


@pytest.mark.parametrize(
    ("layout_tag", "channels"), [(0x7B0006, 6), (0x800008, 8), (0x900010, 16), (0xCC0018, 24)]
)
def test_channels_in_an_order_of_their_own(tmp_path, layout_tag, channels):
    """In a process of its own, since the fault that this guards against aborts Python."""
    path = tmp_path / "a.aiff"
    soundfile.write(path, np.tile(np.arange(channels, dtype=np.int16), (RATE, 1)), RATE)
    chunks = b"CHAN" + struct.pack(">II8x", 12, layout_tag) + path.read_bytes()[12:]
    path.write_bytes(b"FORM" + struct.pack(">I", 4 + len(chunks)) + b"AIFF" + chunks)
    script = (
        "import sys; from birdid.audio.stream import open_audio\n"
        "from birdid.audio.metadata.read import read_metadata\n"
        "read_metadata(sys.argv[1])\n"
        "with open_audio(sys.argv[1]) as audio: print(*(list(audio.blocks())[-1][-1] * 32768).astype(int))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed.split() == [str(channel) for channel in range(channels)]


def test_joined_mp3s_that_go_from_stereo_to_mono(tmp_path):
    soundfile.write(tmp_path / "stereo.mp3", np.stack([chirp(2), chirp(2)], 1), RATE)
    mono = encode(tmp_path / "mono.mp3", chirp(2), "libmp3lame")
    samples, _ = read(tmp_path / "a.mp3", (tmp_path / "stereo.mp3").read_bytes() + mono.read_bytes())
    assert samples.shape == (pytest.approx(4 * RATE, abs=0.3 * RATE), 2)


@pytest.mark.parametrize("suffix", ["mov", "avi", "mkv", "mts"])
def test_the_sound_of_a_video(tmp_path, suffix):
    _, audio = read(video(tmp_path / f"a.{suffix}", chirp(2)))
    assert (audio.duration_s, audio.faults) == (pytest.approx(2, abs=0.2), {})


def test_sizes_past_the_limits_are_refused_on_opening(tmp_path):
    path = tmp_path / "a.flac"
    content = bytearray(encode(path, chirp(1, 8000), "flac", 8000).read_bytes())
    fields = int.from_bytes(content[21:26]) >> 36 << 36
    content[21:26] = (fields + 50 * 86400 * 8000).to_bytes(5)
    path.write_bytes(content)
    with pytest.raises(AudioError, match="longer than 49 days"):
        open_audio(path)

    description = chunk(b"fmt ", struct.pack("<HHIIHH", 1, 64, 2_000_000, 256_000_000, 128, 16))
    path.write_bytes(chunk(b"RIFF", b"WAVE" + description + chunk(b"data", os.urandom(1280))))
    with pytest.raises(AudioError, match="64 channels at 2000000 Hz"):
        open_audio(path)


def test_true_times_map_to_the_samples_that_a_triggered_file_stores(tmp_path):
    path = tmp_path / "20240501_050000T.WAV"
    path.write_bytes(wav(np.concatenate([chirp(1), gap_marker(625), chirp(2)])))
    marker_s = 256 / RATE
    stored_s = stored_times(path).of(np.array([0.5, 11, 12, 99]))
    np.testing.assert_allclose(stored_s, [0.5, 1 + marker_s, 2 + marker_s, 3 + marker_s])
    assert stored_times(path.rename(tmp_path / "plain.wav")) is None


def test_a_damaged_header_cannot_make_endless_silence(tmp_path):
    path = encode(tmp_path / "a.caf", chirp(2), "pcm_s16le")
    content = bytearray(path.read_bytes())
    content[40:44] = (300).to_bytes(4)  # frames in a packet
    path.write_bytes(content)
    with open_audio(path) as audio:
        assert sum(map(len, audio.blocks())) < 700 * RATE
    assert audio.partial
