"""Putting a finished export in the place of the one before it, and of nothing else.

People annotate Raven tables in place. So each export lists its files with their checksums, and only a file
that still matches that list is ever replaced or removed.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from birdid.errors import BirdidError
from birdid.files import checksum_of, replacing

FORMAT_VERSION = 1


class _Receipt(msgspec.Struct):
    format: int
    files: list[tuple[bytes, str]]
    """Each path under the folder, as bytes because it need not be valid text, and its checksum."""


@contextmanager
def staging(folder: Path, kind: str) -> Iterator[Path]:
    """Yield an empty folder, whose files replace the last export of this `kind` once the block succeeds."""
    folder.mkdir(parents=True, exist_ok=True)
    stage, lock_path = folder / f".birdid-{kind}.part", folder / f".birdid-{kind}.lock"
    try:
        lock = filelock.FileLock(lock_path, blocking=False).acquire()
    except filelock.Timeout:
        raise BirdidError(f"{folder}: another export is writing here") from None
    with lock:
        try:
            shutil.rmtree(stage, ignore_errors=True)  # left by an export that was killed
            stage.mkdir()
            yield stage
            _publish(stage, folder, folder / f".birdid-{kind}.json")
        finally:
            shutil.rmtree(stage, ignore_errors=True)
            with suppress(OSError):
                lock_path.unlink()


def _publish(stage: Path, folder: Path, receipt: Path) -> None:
    earlier = _read_receipt(receipt)
    written = {
        Path(parent, name).relative_to(stage).as_posix(): checksum_of(Path(parent, name)) or ""
        for parent, _, names in os.walk(stage)
        for name in names
    }
    for name, checksum in written.items():
        there = checksum_of(folder / name)
        if there and there != checksum and (name, there) not in earlier and (folder / name).stat().st_size:
            raise BirdidError(
                f"{folder / name} was edited, or is not from this kind of export, and would be overwritten. "
                "Move it, or export to another folder with -o"
            )
    # Both lists for now, so that a kill halfway leaves no file unaccounted for.
    _write_receipt(receipt, earlier | set(written.items()))
    for name, checksum in earlier:
        if name not in written and checksum_of(folder / name) == checksum:
            (folder / name).unlink()
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (folder / parent).rmdir()
    for name in written:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
    _write_receipt(receipt, set(written.items()))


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
