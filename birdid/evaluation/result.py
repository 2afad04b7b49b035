"""What an evaluation returns, summed up from the metrics of all its rows."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from birdid.datasets.recording import Recording
from birdid.datasets.splits import independent_groups
from birdid.evaluation.evaluator import Evaluator
from birdid.evaluation.items import ItemMetrics, LabelSpace
from birdid.evaluation.measures import GROUPS_WANTED, Measures, intervals, resampled
from birdid.evaluation.sources import ModelSource

MOST_CONFUSIONS = 20


class SpeciesResult(msgspec.Struct, frozen=True):
    scientific_name: str
    common_name: str
    true: int
    """Its foreground recordings, or the segments that it is in."""
    average_precision: float | None
    """MAP-fg of those recordings, or its share of c-MAP."""
    detections: int
    precision: float | None
    recall: float | None


class Confusion(msgspec.Struct, frozen=True):
    true: str
    answered: str
    count: int


class Result(msgspec.Struct, frozen=True, kw_only=True):
    """Of one model, or of one tool's detections. A measure is None where it has nothing to measure."""

    model: str
    measures: dict[str, float | None]
    intervals: dict[str, tuple[float, float]]
    differences: dict[str, tuple[float, float]]
    """Intervals of each measure minus that of the first model, on the same resamples."""
    threshold: float | None
    missing_species: list[str]
    """True species that the model lacks. They count as misses."""
    per_species: list[SpeciesResult]
    confusions: list[Confusion]


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    """`evaluation["map_fg"]` is a measure of the first model."""

    results: list[Result]
    recordings: int
    segments: int | None
    split: str
    left_out: int
    """Rows and files that could not be read."""
    problems: list[str]

    def __getitem__(self, measure: str) -> float | None:
        return self.results[0].measures[measure]

    def measured(self) -> list[str]:
        """The names of the measures that any model has a value for."""
        names = (name for one in self.results for name, value in one.measures.items() if value is not None)
        return list(dict.fromkeys(names))

    def as_dict(self) -> dict[str, Any]:
        """The first model's results at the top and, if there are several, all of them under `models`."""
        fields = msgspec.to_builtins(self)
        flat = [{"model": one["model"], **one.pop("measures"), **one} for one in fields.pop("results")]
        return {"format": 1, **flat[0], **fields} | ({"models": flat} if len(flat) > 1 else {})


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _species_results(
    space: LabelSpace, metrics: ItemMetrics, timed_precisions: np.ndarray | None, detects: bool
) -> list[SpeciesResult]:
    """The true species, worst first, and then those that were only detected, most often first."""

    def count(cells: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(cells[:, 1], weights, minlength=len(space.species))

    true, detections = count(metrics.wanted), count(metrics.detections)
    with np.errstate(invalid="ignore"):
        quality = count(metrics.wanted, 1 / metrics.rank[metrics.wanted[:, 0]]) / true
        precision = count(metrics.detections, metrics.detections[:, 2]) / detections
        recall = count(metrics.wanted, metrics.wanted[:, 2]) / true
    if timed_precisions is not None:
        quality[space.true_columns] = timed_precisions
    return [
        SpeciesResult(
            space.species[at].scientific_name,
            space.species[at].common_name,
            int(true[at]),
            _defined(quality[at]),
            int(detections[at]),
            _defined(precision[at]),
            _defined(recall[at]) if detects else None,
        )
        for at in np.lexsort((-detections, -true, quality))
        if true[at] or detections[at]
    ]


def _worst_confusions(space: LabelSpace, metrics: ItemMetrics) -> list[Confusion]:
    pairs = Counter(map(tuple, metrics.confusions.tolist())).most_common(MOST_CONFUSIONS)
    names = [one.scientific_name for one in space.species]
    return [Confusion(names[true], names[answered], count) for (true, answered), count in pairs]


def summarise(
    evaluator: Evaluator,
    rows: Sequence[Recording],
    metrics: Sequence[ItemMetrics],
    top: Sequence[int],
    draws: int,
    seed: int,
) -> list[Result]:
    timed, groups = bool(evaluator.segment_s), independent_groups(rows, GROUPS_WANTED)
    once, results, samples = np.ones((1, len(rows)), int), list[Result](), []
    for source, space, own in zip(evaluator.sources, evaluator.spaces, metrics, strict=True):
        is_model = isinstance(source, ModelSource)
        detects = not is_model or source.threshold is not None
        measures = Measures(space, own, timed, detects, top)
        samples.append(resampled(measures, groups, draws, seed))
        lacking = np.unique(own.wanted[own.wanted[:, 1] >= space.known, 1]) if is_model else np.empty(0, int)
        # A table of detections does not say which species its tool knows.
        shown = {name: value for name, value in measures.of(once).items() if is_model or "known" not in name}
        gaps = {
            name: samples[-1][name] - samples[0][name] for name in shown if results and name in samples[0]
        }
        results.append(
            Result(
                model=source.name,
                measures={name: _defined(value[0]) for name, value in shown.items()},
                intervals=intervals({name: drawn for name, drawn in samples[-1].items() if name in shown}),
                differences=intervals(gaps),
                threshold=source.threshold,
                missing_species=sorted(space.species[column].scientific_name for column in lacking),
                per_species=_species_results(
                    space, own, measures.by_species(once)[0] if timed else None, detects
                ),
                confusions=_worst_confusions(space, own),
            )
        )
    return results
