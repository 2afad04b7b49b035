"""When and where one recording was made, once all sources have been weighed."""

import datetime
import re
from functools import cache
from zoneinfo import ZoneInfo

import msgspec

from birdid.tables.time_and_place import Metadata

_OFFSET = re.compile(r"[+-]\d\d:\d\d")


@cache
def zone_named(name: str) -> datetime.tzinfo | None:
    """`name` is an IANA name, an offset such as "-04:00", or empty."""
    if _OFFSET.fullmatch(name):
        return datetime.time.fromisoformat(f"00:00{name}").tzinfo
    return ZoneInfo(name) if name else None


class RecordingContext(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    site: str = ""
    start: datetime.datetime | None = None
    """The local time of the first sample, with a fixed offset where one is known."""
    date: datetime.date | None = None
    """Of the first sample. It may be known without `start`, and so may `time`."""
    time: datetime.time | None = None
    zone: str = ""
    """The site's time zone, where it was given."""
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
    recorder: str = ""
    species_list: str = ""
    """The site table's list of the only species that count here."""
    time_source: str = ""
    place_source: str = ""
    notes: tuple[str, ...] = ()
    """Each is "kind: details", and says where sources disagree or are implausible."""

    def time_at(self, offset_s: float) -> datetime.datetime | None:
        """The local time so far into the recording, across midnight and changes of the clocks."""
        if self.start is None:
            return None
        moment = self.start + datetime.timedelta(seconds=offset_s)
        return moment.astimezone(zone_named(self.zone)) if self.zone else moment

    def date_at(self, offset_s: float) -> datetime.date | None:
        moment = self.time_at(offset_s)
        return moment.date() if moment else self.date

    def iso_at(self, offset_s: float) -> str:
        """ISO 8601, to the millisecond: only the date if the time of day is unknown, or else empty."""
        moment = self.time_at(offset_s)
        if moment is None:
            return self.date.isoformat() if self.date else ""
        return moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds")

    def lacks_something_of(self, other: "RecordingContext") -> bool:
        fields = ("site", "date", "latitude", "zone", "species_list")
        return any(
            getattr(self, name) in ("", None) and getattr(other, name) not in ("", None) for name in fields
        )

    @property
    def only_utc(self) -> bool:
        """The recorder kept UTC, and nothing says what the clocks at the site showed."""
        return not self.zone and self.start is not None and self.start.utcoffset() == datetime.timedelta(0)

    def metadata_at(self, offset_s: float) -> Metadata:
        """What the models are told: the file's date, and the local time of day so far into it."""
        date, time = self.date, self.time
        if self.start is not None:
            # Without the site's zone, the sun is a better guide to the local hour than Greenwich is.
            shift_s = round((self.longitude or 0) / 15) * 3600 if self.only_utc else 0
            date, time = self.date_at(shift_s), (self.time_at(shift_s + offset_s) or self.start).time()
        elif time is not None:
            start = datetime.datetime.combine(datetime.date(2000, 1, 1), time)
            time = (start + datetime.timedelta(seconds=offset_s)).time()
        return Metadata(date, time, self.latitude, self.longitude, self.elevation)
