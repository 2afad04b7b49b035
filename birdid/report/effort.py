"""When and where there was sound to hear: the measure against which detections are counted."""

import datetime
import math
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np

from birdid.audio.find import natural_key
from birdid.export.occupancy import LONGEST_BREAK_DAYS
from birdid.report.charts import Tick
from birdid.report.rendering import MONTHS, day_text
from birdid.store.reader import SurveyFile

NO_DAY, NO_HOUR = 0, 24
MOST_COLUMNS = 200

_BRIEF_S = 30
_PIECE = np.dtype([("at", "f8"), ("file", "i4"), ("seconds", "f8"), ("day", "i4"), ("hour", "i4")])


class Calendar:
    """The survey's days, as ordinals, in the columns of a chart. Long breaks between seasons are cut out."""

    def __init__(self, touched: np.ndarray) -> None:
        seasons = np.split(touched, np.flatnonzero(np.diff(touched) > LONGEST_BREAK_DAYS) + 1)
        spans = [np.arange(season[0], season[-1] + 1) for season in seasons if len(season)]
        self.days = np.concatenate([touched[:0], *spans])
        self.days_per_column = math.ceil(len(self.days) / MOST_COLUMNS) or 1
        self.starts = np.concatenate([touched[:0], *(span[:: self.days_per_column] for span in spans)])
        self.width = len(self.starts)
        self.breaks = [int(self.column(span[0])) for span in spans[1:]]
        self.day_columns = self.column(self.days)

    def date(self, place: int) -> datetime.date:
        """Of one of `days`."""
        return datetime.date.fromordinal(self.days[place])

    def column(self, days: np.ndarray) -> np.ndarray:
        """NO_DAY gets the column after the last."""
        return np.where(days == NO_DAY, self.width, np.searchsorted(self.starts, days, "right") - 1)

    def ticks(self, most: int) -> list[Tick]:
        dates = [datetime.date.fromordinal(day) for day in self.starts.tolist()]
        months = [date.year * 12 + date.month - 1 for date in dates]
        turns = [
            x
            for x, (before, now) in enumerate(pairwise([months[0] - (dates[0].day == 1), *months]))
            if now != before
        ]
        years = dates[0].year != dates[-1].year
        if len(turns) < 3 or self.breaks:
            step = math.ceil(self.width / (most - years))
            marks = [(x + 0.5, day_text(dates[x], years)) for x in range(step // 2, self.width, step)]
        else:
            step = math.ceil(len(turns) / most)
            marks = [(x, MONTHS[dates[x].month - 1] + f" {dates[x].year}" * years) for x in turns[::step]]
        return [Tick(round(x / self.width * 100, 2), label) for x, label in marks]


class Effort:
    """Every file, cut into pieces at each full hour of its local clock. Failed and silent ones last 0 s."""

    def __init__(self, files: list[SurveyFile]) -> None:
        self.files = files
        self.numbers = {file.id: number for number, file in enumerate(files)}
        names = [file.site_or_folder for file in files]
        self.sites = sorted(set(names), key=natural_key)
        order = {name: number for number, name in enumerate(self.sites)}
        self.site_of_file = np.array([order[name] for name in names], int)
        # With the files laid end to end, one search finds the piece of any moment.
        self._origins = np.cumsum([0, *(math.ceil(file.duration_s) + 1 for file in files)])
        self.pieces = np.fromiter(
            (
                (origin + offset_s, number, 0 if file.is_silent else seconds, day, hour)
                for number, (file, origin) in enumerate(zip(files, self._origins.tolist(), strict=False))
                for offset_s, seconds, day, hour in _pieces(file)
            ),
            _PIECE,
        )
        self._starts = np.ascontiguousarray(self.pieces["at"])
        self.calendar = Calendar(np.setdiff1d(self.pieces["day"], [NO_DAY]))
        self.seconds = np.zeros((NO_HOUR + 1, self.calendar.width + 1))
        """(hour, column), each with a last place for the unknown."""
        places = self.pieces["hour"], self.calendar.column(self.pieces["day"])
        np.add.at(self.seconds, places, self.pieces["seconds"])
        self.by_site = np.bincount(self.site_of_file[self.pieces["file"]], self.pieces["seconds"])

    def moments(self, files: np.ndarray, offsets_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The local day and hour, so far into each of these files."""
        found = np.searchsorted(self._starts, self._origins[files] + offsets_s, "right") - 1
        return self.pieces["day"][found], self.pieces["hour"][found]


def per_hour(counts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """NaN where nothing was recorded, or so little that a single call would look like a peak."""
    usual = np.median(seconds[seconds > 0]) if seconds.any() else 1
    return counts * 3600 / np.where(seconds > min(usual / 20, _BRIEF_S), seconds, np.nan)


def _pieces(file: SurveyFile) -> Iterator[tuple[float, float, int, int]]:
    placement, offset_s = file.placement, 0.0
    if placement.start is None and placement.time is not None:
        start = datetime.datetime.combine(datetime.date(2001, 1, 1), placement.time)
        placement = msgspec.structs.replace(placement, start=start, zone="")
    while moment := placement.time_at(offset_s):
        left_s = 3600 - moment.minute * 60 - moment.second - moment.microsecond / 1e6
        day = moment.toordinal() if placement.date else NO_DAY
        yield offset_s, min(left_s, file.duration_s - offset_s), day, moment.hour
        offset_s = round(offset_s + left_s, 6)
        if offset_s >= file.duration_s:
            return
    yield 0, file.duration_s, placement.date.toordinal() if placement.date else NO_DAY, NO_HOUR
