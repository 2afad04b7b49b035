"""One file of timed labels or detections: CSV, Raven, Audacity, Kaleidoscope, Kaggle or BirdCLEF lines."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from birdid.datasets.manifest import FILE_HEADINGS, SPECIES_COLUMNS, row_species
from birdid.errors import BirdidError
from birdid.tables import values
from birdid.tables.reader import Row, RowError, Table, empty_table, find_header, read_table
from birdid.tables.source import Grid, open_source
from birdid.taxonomy.names import identify
from birdid.taxonomy.species import Species

COLUMNS = {
    "path": ["Begin Path", *FILE_HEADINGS, "Begin File", "IN FILE", "sound.files", "file_id", "audio_id"],
    "folder": [],
    "start_s": ["Begin Time (s)", "Start Time (s)", "start", "begin", "time_start", "start_sec", "onset_s"],
    "end_s": ["End Time (s)", "end", "stop", "time_end", "end_sec", "stop_s", "offset_s"],
    "duration_s": ["duration", "Delta Time (s)"],
    "file_offset": ["File Offset (s)"],
    **SPECIES_COLUMNS,
    "ebird_code": [*SPECIES_COLUMNS["ebird_code"], "Species eBird Code"],
    "species": [*SPECIES_COLUMNS["species"], "labels", "tag", "MANUAL ID", "TOP1MATCH", "AUTO ID"],
    "confidence": ["score", "probability", "TOP1DIST"],
    "site": ["site_id", "recordist", "device"],
    "selection": [],
    "seconds": [],
    "birds": [],
    "TOP2DIST": [],
}
COLUMNS["start_s"] += ["start_time", "begin_time", "onset", "offset"]
COLUMNS["end_s"] += ["end_time", "stop_time", "offset"]
_KAGGLE_SEGMENT_S = 5
_AUDACITY_LINE = re.compile(r'^[ "]*\d[-+\d.,eE]*[ "]*\t[ "]*\d[-+\d.,eE]*[ "]*(\t|$)', re.MULTILINE)
_TIMED_SUBMISSION = re.compile(r"^([^;\n]+;\d+:\d\d:\d\d)-(?=\d+:\d\d:\d\d;)", re.MULTILINE)
_RANKED_SUBMISSION = re.compile(r"\s*[^;\n]+;[^;\n\d][^;\n]*;[-+.,\deE]+;\d+\s")


class Event(NamedTuple):
    start_s: float
    end_s: float
    species: Species
    confidence: float = 1.0


@dataclass
class LabelFile:
    path: Path
    scored: bool
    """Whether it has confidences, as a tool's detections do."""
    events: dict[str, list[Event]] = field(default_factory=dict)
    """By recording, as the file names it: "" where it names none."""
    sites: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def _without_header(path: Path, text: str, separator: str, headings: list[str]) -> Table:
    # Audacity gives a label's frequencies on a line of their own, after a backslash.
    grid = Grid(path, text, separator)
    rows = [(n, cells) for n, cells in grid.rows() if len(cells) > 1 and cells[0] != "\\"]
    table = empty_table(grid, headings[: max((len(cells) for _, cells in rows), default=0)], COLUMNS)
    table.rows = [Row(table, number, cells) for number, cells in rows]
    return table


def _table(path: Path, timed: bool) -> Table:
    source = open_source(path)
    text = source.text or ""
    if _TIMED_SUBMISSION.search(text[:10_000]):
        text = _TIMED_SUBMISSION.sub(r"\1;", text)
        return _without_header(path, text, ";", ["path", "start_s", "end_s", "species", "confidence"])
    if not timed and _RANKED_SUBMISSION.match(text + "\n"):
        return _without_header(path, text, ";", ["path", "species", "confidence"])
    has_header = len(find_header(source, COLUMNS)) > 1
    is_empty_track = not text.strip() and path.suffix.lower() == ".txt"
    if not has_header and (is_empty_track or _AUDACITY_LINE.search(text[:10_000])):
        return _without_header(path, text, "\t", ["start_s", "end_s", "species", "confidence"])
    times = [("start_s", "seconds"), ("end_s", "duration_s", "seconds")] if timed else []
    table = read_table(source, COLUMNS, times)
    if table.rows and not any(column in table for column in (*SPECIES_COLUMNS, "birds")):
        found = ", ".join(table.headings)[:200]
        raise BirdidError(f"{path}, row {table.header_row}: no column species or label among: {found}")
    return table


