"""How each recorder fared: its days with and without sound, and its troubled files."""

import datetime
import posixpath
from collections import Counter, defaultdict
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

import numpy as np

from birdid.evidence.public_names import PublicNames
from birdid.report.charts import runs
from birdid.report.effort import NO_DAY, Effort
from birdid.store.queries import DAY_S
from birdid.store.records import SurveyFile

TROUBLES = ("failed", "silent", "partial", "remark")
"""The worst first."""

RecorderState = Literal["no files", "no sound", "stopped early", "gaps", "damaged files", "working"]

_MOST_AT_A_SITE = 12
"""More names than this at one time are those of files or folders, not of recorders."""
_HOUR_S = 3600
_CLOCK_ERROR_S = 60


class Trouble(NamedTuple):
    kind: str
    file: SurveyFile


class Recorder(NamedTuple):
    site: str
    """Its public name."""
    name: str
    """Empty unless the site had several at once."""
    state: RecorderState
    files: int
    seconds: float
    troubles: Counter[str]
    by_day: np.ndarray
    """Seconds of sound on each of the calendar's days."""
    gaps: list[tuple[datetime.date, datetime.date]]
    """The survey's days without sound from it."""
    ended: datetime.datetime | None
    """The end of its last sound."""

    @property
    def title(self) -> str:
        return f"{self.site}, {self.name}" if self.name else self.site

    @property
    def days(self) -> int:
        return int(np.count_nonzero(self.by_day))

    @property
    def usual_s(self) -> float:
        return float(np.median(self.by_day[self.by_day > 0])) if self.days else 1

    @property
    def short_days(self) -> int:
        """With under half of its usual sound, other than its first and last."""
        return int(np.count_nonzero(self.by_day[self.by_day > 0][1:-1] < self.usual_s / 2))


def trouble_of(file: SurveyFile) -> str:
    """One of TROUBLES, or empty."""
    if file.is_silent:
        return "silent"
    return file.status if file.status != "ok" else "remark" if file.remarks else ""


