"""Time, position and recorder from a file's name."""

import datetime
import re

from birdid.audio.metadata.record import AUDIOMOTH, SourceMetadata, iso_position, moment, position

_MONTH_DAY = r"(?P<month>\d\d)(?P<day>\d\d)"
_HOUR_MINUTE = r"(?P<hour>\d\d)(?P<minute>\d\d)"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_TIMES = [
    re.compile(rf"(?<!\d){pattern}(?!\d)", re.ASCII)
    for pattern in (
        # 20240501_050000: AudioMoth, Song Meter, Swift, BAR-LT and most others
        rf"{_YEAR}{_MONTH_DAY}[-_T$ ]?{_HOUR_MINUTE}(?P<second>\d\d)",
        # 2024-05-01 05.00.00, 2024-05-01T05h00m00, 2024-05-01-birdnet-05:00:00: phones and Raspberry Pis
        rf"{_YEAR}[-_.](?P<month>\d\d)[-_.](?P<day>\d\d)(?:[-_T ]| at |-birdnet-)"
        r"(?P<hour>\d\d?(?=\D)|\d\d)[-_.:h]?(?P<minute>\d\d)[-_.:m]?(?P<second>\d\d)(?:\s?(?P<half>[AP]M)\b)?",
        # 240501_050000: Zoom, Samsung
        rf"(?P<year>[0-3]\d){_MONTH_DAY}[-_]{_HOUR_MINUTE}(?P<second>\d\d)",
        # 5678.240501050000: SoundTrap
        rf"(?<=\d\.)(?P<year>[0-3]\d){_MONTH_DAY}{_HOUR_MINUTE}(?P<second>\d\d)",
        # Without seconds. Alone, 240501_0012 is a Tascam's or an Olympus's twelfth take.
        rf"(?P<year>(?:19|20)\d\d|(?<=\D_)[0-3]\d){_MONTH_DAY}[-_T]{_HOUR_MINUTE}(?!-\d{{8}})",
        # 2359-31012015, only where day and month cannot be confused
        rf"{_HOUR_MINUTE}-(?P<day>\d\d)(?P<month>(?P=day)|(?<=1[3-9]|[23]\d)\d\d){_YEAR}",
    )
]
_AFTER_TIME = re.compile(
    r"(?:(?:\.|_(?=\d{3}(?!\d)))(?P<fraction>\d+)(?![0-9A-Ya-z]))?"
    r"(?:(?P<utc>Z|[_ (]{1,2}UTC(?![+-]\d))(?![A-Za-z])"
    r"|(?:[_ (]{1,2}UTC|\()?(?P<offset>[+-](?:\d\d?:?(?:00|30|45)|\d\d?))(?!\.?\d))?",
    re.ASCII,
)
_SPACED_POSITION = re.compile(r"[\[_ ]([+-]?\d\d?\.\d+) ([+-]?\d{1,3}\.\d+)(?![\d.])", re.ASCII)
_SIGNED_POSITION = re.compile(r"[\[_ ]([+-]\d\d?(?:\.\d+[+-]\d{1,3}\.\d|[+-]\d{3}(?!\d)).*)", re.ASCII)
# Seconds since 1970. A name of digits alone is more likely a date or a counter.
_HEXADECIMAL = re.compile(r"0{8}|(?!\d{8})[056][0-9A-F]{7}")
_AUDIOMOTH_NAME = re.compile(r"[0-9A-F]{16}_\d{8}_\d{6}T?|(?:.*_)?\d{8}_\d{6}T")
_CHANNELS = re.compile(r"_+(?:0\+1|[01]_|-[01]-)_$")


def name_metadata(stem: str) -> SourceMetadata:
    if _HEXADECIMAL.fullmatch(stem):
        start = datetime.datetime.fromtimestamp(int(stem, 16), datetime.UTC)
        return SourceMetadata(start, make=AUDIOMOTH, source="file name")
    for pattern in _TIMES:
        for match in pattern.finditer(stem):
            if found := _start(match):
                prefix = (
                    "" if stem[: match.start()] == "S" else stem[: match.start()]
                )  # a BAR-LT's S for start
                return _position(stem[match.end() :])._replace(
                    start=found,
                    recorder_id=_CHANNELS.sub("", prefix).strip("_-. "),
                    make=AUDIOMOTH if _AUDIOMOTH_NAME.fullmatch(stem) else "",
                    source="file name",
                )
    return SourceMetadata()


def _start(match: re.Match[str]) -> datetime.datetime | None:
    parts = {"second": "0", "half": ""} | match.groupdict("")
    if len(parts["year"]) == 2:
        parts["year"] = "20" + parts["year"]
    if parts["half"]:
        parts["hour"] = str(int(parts["hour"]) % 12 + 12 * (parts["half"] == "PM"))
    after = _AFTER_TIME.match(match.string, match.end())
    assert after is not None  # all of it is optional
    offset = "Z" if after["utc"] else after["offset"]
    if offset and "UTC" not in after[0] and len(offset) == 2:
        return None  # -9 may be an offset or a counter
    fields = [parts[name] for name in ("year", "month", "day", "hour", "minute", "second")]
    return moment(fields, after["fraction"], offset) or moment(fields, after["fraction"], None)


def _position(text: str) -> SourceMetadata:
    if spaced := _SPACED_POSITION.search(text):
        return position(*spaced.groups())
    signed = _SIGNED_POSITION.search(text)
    return iso_position(signed[1]) if signed else SourceMetadata()
