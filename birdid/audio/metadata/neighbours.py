"""A file's name, read with the help of the other files on its card."""

import datetime
import os
import re
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from birdid.audio.metadata.audiomoth import card_settings
from birdid.audio.metadata.file_names import (
    DateLayout,
    DateOrder,
    ParsedName,
    name_metadata,
    parse_name,
    stem_of,
)
from birdid.audio.metadata.read import read_header
from birdid.audio.metadata.record import AUDIOMOTH, SAME_TIME, SourceMetadata, is_plausible

_BARE_NAME = re.compile(r"\d{8}_\d{6}(?![0-9A-Za-z])")
_DAILY_FOLDER = re.compile(r"(?:\d{6}|\d{8}|\d{2,4}([-_.])\d\d\1\d{2,4})(?:_[A-Za-z]\w*)?")
_TIME_ALONE = re.compile(r"(?!000(?!000))\d{6}|\d\d([-_.:h])\d\d(?:[-_.:m]\d\ds?)?")
_RECORDERS_SUFFIXES = (".wav", ".flac")
_HEADERS_TRIED = 8
_FIRST_SHORT_YEAR = 2008
"""Two digits that would give an earlier year are more likely the day."""
_CLOSER = 10
"""Dates that lie so many times closer together in one order than in another were written in that order."""
_DAYS_THAT_SETTLE = 3


class NameReading(NamedTuple):
    stated: SourceMetadata = SourceMetadata()
    day: datetime.date | None = None
    """Where the name has a date and no time."""
    has_time: bool = False
    open_readings: tuple[datetime.datetime, ...] = ()
    """What it could mean, where nothing settles the order of day, month and year."""
    may_be_utc: bool = False
    """It is named as an AudioMoth's, and nothing says whether it is one."""
    overrules_header: bool = False
    """It is one of the pieces of a recording, which all kept the header of the whole."""


class _Clock(NamedTuple):
    zone: datetime.tzinfo
    recorder_id: str
    make: str


