"""birdid report"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from birdid.cli.console import progress_bar, say, warn
from birdid.cli.options import AudioFolder, ResultsFolder
from birdid.wording import counted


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
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also write every chart as SVG, with its numbers as CSV.")
    ] = None,
    exact_positions: Annotated[
        bool, Option("--exact-positions", help="Give the sites' coordinates, also in the names of files.")
    ] = False,
    audio: AudioFolder = None,
) -> None:
    """Write one page to mail: each site's species, activity, best clips, recorder health and methods.

    Example: birdid report results/ --title "Oak Wood, spring 2026"
    """
    from birdid.evidence.rule import open_evidence
    from birdid.report.page import ReportOptions, write_report

    options = ReportOptions(title, min_confidence, clips, keep_speech, exact_positions, figures)
    with open_evidence(folder, audio) as evidence, progress_bar("Making clips") as progress:
        written = write_report(evidence, output, options, progress)
    megabytes = written.path.stat().st_size / 1e6
    say(
        f"Wrote {written.path} ({megabytes:.1f} MB): {written.species:,} species,"
        f" {written.confirmed:,} confirmed, {counted(written.clips, 'clip')}"
    )
    if figures:
        say(f"Wrote {counted(written.charts, 'chart')} in {figures}, as SVG and CSV")
    if written.notes:
        say("\n".join(written.notes))
    warn(written.failures)
    if written.failures:
        raise typer.Exit(1)
