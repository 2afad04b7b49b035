"""Verdicts as timed labels, for training and evaluation."""

from pathlib import Path

from birdid.evidence.label_set import COLUMNS, label_rows
from birdid.export.job import Job
from birdid.tables.writer import write_csv


def write_labels(job: Job, path: Path) -> None:
    rows = list(label_rows(job.evidence, job.only))
    write_csv(path, COLUMNS, rows)
    job.outcome.rows = len(rows)
    if not job.evidence.labels():
        job.outcome.notes.append(
            f"There are no verdicts yet. Give some with: birdid review {job.results.folder}"
        )
