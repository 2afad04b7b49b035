"""What every request of one `birdid review` shares: the evidence, the options, and what is costly to make."""

import datetime
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Annotated, Any, TypeVar

import msgspec

from birdid.errors import UsageError
from birdid.evidence.cells import Cell
from birdid.evidence.precision import check_precision
from birdid.evidence.rows import EvidenceStatus
from birdid.evidence.rule import Evidence
from birdid.store.learned import Effect
from birdid.store.records import Filter
from birdid.store.thresholds import check_kept
from birdid.taxonomy.species import HUMAN_SPEECH, Species
from birdid.taxonomy.species_search import SpeciesSearch

Made = TypeVar("Made")

NOT_WILDLIFE = (Species("Noise", "Noise", kind="noise"), HUMAN_SPEECH)
_KEPT = 12

Clock = Annotated[str, msgspec.Meta(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$")]


class FilterQuery(msgspec.Struct, kw_only=True):
    """The filter in a view's address. A species goes by its scientific name."""

    species: str | None = None
    site: str | None = None
    first_date: datetime.date | None = None
    last_date: datetime.date | None = None
    from_time: Clock | None = None
    to_time: Clock | None = None
    status: EvidenceStatus | None = None
    unexpected: bool | None = None


class Workspace:
    """Threads may share one."""

    def __init__(
        self, evidence: Evidence, uploads: Path, precision: float | None, min_confidence: float | None
    ) -> None:
        if precision is not None:
            check_precision(precision)
        check_kept(min_confidence, evidence.results.settings.floor)
        self.evidence, self.results = evidence, evidence.results
        self.precision, self.min_confidence = precision, min_confidence
        self.uploads = uploads
        """A temporary folder for examples to search with."""
        self.uploaded: dict[str, tuple[Path, str]] = {}
        """Each one's path there, and the name that it came with."""
        self.earlier_entries = self.last_entry()
        """The id of the last entry of earlier sittings."""
        self.rescoring = Lock()
        """Held while this process changes the scores."""
        self.progress = 0.0
        self.effects: tuple[Effect, ...] = ()
        """Of the last learning here. The store keeps them only if some species gained."""
        self.learning_notes: list[str] = []
        self._made: dict[object, Any] = {}
        self._any_species: SpeciesSearch | None = None
        self._indexing = Lock()
        self._store_version = self.results.store.data_version()

    def last_entry(self) -> int:
        """Its id, or 0. It rises with every verdict, whoever gives it."""
        return max((entry.id for entry in self.evidence.history(limit=1)), default=0)

    def follow_store(self) -> None:
        """Reads the scores anew if another program, such as `birdid learn`, has changed them."""
        if self.rescoring.locked():
            return
        if (version := self.results.store.data_version()) != self._store_version:
            self._store_version = version
            self.refresh()

    def refresh(self) -> None:
        self.results.refresh()
        self.evidence.refresh()
        self._made = {}

    def kept(self, key: object, make: Callable[[], Made]) -> Made:
        """What `make` returned for that key, if that was lately and the scores have not changed since."""
        made = self._made
        value = made[key] if key in made else make()
        made.pop(key, None)
        made[key] = value
        for oldest in list(made)[:-_KEPT]:
            made.pop(oldest, None)
        return value

    def any_species(self) -> SpeciesSearch:
        """The model's classes, and the birds that it lacks. The first call takes a second."""
        with self._indexing:
            if self._any_species is None:
                lacking = [one for one in NOT_WILDLIFE if one.name not in self.results.species_index]
                self._any_species = SpeciesSearch(
                    [*self.results.species[: len(self.results.card.species)], *lacking]
                )
                self._any_species.choices("a")  # It builds its index on first use.
            return self._any_species

    def species(self, name: str) -> Species:
        """A name that is not beyond doubt is a new one: the page has offered the choices already."""
        name = " ".join(name.split())
        if not name:
            raise UsageError("A species needs a name.")
        if (index := self.evidence.species_index.get(name)) is not None:
            return self.evidence.species[index]
        return self.any_species().exact(name) or Species(name)

    def filter(self, query: FilterQuery) -> Filter:
        if query.first_date and query.last_date and query.first_date > query.last_date:
            raise UsageError("The first date of the filter is after the last.")
        times = None
        if query.from_time or query.to_time:
            first, last = query.from_time or "00:00", query.to_time or "23:59:59.999"
            times = datetime.time.fromisoformat(first), datetime.time.fromisoformat(last)
        return Filter(
            species=(self.species(query.species),) if query.species else None,
            sites=(query.site,) if query.site else None,
            first_date=query.first_date,
            last_date=query.last_date,
            times=times,
            unexpected=query.unexpected,
        )

    def cells(self, query: FilterQuery) -> list[Cell]:
        cells = self.evidence.cells(self.filter(query))
        return [cell for cell in cells if query.status in (None, cell.status)]
