"""Deciding each file's site, time and position from what was typed, the site table and the file itself."""

import datetime
import os
from collections import defaultdict
from typing import NamedTuple, cast, get_args

from birdid.audio.find import as_unicode
from birdid.audio.metadata.file_names import DateOrder
from birdid.audio.metadata.neighbours import NameReader, NameReading
from birdid.audio.metadata.record import FileMetadata, SourceMetadata
from birdid.errors import UsageError
from birdid.sites.clock import Clock, ClockReading, local, read_clock
from birdid.sites.context import Flags, RecordingContext
from birdid.sites.matching import SiteMatcher
from birdid.sites.site_table import Deployment, SiteTable
from birdid.sites.zones import (
    FAR_HOURS,
    check_position,
    hours_apart,
    is_at_sea,
    kilometres,
    zone_at,
    zone_named,
)
from birdid.tables.time_and_place import Metadata
from birdid.wording import listed

_SAME_PLACE_KM = 1.0
_NO_ROW = Deployment(0, "")


class _File(NamedTuple):
    path: str
    header: SourceMetadata
    name: NameReading


class _Position(NamedTuple):
    source: str
    latitude: float
    longitude: float


class _Time(NamedTuple):
    """A file's time, if it belongs to one row of the site table."""

    reading: ClockReading
    date: datetime.date | None
    zone: str
    zone_source: str


def parse_date_order(text: str) -> DateOrder:
    """`dmy`, `D/M/Y`, `ddmmyy` or `day-first`. Raises ValueError."""
    plain = text.strip().lower()
    letters = "".join(dict.fromkeys(letter for letter in plain if letter.isalpha()))
    order = {"day": "dmy", "mon": "mdy", "yea": "ymd"}.get(plain[:3], letters)
    if order not in get_args(DateOrder):
        raise ValueError(f"{text!r} is not an order of day, month and year: write dmy, mdy or ymd")
    return cast(DateOrder, order)


