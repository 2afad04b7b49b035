"""Deciding each file's site, time and position from what was typed, the site table and the file itself."""

import datetime
import math
from typing import NamedTuple

from birdid.audio.find import as_unicode
from birdid.audio.metadata.record import FileMetadata, SourceMetadata
from birdid.sites.clock import Clock, Reading, local, read_clock
from birdid.sites.context import RecordingContext
from birdid.sites.matching import SiteMatcher
from birdid.sites.site_table import Deployment, SiteTable
from birdid.tables.time_and_place import Metadata
from birdid.wording import listed

_SAME_PLACE_KM = 1.0
_KM_IN_A_DEGREE = 111.2
_NO_ROW = Deployment(0, "")


class _Position(NamedTuple):
    source: str
    latitude: float
    longitude: float


class Resolver:
    def __init__(self, typed: Metadata, zone: str = "", table: SiteTable | None = None) -> None:
        self._typed, self._zone, self._table = typed, zone, table
        self._matcher = SiteMatcher(table) if table else None
        self._today = datetime.date.today()
        self._rows_used: set[int] = set()

    def unused_rows(self) -> list[str]:
        """A message on the site table's rows that none of the files placed so far belongs to."""
        rows = self._table.deployments if self._table else []
        unused = [f"{row.row} ({row.site})" for row in rows if row.row not in self._rows_used]
        if not (self._table and unused):
            return []
        return [f"{self._table.path}: rows that match no file: {listed(unused, 10)}"]

    def resolve(self, path: str, metadata: FileMetadata) -> RecordingContext:
        row, reading, notes = self._choose_row(path, metadata)
        self._rows_used.add(row.row)
        typed, start = self._typed, reading.start
        notes += reading.notes
        if reading.source not in ("", "typed") and start and typed.date not in (None, start.date()):
            notes.append(f"the file has its own date: the typed {typed.date} was not used")

        sources: list[tuple[str, Metadata | Deployment | SourceMetadata]] = [
            ("typed", typed),
            ("site table", row),
            ("header", metadata.header),
            ("file name", metadata.name),
        ]
        positions = [
            _Position(source, one.latitude, one.longitude)
            for source, one in sources
            if one.latitude is not None and one.longitude is not None
        ]
        notes += [
            f"positions disagree: {other.latitude:g}, {other.longitude:g} ({other.source}) was not used"
            for other in positions[1:]
            if _kilometres(positions[0], other) > _SAME_PLACE_KM
        ]
        place_source, latitude, longitude = positions[0] if positions else ("", None, None)
        return RecordingContext(
            site=row.site,
            start=start,
            date=start.date() if start else typed.date,
            time=start.time() if start else typed.time,
            zone=self._zone or row.zone,
            latitude=latitude,
            longitude=longitude,
            elevation=next((one.elevation for _, one in sources if one.elevation is not None), None),
            recorder=metadata.header.recorder_id or metadata.name.recorder_id,
            species_list=as_unicode(row.species_list),
            time_source=reading.source,
            place_source=place_source,
            notes=tuple(notes),
        )

    def _read(self, metadata: FileMetadata, row: Deployment) -> Reading:
        zone, (date, time, *_) = self._zone or row.zone, self._typed
        reading = read_clock(metadata, Clock(zone, row.recorder_zone, row.correction), self._today)
        if reading.start or (date is None and time is None):
            return reading
        start = local(datetime.datetime.combine(date, time), zone) if date and time else None
        return Reading(start, "typed", reading.notes)

    def _choose_row(self, path: str, metadata: FileMetadata) -> tuple[Deployment, Reading, list[str]]:
        if not self._matcher:
            return _NO_ROW, self._read(metadata, _NO_ROW), []
        matches = self._matcher.matches(path, metadata)
        fitting = []
        for closeness, row in matches:
            reading = self._read(metadata, row)
            if self._is_in_period(reading, row):
                is_dated = reading.source not in ("", "typed")
                fitting.append(((closeness, is_dated, bool(row.start or row.end)), row, reading))
        best = max((rank for rank, _, _ in fitting), default=None)
        chosen = [(row, reading) for rank, row, reading in fitting if rank == best]
        answers = {(row.site, row.latitude, row.longitude, row.species_list, at.start) for row, at in chosen}
        if len(answers) == 1:
            return *chosen[0], []

        rows = [row for row, _ in chosen] or [match.deployment for match in matches]
        numbers = ", ".join(str(number) for number in sorted(row.row for row in rows)[:5])
        if chosen:
            note = (
                f"several sites fit: rows {numbers} of the site table. Give them periods that do not overlap"
            )
        elif matches:
            note = f"outside its site's period: see row {numbers} of the site table"
        else:
            note = "no site: no row of the site table names its folder, its name or its recorder"
        # The site is in doubt, but what the rows agree on about the clock is not.
        clocks = {(row.zone, row.recorder_zone, row.correction) for row in rows}
        zone, recorder_zone, correction = clocks.pop() if len(clocks) == 1 else Clock()
        row = _NO_ROW._replace(zone=zone, recorder_zone=recorder_zone, correction=correction)
        return row, self._read(metadata, row), [note]

    def _is_in_period(self, reading: Reading, row: Deployment) -> bool:
        """A file without any date may be in any period."""
        first = last = reading.start
        if first is None or last is None:
            if self._typed.date is None:
                return True
            first = datetime.datetime.combine(self._typed.date, datetime.time.min)
            last = datetime.datetime.combine(self._typed.date, datetime.time.max)
        return not (row.start and _is_before(last, row.start)) and (not row.end or _is_before(first, row.end))


def _is_before(moment: datetime.datetime, limit: datetime.datetime) -> bool:
    if moment.tzinfo and limit.tzinfo:
        return moment < limit
    return moment.replace(tzinfo=None) < limit.replace(tzinfo=None)


def _kilometres(one: _Position, other: _Position) -> float:
    east = ((other.longitude - one.longitude + 180) % 360 - 180) * math.cos(math.radians(one.latitude))
    return math.hypot(other.latitude - one.latitude, east) * _KM_IN_A_DEGREE
