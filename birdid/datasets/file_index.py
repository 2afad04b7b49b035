"""Finding the recording that a table means, though it was written elsewhere or for another file format."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from birdid.audio.find import AUDIO_SUFFIXES
from birdid.datasets.recording import Recording

_LABELS_SUFFIX = re.compile(
    r"[-_ ](labels?|annotations?|selections?|scores|detections|results|HawkEars)$", re.IGNORECASE
)


def _parts(path: str) -> tuple[str, ...]:
    """Without letter case and without an audio suffix."""
    plain = unicodedata.normalize("NFC", path).casefold()
    stem, dot, suffix = plain.rpartition(".")
    parts = re.split(r"[\\/]+", stem if dot + suffix in AUDIO_SUFFIXES else plain)
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _is_another(named: Path, recording: Path | None) -> bool:
    """Whether the named file exists, and is neither the recording nor a copy of it."""
    if not (recording and named.suffix == recording.suffix and os.path.isfile(named)):  # noqa: PTH113
        return False
    return not filecmp.cmp(named, recording, shallow=False)


class FileMatch(NamedTuple):
    found: list[int]
    """The recordings that fit best: none, those of one file, or several files in doubt."""
    spare: tuple[str, ...] = ()
    """The folders of the name that the recording's path lacks."""


class FileIndex:
    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._paths = [recording.path for recording in recordings]
        self._by_ending: dict[tuple[str, ...], list[int]] = defaultdict(list)
        self._by_id: dict[str, list[int]] = defaultdict(list)
        for index, recording in enumerate(recordings):
            parts = _parts(os.path.abspath(recording.path)) if recording.path else ()  # noqa: PTH100
            for start in range(len(parts)):
                self._by_ending[parts[start:]].append(index)
            # Kaggle's soundscapes are named by the number that starts their file's name.
            number = re.match(r"\d+(?=_)", parts[-1]) if parts else None
            if media_id := recording.id or (number and number[0]):
                self._by_id[media_id.casefold()].append(index)

    def in_doubt(self, found: Sequence[int]) -> bool:
        return len({self._paths[index] for index in found}) > 1

    def named(self, name: str, folder: Path) -> FileMatch:
        """By a path, a bare name or an id, in a table that lies in `folder`."""
        parts = _parts(name)
        start = next((start for start in range(len(parts)) if parts[start:] in self._by_ending), None)
        if start is None:
            return FileMatch(self._by_id.get(parts[-1], []), parts[:-1]) if parts else FileMatch([])
        found = self._by_ending[parts[start:]]
        if self.in_doubt(found):
            found = self._by_ending.get(_parts(os.path.abspath(folder / name)), found)  # noqa: PTH100
        if self.in_doubt(found):  # The same sound in two formats
            found = [index for index in found if name.endswith(Path(self._paths[index] or "").name)] or found
        if start and _is_another(folder / name, self._paths[found[0]]) and not self.in_doubt(found):
            return FileMatch([])
        return FileMatch(found, parts[:start])

    def beside(self, table: Path, top: Path) -> FileMatch:
        """By the name of a file of labels under `top`: `dawn.Table.1.selections.txt` is for `dawn.wav`."""
        pieces = table.name.split(".")
        for stem in (".".join(pieces[:count]) for count in range(len(pieces) - 1, 0, -1)):
            for name in (stem, _LABELS_SUFFIX.sub("", stem)):
                match = self.named(str(table.parent.relative_to(top) / name), top)
                if match.found:
                    return match
        return FileMatch([])
