"""The survey as a whole: species by site, the search for a species, thresholds and the team."""

from collections import Counter, defaultdict
from typing import Annotated

import msgspec

from birdid.evidence import queues
from birdid.evidence.agreement import agreement
from birdid.evidence.label_tracker import tidy_name
from birdid.evidence.precision import DEFAULT_PRECISION
from birdid.store.records import Filter
from birdid.taxonomy.species import Species
from birdid.taxonomy.species_search import SpeciesSearch
from birdid.web import payloads
from birdid.web.payloads import Json
from birdid.web.workspace import NOT_WILDLIFE, FilterQuery, Workspace
from birdid.wording import quoted

_CHOICES = 10
_CONFIRMED_SHOWN = 12


class NameQuery(msgspec.Struct):
    text: str = ""
    any: bool = False
    """Also species that this survey lacks."""


class NewReviewer(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(max_length=200)]


def survey(workspace: Workspace) -> Json:
    results = workspace.results
    files = [file for file in results.files if file.status != "failed"]
    dates = {file.context.date for file in files if file.context.date}
    return {
        "name": results.folder.resolve().name if results.folder else "",
        "reviewer": workspace.evidence.reviewer,
        "model": results.card.name,
        "sites": workspace.evidence.sites(),
        "recordings": len(files),
        "without_embeddings": sum(not file.has_embeddings for file in files),
        "first_date": min(dates).isoformat() if dates else "",
        "last_date": max(dates).isoformat() if dates else "",
        "last_entry": workspace.last_entry(),
        "caveats": workspace.evidence.caveats(),
        "export_command": f"birdid export {quoted(results.folder)} --format species -o species.csv",
    }


def set_reviewer(workspace: Workspace, new: NewReviewer) -> Json:
    workspace.evidence.reviewer = tidy_name(new.name)
    return {"reviewer": workspace.evidence.reviewer}


def overview(workspace: Workspace, query: FilterQuery) -> Json:
    """A row for each species, by name. Those that are unexpected wherever they were detected come last."""
    by_species, left = defaultdict(list), Counter[str]()
    for cell in workspace.cells(query):
        by_species[cell.species].append(payloads.cell(cell))
        left[cell.site] += queues.is_open(cell)
    is_unexpected = {one: all(cell["unexpected"] for cell in cells) for one, cells in by_species.items()}
    sites = [site for site in workspace.evidence.sites() if query.site in (None, site)]
    return {
        "species": payloads.filtered_species(workspace, query),
        "sites": [{"site": site, "left": left[site]} for site in sites],
        "rows": [
            {"species": payloads.species(one), "cells": by_species[one], "unexpected": is_unexpected[one]}
            for one in sorted(by_species, key=lambda one: (is_unexpected[one], one.name.casefold()))
        ],
        "left": left.total(),
        "counts": Counter(cell.status for cell in workspace.evidence.cells(workspace.filter(query))),
    }


def standing(workspace: Workspace, query: FilterQuery) -> Json:
    """Of one species."""
    evidence, species = workspace.evidence, workspace.species(query.species or "")
    cells = [
        payloads.cell(cell)
        | {
            "best_confidence": cell.best_confidence,
            "first": cell.first and cell.first.isoformat(),
            "last": cell.last and cell.last.isoformat(),
        }
        for cell in workspace.cells(query)
    ]
    rejections = [
        one for one in evidence.rejections() if one.species.scientific_name == species.scientific_name
    ]
    return {
        "species": payloads.species(species),
        "cells": cells,
        "rejections": [payloads.statement(one) for one in rejections],
        "confirmed": [payloads.clip(one) for one in queues.confirmed(evidence, species, _CONFIRMED_SHOWN)],
    }


def _detections_by_species(workspace: Workspace, min_confidence: float | None = None) -> Counter[Species]:
    counts = Counter[Species]()
    for cell in workspace.evidence.cells(Filter(min_confidence=min_confidence)):
        counts[cell.species] += cell.detections + cell.unexpected
    return counts


def find_species(workspace: Workspace, query: NameQuery) -> list[Json]:
    """This survey's own come first. With no text, the commonest of them."""
    named = workspace.evidence.species[len(workspace.results.species) :]
    detected = (one for one, _ in _detections_by_species(workspace).most_common())
    own = tuple(dict.fromkeys([*detected, *(one for one in named if one.kind == "wildlife")]))
    if not query.text.strip():
        found, certain = [*(NOT_WILDLIFE if query.any else ()), *own], None
    else:
        searches = [workspace.kept(("names", frozenset(own)), lambda: SpeciesSearch(own, all_birds=False))]
        searches += [workspace.any_species()] if query.any else []
        certain = next(filter(None, (search.exact(query.text) for search in searches)), None)
        found = [certain] if certain else []
        found += [one for search in searches for one in search.choices(query.text, limit=_CHOICES)]
    unique = list({one.scientific_name: one for one in found}.values())[:_CHOICES]
    return [payloads.species(one) | {"in_survey": one in own, "is_certain": one == certain} for one in unique]


def samples(workspace: Workspace) -> Json:
    """The model's species, the commonest first, with the calibration of each that has verdicts."""
    fitted = {one.species: one for one in workspace.evidence.calibrations(workspace.precision)}
    rows = [
        {
            "species": payloads.species(species),
            "detections": detections,
            "calibration": payloads.calibration(fitted[species]) if species in fitted else None,
        }
        for species, detections in _detections_by_species(workspace, workspace.min_confidence).most_common()
        if species.scientific_name in workspace.results.species_index
    ]
    asked = (one.precision for one in fitted.values())
    return {"rows": rows, "precision": workspace.precision or next(asked, DEFAULT_PRECISION)}


def save_thresholds(workspace: Workspace) -> Json:
    evidence = workspace.evidence
    evidence.save_thresholds(workspace.precision)
    return {"fitted": sum(one.origin == "fitted" for one in evidence.calibrations())}


def team(workspace: Workspace) -> Json:
    evidence = workspace.evidence
    labels = Counter(label.reviewer for label in evidence.labels())
    return {
        "reviewers": [{"name": name, "labels": count} for name, count in labels.most_common()],
        "agreement": [pair._asdict() for pair in agreement(evidence)],
        "disagreements": len(queues.disagreements(evidence)),
    }
