"""The list of recordings, what is on one of them, and what is shown beside a clip."""

import math

import msgspec
import numpy as np

from birdid.evidence import queues
from birdid.evidence.rows import REJECTED, ranks
from birdid.store import queries
from birdid.store.records import Filter, SurveyFile
from birdid.web import payloads
from birdid.web.payloads import Json
from birdid.web.workspace import FilterQuery, Workspace

_PAGE = 100
_CANDIDATES = 4
_EXAMPLES = 3


class RecordingsQuery(FilterQuery, kw_only=True):
    text: str = ""
    page: int = 0


class RecordingQuery(FilterQuery, kw_only=True):
    recording: str
    min_confidence: float | None = None


class BesideQuery(msgspec.Struct):
    recording: str
    start_s: float
    end_s: float
    species: str = ""


def _playable(workspace: Workspace) -> list[SurveyFile]:
    return [file for file in workspace.results.files if file.status != "failed" and file.duration_s]


def recordings(workspace: Workspace, query: RecordingsQuery) -> Json:
    """With a species, only those that it was detected in."""
    evidence, only, text = workspace.evidence, workspace.filter(query), query.text.strip().casefold()
    files = [file for file in _playable(workspace) if text in file.name.casefold()]
    if only.species:
        rows = evidence.scan(only)
        holding = set(rows["file"][rows["status"] != REJECTED].tolist())
        files = [file for file in files if evidence.file_number(file) in holding]
    else:
        files = [file for file in files if queries.selects(file, only)]
        files = _in_period(files, only) if only.times else files
    pages = math.ceil(len(files) / _PAGE)
    page = max(min(query.page, pages - 1), 0)
    shown = files[page * _PAGE :][:_PAGE]
    detections: dict[int, int] = {}
    for held, rows in evidence.batches(only, shown):
        detections |= dict(zip((file.id for file in held), np.bincount(rows["file"]).tolist(), strict=False))
    listed = [
        {
            "recording": payloads.recording(file),
            "detections": detections.get(file.id, 0),
            "labels": len(evidence.labels(file.recording_id)),
        }
        for file in shown
    ]
    species = payloads.filtered_species(workspace, query)
    return {"rows": listed, "total": len(files), "page": page, "pages": pages, "species": species}


def _in_period(files: list[SurveyFile], only: Filter) -> list[SurveyFile]:
    """Those in which some minute begins within the filter's dates and times of day."""
    counts = np.array([math.ceil(file.duration_s / 60) for file in files], int)
    places = np.repeat(np.arange(len(files)), counts)
    is_in = queries.in_period(files, places, 60 * ranks(places), only)
    return [files[place] for place in np.unique(places[is_in])]


def recording(workspace: Workspace, query: RecordingQuery) -> Json:
    """An item is a detection, a label, or both. Its `species` is a key of `names`."""
    evidence, file = workspace.evidence, workspace.results.recording(query.recording)
    only = workspace.filter(query)._replace(min_confidence=query.min_confidence)
    items: dict[tuple[float, float, str], Json] = {}
    names = {}
    for one in evidence.detections(only, [file], reviewed=False):
        names[one.species.scientific_name] = one.species
        items[one.start_s, one.end_s, one.species.scientific_name] = {
            "confidence": one.confidence,
            "unexpected": one.unexpected,
        }
    # Of several reviewers' labels on one span, this reviewer's own is shown, or else the latest.
    for label in sorted(
        evidence.labels(file.recording_id), key=lambda one: one.reviewer == evidence.reviewer
    ):
        if only.species is None or not {label.species, label.heard}.isdisjoint(only.species):
            names[label.species.scientific_name] = label.species
            item = items.setdefault((label.start_s, label.end_s, label.species.scientific_name), {})
            item["label"] = payloads.statement(label) | {"is_own": label.reviewer == evidence.reviewer}

    files = _playable(workspace)
    at = next((place for place, one in enumerate(files) if one.id == file.id), 0)
    return {
        "recording": payloads.recording(file),
        "items": [
            {"start_s": start_s, "end_s": end_s, "species": name, **item}
            for (start_s, end_s, name), item in sorted(items.items(), key=lambda pair: pair[0][0])
        ],
        "names": {name: payloads.species(one) for name, one in names.items()},
        "species": payloads.filtered_species(workspace, query),
        "floor": workspace.results.settings.floor,
        "previous": files[at - 1].recording_id if at else None,
        "next": files[at + 1].recording_id if at + 1 < len(files) else None,
    }


def beside(workspace: Workspace, query: BesideQuery) -> Json:
    """The model's other candidates for a clip, and confirmed clips of its species."""
    results, file = workspace.results, workspace.results.recording(query.recording)
    scores = results.scores(file)
    overlap = np.minimum(scores["end_s"], query.end_s) - np.maximum(scores["start_s"], query.start_s)
    shorter = np.minimum(scores["end_s"] - scores["start_s"], query.end_s - query.start_s)
    best = {}
    for index, confidence in np.sort(scores[overlap >= shorter / 2], order="confidence")[
        ["species", "confidence"]
    ].tolist():
        if results.species[index].scientific_name != query.species:
            best[results.species[index]] = confidence
    candidates = sorted(best, key=best.__getitem__, reverse=True)[:_CANDIDATES]

    confirmed = (
        queues.confirmed(workspace.evidence, workspace.species(query.species), _EXAMPLES + 1)
        if query.species
        else []
    )
    others = [one for one in confirmed if (one.file.id, one.start_s) != (file.id, query.start_s)]
    return {
        "candidates": [{"species": payloads.species(one), "confidence": best[one]} for one in candidates],
        "confirmed": [payloads.clip(one) for one in others[:_EXAMPLES]],
    }
