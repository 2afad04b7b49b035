"""Site by day by species, with recording effort: the input of occupancy models."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from birdid.audio.find import natural_key
from birdid.errors import BirdidError
from birdid.evidence.rows import UNSURE
from birdid.export.job import Job
from birdid.sites.context import RecordingContext
from birdid.store.reader import SurveyFile
from birdid.tables.writer import open_sheet

COLUMNS = (
    *("site", "date", "scientific_name", "common_name", "detected", "status"),
    *("detections", "unverified", "max_confidence", "effort_s"),
)
LONGEST_BREAK_DAYS = 60
"""A longer time without any file lies between seasons, and gets no rows."""

_DETECTED = {"detected": 1, "not detected": 0, "unverified": "NA"}
_TALLY = np.dtype([("detections", "i4"), ("unverified", "i4"), ("max_confidence", "f8")])
_DAY = datetime.timedelta(days=1)


def write_occupancy(job: Job, path: Path) -> None:
    """A long table at `path`, and beside it the same as a matrix of days, and the effort as another."""
    sites = _files_by_site(job)
    days = _survey_days(job, [file for files in sites.values() for file in files])
    species = _species(job)
    dates = [day.isoformat() for day in days]
    with (
        open_sheet(path, COLUMNS) as long,
        open_sheet(path.with_suffix(".wide.csv"), ["site", "scientific_name", "common_name", *dates]) as wide,
        open_sheet(path.with_suffix(".effort.csv"), ["site", "latitude", "longitude", *dates]) as efforts,
    ):
        for done, (site, files) in enumerate(sites.items()):
            job.progress(done, len(sites))
            effort, tallies = _effort(files, days), _tallies(job, files, days, species)
            place = next((file for file in files if file.latitude is not None), files[0])
            efforts.write([(site, place.latitude, place.longitude, *effort)])
            searched = _effort_by_species(job, files, days, species)
            for index, by_day, seconds in zip(species, tallies, searched, strict=True):
                names = job.evidence.species[index].scientific_name, job.evidence.species[index].common_name
                cells = list(map(_cells, by_day.tolist(), seconds.tolist(), effort))
                long.write((site, date, *names, *row) for date, row in zip(dates, cells, strict=True))
                wide.write([(site, *names, *(row[0] for row in cells))])
    job.outcome.rows = len(sites) * len(days) * len(species)


def _cells(tally: tuple[int, int, float], effort_s: float, recorded_s: float) -> tuple:
    detections, unverified, max_confidence = tally
    if not (effort_s or detections or unverified):
        return "NA", "not searched" if recorded_s else "not recorded", "NA", "NA", "NA", effort_s
    status = "detected" if detections else "unverified" if unverified else "not detected"
    return _DETECTED[status], status, detections, unverified, max_confidence or "NA", effort_s


def _files_by_site(job: Job) -> dict[str, list[SurveyFile]]:
    sites: dict[str, list[SurveyFile]] = defaultdict(list)
    remarks: Counter[str] = Counter()
    for file in job.files:
        if file.placement.date is None:
            remarks["without a date, and left out"] += 1
            continue
        sites[file.site_or_folder].append(file)
        remarks["without a site: the folder stands for it. Give predict --sites"] += not file.site
        remarks["with days in UTC, for want of the site's time zone"] += file.placement.only_utc
        remarks["silent throughout, and not counted as effort"] += file.is_silent
    if not sites:
        raise BirdidError("no selected recording has a date. Widen the filter, or give predict --date")
    job.outcome.notes += [f"{count:,} file(s) {remark}" for remark, count in remarks.items() if count]
    return {site: sites[site] for site in sorted(sites, key=natural_key)}


def _day_starts(placement: RecordingContext, duration_s: float) -> Iterator[tuple[datetime.date, float]]:
    """Each local day that a recording touches, and how far into the recording it begins."""
    day, start = placement.date_at(0), placement.start
    assert day is not None
    yield day, 0.0
    while start is not None:
        day += _DAY
        zone = (placement.time_at(0) or start).tzinfo
        offset_s = (datetime.datetime.combine(day, datetime.time(), zone) - start).total_seconds()
        if offset_s >= duration_s:
            return
        yield day, offset_s


def _survey_days(job: Job, files: list[SurveyFile]) -> dict[datetime.date, int]:
    """From each day to its column."""
    touched = sorted({day for file in files for day, _ in _day_starts(file.placement, file.duration_s)})
    days = touched[:1]
    for before, day in pairwise(touched):
        gap = (day - before).days
        days += [day] if gap > LONGEST_BREAK_DAYS else [before + n * _DAY for n in range(1, gap + 1)]
    first, last = job.only.first_date or datetime.date.min, job.only.last_date or datetime.date.max
    return {day: column for column, day in enumerate(day for day in days if first <= day <= last)}


def _species(job: Job) -> list[int]:
    """Those that were asked for, or else those detected anywhere."""
    wanted = job.evidence.counted(job.only)
    if job.only.species is None and job.results.settings.species_list is None:
        wanted = np.zeros_like(wanted)
        for batch in job.evidence.batches(job.only, job.files, not job.options.unreviewed):
            wanted[batch.rows["species"]] = True
    return sorted(np.flatnonzero(wanted).tolist(), key=lambda one: job.evidence.species[one].scientific_name)


def _effort(files: list[SurveyFile], days: dict[datetime.date, int]) -> list[float]:
    seconds = [0.0] * len(days)
    for file in files:
        if not file.is_silent:
            end_s = file.duration_s
            for day, start_s in reversed(list(_day_starts(file.placement, end_s))):
                if day in days:
                    seconds[days[day]] += end_s - start_s
                end_s = start_s
    return [round(one, 3) for one in seconds]


def _effort_by_species(
    job: Job, files: list[SurveyFile], days: dict[datetime.date, int], species: list[int]
) -> np.ndarray:
    """(species, day) seconds. A site's own species list leaves the other species unsearched, not absent."""
    seconds = np.zeros((len(species), len(days)))
    for name in sorted({file.placement.species_list for file in files}):
        listed = np.isin(species, job.results.settings.site_lists[name] if name else species)
        seconds[listed] += _effort([file for file in files if file.placement.species_list == name], days)
    return seconds.round(3)


def _tallies(
    job: Job, files: list[SurveyFile], days: dict[datetime.date, int], species: list[int]
) -> np.ndarray:
    """(species, day) of _TALLY records, for one site."""
    tallies = np.zeros((len(species), len(days)), _TALLY)
    row_of = np.zeros(len(job.evidence.species), int)
    row_of[species] = np.arange(len(species))
    for file, rows in job.with_detections(files):
        file_days, starts = zip(*_day_starts(file.placement, file.duration_s), strict=True)
        columns = np.array([days.get(day, -1) for day in file_days])
        columns = columns[np.searchsorted(starts, rows["start_s"], side="right") - 1]
        cells = row_of[rows["species"]], columns
        doubtful = rows["unexpected"] | ((rows["verdict"] == UNSURE) & (not job.options.unreviewed))
        np.add.at(tallies["detections"], cells, (~doubtful).astype(np.int32))
        np.add.at(tallies["unverified"], cells, doubtful.astype(np.int32))
        np.maximum.at(tallies["max_confidence"], cells, rows["confidence"])
    return tallies
