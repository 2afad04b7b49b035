"""What the evidence comes to: each site's list, and each species' totals, times and best detections."""

import datetime
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from birdid.evidence.calibrator import SpeciesCalibration
from birdid.evidence.cells import Cell
from birdid.evidence.rows import (
    CONFIRMED,
    REJECTED,
    ROW,
    STATUSES,
    UNSURE,
    VERDICTS,
    Detection,
    EvidenceStatus,
    ranks,
)
from birdid.evidence.rule import Evidence
from birdid.report.effort import NO_HOUR, Effort
from birdid.store.records import Filter
from birdid.taxonomy.groups import is_unidentified
from birdid.taxonomy.names import call_type_of
from birdid.taxonomy.species import Species

CANDIDATES = 20
"""For each species' clips: more than are shown, as some may hold speech or be unreadable."""


@dataclass
class SpeciesSummary:
    """A species' expected detections, or its unexpected ones. Neither has the verdicts of the other."""

    index: int
    """In `Evidence.species`."""
    species: Species
    unexpected: bool
    threshold: float | None
    """None if the model lacks the species."""
    calibration: SpeciesCalibration | None
    """Set if the verdicts give a precision that holds for these detections."""
    by_hour: np.ndarray
    by_day: np.ndarray
    """Of the calendar. Both have a last place for the unknown."""
    best: float = 0
    verdicts: Counter[str | None] = field(default_factory=Counter)
    sites: dict[str, EvidenceStatus] = field(default_factory=dict)
    """Where any of the detections count."""
    first: datetime.date | None = None
    last: datetime.date | None = None
    candidates: list[Detection] = field(default_factory=list)

    @property
    def detections(self) -> int:
        return int(self.by_hour.sum())

    @property
    def status(self) -> EvidenceStatus:
        return min(self.sites.values(), key=STATUSES.index, default="rejected")


class FirstRecord(NamedTuple):
    """A species' first detection at a site."""

    effort_s: float
    """The sound that the site had recorded by then."""
    date: datetime.date | None
    species: Species
    status: EvidenceStatus
    """Of the species at that site."""


class SiteList(NamedTuple):
    site: str
    seconds: float
    cells: list[Cell]
    """The strongest status first, without the species that are only unexpected there."""
    first_records: list[FirstRecord]
    """In order of time, and one for each species: a call type is no further species."""

    @property
    def statuses(self) -> Counter[EvidenceStatus]:
        """The number of species with each."""
        rejected = sum(cell.status == "rejected" for cell in self.cells)
        return Counter(record.status for record in self.first_records) + Counter({"rejected": rejected})


