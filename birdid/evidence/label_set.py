"""The labels as a data set, for training and evaluation."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from birdid.errors import BirdidError
from birdid.evidence.rule import Evidence, open_evidence
from birdid.store import queries
from birdid.store.labels import Label
from birdid.store.records import EVERYTHING, Filter
from birdid.store.scores import has_store
from birdid.tables.writing import write_csv
from birdid.taxonomy.species import Species
from birdid.wording import quoted

COLUMNS: dict[str, type] = {
    **{"file": str, "start_s": float, "end_s": float, "scientific_name": str, "common_name": str},
    **{"verdict": str, "absent": str, "site": str, "reviewer": str, "call_type": str, "comment": str},
    **{"low_hz": float, "high_hz": float, "picked": str, "given_at": str},
}


def label_rows(evidence: Evidence, only: Filter = EVERYTHING) -> Iterator[tuple]:
    """One for each label that the reviewers' vote upholds, by file and time.

    A wrong detection names no species: it says that one is `absent`, and another bird may be there.
    """
    upheld: dict[int, dict[str, Species]] = defaultdict(dict)
    labels = {label.id: label for label in evidence.labels()}
    for said in evidence.presence():
        upheld[said.id][said.verdict] = said.species
    files, wanted = evidence.results.files, {one.scientific_name for one in only.species or ()}
    places = np.zeros(len(upheld), [("file", int), ("start_s", float), ("label", int)])
    places[:] = [(_file_number(evidence, labels[one]), labels[one].start_s, one) for one in upheld]
    for number, _, label_id in np.sort(
        places[queries.in_period(files, places["file"], places["start_s"], only)]
    ).tolist():
        file, label, sides = files[number], labels[label_id], upheld[label_id]
        heard, absent = sides.get("right"), sides.get("wrong")
        is_wanted = only.species is None or any(one.scientific_name in wanted for one in sides.values())
        if is_wanted and queries.selects(file, only):
            yield (
                *(file.file, label.start_s, label.end_s),
                *((heard.scientific_name, heard.common_name) if heard else ("", "")),
                "other" if heard and absent else "right" if heard else "wrong",
                *(absent.scientific_name if absent else "", file.site),
                *(label.reviewer, label.call_type, label.comment, label.low_hz, label.high_hz),
                *(label.picked, label.given_at),
            )


def _file_number(evidence: Evidence, label: Label) -> int:
    return evidence.file_number(evidence.results.file_by_id[label.recording_id])


def table_of_labels(source: Path) -> Path:
    """For a results folder, a table of its labels, written anew inside it. Any other path is returned."""
    if not has_store(source):
        return source
    with open_evidence(source) as evidence:
        rows = list(label_rows(evidence))
    if not rows:
        raise BirdidError(f"{source} has no labels yet. Give some with: birdid review {quoted(source)}")
    write_csv(source / ".labels.csv", COLUMNS, rows)
    return source / ".labels.csv"
