"""One file of timed labels or detections: CSV, Raven, Audacity, HawkEars, Kaleidoscope, Kaggle, BirdCLEF."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from birdid.datasets.columns import (
    FILE_HEADINGS,
    SPECIES_COLUMNS,
    VERDICT_COLUMNS,
    blank_verdict,
    judged_species,
    row_call_type,
    row_species,
    row_verdict,
    table_notes,
)
from birdid.errors import BirdidError
from birdid.tables import values
from birdid.tables.reading import Columns, Row, RowError, Table, empty_table, find_header, read_table
from birdid.tables.source import Grid, TableSource, open_source
from birdid.taxonomy.names import identify
from birdid.taxonomy.species import Species
from birdid.wording import counted

COLUMNS = {
    "path": ["Begin Path", *FILE_HEADINGS, "Begin File", "IN FILE", "sound.files", "file_id", "audio_id"],
    "folder": [],
    "start_s": ["Begin Time (s)", "Start Time (s)", "start", "begin", "time_start", "start_sec", "onset_s"],
    "end_s": ["End Time (s)", "end", "stop", "time_end", "end_sec", "stop_s", "offset_s"],
    "duration_s": ["duration", "Delta Time (s)"],
    "file_offset": ["File Offset (s)"],
    **SPECIES_COLUMNS,
    "ebird_code": [*SPECIES_COLUMNS["ebird_code"], "Species eBird Code"],
    "species": [*SPECIES_COLUMNS["species"], "labels", "tag", "MANUAL ID", "TOP1MATCH", "AUTO ID", "name"],
    "confidence": ["score", "probability", "TOP1DIST"],
    "site": ["site_id", "recordist", "device"],
    **VERDICT_COLUMNS,
    "call_type": ["vocalization", "vocalization_type", "sound_type", "song_type"],
    "comment": ["comments", "notes", "note", "remarks"],
    "reviewer": ["observer", "annotator", "validator"],
    "low_hz": ["Low Freq (Hz)", "low_freq"],
    "high_hz": ["High Freq (Hz)", "high_freq"],
    "selection": [],
    "seconds": [],
    "birds": [],
    "TOP2DIST": [],
}
COLUMNS["start_s"] += ["start_time", "begin_time", "onset", "offset"]
COLUMNS["end_s"] += ["end_time", "stop_time", "offset"]
_KAGGLE_SEGMENT_S = 5
_NUMBER = re.compile(r"\d[-+\d.,eE]*")
_SCORE_IN_LABEL = re.compile(r"(.+); ?([01](?:[.,]\d+)?)")
_TIMED_SUBMISSION = re.compile(r"^([^;\n]+;\d+:\d\d:\d\d)-(?=\d+:\d\d:\d\d;)", re.MULTILINE)
_RANKED_SUBMISSION = re.compile(r"\s*[^;\n]+;[^;\n\d][^;\n]*;[-+.,\deE]+;\d+\s")


class Event(NamedTuple):
    start_s: float
    end_s: float
    species: Species
    confidence: float = 1.0
    call_type: str = ""


@dataclass
class LabelFile:
    path: Path
    scored: bool
    """Whether it has confidences, as a tool's detections do."""
    reviewed: bool
    """Whether it has verdicts."""
    events: dict[str, list[Event]] = field(default_factory=dict)
    """By recording, as the file names it: "" where it names none."""
    sites: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """A message for each row that was left out."""
    notes: list[str] = field(default_factory=list)


def _without_header(grid: Grid, headings: list[str]) -> Table:
    # Audacity gives a label's frequencies on a line of their own, after a backslash.
    rows = [(number, cells) for number, cells in grid.rows() if len(cells) > 1 and cells[0] != "\\"]
    for _, cells in rows:
        if len(cells) == 3 and (scored := _SCORE_IN_LABEL.fullmatch(cells[2])):  # HawkEars: AMRO;0.950
            cells[2:] = scored.groups()
    table = empty_table(grid, headings[: max((len(cells) for _, cells in rows), default=0)], COLUMNS)
    table.rows = [Row(table, number, cells) for number, cells in rows]
    return table


def _audacity_track(source: TableSource) -> Grid | None:
    """Audacity writes tabs. A spreadsheet may have saved the track with another separator."""
    for grid in sorted(source.grids, key=lambda grid: grid.separator == ","):
        with suppress(RowError):
            early = [cells for _, cells in islice(grid.rows(), 30) if len(cells) > 1]
            if grid.separator != "\t":
                early = [cells for cells in early[:1] if len(cells) == 3 and not _NUMBER.fullmatch(cells[2])]
            if any(all(map(_NUMBER.fullmatch, cells[:2])) for cells in early):
                return grid
    is_empty = source.path.suffix.lower() == ".txt" and not (source.text or "").strip()
    return Grid(source.path, []) if is_empty else None


