"""What one file's name states: a date, a time, a zone, a position and a recorder."""

import datetime
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from birdid.audio.find import as_unicode
from birdid.audio.metadata.record import AUDIOMOTH, SourceMetadata, iso_position, moment, position, zone

DateOrder = Literal["ymd", "dmy", "mdy"]
_ANY_ORDER: tuple[DateOrder, ...] = ("ymd", "dmy", "mdy")


class ParsedName(NamedTuple):
    readings: dict[DateOrder, datetime.datetime]
    """The start, in each order of day, month and year that gives a real date. The likeliest comes first."""
    has_time: bool = False
    layout: "DateLayout | None" = None
    prefix: str = ""
    """All that comes before the date and time."""
    zone_may_be_counter: bool = False
    """Such as `-0400` straight after the time."""
    place: SourceMetadata = SourceMetadata()


class DateLayout(NamedTuple):
    pattern: str
    """Its three groups are the parts of the date, as they are written."""
    orders: tuple[DateOrder, ...]
    needs_time: bool = False
    """Without a time, the digits could be anything."""
    is_presumed: bool = False
    """The first order is meant, unless something speaks against it."""


_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name: n for n, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3])}
_MONTH_NUMBERS["sept"] = 9
_MONTH = rf"(?<![A-Za-z])((?i:{'|'.join(_MONTH_NUMBERS)}))(?![A-Za-z])"
_YEAR, _DAY, _GAP = r"((?:19|20)\d\d)", r"(\d\d?)(?:st|nd|rd|th)?", r"[-_., ]{0,2}"
_TWO = r"(\d\d)"


def _separated(*parts: str) -> str:
    """With the same mark between all the parts."""
    return "(?:" + "|".join(re.escape(mark).join(parts) for mark in "-_. ") + ")"


_LAYOUTS = (
    # 181112190000: SoundTrap
    DateLayout(rf"{_TWO * 3}(?=\d{{6}}(?!\d))", _ANY_ORDER, needs_time=True, is_presumed=True),
    # 20240501: AudioMoth, Song Meter, Swift and most others. Archives number their recordings alike.
    DateLayout(rf"(?<!ML)(?<!XC)(?<!iNat){_YEAR}{_TWO * 2}", ("ymd",)),
    # 201906 7T: BAR-LT pads with spaces
    DateLayout(rf"{_YEAR}([ \d]\d)([ \d]\d)(?=T)", ("ymd",), needs_time=True),
    DateLayout(_separated(_YEAR, r"(\d\d?)", r"(\d\d?)"), ("ymd",)),
    DateLayout(rf"{_YEAR}[y年년] ?(\d\d?)[m月월] ?(\d\d?)[d日일]", ("ymd",)),
    DateLayout(rf"(\d\d?)\.(\d\d?)\.{_YEAR}", ("dmy", "mdy"), is_presumed=True),
    DateLayout(_separated(r"(\d\d?)", r"(\d\d?)", _YEAR), ("dmy", "mdy")),
    DateLayout(rf"{_TWO * 2}{_YEAR}", ("dmy", "mdy"), needs_time=True),
    DateLayout(rf"{_MONTH}{_GAP}{_DAY}[-_., ]{{1,2}}{_YEAR}", ("mdy",)),
    DateLayout(rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_YEAR}", ("dmy",)),
    DateLayout(rf"{_YEAR}{_GAP}{_MONTH}{_GAP}{_DAY}", ("ymd",)),
    DateLayout(rf"{_DAY}{_GAP}{_MONTH}{_GAP}{_TWO}", ("dmy", "ymd"), needs_time=True, is_presumed=True),
    # 240501: Zoom and Samsung. 010524: New Zealand's DOC recorders
    DateLayout(rf"{_TWO * 3}(?=[-_T ])", _ANY_ORDER, needs_time=True),
    DateLayout(_separated(_TWO, _TWO, _TWO), _ANY_ORDER, needs_time=True),
)

_HALF = r"(?:[\s_-]?(?P<half>[AaPp])\.?[Mm](?![0-9A-Za-z]))?"  # `AM01` is a recorder
_COLON = r"[-_.:\ua789\u2236 ]"
_MARKED = (
    rf"(?P<hour>\d\d?)(?:{_COLON}|[hH時时시] ?)(?P<minute>\d\d)"
    rf"(?:(?:{_COLON}|min|[mM分분] ?)(?P<second>\d\d)[sS秒초]?)?(?!\d)"
)
_PACKED = r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?P<fraction>\d{3})?(?!\d)"
_PACKED_MINUTES = r"(?P<hour>\d\d)(?P<minute>\d\d)(?!\d|-\d{8}|[-.]\d\d[-.]\d\d)"
_BETWEEN = r"(?:[ _](?:at|um|om|à|às|a las|kl\.?)[ _]|-birdnet-|[-_$@., ]{0,3}T?)"
_TIMES_AFTER_DATE = [_BETWEEN + time + _HALF for time in (_PACKED, _MARKED, _PACKED_MINUTES)]
# Away from the date, digits must look more like a time than like a counter.
_TIMES_ELSEWHERE = [
    r"(?:^|(?<=[-_ ]))(?!000(?!000))(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)(?![0-9A-Ya-z])",
    rf"(?<![\d.])(?=\d\d?[hH:]\d\d|\d\d([-_.])\d\d\1\d\d|\d\d?[-_.]\d\d ?[AaPp][Mm]){_MARKED}{_HALF}",
]
_MINUTES_BEFORE_DATE = r"(?<!\d)(?P<hour>\d\d)(?P<minute>\d\d)-$"

