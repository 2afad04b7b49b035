"""birdid search"""

import sys
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from birdid.cli.console import print_table, progress_bar, say, warn
from birdid.cli.options import AudioFolder, ResultsFolder, in_panel
from birdid.errors import UsageError
from birdid.wording import counted, quoted

if TYPE_CHECKING:
    from birdid.evidence.rule import Evidence
    from birdid.evidence.search import Example, Hit

_EXAMPLES, _FILTERS, _HITS = "Examples", "Filters", "Hits"


def search(
    folder: ResultsFolder,
    like: Annotated[
        list[Path] | None, in_panel(_EXAMPLES, "FILE", "Any audio file, or one of the survey's. Repeatable.")
    ] = None,
    start: Annotated[
        list[str] | None, in_panel(_EXAMPLES, "SECONDS", "Where the call begins. One for each --like.")
    ] = None,
    end: Annotated[list[str] | None, in_panel(_EXAMPLES, "SECONDS", "Where it ends.")] = None,
    species: Annotated[
        list[str] | None, in_panel(_EXAMPLES, "NAME", "Its right labels, or else its best detections.")
    ] = None,
    site: Annotated[list[str] | None, in_panel(_FILTERS, "NAME", "Repeatable.")] = None,
    first: Annotated[str | None, in_panel(_FILTERS, "DATE", "The first local date.", "--from")] = None,
    last: Annotated[str | None, in_panel(_FILTERS, "DATE", "The last local date.", "--to")] = None,
    hours: Annotated[str | None, in_panel(_FILTERS, "FROM-TO", "Local times, such as 20:00-04:00.")] = None,
    top: Annotated[int, in_panel(_HITS, "N", "How many; 50 by default.")] = 50,
    name: Annotated[
        str | None, in_panel(_HITS, "NAME", "With -o: the species to judge the hits for.", "--as")
    ] = None,
    output: Annotated[
        Path | None, in_panel(_HITS, "FOLDER", "Write the hits as a queue to listen to.", "--output", "-o")
    ] = None,
    keep_speech: Annotated[
        bool, in_panel(_HITS, None, "With -o: also clips in which people are heard.", "--keep-speech")
    ] = False,
    audio: AudioFolder = None,
) -> None:
    """Find the windows of a season that sound like an example.

    Example: birdid search results/ --like call.wav --start 12.5 --end 14
    """
    from birdid.evidence import search as searching
    from birdid.evidence.filters import typed_filter, typed_species
    from birdid.evidence.rule import open_evidence

    examples = _examples(like or [], start or [], end or [])
    if not examples and not species:
        raise UsageError(f"give an example: birdid search {quoted(folder)} --like call.wav")
    if name and not output:
        raise UsageError("--as names the hits of a queue. Add: -o hits")
    if output and not name and len(species or ()) != 1:
        raise UsageError('a queue asks about one species. Name it, such as: --as "Spring Peeper"')
    with open_evidence(folder, audio) as evidence:
        results, notes = evidence.results, list[str]()
        only = typed_filter(evidence, notes, site=site or None, first_date=first, last_date=last, hours=hours)
        named = typed_species(evidence, species, notes) if species else []
        warn(notes)
        examples += [example for one in named for example in searching.examples_of(evidence, one)]
        fill_missing_embeddings(evidence)
        hits = searching.search(results, examples, only, top)
        warn(results.caveats())
        if not hits:
            say("No recording with sound lies at those sites, dates and times.")
        if output and hits:
            _write_queue(evidence, hits, name or named[0].scientific_name, output, keep_speech)
        else:
            _print(hits)


def fill_missing_embeddings(evidence: "Evidence") -> None:
    results = evidence.results
    missing = sum(not file.has_embeddings for file in results.files if file.status != "failed")
    if not missing or not results.card.gives_embeddings:
        return
    from birdid.survey.backfill import fill_embeddings

    say(f"Making the embeddings of {counted(missing, 'recording')}, once. It takes as long as predict did.")
    with progress_bar("Embedding") as progress:
        errors = fill_embeddings(results, progress=progress)
    warn((f"{error}; left out" for error in errors), most=5)
    evidence.refresh()


def _examples(files: list[Path], starts: list[str], ends: list[str]) -> "list[Example]":
    from birdid.evidence.search import Example
    from birdid.tables.values import parse_option, parse_seconds

    for flag, given in (("--start", starts), ("--end", ends)):
        if given and len(given) != len(files):
            raise UsageError(f"give one {flag} for each --like, or none")
    return [
        Example(
            file, parse_option("--start", start, parse_seconds), parse_option("--end", end, parse_seconds)
        )
        for file, start, end in zip_longest(files, starts, ends)
    ]


def _print(hits: "list[Hit]") -> None:
    from birdid.evidence.search import HIT_COLUMNS, hit_row
    from birdid.tables.writing import CsvWriter

    if not sys.stdout.isatty():
        CsvWriter(sys.stdout, HIT_COLUMNS).write(map(hit_row, hits))
    elif hits:
        rows = [
            (file.name, f"{start_s:g} to {end_s:g}", f"{similarity:.2f}", file.site_or_folder)
            for file, start_s, end_s, similarity in hits
        ]
        print_table(("File", "Seconds", "Similarity", "Site"), rows)
        say('To listen to them and give verdicts, add: --as "ITS NAME" -o hits')


def _write_queue(evidence: "Evidence", hits: "list[Hit]", name: str, output: Path, keep_speech: bool) -> None:
    from birdid.evidence import queues
    from birdid.export import formats
    from birdid.taxonomy.names import NameIndex, identify

    index = NameIndex(evidence.species)
    known = index.find(name)
    species = identify(name) if known is None else evidence.species[known]
    if known is None:
        say(
            f"{species.name} is new to this survey."
            + f" Check the name: {index.explain(name)}" * index.is_near(species)
        )
    clips = tuple(queues.windows(evidence, species, [hit[:3] for hit in hits]))
    summary = formats.export(evidence, "queue", output, clips=clips, per_species=0, keep_speech=keep_speech)
    warn(summary.failures)
    if summary.rows < len(hits) and not summary.failures:
        say(f"Withheld {len(hits) - summary.rows}, because people can be heard. To have them: --keep-speech")
    say(f"Wrote {counted(summary.rows, 'clip')}. Open {output / 'index.html'}, judge, and save queue.csv.")
    say(f"Then: birdid import {quoted(evidence.results.folder)} queue.csv")
    if summary.failures:
        raise typer.Exit(1)
