"""The makers' files, wherever they lie in a folder or a zip, and what is made of them."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from birdid.errors import BirdidError, UsageError
from birdid.models.card import Card

ZENODO = "https://zenodo.org"
MAX_BYTES = 1_000_000_000
# A folder such as Downloads holds many archives; only the makers' are opened.
_MAKERS_ARCHIVE = re.compile(r"(birdnet|v2\.4).*\.zip", re.IGNORECASE)


class Download(NamedTuple):
    name: str
    addresses: tuple[str, ...]
    """Tried in turn."""
    checksum: str
    size: int | None = None


def on_zenodo(record: int, name: str, checksum: str, size: int | None = None) -> Download:
    file = f"records/{record}/files/{quote(name)}"
    return Download(name, (f"{ZENODO}/{file}", f"{ZENODO}/api/{file}/content"), checksum, size)


class Published(NamedTuple):
    """A model that `install` knows, as a user sees it before downloading it."""

    name: str
    description: str
    license: str
    commercial: bool
    """Whether the licence allows commercial use."""
    species: int
    """Roughly."""
    megabytes: int
    """Of the download."""
    downloads: tuple[Download, ...]
    convert: Callable[["Source"], "Converted"]
    tested: bool = False
    """Whether birdid has been run with the real weights, and not only with a stand-in."""


class Converted(NamedTuple):
    card: Card
    parts: dict[str, bytes]
    notes: list[str]
    identity: str = ""


class File(NamedTuple):
    path: PurePosixPath
    """For a member of a zip, the zip's path followed by the member's."""
    size: int
    content: Callable[[], bytes]

    def read(self) -> bytes:
        if self.size > MAX_BYTES:
            raise BirdidError(f"{self.path}: at over {MAX_BYTES // 10**6} MB, this is not the makers' file")
        try:
            return self.content()
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise BirdidError(f"{self.path}: cannot be unpacked ({error}); fetch it again") from error

    def text(self) -> str:
        try:
            return self.read().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise BirdidError(f"{self.path}: this is not the makers' file, which is UTF-8") from None


class Source:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise UsageError(f"{path}: no such folder or zip file")
        self.path = path
        self._files = list(_in_folder(path) if path.is_dir() else _in_zip(path))

    def all(self, pattern: str) -> list[File]:
        """The files whose path ends in this regular expression, in any letter case."""
        ending = re.compile(f"(?:^|/)(?:{pattern})$", re.IGNORECASE)
        return [file for file in self._files if ending.search(str(file.path))]

    def first(self, *names: str) -> File | None:
        """The file with the earliest of these names."""
        return next((file for name in names for file in self.all(re.escape(name))), None)

    def need(self, *names: str) -> File:
        if file := self.first(*names):
            return file
        raise BirdidError(f"{self.path}: holds no file named {' or '.join(names)}")


def _in_folder(folder: Path) -> Iterator[File]:
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if _MAKERS_ARCHIVE.fullmatch(path.name):
            yield from _in_zip(path)
        else:
            yield File(PurePosixPath(path.as_posix()), path.stat().st_size, path.read_bytes)


def _in_zip(path: Path) -> Iterator[File]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise BirdidError(f"{path}: this is neither a folder nor a complete zip file") from None
    for member in members:
        inside = PurePosixPath(f"{path.as_posix()}/{member.filename}")
        yield File(inside, member.file_size, partial(_unpack, path, member))


def _unpack(path: Path, member: zipfile.ZipInfo) -> bytes:
    with zipfile.ZipFile(path) as archive:
        return archive.read(member)
