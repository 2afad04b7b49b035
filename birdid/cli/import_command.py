"""birdid import"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from birdid.cli.console import print_table, say, warn
from birdid.cli.options import ResultsFolder
from birdid.wording import counted, listed, quoted


def import_(
    folder: ResultsFolder,
    sources: Annotated[
        list[Path],
        Argument(help="A filled queue.csv, Raven tables, Audacity labels, or folders of sorted clips."),
    ],
    reviewer: Annotated[str, Option(help="Who gave them, where the file does not say.")] = "",
) -> None:
    """Take in verdicts and labels from a colleague or another program.

    Example: birdid import results/ pack/queue.csv --reviewer Ana
    """
    from birdid.evidence import importing, queues
    from birdid.evidence.agreement import agreement
    from birdid.evidence.rule import open_evidence
    from birdid.survey.folder import rewrite_tables

    with open_evidence(folder) as evidence:
        warn(evidence.caveats())
        summary = importing.import_labels(evidence, sources, reviewer)
        if summary.added:
            warn(rewrite_tables(evidence))
        pairs, disputed = agreement(evidence), len(queues.disagreements(evidence))
    warn(summary.problems)
    counts = [
        (summary.known, "were there already"),
        (summary.unanswered, "had no verdict"),
        (len(summary.problems), "left out"),
    ]
    rest = "".join(f"; {number:,} {words}" for number, words in counts if number)
    say(f"Imported {counted(summary.added, 'label')}{rest}.")
    if summary.new_names:
        say(f"Names that birdid did not know, kept as they are: {listed(summary.new_names, 20)}")
    if pairs:
        rows = [
            (
                *(name or "(no name)" for name in (one.first, one.second)),
                one.shared,
                f"{one.agreed / one.shared:.0%}",
                "" if one.kappa is None else f"{one.kappa:.2f}",
            )
            for one in pairs
        ]
        print_table(("Reviewer", "With", "Clips", "Agree", "Kappa"), rows)
    if disputed:
        say(
            f"Reviewers disagree on {counted(disputed, 'clip')}."
            f" To settle them: birdid review {quoted(folder)}"
        )
    if summary.added:
        say(f"Next: birdid export {quoted(folder)} --format species")
    if summary.problems:
        raise typer.Exit(1)
