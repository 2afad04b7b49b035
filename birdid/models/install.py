"""Putting models into the user's folder, and taking them out."""

import re
import shutil
import tempfile
from functools import partial
from pathlib import Path
from urllib.parse import quote

import msgspec

from birdid.errors import BirdidError, UsageError
from birdid.fetch import DownloadError, fetch
from birdid.files import replacing
from birdid.models import catalog, custom
from birdid.models.birdnet import v24, v30
from birdid.models.file import write_model
from birdid.models.source import Download, Source
from birdid.progress import Progress, no_progress

PUBLISHED = {v24.NAME: v24, v30.NAME: v30}
"""Each module has DESCRIPTION, LICENSE, ADDRESS, DOWNLOADS and convert(source)."""


def install(name: str, source: Path | None = None, progress: Progress = no_progress) -> list[str]:
    """Convert a published model from `source`, or else from the makers' record. Returns any warnings."""
    if name not in PUBLISHED:
        raise UsageError(f"birdid can install {' and '.join(PUBLISHED)}, not '{name}'")
    published = PUBLISHED[name]
    catalog.models_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="birdid-") as folder:
        if source is None:
            _download(name, published.ADDRESS, published.DOWNLOADS, Path(folder), progress)
        card, parts, notes = published.convert(Source(source or Path(folder)))
    write_model(_path(name), card, parts)
    return notes


def _download(
    name: str, address: str, downloads: tuple[Download, ...], folder: Path, progress: Progress
) -> None:
    def report(finished: int, done: float, total: float) -> None:
        progress(finished + done / total, len(downloads))

    urls = [address + quote(download.name) for download in downloads]
    try:
        for number, (url, (file, size, sha256)) in enumerate(zip(urls, downloads, strict=True)):
            fetch(url, folder / file, size=size, sha256=sha256, progress=partial(report, number))
    except DownloadError as error:
        by_hand = "".join(f"\n  {url}" for url in urls)
        raise BirdidError(
            f"{error}\nNothing was installed. Try again, or put this in a folder by hand:{by_hand}\n"
            f"and run: birdid models install {name} --from FOLDER"
        ) from error


def add(
    path: Path, card: Path | None = None, name: str | None = None, replace: bool = False
) -> tuple[str, list[str]]:
    """Add a birdid model or, with a `card`, any ONNX classifier. Returns its name and any warnings."""
    if not path.is_file():
        raise UsageError(f"{path}: no such file")
    if card is None:
        catalog.load(path, "cpu")
        name = name or path.stem
        with replacing(_free_path(name, replace)) as temporary:
            shutil.copyfile(path, temporary)
        return name, []
    made, parts, notes = custom.convert(path, card)
    name = name or made.name
    write_model(_free_path(name, replace), msgspec.structs.replace(made, name=name), parts)
    return name, notes


def remove(name: str) -> None:
    path = catalog.named(name)
    if path is None:
        raise UsageError(f"no model '{name}' is installed. See: birdid models list")
    if path.parent != catalog.models_folder():
        raise UsageError(f"{name} is part of birdid, and cannot be removed")
    if catalog.chosen_default() == path.stem:
        catalog.forget_default()
    path.unlink()


def _path(name: str) -> Path:
    return catalog.models_folder() / f"{name}.onnx"


def _free_path(name: str, replace: bool) -> Path:
    if not re.fullmatch(r"\w[\w.+ -]{0,79}(?<![. ])", name):
        raise UsageError(f"'{name}' cannot name a model: use letters, digits, dots and dashes, with --name")
    if name.lower() in (catalog.BUNDLED, *PUBLISHED):
        raise UsageError(f"the name {name} is reserved: choose another with --name")
    if (taken := catalog.named(name)) and not replace:
        raise UsageError(f"a model named {name} is installed: choose another --name, or add --replace")
    return taken or _path(name)
