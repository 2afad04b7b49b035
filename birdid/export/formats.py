"""The formats, and running an export."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from birdid.audio.find import CLIPS_MARKER
from birdid.errors import UsageError
from birdid.evidence.filters import typed_filter
from birdid.evidence.rule import Evidence
from birdid.export import clip_files, darwin_core, detections, occupancy, pack, reviewed, tools
from birdid.export.job import ExportOptions, ExportSummary, FileRows, Job
from birdid.export.staging import UNEXPECTED_FOLDER, Namer, staging
from birdid.files import absolute, safe_name
from birdid.progress import Progress, no_progress
from birdid.store.reader import Results
from birdid.store.records import Filter, SurveyFile

TableWriter = Callable[[Job, Path, Iterable[FileRows]], None]

_CHOOSING = ("hours", "evidence", "with_unexpected", "unreviewed")
"""The options of every format that is made from detections."""


class Format(NamedTuple):
    write: Callable[[Job, Path], None]
    """Is given the path of the main file, and may write others in its folder."""
    name: str
    """Of the main file. Empty where there is only ever a file for each recording."""
    options: tuple[str, ...] = ()
    """The fields of `ExportOptions` that apply."""


def _write_tables(write: TableWriter, suffix: str, job: Job, path: Path) -> None:
    summary, options = job.summary, job.options
    with_unexpected: list[SurveyFile] = []

    def main_rows() -> Iterator[FileRows]:
        for file, rows in job.by_file():
            if not options.with_unexpected and rows["unexpected"].any():
                with_unexpected.append(file)
                rows = rows[~rows["unexpected"]]
            summary.rows += len(rows)
            yield file, rows

    def unexpected_rows() -> Iterator[FileRows]:
        for file, rows in job.by_file(with_unexpected):
            rows = rows[rows["unexpected"]]
            summary.unexpected_rows += len(rows)
            # A combined Raven table needs every file's length. Empty tables would only be clutter.
            if len(rows) or not options.per_file:
                yield file, rows

    _write_set(write, suffix, job, path, main_rows())
    if with_unexpected:
        _write_set(write, suffix, job, path.parent / UNEXPECTED_FOLDER / path.name, unexpected_rows())


def _write_set(write: TableWriter, suffix: str, job: Job, path: Path, found: Iterable[FileRows]) -> None:
    """One combined table at `path`, or one for each recording in its folder."""
    if not job.options.per_file:
        path.parent.mkdir(exist_ok=True)
        write(job, path, found)
        return
    namer = Namer()
    stems = {file.id: namer.stem_for(file.name) for file in job.results.files}  # the same under any filter
    for file, rows in found:
        table = path.parent / (stems[file.id] + suffix)
        table.parent.mkdir(parents=True, exist_ok=True)
        write(job, table, [(file, rows)])


def _table(write: TableWriter, name: str, suffix: str, *more_options: str) -> Format:
    options = (*_CHOOSING, "merge", "per_file", *more_options)
    return Format(partial(_write_tables, write, suffix), name, options)


# BirdNET-Analyzer's file names are kept, because scripts and R packages look for them.
FORMATS = {
    "csv": _table(detections.write_spreadsheet, "birdid_detections.csv", ".birdid.csv", "decimal_comma"),
    "parquet": _table(detections.write_parquet, "birdid_detections.parquet", ".birdid.parquet"),
    "raven": _table(tools.write_raven, "BirdNET_SelectionTable.txt", ".BirdNET.selection.table.txt"),
    "audacity": _table(tools.write_audacity, "", ".BirdNET.results.txt"),
    "kaleidoscope": _table(
        tools.write_kaleidoscope, "BirdNET_Kaleidoscope.csv", ".BirdNET.results.kaleidoscope.csv"
    ),
    "birdnet": _table(tools.write_birdnet, "BirdNET_CombinedTable.csv", ".BirdNET.results.csv"),
    "occupancy": Format(occupancy.write_occupancy, "occupancy.csv", (*_CHOOSING, "merge", "occasion")),
    "dwca": Format(
        darwin_core.write_archive,
        "dwca.zip",
        ("hours", "evidence", *darwin_core.OPTIONS),
    ),
    "species": Format(reviewed.write_species, "species.csv", ("with_unexpected",)),
    "queue": Format(pack.write_pack, "queue.csv", ("purpose", "clips", "per_species", "keep_speech")),
    "labels": Format(reviewed.write_labels, "labels.csv", ("unreviewed",)),
    "clips": Format(
        clip_files.write_clips,
        "clips.csv",
        (*_CHOOSING, "merge", "per_species", "pad", "keep_speech", "full_paths"),
    ),
}
_OPEN_AUDIO = ("raven", "kaleidoscope")
"""These programs play the recordings at the paths in the table."""
_NOT_TEXT = (".parquet", ".zip")
_FILTERS = ("species", "site", "first_date", "last_date", "min_confidence")
_LIMITS = {"per_species": (0, 10**9), "pad": (0, 60), "round_km": (0.1, 1000), "blur_km": (1, 1000)}


def new_job(evidence: Evidence, format_name: str, given: dict[str, Any]) -> Job:
    """`given` holds filters and options as they were typed."""
    if format_name not in FORMATS:
        raise UsageError(f"there is no format '{format_name}'. Choose from: {', '.join(FORMATS)}")
    chosen, defaults = FORMATS[format_name], ExportOptions._field_defaults
    filters = {name: value for name, value in given.items() if name in _FILTERS}
    options = {name: value for name, value in given.items() if name not in _FILTERS and value is not None}
    if "hours" not in chosen.options:
        filters["hours"] = options.pop("hours", None)
    for name, value in options.items():
        if name not in defaults:
            raise UsageError(
                f"there is no option `{name}=`. Choose from: {', '.join(_FILTERS + chosen.options)}"
            )
        if name not in chosen.options and value != defaults[name]:
            raise UsageError(f"`{name}=` does not apply to the format {format_name}")
        if name in _LIMITS and not _LIMITS[name][0] <= value <= _LIMITS[name][1]:
            raise UsageError(f"`{name}=` must be from {_LIMITS[name][0]:,} to {_LIMITS[name][1]:,}")
    if options.get("unreviewed") and options.get("evidence"):
        raise UsageError("`unreviewed=True` ignores the verdicts that `evidence=` asks for. Leave out one")

    notes = evidence.caveats()
    only = typed_filter(evidence, notes, **filters, any_bird=format_name == "occupancy")
    if format_name not in ("labels", "queue"):
        notes += _not_searched_for(evidence, only)
    job = Job(evidence, only, ExportOptions(**options), ExportSummary(notes=notes))
    job.options = job.options._replace(per_file=job.options.per_file or not chosen.name)
    return job


def export(
    evidence: Evidence,
    format_name: str,
    /,
    output: str | Path | None = None,
    progress: Progress = no_progress,
    **given: Any,
) -> ExportSummary:
    """`output` is a folder, or the file of a combined table. By default: `exports/FORMAT` in the results."""
    job = new_job(evidence, format_name, given)
    chosen, results, options, summary = FORMATS[format_name], evidence.results, job.options, job.summary
    job.progress = progress
    many_files = options.per_file or format_name in ("clips", "queue")
    folder = Path(output) if output else (results.folder or Path()) / "exports" / format_name
    name, kind = chosen.name or format_name, f"{format_name}-per-file" if options.per_file else format_name
    if _names_a_table(folder, format_name, many_files):
        folder, name, kind = folder.parent, folder.name, safe_name(folder.name)
    summary.path = folder if many_files else folder / name
    if format_name == "clips":
        _check_apart_from_recordings(folder, results)
    elif format_name in _OPEN_AUDIO:
        summary.notes += _missing_audio(results)
    if format_name != "labels" and "unreviewed" in chosen.options and not options.unreviewed:
        summary.notes += _what_was_applied(evidence)
    # In a folder of the user's own, the marker would hide their recordings too.
    mark = format_name == "clips" and ((folder / CLIPS_MARKER).exists() or not any(folder.glob("*")))
    with staging(folder, kind, summary.path) as stage:
        chosen.write(job, stage / name)
        if mark:
            (stage / CLIPS_MARKER).touch()
    if format_name == "csv" and not many_files and summary.rows > detections.EXCEL_ROWS:
        summary.notes.append(f"Excel shows only {detections.EXCEL_ROWS:,} rows: filter, or add `merge=True`")
    return summary


def _names_a_table(output: Path, format_name: str, many_files: bool) -> bool:
    """And not a folder. It refuses a name that promises another format than the table would have."""
    suffix = output.suffix.lower()
    if output.is_dir():
        return False
    if str(output) == "-" or suffix in (".xlsx", ".xls"):
        raise UsageError(f"{output}: name a folder or a table's file. Excel opens a .csv")
    if suffix not in (".csv", ".txt", ".tsv", *_NOT_TEXT):
        return False
    if many_files:
        raise UsageError(f"{output}: this export writes many files, so name a folder")
    own = Path(FORMATS[format_name].name).suffix
    if suffix != own and (suffix in _NOT_TEXT or own in _NOT_TEXT):
        raise UsageError(
            f"{output}: the format {format_name} writes a {own} file. Change `output=` or `format=`"
        )
    return True


def _check_apart_from_recordings(folder: Path, results: Results) -> None:
    """The next predict would count the clips as recordings, at the times in their names."""
    inside = os.path.join(absolute(folder), "")  # noqa: PTH118 (for the closing separator)
    if any(file.file.startswith(inside) for file in results.files):
        raise UsageError(f"{folder} holds this survey's recordings. Name a new folder: {folder / 'clips'}")


def _missing_audio(results: Results) -> list[str]:
    paths = [file.file for file in results.files if file.status != "failed"]
    if not paths or any(map(os.path.exists, paths)):
        return []
    return [
        f"The table leads to recordings that are not there, such as {paths[0]}. If they moved, give `audio=`"
    ]


def _not_searched_for(evidence: Evidence, only: Filter) -> Iterator[str]:
    searched = {one.scientific_name for one in compress(evidence.species, evidence.results.counted())}
    for name in (one.scientific_name for one in only.species or ()):
        if name not in searched:
            is_known = name in evidence.results.species_index
            cause = "it is not on the run's species list" if is_known else "the model does not know it"
            yield f"{name} was not searched for: {cause}"


def _what_was_applied(evidence: Evidence) -> Iterator[str]:
    verdicts = len(evidence.labels()) + len(evidence.rejections())
    calibrated = np.count_nonzero(
        evidence.cutoffs()[: len(evidence.results.species)] != evidence.results.cutoffs()
    )
    if calibrated or verdicts:
        yield (
            f"Applied {verdicts:,} verdict(s) and {calibrated:,} calibrated threshold(s). "
            "For the model's own rows, add `unreviewed=True`"
        )
