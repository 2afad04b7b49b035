import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from birdid.sites.site_table import read_site_table
from birdid.sites.zones import parse_zone, zone_named
from tests.audio.build import guano
from tests.tones import BLACKBIRD, GREAT_TIT, tone


def sites_of(season, table):
    season.run(*season.sites(table))
    return dict(season.table("files", "file", "site"))


def test_rows_name_files_by_folder_pattern_recorder_or_site(season):
    names = {
        "cards/07/a.wav": "Marsh",
        "loose/dawn_1.wav": "Wood",
        "loose/SMM42_20240501_050000.wav": "Ridge",
        "loose/x.wav": "Heath",
        "Site 01/a.wav": "site_1",
        "Site 11/a.wav": "",
    }
    for name in names:
        season.add(name, header=guano("Serial: 777") if "x.wav" in name else b"")
    table = "site,folder,pattern,recorder\nMarsh,cards\\7\nWood,,dawn_*\n"
    table += "Ridge,,,SMM42\nHeath,,,777\nsite_1\nSpare"
    assert sites_of(season, table) == names
    outcome = season.run(*season.sites(table))
    assert "no site" in outcome.err
    assert "rows that match no file: Spare (row 7)" in outcome.err


def test_a_recorder_that_moved(season):
    for day in ("0430_235959", "0510_115959", "0510_120000", "0520_235959", "0521_000000"):
        season.add(f"SMM1_2024{day}.wav")
    table = (
        "site,recorder,start,end\nA,SMM1,2024-05-01,2024-05-10 12:00\nB,SMM1,2024-05-10 12:00,2024-05-20\n"
    )
    assert list(sites_of(season, table).values()) == ["", "A", "B", "B", ""]
    assert "outside its site's period" in season.table("files", "reason")[0]


def test_a_file_that_fits_two_sites_gets_neither(season):
    season.add("SMM1_20240510_050000.wav")
    table = "site,recorder,start,end\nA,SMM1,2024-05-01,2024-05-10\nB,SMM1,2024-05-10,2024-05-20\n"
    assert list(sites_of(season, table).values()) == [""]
    assert "several sites fit: rows 2, 3" in season.table("files", "reason")[0]


@pytest.mark.parametrize(
    ("columns", "cells", "name", "start"),
    [
        ("clock_correction", "-1h30m", "20240501_050000", "2024-05-01T03:30:00+02:00"),
        ("recorder_timezone", "UTC+1", "20240501_050000", "2024-05-01T06:00:00+02:00"),
        (
            "clock_showed,true_time",
            "1970-01-02 00:00,2024-05-02 10:00",
            "19700101_010000",
            "2024-05-01T11:00:00+02:00",
        ),
    ],
)
def test_a_wrong_clock_is_corrected(season, columns, cells, name, start):
    season.add(f"A/SMM1_{name}.wav")
    season.run(*season.sites(f"site,timezone,{columns}\nA,Europe/Paris,{cells}\n"))
    assert season.table("files", "start_time", "reason") == [(start, "")]


def test_a_table_as_a_spreadsheet_saves_it(season):
    season.add("Süd/SMM1_20240503_050000.wav")
    season.run(*season.sites("site,lat,lon,timezone,start\nSüd,52.5,-4.25,Europe/London,2024-05-01\n"))
    clean = season.tables()
    lines = [
        "\ufeffRecorders 2024;;;;",
        "",
        "Site Name;Latitude;Longitude ;Time zone;Start date",
        " Süd ;52,5;4°15'W;europe/london;01.05.2024",
        ";;;;",
    ]
    season.run(*season.sites("\r\n".join(lines)))
    assert season.tables() == clean
    assert season.table("files", "site", "start_time") == [("Süd", "2024-05-03T05:00:00+01:00")]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("site,lat,lon\nA,95,4", "row 2, latitude"),
        ("site,lat,lon\nA,52,", "row 2: a position needs both"),
        ("site,start\nA,03/04/2024", "ambiguous"),
        ("site,start,end\nA,2024-05-02,2024-05-01", "before it starts"),
        ("site,timezone\nA,EST", "several zones"),
        ("site,clock offset\nA,60", "which way"),
        ("site,species_list\nA,gone.txt", "row 2, species_list: there is no file"),
        ("lat,lon\n1,2", "no column site"),
        ("site\n", "no rows"),
        ("site,lat,lon,tz\nA,42.48,76.45,America/New_York", "Is it 42.48, -76.45?"),
        ("site,lat,lon,tz\nA,27.5,153,Australia/Brisbane", "Is it -27.5, 153?"),
        ("site,lat,lon,tz\nA,42.48,76.45,UTC-5", "row 2: the position"),
    ],
)
def test_a_mistake_in_the_table_stops_the_run_before_it_starts(season, table, cause):
    season.add("A/a.wav")
    err = season.run(*season.sites(table), code=2).err
    assert "sites.csv" in err
    assert cause in err


def test_site_names_stay_text(season):
    season.add("A/a.wav")
    season.add("B/b.wav")
    assert list(sites_of(season, "folder,site\nA,=1+1\nB,<b>\n").values()) == ["'=1+1", "<b>"]


