"""The report's figures: each a chart with the numbers behind it, for the page or for a folder."""

import datetime
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from birdid.evidence.cells import Moment
from birdid.evidence.public_names import PublicNames
from birdid.export.staging import staging
from birdid.report import charts
from birdid.report.charts import SHADES, Axis, Drawing, Key, Plot, Tick
from birdid.report.effort import Effort, per_hour
from birdid.report.findings import Findings, SiteList, SpeciesSummary
from birdid.report.health import Recorder
from birdid.sites.sun import Sun
from birdid.tables.writing import CsvWriter

FULL, HALF, THIRD, PHONE = 820, 400, 290, 330
"""Widths of a drawing."""

_MOST_ROWS = 45
"""Of species or recorders in one chart, so that it fits a sheet of paper."""
_ROW_HEIGHT = 14
_SLOTS_AN_HOUR = 12
_RATE = "Detections per hour of sound"
_RATE_COLUMNS = ("hours_of_sound", "detections", "detections_per_hour")
_NOT_RECORDED = Key("unknown", "not recorded")

Item = TypeVar("Item")


class Figure(NamedTuple):
    name: str
    """Of its files, without a suffix."""
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]
    draw: Callable[[Drawing], None] | None = None
    """None for a table."""
    width: int = FULL

    def svg(self, width: int | None = None) -> str:
        assert self.draw
        drawing = Drawing(self.title, width or self.width)
        self.draw(drawing)
        return drawing.svg()

    def csv(self) -> str:
        """Without the byte-order mark that Excel needs."""
        text = io.StringIO()
        CsvWriter(text, self.columns).write(self.rows)
        return text.getvalue()


class _Series(NamedTuple):
    """Hours or dates, with the sound that was recorded in each."""

    name: str
    columns: tuple[str, ...]
    labels: list[tuple]
    seconds: np.ndarray
    axis: Callable[[int], Axis]
    """Given the most ticks."""
    sunrise: Sequence[tuple[float, float]] = ()
    breaks: Sequence[int] = ()


