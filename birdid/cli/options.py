"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Recordings = Annotated[list[str], Argument(help="Files, folders or patterns.", show_default=False)]
ModelName = Annotated[str | None, Option("--model", "-m", metavar="NAME", help="A model's name or file.")]
ResultsFolder = Annotated[Path, Argument(metavar="RESULTS", help="The folder that predict -o wrote.")]
AudioFolder = Annotated[Path | None, Option(help="Where the recordings are now, if they have moved.")]
Data = Annotated[
    Path, Argument(help="A prepared folder, a manifest, class folders, or audio with timed labels.")
]
Annotations = Annotated[Path | None, Option(help="Timed labels for the audio in DATA.")]


def in_panel(panel: str, metavar: str | None, text: str, *names: str, **limits: Any) -> Any:
    """An option under a heading of the help. Its `text` says what the default is."""
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **limits)
