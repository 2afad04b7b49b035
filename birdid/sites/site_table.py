"""Reading the site table: one row for each time that a recorder stood at a site."""

import datetime
import os
import re
from pathlib import Path
from typing import NamedTuple

from birdid.errors import BirdidError
from birdid.files import absolute
from birdid.sites.context import zone_named
from birdid.sites.zones import parse_zone
from birdid.tables import values
from birdid.tables.reader import Row, RowError, Table, heading_key, read_table

MOST_ROWS = 100_000

COLUMNS = {
    "site": (
        "site name",
        "site id",
        "site code",
        "station",
        "station id",
        "location",
        "plot",
        "point",
        "name",
    ),
    "folder": ("directory", "dir", "path", "folder name", "subfolder"),
    "pattern": ("file pattern", "name pattern", "glob", "file", "files", "filename"),
    "recorder": ("recorder id", "device", "device id", "serial", "serial number", "aru", "aru id", "prefix"),
    "latitude": ("lat", "decimal latitude", "lat dd"),
    "longitude": ("lon", "long", "lng", "decimal longitude", "lon dd", "long dd"),
    "elevation": ("elevation m", "elev", "altitude", "altitude m", "alt"),
    "timezone": ("tz", "utc offset", "zone"),
    "start": ("start date", "from", "date from", "first date", "deployed", "deployment start", "begin"),
    "end": ("end date", "to", "date to", "last date", "retrieved", "deployment end", "until"),
    "start_time": ("time from", "time deployed"),
    "end_time": ("time to", "time retrieved"),
    "recorder_timezone": (
        "recorder tz",
        "clock timezone",
        "clock zone",
        "recorder zone",
        "recorder utc offset",
    ),
    "clock_correction": ("clock correction s", "time correction"),
    "clock_showed": ("recorder time",),
    "true_time": ("actual time",),
    "species_list": ("species file",),
}
_UNSIGNED_CLOCK = re.compile("(clock|time)(offset|error|drift|shift)")
_TIME_PART = re.compile(
    r"(?:T|,?\s+)(\d\d?[:.h]\d\d(?:[:.]\d\d(?:\.\d+)?)?\s*(?:[ap]\.?m\.?)?|(?<=T)\d{6})\s*(Z|UTC|[-+][\d:]+)?$",
    re.IGNORECASE,
)


class Deployment(NamedTuple):
    row: int
    site: str
    folder: str = ""
    pattern: str = ""
    recorder: str = ""
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
    zone: str = ""
    start: datetime.datetime | None = None
    end: datetime.datetime | None = None
    """The first moment after the period. Both are on the site's clock, unless they have an offset."""
    recorder_zone: str = ""
    correction: datetime.timedelta = datetime.timedelta(0)
    species_list: str = ""
    """An absolute path."""


class SiteTable(NamedTuple):
    path: Path
    deployments: list[Deployment]
    problems: list[str]


def read_site_table(path: Path) -> SiteTable:
    """Any wrong cell stops it: a row left out would leave a site's files misplaced."""
    table = read_table(path, COLUMNS, required=[("site", "folder", "recorder", "pattern")])
    if table.problems:
        raise RowError(table.problems[0].replace("left out, as ", ""))
    if len(table.rows) > MOST_ROWS:
        raise BirdidError(f"{path}: a site table may have at most {MOST_ROWS:,} rows")
    for heading in table.unknown:
        if _UNSIGNED_CLOCK.match(heading_key(heading)):
            raise BirdidError(
                f"{path}: the column {heading!r} does not say which way the clock was wrong."
                " Name it clock_correction, and give the time to add to the recorder's clock, such as -90s"
            )
    deployments = [_deployment(row) for row in table.rows if not _is_remark(row)]
    if not deployments:
        raise BirdidError(f"{path}: the table has no rows under its headings")
    return SiteTable(path, deployments, _unused_columns(table))


def _unused_columns(table: Table) -> list[str]:
    return [f"{table.path}: columns not used: {', '.join(table.unknown)}"] if table.unknown else []


def _is_remark(row: Row) -> bool:
    return not any(row[column] for column in COLUMNS)


def _deployment(row: Row) -> Deployment:
    folder, pattern, recorder = (_name(row[column]) for column in ("folder", "pattern", "recorder"))
    site = row["site"] or folder or recorder or pattern
    if not site:
        raise RowError(f"{row.where}: it names no site, folder, pattern or recorder")
    latitude = row.parse("latitude", values.parse_latitude)
    longitude = row.parse("longitude", values.parse_longitude)
    if (latitude is None) != (longitude is None):
        raise RowError(f"{row.where}: a position needs both a latitude and a longitude")
    start, end = _moment(row, "start"), _moment(row, "end")
    if start and end and start.replace(tzinfo=None) >= end.replace(tzinfo=None):
        raise RowError(f"{row.where}: the period ends ({row['end']}) before it starts ({row['start']})")
    return Deployment(
        *(row.number, site, folder, pattern, recorder, latitude, longitude),
        row.parse("elevation", values.parse_elevation),
        row.parse("timezone", parse_zone) or "",
        *(start, end),
        row.parse("recorder_timezone", parse_zone) or "",
        _correction(row),
        _species_list(row),
    )


def _name(cell: str) -> str:
    return "" if cell in ("NA", "N/A", "#N/A", "n/a", "-") else cell


def _species_list(row: Row) -> str:
    if not (name := _name(row["species_list"])):
        return ""
    path = row.table.path.parent / name.replace("\\", "/")
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise RowError(f"{row.where}, species_list: there is no file {path}")
    return absolute(path)


def _moment(row: Row, column: str) -> datetime.datetime | None:
    """A date, with a time in the same cell or in a column of its own. An end without one includes its day."""

    def parse(text: str) -> datetime.datetime:
        timed = _TIME_PART.search(text)
        date = values.parse_date(text[: timed.start()] if timed else text, row.table.day_first)
        time = row.parse(f"{column}_time", values.parse_time) or (timed and values.parse_time(timed[1]))
        if not timed and re.search(r"\d:\d", text):
            raise ValueError(f"{text!r} is not a date and time: write it as YYYY-MM-DD HH:MM")
        if time is None:
            last_day = column == "end" and date < datetime.date.max
            return datetime.datetime.combine(date, datetime.time()) + datetime.timedelta(days=last_day)
        zone = zone_named(parse_zone(timed[2])) if timed and timed[2] else None
        return datetime.datetime.combine(date, time, zone)

    return row.parse(column, parse)


def _correction(row: Row) -> datetime.timedelta:
    showed, true = _moment(row, "clock_showed"), _moment(row, "true_time")
    added = row.parse("clock_correction", _parse_correction)
    if (showed is None) != (true is None) or (showed and added):
        raise RowError(f"{row.where}: give either clock_correction, or both clock_showed and true_time")
    if showed and true:
        return true.replace(tzinfo=None) - showed.replace(tzinfo=None)
    return datetime.timedelta(seconds=added or 0)


def _parse_correction(text: str) -> float:
    sign, amount = (-1, text[1:]) if text[0] in "-\u2212\u2013" else (1, text.removeprefix("+"))
    if amount.count(":") == 1:
        raise ValueError(f"{text!r} could be hours or minutes: write it like 1h30m, or as H:MM:SS")
    seconds = values.parse_duration(amount.strip())
    if seconds > 200 * 365 * 86400:
        raise ValueError(f"{text!r} is more than 200 years")
    return sign * seconds
