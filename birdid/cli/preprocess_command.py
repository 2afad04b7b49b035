"""birdid preprocess"""

from pathlib import Path
from typing import Annotated

import typer

from birdid.cli.console import progress_bar, say, warn
from birdid.cli.options import Annotations, Data
from birdid.wording import quoted


def preprocess(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the decoded audio.")],
    annotations: Annotations = None,
    sample_rate: Annotated[int, typer.Option(min=4000, help="The highest sample rate to keep.")] = 32_000,
) -> None:
    """Decode a data set once, for many training runs.

    Example: birdid preprocess data/recordings.csv -o prepared/
    """
    from birdid.datasets.dataset import read_dataset
    from birdid.training.prepare import describe, prepare

    dataset = read_dataset(data, annotations)
    with progress_bar("Decoding") as progress:
        prepared = prepare(dataset, output, sample_rate, progress)
    warn(prepared.problems, most=200)
    for line in describe(prepared):
        say(line)
    say(f"Next: birdid train {quoted(output)} -o mine.onnx")
    if prepared.left_out:
        raise typer.Exit(1)
