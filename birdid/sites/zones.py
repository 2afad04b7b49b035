"""Time zones as people type them."""

import re
from difflib import get_close_matches
from functools import cache
from zoneinfo import available_timezones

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
