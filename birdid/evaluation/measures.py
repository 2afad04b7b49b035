"""From metrics to measures, with the rows weighted as a bootstrap needs."""

from collections.abc import Iterator, Sequence

import numpy as np

from birdid.evaluation.items import ItemMetrics, LabelSpace

GROUPS_WANTED, FEWEST_GROUPS = 10, 5
_DRAWS_AT_ONCE = 50


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.shape(above), np.nan), where=below > 0)


class Measures:
    """Every measure but c-MAP is the ratio of two sums over rows."""

    def __init__(
        self, space: LabelSpace, metrics: ItemMetrics, timed: bool, detects: bool, top: Sequence[int]
    ) -> None:
        rows = len(metrics.rank)
        has_truth, precisions = ~np.isnan(metrics.average_precision), np.nan_to_num(metrics.average_precision)
        is_ranked, reciprocal = ~np.isnan(metrics.rank), np.nan_to_num(1 / metrics.rank)

        def per_row(cells: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
            return np.bincount(cells[:, 0], weights, minlength=rows)

        if timed:
            ratios = {"rmap": (precisions, has_truth)}
        else:
            ratios = {"map_fg": (reciprocal, is_ranked), "map_bg": (precisions, has_truth)}
            ratios |= {f"top{k}": (metrics.rank <= k, is_ranked) for k in top}
            ratios["map_fg_known"] = reciprocal, per_row(metrics.wanted, metrics.wanted[:, 1] < space.known)
        if detects:
            ratios["precision"] = (
                per_row(metrics.detections, metrics.detections[:, 2]),
                per_row(metrics.detections),
            )
            ratios["recall"] = per_row(metrics.wanted, metrics.wanted[:, 2]), per_row(metrics.wanted)
            ratios["false_alarms"] = ~has_truth & (per_row(metrics.detections) > 0), ~has_truth
        self._names, self._sums = list(ratios), np.array(list(ratios.values()), float)
        self._space, self._timed = space, timed
        self._rankings = (
            [self._ranking(metrics, at) for at in range(len(space.true_columns))] if timed else []
        )

    def _ranking(
        self, metrics: ItemMetrics, at: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """A species' true rows; those of them that are named; all rows down to the last of these, best first;
        and where the tie of each named row ends among them."""
        scores = metrics.true_scores[:, at]
        true = metrics.wanted[metrics.wanted[:, 1] == self._space.true_columns[at], 0]
        named = true[scores[true] > -np.inf]
        order = np.argsort(-scores)
        ends = np.searchsorted(-scores[order], -scores[named], side="right")
        return true, named, order[: ends.max(initial=0)], ends - 1

    def by_species(self, weights: np.ndarray) -> np.ndarray:
        """(draw, true column): `metrics.average_precision` as if each row were repeated `weights` times."""
        precisions = np.full((len(weights), len(self._rankings)), np.nan)
        for at, (true, named, order, ends) in enumerate(self._rankings):
            ranks = weights[:, order].cumsum(axis=1)[:, ends]
            by_rank = np.argsort(ends)
            last_of_tie = np.searchsorted(ends[by_rank], ends, "right") - 1
            hits = weights[:, named[by_rank]].cumsum(axis=1)[:, last_of_tie]
            total = (weights[:, named] * hits / np.maximum(ranks, 1)).sum(axis=1)
            precisions[:, at] = _ratio(total, weights[:, true].sum(axis=1))
        return precisions

    def of(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each measure for each draw of (draw, row) `weights`. NaN where it has nothing to measure."""
        measures = {}
        if self._timed:
            precisions = self.by_species(weights)
            known = precisions[:, self._space.true_columns < self._space.known]
            for name, part in {"cmap": precisions, "cmap_known": known}.items():
                measures[name] = _ratio(np.nansum(part, axis=1), np.isfinite(part).sum(axis=1))
        sums = self._sums @ weights.T
        return measures | dict(zip(self._names, _ratio(sums[:, 0], sums[:, 1]), strict=True))


def draws(groups: Sequence[Sequence[int]], count: int, seed: int) -> Iterator[np.ndarray]:
    """How often each row is in each resample. Groups are drawn whole, as their rows are alike."""
    rng, size = np.random.default_rng(seed), len(groups)
    group_of = np.empty(sum(map(len, groups)), int)
    for number, rows in enumerate(groups):
        group_of[rows] = number
    for first in range(0, count, _DRAWS_AT_ONCE):
        drawn = rng.integers(size, size=(min(_DRAWS_AT_ONCE, count - first), size))
        yield np.array([np.bincount(draw, minlength=size) for draw in drawn], np.int32)[:, group_of]


def resampled(
    measures: Measures, groups: Sequence[Sequence[int]], count: int, seed: int
) -> dict[str, np.ndarray]:
    """Each measure in `count` resamples. With one seed they are the same for every source."""
    if len(groups) < FEWEST_GROUPS or not count:
        return {}
    parts = [measures.of(weights) for weights in draws(groups, count, seed)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def intervals(samples: dict[str, np.ndarray]) -> dict[str, tuple[float, float]]:
    """The middle 95% of each measure."""
    defined = {name: values[~np.isnan(values)] for name, values in samples.items()}
    bounds = {name: np.quantile(values, [0.025, 0.975]) for name, values in defined.items() if len(values)}
    return {name: (float(low), float(high)) for name, (low, high) in bounds.items()}
