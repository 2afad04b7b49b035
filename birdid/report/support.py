"""What stands behind each species' numbers: its threshold, and the verdicts on it."""

from collections import Counter
from typing import NamedTuple

from birdid.evidence.cutoffs import SpeciesCalibration
from birdid.evidence.rule import Evidence
from birdid.store.reader import Filter


class Support(NamedTuple):
    threshold: float
    calibration: SpeciesCalibration | None
    """Set if the threshold comes from verdicts."""
    right: int
    wrong: int

    @property
    def is_doubtful(self) -> bool:
        return not self.calibration and self.wrong > self.right


class Supports:
    def __init__(self, evidence: Evidence, only: Filter) -> None:
        results = evidence.results
        self._species, self._cutoffs = evidence.species, evidence.cutoffs(only).tolist()
        self.default = results.settings.min_confidence if only.min_confidence is None else only.min_confidence
        self.calibrated = {
            one.species.scientific_name: one
            for one in evidence.calibrations()
            if one.origin == "fitted" and one.applied
        }
        self.precisions = sorted({one.precision for one in self.calibrated.values()})
        self.otherwise_set = sum(
            cutoff != self.default and species.scientific_name not in self.calibrated
            for species, cutoff in zip(results.species, self._cutoffs, strict=False)
        )
        """How many species have a threshold that was typed, or brought from another survey."""
        self.answers = Counter(
            "wrong" if one.verdict == "other" else one.verdict for one in evidence.labels()
        )
        self._answers = Counter((one.species, one.verdict) for one in evidence.judgements())

    def of(self, index: int) -> Support:
        calibration = self.calibrated.get(self._species[index].scientific_name)
        wrong = self._answers[index, "wrong"] + self._answers[index, "other"]
        return Support(self._cutoffs[index], calibration, self._answers[index, "right"], wrong)
