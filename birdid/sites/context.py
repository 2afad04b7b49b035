"""When and where one recording was made, once all sources have been weighed."""

import datetime
from typing import Literal

import msgspec

from birdid.sites.zones import zone_named
from birdid.tables.time_and_place import Metadata

Flag = Literal[
    "no_site",
    "several_sites",
    "outside_period",
    "positions_disagree",
    "at_sea",
    "clock_far_from_position",
    "implausible_date",
    "own_date",
    "date_order",
    "times_disagree",
    "clocks_changed",
    "clock_assumed",
]
Flags = dict[Flag, str]
"""What is in doubt about a recording: each kind, with the words for it that a user sees."""


class RecordingContext(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    site: str = ""
    start: datetime.datetime | None = None
    """The local time of the first sample, with a fixed offset where one is known."""
    date: datetime.date | None = None
    """Of the first sample. It may be known without `start`, and so may `time`."""
    time: datetime.time | None = None
    zone: str = ""
    """The site's time zone, where it was given or looked up."""
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
    recorder: str = ""
    species_list: str = ""
    """The site table's list of the only species that count here."""
    time_source: str = ""
    place_source: str = ""
    zone_source: str = ""
    """Where `zone` is from: "typed", "site table" or "position"."""
    notes: tuple[str, ...] = ()
    """Where sources disagree or are implausible, in words."""
    flags: tuple[Flag, ...] = ()
    """The kind of each note. Results of format 1 have only the notes."""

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
        lost_typed_zone = other.zone_source == "typed" and self.zone_source != "typed"
        return lost_typed_zone or any(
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
            time = (self.time_at(offset_s) or self.start).time()
        elif time is not None:
            start = datetime.datetime.combine(datetime.date(2000, 1, 1), time)
            time = (start + datetime.timedelta(seconds=offset_s)).time()
        return Metadata(date, time, self.latitude, self.longitude, self.elevation)
