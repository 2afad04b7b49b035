import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.audio.metadata.neighbours import NameReader
from birdid.audio.metadata.read import read_header
from tests.audio.build import comment, guano, wav

FIVE = "2024-05-13T05:00:00"


def reading(path, date_order=None):
    return NameReader(date_order).read(path, read_header(path))


def iso(path, date_order=None):
    name = reading(path, date_order)
    return (found := name.stated.start or name.day) and found.isoformat()


@pytest.fixture
def card(tmp_path):
    def of(*names, header=b""):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(wav(before=header))
        return [tmp_path / name for name in names]

    return of


@pytest.mark.parametrize(
    "stem",
    [
        *("20240513050000", "202405130500", "a_20240513-0500", "REC20240513T050000", "2024 513T050000_REC"),
        *(
            "2024-5-13_5-00-00",
            "2024.05.13 05.00",
            "2024-05-13 05_00",
            "2024-05-13T05h00m00s",
            "2024-05-13 0500",
        ),
        *("WhatsApp Audio 2024-05-13 at 05.00.00", "2024-05-13 um 05.00.00", "2024-05-13 5.00 am"),
        *(
            "2024-05-13__05-00-00",
            "2024-05-13 - 05.00.00",
            "2024_05_13_05_00_00",
            "2024年5月13日 05時00分00秒",
        ),
        *("13-05-2024_05-00-00", "05-13-2024 050000", "13.5.2024 5.00", "13052024_050000", "0500-13052024"),
        *(
            "13May2024_050000",
            "13-MAY-2024 05h00",
            "May 13, 2024 at 5.00 AM",
            "2024-May-13_0500",
            "13May24_0500",
        ),
        *("Site_01_1678032935_240513050000", "5678.240513050000", "240513_050000", "24-05-13_05-00-00"),
        *(
            "20240513_marsh_050000",
            "050000_20240513",
            "05-00-00 marsh 2024-05-13",
            "12345678_20240513_050000",
        ),
    ],
)
def test_ways_to_write_a_time(stem):
    assert iso(f"/nowhere/{stem}.wav") == FIVE


@pytest.mark.parametrize(
    ("ending", "offset"),
    [
        *[("Z", "+00:00"), ("_UTC", "+00:00"), ("_marsh_utc", "+00:00"), (" GMT+2", "+02:00")],
        *[("_UTC-4", "-04:00"), ("(UTC+5:30)", "+05:30"), ("_UTC+05-30", "+05:30"), ("+10_00", "+10:00")],
        *[("(-0400)", "-04:00"), ("-0400", "-04:00"), ("_-0400", "-04:00"), (" +0930", "+09:30")],
        *[("+10", "+10:00"), ("_AEST", "+10:00"), ("-0330_REC", "-03:30")],
        *(("-" + other, "") for other in ("10F3A2B1", "9F3A2B1C", "1", "01", "10", "0001", "060000", "1400")),
        *(("-" + other, "") for other in ("10min", "12dB", "0400-4abc", "06-00-00", "10.5", "0000")),
        *[
            ("+10dB", ""),
            ("_Z1", ""),
            ("_PM1", ""),
            ("Zoom", ""),
            ("_WEST", ""),
            ("_UTCA", ""),
            ("_-12.5+130.8", ""),
        ],
    ],
)
def test_a_zone_is_read_only_where_one_is_stated(ending, offset):
    assert iso(f"/nowhere/a_20240513_050000{ending}.wav") == FIVE + offset


@pytest.mark.parametrize(
    ("stem", "found"),
    [
        ("20240513_0500-0600", FIVE),
        ("PXL_20240513_050000000", FIVE + "+00:00"),
        ("recording_1715576400000", FIVE + "+00:00"),
        ("2024-05-13 marsh", "2024-05-13"),
        ("PTT-20240513-WA0001", "2024-05-13"),
        ("2024-05-13_2024-05-14", "2024-05-13"),
        ("20240513_take_000123", "2024-05-13"),
        *(
            (stem, None)
            for stem in ("XC123456", "ML20120501", "240513_0012", "1678032935_001", "Marsh 12 2024")
        ),
    ],
)
def test_dates_alone_and_numbers_that_are_none(stem, found):
    assert iso(f"/nowhere/{stem}.wav") == found


