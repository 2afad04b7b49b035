"""What a published archive may tell: which species and sites it holds, and how exactly it places them."""

import math
from typing import NamedTuple

import numpy as np

from birdid.errors import UsageError
from birdid.evidence.filters import Names, is_other_bird, names_in, sites_named
from birdid.evidence.rows import UNSURE
from birdid.export.job import Job
from birdid.store.records import SurveyFile
from birdid.taxonomy.names import NameIndex, identify

_KM_A_DEGREE = 100
"""Rounded, so that grids lie on round numbers."""
_MOST_METRES_A_DEGREE = 111_700
_GPS_ERROR_M = 30


class GridPoint(NamedTuple):
    latitude: float
    longitude: float
    step: float
    """Of its grid, in degrees. 0 if it is exact."""

    @property
    def uncertainty_m(self) -> int:
        """To the farthest corner of its cell."""
        north_m = self.step / 2 * _MOST_METRES_A_DEGREE
        east_m = north_m * math.cos(math.radians(max(abs(self.latitude) - self.step / 2, 0)))
        return math.ceil(math.hypot(north_m, east_m) + _GPS_ERROR_M)


def _grid_point(file: SurveyFile, km: float) -> GridPoint | None:
    if file.latitude is None or file.longitude is None:
        return None
    step = km / _KM_A_DEGREE

    def rounded(degrees: float, most: float) -> float:
        return min(max(round(round(degrees / step) * step, 8), -most), most) if step else degrees

    return GridPoint(rounded(file.latitude, 90.0), rounded(file.longitude, 180.0), step)


class Disclosure:
    def __init__(self, job: Job) -> None:
        self._job, options = job, job.options
        self.round_km = 0 if options.exact_positions else options.round_km
        self.blur_km = max(options.blur_km, self.round_km)
        self._species_left_out, self.sites_left_out = self._named("leave_out", options.leave_out)
        species, sites = self._named("blur", options.blur)
        self._blurred_sites = sites | self._sites_with(species)
        # The same place under another name, such as a folder for each day, would give the position away.
        blurred = (file for file in job.results.files if file.site_or_folder in self._blurred_sites)
        self._blurred_places = {self._place(file) for file in blurred} - {None}

    def allows(self, rows: np.ndarray) -> np.ndarray:
        """Which of the detections may be published."""
        is_doubtful = rows["unexpected"] | (rows["verdict"] == UNSURE)
        is_left_out = np.isin(rows["species"], self._species_left_out)
        return (rows["status"] <= self._job.weakest_status) & ~is_doubtful & ~is_left_out

    def is_blurred(self, file: SurveyFile) -> bool:
        return file.site_or_folder in self._blurred_sites or self._place(file) in self._blurred_places

    def position(self, file: SurveyFile) -> GridPoint | None:
        return _grid_point(file, self.blur_km if self.is_blurred(file) else self.round_km)

    def _place(self, file: SurveyFile) -> GridPoint | None:
        return _grid_point(file, max(self.round_km, 1))

    def _named(self, option: str, given: Names | None) -> tuple[list[int], set[str]]:
        """Species and sites. A name that looks mistyped is an error even in a list, or it would leak."""
        evidence, indices, sites = self._job.evidence, list[int](), set[str]()
        if given is None:
            return indices, sites
        index = NameIndex(evidence.species)
        for where, name in names_in(given):
            species = identify(name) if isinstance(name, str) else name
            found = index.find_all(name) + _subspecies(index, species.scientific_name)
            found_sites = sites_named(evidence, name) if isinstance(name, str) else []
            indices += found
            sites.update(found_sites)
            if found or found_sites or is_other_bird(index, name):
                continue
            problem = f"{where or f'`{option}=`'}: {index.explain(name)}"
            if not where or index.is_near(species):
                raise UsageError(f"{problem} (nor is it a site)")
            self._job.summary.notes.append(problem)
        return indices, sites

    def _sites_with(self, indices: list[int]) -> set[str]:
        """A blurred species blurs its sites whole. Else their other events would show where it is."""
        if not indices:
            return set()
        job = self._job
        rows = job.evidence.scan(job.only._replace(species=[job.evidence.species[one] for one in indices]))
        numbers = np.unique(rows["file"][self.allows(rows)])
        return {job.results.files[number].site_or_folder for number in numbers.tolist()}


def _subspecies(index: NameIndex, name: str) -> list[int]:
    return [number for number, one in enumerate(index.species) if one.scientific_name.startswith(f"{name} ")]
