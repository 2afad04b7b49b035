"""Verdicts and labels from other hands: a filled queue.csv, Raven, Audacity, or clips sorted into folders."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

from msgspec.structs import replace

from birdid.audio.find import AUDIO_SUFFIXES
from birdid.datasets import annotations
from birdid.datasets.columns import row_call_type
from birdid.datasets.file_index import FileIndex, FileMatch
from birdid.datasets.recording import Recording
from birdid.errors import BirdidError, UsageError
from birdid.evidence.label_tracker import tidy_name
from birdid.evidence.public_names import shareable_name, without_position
from birdid.evidence.queues import ID_PREFIX
from birdid.evidence.rule import Evidence
from birdid.evidence.votes import SAME_TIME_S
from birdid.files import checksum_of, safe_name
from birdid.store.labels import Label, Verdict
from birdid.store.records import EVERYTHING, SurveyFile
from birdid.tables.reading import Columns, Row, RowError, Table, heading_key
from birdid.tables.source import TABLE_SUFFIXES, TableSource
from birdid.tables.values import is_missing, parse_number, parse_verdict
from birdid.tables.writing import as_text
from birdid.taxonomy.groups import is_unidentified
from birdid.taxonomy.names import NameIndex
from birdid.taxonomy.species import Species
from birdid.taxonomy.species_search import SpeciesSearch
from birdid.wording import listed

_POINT_S = 0.1
"""The length that a label on one moment gets."""
_COLUMNS: Columns = {**annotations.COLUMNS, "recording_id": [], "absent": []}
_NAME_COLUMNS = ("scientific_name", "species", "common_name", "ebird_code")
_FOLDER_VERDICTS: dict[str, Verdict] = {"positive": "right", "negative": "wrong"}
_CLIP_NAMES = (
    re.compile(r"[\d.]+_\d+_(?P<stem>.+)_(?P<start>[\d.]+)s_(?P<end>[\d.]+)s"),  # BirdNET-Analyzer's
    re.compile(r"[\d.]+_(?P<stem>.+)_f(?P<number>\d+)_(?P<start>[\d.]+)s"),  # Our own
)


@dataclass
class ImportSummary:
    added: int = 0
    known: int = 0
    """Those that had been imported before."""
    unanswered: int = 0
    new_names: list[str] = field(default_factory=list)
    """Those that neither the model nor the taxonomy has."""
    problems: list[str] = field(default_factory=list)
    """Each file or row that was left out, and why."""


def import_labels(
    evidence: Evidence, sources: Iterable[str | Path | TableSource], reviewer: str = ""
) -> ImportSummary:
    """Saves all that can be read. `reviewer` is for rows that name none."""
    paths = [Path(one) if isinstance(one, str) else one for one in sources]
    for path in paths:
        if isinstance(path, Path) and not path.exists():
            raise UsageError(f"{path}: no such file or folder")
    reader, labels = _Reader(evidence, reviewer), {}
    summary, found = reader.summary, defaultdict(list)
    for path in paths:
        for where, label in reader.read(path):
            found[label.subject].append((where, label))
    for subject, rows in found.items():
        if len({(label.verdict, label.other_species) for _, label in rows}) == 1:
            labels[subject] = rows[-1][1]
        else:
            summary.problems.append(
                f"{' and '.join(where for where, _ in rows[:3])} give one clip different verdicts; left out."
                " If different people gave them, import each one's file with its own `reviewer=`"
            )
    # What has been changed here since is not changed back by the same file.
    before = {
        (one.subject, one.source) for one in evidence.history() if isinstance(one, Label) and one.source
    }
    new = [label for subject, label in labels.items() if (subject, label.source) not in before]
    summary.added = len(evidence.add(sorted(new, key=lambda label: label.recording_id)))
    summary.known = len(labels) - summary.added
    return summary


class _Reader:
    def __init__(self, evidence: Evidence, reviewer: str) -> None:
        self.summary = ImportSummary()
        self._evidence, self._reviewer = evidence, reviewer
        self._files = [file for file in evidence.results.all_files if file.status != "failed"]
        self._index = FileIndex([Recording(path=file.path, species=None) for file in self._files])
        self._search, self._sent = SpeciesSearch(evidence.species), evidence.log.sent_samples()
        self._named: dict[str, Species] = {}

    def read(self, path: Path | TableSource) -> Iterator[tuple[str, Label]]:
        """Each label, and where it was found."""
        if isinstance(path, TableSource):
            yield from self._table(path, Path())
            return
        if not path.is_dir():
            yield from self._table(path, path.parent)
            return
        inside = sorted(
            one for one in path.rglob("*") if one.is_file() and not one.name.startswith((".", "~$"))
        )
        clips = [one for one in inside if one.suffix.lower() in AUDIO_SUFFIXES and _folder_verdict(one)]
        tables = [one for one in inside if one.suffix.lower() in TABLE_SUFFIXES]
        if not clips and not tables:
            self.summary.problems.append(
                f"{path}: holds no table, and no clip in a folder Positive or Negative"
            )
        for clip in clips:
            try:
                yield str(clip), self._clip(clip)
            except BirdidError as error:
                self.summary.problems.append(f"{clip}: {error}; left out")
        for table in () if clips else tables:
            yield from self._table(table, path)

    def _clip(self, path: Path) -> Label:
        parts = next(filter(None, (pattern.fullmatch(path.stem) for pattern in _CLIP_NAMES)), None)
        verdict = _folder_verdict(path)
        if not parts or not verdict:
            raise RowError("its name does not say which recording and time it is from")
        species = self._species([_species_folder(path)])
        files = [self._files[at] for at in self._index.named(f"{parts['stem']}.wav", path.parent).found]
        start_s, fields = float(parts["start"]), parts.groupdict()
        if "number" in fields:
            numbered = [file for file in self._files if file.id == int(parts["number"])]
            files = [one for one in numbered if one in files or _is_clip_of(one, parts["stem"])] or files
        elif len(files) > 1:  # Recorders that start together give their files the same names.
            files = [file for file in files if self._was_detected(file, start_s, species)] or files
        end_s = float(parts["end"]) if "end" in fields else start_s + self._evidence.results.card.window_s
        source = hashlib.sha256(f"{verdict} {path.name}".encode(errors="replace")).hexdigest()[:16]
        file = self._one_of(files, parts["stem"])
        return self._label(file, start_s, end_s, species, verdict=verdict, source=source)

    def _was_detected(self, file: SurveyFile, start_s: float, species: Species) -> bool:
        only = EVERYTHING._replace(species=[species])
        counted = self._evidence.results.file_by_id[file.recording_id]
        found = self._evidence.detections(only, [counted], reviewed=False)
        return any(abs(one.start_s - start_s) < SAME_TIME_S for one in found)

    def _table(self, path: Path | TableSource, top: Path) -> Iterator[tuple[str, Label]]:
        try:
            table = _read_table(path)
        except BirdidError as error:
            self.summary.problems.append(str(error))
            return
        self.summary.problems += table.problems
        source = (isinstance(path, Path) and checksum_of(path)) or ""
        for row in table.rows:
            try:
                for label in self._row(row, top):
                    yield row.where, replace(label, source=source)
            except BirdidError as error:
                cause = str(error).removeprefix(row.where).lstrip(",: ")
                self.summary.problems.append(f"{row.where}: {cause}; left out")

    def _row(self, row: Row, top: Path) -> list[Label]:
        names = [row[column] for column in _NAME_COLUMNS if not is_missing(row[column])]
        verdict, other = self._verdict(row)
        if row["absent"]:  # Our own table of labels names what was heard first.
            names, other = [row["absent"]], names[0] if names else ""
        if not (verdict or other):
            self.summary.unanswered += 1
            return []
        clip, species = (self._file(row, top), *annotations.row_span(row)), self._species(names)
        details: dict[str, Any] = {
            "reviewer": row["reviewer"],
            "comment": row["comment"],
            "call_type": row_call_type(row),
        }
        with suppress(RowError):  # The band only draws the box, and is not worth losing the verdict for.
            details |= {column: row.parse(column, parse_number) for column in ("low_hz", "high_hz")}
        if not other:
            return [
                self._label(*clip, species, verdict="wrong" if verdict == "other" else verdict, **details)
            ]
        heard = self._species([other])
        if verdict in ("right", "unsure"):  # It says the same of both.
            return [self._label(*clip, one, verdict=verdict, **details) for one in (species, heard)]
        return [self._label(*clip, species, verdict="other", other_species=heard, **details)]

    def _verdict(self, row: Row) -> tuple[str | None, str]:
        """And the name of another species that was heard. A table without verdicts holds only labels."""
        other = "" if is_missing(row["other_species"]) else row["other_species"]
        if "verdict" not in row.table:
            return None if "other_species" in row.table else "right", other
        if row["verdict"] == "?":
            return "unsure", other
        try:
            return row.parse("verdict", parse_verdict), other
        except RowError:
            if other or not self._search.exact(row["verdict"]):
                raise
            return "other", row["verdict"]

    def _label(
        self, file: SurveyFile, start_s: float, end_s: float, species: Species, **fields: Any
    ) -> Label:
        evidence, recording_id = (
            self._evidence,
            self._evidence.results.file_by_id[file.recording_id].recording_id,
        )
        heads = self._sent.get((recording_id, round(start_s * 1000), species.scientific_name))
        label = Label(
            recording_id=recording_id,
            start_s=start_s,
            end_s=end_s if end_s > start_s else start_s + _POINT_S,
            species=species,
            picked="imported" if heads is None else "sample",
            heads=evidence.heads_of(species) if heads is None else heads,
            **fields,
        )
        return evidence.tidy(replace(label, reviewer=label.reviewer or self._reviewer))

    def _file(self, row: Row, top: Path) -> SurveyFile:
        table = row.table.path
        name = annotations.row_file_name(row)
        match = self._index.named(name, table.parent) if name else self._index.beside(table, top)
        if name and self._is_elsewhere(name, match):
            match = FileMatch([])
        files = [self._files[at] for at in match.found]
        by_id = self._evidence.results.file_by_id
        meant = by_id.get(row["recording_id"].removeprefix(ID_PREFIX))
        if meant and name == as_text(shareable_name(meant)):
            return meant
        if row["recording_id"] and files:
            if meant is None:
                raise RowError(f"{name} is not the recording of that name in these results")
            files = [file for file in files if by_id[file.recording_id] == meant] or files
        if not name and not files:
            raise RowError("no column names the recording, and none has this file's name")
        return self._one_of(files, name or table.stem)

    def _is_elsewhere(self, name: str, match: FileMatch) -> bool:
        """A path from another computer has folders that ours lack, but not those of other recordings."""
        if not match.spare:
            return False
        return not PureWindowsPath(name).anchor or match.spare[-1] in self._folders

    @cached_property
    def _folders(self) -> set[str]:
        return {part.casefold() for file in self._files for part in file.name.split("/")[:-1]}

    def _one_of(self, files: Sequence[SurveyFile], name: str) -> SurveyFile:
        by_id = self._evidence.results.file_by_id
        if not files:
            raise RowError(f"no recording of these results is named {name}")
        if len({by_id[file.recording_id].id for file in files}) > 1:
            raise RowError(f"{name} may be any of {listed([file.name for file in files], 3)}")
        return files[0]

    def _species(self, names: Sequence[str]) -> Species:
        """From the names that one row gives. A part of a name, or a name that looks mistyped, is refused."""
        if not names:
            raise RowError("it names no species")
        for name in names:
            if found := self._named.get(name) or self._search.exact(name):
                self._named[name] = found
                return found
        name = tidy_name(names[0])
        new = Species(name, name)
        if is_unidentified(new):
            raise RowError(f"'{name}' names no one species")
        if choices := self._search.choices(name, self._survey_species, limit=4):
            raise RowError(
                f"'{name}' is not a whole name. Write one such as {', '.join(c.name for c in choices)}"
            )
        if self._names.is_near(new):
            raise RowError(self._names.explain(name))
        self.summary.new_names.append(name)
        self._named[names[0]] = new
        return new

    @cached_property
    def _survey_species(self) -> list[Species]:
        return [cell.species for cell in self._evidence.cells()]

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex(self._evidence.species)


def _read_table(path: Path | TableSource) -> Table:
    table = annotations.read_label_table(path, columns=_COLUMNS)
    if "confidence" in table and "verdict" not in table:
        raise BirdidError(
            f"{table.path}: these are a program's detections, without verdicts."
            " Add a column Valid, with y or n in each row that was checked"
        )
    starts = defaultdict(list)
    for row in table.rows:
        with suppress(RowError):  # The row is named when it is read.
            starts[annotations.row_file_name(row)].append(annotations.row_span(row)[0])
    annotations.check_raven_times(table, starts.values())
    return table


def _is_clip_of(file: SurveyFile, stem: str) -> bool:
    return safe_name(without_position(file.path.stem)) == stem


def _folder_verdict(clip: Path) -> Verdict | None:
    """The clip lies in Species/Positive, or in Positive/Species."""
    folders = (heading_key(folder.name) for folder in clip.absolute().parents[:2])
    return next((_FOLDER_VERDICTS[name] for name in folders if name in _FOLDER_VERDICTS), None)


def _species_folder(clip: Path) -> str:
    names = (folder.name for folder in clip.absolute().parents[:2])
    return next((name for name in names if heading_key(name) not in _FOLDER_VERDICTS), "")
