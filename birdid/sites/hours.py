"""A window in the day, by the clock or by the sun, and which parts of a recording lie in it."""

import datetime
import re
from collections.abc import Iterator
from typing import NamedTuple

from birdid.sites.context import RecordingContext
from birdid.sites.sun import daylight
from birdid.tables.values import parse_time

_DAY, _NOON = datetime.timedelta(days=1), datetime.timedelta(hours=12)
_MOMENT = (
    r"(sunrise|sunset)(?:([-+])(?=\d)(?:(\d{1,2}(?:\.\d+)?)h)?(?:(\d{1,3})m(?:in)?)?(?<=[hmn]))?"
    r"|(\d{1,2}(?:[:.h]?\d\d)?(?:[ap]m)?)"
)
_WINDOW = re.compile(rf"(?:{_MOMENT})(?:\.\.|to|-)(?:{_MOMENT})")


class TimeOfDay(NamedTuple):
    offset: datetime.timedelta
    event: str = ""
    """"sunrise" or "sunset". Without one, the offset is from midnight by the clock."""

    @property
    def is_after_noon(self) -> bool:
        return self.event == "sunset" if self.event else self.offset >= _NOON

    def seconds_into(self, context: RecordingContext, day: datetime.date) -> float | None:
        """Of a recording with a start. None if the sun is needed, and does not rise or set that day."""
        start = context.start
        assert start
        zone = (context.time_at(0) or start).tzinfo
        midnight = datetime.datetime.combine(day, datetime.time(), zone)
        if not self.event:
            return (midnight + self.offset - start).total_seconds()
        # Near the poles, a day's sunset may come after midnight, and its sunrise before.
        earliest = midnight + _NOON if self.is_after_noon else midnight - _NOON
        for date in (day, day + _DAY if self.is_after_noon else day - _DAY):
            if moment := getattr(daylight(context, date), self.event):
                moment = moment if zone else moment.replace(tzinfo=None)
                if earliest <= moment < earliest + _DAY:
                    return (moment - start + self.offset).total_seconds()
        return None


class Hours(NamedTuple):
    """From one time until before another, which may be on the next day."""

    start: TimeOfDay
    end: TimeOfDay

    @property
    def needs_sun(self) -> bool:
        return bool(self.start.event or self.end.event)

    @property
    def ends_next_day(self) -> bool:
        """The same all year: from 04:00 to sunrise is empty in midsummer, and not 23 hours long."""
        if self.start.event == self.end.event:
            return self.end.offset <= self.start.offset
        return self.start.is_after_noon and not self.end.is_after_noon

    def spans(self, context: RecordingContext, duration_s: float) -> Iterator["Span"]:
        """In order. A recording has none if its time of day is unknown."""
        if context.start is None:
            return
        first, last = context.start.toordinal(), (context.date_at(duration_s) or context.start).toordinal()
        done_s = 0.0
        for day in map(datetime.date.fromordinal, range(first - 1, last + 1 + self.needs_sun)):
            start_s = self.start.seconds_into(context, day)
            end_s = self.end.seconds_into(context, day + _DAY if self.ends_next_day else day)
            if start_s is not None and end_s is not None:
                start_s, end_s = max(start_s, done_s), min(end_s, duration_s)
                if start_s < end_s:
                    done_s = end_s
                    yield Span(start_s, end_s, day)


class Span(NamedTuple):
    """A part of a recording."""

    start_s: float
    end_s: float
    day: datetime.date
    """The local day whose window it lies in."""


WHOLE_DAY = Hours(TimeOfDay(datetime.timedelta(0)), TimeOfDay(datetime.timedelta(0)))
WHOLE_NIGHT = Hours(TimeOfDay(_NOON), TimeOfDay(_NOON))


def parse_hours(text: str) -> Hours:
    """`20:00-04:00`, `4-9`, `sunset..sunrise` or `sunrise-30m..sunrise+3h`."""
    plain = re.sub(r"\s", "", text.lower()).replace("\u2013", "-")
    found = _WINDOW.fullmatch(plain)
    # `sunrise-1` is an offset that lacks its unit, and not a window until one o'clock.
    if not found or re.fullmatch(r"sun(rise|set)-\d{1,3}(h\d\d)?", plain):
        raise ValueError(
            f"{text!r} is not a window in the day, such as 20:00-04:00 or sunrise-1h..sunrise+3h"
        )
    return Hours(_time_of_day(*found.groups()[:5]), _time_of_day(*found.groups()[5:]))


def _time_of_day(event: str | None, sign: str, hours: str, minutes: str, clock: str) -> TimeOfDay:
    if not event:
        time = parse_time(clock)
        return TimeOfDay(datetime.timedelta(hours=time.hour, minutes=time.minute))
    offset = datetime.timedelta(hours=float(hours or 0), minutes=int(minutes or 0))
    if offset > _NOON:
        raise ValueError(f"a window may lie at most 12 hours from {event}")
    return TimeOfDay(-offset if sign == "-" else offset, event)


def parse_clock_hours(text: str) -> tuple[datetime.time, datetime.time]:
    hours = parse_hours(text)
    if hours.needs_sun:
        raise ValueError("here, give times by the clock, such as 20:00-04:00")
    start, end = (datetime.datetime.min + one.offset for one in hours)
    return start.time(), end.time()