_FRACTION = re.compile(r"(?:\.|_(?=\d{3}(?!\d)))(\d+)(?![0-9A-Ya-z]|\.\d)", re.ASCII)
_ENDS = r"(?![0-9A-Za-z]|[.,]\d| ?(?:dB|k?Hz|min|sec))"
_OFFSET = r"(?P<offset>[+-]\d\d?(?:[-_:.]?(?:00|30|45))?)"
_NAMED_ZONE = re.compile(rf"(?<![A-Za-z])(?:UTC|GMT|utc|gmt)(?: ?{_OFFSET})?{_ENDS}(?![+-]\d)", re.ASCII)
_BARE_ZONE = re.compile(rf"(?:Z|(?P<opening>[ _]?[(\[]|[ _](?=[+-]\d\d:?\d\d))?{_OFFSET}){_ENDS}", re.ASCII)
_ABBREVIATION = re.compile(r"[-_ (]{0,2}([A-Z]{3,4})(?![0-9A-Za-z])")
# Only those with one meaning. People write EST or CET all year round, and WEST is a compass point.
_ABBREVIATIONS = {"AEST": "+10", "AEDT": "+11", "ACST": "+9:30", "ACDT": "+10:30", "AWST": "+8"}
_ABBREVIATIONS |= {"NZST": "+12", "NZDT": "+13", "CEST": "+2", "EEST": "+3", "SAST": "+2", "JST": "+9"}
_ABBREVIATIONS |= {"EDT": "-4", "MDT": "-6", "PDT": "-7", "AKDT": "-8", "AKST": "-9"}

_DECIMAL = r"\d{1,3}\.\d+"
_ANGLE = rf"(?:{_DECIMAL}°?|\d{{1,3}}°\s?\d\d?(?:\.\d+)?['\u2032]?\s?(?:\d\d?(?:\.\d+)?(?:''|[\"\u2033])?)?)"
_LETTERED_POSITIONS = (
    rf"(?<![\d.])(?P<latitude>{_ANGLE}) ?(?P<north>[NS])[-_, ]*"
    rf"(?P<longitude>{_ANGLE}) ?(?P<east>[EW])(?![a-z])",
    rf"(?<![A-Za-z])(?P<north>[NS]) ?(?P<latitude>{_ANGLE})[-_, ]*(?P<east>[EW]) ?(?P<longitude>{_ANGLE})",
)
_LABELLED_LATITUDE = rf"(?i)(?<![a-z])lat(?:itude)?[_= ]?([+-]?{_DECIMAL})"
_LABELLED_LONGITUDE = rf"(?i)(?<![a-z])(?:lon|long|lng|longitude)[_= ]?([+-]?{_DECIMAL})"
_POSITION_PAIRS = (
    rf"[\[(_ ]([+-]?\d\d?\.\d+) ([+-]?{_DECIMAL})(?![\d.]|\s?k?Hz)",
    r"(?:^|[\[(_ ])([+-]?\d\d?\.\d{3,})(?:, ?|_| )([+-]?\d{1,3}\.\d{3,})(?![\d.])",
)
_LONGEST_CLIP_S = 15
_ISO_POSITION = r"(?:^|[\[(_ ])([+-]\d\d?(?:\.\d+[+-]\d{1,3}\.\d|[+-]\d{3}(?!\d)).*)"

# Seconds since 1970: an early AudioMoth's, and a script's. Digits alone are more likely a date or a counter.
_HEXADECIMAL = re.compile(r"0{8}|(?!\d{8})[056][0-9A-F]{7}")
_UNIX_TIME = re.compile(r"([A-Za-z][-_A-Za-z ]*)?(1[4-9]\d{8})(?:\.?\d{3})?")
_PIXEL_PHONE = "PXL_"
_USUAL_NAME = re.compile(
    rf"(?!(?i:PXL|UTC|GMT))((?:[A-Za-z][A-Za-z0-9]*_)?){_YEAR}{_TWO * 2}_{_TWO * 3}T?", re.ASCII
)
_AUDIOMOTH_NAME = re.compile(r"[0-9A-F]{16}_\d{8}_\d{6}T?|(?:.*_)?\d{8}_\d{6}T")
_CHANNELS = re.compile(r"_+(?:0\+1|[01]_|-[01]-)_$")


