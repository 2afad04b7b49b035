"""Dates, times, numbers and positions as people type them.

Each parser returns the value, or raises a ValueError that quotes the text and says what to write instead.
"""

import datetime
import math
import re
import unicodedata
from collections.abc import Callable
from typing import TypeVar

from birdid.errors import UsageError

_PLACEHOLDERS = {"na", "nan", "null", "none", "unknown", "unk", "notspecified", "nd"}
_THOUSANDS = r"[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
_SECONDS_IN = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600}
_SECONDS_IN |= {"hour": 3600, "d": 86400, "day": 86400}
_METRES_IN_A_FOOT = 0.3048
_VERDICTS = {
    "right": "right r y yes true t 1 correct valid ok confirmed verified accepted positive truepositive tp +",
    "wrong": "wrong w n no false f 0 -1 incorrect invalid rejected negative falsepositive fp",
    "unsure": "unsure u ? ?? maybe m uncertain unknown unclear possible probable notsure",
    "other": "other o",
}
SLASHED_DATE = re.compile(r"(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(\d{4}|\d{2})(?![\d:])")

Value = TypeVar("Value")


def text_of(value: object) -> str:
    """What a workbook's cell or a Python value says, as a person would type it. Empty if it is missing."""
    if isinstance(value, str):
        return value
    text = str(value)
    if text in ("None", "nan", "NaT", "<NA>"):
        return ""
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds(), 3), 60)
        return (
            f"{'-' * (value.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(
                ".000"
            )
        )
    return re.sub(r"(?<=^\d{4}-\d\d-\d\d)[ T]00:00(:00(\.0+)?)?$", "", text)


def parse_option(option: str, value: object, parser: Callable[[str], Value]) -> Value | None:
    """An option through a parser, or None if it was not given. A mistake is wrong usage."""
    text = text_of(value)
    try:
        return parser(text) if text or isinstance(value, str) else None
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def _plain(text: str) -> str:
    """Without the typographic dashes, spaces and digits that word processors put in."""
    if not text.isascii():
        text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text.replace("º", "°")))
    return text.strip()


def is_missing(text: str) -> bool:
    """Whether a cell is empty, or says "not known" as `NA`, `?`, `-` or `xx:xx` do."""
    letters = re.sub(r"[\W_]", "", text).lower()
    return not letters.strip("x") or letters in _PLACEHOLDERS


def parse_number(text: str, decimal: str | None = None) -> float:
    """`decimal` is the decimal mark of the table around it, if known: it settles `1,234`."""
    digits = re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))", "", _plain(text))
    whole = digits.lstrip("+-")
    if "," in digits and "." in digits:
        grouping = "," if digits.index(",") < digits.index(".") else "."
    elif "," in digits and re.fullmatch(_THOUSANDS.format(","), whole):
        if decimal is None and digits.count(",") == 1:
            options = f"{digits.replace(',', '.')} or {digits.replace(',', '')}"
            raise ValueError(f"{text!r} could be {options}: write one of those")
        grouping = "" if decimal == "," and digits.count(",") == 1 else ","
    else:
        grouped = (decimal == "," or digits.count(".") > 1) and re.fullmatch(_THOUSANDS.format(r"\."), whole)
        grouping = "." if grouped else ""
    if grouping and re.match(_THOUSANDS.format(re.escape(grouping)) + r"(?!\d)", whole):
        digits = digits.replace(grouping, "")
    try:
        number = float(digits.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{text!r} is not a number")
    return number


def _parse_fraction(text: str) -> float:
    """A number under 1,000, in which a comma or a point can only be the decimal mark."""
    return parse_number(text.replace(",", "."))


def parse_confidence(text: str) -> float:
    """`0.8`, `0,8` or `80%`."""
    text = text.strip()
    return _parse_fraction(text[:-1]) / 100 if text.endswith("%") else _parse_fraction(text)


def parse_verdict(text: str) -> str:
    """`right`, `wrong`, `unsure` or `other`, from those or short forms such as `Y`, `n`, `1` and `0`."""
    word = re.sub(r"[\s_]|[.,]0*$", "", _plain(text).lower())
    for verdict, spellings in _VERDICTS.items():
        if word in spellings.split():
            return verdict
    raise ValueError(f"{text!r} is not a verdict: write right, wrong, unsure or other")


def parse_seconds(text: str, decimal: str | None = None) -> float:
    """A position in a recording: `83.5`, `83.5 s`, `1:23.5` or `00:01:23.5`."""
    if clock := re.fullmatch(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)", text.strip()):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + _parse_fraction(clock[3])
    seconds = parse_number(re.sub(r"(?<=\d)\s*s(ec)?$", "", text.strip()), decimal)
    if seconds < 0:
        raise ValueError(f"{text!r} is before the start of the recording")
    return seconds


def parse_duration(text: str) -> float:
    """Seconds, from `30m`, `1h30m`, `90 s`, `2 hours`, `1:30:00` or a bare number of seconds."""
    plain = _plain(text).lower()
    term = r"(\d+(?:[.,]\d+)?)\s*([a-z]+)\s*"
    try:
        if not re.fullmatch(f"(?:{term})+", plain):
            return parse_seconds(plain)
        return sum(
            parse_number(amount) * _SECONDS_IN[unit.removesuffix("s") if len(unit) > 2 else unit]
            for amount, unit in re.findall(term, plain)
        )
    except (KeyError, ValueError):
        raise ValueError(f"{text!r} is not a length of time: write it like 90s, 30m or 1h30m") from None


def _year_month_day(text: str, plain: str, day_first: bool | None) -> tuple[int, int, int]:
    if found := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)|(\d{4})(\d\d)(\d\d)(?!\d)", plain):
        year, month, day = (int(part) for part in found.groups() if part)
        return year, month, day
    if found := SLASHED_DATE.match(plain):
        first, second, year = int(found[1]), int(found[3]), int(found[4])
        if first > 12 or second > 12 or first == second:
            day_first = first > 12
        elif day_first is None and found[2] == ".":
            day_first = True  # Nobody writes month.day.year.
        elif day_first is None:
            raise ValueError(f"{text!r} is ambiguous, day or month first: write it as YYYY-MM-DD")
        if len(found[4]) == 2:
            year += 2000 if year < 69 else 1900
        return (year, second, first) if day_first else (year, first, second)
    from dateutil import parser

    # Parsing against two defaults shows whether the text left a field out.
    try:
        read = {
            parser.parse(plain, default=datetime.datetime(2000 + n, n, n), ignoretz=True).date()
            for n in (1, 3)
        }
    except (ValueError, OverflowError):
        read = set()
    if len(read) != 1 or not re.search("[A-Za-z]{3}", plain):
        raise ValueError(f"{text!r} is not a date: write it as YYYY-MM-DD")
    date = read.pop()
    return date.year, date.month, date.day


