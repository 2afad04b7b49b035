"""birdid export"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from birdid.cli.console import progress_bar, say, warn
from birdid.cli.filters import typed_sites, typed_species
from birdid.cli.options import AudioFolder, ResultsFolder
from birdid.cli.search import fill_missing_embeddings
from birdid.errors import UsageError

if TYPE_CHECKING:
    from birdid.export.job import Outcome

_FILTERS, _TABLES, _CLIPS = "Filters", "Tables", "Clips and queues"
_FORMATS = "species, csv, parquet, raven, audacity, kaleidoscope, birdnet, occupancy, labels, clips or queue"
_ROWS_ARE = {
    "occupancy": "row(s)",
    "labels": "label(s)",
    "clips": "clip(s)",
    "species": "row(s)",
    "queue": "clip(s)",
}


def export(
    folder: ResultsFolder,
    format_name: Annotated[str, Option("--format", "-f", help=f"{_FORMATS}.")] = "csv",
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A folder, or a table's file.", show_default="RESULTS/exports/FORMAT"),
    ] = None,
    merge: Annotated[
        bool, Option("--merge", help="Join a species' consecutive windows into one event.")
    ] = False,
    audio: AudioFolder = None,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, help="In place of the run's threshold.", rich_help_panel=_FILTERS)
    ] = None,
    species: Annotated[
        list[str] | None, Option(help="A name, code or list file. Repeatable.", rich_help_panel=_FILTERS)
    ] = None,
    site: Annotated[list[str] | None, Option(help="Repeatable.", rich_help_panel=_FILTERS)] = None,
    first: Annotated[
        str | None, Option("--from", help="The first local date, YYYY-MM-DD.", rich_help_panel=_FILTERS)
    ] = None,
    last: Annotated[str | None, Option("--to", help="The last local date.", rich_help_panel=_FILTERS)] = None,
    with_unexpected: Annotated[
        bool,
        Option("--with-unexpected", help="Do not set unexpected species apart.", rich_help_panel=_FILTERS),
    ] = False,
    unreviewed: Annotated[
        bool,
        Option("--unreviewed", help="Ignore verdicts and calibrated thresholds.", rich_help_panel=_FILTERS),
    ] = False,
    per_file: Annotated[
        bool, Option("--per-file", help="A table for each recording.", rich_help_panel=_TABLES)
    ] = False,
    decimal_comma: Annotated[
        bool, Option("--decimal-comma", help="CSV for an Excel that writes 0,5.", rich_help_panel=_TABLES)
    ] = False,
    per_species: Annotated[
        int | None,
        Option(
            min=0,
            help="So many clips; 0 for all. To confirm, at each site.",
            show_default="100 clips; in a queue 3 to confirm, 40 to calibrate, 20 to learn",
            rich_help_panel=_CLIPS,
        ),
    ] = None,
    purpose: Annotated[
        str | None,
        Option(
            "--for",
            help="A queue is for: confirm, calibrate, learn or disagreements.",
            show_default="confirm",
            rich_help_panel=_CLIPS,
        ),
    ] = None,
    pad: Annotated[float, Option(min=0, max=60, help="Seconds on each side.", rich_help_panel=_CLIPS)] = 0,
    keep_speech: Annotated[
        bool, Option("--keep-speech", help="Also clips in which people are heard.", rich_help_panel=_CLIPS)
    ] = False,
) -> None:
    """Write results for Raven, Audacity, Excel, R and other tools, or as audio clips.

    Example: birdid export results/ --format raven --min-confidence 0.5
    """
    from birdid.evidence.rule import open_evidence
    from birdid.export import formats
    from birdid.export.job import Options
    from birdid.store.reader import Filter
    from birdid.tables.values import parse_date, parse_option

    format_name = format_name.lower()
    options = Options(
        per_file=per_file,
        merge=merge,
        with_unexpected=with_unexpected,
        decimal_comma=decimal_comma,
        unreviewed=unreviewed,
        purpose=purpose and purpose.lower(),
        per_species=per_species,
        pad=pad,
        keep_speech=keep_speech,
    )
    first_date, last_date = parse_option("--from", first, parse_date), parse_option("--to", last, parse_date)
    if first_date and last_date and first_date > last_date:
        raise UsageError(f"--from {first_date} is after --to {last_date}")
    with open_evidence(folder, audio) as evidence:
        only = Filter(
            species=typed_species(evidence, species) if species else None,
            sites=typed_sites(evidence.results, site) if site else None,
            first_date=first_date,
            last_date=last_date,
            min_confidence=min_confidence,
        )
        if (
            options.purpose == "learn"
            and format_name == "queue"
            and fill_missing_embeddings(evidence.results)
        ):
            evidence.refresh()
        with progress_bar("Exporting") as progress:
            outcome = formats.export(evidence, format_name, output, only, options, progress)
    _summarise(outcome, _ROWS_ARE.get(format_name, "event(s)" if merge else "detection(s)"))


def _summarise(outcome: "Outcome", rows_are: str) -> None:
    say(f"Wrote {outcome.rows:,} {rows_are} to {outcome.path}")
    if outcome.unexpected_rows:
        say(f"Set {outcome.unexpected_rows:,} unexpected {rows_are} apart, in the folder 'unexpected' there")
    for note in outcome.notes:
        say(note)
    warn(outcome.failures)
    if outcome.failures:
        raise typer.Exit(1)
