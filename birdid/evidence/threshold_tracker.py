"""Keeping each species' threshold, and thresholds.csv, in step with the verdicts."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import BirdidError, UsageError
from birdid.evidence.calibrator import Calibrator, SpeciesCalibration
from birdid.evidence.label_tracker import LabelTracker
from birdid.evidence.precision import DEFAULT_PRECISION, LEAST_VERDICTS, check_precision
from birdid.models.file import PUBLISHED_PREFIX
from birdid.store.labels import Said
from birdid.store.reader import Results
from birdid.store.records import EVERYTHING, Filter
from birdid.store.thresholds import (
    THRESHOLDS_NAME,
    Threshold,
    as_the_model_names_them,
    read_thresholds,
    write_thresholds,
)
from birdid.wording import quoted

PLOTS_NAME = "calibration.html"


class Limits(NamedTuple):
    """What is known of one species, for its windows that nobody has judged."""

    cutoff: float | None = None
    """Its own threshold, if one is in force."""
    probable_from: float = np.inf
    rejected: bool = False


class ThresholdTable:
    """The results folder's thresholds.csv: the precision that was asked for, and what people typed."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self.path = results.folder and results.folder / THRESHOLDS_NAME
        self._file_state: tuple | None = None
        self.rows: dict[int, Threshold] = {}
        """By the species' index."""

    def has_changed(self) -> bool:
        """By another hand. Reads it again if so."""
        state = self._file_state_now()
        if state == self._file_state:
            return False
        self.rows, self._file_state = (self._read(self.path) if self.path and state else {}), state
        return True

    def _file_state_now(self) -> tuple | None:
        found = self.path.stat() if self.path and self.path.exists() else None
        return found and (found.st_mtime_ns, found.st_size)

    def _read(self, path: Path) -> dict[int, Threshold]:
        results = self._results
        rows = read_thresholds(path, results.card.name, self._is_model)
        # A class that was learned may have been forgotten since.
        rows = [row for row in rows if not row.heads or row.scientific_name in results.species_index]
        named = as_the_model_names_them(rows, results.species, path)
        return {results.species_index[row.scientific_name]: row for row in named}

    def _is_model(self, identity: str, name: str) -> bool:
        """As `Model.has_identity`, without the model: published weights once went by a checksum."""
        own = self._results.settings.model_checksum
        is_republished = own.startswith(PUBLISHED_PREFIX) != identity.startswith(PUBLISHED_PREFIX)
        return name == self._results.card.name if is_republished else identity == own

    @property
    def is_calibrated(self) -> bool:
        """Whether `calibrate` wrote it."""
        return any(row.status for row in self.rows.values())

    @property
    def precision(self) -> float:
        asked = (row.precision for row in self.rows.values() if row.precision and row.precision < 1)
        return next(asked, DEFAULT_PRECISION)

    def write(self, rows: Sequence[Threshold]) -> Path:
        if not self.path:
            raise UsageError("thresholds are kept in a results folder, and these results have none")
        write_thresholds(self.path, rows, self._results.card.name, self._results.settings.model_checksum)
        self.rows = {self._results.species_index[row.scientific_name]: row for row in rows}
        self._file_state = self._file_state_now()
        self.path.with_name(PLOTS_NAME).unlink(missing_ok=True)
        return self.path


class ThresholdTracker(LabelTracker):
    """The part of `Evidence` that works out a species' threshold again whenever its verdicts change."""

    def refresh(self) -> None:
        with self._lock:
            super().refresh()
            self._calibrator, self._saved = Calibrator(self.results), ThresholdTable(self.results)
            self._calibrations: dict[int, SpeciesCalibration] = {}

    def cutoffs(self, only: Filter = EVERYTHING) -> np.ndarray:
        """For each of `species`, the least confidence at which an unjudged window counts."""
        with self._current():
            cutoffs = np.ones(len(self._species))
            cutoffs[: len(self.results.species)] = self.results.cutoffs(only)
            for index, limits in self._limits().items():
                if limits.cutoff is not None:
                    cutoffs[index] = max(limits.cutoff, only.min_confidence or 0)
            return cutoffs

    def save_thresholds(self, precision: float | None = None) -> Path:
        """From now on a fitted threshold leaves out what lies under it, and follows later verdicts."""
        with self._current():
            rows, folder = [one.as_row() for one in self._calibrations_at(precision)], self.results.folder
            if not rows:
                raise BirdidError(
                    f"{folder} has no verdicts to learn from. Give some with: birdid review {quoted(folder)}"
                )
            self._calibrations.clear()
            with self.log.alone():
                return self._saved.write(rows)

    def update_thresholds(self) -> None:
        """Rewrites thresholds.csv if `calibrate` made it and it is out of date, and removes its plots."""
        # Excel may hold the table. That costs no verdict, and birdid itself reads no figure from it.
        with suppress(BirdidError, OSError), self._current():
            if self._saved.is_calibrated:
                rows = [one.as_row() for one in self._calibrations_at(None)]
                if rows != list(self._saved.rows.values()):
                    with self.log.alone():
                        self._saved.write(rows)

    def _write(self, said: Sequence[Said], as_one: bool = False) -> list[Said]:
        written = super()._write(said, as_one)
        self.update_thresholds()
        return written

    def _calibrations_at(self, precision: float | None) -> list[SpeciesCalibration]:
        self._limits()  # It reads the scores of all of them in one pass.
        found = [self._calibration(index, precision) for index in self._reviewed()]
        found = [one for one in found if one.right or one.wrong or one.rejected or one.origin == "typed"]
        return sorted(found, key=lambda one: one.species.name.casefold())

    def _reviewed(self) -> list[int]:
        """The model's wildlife classes of which anything was said."""
        indices = self._judged.keys() | self._rejections.keys() | self._saved.rows.keys()
        known = self.results.species
        return sorted(index for index in indices if index < len(known) and known[index].kind == "wildlife")

    def _calibration(self, index: int, precision: float | None = None) -> SpeciesCalibration:
        if precision is not None and precision != self._saved.precision:
            return self._calibrate(index, precision)
        if index not in self._calibrations:
            self._calibrations[index] = self._calibrate(index, self._saved.precision)
        return self._calibrations[index]

    def _calibrate(self, index: int, precision: float) -> SpeciesCalibration:
        check_precision(precision)
        species, row = self._species[index], self._saved.rows.get(index)
        # A table that was copied here from another survey holds thresholds that no verdict of ours made.
        is_copied = row and not row.heads and self._times_labelled[index] < LEAST_VERDICTS
        return self._calibrator.calibrate(
            index,
            self._judgements_of(index),
            heads=self.heads_of(species),
            precision=precision,
            typed=row.threshold if row and (row.is_typed or is_copied) else None,
            rejected=None in self._rejections[index],
            apply_fitted=self._saved.is_calibrated,
        )

    def _limits(self) -> dict[int, Limits]:
        """For the species that have any."""
        limits, waiting = {}, set(self._reviewed()) - self._calibrations.keys()
        self._calibrator.count_scores({index: self._judgements_of(index) for index in waiting})
        for index in self._reviewed():
            one = self._calibration(index)
            own = Limits(
                cutoff=one.threshold if one.applied and one.origin in ("fitted", "typed") else None,
                probable_from=np.inf if one.fit.threshold is None else one.fit.threshold,
                rejected=one.rejected,
            )
            if own != Limits():
                limits[index] = own
        return limits

    def _catch_up(self) -> None:
        super()._catch_up()
        if self._saved.has_changed():
            self._calibrations.clear()

    def _changed(self, species: int, site: str | None) -> None:
        self._calibrations.pop(species, None)
