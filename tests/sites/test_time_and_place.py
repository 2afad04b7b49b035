import os
import time

import msgspec
import pytest

from birdid.models.card import Encoding, PlaceMember
from birdid.models.catalog import load
from birdid.models.file import write_model
from tests.audio.build import chirp, comment, encode, guano
from tests.tones import BLACKBIRD, CARDINAL, GREAT_TIT, small_graph, tone


def audiomoth(clock, zone="UTC"):
    return comment(f"Recorded at {clock} ({zone}) by AudioMoth 0123456789ABCDEF at medium gain")


def times(season, *options):
    season.run(*options)
    return season.table("detections", "start_time")


def test_each_detection_has_its_clock_time(season):
    season.add("SMM09889_20230625_211402.wav", tone(BLACKBIRD, 6))
    assert times(season) == ["2023-06-25T21:14:02", "2023-06-25T21:14:05"]
    assert season.table("files", "time_source", "recorder") == [("file name", "SMM09889")]


def test_a_call_after_midnight_has_the_next_days_date(season):
    season.add("SMM1_20231231_235950.wav", tone(BLACKBIRD, 21, start_s=20))
    assert times(season) == ["2024-01-01T00:00:08"]


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="TZ means nothing here")
def test_the_computers_zone_does_not_matter(season, monkeypatch):
    season.add("SMM1_20240331_023000.wav")
    season.add("moth.wav", header=audiomoth("01:30:00 31/03/2024"))
    found = []
    for zone in ("Europe/Berlin", "Pacific/Auckland"):
        with monkeypatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            found.append(season.parse(season.pipe().out, "start_time"))
        time.tzset()
    assert found == [["2024-03-31T01:30:00+00:00", "2024-03-31T02:30:00"]] * 2


def test_a_night_when_the_clocks_change(season):
    season.add("moth.wav", tone(BLACKBIRD, 6), audiomoth("00:59:57 27/10/2024"))
    season.add("SMM1_20241027_023000.wav")
    assert times(season, "--timezone", "Europe/Berlin") == [
        *("2024-10-27T02:59:57+02:00", "2024-10-27T02:00:00+01:00", "2024-10-27T02:30:00+02:00")
    ]
    assert "clocks changed" in season.table("files", "reason")[1]


def test_a_recorder_on_utc_gives_the_sites_days(season):
    season.add("A/20240501_020000.WAV", header=audiomoth("02:00:00 01/05/2024"))
    assert "--timezone" in season.run().err
    assert times(season, *season.sites("site,timezone\nA,UTC-4\n")) == ["2024-04-30T22:00:00-04:00"]


def test_a_name_without_a_zone(season):
    season.add("0123456789ABCDEF_20240501_120000.WAV")
    season.add("20240501_120000.WAV", header=audiomoth("12:00:00 01/05/2024", "UTC+2"))
    season.add("SMM1_20240501_120000.wav")
    found = times(season, "--timezone", "UTC-4")
    assert sorted(found) == [f"2024-05-01T{hour:02}:00:00-04:00" for hour in (6, 8, 12)]


def test_a_typed_date_fills_in_only_for_files_without_a_plausible_one(season):
    for name in ("19700101_000010", "20240501_050000", "20240507_050000", "dawn"):
        season.add(f"{name}.wav")
    outcome = season.run("--date", "2024-05-03", "--time", "6:15")
    assert season.table("files", "start_time", "time_source") == [
        ("2024-05-03T06:15:00", "typed"),
        ("2024-05-01T05:00:00", "file name"),
        ("2024-05-07T05:00:00", "file name"),
        ("2024-05-03T06:15:00", "typed"),
    ]
    assert "implausible date" in season.table("files", "reason")[0]
    assert "implausible date" in outcome.err
    assert "the typed 2024-05-03 was not used" in outcome.err


def test_the_header_wins_over_the_name_and_the_modification_time_is_never_used(season):
    season.add("20240101_000000.wav", header=guano("Timestamp: 2024-05-01T05:00:00+02:00"))
    season.add("undated.wav")
    for path in season.audio.iterdir():
        os.utime(path, (1.6e9, 1.6e9))
    assert times(season) == ["2024-05-01T05:00:00+02:00", ""]
    assert "header and name disagree" in season.table("files", "reason")[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--lat", 95, "--lon", 4), "latitude 95 is not between"),
        (("--lat", 52), "--lat needs --lon"),
        (("--lat", "nan", "--lon", 4), "not a latitude"),
        (("--date", "03/04/2024"), "ambiguous"),
        (("--date", "2024-02-30"), "not a date"),
        (("--time", "25:00"), "not a time"),
        (("--timezone", "CET"), "several zones"),
        (("--timezone", "Amsterdm"), "did you mean Europe/Amsterdam"),
    ],
)
def test_a_wrong_place_or_date_is_named(season, options, cause):
    season.add("a.wav")
    assert cause in season.run(*options, code=2).err
    assert not season.results.exists()


@pytest.mark.parametrize("degrees", [-1, 0])
def test_minus_one_and_zero_are_real_places(season, degrees):
    season.add("a.wav", tone(CARDINAL))
    season.run("--lat", degrees, "--lon", degrees)
    assert season.table("files", "latitude", "longitude") == [(f"{degrees}.0",) * 2]
    assert season.table("unexpected", "common_name") == ["Northern Cardinal"]


