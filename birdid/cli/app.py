"""The entry point: finds the command, and turns failures into messages and exit codes."""

import atexit
import errno
import gc
import importlib
import io
import keyword
import os
import sys
from pathlib import PureWindowsPath
from typing import Annotated

import typer

from birdid.cli.birdnet_flags import refuse_birdnet_flags
from birdid.cli.console import with_flags
from birdid.errors import BirdidError, UsageError

# Each has a module NAME_command, with a function or a typer group of that name.
COMMANDS = {
    "Survey": ["predict", "export", "report", "review", "calibrate", "import", "species"],
    "Search and learn": ["search", "learn"],
    "Models": ["models", "embed"],
    "Training": ["download", "preprocess", "train", "recipes", "evaluate", "ensemble"],
}
TRAINING_PACKAGES = {"torch", "torchaudio", "torchvision", "timm", "hyperopt", "onnxscript", "matplotlib"}


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("birdid", version("birdid"))
        raise typer.Exit


def _birdid(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Tells which birds are in your recordings.

    Example: birdid predict recordings/ --lat 52.1 --lon 4.5 --date 2026-05-03
    """


def build_app(only: str | None = None) -> typer.Typer:
    """The whole command line or, to start faster, `only` one of its commands."""
    app = typer.Typer(
        callback=_birdid,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    panels = {name: panel for panel, names in COMMANDS.items() for name in names}
    for name in [only] if only in panels else panels:
        in_python = f"{name}_" if keyword.iskeyword(name) else name
        command = getattr(importlib.import_module(f"birdid.cli.{name}_command"), in_python)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panels[name])
        else:
            app.command(name, rich_help_panel=panels[name])(command)
    return app


def _fail(message: str, exit_code: int) -> None:
    print(f"Error: {with_flags(message)}", file=sys.stderr)
    sys.exit(exit_code)


def _in_windows_powershell() -> bool:
    """The PowerShell that comes with Windows, version 5, adds a folder of the user's to this variable."""
    folders = map(PureWindowsPath, os.environ.get("PSMODULEPATH", "").split(";"))
    home = os.environ.get("USERPROFILE", "")
    return any(
        folder.is_relative_to(home) and folder.parent.name == "WindowsPowerShell" for folder in folders
    )


def _write_utf8() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # That shell reads a pipe in a DOS code page, unless it starts with a byte-order mark.
            marked = not stream.isatty() and _in_windows_powershell()
            stream.reconfigure(encoding="utf-8-sig" if marked else "utf-8", errors="surrogateescape")


def main(arguments: list[str] | None = None) -> None:
    words = sys.argv[1:] if arguments is None else arguments
    command = words[0] if words else None
    # birdid keeps every core busy itself; BLAS threads of numpy's would only compete with it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments is None:
        # Searching the imported modules for cycles takes a seventh of a second, as they load and at the exit.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    _write_utf8()
    try:
        if command == "predict":
            refuse_birdnet_flags(words)
        # Only when it reads the arguments itself does typer expand * and ~, as Windows' shells do not.
        build_app(command)(arguments, prog_name="birdid")
    except BirdidError as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        if os.name == "nt" and error.errno == errno.EINVAL and not error.filename:
            # Windows' word for a pipe whose reader has left. The flush at the exit would meet it again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_PACKAGES:
            raise
        without = (
            "\nTraining on top of a model needs no torch: add --base birdnet-2.4"
            if command == "train"
            else ""
        )
        _fail(f'this needs {error.name}. In the birdid folder, run: pip install ".[train]"{without}', 1)
