"""birdid species"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from birdid.cli.console import print_table, say
from birdid.cli.options import ModelName
from birdid.errors import UsageError


def species(
    lat: Annotated[str | None, typer.Option(metavar="DEGREES", help="Latitude; south is negative.")] = None,
    lon: Annotated[str | None, typer.Option(metavar="DEGREES", help="Longitude; west is negative.")] = None,
    date: Annotated[
        str | None, typer.Option("--date", metavar="YYYY-MM-DD", help="By default, any week of the year.")
    ] = None,
    range_threshold: Annotated[
        float, typer.Option(metavar="0-1", help="Under this occurrence, a species is uncommon.")
    ] = 0.03,
    model: ModelName = None,
    locale: Annotated[
        str | None, typer.Option(metavar="CODE", help="The language of common names: de.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write a list for --species, or a .csv."),
    ] = None,
) -> None:
    """List the species that a run at a place could accept, likeliest first.

    An uncommon one needs a clear call. Without a place, it lists all that the model knows.
    It prints a table or, into a pipe, CSV.

    Example: birdid species --lat 52.1 --lon 4.5 --date 2026-05-03 --model birdnet-2.4
    """
    from birdid.models import catalog, expected
    from birdid.models.prior import CLEAR_CALL
    from birdid.tables.time_and_place import typed_metadata
    from birdid.tables.writing import CsvWriter

    place = typed_metadata(lat, lon, date)
    if place.date and place.latitude is None:
        raise UsageError("--date needs --lat and --lon: what a season brings depends on the place")
    chosen = catalog.load(model, "cpu")
    rows = expected.expected_species(chosen, place, locale, range_threshold)
    if output:
        expected.write_species(output, rows)
    elif sys.stdout.isatty():
        shown = (
            (*names, "" if occurrence is None else f"{occurrence:.3f}", "uncommon" if uncommon else "")
            for *names, occurrence, uncommon in rows
        )
        print_table(("Scientific name", "Common name", "eBird code", "Occurrence", ""), shown)
    else:
        CsvWriter(sys.stdout, expected.Expected._fields).write(rows)
    if place.latitude is None:
        say(f"{chosen.card.name} knows {len(rows):,} species.")
        return
    unplaced = sum(row.occurrence is None for row in rows)
    uncommon = sum(row.uncommon for row in rows)
    when = f"around {place.date.day} {place.date:%B}" if place.date else "in some week of the year"
    say(f"{chosen.card.name} expects {len(rows) - unplaced - uncommon:,} species here {when}.")
    if uncommon:
        say(f"{uncommon:,} more are uncommon: a run expects them at a confidence of {CLEAR_CALL} or more.")
    if uncommon and output:
        say(f"A run always expects what is on its list, so strike from {output} what cannot occur here.")
    if unplaced:
        say(f"It has no range for {unplaced:,} more, which are listed last and are never set apart.")
