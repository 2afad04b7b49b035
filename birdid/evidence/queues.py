"""Which clips to listen to next. Each queue follows from the labels that stand, and keeps no state."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby, islice
from typing import Any, Literal

import numpy as np

from birdid.evidence.cells import Cell
from birdid.evidence.rows import CONFIRMED, REJECTED, RIGHT, UNJUDGED, Detection, ranks
from birdid.evidence.rule import Evidence
from birdid.evidence.votes import SpeciesWindows, judged_rows, positions_in
from birdid.store import queries
from birdid.store.labels import SampledWindow
from birdid.store.queries import DAY_S
from birdid.store.records import EVERYTHING, Filter, SurveyFile
from birdid.store.thresholds import check_kept
from birdid.taxonomy.species import Species

BANDS = 10
BOUT_GAP_S = 30
"""Detections of a species that are closer than this are one bout, and mostly one sound."""
CONTEXT_S = 1.0
"""What a reviewer hears on each side of a window."""
ID_PREFIX = "id:"
"""In queue.csv, it keeps a spreadsheet from taking a recording's id for a number."""

Skipped = Collection[SampledWindow]
"""The `Detection.key` of each clip to pass over."""


def confirm(
    evidence: Evidence,
    only: Filter = EVERYTHING,
    per: Literal["site", "day"] = "site",
    order: Literal["best", "earliest"] = "best",
    each: int | None = 1,
    limit: int | None = None,
    skipped: Skipped = (),
    cells: list[Cell] | None = None,
) -> list[Detection]:
    """`each` clips of every species that is not yet confirmed at a site, or on a day there.

    "earliest" also asks about what came before the first confirmed call, for dates of arrival.
    `cells` are some of the filter's, in the order in which to take them.
    """
    cells = [cell for cell in (evidence.cells(only) if cells is None else cells) if is_open(cell, per, order)]
    clips = (
        _detection(evidence, row)
        for rows in _rows_of_cells(evidence, only, cells, limit)
        for group in (_by_day(evidence, rows) if per == "day" else [rows])
        for row in _to_confirm(evidence, group, order, skipped)[:each].tolist()
    )
    return list(islice(clips, limit))


def is_open(cell: Cell, per: str = "site", order: str = "best") -> bool:
    """Whether `confirm` may have a clip of it."""
    stops_at_one = (per, order) == ("site", "best")
    return bool(cell.unjudged) and not (stops_at_one and cell.status == "confirmed")


def _rows_of_cells(
    evidence: Evidence, only: Filter, cells: list[Cell], step: int | None
) -> Iterator[np.ndarray]:
    """One scan serves several species of a site."""
    for site, at_site in groupby(cells, lambda cell: cell.site):
        while species := [cell.species for cell in islice(at_site, step)]:
            rows, index_of = (
                evidence.scan(only._replace(species=species, sites=[site])),
                evidence.species_index,
            )
            for one in species:
                yield rows[rows["species"] == index_of[one.scientific_name]]


def _moments(evidence: Evidence, rows: np.ndarray) -> np.ndarray:
    """Undated recordings come last."""
    return np.nan_to_num(evidence.local_starts[rows["file"]] + rows["start_s"], nan=1e15)


def _by_day(evidence: Evidence, rows: np.ndarray) -> list[np.ndarray]:
    days = _moments(evidence, rows) // DAY_S
    order = np.argsort(days, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(days[order])) + 1)


def _to_confirm(evidence: Evidence, rows: np.ndarray, order: str, skipped: Skipped) -> np.ndarray:
    """Of one species in one cell: the best of each bout, then the second best of each, and so on."""
    is_confirmed = (rows["status"] == CONFIRMED).any()
    if not len(rows) or (is_confirmed and order == "best"):
        return rows[:0]
    rows, bouts = _in_bouts(rows)
    waiting = (
        (rows["verdict"] == UNJUDGED) & (rows["status"] != REJECTED) & ~_is_skipped(evidence, rows, skipped)
    )
    turns = _turns(bouts, waiting, rows["confidence"])
    if order == "best":
        chosen = np.lexsort((-rows["confidence"], turns))
    else:
        moments = _moments(evidence, rows)
        if is_confirmed:
            waiting &= (turns == 0) & (moments < moments[rows["status"] == CONFIRMED].min())
        chosen = np.lexsort((moments, turns))
    return rows[chosen[waiting[chosen]]]


