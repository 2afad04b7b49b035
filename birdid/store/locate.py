"""Recognising a recording, and finding it again after a move."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from birdid.files import absolute


def shared_length(*sequences: Sequence[str]) -> int:
    """How many leading items they have in common."""
    return len(os.path.commonprefix(sequences))  # type: ignore[arg-type]  # noqa: RUF071


class Locator:
    """Finds audio that moved along with its results folder, or to a folder that the user names."""

    def __init__(self, home: str, folder: Path | None, audio_folder: Path | None = None) -> None:
        self._home = PurePath(home).parts
        self._now = PurePath(absolute(folder)).parts if folder else self._home
        self._audio_folder = audio_folder and Path(absolute(audio_folder))
        self._candidates: dict[str, list[str]] = {}
        self.has_moved = self._now != self._home or audio_folder is not None

    def locate(self, path: str, size: int) -> str:
        """The first likely place with a file of that name and size, or else `path`."""
        if not self.has_moved:
            return path
        folder, name = os.path.split(path)
        if folder not in self._candidates:
            self._candidates[folder] = [str(new) for new in self._new_folders(folder) if new.is_dir()]
        for candidate in self._candidates[folder]:
            moved = os.path.join(candidate, name)  # noqa: PTH118
            with suppress(OSError):
                if os.stat(moved).st_size == size:  # noqa: PTH116
                    return moved
        return path

    def _new_folders(self, folder: str) -> Iterator[Path]:
        parts = PurePath(folder).parts
        if self._audio_folder:
            yield from (self._audio_folder.joinpath(*parts[start:]) for start in range(1, len(parts) + 1))
        shared = shared_length(parts, self._home)
        kept = len(self._now) - (len(self._home) - shared)
        if shared and kept > 0:
            yield Path(*self._now[:kept], *parts[shared:])
