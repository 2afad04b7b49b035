"""Scoring models and detections against labelled recordings."""

import datetime
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from birdid.datasets.recording import Recording
from birdid.datasets.species_list import MAX_SUGGESTIONS, read_species
from birdid.errors import AudioError, BirdidError, UsageError
from birdid.evaluation.evaluator import Evaluator, Item
from birdid.evaluation.items import ItemMetrics, LabelSpace, concatenate_metrics
from birdid.evaluation.result import Evaluation, summarise
from birdid.evaluation.sources import ModelSource, PredictionSource, read_detections
from birdid.evaluation.submission import media_ids, write_submission
from birdid.evaluation.truth import Truth, read_candidates, read_truth
from birdid.models import catalog
from birdid.models.model import Model
from birdid.progress import Progress, no_progress
from birdid.tables.time_and_place import typed_metadata
from birdid.taxonomy.names import NameIndex, identify
from birdid.taxonomy.species import Species

SEGMENT_S = 5.0

Named = str | Path | Model


def _listed(given: Any) -> list:
    return [] if given is None else [given] if isinstance(given, Named) else list(given)


def _model_source(
    named: Named | None, threshold: float | None, metadata: bool, segment_s: float | None
) -> ModelSource:
    model = catalog.load(named)
    card, name = model.card, model.path.stem
    if not card.audio:
        if segment_s or not metadata:
            raise UsageError(
                f"{name} knows only dates and places: it needs metadata, and labels without times"
            )
        return ModelSource(name, model, None, metadata)
    return ModelSource(name, model, card.min_confidence if threshold is None else threshold, metadata)


def _sources(
    model_sources: Sequence[ModelSource], tables: Sequence[Path], truth: Truth, threshold: float | None
) -> list[PredictionSource]:
    """The models, and then the tables. Those that share a name go by their paths."""
    sources: list[PredictionSource] = [
        *model_sources,
        *(read_detections(one, truth, threshold) for one in tables),
    ]
    names = Counter(one.name for one in sources)
    for source, path in zip(sources, [*(one.model.path for one in model_sources), *tables], strict=True):
        if names[source.name] > 1:
            source.name = str(path)
    return sources


def _segments(recording: Recording, count: int, segment_s: float) -> list[Recording]:
    return [
        msgspec.structs.replace(recording, start_s=at * segment_s, end_s=(at + 1) * segment_s)
        for at in range(count)
    ]


def _evaluate_items(
    evaluator: Evaluator, truth: Truth, candidates: dict[int, list[Species]], progress: Progress
) -> tuple[list[Recording], list[ItemMetrics]]:
    """The recordings or segments that were scored, and each source's metrics for them."""
    items = [
        Item(at, one, (truth.events or {}).get(at, ()), candidates.get(at))
        for at, one in enumerate(truth.recordings)
    ]
    rows, metrics = [], []
    for recording, result in zip(truth.recordings, evaluator.results(items, progress), strict=True):
        if isinstance(result, AudioError):
            truth.leave_out(result)
            continue
        truth.problems += result.problems
        metrics.append(result.metrics)
        if evaluator.segment_s:
            rows += _segments(recording, len(result.metrics[0].rank), evaluator.segment_s)
        else:
            rows.append(recording)
    if not rows:
        raise BirdidError("\n".join(["none of the recordings could be read", *truth.problems[:5]]))
    return rows, [concatenate_metrics(parts) for parts in zip(*metrics, strict=True)]


def _only(species: str | Path | Iterable[str] | None) -> NameIndex | None:
    if species is None:
        return None
    listed = read_species(Path(species)) if isinstance(species, str | Path) else list(map(identify, species))
    if not listed:
        raise UsageError("the list of species is empty")
    return NameIndex(listed)


