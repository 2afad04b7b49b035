"""The table of per-species thresholds that `calibrate` writes and `predict --thresholds` reads."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from birdid.errors import BirdidError, UsageError
from birdid.tables.reading import Row, RowError, read_table
from birdid.tables.values import parse_confidence, parse_number
from birdid.tables.writing import write_csv
from birdid.taxonomy.species import Species

THRESHOLDS_NAME = "thresholds.csv"
FORMAT_VERSION = 1
_IDENTITY_PREFIX = "sha256:"
"""It keeps a spreadsheet from taking a checksum for a number."""


class Threshold(NamedTuple):
    scientific_name: str
    common_name: str = ""
    threshold: float | None = None
    """None leaves the species at the default threshold."""
    threshold_low: float | None = None
    threshold_high: float | None = None
    precision: float | None = None
    """What the threshold was chosen to give."""
    right: int = 0
    wrong: int = 0
    status: str = ""
    """For people: "calibrated", or why not."""
    precision_low: float | None = None
    precision_high: float | None = None
    """The interval of the precision that the threshold really gives."""
    fitted: float | None = None
    """The threshold as `calibrate` found it, by which an edit is noticed."""
    heads: str = ""
    """The id of the learned heads whose scores it is for, if not for the model's own."""

    @property
    def is_typed(self) -> bool:
        return self.threshold not in (None, self.fitted)


_ORIGIN = ("model", "model_checksum", "format")
_COLUMNS = dict.fromkeys((*Threshold._fields, *_ORIGIN), ()) | {
    "scientific_name": ("species", "latin name"),
    "threshold": ("min_confidence", "cutoff"),
}
_FRACTIONS = tuple(
    name for name in Threshold._fields if name.startswith(("threshold", "precision", "fitted"))
)


def check_kept(min_confidence: float | None, floor: float) -> None:
    if min_confidence is not None and min_confidence < floor:
        raise UsageError(f"confidences under {floor:g} were not kept: ask for at least that")


def write_thresholds(path: Path, thresholds: Iterable[Threshold], model_name: str, identity: str) -> None:
    origin = (model_name, _IDENTITY_PREFIX + identity, FORMAT_VERSION)
    write_csv(path, (*Threshold._fields, *_ORIGIN), ((*row, *origin) for row in thresholds))


def read_thresholds(path: Path, model_name: str, is_model: Callable[[str, str], bool]) -> list[Threshold]:
    """Refuses those of another model: its scores mean something else.

    `is_model` is given the identity and the name that a row holds.
    """
    table = read_table(path, _COLUMNS, required=[("scientific_name", "common_name"), "threshold"])
    if table.problems:
        raise RowError(table.problems[0])
    for row in table.rows:
        if (row.parse("format", parse_number) or 0) > FORMAT_VERSION:
            raise BirdidError(f"{path}: it has format {row['format']}. Upgrade birdid to read it")
        identity = row["model_checksum"].removeprefix(_IDENTITY_PREFIX)
        if identity and not is_model(identity, row["model"]):
            other = row["model"] or "another model"
            if other == model_name:
                other = f"another version of {other}"
            raise BirdidError(f"{path}: these thresholds are for {other}, and do not hold for {model_name}")
    return [row for row in map(_threshold, table.rows) if row.threshold is not None or row.status]


def as_the_model_names_them(rows: list[Threshold], species: Sequence[Species], path: Path) -> list[Threshold]:
    """For a results folder's own table, to which people add rows under any of a species' names."""
    from birdid.taxonomy.names import NameIndex  # predict imports this module, and seldom needs names.

    exact, index = {one.scientific_name for one in species}, NameIndex(species)
    named: dict[str, Threshold] = {}
    for row in rows:
        name = row.scientific_name
        if name not in exact:
            if (found := index.find(name)) is None:
                raise BirdidError(f"{path}: {index.explain(name)}")
            name = species[found].scientific_name
        earlier = named[name].threshold if name in named else None
        if earlier is None:
            named[name] = row._replace(scientific_name=name)
        elif row.threshold not in (None, earlier):
            raise BirdidError(f"{path}: {name} has two thresholds, {earlier} and {row.threshold}")
    return list(named.values())


def _threshold(row: Row) -> Threshold:
    fractions = {column: row.parse(column, _parse_fraction) for column in _FRACTIONS}
    right, wrong = (int(row.parse(column, parse_number) or 0) for column in ("right", "wrong"))
    name = row["scientific_name"] or row["common_name"]
    return Threshold(
        name,
        row["common_name"],
        right=right,
        wrong=wrong,
        status=row["status"],
        heads=row["heads"],
        **fractions,
    )


def _parse_fraction(text: str) -> float:
    value = parse_confidence(text)
    if not 0 <= value <= 1:
        raise ValueError(f"{text!r} is not between 0 and 1")
    return value
