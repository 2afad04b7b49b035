"""`learn`: from a survey's labels to new scores for its season, and a model for the next."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from birdid.errors import BirdidError, UsageError
from birdid.evidence.rule import Evidence
from birdid.evidence.survey_windows import SurveyWindows
from birdid.files import check_output
from birdid.models.model import Model
from birdid.progress import Progress, no_progress
from birdid.store.learned import Effect, Heads
from birdid.store.rescoring import set_heads
from birdid.training.transfer.embedding_cache import EmbeddingCache
from birdid.training.transfer.fit import HeadFitter
from birdid.training.transfer.learned_model import (
    check_extendable,
    last_layer,
    readout_of,
    write_learned_model,
)
from birdid.training.transfer.survey_labels import SurveyLabels, classes_to_learn, model_classes
from birdid.wording import counted, quoted


class Learned(NamedTuple):
    effects: tuple[Effect, ...]
    notes: list[str]
    """What could not be used."""


def learn(evidence: Evidence, output: str | Path | None = None, progress: Progress = no_progress) -> Learned:
    """Fits all standing labels anew, and rescores the survey. `output` is a model file to write as well."""
    results = evidence.results
    check_labelled(evidence)
    model = results.model()
    if output:
        if Path(output).suffix.lower() != ".onnx":
            raise UsageError(f"{output}: name the model file to write, such as local.onnx")
        check_output(Path(output), [model.path])
        check_extendable(model.card)
    heads, notes = fit_survey(evidence, model)
    if output:
        write_learned_model(Path(output), model, heads)
    _rescore(evidence, heads if heads.species else None, progress)
    if lacking := sum(not file.has_embeddings for file in results.files if file.status != "failed"):
        notes.append(f"Not rescored, for want of embeddings: {counted(lacking, 'recording')}.")
    return Learned(heads.accounts, notes)


def forget(evidence: Evidence, progress: Progress = no_progress) -> bool:
    """Goes back to the model's own scores. The labels stay. Returns whether anything had been learned."""
    if evidence.results.heads is None:
        return False
    _rescore(evidence, None, progress)
    return True


def check_labelled(evidence: Evidence) -> None:
    if not classes_to_learn(evidence.presence()):
        folder = evidence.results.folder
        raise BirdidError(
            f"{folder} has no labels to learn from. Give some verdicts with: birdid review {quoted(folder)}"
        )


def fit_survey(evidence: Evidence, model: Model, keep_all: bool = False) -> tuple[Heads, list[str]]:
    """The heads, and notes on what could not be used."""
    results, windows = evidence.results, SurveyWindows(evidence.results)
    survey_labels, standing = SurveyLabels(windows), evidence.presence()
    labels = [label for label in standing if survey_labels.numbers(label)]
    unused = counted(len(standing) - len(labels), "label")
    notes = [f"Left out {unused} on silence, or on recordings without embeddings."] * (labels != standing)
    species = classes_to_learn(labels)
    if not species:
        raise BirdidError(f"{results.folder}: its labels lie on silence, or on recordings without embeddings")
    sources = model_classes(results, species)
    readout = readout_of(last_layer(model), sources, len(windows.space.centre), results.settings.floor)
    labelled = survey_labels.labelled_windows(labels, species, readout)
    fitter = HeadFitter(
        windows.space, labelled, model.card.min_confidence, EmbeddingCache(model).noise().roots
    )
    heads = fitter.heads(species, readout, keep_all)
    return replace(heads, label_ids=tuple(sorted({label.id for label in labels}))), notes


def _rescore(evidence: Evidence, heads: Heads | None, progress: Progress) -> None:
    set_heads(evidence.results, heads, progress)
    evidence.refresh()
    evidence.update_thresholds()