class Findings:
    """The detections are read a site at a time, and only what the report shows is kept."""

    def __init__(self, evidence: Evidence, only: Filter, effort: Effort) -> None:
        self._evidence, self._effort = evidence, effort
        self._cutoffs = evidence.cutoffs(only).tolist()
        self.calibrations = {one.species.scientific_name: one for one in evidence.calibrations()}
        self._summaries: dict[int, SpeciesSummary] = {}
        self._candidates = np.empty(0, ROW)
        self._is_repeat = self._repeats()
        self.activity = np.zeros(effort.seconds.shape, int)
        """The expected detections of all species, by (hour, day)."""

        cells = defaultdict(list)
        for cell in sorted(evidence.cells(only), key=lambda cell: STATUSES.index(cell.status)):
            if not cell.only_unexpected:
                cells[cell.site].append(cell)
        self.lists = []
        for site, seconds in zip(effort.sites, effort.by_site.tolist(), strict=True):
            rows = evidence.scan(only._replace(sites=[site]))
            self._count_verdicts(rows)
            rows = rows.compress(rows["status"] != REJECTED)
            self._add(site, rows)
            self.lists.append(SiteList(site, seconds, cells[site], self._first_records(rows, cells[site])))

        for group, row in zip(_groups(self._candidates).tolist(), self._candidates, strict=True):
            self._summaries[group].candidates.append(self._detection(row))
        summaries = sorted(
            self._summaries.values(), key=lambda one: (STATUSES.index(one.status), -one.detections, one.index)
        )
        for one in summaries:
            if len(days := np.flatnonzero(one.by_day[:-1])):
                one.first, one.last = effort.calendar.date(days[0]), effort.calendar.date(days[-1])
        self.expected = [one for one in summaries if not one.unexpected]
        self.unexpected = [one for one in summaries if one.unexpected]
        self.detected = [one for one in self.expected if one.detections]
        """The expected species that were not rejected."""

    def statuses(self) -> Counter[EvidenceStatus]:
        """The number of species whose strongest status at any site is each."""
        records = [record for site in self.lists for record in site.first_records]
        records.sort(key=lambda record: -STATUSES.index(record.status))
        return Counter({record.species.scientific_name: record.status for record in records}.values())

    def _repeats(self) -> np.ndarray:
        """For each class, whether it is a call type of a species that the model also scores as a whole."""
        known = self._evidence.results.species_index
        parts = map(call_type_of, self._evidence.species)
        return np.array([bool(call_type) and whole.scientific_name in known for whole, call_type in parts])

    def _detection(self, row: np.void) -> Detection:
        return self._evidence.detection(self._effort.files[row["file"]], tuple(row.item()))

    def _summary(self, group: int) -> SpeciesSummary:
        if group not in self._summaries:
            index, unexpected = divmod(group, 2)
            species, cutoff = self._evidence.species[index], self._cutoffs[index]
            calibration = self.calibrations.get(species.scientific_name)
            if calibration and (
                unexpected or calibration.precision_low is None or calibration.threshold < cutoff
            ):
                calibration = None
            self._summaries[group] = SpeciesSummary(
                index,
                species,
                bool(unexpected),
                threshold=cutoff if index < len(self._evidence.results.species) else None,
                calibration=calibration,
                by_hour=np.zeros(NO_HOUR + 1, int),
                by_day=np.zeros(self.activity.shape[1], int),
            )
        return self._summaries[group]

    def _count_verdicts(self, rows: np.ndarray) -> None:
        """Also of the rejected rows, so that a species with no others is still listed."""
        pairs, counts = np.unique(_groups(rows) * len(VERDICTS) + rows["verdict"], return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            group, verdict = divmod(pair, len(VERDICTS))
            self._summary(group).verdicts[VERDICTS[verdict]] += count

    def _add(self, site: str, rows: np.ndarray) -> None:
        rows = rows[_groups(rows).argsort()]
        days, hours = self._effort.moments(rows["file"], rows["start_s"])
        days = self._effort.calendar.place(days)
        in_total = ~rows["unexpected"] & ~self._is_repeat[rows["species"]]
        np.add.at(self.activity, (hours[in_total], days[in_total]), 1)
        for group, start, count in zip(
            *np.unique(_groups(rows), return_index=True, return_counts=True), strict=True
        ):
            summary, own = self._summaries[group], slice(start, start + count)
            summary.by_hour += np.bincount(hours[own], minlength=len(summary.by_hour))
            summary.by_day += np.bincount(days[own], minlength=len(summary.by_day))
            summary.best = max(summary.best, float(rows["confidence"][own].max()))
            summary.sites[site] = STATUSES[rows["status"][own].min()]
        self._candidates = _best(np.concatenate([self._candidates, rows[rows["verdict"] != UNSURE]]))

    def _first_records(self, rows: np.ndarray, cells: list[Cell]) -> list[FirstRecord]:
        statuses: dict[str, EvidenceStatus] = {}
        for cell in cells:
            statuses.setdefault(call_type_of(cell.species)[0].scientific_name, cell.status)
        rows = rows.compress(~rows["unexpected"])
        effort_s = self._effort.earlier_s[rows["file"]] + rows["start_s"]
        in_time = effort_s.argsort()
        _, firsts = np.unique(rows["species"][in_time], return_index=True)
        records: dict[str, FirstRecord] = {}
        for number in in_time[np.sort(firsts)].tolist():
            first = self._detection(rows[number])
            species = call_type_of(first.species)[0]
            if not is_unidentified(species):
                record = FirstRecord(effort_s[number], first.date, species, statuses[species.scientific_name])
                records.setdefault(species.scientific_name, record)
        return list(records.values())


def _groups(rows: np.ndarray) -> np.ndarray:
    return rows["species"].astype(int) * 2 + rows["unexpected"]


def _best(rows: np.ndarray) -> np.ndarray:
    """By group: the confirmed first, and then each recording's best, so that they are not all of one bout."""
    rows = rows[np.lexsort((-rows["confidence"], rows["status"], _groups(rows) << 32 | rows["file"]))]
    in_file = ranks(_groups(rows) << 32 | rows["file"])
    rows = rows[np.lexsort((-rows["confidence"], in_file, rows["status"] != CONFIRMED, _groups(rows)))]
    return rows[ranks(_groups(rows)) < CANDIDATES]
