"""birdid learn"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from birdid.cli.console import print_table, progress_bar, say, warn
from birdid.cli.options import AudioFolder, ResultsFolder
from birdid.cli.search_command import fill_missing_embeddings
from birdid.errors import UsageError
from birdid.wording import quoted

if TYPE_CHECKING:
    from birdid.store.learned import Effect


def learn(
    folder: ResultsFolder,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Also write a model file, for the next season.")
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Go back to the model's own scores. Labels stay.")] = False,
    audio: AudioFolder = None,
) -> None:
    """Learn from the labels, and rescore the season without its audio.

    Example: birdid learn results/ -o local.onnx
    """
    from birdid.evidence.rule import open_evidence
    from birdid.survey.folder import rewrite_tables
    from birdid.training.transfer import learn as learning
    from birdid.training.transfer.fit import CROSS_VALIDATED

    if undo and output:
        raise UsageError("--undo writes no model. Leave out -o")
    with open_evidence(folder, audio) as evidence:
        if undo:
            with progress_bar("Rescoring") as progress:
                forgot = learning.forget(evidence, progress)
            warn(rewrite_tables(evidence))
            say(
                "The model's own scores count again. The labels stay."
                if forgot
                else "Nothing had been learned."
            )
            return
        learning.check_labelled(evidence)
        fill_missing_embeddings(evidence)
        with progress_bar("Rescoring") as progress:
            learned = learning.learn(evidence, output, progress)
        show_effects(learned.effects, CROSS_VALIDATED, evidence.results.card.min_confidence)
        warn([*evidence.caveats(), *learned.notes, *rewrite_tables(evidence)])
    if applied := sum(effect.applied for effect in learned.effects):
        say(f"Rescored {applied} species. Check their new detections with: birdid review {quoted(folder)}")
        say(f"To take it back: birdid learn {quoted(folder)} --undo")
    else:
        say(
            "No species gains, so the model's own scores count."
            f" Give more verdicts: birdid review {quoted(folder)}"
        )
    if output:
        say(f"Wrote {output}. Use it with: birdid predict RECORDINGS --model {quoted(output)}")


def show_effects(effects: Sequence["Effect"], tested_on: str, threshold: float) -> None:
    columns = ("Species", "Found", "False alarms", "Ranking", "Outcome")
    print_table(columns, [(one.species.name, *_cells(one), _outcome(one)) for one in effects])
    say(f"Before -> after, on {tested_on}. Found and false alarms count from confidence {threshold:g}.")
    for one in effects:
        if not one.applied:
            say(f"{one.species.name} was left alone: {one.reason}.")


def _outcome(effect: "Effect") -> str:
    if not effect.applied:
        return "left alone"
    return ("new" if effect.new else "corrected") + ("" if effect.after else ", untested")


def _cells(effect: "Effect") -> tuple[str, str, str]:
    tests = [one for one in (effect.before, effect.after) if one]
    right, wrong = (tests[0].right, tests[0].wrong) if tests else (effect.right, effect.wrong)
    found = " -> ".join(str(one.found) for one in tests) or "?"
    false_alarms = " -> ".join(str(one.false_alarms) for one in tests) or "?"
    return (
        f"{found} of {right}" if right else "",
        f"{false_alarms} of {wrong}" if wrong else "",
        " -> ".join(f"{one.average_precision:.2f}" for one in tests if one.average_precision is not None),
    )