def test_each_recording_may_have_its_own_species_list(season, analysed):
    for name in ("a.wav", "b.wav", "c.wav"):
        season.add(name, tone(BLACKBIRD) + tone(GREAT_TIT, level=0.07))
    season.write("tits.txt", "Great Tit\n")
    season.write("thrushes.txt", "Turdus merula\n")
    season.run(*season.sites("file,species_list\na.wav,tits.txt\nb.wav,thrushes.txt\nc.wav\n"), "--top", 1)
    best = [("a.wav", "Great Tit"), ("b.wav", "Eurasian Blackbird"), ("c.wav", "Eurasian Blackbird")]
    assert season.table("ranking", "file", "common_name") == best
    heard = [*best, ("c.wav", "Great Tit")]
    assert season.table("detections", "file", "common_name") == heard
    season.run(inputs=season.audio / "c.wav")
    assert (season.table("detections", "file", "common_name"), len(analysed)) == (heard, 3)


@given(st.integers(-48, 56), st.sampled_from(["UTC{}{}:{:02}", "{}{:02}{:02}", "gmt {}{}:{:02}"]))
def test_offsets_as_people_type_them(quarters, spelling):
    text = spelling.format("-" if quarters < 0 else "+", *divmod(abs(quarters) * 15, 60))
    assert zone_named(parse_zone(text)).utcoffset(None).total_seconds() == quarters * 900


@given(st.text("UTCGM+-:., 0123456789h/", max_size=9))
def test_any_text_is_a_zone_or_a_message(text):
    try:
        assert zone_named(parse_zone(text)) is not None
    except ValueError as error:
        assert "America/New_York" in str(error)


def row_of(tmp_path, text):
    (tmp_path / "sites.csv").write_text(text, "utf-8")
    return read_site_table(tmp_path / "sites.csv").deployments[0]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("Latitude (°S),Longitude (°W)", "33.5,70.25"),
        ("lat_S,lon_W", "33.5,-70.25"),
        ("LatSouth,Longitude degrees west", "33.5,70.25"),
        ("Latitude (N),Longitude (E)", "33.5 S,-70.25"),
        ("LAT,NS,LON,EW", "33.5,s,70.25,W"),
        ("coordinates", '"-33.5, -70.25"'),
        ("Lat/Long", "33°30'S 70°15'W"),
    ],
)
def test_a_hemisphere_counts_wherever_it_stands(tmp_path, headings, cells):
    row = row_of(tmp_path, f"site,{headings}\nA,{cells}\n")
    assert (row.latitude, row.longitude) == (-33.5, -70.25)


@pytest.mark.parametrize(
    "heading", ["Longitude (E/W)", "Longitude (WGS84)", "lon (west negative)", "lon (-W)"]
)
def test_a_heading_that_only_explains_the_signs(tmp_path, heading):
    assert row_of(tmp_path, f"site,lat,{heading}\nA,52,4.5\n").longitude == 4.5


def test_camtrap_deployments(season):
    for name in (
        "MC-002/MC-002_20240220_060000.wav",
        "MC-003/a_20240220_060000.wav",
        "MC-003/a_20240401_060000.wav",
    ):
        season.add(name)
    period = "2.1,-72.7,2024-02-15T15:04:45-05:00,2024-03-06T15:04:45-05:00"
    table = "deploymentID,locationID,locationName,latitude,longitude,deploymentStart,deploymentEnd\n"
    table += f"MC-002,NORTE,,{period}\nMC-003,L2,El Sur,{period}\n"
    assert list(sites_of(season, table).values()) == ["NORTE", "El Sur", ""]


def test_other_columns_are_covariates_and_near_misses_are_named(tmp_path):
    row = row_of(tmp_path, "site,Habitat,Canopy %,timzone,Elevation (ft)\nA,reed bed,40,,1000\n")
    assert (row.covariates, row.elevation) == ({"Habitat": "reed bed", "Canopy %": "40"}, 305)
    [problem] = read_site_table(tmp_path / "sites.csv").problems
    assert "Is it timezone?" in problem


def test_rows_in_memory():
    given_row = {"site": 7, "lat": 52.125, "lon": 4.5, "elevation": 12.345, "recorder": float("nan")}
    given_row |= {"start": datetime.datetime(2024, 5, 1, 6), "end": datetime.date(2024, 5, 9)}
    [row] = read_site_table([given_row | {"clock_correction": datetime.timedelta(seconds=-90)}]).deployments
    assert (row.site, row.latitude, row.recorder, round(row.elevation)) == ("7", 52.125, "", 12)
    assert (str(row.start), str(row.end)) == ("2024-05-01 06:00:00", "2024-05-10 00:00:00")
    assert row.correction.total_seconds() == -90


def test_a_later_run_without_options_keeps_sites_and_positions(season):
    season.add("card1/20240501_050000.wav")
    season.run(*season.sites("site,folder,latitude,longitude\nMarsh,card1,52.1,4.5\nWood,card2,52.2,4.6"))
    season.add("card2/20240502_050000.wav")
    assert "as in the last run" in season.run().err
    assert season.table("files", "site", "latitude") == [("Marsh", "52.1"), ("Wood", "52.2")]

    season.run("--lat", 48, "--lon", 2, "--timezone", "UTC+1")
    typed = season.tables()
    season.run()
    assert season.tables() == typed


def test_a_position_at_sea_is_questioned(season):
    season.add("20240501_050000.wav")
    assert "are the two swapped" in season.run("--lat", 4.5, "--lon", 52.1).err
    assert "check the position" not in season.run("--lat", 52.1, "--lon", 4.5).err