@pytest.mark.parametrize(
    "place",
    [
        *("[-27.5 152.25]", "-27.5000+152.2500", "27.5S_152.25E", "S27.5 E152.25", "lat-27.5_lon152.25"),
        *("-27.5000_152.2500", "(-27.5000, 152.2500)", "27°30'S 152°15'00''E"),
    ],
)
@pytest.mark.parametrize("name", ["20240513_050000_{}", "{}_20240513_050000", "marsh {}"])
def test_ways_to_write_a_position(name, place):
    stated = reading(f"/nowhere/{name.format(place)}.wav").stated
    assert (stated.latitude, stated.longitude) == (-27.5, 152.25)


@pytest.mark.parametrize(
    "stem", ["clip_3.0_6.0", "clip_12.000_15.000", "2024.05.13 05.00.00", "v 1.5 2.5kHz"]
)
def test_other_numbers_are_no_position(stem):
    assert reading(f"/nowhere/{stem}.wav").stated.latitude is None


@given(
    st.dates(datetime.date(2012, 1, 1), datetime.date(2025, 1, 1)),
    st.sampled_from(["%d%m%y", "%m%d%y", "%y%m%d", "%d-%m-%Y", "%m-%d-%Y", "%d%m%Y", "%d.%m.%y"]),
)
def test_a_fortnight_of_names_settles_their_order(tmp_path_factory, first, layout):
    folder = tmp_path_factory.mktemp("card")
    days = {
        folder / f"{day:{layout}}_213000.wav": day
        for day in (first + datetime.timedelta(n) for n in range(14))
    }
    for path in days:
        path.touch()
    names = NameReader()
    for path, day in days.items():
        name = names.read(path, read_header(path))
        assert (name.stated.start.date(), name.open_readings) == (day, ())


def test_an_order_that_nothing_settles_stays_open_until_it_is_given(card):
    [short, long] = card("a/140621_213000.wav", "b/03-05-2024_0600.wav")
    assert [str(start.date()) for start in reading(short).open_readings] == ["2014-06-21", "2021-06-14"]
    assert (iso(long), len(reading(long).open_readings)) == (None, 2)
    assert (iso(short, "dmy"), iso(long, "mdy")) == ("2021-06-14T21:30:00", "2024-03-05T06:00:00")


def test_the_daily_folders_of_a_card_count_as_one(card):
    first, _ = card("140621/140621_213000.wav", "010721/010721_213000.wav")
    assert iso(first) == "2021-06-14T21:30:00"


def test_offsets_that_differ_within_a_folder_are_counters(card):
    assert {iso(path) for path in card("a_20240513_050000-0100.wav", "a_20240513_050000-0200.wav")} == {FIVE}


def test_the_date_may_be_the_folders(card):
    assert {iso(path) for path in card("2024-05-13/050000.wav", "2024/05/13/05-00.wav")} == {FIVE}
    assert {iso(path) for path in card("20240513/001234.wav", "20240513/001235.wav")} == {None}


@pytest.mark.parametrize("line", ["Time zone : UTC+10", "Device time : 2026-05-01 10:00:00 (UTC+10)"])
@pytest.mark.parametrize("folder", ["", "20240513/"])
def test_an_audiomoths_settings_give_the_zone(card, tmp_path, line, folder):
    (tmp_path / "CONFIG.TXT").write_text(f"Device ID   : 0123456789ABCDEF\r\n\r\n{line}\r\n")
    own, other = card(f"{folder}20240513_050000.flac", f"{folder}SMM01_20240513_050000.wav")
    assert (iso(own), reading(own).stated.recorder_id) == (FIVE + "+10:00", "0123456789ABCDEF")
    assert iso(other) == FIVE


def test_a_file_without_a_header_follows_its_cards_other_files(card):
    card("a/20240512/20240512_050000.WAV", header=comment("Recorded at 05:00:00 12/05/2024 (UTC)"))
    card("b/S1_20240512_050000.wav", header=guano("Timestamp: 2024-05-12T05:00:00-06:00"))
    paths = card("a/20240513/20240513_050000.flac", "b/S1_20240513_050000.flac", "b/S2_20240513_050000.flac")
    assert [iso(path) for path in paths] == [FIVE + "+00:00", FIVE + "-06:00", FIVE]
