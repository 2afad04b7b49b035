"""The one place that decides what counts. docs/evidence.md gives the rule in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from birdid.audio.find import natural_key
from birdid.errors import BirdidError, UsageError
from birdid.evidence.calibrator import SpeciesCalibration
from birdid.evidence.cells import Cell, site_cells
from birdid.evidence.rows import (
    PROBABLE,
    REJECTED,
    RIGHT,
    ROW,
    STATUSES,
    UNCHECKED,
    VERDICTS,
    Detection,
    local_starts,
)
from birdid.evidence.threshold_tracker import Limits, ThresholdTracker
from birdid.evidence.votes import Judgement, judged_rows, positions_in
from birdid.store import queries
from birdid.store.reader import Results, open_results
from birdid.store.records import EVERYTHING, Batch, Filter, SurveyFile
from birdid.taxonomy.species import Species
from birdid.wording import counted

_TABLES_KEPT = 4
_FEW_SPECIES = 3


class _Rule(NamedTuple):
    """What the verdicts, decisions and thresholds come to for one query."""

    cutoffs: np.ndarray
    probable_from: np.ndarray
    rejected: np.ndarray
    """These three have a value for each species."""
    rejected_at: dict[int, list[str]]
    judged: np.ndarray
    """ROW records, whose files are those of `Results.files`."""
    is_window: np.ndarray
    adds_row: np.ndarray
    """For each of `judged`, whether it is a row even where the query of the scores leaves it out."""


@dataclass
class _Table:
    """The cells for one filter, and those of them that later labels have outdated."""

    cells: dict[tuple[str, int], Cell] = field(default_factory=dict)
    limits: dict[int, Limits] = field(default_factory=dict)
    """What each species' cells were worked out with."""
    outdated: set[tuple[int, str | None]] = field(default_factory=set)


def open_evidence(
    folder: str | Path, audio_folder: str | Path | None = None, reviewer: str = ""
) -> "Evidence":
    """Closing it closes its results too."""
    results = open_results(folder, audio_folder)
    try:
        return Evidence(results, reviewer, owns_results=True)
    except BirdidError:
        results.close()
        raise


