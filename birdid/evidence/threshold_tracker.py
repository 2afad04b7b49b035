"""Keeping each species' threshold, and thresholds.csv, in step with the verdicts."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import BirdidError
from birdid.evidence.calibrator import Calibrator, SpeciesCalibration, ThresholdTable
from birdid.evidence.label_tracker import LabelTracker
from birdid.evidence.precision import LEAST_VERDICTS, check_precision
from birdid.store.labels import Said
from birdid.store.records import Filter

_EVERYTHING = Filter()


class Limits(NamedTuple):
    """What is known of one species, for its windows that nobody has judged."""

    cutoff: float | None = None
    """Its own threshold, if one is in force."""
    probable_from: float = np.inf
    rejected: bool = False


class ThresholdTracker(LabelTracker):
    """The part of `Evidence` that works out a species' threshold again whenever its verdicts change."""

    def refresh(self) -> None:
        with self._lock:
            super().refresh()
            self._calibrator, self._saved = Calibrator(self.results), ThresholdTable(self.results)
            self._calibrations: dict[int, SpeciesCalibration] = {}

    def cutoffs(self, only: Filter = _EVERYTHING) -> np.ndarray:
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
                    f"{folder} has no verdicts to learn from. Give some with: birdid review {folder}"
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