class Health:
    """`starts` are the files' `local_starts`."""

    def __init__(self, effort: Effort, starts: np.ndarray, names: PublicNames) -> None:
        self._effort, self._starts, self._ends = effort, starts, starts + effort.by_file
        self._is_timed_sound = (effort.by_file > 0) & ~np.isnan(starts)
        self._first_pieces = effort.pieces["file"].searchsorted(np.arange(len(effort.files) + 1))
        at_site = defaultdict(list)
        for number, file in enumerate(effort.files):
            at_site[file.site_or_folder].append(number)
        recorders = [
            (names.sites[site], names.path(name), np.array(numbers, int))
            for site in effort.sites
            for name, numbers in self._side_by_side(at_site[site]).items()
        ]
        self._periods = np.array([self._period(numbers) for *_, numbers in recorders]).reshape(-1, 2)
        is_recorded = effort.seconds.sum(0)[:-1] > 0
        self.days_without_sound = int(np.count_nonzero(~is_recorded))
        # Days that several recorders all skip are their schedule.
        self._is_due = is_recorded | (len(recorders) == 1)
        self.recorders = [self._recorder(*recorder) for recorder in recorders]
        troubles = [Trouble(kind, file) for file in effort.files if (kind := trouble_of(file))]
        self.troubles = sorted(troubles, key=lambda trouble: TROUBLES.index(trouble.kind))
        self.trouble_counts = Counter(trouble.kind for trouble in self.troubles)
        self.states = Counter(recorder.state for recorder in self.recorders)

    def _side_by_side(self, numbers: list[int]) -> dict[str, list[int]]:
        """A site's files by recorder. A card or recorder that took over from another continues it."""
        recorders: dict[str, list[int]] = {}
        ends: dict[str, float] = {}
        cards = _cards([self._effort.files[number] for number in numbers], numbers)
        starts = {name: np.fmin.reduce(self._starts[own], initial=np.inf) for name, own in cards.items()}
        for name in sorted(cards, key=starts.__getitem__):
            own = cards[name]
            free = [other for other, end in ends.items() if end < starts[name] + _CLOCK_ERROR_S]
            is_dead = starts[name] == np.inf and not self._effort.by_file[own].any()
            likeness = {other: SequenceMatcher(None, name, other).ratio() for other in free}
            recorder = name if is_dead or not free else max(free, key=likeness.__getitem__)
            recorders.setdefault(recorder, []).extend(own)
            # A file without sound still shows that its recorder was out there.
            last = np.fmax(self._ends[own], self._starts[own] + _CLOCK_ERROR_S)
            ends[recorder] = np.fmax.reduce(last, initial=ends.get(recorder, 0))
            if len(recorders) > _MOST_AT_A_SITE:
                return {"": numbers}
        return recorders if len(recorders) > 1 else {"": numbers}

    def _recorder(self, site: str, name: str, numbers: np.ndarray) -> Recorder:
        effort, calendar = self._effort, self._effort.calendar
        spans = (range(self._first_pieces[number], self._first_pieces[number + 1]) for number in numbers)
        pieces = effort.pieces[[place for span in spans for place in span]]
        pieces = pieces[pieces["day"] != NO_DAY]
        by_day = np.bincount(calendar.place(pieces["day"]), pieces["seconds"], len(calendar.days))
        gaps = list(runs(by_day == 0)) if len(pieces) else []
        kinds = Counter(filter(None, (trouble_of(effort.files[number]) for number in numbers)))
        seconds = effort.by_file[numbers]
        is_out = (by_day.cumsum() > 0) & (by_day[::-1].cumsum() > 0)[::-1]
        start, end = self._period(numbers)

        state: RecorderState = "working"
        if not seconds.any():
            state = "no sound" if len(numbers) else "no files"
        elif end and self._is_early(start, end, numbers):
            state = "stopped early"
        elif (is_out & self._is_due & (by_day == 0)).any():
            state = "gaps"
        elif kinds.keys() - {"remark"}:
            state = "damaged files"
        return Recorder(
            site,
            name,
            state,
            files=len(numbers),
            seconds=float(seconds.sum()),
            troubles=kinds,
            by_day=by_day,
            gaps=[(calendar.date(first), calendar.date(first + length - 1)) for first, length in gaps],
            ended=datetime.datetime.min + datetime.timedelta(seconds=end - DAY_S) if end else None,
        )

    def _period(self, numbers: np.ndarray) -> tuple[float, float]:
        """From the first sound of these files to the last. Zeros if none of it has a date."""
        numbers = numbers[self._is_timed_sound[numbers]]
        return (self._starts[numbers].min(), self._ends[numbers].max()) if len(numbers) else (0, 0)

    def _is_early(self, start: float, end: float, numbers: np.ndarray) -> bool:
        """Its own later files hold no sound, or another recorder of its time went on for longer.

        Recorders that are moved from site to site end at different times, but after equal stays.
        """
        own = start, np.fmax.reduce(self._starts[numbers])
        starts, ends = np.vstack([self._periods[self._periods[:, 0] < end + 2 * DAY_S], own]).T
        # Most of a day or, in a survey of a night or two, a quarter of it.
        tolerance = np.clip((ends - starts) / 4, _HOUR_S, DAY_S * 0.75)
        return bool(((ends - end > tolerance) & (ends - starts - (end - start) > tolerance)).any())


def _cards(files: list[SurveyFile], numbers: list[int]) -> dict[str, list[int]]:
    """By the recorder's id, or else by folder. A broken file has lost its id, and goes with its folder's."""
    ids: dict[str, set[str]] = defaultdict(set)
    for file in files:
        ids[posixpath.dirname(file.name)] |= {file.context.recorder} - {""}
    folders = Counter(one for own in ids.values() for one in own)
    cards = defaultdict(list)
    for file, number in zip(files, numbers, strict=True):
        folder = posixpath.dirname(file.name)
        recorder = file.context.recorder or (min(ids[folder]) if len(ids[folder]) == 1 else "")
        # Two recorders may have been given the same prefix, and then only their folders differ.
        is_unique = folders[recorder] == 1
        cards[recorder if is_unique else posixpath.join(folder, recorder).rstrip("/")].append(number)
    return cards
