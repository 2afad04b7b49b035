"""Teaching a model new species and local dialects from a few recordings. It needs no torch."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from birdid.datasets.recording import Dataset, Recording
from birdid.datasets.splits import with_splits
from birdid.errors import BirdidError, UsageError
from birdid.models.card import Calibration, Card
from birdid.models.file import write_model
from birdid.models.model import Model
from birdid.progress import Progress, no_progress
from birdid.taxonomy.names import NameIndex, display, is_unidentified
from birdid.taxonomy.species import Species
from birdid.training.transfer.check import MOST_NAMED, Check, table
from birdid.training.transfer.fit import ABSENT, PRESENT, UNSURE, Lesson, fit
from birdid.training.transfer.hearing import NOISE_WINDOWS, Ear, Heard
from birdid.training.transfer.model import taught_model
from birdid.wording import listed

_NOISE_TO_LEARN = NOISE_WINDOWS * 2 // 3


class Syllabus:
    """The classes to teach: the species of the recordings to learn from, under the base model's names."""

    def __init__(self, recordings: Sequence[Recording], card: Card) -> None:
        self._index = NameIndex(card.species)
        labels = dict.fromkeys(one.species for one in recordings if one.species)
        taught = (self._named(label) for label in labels if label.kind != "noise")
        self.species = list(dict.fromkeys(taught))
        self._columns = {one: column for column, one in enumerate(self.species)}
        self.sources = [-1 if (at := self._index.find(one)) is None else at for one in self.species]
        """The base model's class for each, or -1."""

    def _named(self, label: Species) -> Species:
        found = self._index.find(label)
        return label if found is None else self._index.species[found]

    def new(self) -> list[Species]:
        return [one for one, source in zip(self.species, self.sources, strict=True) if source < 0]

    def doubts(self) -> list[str]:
        near = (one for one in self.new() if self._index.is_near(one))
        return [f"Taught as a new species, but check the name: {self._index.explain(one)}" for one in near]

    def truth(self, recordings: Sequence[Recording]) -> np.ndarray:
        """A timed label is sure. A whole recording's background species may be too faint to learn from."""
        truth = np.full((len(recordings), len(self.species)), ABSENT, np.int8)
        for row, one in zip(truth, recordings, strict=True):
            behind = UNSURE if one.end_s is None else PRESENT
            for label, value in [*((other, behind) for other in one.background), (one.species, PRESENT)]:
                if label and (column := self._columns.get(self._named(label))) is not None:
                    row[column] = value
        return truth


def _check_teachable(card: Card, keep_species: bool) -> None:
    member = card.audio[0] if len(card.audio) == 1 else None
    if not member or not member.embedding or member.geometry or member.window_s != card.window_s:
        raise UsageError(f"{card.name} is not one network with embeddings. Try: --base birdnet-2.4")
    if member.classes is not None:
        raise UsageError(f"{card.name} is an ensemble. Teach its network, and then make the ensemble again")
    if card.calibration != Calibration() and keep_species:
        raise UsageError(f"the classes of {card.name} compete, so none can be added. Add --only-new")


def _divided(recordings: Sequence[Recording]) -> tuple[list[Recording], list[Recording]]:
    return [r for r in recordings if r.split == "train"], [r for r in recordings if r.split == "valid"]


def _for_a_trial(recordings: Sequence[Recording], seed: int) -> tuple[list[Recording], list[Recording]]:
    """Those to learn from and those to hold back. They stay as they are, being the keys of what was heard."""
    parts: dict[str, list[Recording]] = {"train": [], "valid": []}
    for one, divided in zip(recordings, with_splits(recordings, seed), strict=True):
        parts[divided.split].append(one)
    return parts["train"], parts["valid"]


def teach(
    dataset: Dataset,
    base_model: Model,
    output: Path,
    *,
    keep_species: bool = True,
    seed: int = 0,
    progress: Progress = no_progress,
) -> list[str]:
    """Write the taught model, and return a report for the user.

    A data set's own `valid` and `test` splits are never learned from. If it has none, a fifth is held back
    for a trial, and the model that is saved learns from everything.
    """
    card = base_model.card
    _check_teachable(card, keep_species)
    usable = [one for one in dataset.recordings if not (one.species and is_unidentified(one.species))]
    learn, held = _divided(usable) if dataset.names_splits else (usable, [])
    syllabus = Syllabus(learn, card)
    ear = Ear(base_model, np.maximum(syllabus.sources, 0).tolist())
    heard, report = ear.recordings([*learn, *held], progress)
    learn, held = ([one for one in part if one in heard] for part in (learn, held))
    present = (syllabus.truth(learn) == PRESENT).any(axis=0)
    if not present.any():
        raise BirdidError("\n".join(["there is no recording of a species to learn from", *report[:5]]))
    if not present.all():  # Start again without the species whose files all failed.
        rest = replace(dataset, recordings=[*learn, *held])
        return report + teach(rest, base_model, output, keep_species=keep_species, seed=seed)

    noise, check = ear.noise(seed), Check(syllabus.species, card.min_confidence)
    # Only a class with a logit of its own can be corrected; others are learned anew.
    known = (np.array(syllabus.sources) >= 0) & (card.calibration == Calibration())

    def examples(recordings: Sequence[Recording]) -> tuple[list[Heard], np.ndarray]:
        return [heard[one] for one in recordings], syllabus.truth(recordings)

    def lesson_from(recordings: Sequence[Recording]) -> Lesson:
        return fit(*examples(recordings), known, Heard(*(rows[:_NOISE_TO_LEARN] for rows in noise)), seed)

    lesson, new = lesson_from(learn), [display(one) for one in syllabus.new()]
    report.append(f"Taught {len(syllabus.species)} species from {len(learn):,} recordings.")
    if new:
        report += [f"New to {card.name}: {listed(new, MOST_NAMED)}.", *syllabus.doubts()]
    report += check.on_own_recordings(lesson, *examples(learn))
    if held:
        marks, heading = check.marks(lesson, *examples(held)), f"On the {len(held):,} of the valid split"
    else:
        marks, heading = [], "Too few recordings to hold any back, so this model is untested."
        trial, held = _for_a_trial(learn, seed)
        if held:
            marks = check.marks(lesson_from(trial), *examples(held))
            heading = f"In a trial with {len(held):,} of them held back"
    report += [f"{heading}, at confidence {check.threshold}:" if marks else heading, *table(marks)]
    report.append(check.on_noise(lesson, Heard(*(rows[_NOISE_TO_LEARN:] for rows in noise))))

    taught, parts = taught_model(base_model, lesson, syllabus.species, syllabus.sources, keep_species)
    training = {"base": card.name, "base_sha256": base_model.checksum, "recordings": len(learn), "seed": seed}
    training["held_back"] = [one._asdict() for one in marks]
    description = f"{card.name}, taught {len(syllabus.species)} species"
    write_model(output, replace(taught, name=output.stem, description=description, training=training), parts)
    return report
