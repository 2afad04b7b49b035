"""The list of species for each site, with what stands behind each."""

import datetime
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from birdid.evidence.cells import Cell, Moment
from birdid.evidence.rows import STATUSES
from birdid.evidence.rule import Evidence
from birdid.export.job import Job
from birdid.export.naming import UNEXPECTED_FOLDER
from birdid.tables.writer import write_csv

COLUMNS = (
    *("site", "scientific_name", "common_name", "status", "detections", "right", "wrong"),
    *("best_confidence", "first", "last", "unsure", "unexpected", "threshold"),
)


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


def write_species(job: Job, path: Path) -> None:
    cells, cutoffs = job.evidence.cells(job.only), job.evidence.cutoffs(job.only).tolist()
    sites = {site: place for place, site in enumerate(dict.fromkeys(cell.site for cell in cells))}
    cells.sort(key=lambda cell: (sites[cell.site], STATUSES.index(cell.status)))
    apart = [] if job.options.with_unexpected else [cell for cell in cells if cell.only_unexpected]
    listed = [cell for cell in cells if not (apart and cell.only_unexpected)]
    write_csv(path, COLUMNS, species_rows(job.evidence, listed, cutoffs))
    if apart:
        write_csv(
            path.parent / UNEXPECTED_FOLDER / path.name, COLUMNS, species_rows(job.evidence, apart, cutoffs)
        )
    job.outcome.rows, job.outcome.unexpected_rows = len(listed), len(apart)
    counts = Counter(cell.status for cell in listed)
    if listed:
        job.outcome.notes.append(", ".join(f"{counts[status]:,} {status}" for status in STATUSES))
    if counts["unchecked"]:
        job.outcome.notes.append(f"To check what only the model says: birdid review {job.results.folder}")


def _iso(moment: Moment) -> str:
    if isinstance(moment, datetime.datetime):
        return moment.isoformat(timespec="seconds")
    return moment.isoformat() if moment else ""
