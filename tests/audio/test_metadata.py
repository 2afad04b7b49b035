import csv
import datetime
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.audio.metadata.file_names import name_metadata
from birdid.audio.metadata.neighbours import NameReader
from birdid.audio.metadata.read import read_header
from birdid.audio.metadata.record import FileMetadata
from birdid.audio.stream import open_audio
from tests.audio.build import bext, chirp, comment, encode, guano, wamd, wav


def iso(stated):
    return stated.start and stated.start.isoformat()


def read_metadata(path):
    header = read_header(path)
    return FileMetadata(header, NameReader().read(path, header).stated)


@pytest.fixture
def metadata(tmp_path):
    def of(content, name="a.wav"):
        (tmp_path / name).write_bytes(content)
        return read_metadata(tmp_path / name)

    return of


@pytest.mark.parametrize(
    ("rest", "offset"),
    [
        ("by AudioMoth 0123456789ABCDEF at gain setting 2", "+00:00"),
        ("(UTC) by AudioMoth 0123456789ABCDEF", "+00:00"),
        ("(UTC-4) by AudioMoth 0123456789ABCDEF", "-04:00"),
        ("(UTC+5:45) during deployment 1111222233334444", "+05:45"),
        ("(UTC-0:30) during deployment 1111222233334444", "-00:30"),
    ],
)
def test_audiomoth_comments_also_give_the_name_its_zone(metadata, rest, offset):
    found = metadata(wav(before=comment(f"Recorded at 05:00:00 01/05/2024 {rest}")), "20240501_050000.WAV")
    assert iso(found.header) == iso(found.name) == f"2024-05-01T05:00:00{offset}"
    assert (found.header.recorder_id, found.header.make) == ("0123456789ABCDEF", "AudioMoth")


def test_a_name_has_a_zone_only_on_an_audiomoth(metadata, tmp_path):
    name = "20240501_050000.WAV"
    assert iso(metadata(wav(), name).name) == "2024-05-01T05:00:00"
    assert iso(metadata(wav(before=comment("Split from a file")), name).name) == "2024-05-01T05:00:00+00:00"
    (tmp_path / "CONFIG.TXT").write_bytes(b"Device ID   : 0123456789ABCDEF\r\n\r\nTime zone   : UTC+10\r\n")
    from_card = metadata(b"", name).name
    assert (iso(from_card), from_card.recorder_id) == ("2024-05-01T05:00:00+10:00", "0123456789ABCDEF")
    assert iso(metadata(wav(), f"SMM01_{name}").name) == "2024-05-01T05:00:00"


def test_guano_is_preferred_and_wamd_fills_in(metadata):
    chunks = wamd({2: b"S4A1", 5: b"2020-01-01 00:00:00", 0x14: b",33.5,S,70.25,W"})
    header = metadata(wav(after=chunks + guano("Timestamp:2024-05-01 05:00:00-6:00", "Serial:"))).header
    assert (iso(header), header.source, header.recorder_id) == ("2024-05-01T05:00:00-06:00", "GUANO", "S4A1")
    assert (header.latitude, header.longitude) == (-33.5, -70.25)


@pytest.mark.parametrize(
    ("text", "latitude"),
    [("52.1 4.5", 52.1), ("0 4.5", 0), ("0.0 0.0", None), ("95 4", None), ("nan 4", None)],
)
def test_only_real_positions_are_taken(metadata, text, latitude):
    assert metadata(wav(after=guano(f"Loc Position: {text}"))).header.latitude == latitude


def test_bext_counts_from_a_recorder_but_not_from_an_editor(metadata):
    assert iso(metadata(wav(before=bext(b"ZOOM F3", b"2024:05:0105.00.00"))).header) == "2024-05-01T05:00:00"
    assert iso(metadata(wav(before=bext(b"REAPER", b"2024-05-0105:00:00"))).header) is None


def test_a_cut_off_file_keeps_its_time_and_the_modification_time_is_ignored(metadata, tmp_path):
    content = wav(before=comment("Recorded at 05:00:00 01/05/2024 (UTC)"), claimed=10**6)
    assert iso(metadata(content).header) == "2024-05-01T05:00:00+00:00"
    metadata(wav())
    os.utime(tmp_path / "a.wav", (1.7e9, 1.7e9))
    assert read_metadata(tmp_path / "a.wav") == read_metadata(tmp_path / "gone.wav") == FileMetadata()