class _Folder:
    """The files of a folder, or of all the daily folders of a card. Each thing is worked out when needed."""

    def __init__(self, path: str, daily: bool, today: datetime.date) -> None:
        self._path, self._today = path, today
        self.is_card = daily
        self._headers: dict[str, list[tuple[datetime.datetime, _Clock]]] = {}

    @cached_property
    def files(self) -> list[tuple[str, str]]:
        """Each name with its folder, sorted."""
        folders = [self._path]
        if self.is_card:
            days = filter(_DAILY_FOLDER.fullmatch, _list(self._path))
            folders = [os.path.join(self._path, day) for day in days]  # noqa: PTH118
        return sorted((name, folder) for folder in folders for name in _list(folder) if name[0] != ".")

    @cached_property
    def settings(self) -> _Clock | None:
        found = card_settings(Path(self._path))
        return found and _Clock(found[1], found[0], AUDIOMOTH)

    @cached_property
    def _dated(self) -> dict[DateLayout | None, list[ParsedName]]:
        by_layout = defaultdict(list)
        for name, _ in self.files:
            parsed = parse_name(stem_of(name))
            if parsed.zone_may_be_counter or (parsed.layout and len(parsed.layout.orders) > 1):
                by_layout[parsed.layout].append(parsed)
        return by_layout

    @cached_property
    def offsets_are_counters(self) -> bool:
        """A card's clock has one offset, or two over a change of the clocks, and never two at one time."""
        doubtful = (name for names in self._dated.values() for name in names if name.zone_may_be_counter)
        starts = {next(iter(name.readings.values())) for name in doubtful}
        hours = {(start.utcoffset() or datetime.timedelta()).total_seconds() / 3600 for start in starts}
        repeated = len({start.replace(tzinfo=None) for start in starts}) < len(starts)
        return repeated or max(hours, default=0) - min(hours, default=0) > 1

    @cached_property
    def orders(self) -> dict[DateLayout | None, tuple[list[DateOrder], bool]]:
        """For each layout, the orders that fit its names, likeliest first, and whether it stands out."""
        return {layout: self._rank_orders(names) for layout, names in self._dated.items()}

    def _rank_orders(self, names: list[ParsedName]) -> tuple[list[DateOrder], bool]:
        days: dict[DateOrder, list[int]] = defaultdict(list)
        for name in names:
            for order, start in _believable(name, self._today).items():
                days[order].append(start.toordinal())
        most = max(map(len, days.values()), default=0)
        spans = {order: max(found) - min(found) for order, found in days.items() if len(found) == most}
        closest = sorted(spans, key=spans.__getitem__)
        if len(closest) > 1 and 0 < _CLOSER * spans[closest[0]] <= spans[closest[1]]:
            is_settled = len(set(days[closest[0]])) >= _DAYS_THAT_SETTLE
            return closest[:1] if is_settled else closest, True
        return list(spans), False

    def clock_near(self, beginning: str, start: datetime.datetime) -> _Clock | None:
        """That of the nearest file whose name begins alike, and whose header says what its name means."""
        if beginning not in self._headers:
            self._headers[beginning] = self._sample_headers(beginning)
        nearest = min(self._headers[beginning], key=lambda found: abs(found[0] - start), default=None)
        return nearest[1] if nearest else None

    def _sample_headers(self, beginning: str) -> list[tuple[datetime.datetime, _Clock]]:
        first, last = (bisect_left(self.files, (text,)) for text in (beginning, beginning + "\uffff"))
        by_suffix = defaultdict(list)
        for name, folder in self.files[first:last]:
            if name.lower().endswith(_RECORDERS_SUFFIXES):
                by_suffix[name.rpartition(".")[2]].append((name, folder))
        found = []
        for files in by_suffix.values():
            for name, folder in files[:: -(-len(files) // _HEADERS_TRIED)]:
                header = read_header(Path(folder, name))
                if not (header.start and header.start.tzinfo):
                    continue
                for named in parse_name(stem_of(name)).readings.values():
                    for zone in (header.start.tzinfo, datetime.UTC):
                        if not named.tzinfo and abs(named.replace(tzinfo=zone) - header.start) <= SAME_TIME:
                            found.append((named, _Clock(zone, header.recorder_id, header.make)))
        return found

    def beside(self, name: str) -> list[Path]:
        """The files before and after it."""
        at = bisect_left(self.files, (name,))
        return [Path(folder, other) for other, folder in self.files[max(at - 1, 0) : at + 2] if other != name]


class NameReader:
    """It remembers the folders that it has looked into, so make a new one for each run."""

    def __init__(self, date_order: DateOrder | None = None) -> None:
        self._date_order, self._today = date_order, datetime.date.today()
        self._folder = lru_cache(maxsize=64)(lambda path, daily=False: _Folder(path, daily, self._today))
        self._card = lru_cache(maxsize=8)(self._folders_of)

    def read(self, path: str | Path, header: SourceMetadata) -> NameReading:
        folder_path, name = os.path.split(path)
        stem, folders = stem_of(name), self._card(folder_path or os.curdir)
        parsed = parse_name(stem)
        if not parsed.readings and _TIME_ALONE.fullmatch(stem):
            parsed = self._with_folders_date(folder_path, name, folders[0])
        if not parsed.readings:
            return NameReading(parsed.place)
        start, open_readings = self._choose_order(parsed, folders)
        stated = name_metadata(stem, parsed)
        if start is None or not parsed.has_time:
            return NameReading(
                stated._replace(start=None), start and start.date(), parsed.has_time, open_readings
            )
        if parsed.zone_may_be_counter and folders[0].offsets_are_counters:
            start = start.replace(tzinfo=None)
        stated = stated._replace(start=start)
        if not start.tzinfo:
            stated = _on_recorders_clock(stated, header, stem[: len(parsed.prefix) + 1], folders)
        has_zone = bool(stated.start and stated.start.tzinfo)
        return NameReading(
            stated,
            has_time=True,
            open_readings=open_readings,
            may_be_utc=not (has_zone or header.start or header.make) and bool(_BARE_NAME.match(stem)),
            overrules_header=_is_a_piece(name, start, header, folders[0]),
        )

    def _folders_of(self, path: str) -> list[_Folder]:
        """The file's own folder, and the one above it."""
        above, name = os.path.split(os.path.abspath(path))  # noqa: PTH100 (Path would double the time)
        return [self._folder(path), self._folder(above, bool(_DAILY_FOLDER.fullmatch(name)))]

    def _choose_order(
        self, parsed: ParsedName, folders: list[_Folder]
    ) -> tuple[datetime.datetime | None, tuple[datetime.datetime, ...]]:
        """The likeliest start, if one is, and all that are possible if there are several."""
        if len(parsed.readings) == 1:
            return next(iter(parsed.readings.values())), ()
        if self._date_order in parsed.readings:
            return parsed.readings[self._date_order], ()
        readings = _believable(parsed, self._today) or dict([next(iter(parsed.readings.items()))])
        stands_out = False
        for folder in folders:
            if len(set(readings.values())) > 1 and (folder is folders[0] or folder.is_card):
                orders, stands_out = folder.orders.get(parsed.layout, ([], False))
                fitting = orders if stands_out else [order for order in readings if order in orders]
                readings = {order: readings[order] for order in fitting if order in readings} or readings
        starts = tuple(dict.fromkeys(readings.values()))
        if len(starts) == 1 or (parsed.layout and parsed.layout.is_presumed):
            return starts[0], ()
        # Most recorders put the year first. Between day and month first there is no such rule.
        return starts[0] if stands_out or "ymd" in readings else None, starts

    def _with_folders_date(self, folder_path: str, name: str, folder: _Folder) -> ParsedName:
        """`2024-05-01/050000.wav` or `2024/05/01/05-00.wav`, unless the files are merely numbered."""
        stem, parts = stem_of(name), Path(folder_path).absolute().parts
        numbers = [stem_of(other.name) for other in folder.beside(name)]
        if stem.isdigit() and any(one.isdecimal() and abs(int(one) - int(stem)) == 1 for one in numbers):
            return ParsedName({})
        date = "-".join(parts[-3:]) if "".join(parts[-3:]).isdigit() else parts[-1]
        parsed = parse_name(f"{date}_{stem}")
        return (
            parsed._replace(prefix="")
            if parsed.has_time and not parse_name(date).has_time
            else ParsedName({})
        )


def _on_recorders_clock(
    name: SourceMetadata, header: SourceMetadata, beginning: str, folders: list[_Folder]
) -> SourceMetadata:
    """An AudioMoth names its files in UTC unless it was given a zone, and a card has one clock."""
    assert name.start is not None
    is_audiomoth = AUDIOMOTH in (header.make, name.make)
    clock = None
    if not header.start:
        may_be_audiomoth = is_audiomoth or not (header.make or name.recorder_id)
        for folder in folders:
            clock = clock or (folder.settings if may_be_audiomoth else None)
            if not clock and (folder is folders[0] or folder.is_card):
                clock = folder.clock_near(beginning, name.start)
    if is_audiomoth and not clock:
        clock = _Clock((header.start and header.start.tzinfo) or datetime.UTC, "", AUDIOMOTH)
    if not clock:
        return name
    start = name.start.replace(tzinfo=clock.zone)
    return name._replace(start=start, recorder_id=name.recorder_id or clock.recorder_id, make=clock.make)


def _is_a_piece(name: str, named: datetime.datetime, header: SourceMetadata, folder: _Folder) -> bool:
    if not header.start:
        return False
    later = named.replace(tzinfo=None) - header.start.replace(tzinfo=None)
    if not datetime.timedelta(seconds=2) < later < datetime.timedelta(days=1):
        return False
    others = (other for other in folder.beside(name) if stem_of(other.name) != stem_of(name))
    return any(read_header(other) == header for other in others)


def _believable(name: ParsedName, today: datetime.date) -> dict[DateOrder, datetime.datetime]:
    has_short_year = name.layout is not None and "ymd" in name.layout.orders and len(name.layout.orders) > 1
    first_year = _FIRST_SHORT_YEAR if has_short_year else 0
    readings = name.readings.items()
    return {
        order: start for order, start in readings if start.year >= first_year and is_plausible(start, today)
    }


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (names alone are quicker)
    except OSError:
        return []
