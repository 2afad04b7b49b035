"""birdid embed"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from birdid.cli.console import progress_bar, say, warn
from birdid.cli.options import ModelName, Recordings
from birdid.errors import AudioError, UsageError


def embed(
    recordings: Recordings,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A .csv, or a .npy with a table of its rows."),
    ],
    model: ModelName = None,
    overlap: Annotated[float, typer.Option(metavar="SECONDS", help="How far windows overlap.")] = 0.0,
) -> None:
    """Write a model's embedding of each window, for clustering, search or a classifier of your own.

    Example: birdid embed recordings/ --model birdnet-2.4 -o embeddings.npy
    """
    from birdid.audio.find import find_audio
    from birdid.models import catalog
    from birdid.survey.embedding_export import Embedded, write_embeddings
    from birdid.survey.embedding_export import embed as embed_files

    paths = find_audio(recordings)
    if not paths:
        raise UsageError(f"no recordings in {', '.join(recordings[:3])}")
    failures, notes = list[str](), list[str]()

    def readable() -> Iterator[Embedded]:
        with progress_bar("Embedding") as progress:
            for file in embed_files(paths, catalog.load(model), overlap, progress):
                if isinstance(file, AudioError):
                    failures.append(str(file))
                else:
                    notes.extend(f"{file.path}: {note}" for note in file.notes)
                    yield file

    try:
        written = write_embeddings(output, readable())
    finally:
        warn(failures + notes)
    say(f"Wrote {' and '.join(map(str, written))}: {len(paths) - len(failures)} of {len(paths)} recordings.")
    raise typer.Exit(1 if failures else 0)
