"""A page with each reviewed species' threshold, and a plot of the verdicts behind it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from birdid.evidence.calibrator import SpeciesCalibration
from birdid.evidence.precision import curve_band
from birdid.models.card import Card
from birdid.report import charts
from birdid.report.rendering import render, write_page


def write_threshold_plots(path: Path, calibrations: Sequence[SpeciesCalibration], card: Card) -> None:
    page = render(
        "calibration.html",
        plots=[(one, _plot(one)) for one in calibrations],
        ticks=charts.ticks_between(0, 1, 5),
        precision=calibrations[0].precision,
        card=card,
    )
    write_page(path, page)


def _plot(one: SpeciesCalibration) -> dict[str, str]:
    """Paths in a square of 100, with the score across and the chance of being right upward."""
    scores, is_right, _ = one.sample
    paths = {
        "right": _rug(scores[is_right] * 100, 0, 6),
        "wrong": _rug(scores[~is_right] * 100, 94, 6),
    }
    if one.fit.curves is not None:
        across, mean, low, high = curve_band(one.fit.curves, one.sample)
        paths["curve"] = charts.line(across * 100, 100 - mean * 100)
        paths["band"] = charts.line(np.r_[across, across[::-1]] * 100, 100 - np.r_[low, high[::-1]] * 100)
    return paths


def _rug(across: np.ndarray, top: float, height: float) -> str:
    return "".join(f"M{x:g} {top}v{height}" for x in np.unique(across.round(1)))
