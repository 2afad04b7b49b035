"""From the files, folders and patterns that a user names to a list of recordings."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from birdid.audio.decoder import FormatError, open_file
from birdid.audio.envelope import AUDIO_START
from birdid.errors import UsageError


def _suffixes(*lines: str) -> frozenset[str]:
    return frozenset(f".{suffix}" for line in lines for suffix in line.split())


_VIDEO_SUFFIXES = _suffixes("mp4 m4v mov 3gp 3g2 avi mkv webm wmv asf mpg mpeg vob mts m2ts flv mxf ogv")
AUDIO_SUFFIXES = _VIDEO_SUFFIXES | _suffixes(
    "wav wave bwf rf64 w64 aif aiff aifc caf au flac wv ape tta mp3 mp2 mpga ogg oga opus spx",
    "m4a m4b aac ac3 3ga amr wma mka weba",
    "wac w4v zc sud",  # These cannot be decoded, but are found so that they are accounted for.
)
_SOUNDLESS_SUFFIXES = _suffixes(
    "txt csv tsv md json jsonl xml yaml yml toml ini cfg config log html htm css js pdf rtf doc docx odt",
    "xls xlsx ods ppt pptx jpg jpeg png gif tif tiff bmp heic webp svg gpx kml kmz shp shx dbf prj gpkg",
    "py pyc ipynb r rmd rds rdata sh bat ps1 exe dll lnk url db sqlite sqlite-wal sqlite-shm sqlite-journal",
    "parquet npy npz onnx tflite pt md5 sha256 pk pkf sfk reapeaks xmp m3u cue sm4s miniconfig",
)
_COPY_SUFFIXES = _suffixes("bak old orig part partial crdownload download filepart")
"""Of files that would count a recording twice."""
_TEXT = re.compile(rb"[^\0-\x08\x0e-\x1f]*")
_SYSTEM_FOLDERS = frozenset({"__macosx", "$recycle.bin", "system volume information", "lost+found", "@eadir"})
_DIGITS = re.compile(r"([0-9]+)")

CLIPS_MARKER = ".birdid-clips"
"""A folder with this file holds excerpts that birdid wrote, and is searched only when it is named itself."""


_Kind = Literal["recording", "skipped", "soundless"]


class FoundFiles(NamedTuple):
    paths: list[Path]
    skipped: list[Path]
    """Other files that might hold sound: archives, hidden files, videos without sound, unknown formats."""


def search_audio(inputs: Iterable[str | Path]) -> FoundFiles:
    """Every recording under `inputs`, once, in natural order. A file that is named is taken as it is.

    A folder that cannot be listed counts as a recording: opening it then fails with the cause.
    """
    recordings: dict[str, str] = {}
    skipped: dict[str, str] = {}
    for given in inputs:
        for kind, path, real_path in _expand(os.fspath(given)):
            if kind != "soundless":
                (recordings if kind == "recording" else skipped).setdefault(os.path.normcase(real_path), path)
    others = [path for real_path, path in skipped.items() if real_path not in recordings]
    return FoundFiles(_sorted_paths(recordings.values()), _sorted_paths(others))


def find_audio(inputs: Iterable[str | Path]) -> list[Path]:
    return search_audio(inputs).paths


def _sorted_paths(paths: Iterable[str]) -> list[Path]:
    return [Path(path) for path in sorted(paths, key=natural_key)]


def as_unicode(name: str) -> str:
    """Python keeps the bytes of a file's name that the locale cannot read as surrogates. Most are UTF-8."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="replace")


def natural_key(path: str | Path) -> tuple[str, str]:
    """Sorts `2.wav` before `10.wav`, whatever the letter case, and keeps each folder's files together."""
    text = os.fspath(path)
    numbered = _DIGITS.sub(_length_first, text.casefold().replace(os.sep, "\0"))
    return numbered, text


