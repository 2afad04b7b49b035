"""The labels as a data set, for training and evaluation."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from birdid.errors import BirdidError
from birdid.evidence.rule import EVERYTHING, Evidence, open_evidence
from birdid.evidence.votes import judged_rows
from birdid.store import queries
from birdid.store.labels import Label
from birdid.store.records import Filter
from birdid.store.scores import STORE_NAME
from birdid.tables.writer import write_csv

COLUMNS = (
    *("file", "start_s", "end_s", "scientific_name", "common_name", "verdict", "absent", "site"),
    *("reviewer", "call_type", "comment", "low_hz", "high_hz", "picked", "given_at"),
)


def label_rows(evidence: Evidence, only: Filter = EVERYTHING) -> Iterator[tuple]:
    """One for each thing that the reviewers settled, by file and time.

    A wrong detection names no species: it says that one is `absent`, and another bird may be there.
    """
    files, judgements = evidence.results.files, evidence.judgements()
    in_period = queries.in_period(files, judged_rows(judgements), only) if judgements else []
    settled: dict[int, tuple[int, Label]] = {}
    heard_instead = set()
    for one, is_in_period in zip(judgements, in_period, strict=True):
        if one.verdict != "unsure" and is_in_period and queries.selects(files[one.file], only):
            *_, label = (vote.label for vote in one.votes if vote.verdict == one.verdict)
            if label.verdict == one.verdict:
                settled[label.id] = one.file, label
            else:
                heard_instead.add((one.file, label))
    named = {label.id for _, label in heard_instead}
    for number, label in heard_instead:  # Others may have outvoted only its "wrong".
        settled.setdefault(
            label.id, (number, replace(label, species=label.heard, verdict="right", other_species=None))
        )

    wanted = None if only.species is None else {one.scientific_name for one in only.species}
    for number, label in sorted(
        settled.values(), key=lambda pair: (pair[0], pair[1].start_s, pair[1].species.scientific_name)
    ):
        if label.verdict == "other" and label.id not in named:
            label = replace(label, verdict="wrong", other_species=None)
        heard, absent = label.heard, label.absent
        if wanted is None or any(one and one.scientific_name in wanted for one in (heard, absent)):
            yield (
                *(files[number].file, label.start_s, label.end_s),
                *((heard.scientific_name, heard.common_name) if heard else ("", "")),
                *(label.verdict, absent.scientific_name if absent else "", files[number].site),
                *(label.reviewer, label.call_type, label.comment, label.low_hz, label.high_hz),
                *(label.picked, label.given_at),
            )


def table_of_labels(source: Path) -> Path:
    """For a results folder, a table of its labels, written anew inside it. Any other path is returned."""
    if not (source / STORE_NAME).is_file():
        return source
    with open_evidence(source) as evidence:
        rows = list(label_rows(evidence))
    if not rows:
        raise BirdidError(f"{source} has no labels yet. Give some with: birdid review {source}")
    write_csv(source / ".labels.csv", COLUMNS, rows)
    return source / ".labels.csv"
