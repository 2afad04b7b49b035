"""When and where there was sound to hear: the measure against which detections are counted."""

import datetime
import math
from collections.abc import Iterator
from itertools import pairwise

import msgspec
import numpy as np

from birdid.audio.find import natural_key
from birdid.evidence.rule import Evidence
from birdid.export.occupancy import LONGEST_BREAK_DAYS
from birdid.report.charts import Axis, Tick
from birdid.report.rendering import MONTHS, day_text
from birdid.store.records import SurveyFile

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

    def date(self, place: int) -> datetime.date:
        """Of one of `days`."""
        return datetime.date.fromordinal(self.days[place])

    def place(self, days: np.ndarray) -> np.ndarray:
        """In `self.days`. NO_DAY gets the place after the last."""
        return np.where(days == NO_DAY, len(self.days), self.days.searchsorted(days))

    def column(self, days: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, days, "right") - 1

    def by_column(self, by_day: np.ndarray) -> np.ndarray:
        """Sums along the last axis, which has a value for each of `days`."""
        return np.add.reduceat(by_day[..., : len(self.days)], self.days.searchsorted(self.starts), axis=-1)

    def axis(self, most_ticks: int) -> Axis:
        dates = [datetime.date.fromordinal(day) for day in self.starts.tolist()]
        months = [date.year * 12 + date.month - 1 for date in dates]
        turns = [
            x
            for x, (before, now) in enumerate(pairwise([months[0] - (dates[0].day == 1), *months]))
            if now != before
        ]
        years = dates[0].year != self.date(-1).year
        if len(turns) < 3 or self.breaks:
            step = math.ceil(self.width / max(most_ticks - years, 1))
            marks = [(x + 0.5, day_text(dates[x], years)) for x in range(step // 2, self.width, step)]
        else:
            step = math.ceil(len(turns) / most_ticks)
            marks = [(x, MONTHS[dates[x].month - 1] + f" {dates[x].year}" * years) for x in turns[::step]]
        title = "Date" if years else f"Date in {dates[0].year}"
        if self.days_per_column > 1:
            title += f", in steps of {self.days_per_column} days"
        if self.breaks:
            title += " (dashed: a long break)"
        return Axis(title, [Tick(round(x / self.width * 100, 2), label) for x, label in marks])


class Effort:
    """Every file, cut into pieces at each full hour of its local clock. Failed and silent ones last 0 s."""

    def __init__(self, evidence: Evidence) -> None:
        files = self.files = evidence.results.files
        names = [file.site_or_folder for file in files]
        self.sites = sorted({*names, *(site.name for site in evidence.results.sites())}, key=natural_key)
        """Also those of the site table that have no files."""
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
        self.seconds = np.zeros((NO_HOUR + 1, len(self.calendar.days) + 1))
        """(hour, day), each with a last place for the unknown."""
        places = self.pieces["hour"], self.calendar.place(self.pieces["day"])
        np.add.at(self.seconds, places, self.pieces["seconds"])
        self.by_file = np.bincount(self.pieces["file"], self.pieces["seconds"], len(files))
        self.by_site = np.bincount(self.site_of_file, self.by_file, len(self.sites))

        in_time = np.lexsort((evidence.local_starts, self.site_of_file))
        of_other_sites = (self.by_site.cumsum() - self.by_site)[self.site_of_file]
        self.earlier_s = np.zeros(len(files))
        """For each file, the sound of its site's earlier files. Those without a date come last."""
        self.earlier_s[in_time] = self.by_file[in_time].cumsum()
        self.earlier_s -= self.by_file + of_other_sites

    def period(self) -> str:
        """From the first day with sound to the last."""
        days = np.flatnonzero(self.seconds.sum(0)[:-1]).tolist()
        return " to ".join(dict.fromkeys(day_text(self.calendar.date(day)) for day in days[:1] + days[-1:]))

    def moments(self, files: np.ndarray, offsets_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The local day and hour, so far into each of these files."""
        found = np.searchsorted(self._starts, self._origins[files] + offsets_s, "right") - 1
        return self.pieces["day"][found], self.pieces["hour"][found]


def per_hour(counts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """NaN where nothing was recorded, or so little that a single call would look like a peak."""
    usual = np.median(seconds[seconds > 0]) if seconds.any() else 1
    return counts * 3600 / np.where(seconds > min(usual / 20, _BRIEF_S), seconds, np.nan)


def _pieces(file: SurveyFile) -> Iterator[tuple[float, float, int, int]]:
    context, offset_s = file.context, 0.0
    if context.start is None and context.time is not None:
        start = datetime.datetime.combine(datetime.date(2001, 1, 1), context.time)
        context = msgspec.structs.replace(context, start=start, zone="")
    while moment := context.time_at(offset_s):
        left_s = 3600 - moment.minute * 60 - moment.second - moment.microsecond / 1e6
        day = moment.toordinal() if context.date else NO_DAY
        yield offset_s, min(left_s, file.duration_s - offset_s), day, moment.hour
        offset_s = round(offset_s + left_s, 6)
        if offset_s >= file.duration_s:
            return
    yield 0, file.duration_s, context.date.toordinal() if context.date else NO_DAY, NO_HOUR
