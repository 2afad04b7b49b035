"""Tables with a row for each recording: our manifest, and BirdCLEF's and Kaggle's tables."""

import datetime
import difflib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from birdid.datasets.columns import (
    FILE_HEADINGS,
    SPECIES_COLUMNS,
    VERDICT_COLUMNS,
    blank_verdict,
    judged_species,
    listed_species,
    row_call_type,
    row_species,
    row_verdict,
    table_notes,
)
from birdid.datasets.recording import Dataset, Recording
from birdid.tables import values
from birdid.tables.reading import Row, RowError, Table, heading_key, read_table
from birdid.tables.time_and_place import Metadata
from birdid.tables.writing import write_csv
from birdid.taxonomy.groups import is_unidentified
from birdid.taxonomy.names import identify
from birdid.taxonomy.species import Species

MANIFEST_NAME = "recordings.csv"
COLUMNS = {
    "path": FILE_HEADINGS,
    **SPECIES_COLUMNS,
    "genus": [],
    "background": ["secondary_labels", "BackgroundSpecies", "also"],
    "date": [],
    "time": [],
    "latitude": ["lat"],
    "longitude": ["lon", "lng", "long"],
    "elevation": ["altitude", "alt", "elevation_m"],
    "recordist": ["author", "AuthorID"],
    "license": ["licence"],
    "id": ["xc_id", "MediaId"],
    "group": [],
    "site": ["RecordingSite"],
    "split": ["set", "subset"],
    "start_s": [],
    "end_s": [],
    "class_id": [],
    "duration_s": ["duration"],
    **VERDICT_COLUMNS,
    "call_type": [],
    "absent": [],
}
SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("valid", "val", "validation", "dev"), "valid")


def is_foreign(table: Table) -> bool:
    """BirdCLEF's and Kaggle's tables have many more columns, and free text that nobody will correct."""
    headings = {heading_key(cell) for cell in table.headings}
    return bool(headings & {"mediaid", "primarylabel"})


def row_metadata(row: Row, problems: list[str], foreign: bool) -> Metadata:
    def known(read: Callable[..., Any], *arguments: object) -> Any:
        try:
            return read(*arguments)
        except RowError as error:
            if not foreign:
                problems.append(f"{error}; read as not known")
            return None

    def date(text: str) -> datetime.date:
        if foreign:  # Xeno-canto writes zeros for an unknown year or day; the season is still known.
            text = re.sub(r"-00$", "-15", re.sub(r"^0000-", "2000-", text))
        return values.parse_date(text, row.table.day_first)

    return Metadata(
        known(row.parse, "date", date),
        known(row.parse, "time", values.parse_time) or known(row.parse, "date", _time_after_date),
        known(row.degrees, "latitude"),
        known(row.degrees, "longitude"),
        known(row.parse, "elevation", values.parse_elevation),
    )


def _time_after_date(text: str) -> datetime.time | None:
    found = re.search(r"[ T](\d\d?:\d\d(:\d\d)?( ?[ap]m)?)$", text, re.IGNORECASE)
    return values.parse_time(found[1]) if found else None


