"""From several models and labelled recordings to one model file."""

import math
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import msgspec
import numpy as np

from birdid.datasets.dataset import read_dataset, resolve
from birdid.datasets.recording import Recording
from birdid.datasets.splits import folds as deal_folds
from birdid.datasets.splits import independent_groups
from birdid.errors import UsageError
from birdid.evaluation.items import LabelSpace
from birdid.evaluation.measures import FEWEST_GROUPS, GROUPS_WANTED, draws, intervals
from birdid.evaluation.truth import truth_of
from birdid.evidence.label_set import table_of_labels
from birdid.files import check_output
from birdid.models import catalog
from birdid.models.file import write_model
from birdid.models.model import Model
from birdid.progress import Progress, no_progress
from birdid.taxonomy.names import NameIndex
from birdid.training.ensemble.confidences import calibrated
from birdid.training.ensemble.members import Members
from birdid.training.ensemble.predictions import predict_once
from birdid.training.ensemble.weight_search import Predictions, cross_validated, search

MOST_TRIALS = 1000
FOLDS = 3
_TRIALS_PER_NETWORK = 100
_FEWEST_RECORDINGS = 10


class Score(msgspec.Struct, frozen=True):
    map_fg: float
    map_bg: float


class Part(msgspec.Struct, frozen=True):
    model: str
    alone: Score
    audio_weight: float | None
    """None if the model has no such network."""
    place_weight: float | None


class Blend(msgspec.Struct, frozen=True, kw_only=True):
    recordings: int
    trials: int
    """0 if the weights were given."""
    parts: list[Part]
    equal: Score
    fitted: Score
    """Of the written weights on all of the recordings. After a search, it flatters them."""
    held_out: Score
    """Cross-validated after a search, and otherwise the same as `fitted`."""
    gain: float
    """Of `held_out` over the best model alone, in the mean of MAP-fg and MAP-bg."""
    gain_interval: tuple[float, float] | None
    min_confidence: float
    left_out: int
    problems: list[str]


def _score(measures: np.ndarray) -> Score:
    return Score(*measures.mean(axis=1).tolist())


def _parts(members: Members, weights: np.ndarray, alone: Sequence[np.ndarray]) -> list[Part]:
    def total(model: int, audio: bool) -> float | None:
        own = [at for at, one in enumerate(members.candidates) if (one.model, one.is_audio) == (model, audio)]
        return float(weights[own].sum()) if own else None

    return [
        Part(model.path.name, _score(alone[at]), total(at, audio=True), total(at, audio=False))
        for at, model in enumerate(members.models)
    ]


def _interval(gains: np.ndarray, recordings: Sequence[Recording], seed: int) -> tuple[float, float] | None:
    groups = independent_groups(recordings, GROUPS_WANTED)
    if len(groups) < FEWEST_GROUPS:
        return None
    means = [weights @ gains / weights.sum(axis=1) for weights in draws(groups, 1000, seed)]
    return intervals({"gain": np.concatenate(means)})["gain"]


def search_and_check(
    predictions: Predictions,
    fold_of: np.ndarray,
    start: np.ndarray,
    trials: int,
    seed: int,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """The weights from all recordings, and the measures of the same search on folds that it did not see."""
    done, total = count(1), trials * (len(np.unique(fold_of)) + 1)

    def tick() -> None:
        progress(next(done), total)

    held_out = cross_validated(predictions, fold_of, start, trials, seed, tick)
    return search(predictions, np.arange(len(fold_of)), start, trials, seed, tick), held_out


def _check(models: Sequence[Model], weights: Sequence[float] | None) -> None:
    if len(models) < 2:
        raise UsageError("an ensemble needs at least two models")
    if weights is None:
        import hyperopt  # noqa: F401 (so that its absence is noticed before the scoring)
    elif len(weights) != len(models) or not all(0 < weight < math.inf for weight in weights):
        raise UsageError(f"give {len(models)} weights above 0, one for each model")


def ensemble(
    models: Sequence[str | Path | Model],
    data: str | Path,
    output: str | Path,
    *,
    annotations: Path | None = None,
    split: str = "valid",
    weights: Sequence[float] | None = None,
    trials: int | None = None,
    folds: int = FOLDS,
    seed: int = 0,
    scoring: Progress = no_progress,
    searching: Progress = no_progress,
) -> Blend:
    """Search the weights on `split`, unless `weights` gives one for each model, and write the model."""
    loaded, output = [catalog.load(model) for model in models], Path(output)
    _check(loaded, weights)
    check_output(output, [*(model.path for model in loaded), *resolve(Path(data), annotations)])
    members, truth = Members(loaded), truth_of(read_dataset(table_of_labels(Path(data)), annotations), split)
    if members.audio:
        truth.require_audio()
    space = LabelSpace(members.species, truth.species([NameIndex(members.species)], None), None)
    predictions, recordings, windows = predict_once(members, truth, space, scoring)
    equal = predictions.settled(members.weights_of(np.ones(len(loaded))))
    if weights is None:
        fold_of = np.array(deal_folds(recordings, folds, seed))
        if len(recordings) < _FEWEST_RECORDINGS or len(set(fold_of)) < 2:
            raise UsageError(
                f"{len(recordings)} recordings are too few to search weights on: give `equal=True`"
            )
        trials = trials or min(MOST_TRIALS, _TRIALS_PER_NETWORK * len(equal))
        chosen, held_out = search_and_check(predictions, fold_of, equal, trials, seed, searching)
    else:
        trials, chosen = 0, predictions.settled(members.weights_of(weights))
        held_out = predictions.measures(chosen)
    alone = [predictions.measures(members.weights_of(only)) for only in np.eye(len(loaded))]
    gains = (held_out - max(alone, key=np.mean)).mean(axis=0)
    card, parts = members.assemble(output.stem, chosen)
    if members.audio:
        card = calibrated(card, members, chosen, space, windows, seed)
    blend = Blend(
        recordings=len(recordings),
        trials=trials,
        parts=_parts(members, chosen, alone),
        equal=_score(predictions.measures(equal)),
        fitted=_score(predictions.measures(chosen)),
        held_out=_score(held_out),
        gain=float(gains.mean()),
        gain_interval=_interval(gains, recordings, seed),
        min_confidence=card.min_confidence,
        left_out=truth.left_out,
        problems=truth.problems,
    )
    # The problems name the user's files, which have no place in a model.
    account = msgspec.to_builtins(msgspec.structs.replace(blend, problems=[])) | {"seed": seed}
    write_model(output, msgspec.structs.replace(card, training={"ensemble": account}), parts)
    return blend
