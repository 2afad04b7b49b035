"""Fitting every reviewed species, and saving the thresholds with a page of plots."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import BirdidError
from birdid.evidence.precision import (
    INTERVAL,
    STEPS,
    Fit,
    Sample,
    chance_right,
    check_precision,
    fit_threshold,
    sample_of,
    score_counts,
)
from birdid.report import charts
from birdid.report.rendering import render, write_page
from birdid.store.reader import Batch, Filter, Results, Threshold
from birdid.taxonomy.species import Species

PAGE_NAME = "calibration.html"


class Calibrated(NamedTuple):
    species: Species
    fit: Fit
    sample: Sample
    counts: np.ndarray
    """The `score_counts` of all its detections."""
    default: float

    @property
    def status(self) -> str:
        return f"unchecked: {self.fit.problem}" if self.fit.problem else "calibrated"

    def kept(self, threshold: float | None = None) -> int:
        """How many of the model's detections reach a threshold, or else the default."""
        return int(self.counts[round((self.default if threshold is None else threshold) * STEPS) :].sum())


class Calibration(NamedTuple):
    species: list[Calibrated]
    table: Path
    page: Path
    typed: list[Threshold]
    """Thresholds that a person put in the table. They stand, whatever was fitted."""


def rows_from(results: Results, lowest: float, species: list[Species] | None = None) -> Iterator[Batch]:
    """Batches of all scores from `lowest` up: thresholds that are under test must not hide any."""
    return results.batches(Filter(species, min_confidence=lowest, reviewed=False, own_thresholds=False))


def fit_species(results: Results, precision: float) -> list[Calibrated]:
    """Those with any verdict, by name."""
    indices = {results.species_index.get(verdict.scientific_name) for verdict in results.verdicts()}
    reviewed = {index: results.species[index] for index in indices if index is not None}
    counts: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(STEPS + 1, int))
    judged = defaultdict(list)
    for files, rows in rows_from(results, 0, list(reviewed.values())) if reviewed else ():
        rows["file"] = np.array([file.id for file in files])[rows["file"]]
        for index in np.unique(rows["species"]).tolist():
            own = rows[rows["species"] == index]
            counts[index] += score_counts(own["confidence"])
            judged[index].append(own[own["verdict"] > 0])
    defaults, fitted = results.cutoffs(Filter(reviewed=False)).tolist(), []
    for index, parts in judged.items():
        sample = sample_of(np.concatenate(parts))
        fit = fit_threshold(sample, counts[index], defaults[index], precision)
        fitted.append(Calibrated(reviewed[index], fit, sample, counts[index], defaults[index]))
    return sorted(fitted, key=lambda one: one.species.name.casefold())


def calibrate(results: Results, precision: float = 0.9) -> Calibration:
    check_precision(precision)
    fitted = fit_species(results, precision)
    if not fitted:
        raise BirdidError(
            f"{results.folder} has no verdicts to learn from. Give some with: birdid review {results.folder}"
        )
    rows = {one.species.scientific_name: _row(one, precision) for one in fitted}
    typed = [row for row in results.thresholds() if row.is_typed]
    for row in typed:
        name = row.scientific_name
        rows[name] = rows.get(name, row)._replace(threshold=row.threshold, status="typed")
    table = results.save_thresholds(rows.values())
    plots = [(one, _plot(one)) for one in fitted]
    page = render(
        "calibration.html",
        plots=plots,
        ticks=charts.ticks_between(0, 1, 5),
        precision=precision,
        card=results.card,
    )
    write_page(table.with_name(PAGE_NAME), page)
    return Calibration(fitted, table, table.with_name(PAGE_NAME), typed)


def _row(one: Calibrated, precision: float) -> Threshold:
    shared = {name: value for name, value in one.fit._asdict().items() if name in Threshold._fields}
    asked = None if one.fit.problem else precision
    return Threshold(
        one.species.scientific_name,
        one.species.common_name,
        precision=asked,
        fitted=one.fit.threshold,
        status=one.status,
        **shared,
    )


def _plot(one: Calibrated) -> dict[str, str]:
    """Paths in a square of 100, with the score across and the chance of being right upward."""
    scores, is_right, _ = one.sample
    paths = {
        "right": charts.rug(scores[is_right] * 100, 0, 6),
        "wrong": charts.rug(scores[~is_right] * 100, 94, 6),
    }
    if one.fit.curves is not None:
        across = np.linspace(scores.min(), scores.max(), 50)
        chances = chance_right(one.fit.curves, across)
        low, high = np.quantile(chances, INTERVAL, axis=0)
        paths["curve"] = charts.line(across * 100, 100 - chances.mean(0) * 100)
        paths["band"] = charts.line(np.r_[across, across[::-1]] * 100, 100 - np.r_[low, high[::-1]] * 100)
    return paths
