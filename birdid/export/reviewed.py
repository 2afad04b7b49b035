"""What the review comes to: the list of species for each site, and the labels."""

import datetime
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from birdid.evidence import label_set
from birdid.evidence.cells import Cell, Moment
from birdid.evidence.rows import STATUSES
from birdid.evidence.rule import Evidence
from birdid.export.job import Job
from birdid.export.staging import UNEXPECTED_FOLDER
from birdid.tables.writing import write_csv
from birdid.wording import quoted

SPECIES_COLUMNS: dict[str, type] = {
    **{"site": str, "scientific_name": str, "common_name": str, "status": str, "detections": int},
    **{"right": int, "wrong": int, "best_confidence": float, "first": str, "last": str, "unsure": int},
    **{"unexpected": bool, "threshold": float},
}


def species_rows(evidence: Evidence, cells: Iterable[Cell], cutoffs: list[float]) -> Iterator[tuple]:
    index_of, known = evidence.species_index, len(evidence.results.species)
    for cell in cells:
        index = index_of[cell.species.scientific_name]
        yield (
            *(cell.site, cell.species.scientific_name, cell.species.common_name, cell.status),
            *(cell.detections or cell.unexpected, cell.right, cell.wrong, cell.best_confidence or None),
            *(_iso(cell.first), _iso(cell.last), cell.unsure, cell.only_unexpected),
            cutoffs[index] if index < known else None,
        )


def species_lists(job: Job) -> tuple[list[tuple], list[tuple]]:
    """The rows of the list, and those of species that are set apart as unexpected."""
    cells, cutoffs = job.evidence.cells(job.only), job.evidence.cutoffs(job.only).tolist()
    sites = {site: place for place, site in enumerate(dict.fromkeys(cell.site for cell in cells))}
    cells.sort(key=lambda cell: (sites[cell.site], STATUSES.index(cell.status)))
    apart = [] if job.options.with_unexpected else [cell for cell in cells if cell.only_unexpected]
    listed = [cell for cell in cells if not (apart and cell.only_unexpected)]
    counts = Counter(cell.status for cell in listed)
    if listed:
        job.summary.notes.append(", ".join(f"{counts[status]:,} {status}" for status in STATUSES))
    if counts["unchecked"]:
        job.summary.notes.append(
            f"To check what only the model says: birdid review {quoted(job.results.folder)}"
        )
    return list(species_rows(job.evidence, listed, cutoffs)), list(species_rows(job.evidence, apart, cutoffs))


def write_species(job: Job, path: Path) -> None:
    listed, apart = species_lists(job)
    write_csv(path, SPECIES_COLUMNS, listed)
    if apart:
        write_csv(path.parent / UNEXPECTED_FOLDER / path.name, SPECIES_COLUMNS, apart)
    job.summary.rows, job.summary.unexpected_rows = len(listed), len(apart)


def _iso(moment: Moment) -> str:
    if isinstance(moment, datetime.datetime):
        return moment.isoformat(timespec="seconds")
    return moment.isoformat() if moment else ""


def write_labels(job: Job, path: Path) -> None:
    rows = list(label_set.label_rows(job.evidence, job.only))
    write_csv(path, label_set.COLUMNS, rows)
    job.summary.rows = len(rows)
    if not job.evidence.labels():
        job.summary.notes.append(
            f"There are no verdicts yet. Give some with: birdid review {quoted(job.results.folder)}"
        )