def _name_problems(lists: Iterable[list[Species]], indices: Sequence[NameIndex], source: object) -> list[str]:
    """For the listed names that neither the labels nor a source has."""
    distinct = {id(one): one for one in lists}.values()  # Thousands of recordings may share one long list.
    names = dict.fromkeys(name for one in distinct for name in one)
    lost = [name for name in names if not any(index.find_all(name) for index in indices)]
    return [
        f"{source}: {indices[0].explain(name, suggest=at < MAX_SUGGESTIONS)}" for at, name in enumerate(lost)
    ]


def _doubtful_labels(space: LabelSpace) -> list[str]:
    """For the true species that are missing because their name was split, or looks mistyped or outdated."""
    lacking = space.species[space.known :]
    return [space.index.explain(one) for one in lacking[:MAX_SUGGESTIONS] if space.index.is_near(one)]


def evaluate(
    data: str | Path,
    model: Named | Sequence[Named] | None = None,
    *,
    annotations: str | Path | None = None,
    detections: str | Path | Sequence[str | Path] | None = None,
    split: str | None = None,
    metadata: bool = True,
    lat: float | str | None = None,
    lon: float | str | None = None,
    date: datetime.date | str | None = None,
    species: str | Path | Iterable[str] | None = None,
    candidates: str | Path | None = None,
    min_confidence: float | None = None,
    segment_s: float | None = None,
    all_labelled: bool = False,
    thorough: bool = False,
    top: Sequence[int] = (),
    bootstrap: int = 1000,
    seed: int = 0,
    submission: str | Path | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """Score one or several models, or other tools' `detections`, on a data set. See docs/evaluation.md."""
    place, tables = typed_metadata(lat, lon, date), [Path(path) for path in _listed(detections)]
    models = _listed(model) or ([] if tables else [None])
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise UsageError(f"`min_confidence=` must be from 0 to 1, not {min_confidence}")
    if segment_s is not None and not 0.1 <= segment_s <= 600:
        raise UsageError(f"a segment must last from 0.1 to 600 seconds, not {segment_s}")
    if submission and (len(models) != 1 or tables or (segment_s or 0) % 1):
        raise UsageError("`submission=` takes one model, no `detections=`, and segments of whole seconds")
    truth = read_truth(Path(data), Path(annotations) if annotations else None, split, all_labelled)
    if truth.events is None and segment_s:
        raise UsageError("segments need labels for whole soundscapes (`annotations=`), not verdicts")
    segment_s = None if truth.events is None else segment_s or SEGMENT_S
    model_sources = [_model_source(named, min_confidence, metadata, segment_s) for named in models]
    if any(one.model.card.audio for one in model_sources):
        truth.require_audio()
    truth.use_typed(place)
    if submission:
        named = zip(truth.recordings, media_ids(truth.recordings), strict=True)
        truth.recordings = [msgspec.structs.replace(one, id=name) for one, name in named]

    sources = _sources(model_sources, tables, truth, min_confidence)
    only = _only(species)
    allowed = read_candidates(Path(candidates), truth.recordings) if candidates else {}
    indices = [NameIndex(one.species) for one in sources]
    counted = truth.species(indices, only)
    spaces = [LabelSpace(one.species, counted, only) for one in sources]
    if not all(space.species for space in spaces):
        raise BirdidError("neither the labels nor the detections name a species")
    indices.append(NameIndex(counted))
    truth.problems += _name_problems([only.species] if only else [], indices, "`species=`")
    truth.problems += _name_problems(allowed.values(), indices, candidates)
    if model_sources:
        truth.problems += _doubtful_labels(spaces[0])

    evaluator = Evaluator(sources, spaces, segment_s, bool(submission), thorough)
    rows, metrics = _evaluate_items(evaluator, truth, allowed, progress)
    if submission:
        write_submission(Path(submission), rows, spaces[0], metrics[0], truth.class_ids, bool(segment_s))
    return Evaluation(
        results=summarise(evaluator, rows, metrics, sorted({1, 5, *top}), bootstrap, seed),
        recordings=len({one.path for one in rows}) if segment_s else len(rows),
        segments=len(rows) if segment_s else None,
        split=truth.split,
        left_out=truth.left_out,
        problems=truth.problems,
    )
