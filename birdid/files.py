"""Writing a file so that it costs no input, and so that a kill or a full disk never leaves half of it."""

import errno
import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from birdid.errors import BirdidError, UsageError

_WAITS_S = (0.05, 0.15, 0.4)

_PIECES = 8
_PIECE_BYTES = 4096

_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')
_WINDOWS_DEVICE = re.compile(r"^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", re.IGNORECASE)
_LONGEST_BYTES = 180


def safe_name(text: str) -> str:
    """As a name that every file system takes."""
    name = text.encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")
    return _WINDOWS_DEVICE.sub("_", _FORBIDDEN.sub("_", name)) or "_"


def absolute(path: str | Path) -> str:
    """Links are not resolved: a link's own name and folder may be what gives the time and the site."""
    return os.path.abspath(path)  # noqa: PTH100


def check_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Before the work begins: refuse a path that is a folder, or one of the job's own `inputs`."""
    if path.is_dir() or path.resolve() in {one.resolve() for one in inputs if one}:
        raise UsageError(f"{path} is a folder or one of the inputs. Name a new file.")


class WriteError(BirdidError):
    """A file could not be written, for a reason that its user can mend."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` once the block has succeeded."""
    temporary = path.with_name(f".{path.name}.part")
    with explaining_writes(path, temporary):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            move_over(temporary, path)
        finally:
            temporary.unlink(missing_ok=True)


def move_over(source: Path, target: Path) -> None:
    """Windows refuses while either is open, and virus scanners open each new file for a moment."""
    for wait_s in _WAITS_S:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(wait_s)
    source.replace(target)


@contextmanager
def explaining_writes(path: Path, temporary: Path) -> Iterator[None]:
    """Name the user's own `path` in a failure to write it, or the `temporary` that stands for it."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            cause = "the disk is full. Free some space"
        elif error.filename is None or not _is_on_the_way(Path(os.fsdecode(error.filename)), temporary, path):
            raise  # An input's failure is not this file's.
        elif isinstance(error, PermissionError):
            cause = (
                "it is open in another program, or its folder is read-only. Close it in Excel or elsewhere"
            )
        else:
            cause = f"{error.strerror}. Choose another name or folder"
        raise WriteError(f"{path} could not be written: {cause}, and try again") from error


def _is_on_the_way(failed: Path, temporary: Path, path: Path) -> bool:
    return failed.is_relative_to(temporary) or path.is_relative_to(failed)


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