def in_parts(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """Of nearly equal sizes."""
    size = math.ceil(len(items) / math.ceil(len(items) / most)) if items else 1
    return [items[start : start + size] for start in range(0, len(items), size)]


class Figures:
    """A chart of one bar says nothing, so a short survey has fewer figures."""

    def __init__(self, findings: Findings, effort: Effort, sun: Sun, names: PublicNames) -> None:
        self._findings, self._effort, self._sun, self._names = findings, effort, sun, names
        self._calendar = calendar = effort.calendar
        self._file_names: dict[tuple[str, str], str] = {}
        self._taken = Counter[str]()
        self._hours = self._dates = None
        if np.count_nonzero(by_hour := effort.seconds[:-1].sum(1)) > 1:
            slots = np.zeros(24 * _SLOTS_AN_HOUR, bool)
            slots[[int(hour * _SLOTS_AN_HOUR) for _, hour in sun.rises]] = True
            sunrise = [(x / _SLOTS_AN_HOUR, n / _SLOTS_AN_HOUR) for x, n in charts.runs(slots)]
            hours = [(hour,) for hour in range(24)]
            self._hours = _Series("hour", ("hour",), hours, by_hour, _hour_axis, sunrise)
        if calendar.width > 1:
            days = calendar.by_column(np.ones(len(calendar.days), int)).tolist()
            dates = list(zip(map(datetime.date.fromordinal, calendar.starts.tolist()), days, strict=True))
            seconds = calendar.by_column(effort.seconds.sum(0))
            self._dates = _Series(
                "date", ("date", "days"), dates, seconds, calendar.axis, (), calendar.breaks
            )

    def everything(self, recorders: Sequence[Recorder]) -> Iterator[Figure]:
        """Also those that the page has no room for."""
        yield self.site_lists(self._findings.lists, "species-by-site")
        yield from [*self.heatmap(), *self.activity(), *self.seasons(self._findings.detected)]
        yield from [*self.accumulation(), *self.recorders(recorders)]
        for one in self._findings.detected + self._findings.unexpected:
            yield from self.of_species(one)

    def site_lists(self, lists: Iterable[SiteList], name: str) -> Figure:
        columns = ("site", "scientific_name", "common_name", "status", "right", "wrong", "first", "last")
        rows = [
            (
                *(self._names.sites[cell.site], cell.species.scientific_name, cell.species.common_name),
                *(cell.status, cell.right, cell.wrong, _date(cell.first), _date(cell.last)),
                *_rate_row(site.seconds, cell.detections, cell.detections * 3600 / (site.seconds or np.nan)),
            )
            for site in lists
            for cell in site.cells
        ]
        return Figure(name, "Species at each site", (*columns, *_RATE_COLUMNS), rows)

    def site_list(self, site: SiteList) -> Figure:
        return self.site_lists([site], self._file_name("species", self._names.sites[site.site]))

    def activity(self) -> list[Figure]:
        """Of all species together."""
        activity = self._findings.activity
        return self._rates("activity", "All species", activity.sum(1), activity.sum(0), with_effort=True)

    def of_species(self, one: SpeciesSummary) -> list[Figure]:
        name = self._file_name("unexpected" if one.unexpected else "activity", one.species.scientific_name)
        title = one.species.name + " (unexpected)" * one.unexpected
        return self._rates(name, title, one.by_hour, one.by_day, with_effort=False)

    def _rates(
        self, name: str, title: str, by_hour: np.ndarray, by_day: np.ndarray, with_effort: bool
    ) -> list[Figure]:
        pairs = [(self._hours, by_hour[:-1])] if self._hours else []
        if self._dates:
            pairs.append((self._dates, self._calendar.by_column(by_day)))
        return [_rate_figure(name, title, *pair, with_effort) for pair in pairs if pair[1].any()]

    def heatmap(self) -> list[Figure]:
        """Dates across and hours down."""
        if not (dates := self._dates):
            return []
        counts, seconds = map(
            self._calendar.by_column, (self._findings.activity[:-1], self._effort.seconds[:-1])
        )
        rates = per_hour(counts, seconds)
        if not (rates > 0).any():
            return []
        # Steps that grow keep the quiet hours visible.
        top = np.quantile(rates[rates > 0], 0.94)
        edges = [float(f"{top * (step / (SHADES - 1)) ** 2:.2g}") for step in range(1, SHADES)]
        shades = np.where(np.isnan(rates), -1, np.digitize(rates, edges) + (rates > 0))
        labels = ["0", *(f"under {edge:,g}" for edge in edges), f"{edges[-1]:,g} or more"]
        events = {"sunrise": self._sun_marks(self._sun.rises), "sunset": self._sun_marks(self._sun.sets)}

        def draw(drawing: Drawing) -> None:
            plot = Plot(drawing, 216, len(dates.labels), left=38)
            plot.cells(shades < 0, "unknown")
            for shade in range(SHADES + 1):
                plot.cells(shades == shade, f"shade{shade}")
            for event, marks in events.items():
                plot.levels(marks, event)
            plot.uprights(dates.breaks, "ink", dashed=True)
            hours = _hour_axis(6)
            downward = [Tick(100 - percent, label) for percent, label in hours.ticks]
            plot.axes(dates.axis(_most_ticks(plot)), Axis(hours.title, downward))
            keys = [Key(f"shade{shade}", label) for shade, label in enumerate(labels)]
            lines = [Key(event, event, "line") for event, marks in events.items() if marks]
            drawing.legend([*keys, _NOT_RECORDED, *lines])

        rows = [
            (*label, hour, *_rate_row(seconds[hour, column], counts[hour, column], rates[hour, column]))
            for column, label in enumerate(dates.labels)
            for hour in range(24)
        ]
        columns = (*dates.columns, "hour", *_RATE_COLUMNS)
        return [Figure("activity-by-date-and-hour", f"{_RATE}, by date and hour", columns, rows, draw)]

    def _sun_marks(self, moments: set[tuple[int, float]]) -> list[tuple[float, float]]:
        """For each column, the middle of each cluster of times, as a share of the plot's height."""
        hours: dict[int, list[float]] = {}
        for day, hour in sorted(moments, key=lambda moment: moment[::-1]):
            hours.setdefault(int(self._calendar.column(np.array(day))), []).append(hour)
        return [
            (column, 1 - cluster.mean() / 24)
            for column, own in sorted(hours.items())
            for cluster in np.split(np.array(own), np.flatnonzero(np.diff(own) > 0.25) + 1)
        ]

    def accumulation(self) -> list[Figure]:
        """For each site with sound. They share the axis of species."""
        lists = [site for site in self._findings.lists if site.seconds and site.first_records]
        top = charts.round_top(np.array([4, *(len(site.first_records) for site in lists)]), 4)
        return [self._accumulation(site, top) for site in lists]

    def _accumulation(self, site: SiteList, top: float) -> Figure:
        name, records = self._names.sites[site.site], site.first_records
        effort_s = np.array([record.effort_s for record in records]).clip(0, site.seconds)
        detected = np.arange(len(records)) + 1
        checked = np.cumsum([record.status != "unchecked" for record in records])
        unit, unit_s = ("Hours", 3600) if site.seconds >= 7200 else ("Minutes", 60)

        def draw(drawing: Drawing) -> None:
            plot, ticks = Plot(drawing, 120, site.seconds, left=42), charts.ticks_between(0, top, 5)
            plot.grid(ticks)
            plot.steps(effort_s, detected / top, "unchecked", 2.5)
            plot.steps(effort_s, checked / top, "confirmed", 1.5)
            across = Axis(f"{unit} of sound", charts.ticks_between(0, site.seconds / unit_s, 5))
            plot.axes(across, Axis("Number of species", ticks))
            drawing.legend(
                [Key("unchecked", "all detected", "line"), Key("confirmed", "confirmed or probable", "line")]
            )

        rows: list[tuple] = [
            (name, _hours(at_s), record.date, record.species.scientific_name, record.status, *totals)
            for record, at_s, *totals in zip(records, effort_s, detected, checked, strict=True)
        ]
        rows.append((name, _hours(site.seconds), None, None, None, detected[-1], checked[-1]))
        columns = (
            "site",
            "hours_of_sound",
            "date",
            "new_species",
            "status",
            "species",
            "confirmed_or_probable",
        )
        file_name = self._file_name("accumulation", name)
        return Figure(file_name, f"Species accumulation: {name}", columns, rows, draw, THIRD)

    def seasons(self, summaries: Iterable[SpeciesSummary]) -> list[Figure]:
        """In order of arrival."""
        dated = sorted((one for one in summaries if one.first), key=lambda one: (one.first, one.species.name))
        return self._in_rows("seasons", "Each species from its first date to its last", dated, self._seasons)

    def _seasons(self, name: str, title: str, summaries: Sequence[SpeciesSummary]) -> Figure:
        heard = self._calendar.by_column(np.array([one.by_day for one in summaries])) > 0
        between = (heard.cumsum(1) > 0) & (heard[:, ::-1].cumsum(1) > 0)[:, ::-1]
        statuses = np.array([one.status for one in summaries])[:, None]
        unrecorded = list(charts.runs(self._calendar.by_column(self._effort.seconds.sum(0)) == 0))

        def draw(drawing: Drawing) -> None:
            plot = self._row_plot(drawing, [one.species.name for one in summaries])
            plot.bands(unrecorded, "unknown")
            plot.cells(between, "axis", 0.08)
            keys = [Key("axis", "first to last date", "line")]
            for status in ("confirmed", "probable", "unchecked"):
                plot.cells(heard & (statuses == status), status, 0.64)
                keys += [Key(status, f"days detected, {status} species")] * (status in statuses)
            self._date_axis(plot)
            drawing.legend(keys + [_NOT_RECORDED] * bool(unrecorded))

        columns = ("scientific_name", "common_name", "status", "first", "last", "days_detected", "detections")
        rows = [
            (
                *(one.species.scientific_name, one.species.common_name, one.status, one.first, one.last),
                *(np.count_nonzero(one.by_day[:-1]), one.detections),
            )
            for one in summaries
        ]
        return Figure(name, title, columns, rows, draw)

    def recorders(self, recorders: Sequence[Recorder]) -> list[Figure]:
        return self._in_rows("recorders", "Sound from each recorder", recorders, self._recorders)

    def _recorders(self, name: str, title: str, recorders: Sequence[Recorder]) -> Figure:
        dates = self._dates
        assert dates
        seconds = self._calendar.by_column(np.array([one.by_day for one in recorders]))
        shares = seconds / np.outer([one.usual_s for one in recorders], [days for _, days in dates.labels])

        def draw(drawing: Drawing) -> None:
            plot = self._row_plot(drawing, [one.title for one in recorders])
            plot.cells(shares >= 0.5, "shade4", 0.78)
            plot.cells((shares > 0) & (shares < 0.5), "sunrise", 0.78)
            plot.cells(shares == 0, "unknown", 0.78)
            self._date_axis(plot)
            drawing.legend(
                [Key("shade4", "its usual sound"), Key("sunrise", "under half of it"), _NOT_RECORDED]
            )

        rows = [
            (one.site, one.name, *label, _hours(own_s))
            for one, own in zip(recorders, seconds.tolist(), strict=True)
            for label, own_s in zip(dates.labels, own, strict=True)
        ]
        return Figure(name, title, ("site", "recorder", *dates.columns, "hours_of_sound"), rows, draw)

    def _in_rows(
        self, name: str, title: str, items: Sequence[Item], make: Callable[[str, str, Sequence[Item]], Figure]
    ) -> list[Figure]:
        """Charts with dates across, and a row for each item."""
        parts = in_parts(items, _MOST_ROWS) if self._dates else []
        if len(parts) == 1:
            return [make(name, title, items)]
        return [
            make(f"{name}-{n}", f"{title} ({n} of {len(parts)})", part) for n, part in enumerate(parts, 1)
        ]

    def _row_plot(self, drawing: Drawing, names: list[str]) -> Plot:
        left = round(min(max(map(charts.text_width, names)) + 12, drawing.width * 0.45))
        plot = Plot(drawing, _ROW_HEIGHT * len(names), self._calendar.width, left)
        plot.row_names(names)
        ticks = self._calendar.axis(_most_ticks(plot)).ticks
        plot.uprights([tick.percent / 100 * self._calendar.width for tick in ticks], "grid")
        return plot

    def _date_axis(self, plot: Plot) -> None:
        plot.uprights(self._calendar.breaks, "ink", dashed=True)
        plot.axes(self._calendar.axis(_most_ticks(plot)), None)

    def _file_name(self, kind: str, subject: str) -> str:
        """Safe on any file system, and never the same for two subjects."""
        if (kind, subject) not in self._file_names:
            words = re.findall(r"[^\W_]+", subject.casefold()[:50])
            name = "-".join([kind, *words])
            self._taken[name] += 1
            self._file_names[kind, subject] = name + f"_{self._taken[name]}" * (self._taken[name] > 1)
        return self._file_names[kind, subject]


def _rate_figure(name: str, title: str, series: _Series, counts: np.ndarray, with_effort: bool) -> Figure:
    rates = per_hour(counts, series.seconds)
    unrecorded = list(charts.runs(np.isnan(rates)))
    panels = [(rates, "bar", "Detections per\nhour of sound", 130 if with_effort else 76)]
    panels += [(series.seconds / 3600, "effort", "Hours\nof sound", 44)] * with_effort

    def draw(drawing: Drawing) -> None:
        for number, (values, colour, unit, height) in enumerate(panels, 1):
            plot, steps = Plot(drawing, height, len(values), left=60), height // 30
            top = charts.round_top(values, steps)
            ticks = charts.ticks_between(0, top, steps)
            plot.bands(unrecorded, "unknown")
            plot.bands(series.sunrise, "dawn")
            plot.grid(ticks)
            plot.bars(values / top, colour)
            plot.uprights(series.breaks, "ink", dashed=True)
            plot.axes(series.axis(_most_ticks(plot)) if number == len(panels) else None, Axis(unit, ticks))
        keys = [Key("bar", "detections")] + [Key("effort", "sound")] * with_effort
        drawing.legend(
            keys + [Key("dawn", "sunrise")] * bool(series.sunrise) + [_NOT_RECORDED] * bool(unrecorded)
        )

    numbers = zip(series.labels, series.seconds.tolist(), counts.tolist(), rates.tolist(), strict=True)
    rows = [(*label, *_rate_row(*own)) for label, *own in numbers]
    columns = (*series.columns, *_RATE_COLUMNS)
    return Figure(f"{name}-by-{series.name}", f"{title}, by {series.name}", columns, rows, draw, HALF)


def _hour_axis(most_ticks: int) -> Axis:
    hours = range(0, 25, 4 if most_ticks >= 4 else 6)
    return Axis("Hour of the day", [Tick(hour / 0.24, f"{hour:02}") for hour in hours])


def _most_ticks(plot: Plot) -> int:
    return max(int(plot.width / 70), 2)


def _hours(seconds: float) -> float:
    return round(float(seconds) / 3600, 4)


def _rate_row(seconds: float, count: int, rate: float) -> tuple:
    """What was not recorded has no count, which is not a count of zero."""
    return _hours(seconds), count if seconds else None, None if math.isnan(rate) else round(float(rate), 3)


def _date(moment: Moment) -> datetime.date | None:
    return moment.date() if isinstance(moment, datetime.datetime) else moment


def write_figures(folder: Path, figures: Iterable[Figure]) -> int:
    """Returns the number of charts. They replace the last ones, but never one that somebody edited."""
    drawn = 0
    with staging(folder, "figures", folder) as stage:
        for figure in figures:
            (stage / f"{figure.name}.csv").write_bytes(figure.csv().encode("utf-8-sig", errors="replace"))
            if figure.draw:
                (stage / f"{figure.name}.svg").write_bytes(figure.svg().encode(errors="replace"))
                drawn += 1
    return drawn