class Resolver:
    """For one run. It raises UsageError if a position lies far outside the time zone that goes with it."""

    def __init__(
        self,
        typed: Metadata,
        zone: str = "",
        table: SiteTable | None = None,
        date_order: DateOrder | None = None,
        recorder_zone: str = "",
    ) -> None:
        self._typed, self._zone, self._table, self._recorder_zone = typed, zone, table, recorder_zone
        self._matcher = SiteMatcher(table) if table else None
        self._names = NameReader(date_order)
        self._today = datetime.date.today()
        self._rows_used: set[int] = set()
        self._offsets_assumed: dict[str, set[datetime.timedelta | None]] = defaultdict(set)
        self._folders_maybe_utc: set[str] = set()
        for row in table.deployments if table else [_NO_ROW]:
            for position in self._positions(row)[:1]:
                try:
                    check_position(position.latitude, position.longitude, zone or row.zone)
                except ValueError as error:
                    where = f"{table.path}, row {row.row}" if table else "`timezone=`"
                    raise UsageError(f"{where}: {error}") from None

    def unused_rows(self) -> list[str]:
        """A message on the site table's rows that none of the files resolved so far belongs to."""
        rows = self._table.deployments if self._table else []
        unused = [f"{row.site} (row {row.row})" for row in rows if row.row not in self._rows_used]
        if not (self._table and unused):
            return []
        return [f"{self._table.path}: rows that match no file: {listed(unused, 10)}"]

    def clock_advice(self) -> list[str]:
        """Messages on the folders whose names were taken to show the site's clock, and may not."""
        advice = []
        if changed := [folder for folder, offsets in self._offsets_assumed.items() if len(offsets) > 1]:
            advice.append(
                f"The clocks changed during the recordings in {listed(sorted(changed), 3)}."
                " If the recorder did not follow, give the offset that it kept as `recorder_timezone=`"
            )
        if self._folders_maybe_utc:
            advice.append(
                f"Names in {listed(sorted(self._folders_maybe_utc), 3)} were read as the site's time."
                " If an AudioMoth on UTC wrote them, give `recorder_timezone=UTC`"
            )
        return advice

    def resolve(self, path: str, metadata: FileMetadata) -> RecordingContext:
        header = metadata.header
        file = _File(path, header, self._names.read(path, header))
        row, time, flags = self._choose_row(file)
        self._rows_used.add(row.row)
        typed, reading = self._typed, time.reading
        flags |= reading.flags
        if reading.source not in ("", "typed") and typed.date not in (None, time.date):
            flags["own_date"] = f"the file has its own date: the typed {typed.date} was not used"
        flags |= self._doubt_clock(file, time)

        positions = self._positions(row, file)
        others = [
            f"{other.latitude:g}, {other.longitude:g} ({other.source})"
            for other in positions[1:]
            if kilometres(positions[0][1:], other[1:]) > _SAME_PLACE_KM
        ]
        if others:
            flags["positions_disagree"] = f"positions disagree: {' or '.join(others)} was not used"
        place_source, latitude, longitude = positions[0] if positions else ("", None, None)
        # Only the sea has a zone that is a bare offset, and few birds are recorded there.
        if time.zone_source == "position" and time.zone[0] in "+-" and is_at_sea(*positions[0][1:]):
            flags["at_sea"] = "check the position, which is at sea: is a sign lost, or are the two swapped?"
        elevations = (one.elevation for one in (typed, row, header, file.name.stated))
        return RecordingContext(
            site=row.site,
            start=reading.start,
            date=time.date,
            time=reading.start.time() if reading.start else typed.time,
            zone=time.zone,
            latitude=latitude,
            longitude=longitude,
            elevation=next((elevation for elevation in elevations if elevation is not None), None),
            recorder=header.recorder_id or file.name.stated.recorder_id,
            species_list=as_unicode(row.species_list),
            time_source=reading.source,
            place_source=place_source,
            zone_source=time.zone_source,
            notes=tuple(flags.values()),
            flags=tuple(flags),
        )

    def _positions(self, row: Deployment, file: _File | None = None) -> list[_Position]:
        """The most trusted first."""
        sources: dict[str, Metadata | Deployment | SourceMetadata] = {"typed": self._typed, "site table": row}
        if file:
            sources |= {"header": file.header, "file name": file.name.stated}
        return [
            _Position(source, one.latitude, one.longitude)
            for source, one in sources.items()
            if one.latitude is not None and one.longitude is not None
        ]

    def _doubt_clock(self, file: _File, time: _Time) -> Flags:
        start, own_zone = time.reading.start, _stated_zone(file)
        if start is None:
            return {}
        if time.zone_source == "position" and own_zone:
            if hours_apart(own_zone, zone_named(time.zone)) > FAR_HOURS:
                cause = f"the recorder kept {own_zone}, but the position lies in {time.zone}"
                return {"clock_far_from_position": f"check the position: {cause}"}
            return {}
        if not time.reading.assumes_sites_clock:
            return {}
        folder = as_unicode(os.path.dirname(file.path))  # noqa: PTH120 (Path would double the time)
        self._offsets_assumed[folder].add(start.utcoffset())
        if file.name.may_be_utc and start.utcoffset():
            self._folders_maybe_utc.add(folder)
            if not file.path.endswith(".wav"):  # as other recorders and scripts write it
                return {
                    "clock_assumed": "clock assumed: named like an AudioMoth's file, read as the site's time"
                }
        return {}

    def _choose_zone(self, file: _File, row: Deployment) -> tuple[str, str]:
        """The site's, and where it is from."""
        if self._zone or row.zone:
            return (self._zone, "typed") if self._zone else (row.zone, "site table")
        positions = self._positions(row, file)
        is_timed = file.header.start or file.name.has_time or (self._typed.date and self._typed.time)
        if not (positions and is_timed):  # Loading the map takes a tenth of a second.
            return "", ""
        # A recorder's offset is set with more care than its position, which is often left from before.
        if positions[0].source in ("header", "file name") and _stated_zone(file):
            return "", ""
        return zone_at(positions[0].latitude, positions[0].longitude), "position"

    def _read_time(self, file: _File, row: Deployment) -> _Time:
        zone, zone_source = self._choose_zone(file, row)
        clock = Clock(zone, self._recorder_zone or row.recorder_zone, row.correction)
        name = self._settled(file, row) if file.name.open_readings else file.name
        reading = read_clock(file.header, name, clock, self._today)
        if reading.start:
            return _Time(reading, reading.start.date(), zone, zone_source)
        date, time = reading.day or self._typed.date, self._typed.time
        start = local(datetime.datetime.combine(date, time), zone) if date and time else None
        source = reading.source or ("typed" if date or time else "")
        return _Time(reading._replace(start=start, source=source), date, zone, zone_source)

    def _settled(self, file: _File, row: Deployment) -> NameReading:
        """The header, a typed date or the row's period may leave only one reading of the name's date."""
        name, known = file.name, file.header.start.date() if file.header.start else self._typed.date
        near = [start for start in name.open_readings if known and abs((start.date() - known).days) <= 1]
        fitting = near or [start for start in name.open_readings if row.covers(start, start)]
        if len(fitting) != 1:
            return name
        if not name.has_time:
            return name._replace(day=fitting[0].date(), open_readings=())
        zone = (name.stated.start or fitting[0]).tzinfo
        return name._replace(
            stated=name.stated._replace(start=fitting[0].replace(tzinfo=zone)), open_readings=()
        )

    def _choose_row(self, file: _File) -> tuple[Deployment, _Time, Flags]:
        if not self._matcher:
            return _NO_ROW, self._read_time(file, _NO_ROW), {}
        matches = self._matcher.matches(file.path, (file.header.recorder_id, file.name.stated.recorder_id))
        fitting = []
        for closeness, row in matches:
            time = self._read_time(file, row)
            if _is_in_period(time, row):
                is_dated = time.reading.source not in ("", "typed")
                fitting.append(((closeness, is_dated, bool(row.start or row.end)), row, time))
        best = max((rank for rank, _, _ in fitting), default=None)
        chosen = [(row, time) for rank, row, time in fitting if rank == best]
        answers = {
            (row.site, row.latitude, row.longitude, row.species_list, time.reading.start)
            for row, time in chosen
        }
        if len(answers) == 1:
            return *chosen[0], {}

        rows = [row for row, _ in chosen] or [match.deployment for match in matches]
        numbers = ", ".join(str(number) for number in sorted(row.row for row in rows)[:5])
        flags: Flags
        if chosen:
            advice = "Give them periods that do not overlap"
            flags = {"several_sites": f"several sites fit: rows {numbers} of the site table. {advice}"}
        elif matches:
            flags = {"outside_period": f"outside its site's period: see row {numbers} of the site table"}
        else:
            flags = {
                "no_site": "no site: no row of the site table names its folder, its name or its recorder"
            }
        # The site is in doubt, but what the rows agree on about the clock is not.
        clocks = {(self._choose_zone(file, row)[0], row.recorder_zone, row.correction) for row in rows}
        zone, recorder_zone, correction = clocks.pop() if len(clocks) == 1 else Clock()
        row = _NO_ROW._replace(zone=zone, recorder_zone=recorder_zone, correction=correction)
        return row, self._read_time(file, row), flags


def _stated_zone(file: _File) -> datetime.tzinfo | None:
    """The recorder's own offset, unless it is UTC, which says nothing of the site."""
    start = file.header.start if file.header.start and file.header.start.tzinfo else file.name.stated.start
    return start.tzinfo if start and start.utcoffset() else None


def _is_in_period(time: _Time, row: Deployment) -> bool:
    """A file without any date may be in any period."""
    if start := time.reading.start:
        return row.covers(start, start)
    if time.date is None:
        return True
    return row.covers(
        *(datetime.datetime.combine(time.date, at) for at in (datetime.time.min, datetime.time.max))
    )
