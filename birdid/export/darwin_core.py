"""A Darwin Core Archive: each recording is a sampling event, and each species in it an occurrence.

It is made to be published, so it holds no path, file name, comment, elevation or exact position.
"""

import datetime
import io
import math
import re
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np

from birdid.errors import BirdidError, UsageError
from birdid.evidence.clips import without_position
from birdid.evidence.filters import Names, is_other_bird, names_in, sites_named
from birdid.evidence.rows import CONFIRMED, STATUSES, UNSURE
from birdid.evidence.votes import Judgement
from birdid.export.job import Job
from birdid.store.reader import SurveyFile
from birdid.tables.writer import SheetWriter, as_text
from birdid.taxonomy.names import NameIndex, call_type_of, identify, is_latin, meanings
from birdid.taxonomy.species import Species
from birdid.wording import counted, listed

EVENT_TERMS = (
    *("eventID", "eventDate", "samplingProtocol", "sampleSizeValue", "sampleSizeUnit", "samplingEffort"),
    *("locationID", "habitat", "countryCode", "decimalLatitude", "decimalLongitude", "geodeticDatum"),
    *("coordinateUncertaintyInMeters", "coordinatePrecision", "dataGeneralizations", "informationWithheld"),
)
OCCURRENCE_TERMS = (
    *("eventID", "occurrenceID", "basisOfRecord", "occurrenceStatus", "eventDate", "scientificName"),
    *("vernacularName", "taxonRank", "kingdom", "class", "organismQuantity", "organismQuantityType"),
    *("behavior", "identifiedBy", "dateIdentified", "identificationVerificationStatus"),
    "identificationRemarks",
)
PROTOCOL = "passive acoustic monitoring"
LICENCES = {
    "cc0": ("Public Domain (CC0 1.0)", "http://creativecommons.org/publicdomain/zero/1.0/legalcode"),
    "cc-by": (
        "Creative Commons Attribution (CC-BY) 4.0",
        "http://creativecommons.org/licenses/by/4.0/legalcode",
    ),
    "cc-by-nc": (
        "Creative Commons Attribution Non Commercial (CC-BY-NC) 4.0",
        "http://creativecommons.org/licenses/by-nc/4.0/legalcode",
    ),
}
"""The three that GBIF accepts."""

_ID_SPACE = uuid.UUID("5b0f6c1e-8d0b-4a57-9c39-2f4f7e61b1d4")  # Published ids depend on it. Never change it.
_KM_A_DEGREE = 100
"""Rounded, so that grids lie on round numbers."""
_METRES_A_DEGREE = 111_700  # the most that it is anywhere
_GPS_ERROR_M = 30
_TAXON = re.compile(r"[A-Z][a-z]+( [a-z][a-z-]+){1,2}")
_ADDRESS = re.compile(r"<?([^\s<>,]+@[^\s<>,]+)>?")


class _Named(NamedTuple):
    species: set[int]
    sites: set[str]


class _Call(NamedTuple):
    start_s: float
    species: int
    confidence: float
    status: int


class _Position(NamedTuple):
    latitude: float
    longitude: float
    step: float
    """Of its grid, in degrees. 0 if it is exact."""

    @property
    def uncertainty_m(self) -> int:
        """To the farthest corner of its cell."""
        half_m, widest = self.step / 2 * _METRES_A_DEGREE, max(abs(self.latitude) - self.step / 2, 0)
        return math.ceil(math.hypot(half_m, half_m * math.cos(math.radians(widest))) + _GPS_ERROR_M)


def _position(file: SurveyFile, km: float) -> _Position | None:
    if file.latitude is None or file.longitude is None:
        return None
    step = km / _KM_A_DEGREE

    def on_grid(degrees: float, most: float) -> float:
        return min(max(round(round(degrees / step) * step, 8), -most), most) if step else degrees

    return _Position(on_grid(file.latitude, 90.0), on_grid(file.longitude, 180.0), step)


def _id(*parts: str) -> str:
    """A recording's id comes from its sound, so this gives away no name or place, and outlives both."""
    return uuid.uuid5(_ID_SPACE, ascii(parts)).urn


