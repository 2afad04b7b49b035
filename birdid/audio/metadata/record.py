"""What one source, a header or a name, says about a recording, and the notations that they share."""

import datetime
import re
from collections.abc import Sequence
from typing import NamedTuple


class SourceMetadata(NamedTuple):
    start: datetime.datetime | None = None
    """The recorder's clock at the first sample, with its UTC offset if that is known, else naive.

    The offset is the recorder's setting, which need not be the site's time zone. Plausibility is not judged.
    """
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
    recorder_id: str = ""
    """A serial number or, in a name, the prefix before the date."""
    make: str = ""
    source: str = ""
    """Where `start` came from, or else the position: "GUANO", "AudioMoth comment", "wamd", "file name" ..."""


class FileMetadata(NamedTuple):
    header: SourceMetadata = SourceMetadata()
    name: SourceMetadata = SourceMetadata()


AUDIOMOTH = "AudioMoth"
FILE_CREATION = "MP4 creation time"
"""A source that counts only for want of a dated name: it may be when the file was exported."""
SAME_TIME = datetime.timedelta(seconds=60)

# Clocks that lose power start again in one of these years.
_RESET_YEARS = {1980, 2000}
_FIRST_YEAR = 1972
_ISO_TIME = re.compile(
    r"\s*(\d{4})\D(\d\d)\D(\d\d)[T ]?(\d\d)\D(\d\d)\D(\d\d)(?:[.,](\d+))?\s*(Z|[+-][\d:]+)?\s*", re.ASCII
)
_OFFSET = re.compile(r"([+-])(\d\d?)(?::?(\d\d))?", re.ASCII)
_SIGNED = r"([+-]\d+(?:\.\d+)?)"
_ISO_POSITION = re.compile(rf"{_SIGNED}\s*{_SIGNED}{_SIGNED}?", re.ASCII)


def is_plausible(start: datetime.datetime, today: datetime.date) -> bool:
    """Not if the recorder's clock was never set, or is ahead by more than any time zone explains."""
    return start.year >= _FIRST_YEAR and start.year not in _RESET_YEARS and (start.date() - today).days <= 2


def merged(sources: list[SourceMetadata]) -> SourceMetadata:
    """Each of time, position and recorder from the first of `sources` that has it."""
    timed = next((source for source in sources if source.start), SourceMetadata())
    located = next((source for source in sources if source.latitude is not None), SourceMetadata())
    return located._replace(
        start=timed.start,
        recorder_id=next((source.recorder_id for source in sources if source.recorder_id), ""),
        make=next((source.make for source in sources if source.make), ""),
        source=timed.source or located.source,
    )


def zone(text: str) -> datetime.timezone | None:
    """Of `Z`, `+01:00`, `-0430` or `-6`."""
    if text == "Z":
        return datetime.UTC
    if not (match := _OFFSET.fullmatch(text)) or int(match[2]) > 14 or int(match[3] or 0) > 59:
        return None
    offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return datetime.timezone(-offset if match[1] == "-" else offset)


def moment(fields: Sequence[str], fraction: str | None, offset: str | None) -> datetime.datetime | None:
    """From the digits of year, month, day, hour, minute and second. None if there is no such time."""
    year, month, day, hour, minute, second = map(int, fields)
    microsecond = int((fraction or "")[:6].ljust(6, "0"))
    tzinfo = zone(offset) if offset else None
    if not 1900 <= year < 2200 or (offset and tzinfo is None):
        return None
    try:
        if (hour, minute, second) == (24, 0, 0):
            return datetime.datetime(year, month, day, tzinfo=tzinfo) + datetime.timedelta(days=1)
        return datetime.datetime(year, month, day, hour, minute, second, microsecond, tzinfo)
    except ValueError:
        return None


def iso_time(text: str) -> datetime.datetime | None:
    """Looser than `fromisoformat`: Song Meters write offsets like `-6:00`, and bext allows any separator."""
    match = _ISO_TIME.fullmatch(text)
    return moment(match.groups()[:6], match[7], match[8]) if match else None


def position(latitude: str = "", longitude: str = "", elevation: str | None = None) -> SourceMetadata:
    """Empty unless it is a real place. Recorders write 0, 0 when they have none."""
    north, east = _number(latitude, 90), _number(longitude, 180)
    if north is None or east is None or north == east == 0:
        return SourceMetadata()
    return SourceMetadata(latitude=north, longitude=east, elevation=_number(elevation or "", 9000))


def iso_position(text: str) -> SourceMetadata:
    """ISO 6709 in degrees, such as `+52.1000+004.5000+012.000/`."""
    match = _ISO_POSITION.match(text.strip())
    return position(*match.groups()) if match else SourceMetadata()


def _number(text: str, limit: float) -> float | None:
    try:
        return float(text) if abs(float(text)) <= limit else None
    except ValueError:
        return None