def _length_first(number: re.Match[str]) -> str:
    digits = number[0].lstrip("0")
    return f"0{chr(len(digits) + 1)}{digits}"


def _expand(given: str) -> Iterator[tuple[_Kind, str, str]]:
    """Each file's kind, its path as the user would write it, and the same path with its links resolved."""
    matches: dict[str, _Kind] = {given: "recording"}
    if not os.path.lexists(given):
        pattern = os.path.expanduser(given)  # noqa: PTH111 (Path would normalise the pattern)
        matches = {
            match: "recording" if Path(match).is_dir() else _kind(match, Path(match).name)
            for match in _glob(pattern)
        }
        if "recording" not in matches.values():
            is_pattern = any(sign in given for sign in "*?[")
            raise UsageError(f"{given}: {'no recording matches' if is_pattern else 'no such file or folder'}")
    for match, kind in matches.items():
        path, real_path = str(Path(match)), os.path.realpath(match)
        if os.path.isdir(path):  # noqa: PTH112 (never raises)
            yield from _walk(path, real_path)
        elif not Path(path).name.startswith("._"):
            yield kind, path, real_path


def _glob(pattern: str) -> list[str]:
    """Brackets are tried as plain text first: BAR-LT recorders put them in names."""
    any_case = re.sub(r"(?<=\.)[A-Za-z0-9]+$", lambda suffix: _in_any_case(suffix[0]), pattern)
    literal = any_case[: len(pattern.rpartition(".")[0])]
    attempts = (literal.replace("[", "[[]") + any_case[len(literal) :], any_case)
    return next(filter(None, (sorted(glob.glob(text, recursive=True)) for text in attempts)), [])  # noqa: PTH207


def _in_any_case(text: str) -> str:
    return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in text)


def _kind(path: str, name: str) -> _Kind:
    """By the suffix where that settles it, and else by the first bytes."""
    suffix = name[name.rfind(".") :].lower()
    if name.startswith("."):
        return "skipped" if suffix in AUDIO_SUFFIXES and not name.startswith("._") else "soundless"
    if suffix in AUDIO_SUFFIXES:
        return "skipped" if suffix in _VIDEO_SUFFIXES and _is_mute_video(path) else "recording"
    if suffix in _SOUNDLESS_SUFFIXES:
        return "soundless"
    try:
        with open_file(Path(path)) as file:
            head = file.read(1024)
    except (OSError, FormatError):
        return "skipped"
    if AUDIO_START.match(head):
        return "skipped" if suffix in _COPY_SUFFIXES else "recording"
    return "soundless" if _TEXT.fullmatch(head) else "skipped"


def _is_mute_video(path: str) -> bool:
    from birdid.audio.ffmpeg import is_mute_video

    try:
        with open_file(Path(path)) as file:
            return is_mute_video(file)
    except (OSError, FormatError):
        return False  # so that it is reported, with the cause


def _walk(top: str, real_top: str) -> Iterator[tuple[_Kind, str, str]]:
    """Follows links, each folder once. Strings, because Path objects would triple the time."""
    pending, seen = [(top, real_top)], {real_top}
    while pending:
        folder, real_folder = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: (entry.is_symlink(), entry.name))
        except OSError:
            yield "recording", folder, real_folder
            continue
        if folder != top and any(entry.name == CLIPS_MARKER for entry in entries):
            continue
        for entry in entries:
            if entry.name.lower() in _SYSTEM_FOLDERS:
                continue
            path = entry.name if folder == os.curdir else entry.path
            linked = entry.is_symlink()
            real_path = os.path.realpath(path) if linked else real_folder.rstrip(os.sep) + os.sep + entry.name
            if os.path.isdir(path) if linked else entry.is_dir():  # noqa: PTH112
                if real_path not in seen and not entry.name.startswith("."):
                    seen.add(real_path)
                    pending.append((path, real_path))
            else:
                yield _kind(path, entry.name), path, real_path
