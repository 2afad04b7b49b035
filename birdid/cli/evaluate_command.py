"""birdid evaluate"""

import json
from pathlib import Path
from typing import Annotated

import typer

from birdid.cli.console import progress_bar, warn
from birdid.cli.options import Annotations, Data, in_panel
from birdid.files import check_output

_TRUTH, _PREDICTIONS, _OUTPUT = "Labels", "Predictions", "Output"


def evaluate(
    data: Data,
    model: Annotated[
        list[str] | None,
        typer.Option("--model", "-m", metavar="NAME", help="A model's name or file. Repeat it to compare."),
    ] = None,
    annotations: Annotations = None,
    detections: Annotated[
        list[Path] | None,
        typer.Option(
            help="Score a tool's detections or a BirdCLEF submission: a file or a folder. Repeatable."
        ),
    ] = None,
    split: Annotated[
        str | None,
        in_panel(_TRUTH, "NAME", "train, valid, test or all. By default, what DATA holds back, or all."),
    ] = None,
    segment: Annotated[float | None, in_panel(_TRUTH, "SECONDS", "For timed labels. By default, 5.")] = None,
    all_labelled: Annotated[
        bool, in_panel(_TRUTH, None, "Count files that the timed labels omit as quiet.", "--all-labelled")
    ] = False,
    species: Annotated[Path | None, in_panel(_TRUTH, "FILE", "Only these species, one a line.")] = None,
    candidates: Annotated[
        Path | None, in_panel(_PREDICTIONS, "CSV", "The species that may be predicted for each recording.")
    ] = None,
    no_metadata: Annotated[
        bool, in_panel(_PREDICTIONS, None, "Ignore place and date.", "--no-metadata")
    ] = False,
    lat: Annotated[str | None, in_panel(_PREDICTIONS, "DEGREES", "Latitude of all recordings.")] = None,
    lon: Annotated[str | None, in_panel(_PREDICTIONS, "DEGREES", "Their longitude.")] = None,
    date: Annotated[
        str | None, in_panel(_PREDICTIONS, "YYYY-MM-DD", "For those without their own.", "--date")
    ] = None,
    min_confidence: Annotated[
        float | None, in_panel(_PREDICTIONS, "0-1", "For precision and recall. By default, the model's.")
    ] = None,
    thorough: Annotated[
        bool, in_panel(_PREDICTIONS, None, "Score as `predict --thorough` does.", "--thorough")
    ] = False,
    as_json: Annotated[bool, in_panel(_OUTPUT, None, "Print one JSON object.", "--json")] = False,
    top: Annotated[
        list[int] | None, in_panel(_OUTPUT, "K", "Top-K besides 1 and 5. Repeatable.", min=1)
    ] = None,
    bootstrap: Annotated[
        int, in_panel(_OUTPUT, "N", "Resamples for the intervals: 1000, or 0 for none.", min=0, max=100_000)
    ] = 1000,
    seed: Annotated[int, in_panel(_OUTPUT, "N", "Decides the resamples.", min=0)] = 0,
    per_species: Annotated[Path | None, in_panel(_OUTPUT, "CSV", "Write a row for each species.")] = None,
    plots: Annotated[
        Path | None, in_panel(_OUTPUT, "FOLDER", "Draw measures, species and confusions.")
    ] = None,
    submission: Annotated[
        Path | None, in_panel(_OUTPUT, "FILE", "Write BirdCLEF's submission lines.")
    ] = None,
) -> None:
    """Measure how well models, or another tool's detections, agree with labels.

    Example: birdid evaluate data/recordings.csv --model mine.onnx --split valid

    Example: birdid evaluate audio/ --annotations labels.csv -m birdnet-2.4 -m mine.onnx
    """
    from birdid.cli import evaluate_output
    from birdid.datasets.dataset import resolve
    from birdid.evaluation.evaluate import evaluate as score

    if plots:  # Imported first, so that a missing matplotlib is noticed before the work.
        from birdid.evaluation.plots import write_plots
    inputs = [*resolve(data, annotations), *(detections or []), *map(Path, model or []), species, candidates]
    for output in filter(None, (per_species, submission)):
        check_output(output, inputs)
    with progress_bar("Scoring") as progress:
        evaluation = score(
            data,
            model,
            annotations=annotations,
            detections=detections,
            split=split,
            metadata=not no_metadata,
            lat=lat,
            lon=lon,
            date=date,
            species=species,
            candidates=candidates,
            min_confidence=min_confidence,
            segment_s=segment,
            all_labelled=all_labelled,
            thorough=thorough,
            top=top or (),
            bootstrap=bootstrap,
            seed=seed,
            submission=submission,
            progress=progress,
        )
    warn(evaluation.problems)
    warn(evaluate_output.missing_species(evaluation))
    if as_json:
        print(json.dumps(evaluation.as_dict(), ensure_ascii=False))
    else:
        evaluate_output.print_evaluation(evaluation)
    if per_species:
        evaluate_output.write_per_species(evaluation, per_species)
    if plots:
        write_plots(evaluation, plots)
    raise typer.Exit(1 if evaluation.left_out else 0)
