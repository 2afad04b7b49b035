"""From what a recorder's clock said to the local time at the site."""

import datetime
from typing import NamedTuple

from birdid.audio.metadata.neighbours import NameReading
from birdid.audio.metadata.record import FILE_CREATION, SAME_TIME, SourceMetadata, is_plausible
from birdid.sites.context import Flags
from birdid.sites.zones import zone_named


class Clock(NamedTuple):
    """What the site table and the user know of one recorder's clock."""

    zone: str = ""
    recorder_zone: str = ""
    correction: datetime.timedelta = datetime.timedelta(0)


class ClockReading(NamedTuple):
    flags: Flags
    start: datetime.datetime | None = None
    source: str = ""
    day: datetime.date | None = None
    """Where only that is known."""
    assumes_sites_clock: bool = False
    """Nothing said which zone the recorder kept."""


def read_clock(header: SourceMetadata, name: NameReading, clock: Clock, today: datetime.date) -> ClockReading:
    """The header's time if it is plausible, or else the name's."""
    sources = [header, name.stated]
    if name.overrules_header or (header.source == FILE_CREATION and _contradicts_creation(name, header)):
        sources.remove(header)
    believed: list[tuple[datetime.datetime, str]] = []
    flags: Flags = {}
    for stated in sources:
        if stated.start and (start := _corrected(stated.start, clock, today)):
            believed.append((start, stated.source))
        elif stated.start:
            note = f"implausible date: {stated.start.isoformat()} ({stated.source}) was not used"
            flags.setdefault("implausible_date", note)
    if name.open_readings and not (believed and believed[0][1] != name.stated.source):
        days = " or ".join(str(start.date()) for start in name.open_readings)
        flags["date_order"] = f"unclear date: the name can mean {days}. Give `date_order=`"
    if not believed:
        if name.day and is_plausible(datetime.datetime.combine(name.day, datetime.time()), today):
            return ClockReading(flags, source=name.stated.source, day=name.day)
        return ClockReading(flags)

    (start, source), (named, _) = believed[0], believed[-1]
    if start.tzinfo is None and abs(named.replace(tzinfo=None) - start) <= SAME_TIME:
        start = start.replace(tzinfo=named.tzinfo)
    own_zone = clock.recorder_zone or clock.zone
    if len(believed) > 1 and _differ(start, named, own_zone):
        unused = f"the name's {named.isoformat()} was not used"
        flags["times_disagree"] = f"header and name disagree on the time: {unused}"
    if start.tzinfo is None and _is_ambiguous(start, own_zone):
        note = "clocks changed: this local time came twice or never, so it may be an hour off"
        flags["clocks_changed"] = note
    if clock.correction or clock.recorder_zone:
        source += ", corrected"
    is_assumed = start.tzinfo is None and not clock.recorder_zone
    return ClockReading(flags, local(local(start, own_zone), clock.zone), source, None, is_assumed)


def _contradicts_creation(name: NameReading, header: SourceMetadata) -> bool:
    if name.day and header.start:
        return abs((header.start.date() - name.day).days) > 1
    return name.stated.start is not None


def local(moment: datetime.datetime, zone: str) -> datetime.datetime:
    """On the zone's clock, with a fixed offset. A time without an offset is taken to be on it already."""
    if not zone:
        return moment
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone_named(zone)).astimezone(datetime.UTC)
    moment = moment.astimezone(zone_named(zone))
    return moment.replace(tzinfo=datetime.timezone(moment.utcoffset() or datetime.timedelta(0)))


def _corrected(start: datetime.datetime, clock: Clock, today: datetime.date) -> datetime.datetime | None:
    try:
        start += clock.correction
    except OverflowError:
        return None
    if not is_plausible(start, today):
        return None
    return start.replace(tzinfo=None) if clock.recorder_zone else start


def _differ(header: datetime.datetime, name: datetime.datetime, zone: str) -> bool:
    if abs(header.replace(tzinfo=None) - name.replace(tzinfo=None)) <= SAME_TIME:
        return False
    header, name = local(header, zone), local(name, zone)
    return header.tzinfo is None or name.tzinfo is None or abs(header - name) > SAME_TIME


def _is_ambiguous(wall: datetime.datetime, zone: str) -> bool:
    rules = zone_named(zone)
    return rules is not None and rules.utcoffset(wall) != rules.utcoffset(wall.replace(fold=1))
