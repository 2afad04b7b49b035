"""Time zones as people type them, and as a position gives them."""

import datetime
import math
import re
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

Position = tuple[float, float]

FAR_HOURS = 3
"""A neighbour's or the capital's time may be kept at a site, but hardly one that is further off."""
_FAR_KM = 1000
_KM_IN_A_DEGREE = 111.2
_UTC = {"utc", "gmt", "z", "zulu"}
_OFFSET = re.compile(r"(?:utc|gmt)?([-+]?)(\d\d?)(?::?(\d\d)(?::00)?|[.,](\d+))?h?")
_HOW = "write a name such as America/New_York, or an offset such as UTC-5"


@cache
def _names() -> dict[str, str]:
    """Not the bare abbreviations: people write CET or EST all year round, whatever the clocks do."""
    return {name.lower(): name for name in available_timezones() if "/" in name}


def parse_zone(text: str) -> str:
    """An IANA name in its own spelling, or an offset such as "-04:00". Raises ValueError."""
    plain = re.sub("[\u2010-\u2015\u2212]", "-", text.strip().strip("()").lower())
    if plain in _UTC:
        return "+00:00"
    if found := _OFFSET.fullmatch(plain.replace(" ", "")):
        sign, hours, minutes, fraction = found.groups()
        total = int(hours) * 60 + int(minutes or 0) + round(float(f"0.{fraction or 0}") * 60)
        if total > 14 * 60 or int(minutes or 0) > 59 or total % 15:
            raise ValueError(f"no clock is {text.strip()} from UTC: {_HOW}")
        return f"{sign or '+'}{total // 60:02}:{total % 60:02}"
    if name := _names().get(plain.replace(" ", "_")):
        return name
    if plain.isalpha() and len(plain) <= 4:
        raise ValueError(f"{text!r} can mean several zones, with or without summer time: {_HOW}")
    by_city = {key.rpartition("/")[2]: name for key, name in sorted(_names().items())}
    if near := get_close_matches(plain.rpartition("/")[2].replace(" ", "_"), by_city, 1, 0.85):
        raise ValueError(f"{text!r} is not a time zone: did you mean {by_city[near[0]]}?")
    raise ValueError(f"{text!r} is not a time zone: {_HOW}")


@cache
def zone_named(name: str) -> datetime.tzinfo | None:
    """`name` is an IANA name, an offset such as "-04:00", or empty."""
    if name.startswith(("+", "-")):
        return datetime.time.fromisoformat(f"00:00{name}").tzinfo
    return ZoneInfo(name) if name else None


def _zone_on_land(latitude: float, longitude: float) -> str:
    """Coastal waters count as land."""
    import tzfpy

    name = tzfpy.get_tz(longitude, latitude)
    return "" if name.startswith("Etc/") else name


def is_at_sea(latitude: float, longitude: float) -> bool:
    return not _zone_on_land(latitude, longitude)


@lru_cache(maxsize=4096)
def zone_at(latitude: float, longitude: float) -> str:
    """As `parse_zone` gives it. At sea it is the offset of the longitude."""
    if name := _zone_on_land(latitude, longitude):
        with suppress(ZoneInfoNotFoundError):  # a zone that is newer than this computer's list
            zone_named(name)
            return name
    return f"{round(longitude / 15):+03}:00"


def hours_apart(one: datetime.tzinfo | None, other: datetime.tzinfo | None) -> float:
    """The least that their clocks differ by, in winter or in summer, whatever the date."""
    year = datetime.date.today().year
    days = [datetime.datetime(year, month, 15) for month in (1, 7)]
    seconds = [(day.replace(tzinfo=one) - day.replace(tzinfo=other)).total_seconds() for day in days]
    return min(abs((apart / 3600 + 12) % 24 - 12) for apart in seconds)


def kilometres(one: Position, other: Position) -> float:
    east = ((other[1] - one[1] + 180) % 360 - 180) * math.cos(math.radians(one[0]))
    return math.hypot(other[0] - one[0], east) * _KM_IN_A_DEGREE


def check_position(latitude: float, longitude: float, zone: str) -> None:
    """Raises ValueError if it lies far outside `zone`, as when a sign is lost. UTC may be kept anywhere."""
    if zone in ("", "+00:00") or (found := zone_at(latitude, longitude)) == zone:
        return
    slips = [(latitude, -longitude), (-latitude, longitude), (-latitude, -longitude)]
    slips += [(longitude, latitude)] if abs(longitude) <= 90 else []
    far = [slip for slip in slips if kilometres((latitude, longitude), slip) > _FAR_KM]
    meant = next((slip for slip in far if zone_at(*slip) == zone), None)
    if meant or hours_apart(zone_named(found), zone_named(zone)) > FAR_HOURS:
        advice = f"Is it {meant[0]:g}, {meant[1]:g}?" if meant else "Is a sign lost, or is the zone wrong?"
        raise ValueError(
            f"the position {latitude:g}, {longitude:g} lies in the time zone {found}, far from {zone}."
            f" {advice} South and west are negative"
        )
