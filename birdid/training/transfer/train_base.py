"""`train --base`: learning from a data set, on top of an existing model."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from birdid.datasets.dataset import read_dataset
from birdid.datasets.recording import Dataset, Recording, lacking_audio
from birdid.datasets.splits import folds
from birdid.errors import AudioError, BirdidError
from birdid.evidence.features import FeatureSpace, decoys
from birdid.evidence.label_set import table_of_labels
from birdid.evidence.rule import open_evidence
from birdid.files import check_output
from birdid.inference.runner import Segment
from birdid.models import catalog
from birdid.models.card import Card
from birdid.models.model import Model
from birdid.progress import Progress, no_progress
from birdid.store.learned import Effect, Heads, Layer
from birdid.store.scores import has_store
from birdid.taxonomy.names import NameIndex, could_be, display
from birdid.taxonomy.species import Species
from birdid.training.transfer.embedding_cache import EmbeddedWindows, EmbeddingCache
from birdid.training.transfer.fit import (
    ABSENT,
    CROSS_VALIDATED,
    FOLDS,
    PRESENT,
    UNHEARD_LOGIT,
    UNKNOWN,
    HeadFitter,
    LabelledWindows,
)
from birdid.training.transfer.learn import check_labelled, fit_survey
from birdid.training.transfer.learned_model import check_extendable, readout_of, write_learned_model
from birdid.wording import counted

_BACKGROUND_WINDOWS = 4096
_DECOYS = 256
_UNRELATED = 0.9 * ABSENT
"""Not quite sure, so that it is not counted among the labels."""
_MOST_NAMED = 20


class BaseTraining(NamedTuple):
    card: Card
    effects: tuple[Effect, ...]
    tested_on: str
    """What the effects were measured on."""
    notes: list[str]
    problems: list[str]
    """The files and species that were left out."""


class ClassMap:
    """The species of some recordings, under the base model's names."""

    def __init__(self, recordings: Sequence[Recording], card: Card) -> None:
        self._index = NameIndex(card.species)
        labels = dict.fromkeys(one.species for one in recordings if one.species)
        self.species = list(dict.fromkeys(self._named(label) for label in labels if label.kind != "noise"))
        self._columns = {one: column for column, one in enumerate(self.species)}
        self.sources = [-1 if (at := self._index.find(one)) is None else at for one in self.species]
        """The base model's class for each, or -1."""

    def _named(self, label: Species) -> Species:
        found = self._index.find(label)
        return label if found is None else self._index.species[found]

    def doubts(self) -> list[str]:
        new = (one for one, source in zip(self.species, self.sources, strict=True) if source < 0)
        near = (one for one in new if self._index.is_near(one))
        return [f"Learned as a new species, but check the name: {self._index.explain(one)}" for one in near]

    def truth(self, recordings: Sequence[Recording]) -> np.ndarray:
        """A timed label is sure. A whole recording's background species may be too faint to learn from.

        A verdict says nothing of the other species in its window.
        """
        truth = np.full((len(recordings), len(self.species)), ABSENT, np.float32)
        for row, one in zip(truth, recordings, strict=True):
            if one.judged:
                judged = set(map(self._named, one.judged))
                row[[species not in judged for species in self.species]] = UNKNOWN
            for group in one.unidentified:
                row[[could_be(group, species) for species in self.species]] = UNKNOWN
            behind = UNKNOWN if one.end_s is None else PRESENT
            for label, value in [*((other, behind) for other in one.background), (one.species, PRESENT)]:
                if label and (column := self._columns.get(self._named(label))) is not None:
                    row[column] = value
        return truth


def train_base(
    data: str | Path | Dataset,
    output: str | Path,
    base: str | Path | Model,
    *,
    annotations: str | Path | None = None,
    only_new: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
) -> BaseTraining:
    """Writes `base` with heads for the species of a data set, or of the labels in a results folder.

    A data set's own `valid` and `test` splits are never learned from.
    """
    output, model = Path(output), catalog.load(base)
    check_output(output, [model.path])
    check_extendable(model.card)
    if isinstance(data, Dataset):
        fitted = _fit_dataset(data, model, only_new, seed, progress)
    elif stored := _fit_results(Path(data), model, only_new):
        fitted = stored
    else:
        dataset = read_dataset(table_of_labels(Path(data)), Path(annotations) if annotations else None)
        fitted = _fit_dataset(dataset, model, only_new, seed, progress)
    card = write_learned_model(output, model, fitted.heads, only_new)
    return BaseTraining(card, fitted.heads.accounts, fitted.tested_on, fitted.notes, fitted.problems)


class _Fitted(NamedTuple):
    heads: Heads
    tested_on: str
    notes: list[str]
    problems: list[str]


def _fit_results(folder: Path, model: Model, keep_all: bool) -> _Fitted | None:
    """From the stored embeddings, if that is a results folder with this model's."""
    if not has_store(folder):
        return None
    with open_evidence(folder) as evidence:
        results = evidence.results
        is_same = model.has_identity(results.settings.model_checksum, results.card.name, results.card.version)
        labelled = (results.file_by_id[label.recording_id] for label in evidence.presence())
        if not is_same or not all(file.has_embeddings for file in labelled):
            return None
        check_labelled(evidence)
        heads, notes = fit_survey(evidence, model, keep_all)
    return _Fitted(heads, CROSS_VALIDATED, [], notes)