def test_flac_tags(tmp_path):
    tags = {
        "RecordingStart": "2024-05-01T05:00:00+1000",
        "SensorLocation": "-18.2656+144.5564",
        "SensorUid": "7",
    }
    header = read_metadata(encode(tmp_path / "a.flac", chirp(0.1), "flac", tags=tags)).header
    assert (iso(header), header.longitude, header.recorder_id) == ("2024-05-01T05:00:00+10:00", 144.5564, "7")
    tags = {"comment": "Recorded at 05:00:00 01/05/2024 (UTC+2) by AudioMoth 0123456789ABCDEF"}
    header = read_metadata(encode(tmp_path / "b.flac", chirp(0.1), "flac", tags=tags)).header
    assert iso(header) == "2024-05-01T05:00:00+02:00"


def test_android_dates_a_file_at_its_end(tmp_path):
    tags = {"creation_time": "2024-05-01T05:00:03Z", "com.android.version": "14", "location": "+52.1+004.5/"}
    path = encode(tmp_path / "a.m4a", chirp(2.5), "aac", tags=tags, options={"movflags": "use_metadata_tags"})
    header = read_metadata(path).header
    assert (iso(header), header.latitude, header.longitude) == ("2024-05-01T05:00:00+00:00", 52.1, 4.5)


@pytest.mark.parametrize(
    ("stem", "start", "recorder"),
    [
        ("SMM09889_20230625_211402", "2023-06-25T21:14:02", "SMM09889"),
        ("SM3_0+1_20230625$211402", "2023-06-25T21:14:02", "SM3"),
        ("PLOT_1_20230625_211402", "2023-06-25T21:14:02", "PLOT_1"),
        ("SWIFT7_20230625_211402(-0400)", "2023-06-25T21:14:02-04:00", "SWIFT7"),
        ("SWIFT7_20230625_211402Z", "2023-06-25T21:14:02+00:00", "SWIFT7"),
        ("a_20230625_211402_UTC-4", "2023-06-25T21:14:02-04:00", "a"),
        ("20230625_050000-060000", "2023-06-25T05:00:00", ""),
        ("20230625_211402_250", "2023-06-25T21:14:02.250000", ""),
        ("5B07C752", "2018-05-25T08:20:34+00:00", ""),
        ("19700101_000010", "1970-01-01T00:00:10", ""),
        ("Voice 001_230625_211402", "2023-06-25T21:14:02", "Voice 001"),
        ("2023-06-25 at 9.14.02 PM", "2023-06-25T21:14:02", ""),
        ("2023-06-25-birdnet-21:14:02", "2023-06-25T21:14:02", ""),
        ("20230625", None, ""),
        ("54321098", None, ""),
        ("230625_0012", None, ""),
        ("20230231_050000", None, ""),
        ("XC123456", None, ""),
    ],
)
def test_names(stem, start, recorder):
    stated = name_metadata(stem)
    assert (iso(stated), stated.recorder_id) == (start, recorder)


@given(
    st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2099, 1, 1)),
    st.sampled_from(["%Y%m%d_%H%M%S", "%Y%m%dT%H%M%S", "%Y-%m-%d_%H-%M-%S", "%Y_%m_%d %H.%M.%S"]),
    st.sampled_from(["", "S4A03895_", "Süd 12_"]),
)
def test_any_time_survives_a_name(time, layout, prefix):
    assert name_metadata(prefix + time.strftime(layout)).start == time.replace(microsecond=0)


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def expected(time, offset, *coordinates):
    start = (
        datetime.datetime.fromisoformat(time.replace("01T24", "02T00") + offset).isoformat() if time else None
    )
    return start, *(float(text) if text else None for text in coordinates)


def test_the_names_that_emu_lists(shared_data):
    for row in rows(shared_data / "recorders/emu_tables/FileNameParsingFixtures.csv"):
        stated = read_metadata(row["Filename"]).name
        wanted = expected(
            *(row[f"Expected{key}"] for key in ("DateTime", "TzOffset", "Latitude", "Longitude"))
        )
        if "123456-9_" in row["Filename"]:  # EMU gives up on the whole name; only its zone is in doubt
            wanted = ("2013-10-12T12:34:56", None, None)
        assert (iso(stated), stated.latitude, stated.longitude) == wanted, row["Filename"]


def test_real_recorders(shared_data):
    for row in rows(shared_data / "recorders/EXPECTED.csv"):
        path = shared_data / "recorders" / row["file"]
        header, name = read_metadata(path)
        wanted = expected(row["start_wall_clock"], row["utc_offset"], row["latitude"], row["longitude"])
        assert (iso(header) or iso(name), header.latitude, header.longitude) == wanted, path
        if seconds := float(row["expanded_duration_s"] or row["duration_s"] or 0):
            with open_audio(path) as audio:
                assert sum(map(len, audio.blocks())) / audio.sample_rate == pytest.approx(seconds, abs=1e-5)
                assert not audio.partial
