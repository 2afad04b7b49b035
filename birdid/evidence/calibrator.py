"""Each species' threshold and precision, as the verdicts that stand now give them."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from birdid.evidence.precision import (
    LEAST_VERDICTS,
    STEPS,
    Fit,
    Sample,
    fit_threshold,
    precision_at,
    sample_of,
    step_of,
)
from birdid.evidence.rows import RIGHT
from birdid.evidence.votes import Judgement, judged_rows
from birdid.store.reader import Results
from birdid.store.records import Filter
from birdid.store.thresholds import (
    Threshold,
)
from birdid.taxonomy.species import Species

WRONG_TO_REJECT = 10
"""So many wrong detections and no right one show that the model is wrong about a species."""
_FILES_AT_ONCE = 1000

Origin = Literal["default", "fitted", "typed", "brought"]
"""A "brought" threshold was given to `predict`, from another survey."""


class SpeciesCalibration(NamedTuple):
    species: Species
    right: int
    wrong: int
    """All its verdicts, however the clips were picked. `fit` counts those of the random sample."""
    rejected: bool
    """By those verdicts, or by a decision for all sites."""
    sample: Sample
    fit: Fit
    precision: float
    """What the fitted threshold is to give."""
    default: float
    threshold: float
    origin: Origin
    applied: bool
    """False for a fitted threshold before the first `calibrate`: it only decides what is probable."""
    precision_low: float | None
    precision_high: float | None
    """At `threshold`, where the sample covers it."""
    heads: str
    keeps: int = 0
    """The expected detections that count at `threshold`, as an export writes them."""

    @property
    def status(self) -> str:
        if self.rejected:
            return "rejected"
        if self.origin == "typed":
            return "typed"
        return f"unchecked: {self.fit.problem}" if self.fit.problem else "calibrated"

    def as_row(self) -> Threshold:
        fit, is_fitted = self.fit, self.origin == "fitted"
        return Threshold(
            self.species.scientific_name,
            self.species.common_name,
            threshold=self.threshold if self.origin in ("fitted", "typed") else None,
            threshold_low=fit.threshold_low if is_fitted else None,
            threshold_high=fit.threshold_high if is_fitted else None,
            precision=self.precision,
            right=self.right,
            wrong=self.wrong,
            status=self.status,
            precision_low=self.precision_low,
            precision_high=self.precision_high,
            # A typed threshold must differ from this, or it would pass for a fitted one.
            fitted=fit.threshold if is_fitted or fit.threshold != self.threshold else None,
            heads=self.heads,
        )


class Calibrator:
    """Keeps each species' scores and latest fit, since most verdicts change neither."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self.defaults = results.cutoffs(Filter())
        self._counts: dict[int, tuple[int, np.ndarray]] = {}
        self._fits: dict[int, tuple[tuple, Fit]] = {}

    def calibrate(
        self,
        index: int,
        judgements: Sequence[Judgement],
        *,
        heads: str,
        precision: float,
        typed: float | None,
        rejected: bool,
        apply_fitted: bool,
    ) -> SpeciesCalibration:
        species, default = self._results.species[index], float(self.defaults[index])
        decided = [one for one in judgements if one.verdict != "unsure"]
        right = sum(one.verdict == "right" for one in decided)
        rejected = rejected or _is_always_wrong(decided, default)

        self.count_scores({index: judgements})
        _, counts = self._counts.get(index, (0, np.zeros(STEPS + 1, int)))
        rows = judged_rows(_random(judgements, heads, default, int(counts[step_of(default) :].sum())))
        sample = sample_of(rows, rows["verdict"] == RIGHT)
        fit = self._fit(index, sample, counts, precision)
        if rejected:
            fit = Fit(fit.right, fit.wrong, problem="rejected", enough=True)

        origin: Origin = (
            "brought" if species.scientific_name in self._results.settings.thresholds else "default"
        )
        threshold = default
        if typed is not None:
            origin, threshold = "typed", typed
        elif fit.threshold is not None:
            origin, threshold = "fitted", fit.threshold
        low, high = precision_at(threshold, fit, sample, counts, default)
        return SpeciesCalibration(
            species=species,
            right=right,
            wrong=len(decided) - right,
            rejected=rejected,
            sample=sample,
            fit=fit,
            precision=precision,
            default=default,
            threshold=threshold,
            origin=origin,
            applied=apply_fitted or origin != "fitted",
            precision_low=low,
            precision_high=high,
            heads=heads,
        )

    def count_scores(self, judgements: Mapping[int, Sequence[Judgement]]) -> None:
        """Reads the scores that these species' fits will need, in one pass for all of them."""
        steps = {}
        for index, own in judgements.items():
            if len(own) >= LEAST_VERDICTS:
                windows = (one for one in own if one.is_window)
                sampled = (
                    one.confidence for one in windows if any(v.label.picked == "sample" for v in one.votes)
                )
                step = int(step_of(min([self.defaults[index], *sampled])))
                if index not in self._counts or step < self._counts[index][0]:
                    steps[index] = step
        if not steps:
            return
        cutoffs, rank = np.full(len(self.defaults), np.inf), np.zeros(len(self.defaults), int)
        cutoffs[[*steps]], rank[[*steps]] = np.array([*steps.values()]) / STEPS, np.arange(len(steps))
        counts, files = np.zeros(len(steps) * (STEPS + 1), int), np.arange(len(self._results.files))
        for places in np.array_split(files, len(files) // _FILES_AT_ONCE + 1):
            rows = self._results.scan(Filter(), cutoffs, places)
            cells = rank[rows["species"]] * (STEPS + 1) + step_of(rows["confidence"])
            counts += np.bincount(cells, minlength=len(counts))
        for (index, step), own_counts in zip(steps.items(), counts.reshape(len(steps), -1), strict=True):
            self._counts[index] = step, own_counts

    def _fit(self, index: int, sample: Sample, counts: np.ndarray, precision: float) -> Fit:
        key = (precision, *(part.tobytes() for part in sample))
        if index not in self._fits or self._fits[index][0] != key:
            self._fits[index] = key, fit_threshold(sample, counts, float(self.defaults[index]), precision)
        return self._fits[index][1]


def _random(judgements: Sequence[Judgement], heads: str, default: float, detections: int) -> list[Judgement]:
    """Those that estimate precision: drawn at random from the scores now in force, so never fitted on.

    Where all the `detections` have been judged, it does not matter in what order.
    """
    fresh = [one for one in judgements if one.is_window and any(v.label.heads == heads for v in one.votes)]
    is_census = sum(one.confidence >= default for one in fresh) >= max(detections, LEAST_VERDICTS)
    return [
        one
        for one in fresh
        if one.verdict != "unsure" and (one.is_sampled(heads) or (is_census and one.confidence >= default))
    ]


def _is_always_wrong(decided: Sequence[Judgement], default: float) -> bool:
    """A sound that the model never named, such as a search hit or a drawn call, says nothing of the model."""
    if any(one.verdict == "right" and one.is_window for one in decided):
        return False
    return sum(one.verdict != "right" and one.was_detected(default) for one in decided) >= WRONG_TO_REJECT
