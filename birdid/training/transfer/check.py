"""Trying a lesson on recordings and on noise that it has not learned from."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from birdid.errors import BirdidError
from birdid.models.logits import sigmoid
from birdid.taxonomy.names import display
from birdid.taxonomy.species import Species
from birdid.training.transfer.fit import ABSENT, PRESENT, Lesson
from birdid.training.transfer.hearing import Heard
from birdid.wording import listed

_MOST_NOISE = 0.1
MOST_NAMED = 20


class Marks(NamedTuple):
    """One species on the held-back recordings."""

    name: str
    new: bool
    recordings: int
    found: int
    found_before: int
    others: int
    false_alarms: int
    false_alarms_before: int

    def line(self) -> str:
        def figure(now: int, total: int, before: int) -> str:
            return f"{now} of {total}" + ("" if self.new else f" (before: {before})")

        found = f"found in {figure(self.found, self.recordings, self.found_before)}"
        line = f"  {self.name}: {found if self.recordings else 'none held back'}"
        if self.others:
            line += f", false alarms in {figure(self.false_alarms, self.others, self.false_alarms_before)}"
        return line


class Check(NamedTuple):
    species: Sequence[Species]
    threshold: float

    def _detected(self, lesson: Lesson, heard: Heard) -> np.ndarray:
        """(before or after, window, class)"""
        before, after = sigmoid(np.stack([heard.logits, lesson.logits(heard)])) >= self.threshold
        return np.stack([before & lesson.known, after])

    def marks(self, lesson: Lesson, recordings: Sequence[Heard], truth: np.ndarray) -> list[Marks]:
        before, after = np.stack([self._detected(lesson, one).any(axis=1) for one in recordings], axis=1)
        marks = []
        for column, one in enumerate(self.species):
            present, absent = truth[:, column] == PRESENT, truth[:, column] == ABSENT
            marks.append(
                Marks(
                    name=display(one),
                    new=not lesson.known[column],
                    recordings=int(present.sum()),
                    found=int(after[present, column].sum()),
                    found_before=int(before[present, column].sum()),
                    others=int(absent.sum()),
                    false_alarms=int(after[absent, column].sum()),
                    false_alarms_before=int(before[absent, column].sum()),
                )
            )
        return marks

    def on_own_recordings(self, lesson: Lesson, recordings: Sequence[Heard], truth: np.ndarray) -> list[str]:
        unlearned = [one.name for one in self.marks(lesson, recordings, truth) if not one.found]
        advice = "Check the labels, or add clearer recordings."
        if len(unlearned) == len(self.species):
            raise BirdidError(
                f"no species is found even in its own recordings, so nothing was saved. {advice}"
            )
        if not unlearned:
            return []
        return [f"Not found even in their own recordings: {listed(unlearned, MOST_NAMED)}. {advice}"]

    def on_noise(self, lesson: Lesson, noise: Heard) -> str:
        before, after = self._detected(lesson, noise)
        worse = after.mean(axis=0) - before.mean(axis=0) > _MOST_NOISE
        if worse.any():
            names = listed([display(one) for one in compress(self.species, worse)], MOST_NAMED)
            raise BirdidError(
                f"plain noise is taken for {names}, so nothing was saved."
                " Leave out the recordings in which the species cannot be heard."
            )
        alarms = after.any(axis=1).sum()
        return f"On made-up wind, rain, hiss and engines: false alarms in {alarms} of {len(after)} windows."


def table(marks: Sequence[Marks]) -> list[str]:
    """New species first, and then those with the most mistakes."""
    ordered = sorted(marks, key=lambda one: (not one.new, one.found - one.recordings - one.false_alarms))
    lines = [one.line() for one in ordered[:MOST_NAMED]]
    if len(marks) > MOST_NAMED:
        totals = np.sum([one[2:] for one in ordered[MOST_NAMED:]], axis=0).tolist()
        lines.append(Marks(f"{len(marks) - MOST_NAMED} more species", False, *totals).line())
    return lines
