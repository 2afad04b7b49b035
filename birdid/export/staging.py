"""An export's folder: names that suit any file system, and replacing the last export and nothing else.

People annotate Raven tables in place. So each export lists its files with their checksums, and only a file
that still matches that list is ever replaced or removed.
"""

import os
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

import msgspec

from birdid.errors import BirdidError
from birdid.files import WriteError, checksum_of, explaining_writes, move_over, replacing, safe_name
from birdid.lock import locked_without_trace

FORMAT_VERSION = 1
UNEXPECTED_FOLDER = "unexpected"


class Namer:
    """Mirrors the recordings' folders. `a.flac` and `a.wav` become `a` and `a (2)`, in the survey's order."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def stem_for(self, name: str) -> str:
        path = PurePosixPath(name)
        parts = [safe_name(part) for part in (*path.parts[:-1], path.stem) if part != "/"]
        if len(parts) > 1 and parts[0].lower() == UNEXPECTED_FOLDER:
            parts[0] += "_"
        stem = unique = "/".join(parts)
        number = 1
        # macOS and Windows take names that differ in letter case or in composed accents for the same.
        while (key := unicodedata.normalize("NFC", unique).casefold()) in self._taken:
            number += 1
            unique = f"{stem} ({number})"
        self._taken.add(key)
        return unique


class _Receipt(msgspec.Struct):
    format: int
    files: list[tuple[bytes, str]]
    """Each path under the folder, as bytes because it need not be valid text, and its checksum."""


@contextmanager
def staging(folder: Path, kind: str, shown: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files replace the last export of this `kind` once the block succeeds.

    A failure to write names `shown`, which is what the user asked for.
    """
    stage, lock_path = folder / f".birdid-{kind}.part", folder / f".birdid-{kind}.lock"
    with ExitStack() as cleanup:
        with explaining_writes(shown, lock_path):
            cleanup.enter_context(locked_without_trace(lock_path))
        shutil.rmtree(stage, ignore_errors=True)  # left by an export that was killed
        cleanup.callback(shutil.rmtree, stage, ignore_errors=True)
        with explaining_writes(shown, stage):
            stage.mkdir()
            try:
                yield stage
            except WriteError as error:  # It names a file in the stage, which the user never sees.
                raise error.__cause__ or error from None
        _publish(stage, folder, folder / f".birdid-{kind}.json")


def _publish(stage: Path, folder: Path, receipt: Path) -> None:
    earlier = _read_receipt(receipt)
    written = {
        Path(parent, name).relative_to(stage).as_posix(): checksum_of(Path(parent, name)) or ""
        for parent, _, names in os.walk(stage)
        for name in names
    }
    changed = [name for name, checksum in written.items() if _must_change(folder, name, checksum, earlier)]
    # Both lists for now, so that a kill halfway leaves no file unaccounted for.
    _write_receipt(receipt, earlier | set(written.items()))
    for name, checksum in earlier:
        with explaining_writes(folder / name, stage):
            if name not in written and checksum_of(folder / name) == checksum:
                (folder / name).unlink()
                with suppress(OSError):
                    for parent in Path(name).parents[:-1]:
                        (folder / parent).rmdir()
    for name in changed:
        with explaining_writes(folder / name, stage):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            move_over(stage / name, folder / name)
    _write_receipt(receipt, set(written.items()))


def _must_change(folder: Path, name: str, checksum: str, earlier: set[tuple[str, str]]) -> bool:
    """Raises if it must not or cannot, before any file has changed: half an export would be wrong."""
    path = folder / name
    with explaining_writes(path, path):
        there = checksum_of(path)
        if there and there != checksum:
            if (name, there) not in earlier and path.stat().st_size:
                raise BirdidError(
                    f"{path} was edited, or is not from this kind of export, and would be overwritten. "
                    "Move it, or choose another folder"
                )
            path.open("rb+").close()  # Windows refuses this while Excel has it open.
    return there != checksum


def _read_receipt(path: Path) -> set[tuple[str, str]]:
    try:
        receipt = msgspec.json.decode(path.read_bytes(), type=_Receipt)
    except (FileNotFoundError, msgspec.DecodeError):
        return set()
    files = {(os.fsdecode(name), checksum) for name, checksum in receipt.files}
    inside = {entry for entry in files if not Path(entry[0]).anchor and ".." not in Path(entry[0]).parts}
    return inside if receipt.format == FORMAT_VERSION else set()


def _write_receipt(path: Path, files: set[tuple[str, str]]) -> None:
    listed = [(os.fsencode(name), checksum) for name, checksum in sorted(files)]
    with replacing(path) as temporary:
        temporary.write_bytes(msgspec.json.encode(_Receipt(FORMAT_VERSION, listed)))
