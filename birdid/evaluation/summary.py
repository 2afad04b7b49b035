"""From the metrics of all rows to each source's result."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from birdid.datasets.recording import Recording
from birdid.datasets.splits import independent_groups
from birdid.evaluation.evaluator import Evaluator
from birdid.evaluation.items import ItemMetrics, LabelSpace
from birdid.evaluation.measures import GROUPS_WANTED, Measures, intervals, resampled
from birdid.evaluation.result import Confusion, Result, SpeciesResult
from birdid.evaluation.sources import ModelSource

MOST_CONFUSIONS = 20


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