def test_a_clear_call_out_of_range_is_kept_apart(season):
    season.add("a.wav", tone(CARDINAL) + tone(BLACKBIRD))
    season.run("--lat", 52, "--lon", 4)
    assert season.table("detections", "common_name") == ["Eurasian Blackbird"]
    assert season.table("unexpected", "common_name", "confidence") == [("Northern Cardinal", "0.9975")]
    piped = season.pipe("--lat", 52, "--lon", 4)
    assert "Cardinal" in piped.err
    assert "Cardinal" not in piped.out


def test_a_typed_position_wins_over_the_table_which_wins_over_the_file(season):
    season.add("A/a.wav", header=guano("Loc Position: 10.5 20.5"))
    table = season.sites("site,lat,lon\nA,30,40\n")
    for options, answer in [
        ((), ("10.5", "header")),
        (table, ("30.0", "site table")),
        ((*table, "--lat", 50, "--lon", 60), ("50.0", "typed")),
    ]:
        outcome = season.run(*options)
        assert season.table("files", "latitude", "place_source") == [answer]
        assert ("positions disagree" in outcome.err) == bool(options)


def test_a_metadata_network_gets_each_windows_local_time_of_day(season):
    model = load(season.model)
    encoding = Encoding(fields=("time", "location"), phases=1, mean=(0, 0, 0), deviation=(1, 1, 1))
    # Blackbirds are favoured before noon, and great tits after it.
    weights = [[0] * 4] * 3 + [[600, -600, 0, 0]] + [[0] * 4] * 2
    network = small_graph([("MatMul", ["x", "weights"], "logits", {})], 2, ["logits"], weights=weights)
    card = msgspec.structs.replace(model.card, place=(PlaceMember(graph="network", encoding=encoding),))
    season.model = season.root / "timed.onnx"
    write_model(season.model, card, model.parts() | {"network": network})

    both = tone(BLACKBIRD, 246) + tone(GREAT_TIT, 246)
    season.add("a.wav", both, audiomoth("15:58:00 01/05/2024"))
    season.run("--lat", 18, "--lon", -66, "--timezone", "UTC-4")
    rows = season.table("detections", "start_time", "common_name")
    assert [name for time, name in rows if "T11:58:00" in time] == ["Eurasian Blackbird"]
    assert [name for time, name in rows if "T12:02:00" in time] == ["Great Tit"]


def test_the_zone_is_looked_up_from_the_position(season):
    season.add("moth.wav", header=audiomoth("19:30:00 02/05/2024"))
    season.add("SMM1_20240503_060000.wav")
    found = times(season, "--lat", -27.5, "--lon", 153)
    assert found == ["2024-05-03T05:30:00+10:00", "2024-05-03T06:00:00+10:00"]


def test_a_recorders_offset_outranks_its_own_position_and_casts_doubt_on_a_typed_one(season):
    season.add("a.wav", header=guano("Timestamp: 2024-05-01T05:00:00+10:00", "Loc Position: 42.4 -71.4"))
    season.run()
    assert season.table("files", "start_time") == ["2024-05-01T05:00:00+10:00"]
    assert "check the position" in season.run("--lat", 42.4, "--lon", -71.4).err


def test_an_unclear_date_is_flagged_until_something_settles_it(season):
    season.add("A/140621_213000.wav")
    assert "--date-order" in season.run().err
    assert "2014-06-21 or 2021-06-14" in season.table("files", "reason")[0]
    for options in (
        ("--date-order", "DMY"),
        ("--date", "2021-06-14"),
        season.sites("site,start\nA,2021-01-01"),
    ):
        season.run(*options)
        assert season.table("files", "start_time", "reason") == [("2021-06-14T21:30:00", "")]


def test_a_name_with_only_a_date(season):
    season.add("marsh 2024-05-13.wav")
    assert times(season) == ["2024-05-13"]
    assert times(season, "--time", "5:00") == ["2024-05-13T05:00:00"]


def test_a_converted_file_with_nothing_to_follow_is_flagged(season):
    season.add("20240502_194000.flac")
    assert "--recorder-timezone" in season.run("--timezone", "Australia/Brisbane").err
    assert "clock assumed" in season.table("files", "reason")[0]
    season.run("--timezone", "Australia/Brisbane", "--recorder-timezone", "UTC")
    assert season.table("files", "start_time", "reason") == [("2024-05-03T05:40:00+10:00", "")]


def test_a_card_that_runs_through_a_change_of_the_clocks_is_named(season):
    season.add("SMM1_20240330_050000.wav")
    assert "clocks changed" not in season.run("--timezone", "Europe/Berlin").err
    season.add("SMM1_20240401_050000.wav")
    assert "clocks changed" in season.run("--timezone", "Europe/Berlin").err


def test_pieces_that_kept_the_header_of_the_whole_go_by_their_names(season):
    for minute in range(3):
        season.add(f"20240501_050{minute}00.wav", header=audiomoth("05:00:00 01/05/2024"))
    assert times(season) == [f"2024-05-01T05:0{minute}:00+00:00" for minute in range(3)]


def test_a_dated_name_is_better_than_the_time_of_an_export(season):
    encode(
        season.audio / "20240430_070000.m4a", chirp(1), "aac", tags={"creation_time": "2024-05-09T05:00:03Z"}
    )
    season.run()
    assert season.table("files", "start_time", "reason") == [("2024-04-30T07:00:00", "")]
