"""Which rows of the site table name a file, by its folder, its name or its recorder."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache
from typing import NamedTuple

from birdid.audio.find import as_unicode
from birdid.files import absolute
from birdid.sites.site_table import Deployment, SiteTable


class SiteMatch(NamedTuple):
    closeness: tuple[int, ...]
    """Of several rows that name a file, the one with the greatest is meant."""
    deployment: Deployment


class _Rule(NamedTuple):
    deployment: Deployment
    folder: re.Pattern[str] | None
    pattern: re.Pattern[str] | None
    ids: frozenset[str]
    """The labels of its recorder and of the deployment itself."""
    site_names: frozenset[str]


def _plain(text: str) -> str:
    """macOS spells accents in file names differently from a spreadsheet, and Windows its slashes."""
    return unicodedata.normalize("NFC", as_unicode(text)).casefold().replace("\\", "/")


def _label(text: str) -> str:
    """`Site 01` and `site_1` are one label. Spreadsheets drop the leading zeros of a number."""
    return re.sub(r"(?<!\d)0+(?=\d)|(?<!\d)[ _-]+|[ _-]+(?!\d)", "", _plain(text))


def _glob(text: str) -> str:
    # Brackets are plain text: BAR-LT recorders put them in names.
    return translate(text.replace("[", "[[]"))


class SiteMatcher:
    def __init__(self, table: SiteTable) -> None:
        self._by_label: dict[str, list[_Rule]] = defaultdict(list)
        self._with_wildcards: list[_Rule] = []
        self._prefixes = lru_cache(maxsize=1024)(_prefix_labels)
        self._folders = lru_cache(maxsize=1024)(_folder_labels)
        for deployment in table.deployments:
            self._add(deployment, str(table.path.parent))

    def _add(self, deployment: Deployment, table_folder: str) -> None:
        folder, pattern = deployment.folder.replace("\\", "/"), _plain(deployment.pattern).lstrip("/")
        if folder == "." or folder.startswith(".."):
            folder = absolute(os.path.join(table_folder, folder))  # noqa: PTH118
        parts = [_label(part) for part in _plain(folder).split("/") if part not in ("", ".")]
        if pattern and not re.search(r"[*?]|\.\w+$", pattern):
            pattern += "*"
        rule = _Rule(
            deployment,
            re.compile(_glob(f"*/{'/'.join(parts)}/*")) if parts else None,
            re.compile(_glob(f"*/{pattern.removeprefix('./')}")) if pattern else None,
            frozenset(map(_label, (deployment.recorder, deployment.id))) - {""},
            frozenset(map(_label, (deployment.site, deployment.site_id))) - {""},
        )
        # An index, so that the time does not grow with the rows times the files.
        whole_name = pattern.rpartition("/")[2]
        if parts and not re.search("[*?]", parts[-1]):
            self._by_label[parts[-1]].append(rule)
        elif whole_name and not re.search("[*?]", whole_name):
            self._by_label[whole_name].append(rule)
        elif parts or pattern:
            self._with_wildcards.append(rule)
        else:
            for label in rule.ids | rule.site_names:
                self._by_label[label].append(rule)

    def matches(self, path: str, recorder_ids: Iterable[str]) -> list[SiteMatch]:
        path = _plain(path)
        folder, _, name = path.rpartition("/")
        ids = {label for recorder in recorder_ids for label in self._prefixes(recorder, True)}
        # A folder or the start of a file's name may also spell a recorder or a site.
        folders = self._folders(folder)
        depths = {label: depth for depth, label in enumerate(folders, 1)}
        depths |= dict.fromkeys(self._prefixes(re.sub(r"[_ -]\d{8}.*", "", name), False), len(folders) + 1)
        rules = {
            rule.deployment.row: rule
            for label in (*ids, *depths, name)
            for rule in self._by_label.get(label, ())
        }
        labelled_folder = f"/{'/'.join(folders)}/"
        found = []
        for rule in (*rules.values(), *self._with_wildcards):
            if rule.folder and not rule.folder.match(labelled_folder):
                continue
            if rule.pattern and not rule.pattern.match(path):
                continue
            by_recorder = sum(label in ids or label in depths for label in rule.ids)
            named = (rule.folder is not None) + (rule.pattern is not None)
            if named or by_recorder or any(label in depths or label in ids for label in rule.site_names):
                inner = rule.deployment.folder.replace("\\", "/").strip("/")
                labels = [_label(inner.rpartition("/")[2])] if inner else rule.site_names
                depth = max((depths.get(label, 0) for label in labels), default=0)
                letters = len(rule.deployment.pattern.replace("*", ""))
                found.append(
                    SiteMatch((named + by_recorder, letters, depth, inner.count("/")), rule.deployment)
                )
        return found


def _folder_labels(folder: str) -> list[str]:
    return [_label(part) for part in folder.split("/") if part]


def _prefix_labels(text: str, whole: bool) -> list[str]:
    """`North_2_dawn.wav` may start with the label `North` or `North_2`, but `North_21` is not `North_2`."""
    if whole:
        return [_label(text)] if text else []
    ends = [found.start() for found in re.finditer(r"(?<=\d)[-_ ]|[-_ ](?!\d)|\.|$", text)]
    return [_label(text[:end]) for end in ends if end]
