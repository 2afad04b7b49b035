"""The ids that labels of format 1 hang on, where the scores that held them were deleted before the upgrade.

Format 1 made an id from a file's path, checksum and length. The last files.csv says what they were.
"""

import hashlib
import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePath

from birdid.errors import BirdidError
from birdid.store.locate import shared_tail
from birdid.store.scores import Entry
from birdid.store.signature import read_signature
from birdid.tables.reading import read_table


class OldIds:
    def __init__(self, labelled: set[str], file_table: Path) -> None:
        """`labelled` are the ids that have labels, but no recording."""
        self._labelled, self._file_table = labelled, file_table

    def of(self, entry: Entry) -> list[str]:
        """Those that this sound had, the likeliest first."""
        if not self._labelled:
            return []
        here = PurePath(entry.path)
        listed = self._listed.get(here.stem, [])
        tails = [shared_tail(os.path.dirname(path), str(here.parent)) for path, _ in listed]  # noqa: PTH120
        places = [place for place, tail in zip(listed, tails, strict=True) if tail == max(tails)]
        suffixes = (here.suffix, ".wav", ".WAV")
        places += [(str(here.with_suffix(suffix)), entry.duration_s) for suffix in suffixes]
        places.sort(key=lambda place: PurePath(place[0]).suffix != here.suffix)
        ids = dict.fromkeys(_id_at(path, duration_s, entry) for path, duration_s in places)
        return [one for one in ids if one in self._labelled]

    @cached_property
    def _listed(self) -> dict[str, list[tuple[str, float]]]:
        """Paths and lengths, by the name without its ending."""
        listed = defaultdict(list)
        with suppress(BirdidError, OSError, ValueError):
            for row in read_table(self._file_table, {"file": (), "duration_s": ()}, required=["file"]).rows:
                listed[PurePath(row["file"]).stem].append((row["file"], float(row["duration_s"])))
        return listed


def _id_at(path: str, duration_s: float, entry: Entry) -> str:
    """If the file lay at that path, and had that length."""
    audio = entry.audio_checksum, entry.duration_s
    if 0 < duration_s < entry.duration_s - 1e-3 and (start := read_signature(entry.path, duration_s)):
        audio = start.checksum, duration_s
    return hashlib.sha256(os.fsencode(f"{path} {audio}")).hexdigest()[:20]
