"""birdid export"""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from birdid.cli.console import progress_bar, say, warn
from birdid.cli.options import AudioFolder, ResultsFolder, in_panel
from birdid.cli.search_command import fill_missing_embeddings

if TYPE_CHECKING:
    from birdid.export.job import ExportSummary

_FILTERS, _TABLES, _CLIPS, _ARCHIVE = "Filters", "Tables", "Clips and queues", "Darwin Core"
_FORMATS = (
    "species, occupancy, dwca, csv, parquet, raven, audacity, kaleidoscope, birdnet, labels, clips or queue"
)
_ROWS_ARE = {
    "species": "row(s)",
    "occupancy": "row(s)",
    "dwca": "occurrence(s)",
    "labels": "label(s)",
    "clips": "clip(s)",
    "queue": "clip(s)",
}


def _switch(panel: str, flag: str, text: str) -> Any:
    return in_panel(panel, None, text, flag)


def export(
    folder: ResultsFolder,
    format_name: Annotated[str, Option("--format", "-f", help=f"{_FORMATS}.")] = "csv",
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A folder, or a table's file.", show_default="RESULTS/exports/FORMAT"),
    ] = None,
    audio: AudioFolder = None,
    species: Annotated[
        list[str] | None, in_panel(_FILTERS, "NAME", "A name, code or list file. Repeatable.")
    ] = None,
    site: Annotated[list[str] | None, in_panel(_FILTERS, "NAME", "Repeatable.")] = None,
    first: Annotated[str | None, in_panel(_FILTERS, "DATE", "The first local date.", "--from")] = None,
    last: Annotated[str | None, in_panel(_FILTERS, "DATE", "The last local date.", "--to")] = None,
    hours: Annotated[
        str | None, in_panel(_FILTERS, "FROM..TO", "Such as 20:00-04:00 or sunrise-1h..sunrise+3h.")
    ] = None,
    evidence: Annotated[
        str | None, in_panel(_FILTERS, "LEVEL", "confirmed, probable or any. For dwca confirmed, else any.")
    ] = None,
    min_confidence: Annotated[
        float | None, in_panel(_FILTERS, "0..1", "In place of the run's threshold.")
    ] = None,
    with_unexpected: Annotated[
        bool, _switch(_FILTERS, "--with-unexpected", "Do not set unexpected species apart.")
    ] = False,
    unreviewed: Annotated[
        bool, _switch(_FILTERS, "--unreviewed", "Ignore verdicts and calibrated thresholds.")
    ] = False,
    occasion: Annotated[
        str | None, in_panel(_TABLES, "LENGTH", "For occupancy: day (the default), night, 7d or 7nights.")
    ] = None,
    merge: Annotated[
        bool, _switch(_TABLES, "--merge", "Join a species' consecutive windows into one event.")
    ] = False,
    per_file: Annotated[bool, _switch(_TABLES, "--per-file", "A table for each recording.")] = False,
    decimal_comma: Annotated[
        bool, _switch(_TABLES, "--decimal-comma", "CSV for an Excel that writes 0,5.")
    ] = False,
    per_species: Annotated[
        int | None,
        in_panel(
            _CLIPS,
            "N",
            "0 for all. By default 100 clips; a queue has 3 a site to confirm, 40 to calibrate, 20 to learn.",
        ),
    ] = None,
    purpose: Annotated[
        str | None,
        in_panel(_CLIPS, "PURPOSE", "confirm (the default), calibrate, learn or disagreements.", "--for"),
    ] = None,
    pad: Annotated[float | None, in_panel(_CLIPS, "SECONDS", "More sound on each side.")] = None,
    keep_speech: Annotated[
        bool, _switch(_CLIPS, "--keep-speech", "Also clips in which people are heard.")
    ] = False,
    full_paths: Annotated[
        bool, _switch(_CLIPS, "--full-paths", "In clips.csv, where each recording lies.")
    ] = False,
    exact_positions: Annotated[
        bool, _switch(_ARCHIVE, "--exact-positions", "Do not round positions.")
    ] = False,
    round_km: Annotated[
        float | None, in_panel(_ARCHIVE, "KM", "Positions are rounded to this; 1 by default.")
    ] = None,
    blur: Annotated[
        list[str] | None, in_panel(_ARCHIVE, "NAME", "A sensitive species, site or list file. Repeatable.")
    ] = None,
    blur_km: Annotated[
        float | None, in_panel(_ARCHIVE, "KM", "Their sites are rounded to this; 10 by default.")
    ] = None,
    leave_out: Annotated[
        list[str] | None, in_panel(_ARCHIVE, "NAME", "A species, site or list file. Repeatable.")
    ] = None,
    title: Annotated[str | None, in_panel(_ARCHIVE, "TEXT", "Of the data set.")] = None,
    creator: Annotated[str | None, in_panel(_ARCHIVE, "TEXT", "Your name and email address.")] = None,
    licence: Annotated[
        str | None, in_panel(_ARCHIVE, "NAME", "cc0, cc-by or cc-by-nc.", "--license", "--licence")
    ] = None,
) -> None:
    """Write results for R, GBIF, Raven, Excel and other tools, or as audio clips.

    Example: birdid export results/ --format occupancy --occasion 7d -o occupancy/
    """
    from birdid.evidence.rule import open_evidence
    from birdid.export import formats

    format_name, purpose = format_name.lower(), purpose and purpose.lower()
    with open_evidence(folder, audio) as survey, ExitStack() as stack:
        if (format_name, purpose) == ("queue", "learn"):
            fill_missing_embeddings(survey)
        summary = formats.export(
            survey,
            format_name,
            output,
            stack.enter_context(progress_bar("Exporting")),
            species=species or None,
            site=site or None,
            first_date=first,
            last_date=last,
            hours=hours,
            evidence=evidence,
            min_confidence=min_confidence,
            with_unexpected=with_unexpected,
            unreviewed=unreviewed,
            occasion=occasion,
            merge=merge,
            per_file=per_file,
            decimal_comma=decimal_comma,
            per_species=per_species,
            purpose=purpose,
            pad=pad,
            keep_speech=keep_speech,
            full_paths=full_paths,
            exact_positions=exact_positions,
            round_km=round_km,
            blur=blur or None,
            blur_km=blur_km,
            leave_out=leave_out or None,
            title=title,
            creator=creator,
            license=licence,
        )
    _summarise(summary, _ROWS_ARE.get(format_name, "event(s)" if merge else "detection(s)"))


def _summarise(summary: "ExportSummary", rows_are: str) -> None:
    say(f"Wrote {summary.rows:,} {rows_are} to {summary.path}")
    if summary.unexpected_rows:
        say(f"Set {summary.unexpected_rows:,} unexpected {rows_are} apart, in the folder 'unexpected' there")
    for note in summary.notes:
        say(note)
    warn(summary.failures)
    if summary.failures:
        raise typer.Exit(1)
