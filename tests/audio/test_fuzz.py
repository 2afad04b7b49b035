"""Whatever the bytes: metadata or none, finite samples or an AudioError."""

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from birdid.audio.metadata.file_names import name_metadata
from birdid.audio.metadata.read import read_metadata
from birdid.audio.stream import open_audio
from birdid.errors import AudioError
from tests.audio.build import RATE, bext, chirp, comment, encode, gap_marker, guano, wamd, wav

PATCHES = st.one_of(st.binary(min_size=1, max_size=8), st.sampled_from([bytes(4), b"\xff" * 4, b"\0\0\0\1"]))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, sound = tmp_path_factory.mktemp("fuzz"), chirp(0.02)
    before = bext(b"ZOOM", b"2024-05-0105:00:00") + comment("Recorded at 05:00:00 01/05/2024 (UTC+1)")
    after = wamd({5: b"2024-05-01 05:00:00-06:00", 6: b"WGS84,54.5,N,115.0,W,20"})
    after += guano("Timestamp: 2024-05-01T05:00:00.5+01:00", "Loc Position: 1.5 2.5", "Loc Elevation: 3")
    (folder / "a.wav").write_bytes(wav(sound, before, after))
    (folder / "20240501_050000T.WAV").write_bytes(wav(np.concatenate([sound, gap_marker(2)])))
    soundfile.write(folder / "rf64.wav", sound, RATE, "PCM_24", format="RF64")
    for name, codec in {"a.flac": "flac", "a.m4a": "aac", "a.mp3": "libmp3lame", "a.opus": "libopus"}.items():
        encode(folder / name, chirp(0.2), codec, tags={"creation_time": "2024-05-01T05:00:03Z"})
    return [(path, path.read_bytes()) for path in sorted(folder.iterdir())]


@settings(max_examples=300)
@given(st.data())
def test_damaged_files(originals, data):
    path, original = data.draw(st.sampled_from(originals))
    content = bytearray(original)
    for offset, patch in data.draw(st.lists(st.tuples(st.integers(0, len(content)), PATCHES), max_size=5)):
        content[offset : offset + len(patch)] = patch
    path.write_bytes(content[: data.draw(st.none() | st.integers(0, len(content)))])
    header = read_metadata(path).header
    assert abs(header.latitude or 0) <= 90
    try:
        with open_audio(path) as audio:
            assert all(
                np.isfinite(block).all() and block.shape[1] == audio.channels for block in audio.blocks()
            )
    except AudioError as error:
        assert error.reason


@given(
    st.lists(
        st.sampled_from(
            [*"0129_-+.: TZ[(", "2024", "0501", "050000", "UTC", "PM", "May", "N", "E", "°", "13", "٣"]
        ),
        max_size=40,
    )
)
def test_odd_names(parts):
    start = name_metadata("".join(parts)).start
    assert start is None or 1900 <= start.year < 2200