class _Archive:
    def __init__(self, job: Job) -> None:
        self._job, self._options = job, job.options
        self._left_out = self._named("leave_out", job.options.leave_out)
        blurred = self._named("blur", job.options.blur)
        self._blurred_sites = blurred.sites | self._sites_with(blurred.species)
        # A site under another name, such as a folder for each day, would give the position away.
        self._blurred_places = {
            _position(file, max(job.options.round_km, 1))
            for file in job.results.files
            if file.site_or_folder in self._blurred_sites
        } - {None}
        self.efforts = self._efforts()
        """The seconds of each file that is an event."""
        # By time: the order of the paths would show where a withheld name belongs in the alphabet.
        self.files = sorted(self.efforts, key=lambda file: (file.context.iso_at(0), _id(file.recording_id)))
        self.taxa: dict[str, Species] = {}
        self.not_taxa: set[str] = set()
        """These two fill as the occurrences are written."""

    def _named(self, option: str, given: Names | None) -> _Named:
        """A name that looks mistyped is an error even in a list, or its species would be published."""
        evidence, named = self._job.evidence, _Named(set(), set())
        if given is None:
            return named
        index = NameIndex(evidence.species)
        for where, name in names_in(given):
            species = index.find_all(name)
            sites = sites_named(evidence, name) if isinstance(name, str) else []
            named.species.update(species)
            named.sites.update(sites)
            if species or sites or is_other_bird(index, name):
                continue
            problem = f"{where or f'`{option}=`'}: {index.explain(name)}"
            if not where or index.is_near(identify(name) if isinstance(name, str) else name):
                raise UsageError(f"{problem}. No site has that name either")
            self._job.summary.notes.append(problem)
        return named

    def _sites_with(self, species: set[int]) -> set[str]:
        """A blurred species blurs its sites whole. Else their other events would show where it is."""
        if not species:
            return set()
        job = self._job
        rows = job.evidence.scan(job.only._replace(species=[job.evidence.species[one] for one in species]))
        files = np.unique(rows["file"][self._is_published(rows)])
        return {job.results.files[number].site_or_folder for number in files.tolist()}

    def _is_published(self, rows: np.ndarray) -> np.ndarray:
        is_doubtful = rows["unexpected"] | (rows["verdict"] == UNSURE)
        is_left_out = np.isin(rows["species"], list(self._left_out.species))
        return (rows["status"] <= self._job.weakest_status) & ~is_doubtful & ~is_left_out

    def _efforts(self) -> dict[SurveyFile, float]:
        job, efforts, undated = self._job, {}, 0
        first, last = job.only.first_date or datetime.date.min, job.only.last_date or datetime.date.max
        for file in job.files:
            if file.status == "failed" or file.is_silent or file.site_or_folder in self._left_out.sites:
                continue
            if file.context.date is None:
                undated += 1
                continue
            if seconds := sum(
                end_s - start_s for start_s, end_s, day in job.spans(file) if first <= day <= last
            ):
                efforts[file] = round(seconds, 3)
        if not efforts:
            raise BirdidError(
                "no selected recording has sound and a date, which GBIF requires."
                " Widen the filter, or give predict `date=`"
            )
        if undated:
            job.summary.notes.append(
                f"Left out {counted(undated, 'file')} without a date, which GBIF requires"
            )
        return efforts

    def is_blurred(self, file: SurveyFile) -> bool:
        place = _position(file, max(self._options.round_km, 1))
        return file.site_or_folder in self._blurred_sites or place in self._blurred_places

    def position(self, file: SurveyFile) -> _Position | None:
        round_km, blur_km = self._options.round_km, self._options.blur_km
        return _position(file, max(round_km, blur_km) if self.is_blurred(file) else round_km)

    def events(self) -> Iterator[tuple]:
        covariates = {
            site.name: {re.sub(r"[\W_]", "", name.lower()): cell for name, cell in site.covariates.items()}
            for site in self._job.results.sites()
        }
        is_partial = self._options.leave_out is not None
        for file in self.files:
            is_blurred, place, seconds = self.is_blurred(file), self.position(file), self.efforts[file]
            own, context = covariates.get(file.site, {}), file.context
            when = context.iso_at(0) + (f"/{context.iso_at(file.duration_s)}" if context.start else "")
            withheld = ["site name and exact position"] * is_blurred + ["some species or sites"] * is_partial
            yield (
                *(_id(file.recording_id), when, PROTOCOL, seconds, "second"),
                f"{seconds / 60:.6g} minutes of audio"
                + (f", {self._options.hours}" if self._job.hours else ""),
                *(("", "") if is_blurred else (without_position(file.site), own.get("habitat"))),
                own.get("countrycode"),
                *(
                    (place.latitude, place.longitude, "EPSG:4326", place.uncertainty_m)
                    if place
                    else [None] * 4
                ),
                *(
                    (place.step, f"Coordinates rounded to {place.step:g} degrees")
                    if place and place.step
                    else [None] * 2
                ),
                " | ".join(withheld),
            )

    def occurrences(self) -> Iterator[tuple]:
        job = self._job
        confirmed: dict[tuple[int, int], list[Judgement]] = defaultdict(list)
        for one in job.evidence.judgements():
            if one.verdict == "right":
                confirmed[job.results.files[one.file].id, one.species].append(one)
        taxa: dict[int, Species | None] = {}
        places = {file.id: place for place, file in enumerate(self.files)}
        for file, rows in job.with_detections(self.files):
            job.progress(places[file.id], len(places))
            by_taxon = defaultdict(list)
            for _, start_s, _, index, confidence, _, _, status in rows[self._is_published(rows)].tolist():
                if index not in taxa:
                    taxa[index] = self._taxon(index)
                if taxon := taxa[index]:
                    by_taxon[taxon.scientific_name].append(_Call(start_s, index, confidence, status))
            for name, calls in by_taxon.items():
                spans = {(call.species, call.start_s) for call in calls if call.status == CONFIRMED}
                judged = [
                    one
                    for index in {index for index, _ in spans}
                    for one in confirmed[file.id, index]
                    if (index, one.start_s) in spans
                ]
                yield self._occurrence(file, self.taxa[name], calls, judged)

    def _taxon(self, index: int) -> Species | None:
        """A call type counts as its species. A name such as "Mystery call" is nothing to publish."""
        species, _ = call_type_of(self._job.evidence.species[index])
        name = species.scientific_name
        if meanings(species) or is_latin(name) or (_TAXON.fullmatch(name) and name != species.name):
            return self.taxa.setdefault(species.scientific_name, species)
        self.not_taxa.add(species.name)
        return None

    def _occurrence(
        self, file: SurveyFile, taxon: Species, calls: list[_Call], judged: list[Judgement]
    ) -> tuple:
        status = min(call.status for call in calls)
        first_s = next(call.start_s for call in calls if call.status == status)
        labels = [vote.label for one in judged for vote in one.votes if vote.verdict == "right"]
        call_types = {label.call_type for label in labels}
        call_types |= {call_type_of(self._job.evidence.species[one])[1] for one in {c.species for c in calls}}
        identifiers = sorted({label.reviewer or "unnamed reviewer" for label in labels})
        remarks = [f"A person confirmed {len({one.start_s for one in judged})} of the detections."] * bool(
            judged
        )
        if not judged or any(one.is_window for one in judged):
            identifiers.append(_model_name(self._job))
            remarks.append(f"The model's best confidence: {max(call.confidence for call in calls):g}.")
        name = taxon.scientific_name
        return (
            *(_id(file.recording_id), _id(file.recording_id, name), "MachineObservation", "present"),
            *(file.context.iso_at(first_s), name, taxon.common_name),
            *(
                "subspecies" if name.count(" ") == 2 else "species",
                "Animalia",
                "Aves" if meanings(taxon) else "",
            ),
            *(len({call.start_s for call in calls}), "detections", " | ".join(sorted(call_types - {""}))),
            *(" | ".join(identifiers), max((label.given_at[:10] for label in labels), default="")),
            *(STATUSES[status], " ".join(remarks)),
        )


