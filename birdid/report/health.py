"""How each recorder fared: its days with and without sound, and its troubled files."""

import datetime
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from birdid.report import charts
from birdid.report.effort import NO_DAY, Effort
from birdid.store.reader import SurveyFile

TROUBLES = ("failed", "silent", "partial", "remark")


class Site(NamedTuple):
    name: str
    files: int
    seconds: float
    troubles: Counter[str]
    days: int
    """With any sound."""
    short_days: int
    """With under half of the site's usual effort, other than its first and last."""
    gaps: list[tuple[datetime.date, datetime.date]]
    """The survey's days without sound from this site."""
    strip: list[str]
    """Effort by the calendar's column, as a path for each shade."""


class Trouble(NamedTuple):
    kind: str
    file: SurveyFile
    reason: str


def troubles(files: list[SurveyFile]) -> list[Trouble]:
    """The worst kinds first."""
    found = []
    for file in files:
        kind = "silent" if file.is_silent else "remark" if file.status == "ok" else file.status
        if file.status != "ok" or file.remarks:
            found.append(Trouble(kind, file, file.remarks))
    return sorted(found, key=lambda trouble: TROUBLES.index(trouble.kind))


def sites(effort: Effort, troubled: list[Trouble], most: int) -> list[Site]:
    """In natural order. Of more than `most`, those with the most troubled files."""
    kinds: dict[int, Counter[str]] = defaultdict(Counter)
    for trouble in troubled:
        kinds[int(effort.site_of_file[effort.numbers[trouble.file.id]])][trouble.kind] += 1
    shown = sorted(sorted(range(len(effort.sites)), key=lambda site: -kinds[site].total())[:most])
    dated = effort.pieces[effort.pieces["day"] != NO_DAY]
    site_of_piece = effort.site_of_file[dated["file"]]
    return [_site(effort, site, dated[site_of_piece == site], kinds[site]) for site in shown]


def _site(effort: Effort, site: int, pieces: np.ndarray, kinds: Counter[str]) -> Site:
    calendar = effort.calendar
    by_day = np.bincount(calendar.days.searchsorted(pieces["day"]), pieces["seconds"], len(calendar.days))
    recorded = by_day[by_day > 0]
    usual = float(np.median(recorded)) if len(recorded) else 1
    gaps = [
        (calendar.date(start), calendar.date(start + length - 1))
        for start, length in (charts.runs(by_day == 0) if len(pieces) else ())
    ]
    by_column = np.bincount(calendar.day_columns, by_day, calendar.width)
    shares = by_column / (usual * np.bincount(calendar.day_columns))
    return Site(
        name=effort.sites[site],
        files=int(np.count_nonzero(effort.site_of_file == site)),
        seconds=float(effort.by_site[site]),
        troubles=kinds,
        days=len(recorded),
        short_days=int(np.count_nonzero(recorded[1:-1] < usual / 2)),
        gaps=gaps,
        strip=charts.shaded(np.where(shares > 0, shares, np.nan)[None]),
    )
