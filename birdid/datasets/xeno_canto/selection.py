"""Building a training set from Xeno-canto: which species, and which recordings of each."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

import requests

from birdid.datasets.xeno_canto.api import CatalogueEntry, Filters, search, tag
from birdid.datasets.xeno_canto.download_folder import DownloadFolder
from birdid.datasets.xeno_canto.session import open_session
from birdid.errors import BirdidError, UsageError
from birdid.fetch import DownloadError
from birdid.progress import Progress, no_progress
from birdid.taxonomy.ebird import name_key, taxonomy
from birdid.taxonomy.names import NameIndex, display, identify_fields
from birdid.taxonomy.species import Species

MOST_PAGES_OF_A_SPECIES = 4
MOST_PAGES_OF_AN_AREA = 1000
MOST_FAILURES_IN_A_ROW = 5


@dataclass(frozen=True)
class DownloadRequest:
    species: Sequence[Species] = ()
    """If empty, those recorded in `areas`."""
    areas: Sequence[str] = ()
    """From `api.in_country` or `api.around`. Recordings from there come first."""
    filters: Filters = field(default_factory=Filters)
    per_species: int = 30
    max_species: int | None = None
    local_only: bool = False


@dataclass
class DownloadSummary:
    recordings: dict[Species, list[CatalogueEntry]] = field(default_factory=dict)
    """What the folder holds of each species asked for, or after a dry run would hold."""
    new: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def download_dataset(
    request: DownloadRequest,
    output: Path,
    dry_run: bool = False,
    progress: Progress = no_progress,
) -> DownloadSummary:
    """Fill `output` up to the cap of each species. What is there already stays, and counts."""
    if not request.species and not request.areas:
        raise UsageError("say which birds: `species=`, `country=`, or `lat=` and `lon=`")
    if request.local_only and not request.areas:
        raise UsageError("`local_only=` needs `country=`, or `lat=` and `lon=`")
    if request.max_species and request.species:
        raise UsageError("`max_species=` chooses among an area's birds, and does not go with `species=`")
    folder = DownloadFolder(output)
    with open_session() as session:
        download = _Download(request, session, folder, dry_run, progress)
        try:
            download.run()
        finally:
            if not dry_run:
                folder.write_manifest()
    return download.summary


def spread(
    local: Sequence[CatalogueEntry], others: Sequence[CatalogueEntry], held: Sequence[CatalogueEntry]
) -> list[CatalogueEntry]:
    """The order to take them in: one of each recordist before anybody's second; then near, then good."""
    entries = {entry.id: (False, entry) for entry in local}
    entries |= {entry.id: (True, entry) for entry in others if entry.id not in entries}
    shuffled = [entries[number] for number in sorted(entries)]
    random.Random(0).shuffle(shuffled)  # Neighbours in the catalogue are often one bird on one morning.
    turns, ranked = Counter(entry.recordist for entry in held), []
    for _, entry in sorted(shuffled, key=lambda pair: (pair[0], pair[1].quality or "unrated")):
        ranked.append((turns[entry.recordist], entry))
        turns[entry.recordist] += 1
    return [entry for _, entry in sorted(ranked, key=lambda pair: pair[0])]


def _names(species: Species) -> list[tuple[str, str]]:
    """Tags to search by, in turn: Xeno-canto follows the IOC list, whose genera are not always eBird's."""
    renamed = [
        other
        for taxon in taxonomy().named(species.scientific_name)
        for other in taxonomy().counterparts(taxon)
        if NameIndex([other]).find(species) == 0
    ]
    alike = [species, *renamed]
    scientific = [("sp", one.scientific_name) for one in alike if " " in one.scientific_name]
    return list(dict.fromkeys(scientific + [("en", one.common_name) for one in alike if one.common_name]))


def _hint(species: Species) -> str:
    """For a name that is mistyped, or whose species has been split."""
    current = _current_names()
    return "" if current.find(species, wider=True) is not None else f". {current.explain(species)}"


@cache
def _current_names() -> NameIndex:
    return NameIndex(taxonomy().species())


