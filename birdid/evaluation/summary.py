"""From the marks of all rows to each contestant's result."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from birdid.datasets.recording import Recording
from birdid.datasets.splits import independent_groups
from birdid.evaluation.contestants import ModelContestant
from birdid.evaluation.examiner import Examiner
from birdid.evaluation.marking import Marks, Sheet
from birdid.evaluation.measures import GROUPS_WANTED, Measures, intervals, resampled
from birdid.evaluation.result import Confusion, Result, SpeciesResult

MOST_CONFUSIONS = 20


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _species_results(
    sheet: Sheet, marks: Marks, timed_precisions: np.ndarray | None, detects: bool
) -> list[SpeciesResult]:
    """The true species, worst first, and then those that were only detected, most often first."""

    def count(cells: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(cells[:, 1], weights, minlength=len(sheet.species))

    true, detections = count(marks.wanted), count(marks.detections)
    with np.errstate(invalid="ignore"):
        quality = count(marks.wanted, 1 / marks.rank[marks.wanted[:, 0]]) / true
        precision = count(marks.detections, marks.detections[:, 2]) / detections
        recall = count(marks.wanted, marks.wanted[:, 2]) / true
    if timed_precisions is not None:
        quality[sheet.true_columns] = timed_precisions
    return [
        SpeciesResult(
            sheet.species[at].scientific_name,
            sheet.species[at].common_name,
            int(true[at]),
            _defined(quality[at]),
            int(detections[at]),
            _defined(precision[at]),
            _defined(recall[at]) if detects else None,
        )
        for at in np.lexsort((-detections, -true, quality))
        if true[at] or detections[at]
    ]


def _worst_confusions(sheet: Sheet, marks: Marks) -> list[Confusion]:
    pairs = Counter(map(tuple, marks.confusions.tolist())).most_common(MOST_CONFUSIONS)
    names = [one.scientific_name for one in sheet.species]
    return [Confusion(names[true], names[answered], count) for (true, answered), count in pairs]


def summarise(
    examiner: Examiner,
    rows: Sequence[Recording],
    marks: Sequence[Marks],
    top: Sequence[int],
    draws: int,
    seed: int,
) -> list[Result]:
    timed, groups = bool(examiner.segment_s), independent_groups(rows, GROUPS_WANTED)
    once, results, samples = np.ones((1, len(rows)), int), list[Result](), []
    for contestant, sheet, own in zip(examiner.contestants, examiner.sheets, marks, strict=True):
        is_model = isinstance(contestant, ModelContestant)
        detects = not is_model or contestant.threshold is not None
        measures = Measures(sheet, own, timed, detects, top)
        samples.append(resampled(measures, groups, draws, seed))
        lacking = np.unique(own.wanted[own.wanted[:, 1] >= sheet.known, 1]) if is_model else np.empty(0, int)
        # A table of detections does not say which species its tool knows.
        shown = {name: value for name, value in measures.of(once).items() if is_model or "known" not in name}
        gaps = {
            name: samples[-1][name] - samples[0][name] for name in shown if results and name in samples[0]
        }
        results.append(
            Result(
                model=contestant.name,
                measures={name: _defined(value[0]) for name, value in shown.items()},
                intervals=intervals({name: drawn for name, drawn in samples[-1].items() if name in shown}),
                differences=intervals(gaps),
                threshold=contestant.threshold,
                missing_species=sorted(sheet.species[column].scientific_name for column in lacking),
                per_species=_species_results(
                    sheet, own, measures.by_species(once)[0] if timed else None, detects
                ),
                confusions=_worst_confusions(sheet, own),
            )
        )
    return results
