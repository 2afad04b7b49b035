"""birdid predict"""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

from birdid.cli.console import progress_bar, say
from birdid.cli.options import ModelName, Recordings, in_panel

_PLACE, _DETECTIONS, _ANALYSIS = "Time and place", "Detections", "Analysis"


def predict(
    recordings: Recordings,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="Keep the scores and tables here, and resume."),
    ] = None,
    model: ModelName = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what was understood and how long the run would take.")
    ] = False,
    lat: Annotated[str | None, in_panel(_PLACE, "DEGREES", "Latitude; south is negative.")] = None,
    lon: Annotated[str | None, in_panel(_PLACE, "DEGREES", "Longitude; west is negative.")] = None,
    elevation: Annotated[str | None, in_panel(_PLACE, "METRES", "Height above sea level.")] = None,
    date: Annotated[
        str | None, in_panel(_PLACE, "YYYY-MM-DD", "For files without their own.", "--date")
    ] = None,
    time: Annotated[
        str | None, in_panel(_PLACE, "HH:MM", "Local start, for the same files.", "--time")
    ] = None,
    timezone: Annotated[
        str | None, in_panel(_PLACE, "ZONE", "Europe/Paris or UTC-4. Default: that of the position.")
    ] = None,
    recorder_timezone: Annotated[
        str | None, in_panel(_PLACE, "ZONE", "The zone that the recorders' clocks really kept.")
    ] = None,
    date_order: Annotated[
        str | None, in_panel(_PLACE, "ORDER", "dmy, mdy or ymd, where the files' names leave it open.")
    ] = None,
    sites: Annotated[
        Path | None, in_panel(_PLACE, "CSV", "Sites, with folders, positions and zones.")
    ] = None,
    min_confidence: Annotated[
        float | None, in_panel(_DETECTIONS, "0-1", "The threshold. By default, the model's.")
    ] = None,
    range_threshold: Annotated[
        float | None, in_panel(_DETECTIONS, "0-1", "How likely here a species must be. By default, 0.03.")
    ] = None,
    thresholds: Annotated[
        Path | None, in_panel(_DETECTIONS, "CSV", "Thresholds by species, from birdid calibrate.")
    ] = None,
    species: Annotated[Path | None, in_panel(_DETECTIONS, "FILE", "Only these species, one a line.")] = None,
    locale: Annotated[str | None, in_panel(_DETECTIONS, "CODE", "The language of common names: de.")] = None,
    top: Annotated[
        int | None, in_panel(_DETECTIONS, "N", "Rank each recording's N likeliest species.")
    ] = None,
    overlap: Annotated[
        float, in_panel(_ANALYSIS, "SECONDS", "How far windows overlap. By default, 0.")
    ] = 0.0,
    channel: Annotated[str, in_panel(_ANALYSIS, "auto|each|mix|N", "Which channels to score.")] = "auto",
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Find more birds, more slowly.", rich_help_panel=_ANALYSIS)
    ] = False,
    no_embeddings: Annotated[
        bool,
        typer.Option(
            "--no-embeddings", help="Save the space that search and learn need.", rich_help_panel=_ANALYSIS
        ),
    ] = False,
    workers: Annotated[
        int | None, in_panel(_ANALYSIS, "N", "How many cores to use. By default, all.")
    ] = None,
    device: Annotated[
        str, in_panel(_ANALYSIS, "auto|cpu|cuda", "By default, a GPU if there is one.")
    ] = "auto",
    scheduler: Annotated[
        str | None, in_panel(_ANALYSIS, "ADDRESS", "Analyse on the Dask cluster with this scheduler.")
    ] = None,
) -> None:
    """Name the birds in recordings, from one file to a whole season.

    Without -o it prints a table or, into a pipe, CSV.

    Example: birdid predict dawn.wav --lat 52.1 --lon 4.5 --date 2026-05-03

    Example: birdid predict season/ --sites sites.csv -o results/
    """
    options = {"output": output, "model": model, "sites": sites, "lat": lat, "lon": lon}
    options |= {"elevation": elevation, "date": date, "time": time, "timezone": timezone}
    options |= {"recorder_timezone": recorder_timezone, "date_order": date_order}
    reading: dict[str, Any] = {"min_confidence": min_confidence, "thresholds": thresholds, "species": species}
    reading |= {"locale": locale, "top": top}
    if range_threshold is not None:
        reading["range_threshold"] = range_threshold
    analysis = {"overlap": overlap, "workers": workers, "device": device, "scheduler": scheduler}
    analysis |= {"thorough": thorough, "embeddings": not no_embeddings}
    analysis |= {"channel": int(channel) if channel.isdecimal() else channel}
    failed = (_rehearse if dry_run else _run)(recordings, {**options, **reading, **analysis})
    raise typer.Exit(1 if failed else 0)


def _run(recordings: list[str], options: dict[str, Any]) -> bool:
    from birdid.cli.models_command import offer_birdnet
    from birdid.models import catalog

    model, output = options["model"], options["output"]
    if model is None and output and output.exists():
        from birdid.store.scores import has_store

        folder_decides = has_store(output)
    else:
        folder_decides = False
    if model is None and not folder_decides:
        offer_birdnet()
    began = perf_counter()
    with ThreadPoolExecutor(1) as loader:  # The model loads while the rest is imported.
        device: Any = "cpu" if options["scheduler"] else options["device"]
        loading = None if folder_decides else loader.submit(catalog.load, model, device)
        from birdid.cli import predict_output, predict_summary
        from birdid.survey.predict import predict
    if loading and not loading.exception():  # `predict` explains a failure, after any mistake in the options.
        options["model"] = loading.result()
    show = predict_output.TerminalTable() if sys.stdout.isatty() else predict_output.PipedRows()
    logging.disable(logging.ERROR)  # Dask logs a traceback for each failure that we explain in a line.
    try:
        with progress_bar("Analysing") as progress:
            on_files = None if options["output"] else show
            prediction = predict(recordings, progress=progress, on_files=on_files, notify=say, **options)
    except KeyboardInterrupt:
        if options["output"]:
            say("Stopped. The finished files are kept: run the same command to go on.")
        raise
    finally:
        logging.disable(logging.NOTSET)
    with prediction:
        predict_summary.summarise(prediction, perf_counter() - began)
    return prediction.counts.failed > 0


def _rehearse(recordings: list[str], options: dict[str, Any]) -> bool:
    from birdid.cli import predict_output, predict_summary
    from birdid.survey.dry_run import dry_run

    with progress_bar("Reading headers") as progress:
        forecast = dry_run(recordings, progress=progress, **options)
    with forecast.results as results:
        (predict_output.print_sites if sys.stdout.isatty() else predict_output.pipe_files)(results)
        predict_summary.summarise_forecast(forecast)
    return forecast.counts.failed > 0