def stem_of(name: str) -> str:
    """Digits after the last point are no suffix."""
    stem, _, suffix = name.rpartition(".")
    return stem if stem and suffix.isalnum() and not suffix.isdigit() else name


def name_metadata(stem: str, parsed: ParsedName | None = None) -> SourceMetadata:
    """The likeliest reading of a name on its own. `neighbours.NameReader` knows better."""
    parsed = parsed or parse_name(stem)
    if not parsed.readings:
        return parsed.place
    prefix = "" if parsed.prefix == "S" else parsed.prefix  # a BAR-LT's S for start
    return parsed.place._replace(
        start=next(iter(parsed.readings.values())) if parsed.has_time else None,
        recorder_id=as_unicode(_CHANNELS.sub("", prefix).strip("_-. ")) if parsed.has_time else "",
        make=AUDIOMOTH if _AUDIOMOTH_NAME.fullmatch(stem) or _HEXADECIMAL.fullmatch(stem) else "",
        source="file name",
    )


def parse_name(stem: str) -> ParsedName:
    # Most names of a season, without the search below.
    if (usual := _USUAL_NAME.fullmatch(stem)) and (start := moment(usual.groups()[1:], None, None)):
        return ParsedName({"ymd": start}, True, prefix=usual[1])
    if _HEXADECIMAL.fullmatch(stem):
        return _unix_time(int(stem, 16), "")
    for layout, date in _dates(stem):
        if timed := _with_time_after(stem, layout, date):
            return timed
    for layout, date in _dates(stem):
        if found := _with_time_elsewhere(stem, layout, date):
            return found
    if unix := _UNIX_TIME.fullmatch(stem):
        return _unix_time(int(unix[2]), unix[1] or "")
    return ParsedName({}, place=_position(stem))


def _unix_time(seconds: int, prefix: str) -> ParsedName:
    return ParsedName({"ymd": datetime.datetime.fromtimestamp(seconds, datetime.UTC)}, True, prefix=prefix)


def _dates(stem: str) -> Iterator[tuple[DateLayout, re.Match[str]]]:
    """Patterns are compiled when they are first needed, and most names need only two."""
    if not re.search(r"\d{4}|\d\d\D+\d\d", stem):
        return
    for layout in _LAYOUTS:
        for date in re.finditer(rf"(?<!\d){layout.pattern}", stem, re.ASCII):
            yield layout, date


def _with_time_after(stem: str, layout: DateLayout, date: re.Match[str]) -> ParsedName | None:
    for pattern in _TIMES_AFTER_DATE:
        time = re.compile(pattern, re.ASCII).match(stem, date.end())
        if not time or (not date[0].isdigit() and stem[date.end() - 1 : date.end() + 1].isdigit()):
            continue  # The latter would take digits from the middle of a number.
        if not _is_counter(stem, date, time) and (found := _assemble(stem, layout, date, time)):
            return found
    return None


def _is_counter(stem: str, date: re.Match[str], time: re.Match[str]) -> bool:
    """`240501_0012` is a Tascam's or an Olympus's twelfth take, and `2024-05-01_1_02` no time either."""
    if time.groupdict().get("second") or time["half"]:
        return False
    if len(time["hour"]) == 1:
        return stem[time.end("hour")] not in ":hH.時时시"
    return date[0].isdigit() and len(date[0]) == 6 and not re.search(r"\D_$", stem[: date.start()])


def _with_time_elsewhere(stem: str, layout: DateLayout, date: re.Match[str]) -> ParsedName | None:
    """Or with none at all."""
    if stem[date.end() : date.end() + 1].isdigit():
        return None
    before = stem[: date.start()]
    rest = before + "#" * len(date[0]) + stem[date.end() :]
    packed, marked = (re.compile(pattern, re.ASCII) for pattern in _TIMES_ELSEWHERE)
    times = [marked.search(rest), packed.match(rest), packed.search(rest, date.end())]
    if len(date[0]) == 8 and layout.orders[0] == "dmy":
        times.append(re.search(_MINUTES_BEFORE_DATE, before, re.ASCII))
    if layout.needs_time and not re.search(r"\d{8}|[A-Za-z]", date[0]):
        return None
    for time in filter(None, times):
        if found := _assemble(stem, layout, date, time):
            return found
    return None if layout.needs_time else _assemble(stem, layout, date, None)


