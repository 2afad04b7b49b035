"""birdid ensemble"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from birdid.cli.console import print_table, progress_bar, say, warn
from birdid.cli.options import Annotations
from birdid.errors import UsageError
from birdid.wording import quoted

if TYPE_CHECKING:
    from birdid.training.ensemble.blend import Blend, Score


def _print(blend: "Blend") -> None:
    def row(name: str, score: "Score", *weights: float | None) -> list[str]:
        shown = ("" if weight is None else f"{weight:.3f}" if weight else "0" for weight in weights)
        return [name, f"{score.map_fg:.3f}", f"{score.map_bg:.3f}", *shown]

    rows = [row(part.model, part.alone, part.audio_weight, part.place_weight) for part in blend.parts]
    rows.append(row("Equal weights", blend.equal))
    if blend.trials:
        rows.append(row("Searched, on the same recordings", blend.fitted))
    rows.append(row("Searched, cross-validated" if blend.trials else "As written", blend.held_out))
    print_table(
        [f"{blend.recordings:,} recordings", "MAP-fg", "MAP-bg", "Audio weight", "Place weight"], rows
    )
    interval = " (95%: {:+.3f} to {:+.3f})".format(*blend.gain_interval) if blend.gain_interval else ""
    kind = "Cross-validated gain" if blend.trials else "Gain"
    say(f"{kind} over the best model alone: {blend.gain:+.3f}{interval}")
    if (
        blend.trials
        and blend.held_out.map_fg + blend.held_out.map_bg < blend.equal.map_fg + blend.equal.map_bg
    ):
        say("Equal weights did better than the search on recordings that it had not seen: try --equal")


def ensemble(
    models: Annotated[list[str], typer.Argument(help="Names or files of models.", show_default=False)],
    data: Annotated[Path, typer.Option(help="Labelled recordings, in any form that train takes.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    annotations: Annotations = None,
    split: Annotated[str, typer.Option(help="The part of DATA to use: valid, test, train or all.")] = "valid",
    equal: Annotated[
        bool, typer.Option("--equal", help="Give all models one weight, without a search.")
    ] = False,
    weights: Annotated[str | None, typer.Option(help="A weight for each model instead: 1,0.33")] = None,
    trials: Annotated[
        int | None, typer.Option(min=1, help="By default 100 for each network, and 1000 at most.")
    ] = None,
    folds: Annotated[int, typer.Option(min=2, help="For the cross-validation.")] = 3,
    seed: Annotated[int, typer.Option(min=0, help="Decides every random choice.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Join models into one, with weights that are searched on labelled recordings.

    Example: birdid ensemble a.onnx b.onnx place.onnx --data prepared/ -o blend
    """
    import msgspec

    from birdid.training.ensemble.blend import ensemble as join

    if equal + bool(weights) + bool(trials) > 1:
        raise UsageError("choose one of --equal, --weights and --trials")
    try:
        given = [float(weight) for weight in weights.split(",")] if weights else None
    except ValueError:
        raise UsageError(f"--weights takes numbers between commas, such as 1,0.33, not {weights}") from None
    with progress_bar("Scoring, then searching") as progress:
        blend = join(
            models,
            data,
            output,
            annotations=annotations,
            split=split,
            weights=[1.0] * len(models) if equal else given,
            trials=trials,
            folds=folds,
            seed=seed,
            scoring=lambda done, total: progress(done, 2 * total),
            searching=lambda done, total: progress(total + done, 2 * total),
        )
    warn(blend.problems)
    if as_json:
        print(json.dumps({"format": 1, **msgspec.to_builtins(blend)}, ensure_ascii=False))
    else:
        _print(blend)
    say(f"Wrote {output}. Use it with: birdid predict RECORDINGS --model {quoted(output)}")
    raise typer.Exit(1 if blend.left_out else 0)
