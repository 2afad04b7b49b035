import errno
import io
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from birdid.audio.stream import open_audio, read_mono
from birdid.audio.wav import WavDecoder
from birdid.errors import AudioError
from tests.audio.build import RATE, chirp, chunk, comment, encode, gap_marker, wav

CODECS = {
    "mp3": "libmp3lame",
    "m4a": "aac",
    "aac": "aac",
    "opus": "libopus",
    "webm": "libopus",
    "flac": "flac",
}


def read(path, content=None):
    if content is not None:
        path.write_bytes(content)
    with open_audio(path) as audio:
        return np.concatenate(list(audio.blocks())), audio


@pytest.mark.parametrize(
    ("container", "subtype", "rate", "channels"),
    [
        ("WAV", "PCM_U8", 8000, 1),
        ("WAV", "PCM_16", 384000, 2),
        ("WAVEX", "PCM_24", 48000, 3),
        ("WAV", "PCM_32", 48000, 1),
        ("WAV", "FLOAT", 48000, 2),
        ("WAV", "DOUBLE", 48000, 1),
        ("WAV", "ULAW", 8000, 1),
        ("RF64", "PCM_24", 96000, 6),
        ("W64", "PCM_16", 22050, 2),
        ("AIFF", "PCM_24", 44100, 2),
        ("CAF", "FLOAT", 44100, 1),
        ("FLAC", "PCM_16", 32000, 2),
        ("FLAC", "PCM_24", 48000, 1),
        ("OGG", "VORBIS", 44100, 2),
    ],
)
def test_samples_equal_libsndfiles(tmp_path, container, subtype, rate, channels):
    path = tmp_path / "观鸟 Süd, 1.wav"
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, (rate, channels))
    soundfile.write(path, noise, rate, subtype, format=container)
    samples, audio = read(path)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples, soundfile.read(path, always_2d=True)[0], atol=1e-5)
    assert (audio.sample_rate, audio.channels, audio.duration_s, audio.partial) == (rate, channels, 1, False)