def _in_bouts(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of time, and the number of each one's bout."""
    rows = rows[np.lexsort((rows["start_s"], rows["file"]))]
    begins = np.ones(len(rows), bool)
    begins[1:] = (np.diff(rows["file"]) != 0) | (rows["start_s"][1:] - rows["end_s"][:-1] >= BOUT_GAP_S)
    return rows, begins.cumsum()


def _turns(bouts: np.ndarray, waiting: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Each row's place in its bout: first those that have had their turn, then the best."""
    order, turns = np.lexsort((-confidence, waiting, bouts)), np.empty(len(bouts), int)
    turns[order] = ranks(bouts[order])
    return turns


def _is_skipped(evidence: Evidence, rows: np.ndarray, skipped: Skipped) -> np.ndarray:
    """`rows` are of one species."""
    if not (len(rows) and skipped):
        return np.zeros(len(rows), bool)
    name, files = evidence.species[rows["species"][0]].scientific_name, evidence.results.file_by_id
    keys = [
        evidence.file_number(files[recording]) << 40 | start_ms
        for recording, start_ms, species in skipped
        if species == name and recording in files
    ]
    return np.isin(_window_keys(rows), keys)


def _window_keys(rows: np.ndarray) -> np.ndarray:
    return rows["file"].astype(np.int64) << 40 | np.rint(rows["start_s"] * 1000).astype(np.int64)


def sample(
    evidence: Evidence, species: Species, n: int | None = 1, only: Filter = EVERYTHING, skipped: Skipped = ()
) -> list[Detection]:
    """At random from each of ten bands of the scores in turn, for a threshold.

    It reaches as low as the run or an earlier sample went, or else to the filter's `min_confidence`.
    """
    results = evidence.results
    check_kept(only.min_confidence, results.settings.floor)
    index = results.species_index.get(species.scientific_name)
    if index is None:
        return []
    heads = evidence.heads_of(species)
    earlier = judged_rows(
        one for one in evidence.judgements([species]) if one.is_window and one.is_sampled(heads)
    )
    lowest = only.min_confidence or float(
        earlier["confidence"].min(initial=results.cutoffs(EVERYTHING)[index])
    )
    rows = evidence.scan(only._replace(species=[species]), lowest)
    rows = rows[rows["confidence"] >= lowest]
    waiting = (rows["verdict"] == UNJUDGED) & ~_is_skipped(evidence, rows, skipped)
    if not waiting.any():
        return []

    scores, lots = rows["confidence"], _lots(rows)
    bands = np.digitize(scores, np.linspace(scores.min(), scores.max(), BANDS + 1)[1:-1])
    done = np.bincount(bands[positions_in(rows, earlier)[0]], minlength=BANDS)
    drawn, turns = [], []
    for band in range(BANDS):
        own = np.flatnonzero(waiting & (bands == band))
        if n is not None and len(own) > n:
            own = own[np.argpartition(lots[own], n)[:n]]
        drawn.append(own[np.argsort(lots[own])])
        turns.append(done[band] + np.arange(len(own)))
    chosen = np.concatenate(drawn)
    # Shuffled within each turn too, so that the order gives no score away.
    chosen = chosen[np.lexsort((_mixed(lots[chosen]), np.concatenate(turns)))]
    return [_detection(evidence, row) for row in rows[chosen[:n]].tolist()]


def _lots(rows: np.ndarray) -> np.ndarray:
    """A random number for each window that is the same at every call."""
    return _mixed(_mixed(_window_keys(rows).astype(np.uint64)) + rows["species"].astype(np.uint64))


def _mixed(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 hash."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(factor)
    return values ^ values >> np.uint64(31)


def disagreements(evidence: Evidence, only: Filter = EVERYTHING, skipped: Skipped = ()) -> list[Detection]:
    """Where as many reviewers said right as wrong. A third, or a change of mind, settles it."""
    judgements = evidence.judgements(None if only.species is None else list(only.species))
    rows, files = judged_rows(one for one in judgements if one.is_disputed), evidence.results.files
    rows = rows[queries.in_period(files, rows["file"], rows["start_s"], only)]
    found = (
        _detection(evidence, row) for row in np.sort(rows, order=["species", "file", "start_s"]).tolist()
    )
    return [one for one in found if queries.selects(one.file, only) and one.key not in skipped]


def confirmed(evidence: Evidence, species: Species, n: int = 3) -> list[Detection]:
    """Clips to compare with: the best that people confirmed, from different bouts."""
    rows = judged_rows(evidence.judgements([species]))
    rows, bouts = _in_bouts(rows[rows["verdict"] == RIGHT])
    turns = _turns(bouts, np.ones(len(rows), bool), rows["confidence"])
    return [_detection(evidence, row) for row in rows[np.lexsort((-rows["confidence"], turns))[:n]].tolist()]


def windows(
    evidence: Evidence, species: Species, spans: Iterable[tuple[SurveyFile, float, float, *tuple[Any, ...]]]
) -> list[Detection]:
    """Any spans, such as search hits, as clips to judge for one species. Each has its verdict, if any."""
    judged = defaultdict(list)
    for one in evidence.judgements([species]):
        judged[one.file, round(one.start_s * 1000)].append(one)
    index, found = evidence.species_index.get(species.scientific_name, -1), []
    for file, start_s, end_s, *_ in spans:
        if earlier := judged.get((evidence.file_number(file), round(start_s * 1000))):
            found.append(_detection(evidence, judged_rows(earlier)[0].tolist()))
        else:
            confidence = SpeciesWindows(evidence.results.scores(file), index).score_at(start_s, end_s)
            found.append(Detection(file, start_s, end_s, species, confidence))
    return found


def _detection(evidence: Evidence, row: tuple) -> Detection:
    return evidence.detection(evidence.results.files[row[0]], row)