def _fit_dataset(dataset: Dataset, model: Model, keep_all: bool, seed: int, progress: Progress) -> _Fitted:
    usable = [
        one for one in dataset.recordings if not dataset.names_splits or one.split in ("train", "valid")
    ]

    def is_held_back(recording: Recording) -> bool:
        return dataset.names_splits and recording.split == "valid"

    named = ClassMap([one for one in usable if not is_held_back(one)], model.card)
    cache = EmbeddingCache(model, [max(source, 0) for source in named.sources])
    embedded, problems = _embed(cache, usable, progress)
    train = [one for one in usable if one in embedded and not is_held_back(one)]
    valid = [one for one in usable if one in embedded and is_held_back(one)]
    if not (named.truth(train) == PRESENT).any():
        raise BirdidError("\n".join(["there is no recording of a species to learn from", *problems[:5]]))

    noise = cache.noise(seed)
    windows = _labelled_windows(named, train, embedded, np.array(folds(train, FOLDS, seed)))
    space, windows = _with_unrelated_sounds(windows, noise, seed)
    fitter = HeadFitter(space, windows, model.card.min_confidence, noise.roots)
    # Whole logits are at hand, so no floor hides any.
    readout = readout_of(None, named.sources, len(space.centre), floor=0)
    heads = fitter.heads(named.species, readout, keep_all)
    if not any(effect.applied for effect in heads.accounts):
        reasons = (f"{display(one.species)}: {one.reason}" for one in heads.accounts[:_MOST_NAMED])
        raise BirdidError("\n".join(["no species was learned, so nothing was saved", *reasons]))
    lost = [one for one in heads.accounts if not one.applied and (one.new or not one.right)]
    problems += [f"{display(one.species)} was left out" for one in lost]
    notes = named.doubts()
    (problems if dataset.left_out else notes).extend(dataset.problems)
    if not valid:
        return _Fitted(heads, CROSS_VALIDATED, notes, problems)
    held = _labelled_windows(named, valid, embedded, np.zeros(len(valid), int))
    accounts = tuple(_tested(one, column, heads, held, space) for column, one in enumerate(heads.accounts))
    tested_on = f"the {counted(len(valid), 'recording')} of the valid split"
    return _Fitted(replace(heads, accounts=accounts), tested_on, notes, problems)


def _embed(
    cache: EmbeddingCache, recordings: Sequence[Recording], progress: Progress
) -> tuple[dict[Recording, EmbeddedWindows], list[str]]:
    """Those that can be read, and a message for each file that cannot."""
    segments = {one: Segment(one.path, one.start_s, one.end_s) for one in recordings if one.path}
    embedded, problems = {}, lacking_audio(recordings)
    for one, outcome in zip(segments, cache.segments(list(segments.values()), progress), strict=True):
        if isinstance(outcome, AudioError):
            problems.append(f"{outcome}; left out")
        else:
            embedded[one] = outcome
    return embedded, list(dict.fromkeys(problems))


def _labelled_windows(
    classes: ClassMap,
    recordings: Sequence[Recording],
    embedded: dict[Recording, EmbeddedWindows],
    fold: np.ndarray,
) -> LabelledWindows:
    roots, logits = map(np.concatenate, zip(*(embedded[one] for one in recordings), strict=True))
    logits[:, np.array(classes.sources) < 0] = UNHEARD_LOGIT
    example = np.repeat(np.arange(len(recordings)), [len(embedded[one].roots) for one in recordings])
    return LabelledWindows(roots, logits, example, classes.truth(recordings), classes.sources, fold)


def _with_unrelated_sounds(
    windows: LabelledWindows, noise: EmbeddedWindows, seed: int
) -> tuple[FeatureSpace, LabelledWindows]:
    """A data set may hold nothing but its species, so made-up sounds show what they are not."""
    unrelated = np.vstack([noise.roots, decoys(windows.roots, _DECOYS)])
    sample = np.random.default_rng(seed).permutation(len(windows.roots))[:_BACKGROUND_WINDOWS]
    species = len(windows.sources)
    return FeatureSpace(np.vstack([windows.roots[sample], noise.roots])), LabelledWindows(
        np.vstack([windows.roots, unrelated]),
        np.vstack([windows.logits, np.full((len(unrelated), species), UNHEARD_LOGIT, np.float32)]),
        np.append(windows.example, np.full(len(unrelated), len(windows.truth))),
        np.vstack([windows.truth, np.full(species, _UNRELATED, np.float32)]),
        windows.sources,
        np.append(windows.fold, -1),
    )


def _tested(effect: Effect, column: int, heads: Heads, held: LabelledWindows, space: FeatureSpace) -> Effect:
    """On recordings that were held back."""
    own = learned = held.logits[:, column]
    if effect.species in heads.species:
        head = Layer(*(part[..., heads.species.index(effect.species)] for part in heads.layer))
        learned = head.shifted(own, space.features(held.roots) @ head.weights, heads.threshold_logit)
    before, after = (held.test(column, logits, heads.threshold_logit) for logits in (own, learned))
    return replace(effect, before=None if effect.new else before, after=after)
