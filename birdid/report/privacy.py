"""The names of sites and files as a page to be shared gives them: without full paths or exact positions."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePath

from birdid.audio.find import as_unicode
from birdid.evidence.clips import without_position
from birdid.store.reader import Results, SurveyFile

_NUMBER_PAIR = re.compile(r"-?\d+(?:\.\d+)?, -?\d+(?:\.\d+)?(?= \()")


class PublicNames:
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