def _assemble(
    stem: str, layout: DateLayout, date: re.Match[str], time: re.Match[str] | None
) -> ParsedName | None:
    clock = {"hour": "0", "minute": "0", "second": "0", "fraction": "", "half": ""}
    first, last = date.span()
    offset, may_be_counter = None, False
    if time:
        clock |= {field: text for field, text in time.groupdict().items() if text}
        if clock["half"] and int(clock["hour"]) <= 12:
            clock["hour"] = str(int(clock["hour"]) % 12 + 12 * (clock["half"] in "Pp"))
        end, has_seconds = time.end(), bool(time.groupdict().get("second"))
        if has_seconds and (fraction := _FRACTION.match(stem, end)):
            clock["fraction"], end = fraction[1], fraction.end()
        offset, may_be_counter = _zone(stem, end, is_iso=time[0].startswith("T"), has_seconds=has_seconds)
        first, last = min(first, time.start()), end if time.start() == last else last
    written = [part.strip().lower() for part in date.groups() if part]
    readings = {}
    for order in layout.orders:
        year, month, day = (written[order.index(part)] for part in "ymd")
        if len(year) == 2:
            year = ("19" if year >= "70" else "20") + year
        fields = (year, str(_MONTH_NUMBERS.get(month, month)), day)
        if start := moment(
            (*fields, clock["hour"], clock["minute"], clock["second"]), clock["fraction"], offset
        ):
            readings[order] = start
    if not readings:
        return None
    place = _position(f"{stem[: date.start()]} {stem[last:]}")
    return ParsedName(readings, time is not None, layout, stem[:first], may_be_counter, place)


def _zone(stem: str, after_time: int, is_iso: bool, has_seconds: bool) -> tuple[str | None, bool]:
    """An offset, and whether it could also be a counter."""
    if named := _NAMED_ZONE.search(stem):
        return _offset(named["offset"]) if named["offset"] else "Z", False
    if (letters := _ABBREVIATION.match(stem, after_time)) and letters[1] in _ABBREVIATIONS:
        return _ABBREVIATIONS[letters[1]], False
    if not (bare := _BARE_ZONE.match(stem, after_time)):
        return "Z" if stem.startswith(_PIXEL_PHONE) else None, False
    text, following = bare["offset"], stem[bare.end() :]
    if text is None:
        return "Z", False
    if len(text) == 2 or re.match(r"[+-]\d{3}(?![\d.])", following):  # a copy's number, or a latitude
        return None, False
    if text[0] == "+" or is_iso or bare["opening"]:
        return _offset(text), False
    # A hyphen also comes before the end of a period, a take's number and a part of an id.
    is_take = len(text) == 3 and (not following.startswith("_") or text < "-03")
    is_time = not re.fullmatch(r"-\d\d(:?\d\d)?", text) or not has_seconds
    if is_take or is_time or text == "-0000" or re.match(r"-[0-9A-Fa-f]+(?![\d.])", following):
        return None, False
    return _offset(text), True


def _offset(text: str) -> str | None:
    """As `moment` takes it, if some clock on Earth has it."""
    text = text[0] + re.sub(r"\D", ":", text[1:])
    found = zone(text)
    return text if found and found.utcoffset(None) >= datetime.timedelta(hours=-12) else None


def states_position(name: str) -> bool:
    """Of a file, a folder or a site. A suffix such as `.wav` may follow it."""
    return _position(re.sub(r"\.[A-Za-z]\w*$", "", name)).latitude is not None


def _position(text: str) -> SourceMetadata:
    if not re.search(r"\d[.°]\s?\d|[+-]\d\d?[+-]\d{3}", text):
        return SourceMetadata()
    for pattern in _LETTERED_POSITIONS:
        if found := re.search(pattern, text, re.ASCII):
            return position(
                _degrees(found["latitude"], found["north"] == "S"),
                _degrees(found["longitude"], found["east"] == "W"),
            )
    latitude = re.search(_LABELLED_LATITUDE, text, re.ASCII)
    longitude = re.search(_LABELLED_LONGITUDE, text, re.ASCII)
    if latitude and longitude:
        return position(latitude[1], longitude[1])
    for pattern in _POSITION_PAIRS:
        if (found := re.search(pattern, text, re.ASCII)) and not _is_excerpt(found):
            return position(found[1], found[2])
    signed = re.search(_ISO_POSITION, text, re.ASCII)
    return iso_position(signed[1]) if signed else SourceMetadata()


def _is_excerpt(pair: re.Match[str]) -> bool:
    """`owl_12.250_15.250` gives the seconds at which a clip starts and ends."""
    if re.search(r"[-+\[(,]", pair[0]):
        return False
    length_s = round(float(pair[2]) - float(pair[1]), 6)
    return length_s > 0 and (length_s <= _LONGEST_CLIP_S or length_s.is_integer())


def _degrees(angle: str, is_negative: bool) -> str:
    parts = re.findall(r"[\d.]+", angle)
    degrees = sum(float(part) / 60**place for place, part in enumerate(parts))
    return str(-degrees if is_negative else degrees)
