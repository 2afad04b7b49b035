"""The formats, and running an export."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.audio.find import CLIPS_MARKER
from birdid.errors import UsageError
from birdid.evidence.rule import Evidence
from birdid.export import detections, label_table, occupancy, pack, sounds, species_table, tools
from birdid.export.job import FileRows, Job, Options, Outcome
from birdid.export.naming import UNEXPECTED_FOLDER, Namer, safe_name
from birdid.export.publish import staging
from birdid.files import absolute
from birdid.progress import Progress, no_progress
from birdid.store.reader import Filter, Results, SurveyFile
from birdid.store.thresholds import check_kept

TableWriter = Callable[[Job, Path, Iterable[FileRows]], None]


class Format(NamedTuple):
    write: Callable[[Job, Path], None]
    """Is given the path of the main file, and may write others in its folder."""
    name: str
    """Of the main file. Empty where there is only ever a file for each recording."""
    options: tuple[str, ...] = ()
    """The fields of `Options` that apply."""


def _write_tables(write: TableWriter, suffix: str, job: Job, path: Path) -> None:
    outcome, options = job.outcome, job.options
    with_unexpected: list[SurveyFile] = []

    def main_rows() -> Iterator[FileRows]:
        for file, rows in job.by_file():
            if not options.with_unexpected and rows["unexpected"].any():
                with_unexpected.append(file)
                rows = rows[~rows["unexpected"]]
            outcome.rows += len(rows)
            yield file, rows

    def unexpected_rows() -> Iterator[FileRows]:
        for file, rows in job.by_file(with_unexpected):
            rows = rows[rows["unexpected"]]
            outcome.unexpected_rows += len(rows)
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
    options = ("per_file", "merge", "with_unexpected", "unreviewed", *more_options)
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
    "occupancy": Format(occupancy.write_occupancy, "occupancy.csv", ("merge", "unreviewed")),
    "species": Format(species_table.write_species, "species.csv", ("with_unexpected",)),
    "queue": Format(pack.write_pack, "queue.csv", ("purpose", "clips", "per_species", "keep_speech")),
    "labels": Format(label_table.write_labels, "labels.csv", ("unreviewed",)),
    "clips": Format(
        sounds.write_clips,
        "clips.csv",
        ("merge", "with_unexpected", "unreviewed", "per_species", "pad", "keep_speech"),
    ),
}
_OPEN_AUDIO = ("raven", "kaleidoscope")
"""These programs play the recordings at the paths in the table."""


def export(
    evidence: Evidence,
    format_name: str,
    output: str | Path | None = None,
    only: Filter = Filter(),  # noqa: B008 (immutable)
    options: Options = Options(),  # noqa: B008
    progress: Progress = no_progress,
) -> Outcome:
    """`output` is a folder, or the file of a combined table. By default: `exports/FORMAT` in the results."""
    if format_name not in FORMATS:
        raise UsageError(f"there is no format '{format_name}'. Choose from: {', '.join(FORMATS)}")
    chosen, results = FORMATS[format_name], evidence.results
    for option, default in Options._field_defaults.items():
        if option not in chosen.options and getattr(options, option) != default:
            flag = "for" if option == "purpose" else option.replace("_", "-")
            raise UsageError(f"--{flag} does not apply to the format {format_name}")
    check_kept(only.min_confidence, results.settings.floor)
    options = options._replace(per_file=options.per_file or not chosen.name)
    many_files = options.per_file or format_name in ("clips", "queue")
    folder = Path(output) if output else (results.folder or Path()) / "exports" / format_name
    name, kind = chosen.name or format_name, f"{format_name}-per-file" if options.per_file else format_name
    if _names_a_table(folder, format_name, many_files):
        folder, name, kind = folder.parent, folder.name, safe_name(folder.name)
    outcome = Outcome(folder if many_files else folder / name, notes=evidence.caveats())
    if format_name == "clips":
        _check_apart_from_recordings(folder, results)
    elif format_name in _OPEN_AUDIO:
        outcome.notes += _missing_audio(results)
    if format_name not in ("labels", "queue"):
        outcome.notes += _not_searched_for(evidence, only)
    if format_name != "labels" and "unreviewed" in chosen.options and not options.unreviewed:
        outcome.notes += _what_was_applied(evidence)
    # In a folder of the user's own, the marker would hide their recordings too.
    mark = format_name == "clips" and ((folder / CLIPS_MARKER).exists() or not any(folder.glob("*")))
    with staging(folder, kind) as stage:
        chosen.write(Job(evidence, only, options, outcome, progress), stage / name)
        if mark:
            (stage / CLIPS_MARKER).touch()
    if format_name == "csv" and not many_files and outcome.rows > detections.EXCEL_ROWS:
        outcome.notes.append(f"Excel shows only {detections.EXCEL_ROWS:,} rows: filter, or add --merge")
    return outcome


def _names_a_table(output: Path, format_name: str, many_files: bool) -> bool:
    """And not a folder. It refuses a name that promises another format than the table would have."""
    suffix = output.suffix.lower()
    if output.is_dir():
        return False
    if str(output) == "-" or suffix in (".xlsx", ".xls"):
        raise UsageError(f"-o {output}: name a folder or a table's file. Excel opens a .csv")
    if suffix not in (".csv", ".txt", ".tsv", ".parquet"):
        return False
    if many_files:
        raise UsageError(f"{output}: this export writes many files, so name a folder")
    own = Path(FORMATS[format_name].name).suffix
    if (suffix == ".parquet") != (own == ".parquet"):
        raise UsageError(f"{output}: the format {format_name} writes a {own} file. Change -o or --format")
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
        f"The table leads to recordings that are not there, such as {paths[0]}. If they moved, use --audio"
    ]


def _not_searched_for(evidence: Evidence, only: Filter) -> Iterator[str]:
    searched = {one.scientific_name for one in compress(evidence.species, evidence.counted())}
    for species in only.species or ():
        if species.scientific_name not in searched:
            yield f"{species.scientific_name} was not searched for: it is not on the run's species list"


def _what_was_applied(evidence: Evidence) -> Iterator[str]:
    verdicts = len(evidence.labels()) + len(evidence.rejections())
    calibrated = np.count_nonzero(
        evidence.cutoffs()[: len(evidence.results.species)] != evidence.results.cutoffs()
    )
    if calibrated or verdicts:
        yield (
            f"Applied {verdicts:,} verdict(s) and {calibrated:,} calibrated threshold(s). "
            "For the model's own rows, add --unreviewed"
        )
