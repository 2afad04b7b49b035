"""Reading the site table: one row for each time that a recorder stood at a site."""

import datetime
import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from birdid.errors import BirdidError
from birdid.files import absolute
from birdid.sites.zones import parse_zone, zone_named
from birdid.tables import values
from birdid.tables.reading import Row, RowError, Table, heading_key, read_table
from birdid.tables.source import TableInput

MOST_ROWS = 100_000


def _headings(*lines: str) -> tuple[str, ...]:
    return tuple(heading.strip() for line in lines for heading in line.split(","))


def _coordinate_headings(names: str, sides: str) -> tuple[str, ...]:
    """Such as `lat`, `GPS latitude`, `lon_W` and `Longitude, degrees west`."""
    return tuple(
        f"{before}{name}{unit}{side}"
        for before in ("", "decimal", "gps", "site", "deployment")
        for name in names.split()
        for unit in ("", "dd", "deg", "degrees", "dec", "decimal", "decimaldegrees", "wgs84")
        for side in ("", *sides.split())
        if not (before and unit)
    )


COLUMNS = {
    "site": _headings("site name, location name, station name, place name, plot name, point name"),
    "site_id": _headings(
        "site code, station, station id, station code, location id, location, location code, plot, plot id",
        "point, point id, locality, name",
    ),
    "deployment": _headings(
        "deployment id, deployment name, deployment code, card, card id, sd card, sd card id"
    ),
    "folder": _headings("directory, dir, path, folder name, subfolder"),
    "pattern": _headings("file pattern, name pattern, glob, file, files, filename"),
    "recorder": _headings(
        "recorder id, device, device id, serial, serial number, aru, aru id, prefix, camera id, sensor id",
        "recorder name, recorder serial, device name, device serial, unit, unit id, audiomoth, audiomoth id",
    ),
    "latitude": _coordinate_headings("latitude lat", "n s north south"),
    "longitude": _coordinate_headings("longitude lon long lng", "e w east west"),
    "north_or_south": _headings("ns, latitude hemisphere, lat hemisphere"),
    "east_or_west": _headings("ew, longitude hemisphere, lon hemisphere, long hemisphere"),
    "coordinates": _headings("coords, lat lon, lat long, lat lng, latitude longitude"),
    "elevation": _headings("elevation m, elev, altitude, altitude m, alt, elevation in meters"),
    "elevation_ft": _headings("elevation feet, elev ft, altitude ft, altitude feet, alt ft"),
    "timezone": _headings("tz, utc offset, zone"),
    "start": _headings(
        "start date, from, date from, first date, deployed, deployment start, begin, start datetime",
        "deployment date, deployment start date, date deployed, deploy date, setup date, date start",
    ),
    "end": _headings(
        "end date, to, date to, last date, retrieved, deployment end, until, end datetime",
        "retrieval date, deployment end date, date retrieved, pickup date, date end",
    ),
    "start_time": _headings("time from, time deployed, deployment time, deployment start time, setup time"),
    "end_time": _headings("time to, time retrieved, retrieval time, deployment end time"),
    "recorder_timezone": _headings(
        "recorder tz, clock timezone, clock zone, recorder zone, recorder utc offset"
    ),
    "clock_correction": _headings("clock correction s, time correction"),
    "clock_showed": ("recorder time",),
    "true_time": ("actual time",),
    "species_list": ("species file",),
}
_NAMING_COLUMNS = ("site", "folder", "recorder", "pattern", "site_id", "deployment")
_GRID_HEADINGS = re.compile("[xy]$|utm|easting|northing|gridref")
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
    id: str = ""
    """The deployment's own, as in Camtrap DP. Like `site_id`, it may name a folder or begin a file's name."""
    site_id: str = ""
    covariates: dict[str, str] = {}  # noqa: RUF012 (never changed)
    """The row's other cells, such as a habitat, by their headings."""

    def covers(self, first: datetime.datetime, last: datetime.datetime) -> bool:
        """Whether its period has any of the time from `first` to `last`."""
        return not (self.start and _is_before(last, self.start)) and (
            not self.end or _is_before(first, self.end)
        )


def _is_before(moment: datetime.datetime, limit: datetime.datetime) -> bool:
    if moment.tzinfo and limit.tzinfo:
        return moment < limit
    return moment.replace(tzinfo=None) < limit.replace(tzinfo=None)


