"""The report's charts: detections against effort, by hour, date and site."""

from typing import NamedTuple

import numpy as np

from birdid.report import charts
from birdid.report.charts import Bars, Tick
from birdid.report.effort import Effort, per_hour
from birdid.report.tally import Found
from birdid.sites.sun import Sun

MOST_SITES = 60
MOST_CELLS = 6000

_SLOTS_AN_HOUR = 12


class Heatmap(NamedTuple):
    shades: list[str]
    top: float
    """The rate at which the darkest shade begins."""
    rises: str
    sets: str


class Matrix(NamedTuple):
    sites: list[tuple[str, float]]
    """Each with its effort in seconds."""
    rows: list[tuple[Found, list[tuple[int | None, int]]]]
    """For each site the count, or None if it recorded nothing, and the shade."""


def hour_ticks(step: int, downward: bool = False) -> list[Tick]:
    return [Tick(abs(100 * downward - hour / 0.24), f"{hour:02}") for hour in range(0, 25, step)]


class Activity:
    def __init__(self, effort: Effort, sun: Sun) -> None:
        self._effort, self._sun = effort, sun
        self._hours, self._columns = effort.seconds[:-1].sum(1), effort.seconds[:, :-1].sum(0)
        # A chart of one bar says nothing.
        self.has_hours, self.has_dates = (
            np.count_nonzero(self._hours) > 1,
            np.count_nonzero(self._columns) > 1,
        )
        self.effort_by_hour = charts.bars(self._hours / 3600, 1)
        self.effort_by_date = charts.bars(self._columns / 3600, 1)
        slots = np.zeros((1, 24 * _SLOTS_AN_HOUR), bool)
        slots[0, [int(hour * _SLOTS_AN_HOUR) for _, hour in sun.rises]] = True
        self.sunrise_band = [(x / _SLOTS_AN_HOUR, n / _SLOTS_AN_HOUR) for x, n in charts.runs(slots[0])]
        """The start and length, in hours, of the times at which the sun rose."""

    def by_hour(self, counts: np.ndarray, steps: int) -> Bars:
        return charts.bars(per_hour(counts, self._hours), steps)

    def by_date(self, counts: np.ndarray, steps: int) -> Bars:
        return charts.bars(per_hour(counts, self._columns), steps)

    def heatmap(self, counts: np.ndarray) -> Heatmap | None:
        """Dates across and hours down."""
        rates = per_hour(counts[:-1, :-1], self._effort.seconds[:-1, :-1])
        if not (rates > 0).any():
            return None
        top = float(f"{np.quantile(rates[rates > 0], 0.94):.2g}")
        # The square root keeps the quiet hours visible.
        shades = charts.shaded(np.sqrt(rates / top) * (1 - 1 / charts.SHADES) * (1 + 1e-9))
        return Heatmap(shades, top, self._marks(self._sun.rises), self._marks(self._sun.sets))

    def _marks(self, moments: set[tuple[int, float]]) -> str:
        """In each column a level stroke through the middle of each cluster of times."""
        calendar = self._effort.calendar
        column_of = dict(zip(calendar.days.tolist(), calendar.day_columns.tolist(), strict=True))
        hours: dict[int, list[float]] = {}
        for day, hour in sorted(moments, key=lambda moment: moment[::-1]):
            if day in column_of:
                hours.setdefault(column_of[day], []).append(hour)
        return "".join(
            f"M{x} {cluster.mean():.2f}h1"
            for x, own in sorted(hours.items())
            for cluster in np.split(np.array(own), np.flatnonzero(np.diff(own) > 0.25) + 1)
        )

    def matrix(self, found: list[Found]) -> Matrix:
        """The most recorded sites by the most detected species. Shades compare rates within a species."""
        seconds = self._effort.by_site
        sites = np.sort(np.argsort(-seconds, kind="stable")[:MOST_SITES]).tolist()
        rows = []
        for one in found[: MOST_CELLS // max(len(sites), 1)]:
            counts = [one.by_site[site] if seconds[site] else None for site in sites]
            rates = np.array([(n or 0) / max(seconds[s], 1) for n, s in zip(counts, sites, strict=True)])
            shades = charts.shade(rates / (rates.max() or 1)).astype(int).tolist()
            rows.append((one, list(zip(counts, shades, strict=True))))
        return Matrix([(self._effort.sites[site], float(seconds[site])) for site in sites], rows)
