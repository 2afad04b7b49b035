"""From stored scores to the rows that a filter asks for, on whole arrays."""

import datetime
from collections.abc import Sequence

import numpy as np

from birdid.models.logits import DECIMALS, is_detection
from birdid.models.prior import is_expected
from birdid.store.records import ROW, Filter, SurveyFile
from birdid.store.scores import Settings

DAY_S = 86_400


class Query:
    """Thresholds, species lists, range and period, for the scores of some files."""

    def __init__(
        self, files: Sequence[SurveyFile], settings: Settings, classes: int, only: Filter, cutoffs: np.ndarray
    ) -> None:
        """`classes` counts the model's own species. `cutoffs` is infinite for those that are not wanted."""
        self._files, self._settings, self._only = files, settings, only
        self._cutoffs = np.append(cutoffs, np.inf)  # For classes that another process has learned meanwhile.
        is_narrowed = only.sites is not None or only.first_date or only.last_date
        chosen = [place for place, file in enumerate(files) if not is_narrowed or selects(file, only)]
        self.ids = np.array([files[place].id for place in chosen], int)
        self._places = np.full(self.ids.max(initial=0) + 2, -1)
        self._places[self.ids] = chosen

        numbers = {"": 0}
        self._list_of_file = np.zeros(len(files), int)
        if settings.site_lists:
            self._list_of_file[:] = [
                numbers.setdefault(one.context.species_list, len(numbers)) for one in files
            ]
        self._listed = np.ones((len(numbers), len(cutoffs)), bool)  # A learned species is on every list.
        self._listed[:, :classes] = False
        for path, number in numbers.items():
            self._listed[number, list(settings.site_lists[path] if path else settings.species_list or ())] = (
                True
            )

    def rows(self, scores: np.ndarray) -> np.ndarray:
        """ROW records from FILED_SCORE records, which may include those of other files."""
        scores = scores.compress(
            scores["confidence"] >= self._cutoffs.take(scores["species"], mode="clip") - 10**-DECIMALS
        )
        rows = as_rows(scores)
        rows["file"] = self._places.take(scores["file"], mode="clip")
        site_list = self._list_of_file.take(rows["file"])
        listed = self._listed[site_list, rows["species"]]
        threshold = self._settings.range_threshold
        rows["unexpected"] = ~is_expected(rows["confidence"], scores["range_score"], threshold, listed)

        keep = (rows["file"] >= 0) & is_detection(rows["confidence"], self._cutoffs.take(rows["species"]))
        keep &= listed | (site_list == 0)
        if self._only.unexpected is not None:
            keep &= rows["unexpected"] == self._only.unexpected
        rows = rows.compress(keep)
        if not _has_period(self._only):
            return rows
        return rows.compress(in_period(self._files, rows["file"], rows["start_s"], self._only))


def as_rows(scores: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(scores), ROW)
    rows["start_s"], rows["end_s"] = scores["start_ms"] / 1000, scores["end_ms"] / 1000
    rows["species"], rows["confidence"] = (
        scores["species"],
        scores["confidence"].astype(float).round(DECIMALS),
    )
    return rows


def sorted_rows(rows: np.ndarray) -> np.ndarray:
    """By file, time and falling confidence."""
    return rows.take(np.lexsort((rows["species"], -rows["confidence"], rows["start_s"], rows["file"])))


def _has_period(only: Filter) -> bool:
    return bool(only.first_date or only.last_date or only.times)


def _dates(only: Filter) -> tuple[datetime.date, datetime.date]:
    return only.first_date or datetime.date.min, only.last_date or datetime.date.max


def selects(file: SurveyFile, only: Filter) -> bool:
    """Whether the file is of one of the filter's sites, and some of it on its dates."""
    if only.sites is not None and file.site_or_folder not in only.sites:
        return False
    if not (only.first_date or only.last_date):
        return True
    (first, last), begins, ends = _dates(only), file.context.date, file.context.date_at(file.duration_s)
    return begins is not None and ends is not None and begins <= last and ends >= first


def in_period(files: Sequence[SurveyFile], file: np.ndarray, start_s: np.ndarray, only: Filter) -> np.ndarray:
    """Which moments lie on the filter's dates and at its times of day. `file` indexes `files`."""
    keep = np.ones(len(file), bool)
    if not _has_period(only) or not len(keep):
        return keep
    day, second = _local_times(files, file, start_s)
    if only.first_date or only.last_date:
        first, last = _dates(only)
        keep &= (day >= first.toordinal()) & (day <= last.toordinal())
    if only.times:
        start, end = map(_second_of_day, only.times)
        keep &= (second >= start) & (second < end) if start < end else (second >= start) | (second < end)
    return keep


def _local_times(
    files: Sequence[SurveyFile], file: np.ndarray, start_s: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The ordinal of each moment's date, and its second of that day. NaN where unknown."""
    distinct, of_row = np.unique(file, return_inverse=True)
    starts = np.array([_local_start(files[place]) for place in distinct.tolist()])
    day, second, clocks_change = starts[of_row].T
    second += start_s
    for row in np.flatnonzero(clocks_change).tolist():
        second[row] += _clock_change_s(files[file[row]], start_s[row])
    return day + np.nan_to_num(second // DAY_S), second % DAY_S


def _local_start(file: SurveyFile) -> tuple[float, float, float]:
    date, time = file.context.date, file.context.start or file.context.time
    day = date.toordinal() if date else np.nan
    return day, np.nan if time is None else _second_of_day(time), _clock_change_s(file, file.duration_s)


def _clock_change_s(file: SurveyFile, offset_s: float) -> float:
    start, later = file.context.start, file.context.time_at(offset_s)
    if start is None or later is None:
        return 0.0
    return round((later.replace(tzinfo=None) - start.replace(tzinfo=None)).total_seconds() - offset_s)


def _second_of_day(time: datetime.time | datetime.datetime) -> float:
    return time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6