def _model_name(job: Job) -> str:
    card = job.results.card
    return f"{card.name} (version {card.version}{', with local learning' * bool(job.results.heads)})"


def write_archive(job: Job, path: Path) -> None:
    job.options = options = job.options._replace(evidence=job.options.evidence or "confirmed")
    licence = options.license and re.sub(r"[ _]", "-", options.license.strip().lower())
    if licence and licence not in LICENCES:
        raise UsageError(f"`license=` is one of those that GBIF accepts: {', '.join(LICENCES)}")
    archive = _Archive(job)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        _write_table(zipped, "event.txt", EVENT_TERMS, archive.events())
        job.summary.rows = _write_table(zipped, "occurrence.txt", OCCURRENCE_TERMS, archive.occurrences())
        zipped.writestr("meta.xml", _render("meta.xml", event=EVENT_TERMS, occurrence=OCCURRENCE_TERMS))
        zipped.writestr("eml.xml", _metadata(job, archive, LICENCES[licence] if licence else None))
    job.summary.notes += _remarks(job, archive)


def _write_table(zipped: zipfile.ZipFile, name: str, terms: Sequence[str], rows: Iterable[tuple]) -> int:
    count = 0
    with io.TextIOWrapper(zipped.open(name, "w"), "utf-8", newline="") as stream:
        sheet = SheetWriter(stream, terms, "\t")
        for row in rows:
            sheet.write([row])
            count += 1
    return count