def _locate(row: Row, foreign: bool) -> Path | None:
    """The row's audio file. The foreign tables are also of use without their audio."""
    if "path" not in row.table:
        return None
    if not row["path"]:
        raise RowError(f"{row.where}: no path")
    folder = row.table.path.parent
    places = [folder]
    if foreign:
        places += [folder / name for name in ("train_audio", "train_short_audio", "wav", "../wav", "audio")]
        places += [place / row[column] for place in places for column in ("ebird_code", "species")]
    for place in places:
        for name in dict.fromkeys((row["path"], row["path"].replace("\\", "/"))):
            if os.path.isfile(place / name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
                return place / name
    if foreign:
        return None
    raise RowError(f"{row.where}: no such file: {folder / row['path']}")


def _foreground(row: Row, blank: str) -> Species:
    species = row_species(row)
    if "absent" in row.table:
        # Our own export has applied the verdicts: a rejected detection names only what is absent.
        species = species or (identify("noise") if row["absent"] else None)
    elif species:
        species = judged_species(species, *row_verdict(row, blank))
    if species is None:
        raise RowError(f"{row.where}: no species (for sound without one, write noise)")
    if is_unidentified(species):
        raise RowError(f"{row.where}: {species.scientific_name} is not identified to species")
    return species


def read_row(row: Row, problems: list[str], foreign: bool, blank: str = "right") -> Recording:
    """Raises RowError if the row is of no use. Lesser faults go to `problems`. `blank` is the verdict of a
    row that has none."""
    species = _foreground(row, blank)
    start_s, end_s = row.seconds("start_s") or 0.0, row.seconds("end_s")
    if end_s is not None and end_s <= start_s:
        raise RowError(f"{row.where}: end_s is not after start_s")
    split = SPLITS.get(row["split"].lower(), "")
    if row["split"] and not split:
        raise RowError(f"{row.where}, split: {row['split']!r} is not train, valid or test")
    others = [other for other in listed_species(row["background"]) if other.kind != "noise"]
    return Recording(
        path=_locate(row, foreign),
        species=None if species.kind == "noise" else species,
        background=tuple(dict.fromkeys(other for other in others if not is_unidentified(other))),
        metadata=row_metadata(row, problems, foreign),
        split=split,
        group=row["group"] or row["site"] or row["recordist"],
        start_s=start_s,
        end_s=end_s,
        id=row["id"],
        recordist=row["recordist"],
        license=row["license"],
        class_id=row["class_id"],
        unidentified=tuple(dict.fromkeys(filter(is_unidentified, others))),
        call_type=row_call_type(row),
        judged=(species, *listed_species(row["absent"])) if "absent" in row.table else (),
    )


def _with_their_company(recordings: list[Recording]) -> list[Recording]:
    """Where several rows label the same sound, the species of each is in the background of the others."""
    heard: dict[tuple, list[Species]] = defaultdict(list)
    for one in recordings:
        if one.path and one.species:
            heard[one.path, one.start_s, one.end_s].append(one.species)
    kept = []
    for one in recordings:
        company = heard.get((one.path, one.start_s, one.end_s), [])
        if one.species or not company:
            others = dict.fromkeys(other for other in (*one.background, *company) if other != one.species)
            kept.append(msgspec.structs.replace(one, background=tuple(others)))
    return kept


def read_manifest(path: Path) -> Dataset:
    """The rows as they stand: `split` is empty where the table names none."""
    table = read_table(path, COLUMNS, required=[tuple(SPECIES_COLUMNS)])
    foreign = is_foreign(table)
    problems = table.problems + table_notes(table)
    for heading in [] if foreign else table.unknown:
        close = difflib.get_close_matches(heading.lower(), [name for name in COLUMNS if name not in table], 1)
        hint = f"; did you mean {close[0]}?" if close else ""
        problems.append(f"{table.grid.where(table.header_row)}: unknown column {heading!r} is ignored{hint}")
    recordings, blank = [], blank_verdict(table)
    for row in table.rows:
        try:
            recordings.append(read_row(row, problems, foreign, blank))
        except RowError as error:
            problems.append(f"{error}; left out")
    left_out = len(table.rows) + len(table.problems) - len(recordings)
    return Dataset(_with_their_company(recordings), problems, left_out)


def _relative(path: Path, folder: Path) -> str:
    with suppress(ValueError):
        return path.resolve().relative_to(folder.resolve()).as_posix()
    return str(path.resolve())


def _is_implied(species: Species) -> bool:
    """Whether the scientific name says it all. A common name beside it would claim one side of a split."""
    return identify(species.scientific_name) == species


def _label(species: Species) -> str:
    if _is_implied(species) or not species.common_name:
        return species.scientific_name
    return f"{species.scientific_name}_{species.common_name}"


def write_manifest(path: Path, recordings: Iterable[Recording]) -> None:
    """Write what `read_dataset` reads back. Files under the manifest's folder move with it."""
    rows = []
    for recording in recordings:
        species = recording.species or Species("noise")
        row = {
            "path": _relative(recording.path, path.parent) if recording.path else "",
            "scientific_name": species.scientific_name,
            "common_name": "" if _is_implied(species) and not species.code else species.common_name,
            "ebird_code": species.code,
            "background": "".join(
                f"{_label(other)};" for other in recording.background + recording.unidentified
            ),
            **recording.metadata._asdict(),
        }
        row |= {name: getattr(recording, name) for name in ("recordist", "license", "id", "group", "split")}
        row["class_id"] = recording.class_id
        if recording.metadata.elevation is not None:
            row["elevation"] = round(recording.metadata.elevation, 2)  # Three decimals read as thousands.
        rows.append(row | {"start_s": recording.start_s or None, "end_s": recording.end_s})
    columns = [
        name for name in (rows[0] if rows else COLUMNS) if name != "path" or any(r["path"] for r in rows)
    ]
    write_csv(path, columns, ([row[name] for name in columns] for row in rows))