def _span(row: Row) -> tuple[float, float]:
    if "start_s" not in row.table and (end_s := row.seconds("seconds")):
        return max(0, end_s - _KAGGLE_SEGMENT_S), end_s
    start_s, end_s = row.seconds("start_s"), row.seconds("end_s")
    if start_s is not None and end_s is None and (duration_s := row.seconds("duration_s")) is not None:
        end_s = start_s + duration_s
    if start_s is None or end_s is None:
        raise RowError(f"{row.where}: no {'start' if start_s is None else 'end'} time")
    if end_s < start_s:
        raise RowError(f"{row.where}: it ends at {end_s:g} s, before its start at {start_s:g} s")
    # Over a sequence of files, Raven's begin and end times count from the start of the first.
    offset_s = row.seconds("file_offset") if row["path"] else None
    return (start_s, end_s) if offset_s is None else (offset_s, round(offset_s + end_s - start_s, 9))


def _species(row: Row) -> list[Species]:
    several = row["birds"].split() or (row["species"].split(";") if ";" in row["species"] else [])
    if several:
        return [identify(name) for name in several if name.strip()]
    return [species] if (species := row_species(row)) else []


def _events(row: Row, timed: bool, detections: bool) -> list[Event]:
    species = _species(row)
    if not (species or row["start_s"] or row["end_s"]) and row["path"]:
        return []  # A file's name alone says that it was listened to.
    species = species or [identify("unknown")]
    is_quiet = all(one.kind == "noise" for one in species) and not row["start_s"]
    span = _span(row) if timed and not is_quiet else (0.0, 0.0)
    confidence = 1.0
    if detections and "confidence" in row.table:
        given = row.parse("confidence", values.parse_confidence)
        if given is None:
            raise RowError(f"{row.where}: no confidence")
        confidence = given
    return [Event(*span, one, confidence) for one in species]


def _check_raven_times(table: Table, labels: LabelFile) -> None:
    starts = ([event.start_s for event in events] for events in labels.events.values() if events)
    spans = sorted((min(times), max(times)) for times in starts)
    in_sequence = len(spans) > 1 and all(before[1] < after[0] for before, after in pairwise(spans))
    if "selection" in table and "file_offset" not in table and in_sequence:
        raise BirdidError(
            f"{table.path}: its times may count from the first of several files."
            " In Raven, add the measurement File Offset (s) and save the table again."
        )


def read_labels(path: Path, detections: bool = False, timed: bool = True) -> LabelFile:
    """Confidences are read only from `detections`. Unless `timed`, times are neither needed nor read."""
    table = _table(path, timed)
    if detections and "TOP2DIST" in table:
        raise BirdidError(f"{path}: Kaleidoscope's cluster distances are not confidences")
    labels = LabelFile(path, "confidence" in table, problems=list(table.problems))
    if "path" not in table or not table.rows:
        labels.events[""] = []
    for row in table.rows:
        name = f"{row['folder']}/{row['path']}" if row["folder"] and row["path"] else row["path"]
        try:
            events = _events(row, timed, detections)
        except RowError as error:
            labels.problems.append(f"{error}; left out")
            continue
        labels.events.setdefault(name, []).extend(events)
        if row["site"]:
            labels.sites[name] = row["site"]
    # Raven lists a selection once for each view.
    labels.events = {name: list(dict.fromkeys(events)) for name, events in labels.events.items()}
    if timed:
        _check_raven_times(table, labels)
    return labels