def _render(name: str, **values: object) -> str:
    def as_xml(value: object) -> object:
        is_text = type(value) is str
        return re.sub(r"[\x00-\x1f]", " ", as_text(f" {value}")).strip() if is_text else value

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=as_xml)
    return environment.from_string(Path(__file__).with_name(name).read_text("utf-8")).render(values)


def _metadata(job: Job, archive: _Archive, licence: tuple[str, str] | None) -> str:
    first = min(file.context.iso_at(0)[:10] for file in archive.files)
    last = max(file.context.iso_at(file.duration_s)[:10] for file in archive.files)
    address = _ADDRESS.search(job.options.creator or "")
    return _render(
        "eml.xml",
        package_id=_id("dataset", archive.files[0].recording_id),
        title=job.options.title or f"Acoustic survey, {first} to {last}",
        creator=_ADDRESS.sub("", job.options.creator or "").strip(" ,"),
        email=address and address[1],
        licence=licence,
        today=datetime.date.today(),
        first=first,
        last=last,
        recordings=counted(len(archive.files), "recording"),
        hours=f"{sum(archive.efforts.values()) / 3600:,.1f}",
        places=set(filter(None, map(archive.position, archive.files))),
        taxa=sorted(archive.taxa.values(), key=lambda one: one.scientific_name),
        statuses=STATUSES[: job.weakest_status + 1],
        model=_model_name(job),
        protocol=PROTOCOL,
    )


def _remarks(job: Job, archive: _Archive) -> Iterator[str]:
    options, files = job.options, archive.files
    rounding = f"rounded to about {options.round_km:g} km" if options.round_km else "exact"
    yield f"Events: {len(files):,}. Evidence: {options.evidence}. Positions: {rounding}"
    if blurred := sorted({file.site_or_folder for file in files if archive.is_blurred(file)}):
        km = max(options.blur_km, options.round_km)
        yield f"Sites blurred to about {km:g} km, without their names: {listed(blurred, 5)}"
    if unplaced := sum(file.latitude is None for file in files):
        yield f"{counted(unplaced, 'recording')} without a position will be on no map. Give predict `sites=`"
    if archive.not_taxa:
        yield f"Left out, for want of a scientific name: {listed(sorted(archive.not_taxa), 5)}"
    if not job.summary.rows:
        yield f"No record has that evidence. Confirm some with: birdid review {job.results.folder}"
    if lacking := [f"`{name}=`" for name in ("creator", "license") if not getattr(options, name)]:
        yield f"GBIF also needs {' and '.join(lacking)}, here or in its publishing tool"
