"""Site by occasion by species, with effort and covariates: the input of occupancy models.

A cell is NA only for want of effort, never for what was heard in it. That would bias every model.
"""

import dataclasses
import datetime
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from birdid.audio.find import natural_key
from birdid.errors import BirdidError, UsageError
from birdid.evidence.rows import UNCHECKED, UNSURE
from birdid.export.job import Job
from birdid.sites.hours import WHOLE_DAY, WHOLE_NIGHT, Span
from birdid.store.records import SurveyFile
from birdid.store.scores import Site
from birdid.tables.values import parse_number, parse_option
from birdid.tables.writing import open_csv, write_csv
from birdid.taxonomy.species import Species
from birdid.wording import counted, listed, quoted

OCCUPANCY_COLUMNS: dict[str, type] = {
    **{
        "site": str,
        "date": str,
        "scientific_name": str,
        "common_name": str,
        "detected": float,
        "status": str,
    },
    **{"detections": float, "unverified": float, "max_confidence": float, "effort_s": float},
    **{"occasion": int, "day_of_year": int},
}
LONGEST_BREAK_DAYS = 60
"""A longer time without any file lies between seasons, and gets no rows."""

_TALLY = np.dtype([("detections", "i4"), ("unverified", "i4"), ("max_confidence", "f8")])
_OCCASION = re.compile(r"([1-9]\d{0,2})? ?(d|day|n|night|w|week)s?")
_DAY = datetime.timedelta(days=1)


class Occasion(NamedTuple):
    days: int = 1
    is_night: bool = False
    """Its days run from noon to noon, and go by the date of their evening."""


def parse_occasion(text: str) -> Occasion:
    found = _OCCASION.fullmatch(text.strip().lower())
    if not found:
        raise ValueError(f"{text!r} is not day, night, or a length such as 7d or 3nights")
    unit = found[2][0]
    return Occasion(int(found[1] or 1) * (7 if unit == "w" else 1), unit == "n")


class _Counts(NamedTuple):
    """Those of a site's cells that hold any detection."""

    species: np.ndarray
    occasion: np.ndarray
    tallies: np.ndarray


