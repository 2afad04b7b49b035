"""Finding a model by name or path, and the user's choice of a default."""

import os
from pathlib import Path

import platformdirs

from birdid.errors import UsageError
from birdid.files import replacing
from birdid.models.graph import Device
from birdid.models.model import Model

BUNDLED = "birdid-mini"
SPEECH_MODEL = "birdid-mini-1"
"""The bundled model's first version, which is the better at hearing voices."""
WORLDWIDE = ("birdnet-2.4", "birdnet-3.0", "perch-2")
"""In the order in which one becomes the default."""

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel holds the weights inside the package; a checkout holds them beside it.
_WEIGHTS = _PACKAGE / "weights" if (_PACKAGE / "weights").is_dir() else _PACKAGE.parent / "weights"


def home() -> Path:
    return Path(os.environ.get("BIRDID_HOME") or platformdirs.user_data_path("birdid", appauthor=False))


def models_folder() -> Path:
    return home() / "models"


def installed() -> dict[str, Path]:
    return {
        path.stem: path for folder in (_WEIGHTS, models_folder()) for path in sorted(folder.glob("*.onnx"))
    }


def named(name: str) -> Path | None:
    """The installed model of this name, in any letter case."""
    return next((path for known, path in installed().items() if known.lower() == name.lower()), None)


def _choice_file() -> Path:
    return home() / "default-model"


def chosen_default() -> str | None:
    """The name or path given to `use`, if it has been called."""
    return os.fsdecode(_choice_file().read_bytes()).strip() if _choice_file().is_file() else None


def default() -> str:
    """The user's choice, or else an installed worldwide model, or else the bundled one."""
    return chosen_default() or next(filter(named, WORLDWIDE), BUNDLED)


def use(name_or_path: str | Path) -> None:
    path = load(name_or_path).path
    choice = path.stem if installed().get(path.stem) == path else path.resolve()
    with replacing(_choice_file()) as temporary:
        temporary.write_bytes(os.fsencode(choice))


def forget_default() -> None:
    _choice_file().unlink()


def locate(name_or_path: str | Path | None = None) -> Path:
    if str(name_or_path).lower().endswith(".tflite"):
        raise UsageError(
            f"{name_or_path}: birdid cannot run a TFLite file. Convert BirdNET's own with `birdid models "
            "install birdnet-2.4 --from FOLDER`, and redo a custom classifier with `birdid train --base`."
        )
    if isinstance(name_or_path, Path) and name_or_path.is_file():
        return name_or_path
    wanted = str(name_or_path or default())
    if path := named(wanted):
        return path
    if Path(wanted).is_file():
        return Path(wanted)
    if name_or_path is None:
        advice = f"It is your default; choose another with: birdid models use {BUNDLED}"
    elif wanted.lower() in WORLDWIDE:
        advice = f"Get it with: birdid models install {wanted.lower()}"
    else:
        advice = f"Installed: {', '.join(installed())}"
    raise UsageError(f"there is no model or model file '{wanted}'. {advice}")


def load(name_or_path: str | Path | Model | None = None, device: Device = "auto") -> Model:
    """Open a model by name or path; without one, the `default`."""
    return name_or_path if isinstance(name_or_path, Model) else Model(locate(name_or_path), device)
