"""The library's records as the page receives them."""

import datetime
from typing import Any

from birdid.evidence import queues
from birdid.evidence.calibrator import SpeciesCalibration
from birdid.evidence.cells import Cell
from birdid.evidence.precision import curve_band
from birdid.evidence.rows import Detection
from birdid.store.labels import Label, Rejection
from birdid.store.records import SurveyFile
from birdid.taxonomy.species import Species
from birdid.web.workspace import FilterQuery, Workspace

Json = dict[str, Any]


def species(one: Species) -> Json:
    return {"scientific_name": one.scientific_name, "name": one.name}


def filtered_species(workspace: Workspace, query: FilterQuery) -> Json | None:
    return species(workspace.species(query.species)) if query.species else None


def recording(file: SurveyFile) -> Json:
    return {
        "id": file.recording_id,
        "name": file.name,
        "site": file.site_or_folder,
        "start": file.context.iso_at(0),
        "duration_s": file.duration_s,
        "sample_rate": file.sample_rate,
    }


def span(file: SurveyFile, start_s: float, end_s: float) -> Json:
    return {
        "recording": recording(file),
        "start_s": start_s,
        "end_s": end_s,
        "time": file.context.iso_at(start_s),
    }


def clip(detection: Detection) -> Json:
    """Its `key` is what the page sends back to pass it over."""
    recording_id, start_ms, name = detection.key
    return span(detection.file, detection.start_s, detection.end_s) | {
        "key": f"{recording_id}\t{start_ms}\t{name}",
        "species": species(detection.species),
        "confidence": detection.confidence,
        "unexpected": detection.unexpected,
    }


def cell(one: Cell) -> Json:
    return {
        "site": one.site,
        "status": one.status,
        "detections": one.detections or one.unexpected,
        "unexpected": one.only_unexpected,
        "is_open": queues.is_open(one),
        "right": one.right,
        "wrong": one.wrong,
        "unsure": one.unsure,
    }


def statement(said: Label | Rejection) -> Json:
    """Without its clip."""
    names: tuple[str, ...] = ("id", "reviewer", "comment", "withdrawn")
    payload: Json = {"species": species(said.species), "given_at": local_time(said.given_at)}
    if isinstance(said, Label):
        names += ("verdict", "picked", "call_type", "low_hz", "high_hz")
        payload["other_species"] = said.other_species and species(said.other_species)
    else:
        names += ("site",)
    return payload | {name: getattr(said, name) for name in names}


def local_time(iso: str) -> str:
    """As this computer's clock showed it."""
    return iso and datetime.datetime.fromisoformat(iso).astimezone().isoformat()


def entry(workspace: Workspace, said: Label | Rejection) -> Json:
    if isinstance(said, Rejection):
        return statement(said)
    file = workspace.results.recording(said.recording_id)
    heard = clip(Detection(file, said.start_s, said.end_s, said.species, said.confidence))
    return statement(said) | {"clip": heard | {"low_hz": said.low_hz, "high_hz": said.high_hz}}


def calibration(one: SpeciesCalibration) -> Json:
    """`right` and `wrong` are those of the random sample."""
    names = ("threshold", "origin", "applied", "precision_low", "precision_high", "keeps", "rejected")
    fit = one.fit
    return {name: getattr(one, name) for name in names} | {
        "right": fit.right,
        "wrong": fit.wrong,
        "fitted": fit.threshold,
        "problem": fit.problem,
        "enough": bool(fit.enough),
    }


def calibration_plot(one: SpeciesCalibration) -> Json:
    scores, is_right = one.sample.scores, one.sample.is_right
    plot: Json = {"right_scores": scores[is_right].tolist(), "wrong_scores": scores[~is_right].tolist()}
    if one.fit.curves is not None:
        band = curve_band(one.fit.curves, one.sample)
        plot["curve"] = {name: values.tolist() for name, values in band._asdict().items()}
    return plot
