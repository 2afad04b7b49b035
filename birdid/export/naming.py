"""Names for output files that never collide, on any file system."""

import re
import unicodedata
from pathlib import PurePosixPath

UNEXPECTED_FOLDER = "unexpected"

_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$')
_LONGEST_BYTES = 180


def safe_name(text: str) -> str:
    name = text.encode(errors="surrogateescape")[:_LONGEST_BYTES].decode(errors="ignore")
    return _FORBIDDEN.sub("_", name) or "_"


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