class Histories:
    """Each site's detection histories. The detections are read once, and only their counts are kept."""

    def __init__(self, job: Job) -> None:
        self._occasion = parse_option("`occasion=`", job.options.occasion, parse_occasion) or Occasion()
        self._first, self._last = job.only.first_date, job.only.last_date
        if self._occasion.is_night and self._last:  # The last night ends on the next day.
            job = dataclasses.replace(job, only=job.only._replace(last_date=self._last + _DAY))
        self._job = job
        self.sites = self._files_by_site()
        self._columns: dict[datetime.date, int] = {}
        self.dates: list[datetime.date] = []
        """The first of each occasion."""
        self.days_of_year: list[int] = []
        """The same as numbers, which count on past New Year within a season."""
        self._lay_out_occasions()
        self._counts = {}
        for done, (site, files) in enumerate(self.sites.items()):
            job.progress(done, len(self.sites))
            self._counts[site] = self._count(files)
        self.species = self._species()
        self._remark()

    def rows(self, missing: object) -> Iterator[list[tuple]]:
        """Of OCCUPANCY_COLUMNS: a list for each site and species, with a row for each occasion."""
        index_of = self._job.evidence.species_index
        indices = np.array([index_of.get(one.scientific_name, -1) for one in self.species], int)
        dates = [date.isoformat() for date in self.dates]
        numbers = list(enumerate(self.days_of_year, 1))
        for site, files in self.sites.items():
            found, recorded = self._counts[site], self.effort(files).tolist()
            for species, index, searched in zip(
                self.species, indices, self._searched(files, indices), strict=True
            ):
                tallies, own = np.zeros(len(dates), _TALLY), found.species == index
                tallies[found.occasion[own]] = found.tallies[own]
                names = species.scientific_name, species.common_name
                occasions = zip(dates, tallies.tolist(), searched.tolist(), recorded, numbers, strict=True)
                yield [
                    (site, date, *names, *_cells(tally, searched_s, recorded_s, missing), *number)
                    for date, tally, searched_s, recorded_s, number in occasions
                ]

    def effort(self, files: Iterable[SurveyFile]) -> np.ndarray:
        """The seconds that they give each occasion."""
        seconds = np.zeros(len(self.dates))
        for file in files:
            for start_s, end_s, day in () if file.is_silent else self._spans[file.id]:
                if day in self._columns:
                    seconds[self._columns[day]] += end_s - start_s
        return seconds.round(3)

    def _files_by_site(self) -> dict[str, list[SurveyFile]]:
        job, sites = self._job, defaultdict(list)
        self._spans: dict[int, list[Span]] = {}
        remarks: Counter[str] = Counter()
        for file in job.files:
            if file.context.date is None:
                remarks["without a date, and left out"] += 1
            elif self._occasion.is_night and file.start_time is None:
                remarks["without a time of day, and left out"] += 1
            else:
                sites[file.site_or_folder].append(file)
                self._spans[file.id] = job.spans(file, WHOLE_NIGHT if self._occasion.is_night else WHOLE_DAY)
                remarks["without a site: the folder stands for it. Give predict `sites=`"] += not file.site
                remarks["with days in UTC, for want of the site's time zone"] += file.context.only_utc
                remarks["silent throughout, and not counted as effort"] += file.is_silent
        if not sites:
            lacking = "a date and a time of day" if self._occasion.is_night else "a date"
            raise BirdidError(
                f"no selected recording has {lacking}. Widen the filter, or give predict `date=`"
            )
        job.summary.notes += [f"{count:,} file(s) {remark}" for remark, count in remarks.items() if count]
        return {site: sites[site] for site in sorted(sites, key=natural_key)}

    def _lay_out_occasions(self) -> None:
        first, last = self._first or datetime.date.min, self._last or datetime.date.max
        days = sorted({day for spans in self._spans.values() for *_, day in spans if first <= day <= last})
        if not days:
            raise UsageError("nothing was recorded at those dates and hours")
        breaks = [pair for pair in pairwise(days) if (pair[1] - pair[0]).days > LONGEST_BREAK_DAYS]
        starts, ends = (
            [days[0], *(after for _, after in breaks)],
            [*(before for before, _ in breaks), days[-1]],
        )
        length = self._occasion.days
        if self._first:  # Longer occasions are counted from it.
            starts[0] -= (starts[0] - self._first).days % length * _DAY
        for start, end in zip(starts, ends, strict=True):
            for number in range((end - start).days + 1):
                if number % length == 0:
                    self.dates.append(start + number * _DAY)
                    self.days_of_year.append(start.timetuple().tm_yday + number)
                self._columns[start + number * _DAY] = len(self.dates) - 1
        if breaks:
            self._job.summary.notes.append(
                f"These are {len(starts)} seasons. For a model of one, give `first_date=` and `last_date=`"
            )

    def _count(self, files: list[SurveyFile]) -> _Counts:
        job, occasions = self._job, len(self.dates)
        tallies = np.zeros((len(job.evidence.species), occasions), _TALLY)  # Untouched pages cost nothing.
        is_detected = np.zeros(len(tallies), bool)
        for file, rows in job.with_detections(files, any_evidence=True):
            spans = self._spans[file.id]
            columns = np.array([-1, *(self._columns.get(span.day, -1) for span in spans)])
            columns = columns[np.searchsorted([span.start_s for span in spans], rows["start_s"], "right")]
            rows, columns = rows[columns >= 0], columns[columns >= 0]
            counts = np.ones(len(rows), bool) if job.options.with_unexpected else ~rows["unexpected"]
            if not job.options.unreviewed:
                counts &= (rows["verdict"] != UNSURE) & (rows["status"] <= job.weakest_status)
            cells = rows["species"], columns
            np.add.at(tallies["detections"], cells, counts.astype(np.int32))
            np.add.at(tallies["unverified"], cells, (~counts).astype(np.int32))
            np.maximum.at(tallies["max_confidence"], cells, rows["confidence"])
            is_detected[rows["species"]] = True
        tallies = tallies[is_detected]
        species, columns = np.nonzero(tallies["detections"] + tallies["unverified"])
        return _Counts(np.flatnonzero(is_detected)[species], columns, tallies[species, columns])

    def _species(self) -> list[Species]:
        """Those that were asked for, or else those that count somewhere."""
        species = self._job.only.species
        if species is None:
            indices = [found.species[found.tallies["detections"] > 0] for found in self._counts.values()]
            species = [self._job.evidence.species[index] for index in np.unique(np.concatenate(indices))]
        return sorted(species, key=lambda one: one.scientific_name)

    def _searched(self, files: list[SurveyFile], indices: np.ndarray) -> np.ndarray:
        """(species, occasion) seconds, of the files in which the model could have found each."""
        results, alike = self._job.results, defaultdict(list)
        for file in files:
            alike[file.context.species_list, file.has_embeddings].append(file)
        is_counted = np.isin(indices, np.flatnonzero(results.counted()))
        is_learned = indices >= len(results.card.species)
        seconds = np.zeros((len(indices), len(self.dates)))
        for (site_list, has_embeddings), own in alike.items():
            is_listed = np.isin(indices, results.settings.site_lists[site_list] if site_list else indices)
            seconds[is_counted & np.where(is_learned, has_embeddings, is_listed)] += self.effort(own)
        return seconds.round(3)

    def _remark(self) -> None:
        job, names = self._job, {one.scientific_name for one in self.species}
        indices = [index for index, one in enumerate(job.evidence.species) if one.scientific_name in names]
        unverified = sum(
            int(np.count_nonzero(np.isin(found.species, indices) & (found.tallies["detections"] == 0)))
            for found in self._counts.values()
        )
        if unverified:
            cause = (
                "are unexpected or unsure"
                if job.weakest_status == UNCHECKED
                else "fall short of that evidence"
            )
            job.summary.notes.append(
                f"{counted(unverified, 'cell')} with detections that {cause} count as 0, marked unverified."
                f" Confirm by site and day in: birdid review {quoted(job.results.folder)}"
            )
        searched = set(np.flatnonzero(job.results.counted()).tolist())
        if only_named := [job.evidence.species[index].name for index in indices if index not in searched]:
            job.summary.notes.append(
                f"Only people listened for {listed(only_named, 5)}. Without any 0, no model can be fitted"
            )


