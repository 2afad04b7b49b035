"""Verdicts as timed labels, for training and evaluation."""

from pathlib import Path

from birdid.export.job import Job
from birdid.tables.writer import write_csv

COLUMNS = ("file", "start_s", "end_s", "scientific_name", "common_name", "verdict", "absent", "site")


def write_labels(job: Job, path: Path) -> None:
    """A rejected detection names no species: it says that one is `absent`, and another bird may be there."""
    results, only = job.results, job.only
    order = {file.key: place for place, file in enumerate(job.files)}
    wanted = None if only.species is None else {one.scientific_name for one in only.species}
    rows = []
    verdicts = [one for one in results.verdicts() if one.file_key in order and one.answer != "unsure"]
    for verdict in sorted(verdicts, key=lambda one: (order[one.file_key], one.start_s, one.scientific_name)):
        file, detected = results.file_by_key[verdict.file_key], verdict.scientific_name
        is_right = verdict.answer == "right"
        heard = results.species[results.species_index[detected]] if is_right else verdict.other_species
        names = (heard.scientific_name, heard.common_name) if heard else ("", "")
        day = file.placement.date_at(verdict.start_s)
        if (
            (wanted is None or wanted & {detected, names[0]})
            and verdict.confidence >= (only.min_confidence or 0)
            and (day is None or (only.first_date or day) <= day <= (only.last_date or day))
        ):
            absent = "" if is_right else detected
            rows.append(
                (file.file, verdict.start_s, verdict.end_s, *names, verdict.answer, absent, file.site)
            )
    write_csv(path, COLUMNS, rows)
    job.outcome.rows = len(rows)
    if not results.verdicts():
        job.outcome.notes.append(f"There are no verdicts yet. Give some with: birdid review {results.folder}")
    if set_aside := len(results.verdicts_set_aside()):
        job.outcome.notes.append(f"{set_aside:,} verdict(s) are left out, because their audio was replaced")