class SiteTable(NamedTuple):
    path: Path
    """For rows in memory, the name that messages call them by."""
    deployments: list[Deployment]
    problems: list[str]


def read_site_table(source: TableInput) -> SiteTable:
    """From a file or from rows in memory. Any wrong cell stops it, since a row left out would lose a site."""
    table = read_table(source, COLUMNS, required=[_NAMING_COLUMNS], name="sites")
    path = table.path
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
    return SiteTable(path, deployments, list(_doubtful_headings(table)))


def _doubtful_headings(table: Table) -> Iterator[str]:
    """Columns that are kept as covariates, but were probably meant to say where or when."""
    missing = [column for column in COLUMNS if column not in table]
    for heading in table.unknown:
        key = heading_key(heading)
        near = get_close_matches(key, missing, 1, 0.8)
        near = near or [name for name in ("latitude", "longitude") if name in missing and name in key]
        if near:
            yield f"{table.path}: the column {heading!r} is only kept as a covariate. Is it {near[0]}?"
        elif _GRID_HEADINGS.match(key) and "latitude" in missing and "coordinates" in missing:
            yield f"{table.path}: {heading!r} gives no position. Add latitude and longitude, in degrees"


def _is_remark(row: Row) -> bool:
    return not any(row[column] for column in COLUMNS)


def _deployment(row: Row) -> Deployment:
    names = {column: _name(row[column]) for column in _NAMING_COLUMNS}
    site = row["site"] or row["site_id"] or names["deployment"] or next(filter(None, names.values()), "")
    if not site:
        raise RowError(f"{row.where}: it names no site, folder, pattern or recorder")
    latitude, longitude = _position(row)
    if (latitude is None) != (longitude is None):
        raise RowError(f"{row.where}: a position needs both a latitude and a longitude")
    start, end = _moment(row, "start"), _moment(row, "end")
    if start and end and start.replace(tzinfo=None) >= end.replace(tzinfo=None):
        raise RowError(f"{row.where}: the period ends ({row['end']}) before it starts ({row['start']})")
    return Deployment(
        row=row.number,
        site=site,
        folder=names["folder"],
        pattern=names["pattern"],
        recorder=names["recorder"],
        latitude=latitude,
        longitude=longitude,
        elevation=_elevation(row),
        zone=row.parse("timezone", parse_zone) or "",
        start=start,
        end=end,
        recorder_zone=row.parse("recorder_timezone", parse_zone) or "",
        correction=_correction(row),
        species_list=_species_list(row),
        id=names["deployment"],
        site_id=names["site_id"],
        covariates=_covariates(row),
    )


def _elevation(row: Row) -> float | None:
    def parse(text: str, unit: str = "") -> float:
        # `12.345` is a GPS's metres where the table's other numbers have a decimal point, and not thousands.
        if row.table.decimal == "." and re.fullmatch(r"-?\d+\.\d{3}", text):
            text += "0"
        return values.parse_elevation(text.removesuffix(unit) + unit)

    metres = row.parse("elevation", parse)
    return row.parse("elevation_ft", lambda text: parse(text, "ft")) if metres is None else metres


def _covariates(row: Row) -> dict[str, str]:
    cells = zip(row.table.headings, row.cells, strict=False)
    # Beside a site's name, a column such as `location` may describe the place.
    others = {*row.table.unknown, row.table.heading("site_id") if "site" in row.table else None}
    return {heading: cell for heading, cell in cells if heading in others and heading and _name(cell)}


def _position(row: Row) -> tuple[float | None, float | None]:
    if "latitude" not in row.table and "longitude" not in row.table:
        return row.parse("coordinates", _parse_coordinates) or (None, None)
    return (
        row.degrees("latitude", _name(row["north_or_south"])),
        row.degrees("longitude", _name(row["east_or_west"])),
    )


def _parse_coordinates(text: str) -> tuple[float, float]:
    """`52.1, 4.5` or `52°06'N 4°30'E`."""
    for mark in (r";", r",\s+", r"(?<=[\d'\"° ][NS])[ ,]+", r",", r"\s+"):
        if len(parts := re.split(mark, text.strip("()[] "))) == 2:
            return values.parse_latitude(parts[0]), values.parse_longitude(parts[1])
    raise ValueError(f"{text!r} is not a position: write it like 52.1, 4.5")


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