def _cells(tally: Any, effort_s: float, recorded_s: float, missing: object) -> tuple:
    detections, unverified, max_confidence = tally
    if not (effort_s or detections):
        return missing, "not searched" if recorded_s else "not recorded", missing, missing, missing, effort_s
    status = "detected" if detections else "unverified" if unverified else "not detected"
    return int(detections > 0), status, detections, unverified, max_confidence or missing, effort_s


def write_occupancy(job: Job, path: Path) -> None:
    """The long table at `path`. Beside it: the same with a column an occasion, covariates, and R code."""
    histories = Histories(job)
    dates = [date.isoformat() for date in histories.dates]
    with (
        open_csv(path, list(OCCUPANCY_COLUMNS)) as long,
        open_csv(path.with_suffix(".wide.csv"), ["site", "scientific_name", "common_name", *dates]) as wide,
    ):
        for rows in histories.rows(missing="NA"):
            long.write(rows)
            site, _, *names = rows[0][:4]
            wide.write([(site, *names, *(row[4] for row in rows))])
            job.summary.rows += len(rows)

    sites = _sites(job, histories.sites)
    efforts = map(histories.effort, histories.sites.values())
    write_csv(
        path.with_suffix(".effort.csv"),
        ["site", "latitude", "longitude", *dates],
        [
            (one.name, one.latitude, one.longitude, *row.tolist())
            for one, row in zip(sites, efforts, strict=True)
        ],
    )
    write_csv(
        path.with_suffix(".date.csv"),
        ["site", *dates],
        [(one.name, *histories.days_of_year) for one in sites],
    )
    columns = _covariates(sites)
    write_csv(path.with_suffix(".sites.csv"), list(columns), zip(*columns.values(), strict=True))
    shutil.copyfile(Path(__file__).with_name("occupancy.R"), path.with_suffix(".R"))


def _sites(job: Job, files_by_site: dict[str, list[SurveyFile]]) -> list[Site]:
    covariates, sites = {site.name: site.covariates for site in job.results.sites()}, []
    for name, files in files_by_site.items():
        at = next((file for file in files if file.latitude is not None), files[0]).context
        sites.append(Site(name, at.latitude, at.longitude, at.elevation, covariates.get(name, {})))
    return sites


def _covariates(sites: list[Site]) -> dict[str, list]:
    columns: dict[str, list] = {"site": [site.name for site in sites]}
    for name in ("latitude", "longitude", "elevation"):
        columns[name] = [getattr(site, name) for site in sites]
    for heading in dict.fromkeys(heading for site in sites for heading in site.covariates):
        columns[heading] = _as_numbers([site.covariates.get(heading) for site in sites])
    return {name: ["NA" if cell is None else cell for cell in cells] for name, cells in columns.items()}


def _as_numbers(cells: list[str | None]) -> list:
    """If they all are. R would take `0,5` for a category, and `-3` as text would get an apostrophe."""
    has_decimal_comma = any(re.search(r",(\d{1,2}|\d{4,})$", cell) for cell in cells if cell)
    with suppress(ValueError):
        numbers = [parse_number(cell, "," if has_decimal_comma else None) if cell else None for cell in cells]
        return [int(one) if one is not None and one.is_integer() else one for one in numbers]
    return cells
