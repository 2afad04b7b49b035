"""Finding a recording again after a move."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from birdid.files import absolute, fingerprint
from birdid.store.scores import Entry


def shared_length(*sequences: Sequence[str]) -> int:
    """How many leading items they have in common."""
    return len(os.path.commonprefix(sequences))  # type: ignore[arg-type]  # noqa: RUF071


def shared_tail(*paths: str) -> int:
    """How many names they have in common at their ends, in any letter case."""
    return shared_length(*(path.casefold().split(os.sep)[::-1] for path in paths))  # noqa: PTH206


class Locator:
    """Finds audio that moved along with its results folder, or to a folder that the user names."""

    def __init__(self, home: str, folder: Path | None, audio_folder: Path | None = None) -> None:
        self._home = PurePath(home).parts
        self._now = PurePath(absolute(folder)).parts if folder else self._home
        self._audio_folder = audio_folder and Path(absolute(audio_folder))
        self._candidates: dict[str, list[str]] = {}
        self._found: dict[int, str] = {}
        self._vouched_for: set[Path] = set()
        self.has_moved = self._now != self._home or audio_folder is not None

    def locate(self, entry: Entry) -> str:
        """The first likely place that has this file, or else where it was."""
        if not self.has_moved:
            return entry.path
        if entry.id not in self._found:
            folder, name = os.path.split(entry.path)
            if folder not in self._candidates:
                new_folders = dict.fromkeys(self._new_folders(folder))
                self._candidates[folder] = [str(new) for new in new_folders if new.is_dir()]
            places = (Path(candidate, name) for candidate in self._candidates[folder])
            self._found[entry.id] = str(next((one for one in places if self._holds(one, entry)), entry.path))
        return self._found[entry.id]

    def _holds(self, path: Path, entry: Entry) -> bool:
        """Recorders on one schedule write files of the same name and size, so only the content tells.

        Reading every file takes long on an external disk, so one vouches for a folder that came along.
        """
        try:
            if path.stat().st_size != entry.size:
                return False
        except OSError:
            return False
        if path.parent in self._vouched_for:
            return True
        is_same = fingerprint(path) == entry.fingerprint
        if is_same and entry.status != "failed" and not self._audio_folder:
            self._vouched_for.add(path.parent)
        return is_same

    def _new_folders(self, folder: str) -> Iterator[Path]:
        parts = PurePath(folder).parts
        if self._audio_folder:
            yield from (self._audio_folder.joinpath(*parts[start:]) for start in range(1, len(parts) + 1))
        shared = shared_length(parts, self._home)
        kept = len(self._now) - (len(self._home) - shared)
        if shared and kept > 0:
            yield Path(*self._now[:kept], *parts[shared:])
