"""birdid download"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from birdid.cli.console import print_table, progress_bar, say, warn
from birdid.errors import BirdidError, UsageError
from birdid.wording import quoted

if TYPE_CHECKING:
    from birdid.datasets.xeno_canto.selection import DownloadSummary
    from birdid.taxonomy.species import Species

_WHICH, _FILTERS = "Which birds", "Which recordings"
_FEW = 10


def download(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the audio and its manifest.")],
    species: Annotated[
        list[str] | None, Option(help="A name, code or list file. Repeatable.", rich_help_panel=_WHICH)
    ] = None,
    country: Annotated[
        str | None, Option(help="The birds recorded in this country, in English.", rich_help_panel=_WHICH)
    ] = None,
    lat: Annotated[
        str | None, Option(help="With --lon: the birds recorded around here.", rich_help_panel=_WHICH)
    ] = None,
    lon: Annotated[str | None, Option(help="Degrees east.", rich_help_panel=_WHICH)] = None,
    radius: Annotated[
        float, Option(min=1, max=3000, help="Kilometres to each side.", rich_help_panel=_WHICH)
    ] = 50,
    max_species: Annotated[
        int | None, Option(min=1, help="Only the area's most recorded species.", rich_help_panel=_WHICH)
    ] = None,
    per_species: Annotated[
        int, Option(min=1, help="At most so many, spread over recordists.", rich_help_panel=_FILTERS)
    ] = 30,
    quality: Annotated[
        str, Option(help="The lowest rating, A to E, or 'any'.", rich_help_panel=_FILTERS)
    ] = "B",
    min_length: Annotated[str, Option(help="Such as 3s.", rich_help_panel=_FILTERS)] = "3s",
    max_length: Annotated[str, Option(help="Such as 90s or 5m.", rich_help_panel=_FILTERS)] = "2m",
    licenses: Annotated[
        list[str] | None,
        Option(
            "--license",
            help="Such as cc0, by or by-nc-sa. Repeatable.",
            show_default="all but no-derivatives",
            rich_help_panel=_FILTERS,
        ),
    ] = None,
    local_only: Annotated[
        bool, Option("--local-only", help="Take none from outside the area.", rich_help_panel=_FILTERS)
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be downloaded.")] = False,
) -> None:
    """Build a training set from Xeno-canto. Set XENO_CANTO_API_KEY first. The same command resumes.

    Example: birdid download --lat 52.1 --lon 4.5 --max-species 80 -o data/
    """
    from birdid.datasets.xeno_canto.api import Filters, around, in_country
    from birdid.datasets.xeno_canto.selection import DownloadRequest, download_dataset
    from birdid.tables import values
    from birdid.tables.time_and_place import typed_metadata

    place = typed_metadata(lat, lon)
    if country and lat:
        raise UsageError("give either --country, or --lat and --lon")
    areas = [in_country(country)] if country else []
    if place.latitude is not None and place.longitude is not None:
        areas = around(place.latitude, place.longitude, radius)
    try:
        lengths = values.parse_duration(min_length), values.parse_duration(max_length)
        filters = Filters.typed(quality, *lengths, licenses or [])
    except ValueError as error:
        raise UsageError(str(error)) from None
    request = DownloadRequest(_species(species or []), areas, filters, per_species, max_species, local_only)
    with progress_bar("Searching" if dry_run else "Downloading") as progress:
        summary = download_dataset(request, output, dry_run, progress)
    _summarise(summary, output, dry_run)


def _species(given: list[str]) -> "list[Species]":
    from birdid.datasets.species_list import read_species
    from birdid.tables.source import TABLE_SUFFIXES
    from birdid.taxonomy.groups import is_unidentified
    from birdid.taxonomy.names import identify

    found = []
    for text in given:
        path = Path(text)
        if not path.exists() and path.suffix.lower() in TABLE_SUFFIXES:
            raise UsageError(f"--species {text}: no such file")
        named = read_species(path) if path.exists() else [identify(text)]
        if not (wildlife := [one for one in named if one.kind == "wildlife" and not is_unidentified(one)]):
            raise UsageError(f"--species {text}: names no species")
        found += wildlife
    return found


def _summarise(summary: "DownloadSummary", output: Path, dry_run: bool) -> None:
    from birdid.datasets.manifest import MANIFEST_NAME

    held = {species: entries for species, entries in summary.recordings.items() if entries}
    if dry_run:
        rows = (
            (one.scientific_name, one.common_name, len(entries), len({entry.recordist for entry in entries}))
            for one, entries in held.items()
        )
        print_table(("Species", "Common name", "Recordings", "Recordists"), rows)
    for reason, count in summary.skipped.most_common():
        say(f"Skipped {count:,}: {reason}")
    if few := [one.scientific_name for one, entries in held.items() if len(entries) < _FEW]:
        say(f"Fewer than {_FEW} recordings: {', '.join(few)}")
    warn(summary.notes + summary.failures, most=50)
    if not held:
        raise BirdidError("no recording was downloaded" if summary.failures else "no recording was found")
    lengths = [entry.length_s for entries in held.values() for entry in entries]
    total = f"{len(lengths):,} recording(s) of {len(held):,} species, {sum(lengths) / 3600:.1f} h"
    if dry_run:
        say(f"{total}; {summary.new:,} still to download")
    else:
        say(f"{total}; {summary.new:,} new. Next: birdid train {quoted(output / MANIFEST_NAME)} -o mine.onnx")
    if summary.failures:
        raise typer.Exit(1)
