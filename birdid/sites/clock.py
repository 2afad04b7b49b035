"""From what a recorder's clock said to the local time at the site."""

import datetime
from typing import NamedTuple

from birdid.audio.metadata.record import FileMetadata, is_plausible
from birdid.sites.context import zone_named

_AGREE = datetime.timedelta(seconds=60)


class Clock(NamedTuple):
    """What the site table and the user know of one recorder's clock."""

    zone: str = ""
    recorder_zone: str = ""
    correction: datetime.timedelta = datetime.timedelta(0)


class Reading(NamedTuple):
    start: datetime.datetime | None = None
    source: str = ""
    notes: tuple[str, ...] = ()


def read_clock(metadata: FileMetadata, clock: Clock, today: datetime.date) -> Reading:
    """The header's time if it is plausible, or else the name's."""
    believed: list[tuple[datetime.datetime, str]] = []
    notes = []
    for stated in metadata:
        if stated.start is None:
            continue
        if start := _corrected(stated.start, clock, today):
            believed.append((start, stated.source))
        else:
            notes.append(f"implausible date: {stated.start.isoformat()} ({stated.source}) was not used")
    if not believed:
        return Reading(notes=tuple(notes[:1]))
    (start, source), (named, _) = believed[0], believed[-1]
    if start.tzinfo is None and abs(named.replace(tzinfo=None) - start) <= _AGREE:
        start = start.replace(tzinfo=named.tzinfo)
    own_zone = clock.recorder_zone or clock.zone
    if len(believed) > 1 and _differ(start, named, own_zone):
        notes.append(f"header and name disagree on the time: the name's {named.isoformat()} was not used")
    if start.tzinfo is None and _is_ambiguous(start, own_zone):
        notes.append("clocks changed: this local time came twice or never, so it may be an hour off")
    if clock.correction or clock.recorder_zone:
        source += ", corrected by the site table"
    return Reading(local(local(start, own_zone), clock.zone), source, tuple(notes))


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
    if abs(header.replace(tzinfo=None) - name.replace(tzinfo=None)) <= _AGREE:
        return False
    header, name = local(header, zone), local(name, zone)
    return header.tzinfo is None or name.tzinfo is None or abs(header - name) > _AGREE


def _is_ambiguous(wall: datetime.datetime, zone: str) -> bool:
    rules = zone_named(zone)
    return rules is not None and rules.utcoffset(wall) != rules.utcoffset(wall.replace(fold=1))