class Evidence(ThresholdTracker):
    """A survey's detections as the verdicts, rejections and thresholds leave them.

    It is built in three layers: `LabelTracker` follows what people said, `ThresholdTracker` adds each
    species' threshold, and this class applies both to the scores. Threads may share one.
    """

    def __init__(self, results: Results, reviewer: str = "", owns_results: bool = False) -> None:
        self._owns_results = owns_results
        super().__init__(results, reviewer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.log.close()
        if self._owns_results:
            self.results.close()

    def refresh(self) -> None:
        with self._lock:
            super().refresh()
            self._tables: dict[tuple, _Table] = {}
            for name in ("local_starts", "_files_by_site"):
                vars(self).pop(name, None)

    def caveats(self) -> list[str]:
        """What a reader of anything made from this evidence must know."""
        caveats = [*self.results.caveats(), *self.log.repairs]
        if set_aside := len(self.labels_set_aside()):
            caveats.append(
                f"{counted(set_aside, 'verdict')} set aside: their recordings were replaced or removed."
                " They count again when that audio is analysed."
            )
        return caveats

    def batches(
        self, only: Filter = EVERYTHING, files: Iterable[SurveyFile] | None = None, reviewed: bool = True
    ) -> Iterator[Batch]:
        """The ROW records that count, by file, time and falling confidence. A file is never split.

        Without `reviewed` they are the model's own detections, only marked with their verdicts and statuses.
        """
        with self._current():
            rule = self._rule(only)
        cutoffs = rule.cutoffs if reviewed else self.results.cutoffs(only)
        if not len(rule.judged) and not rule.rejected_at:
            for held, stored in self.results.batches(only, files, cutoffs):
                rows = self._apply(rule, stored, only)
                yield Batch(held, rows[rows["status"] != REJECTED] if reviewed else rows)
            return
        files = self.results.files if files is None else list(files)
        numbers = np.array([self.file_number(file) for file in files], np.int32)
        places = np.zeros(len(self.results.files), np.int32)
        places[numbers] = np.arange(len(files))
        for stored, end in self._with_ends(self.results.batches(only, files, cutoffs), places, len(files)):
            if reviewed:
                rows = self._apply(rule, stored, only, numbers[end])
                rows = rows[rows["status"] != REJECTED]
            else:
                rows = self._apply(rule, stored, only._replace(unexpected=None))
                rows["unexpected"] = stored["unexpected"]
            if len(rows):
                present, rows["file"] = np.unique(places[rows["file"]], return_inverse=True)
                order = np.lexsort((-rows["confidence"], rows["start_s"], rows["file"]))
                yield Batch([files[place] for place in present.tolist()], rows[order])

    def _with_ends(
        self, batches: Iterable[Batch], places: np.ndarray, total: int
    ) -> Iterator[tuple[np.ndarray, slice]]:
        """Each batch's rows, with the stretch of files that it accounts for, also those with no scores."""
        done = 0
        for held, stored in batches:
            numbers = np.array([self.file_number(file) for file in held], np.int32)
            stored["file"] = numbers[stored["file"]]
            end = int(places[numbers].max(initial=done - 1)) + 1
            yield stored, slice(done, end)
            done = end
        yield np.empty(0, ROW), slice(done, total)

    def detections(
        self, only: Filter = EVERYTHING, files: Iterable[SurveyFile] | None = None, reviewed: bool = True
    ) -> Iterator[Detection]:
        """`batches`, one at a time."""
        for held, rows in self.batches(only, files, reviewed):
            for row in rows.tolist():
                yield self.detection(held[row[0]], row)

    def detection(self, file: SurveyFile, row: tuple) -> Detection:
        """From the values of a ROW record."""
        _, start_s, end_s, index, confidence, unexpected, verdict, status = row
        species = self._species[index]
        return Detection(
            file, start_s, end_s, species, confidence, unexpected, VERDICTS[verdict], STATUSES[status]
        )

    def scan(self, only: Filter = EVERYTHING, threshold: float | None = None) -> np.ndarray:
        """Unsorted ROW records, the rejected too, whose files are those of `results.files`.

        A `threshold` takes the place of each species' own. It is quick for one species or one site.
        """
        with self._current():
            rule = self._rule(only)
        if threshold is not None:
            rule = rule._replace(cutoffs=np.full(len(rule.cutoffs), threshold))
        return self._scan(rule, only)

    def _scan(self, rule: _Rule, only: Filter) -> np.ndarray:
        places = np.flatnonzero(self._is_at(only.sites))
        stored = self.results.scan(only._replace(sites=None), rule.cutoffs, places)
        return self._apply(rule, stored, only, places)

    def cells(self, only: Filter = EVERYTHING) -> list[Cell]:
        """Each species at each site where anything detected it, by site and name."""
        key = tuple(frozenset(part) if isinstance(part, list | set) else part for part in only)
        with self._current():
            limits = self._limits()
            table = self._tables.pop(key, None)
            if table is None:
                table = _Table(limits=limits)
                self._fill(table, only, None, None)
            changed = {index for index, _ in limits.items() ^ table.limits.items()}
            changed |= {index for index, site in table.outdated if site is None}
            if changed:
                self._fill(table, only, changed, None)
            by_site = defaultdict(set)
            for index, site in table.outdated:
                if site is not None and index not in changed:
                    by_site[site].add(index)
            for site, indices in by_site.items():
                self._fill(table, only, indices, site)
            table.limits, table.outdated = limits, set()
            self._tables = dict([*self._tables.items(), (key, table)][-_TABLES_KEPT:])
            order = {site: place for place, site in enumerate(self._files_by_site)}
            return sorted(
                table.cells.values(), key=lambda cell: (order[cell.site], cell.species.name.casefold())
            )

    def _fill(self, table: _Table, only: Filter, indices: set[int] | None, site: str | None) -> None:
        """The cells of some species or all, at one site or all. A site at a time bounds the memory."""
        if indices is not None:
            if only.species is not None:
                indices = indices & set(self._indices(only.species))
            only = only._replace(species=[self._species[index] for index in indices])
        rule = self._rule(only)
        sites = [
            one
            for one in self._files_by_site
            if site in (None, one) and (only.sites is None or one in only.sites)
        ]
        is_small = indices is not None and len(indices) <= _FEW_SPECIES
        for some in [sites] if is_small else [[one] for one in sites]:
            rows = self._scan(rule, only._replace(sites=some))
            for one in some:
                for index in indices or ():
                    table.cells.pop((one, index), None)
                own = rows if len(some) == 1 else rows.compress(self._is_at([one]).take(rows["file"]))
                for index, cell in site_cells(one, own, self.results.files, self.local_starts, self._species):
                    table.cells[one, index] = cell

    def counted(self, only: Filter = EVERYTHING) -> np.ndarray:
        """For each of `species`, whether it was searched for or a person heard it."""
        with self._current():
            counted = np.zeros(len(self._species), bool)
            counted[: len(self.results.species)] = self.results.counted(only)
            counted[[one.species for one in self._wildlife(only) if one.verdict == "right"]] = True
            return counted

    def calibration(self, species: Species, precision: float | None = None) -> SpeciesCalibration:
        """`precision` is by default what `calibrate` was last asked for."""
        with self._current():
            index = self._find(species)
            if index is None or index >= len(self.results.species):
                raise UsageError(f"the model does not know {species.name}, so it has no scores to calibrate")
            return self._with_keeps(self._calibration(index, precision))

    def calibrations(self, precision: float | None = None) -> list[SpeciesCalibration]:
        """Of every species of the model with a verdict, a rejection or a typed threshold, by name."""
        with self._current():
            return [self._with_keeps(one) for one in self._calibrations_at(precision)]

    def sites(self) -> list[str]:
        """Those that have files, in the order of the cells."""
        return list(self._files_by_site)

    def _with_keeps(self, one: SpeciesCalibration) -> SpeciesCalibration:
        rows = self.scan(Filter(species=[one.species], unexpected=False), one.threshold)
        return one._replace(keeps=int(np.count_nonzero(rows["status"] != REJECTED)))

    @cached_property
    def local_starts(self) -> np.ndarray:
        """For each of `results.files`."""
        return local_starts(self.results.files)

    @cached_property
    def _files_by_site(self) -> dict[str, np.ndarray]:
        by_site = defaultdict(list)
        for number, file in enumerate(self.results.files):
            by_site[file.site_or_folder].append(number)
        return {site: np.array(by_site[site]) for site in sorted(by_site, key=natural_key)}

    def _is_at(self, sites: Iterable[str] | None) -> np.ndarray:
        """For each of `results.files`."""
        is_there = np.full(len(self.results.files), sites is None)
        for site in self._files_by_site.keys() & set(sites or ()):
            is_there[self._files_by_site[site]] = True
        return is_there

    def _changed(self, species: int, site: str | None) -> None:
        super()._changed(species, site)
        for table in self._tables.values():
            table.outdated.add((species, site))

    def _wildlife(self, only: Filter) -> list[Judgement]:
        judgements = self.judgements(None if only.species is None else list(only.species))
        return [one for one in judgements if self._species[one.species].kind == "wildlife"]

    def _rule(self, only: Filter) -> _Rule:
        cutoffs = self.cutoffs(only)
        probable_from, rejected = np.full(len(cutoffs), np.inf), np.zeros(len(cutoffs), bool)
        for index, limits in self._limits().items():
            probable_from[index], rejected[index] = limits.probable_from, limits.rejected
        rejected_at = {
            index: [site for site in by_site if site is not None]
            for index, by_site in self._rejections.items()
            if by_site.keys() - {None}
        }
        judgements = self._wildlife(only)
        judged = judged_rows(judgements)
        is_window = np.array([one.is_window for one in judgements], bool)
        # A wrong verdict stays in its cell when a threshold rises over it, or learning lowers its score.
        lowest = np.minimum(cutoffs, self.results.settings.min_confidence)
        was_detected = np.array([one.was_detected(lowest[one.species]) for one in judgements], bool)
        adds_row = (judged["verdict"] == RIGHT) | ((judged["status"] == REJECTED) & was_detected)
        if len(judged):
            adds_row &= queries.in_period(self.results.files, judged["file"], judged["start_s"], only)
        return _Rule(cutoffs, probable_from, rejected, rejected_at, judged, is_window, adds_row)

    def _apply(
        self, rule: _Rule, stored: np.ndarray, only: Filter, files: np.ndarray | None = None
    ) -> np.ndarray:
        """Gives stored rows their verdicts and statuses, and adds what people said in those `files`."""
        rows = np.zeros(len(stored), ROW)
        for name in stored.dtype.names or ():
            rows[name] = stored[name]
        classes = np.ascontiguousarray(rows["species"])
        is_probable = (rows["confidence"] >= rule.probable_from[classes]) & ~rows["unexpected"]
        rows["status"] = np.where(is_probable, PROBABLE, UNCHECKED)
        missing = rule.adds_row.copy()
        if len(rule.judged):
            windows = np.flatnonzero(rule.is_window)
            in_rows, in_windows = positions_in(rows, rule.judged[windows])
            rows[in_rows] = rule.judged[windows[in_windows]]
            missing[windows[in_windows]] = False
        is_rejected = rule.rejected[classes]
        for index, sites in rule.rejected_at.items():
            own = np.flatnonzero(classes == index)
            is_rejected[own] |= self._is_at(sites)[rows["file"][own]]
        rows["status"][is_rejected & (rows["verdict"] != RIGHT)] = REJECTED
        if files is not None and missing.any():
            missing &= np.isin(rule.judged["file"], files) & self._is_at(only.sites)[rule.judged["file"]]
            rows = np.concatenate([rows, rule.judged[missing]])
        return rows if only.unexpected is None else rows[rows["unexpected"] == only.unexpected]