@dataclass
class _Download:
    request: DownloadRequest
    session: requests.Session
    folder: DownloadFolder
    dry_run: bool
    progress: Progress
    summary: DownloadSummary = field(default_factory=DownloadSummary)
    _skipped: set[str] = field(default_factory=set)
    _failures_in_a_row: int = 0

    def run(self) -> None:
        local = {} if self.request.species else self._survey_areas()
        # One name for a species, however this and earlier commands spelled it.
        names = NameIndex([*self.folder.held, *(self.request.species or local)])
        wanted = {
            names.species[names.first_alike(index)]: local.get(names.species[index])
            for index in range(len(self.folder.held), len(names.species))
        }
        for done, (species, nearby) in enumerate(wanted.items()):
            held = self.summary.recordings[species] = list(self.folder.held.get(species, []))
            for entry in self._candidates(species, nearby, held):
                if len(held) >= self.request.per_species:
                    break
                if self._take(species, entry):
                    held.append(entry)
                self.progress(done + len(held) / self.request.per_species, len(wanted))
            self.progress(done + 1, len(wanted))

    def _survey_areas(self) -> dict[Species, list[CatalogueEntry]]:
        """The birds recorded in the areas, the most recorded first, with their recordings."""
        found = defaultdict(list)
        for area in self.request.areas:
            query = f"grp:birds {area} {self.request.filters.tags()}"
            for page in search(self.session, query, self.summary.notes.append):
                if page.of > MOST_PAGES_OF_AN_AREA:
                    raise UsageError("the area has too many recordings to list: give a smaller `radius=`")
                self.progress(page.number, page.of)
                for entry in page.entries:
                    if not entry.in_doubt:
                        found[identify_fields(entry.scientific_name, entry.common_name)].append(entry)
        if not found:
            areas = " or ".join(self.request.areas)
            raise BirdidError(f"Xeno-canto has no birds for {areas}: check the name, or widen `radius=`")
        ranked = sorted(found.items(), key=lambda pair: (-len(pair[1]), pair[0].scientific_name))
        return dict(ranked[: self.request.max_species])

    def _candidates(
        self, species: Species, nearby: list[CatalogueEntry] | None, held: list[CatalogueEntry]
    ) -> list[CatalogueEntry]:
        """`nearby` is None if the areas have not been searched yet."""
        if len(held) >= self.request.per_species:
            return []
        names = [("sp", nearby[0].scientific_name)] if nearby else _names(species)
        found = list(nearby or [])
        try:
            for area in self.request.areas if nearby is None else ():
                found += self._search(names, area, held)
            local = list(self._usable(found))
            others = (
                [] if self.request.local_only or self._suffice(local, held) else self._search(names, "", held)
            )
        except DownloadError as error:
            self._failed(species, error)
            return []
        if not (found or others or held):
            self.summary.failures.append(f"{display(species)}: no recording fits the filters{_hint(species)}")
        ordered = spread(local, list(self._usable(others)), held)
        if (found or others) and not (ordered or held):
            self.summary.notes.append(f"{display(species)}: all its recordings were skipped")
        return ordered

    def _search(
        self, names: list[tuple[str, str]], area: str, held: list[CatalogueEntry]
    ) -> list[CatalogueEntry]:
        found: list[CatalogueEntry] = []
        for kind, name in names:
            query = " ".join(filter(None, (tag(kind, name), area, self.request.filters.tags())))
            for page in islice(
                search(self.session, query, self.summary.notes.append), MOST_PAGES_OF_A_SPECIES
            ):
                # The server also matches parts of names: "Herring Gull" finds several species.
                found += [
                    entry
                    for entry in page.entries
                    if name_key(entry.scientific_name if kind == "sp" else entry.common_name)
                    == name_key(name)
                ]
                if self._suffice(list(self._usable(found)), held):
                    break
            if found:
                break
        return found

    def _suffice(self, usable: list[CatalogueEntry], held: list[CatalogueEntry]) -> bool:
        """Whether each recording still wanted can be by another recordist."""
        recordists = {entry.recordist for entry in usable} - {entry.recordist for entry in held}
        return len(recordists) + len(held) >= self.request.per_species

    def _usable(self, entries: list[CatalogueEntry]) -> Iterator[CatalogueEntry]:
        for entry in entries:
            if objection := self.request.filters.objection(entry):
                if entry.id not in self._skipped:
                    self.summary.skipped[objection] += 1
                    self._skipped.add(entry.id)
            elif entry.id not in self.folder.known:
                yield entry

    def _take(self, species: Species, entry: CatalogueEntry) -> bool:
        try:
            if not self.dry_run:
                self.folder.add(self.session, species, entry)
        except DownloadError as error:
            self._failed(species, error)
            return False
        self.summary.new += 1
        self._failures_in_a_row = 0
        return True

    def _failed(self, species: Species, error: DownloadError) -> None:
        self.summary.failures.append(f"{display(species)}: {error}")
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
            raise BirdidError(
                f"stopped after {MOST_FAILURES_IN_A_ROW} failures in a row, the last at {error}. "
                "The same command resumes"
            )
