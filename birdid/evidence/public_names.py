"""The names of sites and files in whatever is shared: without full paths or exact positions."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

from birdid.audio.find import as_unicode
from birdid.audio.metadata.file_names import states_position
from birdid.store.reader import Results
from birdid.store.records import SurveyFile

_NAME_PARTS = 3
"""Of a recording's path. More might give away its owner's folders."""
_DEGREES = re.compile(r"(?<![\d.])[-+]?\d{1,3}[.,]\d{3,}")
_ANY_ANGLE = re.compile(r"\d+°[\d\s.'\u2032\u2033\"]*|\d+\.\d+°?|[-+]\d\d?[-+]\d{3}")
"""With few decimals, or in minutes. Only a name that is read as a position has one."""
_NUMBER_PAIR = re.compile(r"-?\d+(?:\.\d+)?, -?\d+(?:\.\d+)?(?= \()")


def without_position(name: str) -> str:
    """Some recorders, and some people, write coordinates into the names of files and folders."""
    parts = _DEGREES.sub("x", name).split("/")
    return "/".join(_ANY_ANGLE.sub("x", part) if states_position(part) else part for part in parts)


def shareable_name(file: SurveyFile) -> str:
    """What other people may be told of where a recording lies."""
    return without_position("/".join(file.name.split("/")[-_NAME_PARTS:]))


class PublicNames:
    """For a page that names all of a survey's sites and files, and must tell them apart."""

    def __init__(self, results: Results, sites: Iterable[str], exact_positions: bool) -> None:
        self._exact_positions = exact_positions
        # Files on two disks share no folder, so that their names are all of their paths.
        self._are_full_paths = len(PurePath(results.order[1]).parts) < 2
        self._results_folder = results.folder
        from_table = {file.site for file in results.files} | {site.name for site in results.sites()}
        self.sites: dict[str, str] = {}
        taken = Counter[str]()
        for site in sites:
            name = self.text(site) if site in from_table else self.path(site)
            taken[name] += 1
            self.sites[site] = name if taken[name] == 1 else f"{name} ({taken[name]})"

    def text(self, name: str) -> str:
        return as_unicode(name if self._exact_positions else without_position(name))

    def path(self, name: str) -> str:
        return self.text("/".join(name.split("/")[-2:]) if self._are_full_paths else name)

    def caveat(self, caveat: str) -> str:
        """It may name a file in the results folder."""
        return caveat.replace(f"{self._results_folder}{os.sep}", "")

    def remarks(self, file: SurveyFile) -> str:
        """A decoder's words may quote the path, and a note on the place quotes positions."""
        remarks = file.remarks.replace(file.file, self.path(file.name))
        return remarks if self._exact_positions else _NUMBER_PAIR.sub("a position", remarks)
