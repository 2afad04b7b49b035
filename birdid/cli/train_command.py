"""birdid train"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from birdid.cli.console import console, progress_bar, say, warn
from birdid.cli.options import Annotations, Data
from birdid.errors import UsageError
from birdid.wording import quoted

if TYPE_CHECKING:
    from birdid.training.loop import Observer

_LOG_EVERY_S = 60


@contextmanager
def _watching() -> Iterator["Observer"]:
    """A bar on a terminal; in a log, a line a minute."""
    from rich.progress import Progress

    from birdid.training.loop import Observer, TrainingProgress

    logged = time.monotonic()
    with Progress(console=console(), transient=True, disable=not console().is_terminal) as bar:
        task = bar.add_task("Reading", total=1)

        def show(status: TrainingProgress) -> None:
            nonlocal logged
            loss = "" if status.loss is None else f", update {status.update}, loss {status.loss:.3f}"
            bar.update(task, completed=status.done, description=status.stage.capitalize() + loss)
            if not console().is_terminal and time.monotonic() - logged > _LOG_EVERY_S:
                say(f"{status.stage}: {status.done:.0%}{loss}")
                logged = time.monotonic()

        yield Observer(show, say)


def _train_base(
    data: Path, annotations: Path | None, base: str, output: Path, only_new: bool, seed: int
) -> None:
    from birdid.cli.learn_command import show_effects
    from birdid.training.transfer.train_base import train_base

    with progress_bar("Analysing") as progress:
        outcome = train_base(
            data, output, base, annotations=annotations, only_new=only_new, seed=seed, progress=progress
        )
    show_effects(outcome.effects, outcome.tested_on, outcome.card.min_confidence)
    warn([*outcome.problems, *outcome.notes])
    _finish(output, left_out=bool(outcome.problems))


def _finish(output: Path, left_out: bool = False, at_chance: bool = False) -> None:
    if at_chance:
        warn([f"Wrote {output}, which is not fit for use."])
    else:
        say(f"Wrote {output}. Use it with: birdid predict RECORDINGS --model {quoted(output)}")
    if left_out:
        warn(["Part of the data was left out, as listed above."])
    if left_out or at_chance:
        raise typer.Exit(1)


def train(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    recipe: Annotated[str | None, typer.Option(help="A name from `birdid recipes`, or a TOML file.")] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one key of the recipe.")
    ] = None,
    annotations: Annotations = None,
    start_from: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="MODEL",
            help="A model to train further, a Born-Again teacher, or each half of a joint model.",
        ),
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Add DATA's species to this model, in seconds.")
    ] = None,
    only_new: Annotated[
        bool, typer.Option("--only-new", help="With --base: keep only DATA's species.")
    ] = False,
    time_limit: Annotated[
        str | None, typer.Option(help="Finish in about this time, such as 30m or 2h.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides every random choice.")] = 0,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or mps.")] = "auto",
) -> None:
    """Train a model. After a kill, the same command resumes.

    With --base it adds species to an existing model, and needs no torch.

    Example: birdid train prepared/ -o mine.onnx --time-limit 30m

    Example: birdid train examples/ --base birdnet-2.4 -o mine.onnx
    """
    from birdid.datasets.dataset import resolve
    from birdid.files import check_output
    from birdid.tables.values import parse_duration, parse_option
    from birdid.training.recipe import DEFAULT, load_recipe, parse_change

    check_output(output, resolve(data, annotations))
    if base:
        if recipe or changes or start_from:
            raise UsageError("--base builds on an existing model, and takes no --recipe, --set or --from")
        _train_base(data, annotations, base, output, only_new, seed)
        return
    if only_new:
        raise UsageError("--only-new goes with --base")
    chosen = load_recipe(recipe or DEFAULT, **dict(map(parse_change, changes or [])))
    limit_s = parse_option("--time-limit", time_limit, parse_duration)
    from birdid.training.train import run_training

    with _watching() as observer:
        outcome = run_training(
            data,
            output,
            chosen,
            annotations=annotations,
            start_from=start_from or (),
            time_limit_s=limit_s,
            seed=seed,
            device=device,
            observer=observer,
        )
    if os.environ.get("RANK", "0") == "0":  # under torchrun, the process that wrote it
        _finish(output, bool(outcome.left_out), outcome.at_chance)
