"""A survey's labels as windows to fit heads to."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from birdid.evidence.survey_windows import SurveyWindows, covering
from birdid.store.embedding_file import EmbeddingBlock
from birdid.store.labels import Label
from birdid.store.learned import Readout
from birdid.store.reader import Results
from birdid.store.records import SurveyFile
from birdid.taxonomy.groups import is_unidentified
from birdid.taxonomy.names import call_type_of, with_call_type
from birdid.taxonomy.species import Species
from birdid.training.transfer.fit import ABSENT, FOLDS, PRESENT, UNKNOWN, LabelledWindows

FEWEST_OF_A_CALL_TYPE = 3

_NEXT_TO_RIGHT = 0.3 * PRESENT
"""A bird often goes on calling."""
_MOST_WINDOWS = 200
"""Of one label, such as a species list for a whole night."""
_BOUT_S = 60


def label_class(label: Label) -> Species:
    """Its species, or the class of its call type."""
    species, call_type = call_type_of(label.species)
    call_type = " ".join((label.call_type or call_type).lower().split())
    return with_call_type(species, call_type) if call_type else label.species


def classes_to_learn(labels: Sequence[Label]) -> list[Species]:
    """Each labelled species, and each of its call types that was heard often enough."""
    labels = [one for one in labels if one.species.kind == "wildlife" and not is_unidentified(one.species)]
    classes = {one.species.scientific_name: one.species for one in labels}
    for heard, count in Counter(label_class(one) for one in labels if one.verdict == "right").items():
        if count >= FEWEST_OF_A_CALL_TYPE:
            classes.setdefault(heard.scientific_name, heard)
    return sorted(classes.values(), key=lambda one: one.name.casefold())


def model_classes(results: Results, species: Sequence[Species]) -> list[int]:
    """The index of each among the model's own classes, or -1."""
    indices = [results.species_index.get(one.scientific_name, -1) for one in species]
    return [index if index < len(results.card.species) else -1 for index in indices]


def _truth_of(label: Label, species: Species) -> float:
    """What one label says of a class, which may be a call type."""
    (said, said_type), (wanted, wanted_type) = call_type_of(label_class(label)), call_type_of(species)
    is_right = label.verdict == "right"
    if said.scientific_name != wanted.scientific_name:
        return UNKNOWN
    if not is_right:
        return ABSENT if said_type in ("", wanted_type) else UNKNOWN
    if wanted_type in ("", said_type):
        return PRESENT
    return ABSENT if said_type else UNKNOWN


class SurveyLabels:
    """Remembers the windows of the labels that it has seen, so that one more verdict costs one more read."""

    def __init__(self, windows: SurveyWindows) -> None:
        self._windows, self._results = windows, windows.results
        self._spans: dict[tuple[str, float, float], tuple[int, ...]] = {}

    def numbers(self, label: Label) -> tuple[int, ...]:
        """Its windows. It has none if they are silent, or the recording has no embeddings."""
        span = label.recording_id, label.start_s, label.end_s
        if span not in self._spans:
            file, self._spans[span] = self._results.file_by_id[label.recording_id], ()
            if file.has_embeddings and len(near := self._windows.near(file, *span[1:])):
                near = near[:: math.ceil(len(near) / _MOST_WINDOWS)]
                self._spans[span] = tuple(near[covering(self._windows.read(near), *span[1:])].tolist())
        return self._spans[span]

    def labelled_windows(
        self, labels: Sequence[Label], species: Sequence[Species], readout: Readout
    ) -> LabelledWindows:
        """Every label must have windows."""
        truths = self._truths(labels, species)
        numbers = np.concatenate(list(truths))
        distinct, of_row = np.unique(numbers, return_inverse=True)
        block = self._windows.read(distinct)
        sources = model_classes(self._results, species)
        own = own_confidences(self._results, self._windows.files, block, sources)
        roots, logits = block.vectors.roots(), readout.logits(*block.vectors, own)
        example = np.repeat(np.arange(len(truths)), list(map(len, truths)))
        firsts = of_row[example.searchsorted(np.arange(len(truths)))]
        truth = np.array(list(truths.values())) * (block.vectors.scale[firsts, None] > 0)
        fold = _folds(block.file[firsts], block.start_s[firsts])
        return LabelledWindows(roots[of_row], logits[of_row], example, truth, sources, fold)

    def _truths(
        self, labels: Sequence[Label], species: Sequence[Species]
    ) -> dict[tuple[int, ...], np.ndarray]:
        """For each run of windows. What is sure outranks a guess, and right outranks wrong."""
        truths: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros(len(species), np.float32))
        by_kind: dict[tuple, np.ndarray] = {}

        def state(numbers: tuple[int, ...], said: np.ndarray) -> None:
            known = truths[numbers]
            np.copyto(known, said, where=(abs(said) > abs(known)) | (said == PRESENT))

        for label in labels:
            kind = label.species, label.call_type, label.verdict
            if kind not in by_kind:
                by_kind[kind] = np.array([_truth_of(label, one) for one in species], np.float32)
            numbers, said = self.numbers(label), by_kind[kind]
            state(numbers, said)
            if PRESENT in said:
                beside = np.array([numbers[0] - 1, numbers[-1] + 1])
                for number in beside[self._windows.file_of(beside) == self._windows.file_of(beside[:1] + 1)]:
                    state((int(number),), np.float32(_NEXT_TO_RIGHT) * (said == PRESENT))
        return truths


def own_confidences(
    results: Results, files: Sequence[SurveyFile], block: EmbeddingBlock, classes: Sequence[int]
) -> np.ndarray:
    """(window, class): as the model gave them, and 0 where the store kept none."""
    own = np.zeros((len(block.file), len(classes)), np.float32)
    column_of = np.full(len(results.species), -1)
    for column, index in enumerate(classes):
        if index >= 0:
            column_of[index] = column
    for place in np.unique(block.file).tolist():
        rows = np.arange(*block.file.searchsorted([place, place + 1]))
        scores = results.scores(files[place], own=True)
        scores = scores[(column_of[scores["species"]] >= 0) & np.isin(scores["start_s"], block.start_s[rows])]
        at = rows[block.start_s[rows].searchsorted(scores["start_s"])]
        own[at, column_of[scores["species"]]] = scores["confidence"]
    return own


def _folds(file: np.ndarray, start_s: np.ndarray) -> np.ndarray:
    """By recording or, if those are few, by minute: one bout's windows are too alike to test each other."""
    groups = file if len(np.unique(file)) >= FOLDS else file << 32 | (start_s // _BOUT_S).astype(np.int64)
    return np.unique(groups, return_inverse=True)[1] % FOLDS
