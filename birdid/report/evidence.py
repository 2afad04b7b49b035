"""What stands behind each species' numbers: its threshold, and the verdicts on it."""

from collections import Counter
from typing import NamedTuple

from birdid.store.reader import Filter, Results, Threshold


class Support(NamedTuple):
    threshold: float
    calibration: Threshold | None
    """Set if the threshold comes from verdicts."""
    right: int
    wrong: int

    @property
    def is_doubtful(self) -> bool:
        return not self.calibration and self.wrong > self.right


class Evidence:
    def __init__(self, results: Results, only: Filter) -> None:
        self._species, self._cutoffs = results.species, results.cutoffs(only).tolist()
        self.default = results.settings.min_confidence if only.min_confidence is None else only.min_confidence
        self.calibrated = {
            row.scientific_name: row
            for row in results.thresholds()
            if row.threshold is not None and row.precision and not row.is_typed
        }
        self.precisions = sorted({row.precision or 0 for row in self.calibrated.values()})
        self.otherwise_set = sum(
            cutoff != self.default and species.scientific_name not in self.calibrated
            for species, cutoff in zip(self._species, self._cutoffs, strict=True)
        )
        """How many species have a threshold that was typed, or brought from another survey."""
        verdicts = results.verdicts()
        self.answers = Counter("wrong" if one.answer == "other" else one.answer for one in verdicts)
        self._answers = Counter((one.scientific_name, one.answer) for one in verdicts)

    def of(self, index: int) -> Support:
        name = self._species[index].scientific_name
        wrong = self._answers[name, "wrong"] + self._answers[name, "other"]
        return Support(self._cutoffs[index], self.calibrated.get(name), self._answers[name, "right"], wrong)