def parse_date(text: str, day_first: bool | None = None) -> datetime.date:
    """`2024-05-03`, `3 May 2024`, `13/05/2024`. `03/05/2024` needs `day_first`. A time may follow."""
    year, month, day = _year_month_day(text, _plain(text), day_first)
    try:
        return datetime.date(year, month, day)
    except ValueError:
        raise ValueError(f"{text!r} is not a date in the calendar: write it as YYYY-MM-DD") from None


def parse_time(text: str) -> datetime.time:
    """A time of day: `14:20`, `14.20`, `14h20`, `1420`, `2:20pm`, `11am`."""
    plain = re.sub(r"^~|(?<=\d)\s*(hs|hrs|h|s|min)$", "", _plain(text).lower())
    half = re.search(r"\s*([ap])\.?\s?(m\.?)?$", plain)
    plain = plain[: half.start()] if half else plain
    mark = r"\s*(?:\.:|[-:.,h_ ])\s*"
    found = (
        re.fullmatch(r"(\d\d?)(\d\d)()", plain)
        or re.fullmatch(r"(\d\d?)(\d\d)(\d\d)", plain)
        or re.fullmatch(rf"(\d\d?)(?:{mark}(\d\d)(?:{mark}(\d\d)(?:\.\d+)?)?)?", plain)
    )
    if found:
        hour, minute, second = (int(part or 0) for part in found.groups())
        if half and hour <= 12:
            hour = hour % 12 + 12 * (half[1] == "p")
        if (hour < 24 and minute < 60 and second < 60) or (hour, minute, second) == (24, 0, 0):
            return datetime.time(hour % 24, minute, second)
    raise ValueError(f"{text!r} is not a time of day: write it as HH:MM")


def _parse_degrees(text: str, name: str, positive: str, negative: str, limit: int) -> float:
    plain = _plain(text).upper()
    sides = re.findall(f"^[{positive}{negative}]|[{positive}{negative}]$", plain)
    body = plain.strip(positive + negative + " ")
    try:
        parts = [_parse_fraction(part) for part in re.split("[°'\"\u2019\u201d\u2032: ]+", body) if part]
    except ValueError:
        parts = []
    minus = body.startswith("-")
    if not 1 <= len(parts) <= 3 or not all(0 <= part < 60 for part in parts[1:]) or len(sides) + minus > 1:
        raise ValueError(f"{text!r} is not a {name}: write it in degrees, such as 52.1 or -3.5")
    degrees = sum(abs(part) / 60**place for place, part in enumerate(parts))
    if degrees > limit:
        raise ValueError(f"{name} {text.strip()} is not between -{limit} and {limit}")
    return -degrees if minus or sides == [negative] else degrees


def parse_latitude(text: str) -> float:
    """`-33.9`, `33,9 S` or `33°54'S`."""
    return _parse_degrees(text, "latitude", "N", "S", 90)


def parse_longitude(text: str) -> float:
    return _parse_degrees(text, "longitude", "E", "W", 180)


def parse_elevation(text: str) -> float:
    """Metres, from `1400`, `1.270m`, `ca. 900`, `500 ft`. A range gives its upper bound."""
    plain = re.sub(r"</?b>|\?|approximately|a\.?s\.?l\.?", "", _plain(text).lower()).strip()
    number = r"[-+]?\d+(?:[.,']\d+| \d{3})*"
    found = re.fullmatch(
        rf"(?:(?:ca?|app?rox|about|to|~|<|&lt;)\.?\s*)?(?:{number}\s*(?:-|a|to)\s*)?({number})"
        r"\s*(?:m|metros|meters|metres|(ft|feet))?\.?",
        plain,
    )
    if not found:
        raise ValueError(f"{text!r} is not an elevation: write it in metres")
    # Nobody gives a height to the millimetre, so three digits after a lone mark are thousands.
    metres = parse_number(found[1], decimal="." if "," in found[1] else ",")
    metres = round(metres * _METRES_IN_A_FOOT) if found[2] else metres
    if not -500 <= metres <= 9000:
        raise ValueError(f"elevation {text.strip()} is not between -500 and 9000 m")
    return float(metres)