@pytest.mark.parametrize("suffix", CODECS)
def test_compressed_files_are_read_whole_and_from_the_middle(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", chirp(6), CODECS[suffix])
    samples, audio = read(path)
    assert audio.duration_s == pytest.approx(6, abs=0.15)
    assert audio.notes == []
    part, rate = read_mono(path, None, 3.5, 4.5)
    np.testing.assert_allclose(part, samples[round(3.5 * rate) : round(4.5 * rate), 0], atol=0.01)
    assert len(read_mono(path, None, 50, 51)[0]) == 0


def test_an_mp3_that_does_not_state_its_length_is_read_to_the_end(tmp_path):
    noise = np.random.default_rng(0).normal(0, 5000, RATE).astype(np.int16)
    loud_then_quiet = np.concatenate([noise, np.zeros(9 * RATE, np.int16)])
    path = tmp_path / "a.mp3"
    encode(path, loud_then_quiet, "libmp3lame", options={"write_xing": "0"}, codec_options={"abr": "1"})
    _, audio = read(path)
    assert audio.duration_s == pytest.approx(10, abs=0.15)
    assert not audio.partial


def test_joined_mp3s_keep_their_time_when_the_rate_changes(tmp_path):
    parts = [encode(tmp_path / f"{r}.mp3", chirp(2, r), "libmp3lame", r).read_bytes() for r in (32000, 48000)]
    assert read(tmp_path / "a.mp3", b"".join(parts))[1].duration_s == pytest.approx(4, abs=0.2)


@pytest.mark.parametrize("claimed", [0, 2000, 10**6, 0xFFFFFFFF])
def test_a_wav_with_a_wrong_length_gives_all_its_samples(tmp_path, claimed):
    samples, audio = read(tmp_path / "a.wav", wav(chirp(1), claimed=claimed))
    np.testing.assert_array_equal(samples[:, 0] * 32768, chirp(1))
    assert audio.partial
    assert "header claims" in audio.notes[0]


def test_chunks_around_the_samples_are_not_heard(tmp_path):
    floats = chirp(1).astype(np.float32) / 32768
    content = wav(floats, before=chunk(b"JUNK", b"odd"), after=chunk(b"wamd", b"\x7f" * 9001), encoding=3)
    samples, audio = read(tmp_path / "a.wav", content)
    np.testing.assert_array_equal(samples[:, 0], floats)
    assert audio.notes == []


@pytest.mark.parametrize("suffix", ["flac", "mp3", "opus"])
def test_a_compressed_file_that_is_cut_off_is_partial_and_quiet(tmp_path, capfd, suffix):
    path = encode(tmp_path / f"a.{suffix}", chirp(10), CODECS[suffix])
    whole, _ = read(path)
    samples, audio = read(path, path.read_bytes()[: path.stat().st_size // 2])
    assert 3 < audio.duration_s < 7
    np.testing.assert_allclose(samples[:-2000], whole[: len(samples) - 2000], atol=1e-4)
    assert audio.partial
    assert capfd.readouterr().err == ""


def test_a_flac_without_a_length_gives_all_its_samples(tmp_path):
    content = bytearray(encode(tmp_path / "a.flac", chirp(3), "flac").read_bytes())
    content[22:26] = bytes(4)
    samples, audio = read(tmp_path / "a.flac", content)
    np.testing.assert_array_equal(samples[:, 0] * 32768, chirp(3))
    assert audio.partial


@pytest.mark.parametrize("lost_bytes", [10, 5000])
def test_times_stay_true_after_damage_inside_a_flac(tmp_path, lost_bytes):
    path = encode(tmp_path / "a.flac", chirp(20), "flac")
    content = bytearray(path.read_bytes())
    middle = len(content) // 2
    content[middle : middle + lost_bytes] = bytes(lost_bytes)
    samples, audio = read(path, content)
    np.testing.assert_array_equal(samples[15 * RATE :, 0] * 32768, chirp(20)[15 * RATE :])
    assert audio.partial


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.wav", b"", "empty"),
        ("a.wav", np.random.default_rng(0).bytes(100_000), "not audio"),
        ("a.mp3", np.random.default_rng(1).bytes(100_000), "not audio"),
        ("a.flac", np.random.default_rng(2).bytes(100_000), "not audio"),
        ("a.wav", bytes(100_000), "not audio"),
        ("a.wav", wav(chirp(0)), "only a header"),
        ("a.wav", wav(chirp(0), after=comment("")), "only a header"),
        ("a.wav", wav()[:30], "header is damaged"),
        ("a.wav", wav(rate=3), "3 Hz"),
        ("a.wac", b"WAac" + bytes(99), "WAC.*Kaleidoscope"),
        ("a.w4v", wav(encoding=0x5741), "W4V.*Kaleidoscope"),
        ("a.zc", bytes(99), "zero-crossing"),
        ("a.m4a", b"\0\0\0\x10ftypM4A \0\0\0\0\0\0\0\0mdat" + bytes(999), "never finished"),
        ("a.mp3", b"ffconcat version 1.0\nfile good.wav\n", "not audio"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named_with_its_cause(tmp_path, capfd, name, content, cause):
    (tmp_path / "good.wav").write_bytes(wav())
    with pytest.raises(AudioError, match=f"{name}: .*{cause}"):
        read(tmp_path / name, content)
    assert capfd.readouterr().err == ""


def test_a_missing_file_and_a_folder_are_audio_errors(tmp_path):
    with pytest.raises(AudioError, match="cannot be read"):
        open_audio(tmp_path / "gone.wav")
    with pytest.raises(AudioError, match="not an ordinary file"):
        open_audio(tmp_path)


def test_what_was_read_before_a_disk_error_is_kept(tmp_path, monkeypatch):
    def failing(self, start):
        yield chirp(1)[:, None]
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(WavDecoder, "read", failing)
    _, audio = read(tmp_path / "a.wav", wav(chirp(2)))
    assert (audio.duration_s, audio.partial) == (1, True)
    assert "Input/output error" in audio.notes[0]


@pytest.mark.parametrize(
    ("samples", "note"),
    [
        (np.zeros(RATE), "silent"),
        (np.full(RATE, 0.2), "silent"),
        (np.clip(chirp(1) / 5000, -1, 1), "clipped"),
        (np.concatenate([chirp(1) / 32768, [np.nan, np.inf, -1e30]]), "3 samples are NaN"),
    ],
)
def test_bad_signals_are_noted_and_finite(tmp_path, samples, note):
    read_samples, audio = read(tmp_path / "a.wav", wav(samples.astype(np.float32), encoding=3))
    assert np.abs(read_samples).max() <= 1
    assert len(audio.notes) == 1
    assert audio.notes[0].startswith(note)
    assert not audio.partial


def test_clipping_is_noticed_in_integers(tmp_path):
    assert "50.0%" in read(tmp_path / "a.wav", wav(np.array([32767, -32768, 5, 6], np.int16)))[1].notes[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("audio")


@given(
    st.lists(st.tuples(st.sampled_from([0, 12, 4096, (1 << 19) - 100]), st.integers(1, 3000)), max_size=3),
    st.integers(0, 100),
)
def test_triggered_files_get_their_true_times(folder, stretches, percent):
    sound = np.resize(chirp(1), 1 << 19)
    stored = [part for length, units in stretches for part in (sound[:length], gap_marker(units))]
    true = [part for length, units in stretches for part in (sound[:length], np.zeros(256 * units))]
    true = np.concatenate([*true, sound[:500]])
    path = folder / "20240501_050000T.WAV"
    samples, audio = read(path, wav(np.concatenate([*stored, sound[:500]])))
    assert np.array_equal(samples[:, 0] * 32768, true)
    assert audio.expected_s == audio.duration_s == len(true) / RATE
    start = percent * len(true) // 100
    assert np.array_equal(
        read_mono(path, None, start / RATE, start / RATE + 2)[0] * 32768, true[start:][: 2 * RATE]
    )


def test_a_triggered_file_is_known_after_renaming_or_compressing(tmp_path):
    stored = np.concatenate([gap_marker(125), chirp(1)])
    header = comment("Recorded at 05:00:00 01/05/2024 (UTC) by AudioMoth 0123. Amplitude threshold was 4%.")
    assert read(tmp_path / "a.wav", wav(stored, before=header))[1].duration_s == 3
    assert read(encode(tmp_path / "20240501_050000T.flac", stored, "flac"))[1].duration_s == 3


def test_absurd_silences_are_refused(tmp_path):
    with pytest.raises(AudioError, match="7 days"):
        read(tmp_path / "20240501_050000T.WAV", wav(gap_marker(2**32 - 1)))


def test_read_mono_mixes_and_resamples(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([chirp(2, 48000), np.zeros(96000, np.int16)], 1), 48000)
    samples, rate = read_mono(tmp_path / "a.wav", RATE, 0.5, 1.5)
    assert (rate, len(samples)) == (RATE, RATE)
    np.testing.assert_allclose(samples[200:-200], chirp(2)[8200:23800] / 65536, atol=1e-3)


def test_memory_does_not_grow_with_length(tmp_path):
    path = tmp_path / "a.wav"
    path.write_bytes(wav(claimed=0))
    os.truncate(path, 100_000_000)
    tracemalloc.start()
    with open_audio(path) as audio:
        frames = sum(map(len, audio.blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert frames > 49_000_000
    assert peak < 10_000_000


def test_wav_and_flac_do_not_import_pyav(tmp_path):
    (tmp_path / "a.wav").write_bytes(wav())
    encode(tmp_path / "a.flac", chirp(1), "flac")
    script = (
        "import sys; from birdid.audio.stream import read_mono\n"
        "from birdid.audio.metadata.read import read_metadata\n"
        "read_mono('a.wav', None); read_mono('a.flac', None); read_metadata('a.wav')\n"
        "print('av' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "False"


@pytest.mark.parametrize("suffix", ["mp3", "opus", "m4a"])
def test_a_disk_error_in_a_compressed_file_is_named_without_a_traceback(tmp_path, monkeypatch, capfd, suffix):
    class Failing(io.FileIO):
        read = io.RawIOBase.read

        def readinto(self, buffer):
            if self.tell() > 60_000:
                raise OSError(errno.EIO, "Input/output error")
            return super().readinto(buffer)

    path = encode(tmp_path / f"a.{suffix}", chirp(15), CODECS[suffix], options={"movflags": "faststart"})
    monkeypatch.setattr("birdid.audio.stream.open_file", lambda path: Failing(os.open(path, os.O_RDONLY)))
    _, audio = read(path)
    assert audio.partial
    assert 5 < audio.duration_s < 15
    assert "Input/output error" in audio.notes[-1]
    assert not capfd.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse names that are not text")
def test_a_flac_whose_name_is_not_text(tmp_path):
    path = encode(tmp_path / "a.flac", chirp(1), "flac").rename(tmp_path / os.fsdecode(b"S\xfcd.flac"))
    assert read(path)[1].duration_s == 1
