"""Writing a file so that it costs no input, and so that a kill or a full disk never leaves half of it."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from birdid.errors import UsageError

_PIECES = 8
_PIECE_BYTES = 4096


def absolute(path: str | Path) -> str:
    """Links are not resolved: a link's own name and folder may be what gives the time and the site."""
    return os.path.abspath(path)  # noqa: PTH100


def check_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Before the work begins: refuse a path that is a folder, or one of the job's own `inputs`."""
    if path.is_dir() or path.resolve() in {one.resolve() for one in inputs if one}:
        raise UsageError(f"{path} is a folder or one of the inputs. Name a new file.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.part")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def checksum_of(path: Path) -> str | None:
    """To notice that a person has edited a file that birdid wrote. None if it is gone."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except FileNotFoundError:
        return None


def fingerprint(path: str | Path) -> str:
    """A hash of the size and of pieces from end to end: quick at any length. Empty if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path would cost more than the reading)
            size = file.seek(0, os.SEEK_END)
            digest = hashlib.sha256(b"%d" % size)
            for piece in range(_PIECES):
                file.seek(max(size - _PIECE_BYTES, 0) * piece // (_PIECES - 1))
                digest.update(file.read(_PIECE_BYTES))
    except OSError:
        return ""
    return digest.hexdigest()[:20]
