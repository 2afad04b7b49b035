"""birdid report"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from birdid.cli.console import progress_bar, say, warn
from birdid.cli.options import AudioFolder, ResultsFolder


def report(
    folder: ResultsFolder,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The page's file.", show_default="RESULTS/report.html")
    ] = None,
    title: Annotated[str | None, Option(help="The page's heading.")] = None,
    min_confidence: Annotated[
        float | None, Option(min=0, max=1, help="In place of the run's threshold.")
    ] = None,
    clips: Annotated[int, Option(min=0, max=10, help="The most sound clips for each species.")] = 3,
    keep_speech: Annotated[
        bool, Option("--keep-speech", help="Also clips in which people are heard.")
    ] = False,
    audio: AudioFolder = None,
) -> None:
    """Write one page to mail: species, activity, best clips, recorder health and methods.

    Example: birdid report results/ --title "Oak Wood, spring 2026"
    """
    from birdid.evidence.rule import open_evidence
    from birdid.report.page import Options, write_report

    with open_evidence(folder, audio) as evidence, progress_bar("Making clips") as progress:
        outcome = write_report(evidence, output, Options(title, min_confidence, clips, keep_speech), progress)
    megabytes = outcome.path.stat().st_size / 1e6
    say(f"Wrote {outcome.path} ({megabytes:.1f} MB): {outcome.species:,} species, {outcome.clips:,} clip(s)")
    if outcome.notes:
        say("\n".join(outcome.notes))
    warn(outcome.failures)
    if outcome.failures:
        raise typer.Exit(1)