def read_label_table(
    table_or_path: Path | TableSource, timed: bool = True, columns: Columns = COLUMNS
) -> Table:
    """Any of the formats, with the headings of `COLUMNS`."""
    source = open_source(table_or_path)
    path, text = source.path, source.text or ""
    if _TIMED_SUBMISSION.search(text[:10_000]):
        grid = Grid(path, _TIMED_SUBMISSION.sub(r"\1;", text), ";")
        return _without_header(grid, ["path", "start_s", "end_s", "species", "confidence"])
    if not timed and _RANKED_SUBMISSION.match(text + "\n"):
        return _without_header(Grid(path, text, ";"), ["path", "species", "confidence"])
    if len(find_header(source, COLUMNS)) < 2 and (track := _audacity_track(source)):
        return _without_header(track, ["start_s", "end_s", "species", "confidence"])
    times = [("start_s", "seconds"), ("end_s", "duration_s", "seconds")] if timed else []
    table = read_table(source, columns, times)
    if table.rows and not any(column in table for column in (*SPECIES_COLUMNS, "birds")):
        where, found = table.grid.where(table.header_row), ", ".join(table.headings)[:200]
        raise BirdidError(f"{where}: no column species or label among: {found}")
    return table


def row_span(row: Row) -> tuple[float, float]:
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
    if several and not row["scientific_name"]:
        return [identify(name) for name in several if name.strip()]
    return [species] if (species := row_species(row)) else []


def _events(row: Row, timed: bool, detections: bool) -> list[Event]:
    species = _species(row)
    if not (species or row["start_s"] or row["end_s"]) and row["path"]:
        return []  # A file's name alone says that it was listened to.
    species = species or [identify("unknown")]
    is_quiet = all(one.kind == "noise" for one in species) and not row["start_s"]
    span = row_span(row) if timed and not is_quiet else (0.0, 0.0)
    confidence = 1.0
    if detections and "confidence" in row.table:
        given = row.parse("confidence", values.parse_confidence)
        if given is None:
            raise RowError(f"{row.where}: no confidence")
        confidence = given
    return [Event(*span, one, confidence, row_call_type(row)) for one in species]


def check_raven_times(table: Table, starts: Iterable[list[float]]) -> None:
    """`starts` holds those of each file's rows."""
    spans = sorted((min(times), max(times)) for times in starts if times)
    in_sequence = len(spans) > 1 and all(before[1] < after[0] for before, after in pairwise(spans))
    if "selection" in table and "file_offset" not in table and in_sequence:
        raise BirdidError(
            f"{table.path}: its times may count from the first of several files."
            " In Raven, add the measurement File Offset (s) and save the table again."
        )


def row_file_name(row: Row) -> str:
    return f"{row['folder']}/{row['path']}" if row["folder"] and row["path"] else row["path"]


def _notes(table: Table, verdicts: Counter[str]) -> list[str]:
    notes = table_notes(table)
    if verdicts["wrong"]:
        notes.append(f"{table.path}: not counted as calls: {counted(verdicts['wrong'], 'row')} marked wrong")
    if doubtful := verdicts["unsure"] + verdicts[""]:
        notes.append(f"{table.path}: not counted either way: {counted(doubtful, 'row')} unsure or unchecked")
    return notes


def read_labels(path: Path, detections: bool = False, timed: bool = True) -> LabelFile:
    """Confidences are read only from `detections`, and verdicts only from labels.

    Unless `timed`, times are neither needed nor read.
    """
    table = read_label_table(path, timed)
    if detections and "TOP2DIST" in table:
        raise BirdidError(f"{path}: Kaleidoscope's cluster distances are not confidences")
    reviewed = any(row["verdict"] for row in table.rows)
    labels = LabelFile(path, "confidence" in table, reviewed, problems=list(table.problems))
    if "path" not in table or not table.rows:
        labels.events[""] = []
    blank, verdicts = blank_verdict(table), Counter[str]()
    for row in table.rows:
        try:
            events = _events(row, timed, detections)
            if events and not detections:
                verdict, other = row_verdict(row, blank)
                events = [one._replace(species=judged_species(one.species, verdict, other)) for one in events]
                verdicts[verdict] += 1
        except RowError as error:
            labels.problems.append(f"{error}; left out")
            continue
        labels.events.setdefault(row_file_name(row), []).extend(events)
        if row["site"]:
            labels.sites[row_file_name(row)] = row["site"]
    # Raven lists a selection once for each view.
    labels.events = {name: list(dict.fromkeys(events)) for name, events in labels.events.items()}
    labels.notes = [] if detections else _notes(table, verdicts)
    if timed:
        check_raven_times(table, ([event.start_s for event in own] for own in labels.events.values()))
    return labels
