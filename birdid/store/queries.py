"""From stored scores to detections: thresholds, place, species, dates and verdicts, on whole arrays."""

import datetime
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from birdid.store.records import ANSWERS, ROW, Batch, Filter, SurveyFile
from birdid.store.scores import Store

DECIMALS = 4

_BATCH_SCORES = 50_000
_BATCH_FILES = 1000
_RIGHT = ANSWERS.index("right")
_REJECTED = [ANSWERS.index("wrong"), ANSWERS.index("other")]

Marks = Mapping[str, list[tuple[float, int, int]]]
"""For a file's key, the start, species and answer of each verdict."""


class Rule(NamedTuple):
    only: Filter
    cutoffs: np.ndarray
    counted: np.ndarray
    site_lists: Mapping[str, tuple[int, ...]]


def select(store: Store, files: Iterable[SurveyFile], rule: Rule, marks: Marks) -> Iterator[Batch]:
    held: list[SurveyFile] = []
    stored, count = [], 0
    for file in files:
        if not selects(file, rule.only):
            continue
        scores, placed = store.scores(file.id)
        if len(scores):
            held.append(file)
            stored.append((scores, placed))
            count += len(scores)
        if count >= _BATCH_SCORES or len(held) >= _BATCH_FILES:
            yield _batch(held, stored, rule, marks)
            held, stored, count = [], [], 0
    if held:
        yield _batch(held, stored, rule, marks)


def _batch(
    files: list[SurveyFile], stored: list[tuple[np.ndarray, np.ndarray | None]], rule: Rule, marks: Marks
) -> Batch:
    only = rule.only
    # Joining the bytes is ten times as fast as concatenating many small record arrays.
    scores = np.frombuffer(b"".join(one.data for one, _ in stored), stored[0][0].dtype)
    # Rounded first, so that a confidence that is printed as the threshold passes it.
    confidence = np.concatenate([(one if placed is None else placed)["confidence"] for one, placed in stored])
    confidence = confidence.astype(float).round(DECIMALS)
    expected, counted = np.ones(len(scores), bool), rule.counted[scores["species"]]
    verdicts = np.zeros(len(scores), np.int8)
    start = 0
    for file, (one, placed) in zip(files, stored, strict=True):
        if placed is not None:
            expected[start : start + len(one)] = placed["expected"]
        if site_list := file.placement.species_list:
            counted[start : start + len(one)] &= np.isin(one["species"], rule.site_lists[site_list])
        for start_s, species, answer in marks.get(file.key, ()):
            is_it = (one["start_ms"] == round(start_s * 1000)) & (one["species"] == species)
            verdicts[start + np.flatnonzero(is_it)] = answer
        start += len(one)

    keep = confidence >= rule.cutoffs[scores["species"]]
    if only.reviewed and marks:
        confirmed = verdicts == _RIGHT
        keep |= confirmed & (confidence >= (only.min_confidence or 0))
        keep &= ~np.isin(verdicts, _REJECTED)
        expected |= confirmed
    keep &= counted
    if only.unexpected is not None:
        keep &= expected != only.unexpected

    rows, kept = np.empty(np.count_nonzero(keep), ROW), scores[keep]
    rows["file"] = np.repeat(np.arange(len(files)), [len(one) for one, _ in stored])[keep]
    rows["start_s"], rows["end_s"] = kept["start_ms"] / 1000, kept["end_ms"] / 1000
    rows["species"], rows["confidence"] = kept["species"], confidence[keep]
    rows["unexpected"], rows["verdict"] = ~expected[keep], verdicts[keep]
    rows = rows[np.lexsort((-rows["confidence"], kept["start_ms"], rows["file"]))]
    if only.first_date or only.last_date:
        rows = rows[_on_dates(files, rows, only)]
    return Batch(files, rows)


def _dates(only: Filter) -> tuple[datetime.date, datetime.date]:
    return only.first_date or datetime.date.min, only.last_date or datetime.date.max


def selects(file: SurveyFile, only: Filter) -> bool:
    """Whether the file is of one of the filter's sites, and some of it on its dates."""
    if only.sites is not None and file.site not in only.sites:
        return False
    if not (only.first_date or only.last_date):
        return True
    (first, last), begins, ends = _dates(only), file.placement.date, file.placement.date_at(file.duration_s)
    return begins is not None and ends is not None and begins <= last and ends >= first


def _on_dates(files: list[SurveyFile], rows: np.ndarray, only: Filter) -> np.ndarray:
    """Only the files that run past midnight need a look at each row."""
    first, last = _dates(only)
    overnight = np.array([file.placement.date != file.placement.date_at(file.duration_s) for file in files])
    keep = ~overnight[rows["file"]]
    doubtful = np.flatnonzero(~keep)
    pairs = rows[["file", "start_s"]][doubtful].tolist()
    keep[doubtful] = [first <= (files[file].placement.date_at(s) or first) <= last for file, s in pairs]
    return keep
