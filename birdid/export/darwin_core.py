"""A Darwin Core Archive: each recording is a sampling event, and each species in it an occurrence.

It is made to be published, so it holds no path, file name, comment, elevation or exact position.
"""

import datetime
import io
import re
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from birdid.errors import BirdidError, UsageError
from birdid.evidence.public_names import without_position
from birdid.evidence.rows import CONFIRMED, STATUSES
from birdid.evidence.votes import Judgement
from birdid.export.disclosure import Disclosure
from birdid.export.job import Job, each_row
from birdid.store.records import SurveyFile
from birdid.tables.reading import heading_key
from birdid.tables.writing import CsvWriter, as_text
from birdid.taxonomy.names import call_type_of, is_latin, meanings
from birdid.wording import counted, listed, quoted

OPTIONS = ("exact_positions", "round_km", "blur", "blur_km", "leave_out", "title", "creator", "license")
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
_TAXON = re.compile(r"[A-Z][a-z]+( [a-z][a-z-]+){1,2}")
_ADDRESS = re.compile(r"<?([^\s<>,]+@[^\s<>,]+)>?")


Terms = dict[str, Any]


class _Taxon(NamedTuple):
    name: str
    terms: Terms
    call_type: str


class _Call(NamedTuple):
    start_s: float
    species: int
    confidence: float
    status: int


def _id(*parts: str) -> str:
    """A recording's id comes from its sound, so this gives away no name or place, and outlives both."""
    return uuid.uuid5(_ID_SPACE, ascii(parts)).urn


class _Archive:
    def __init__(self, job: Job) -> None:
        self._job, self.disclosure = job, Disclosure(job)
        card = job.results.card
        self.model = (
            f"{card.name} (version {card.version}{', with local learning' if job.results.heads else ''})"
        )
        self.efforts = self._efforts()
        """The seconds of each file that is an event."""
        # By time: the order of the paths would show where a withheld name belongs in the alphabet.
        self.files = sorted(self.efforts, key=lambda file: (file.context.iso_at(0), _id(file.recording_id)))
        self.taxa: dict[int, _Taxon | None] = {}
        """Of each class that has been met. It fills as the occurrences are written."""
        self._covariates = {
            site.name: {heading_key(heading): cell for heading, cell in site.covariates.items()}
            for site in job.results.sites()
        }
        self._heard: dict[tuple[int, int, float], Judgement] = {
            (job.results.files[one.file].id, one.species, one.start_s): one
            for one in job.evidence.judgements()
            if one.verdict == "right"
        }

    def _efforts(self) -> dict[SurveyFile, float]:
        job, efforts, undated = self._job, {}, 0
        first, last = job.only.first_date or datetime.date.min, job.only.last_date or datetime.date.max
        for file in job.files:
            if (
                file.status == "failed"
                or file.is_silent
                or file.site_or_folder in self.disclosure.sites_left_out
            ):
                continue
            if file.context.date is None:
                undated += 1
            elif seconds := sum(end - start for start, end, day in job.spans(file) if first <= day <= last):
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

    def event(self, file: SurveyFile) -> Terms:
        options, context, minutes = self._job.options, file.context, round(self.efforts[file] / 60, 5)
        covariates, withheld = self._covariates.get(file.site, {}), []
        terms = {
            "eventID": _id(file.recording_id),
            "eventDate": context.iso_at(0) + (f"/{context.iso_at(file.duration_s)}" if context.start else ""),
            "samplingProtocol": PROTOCOL,
            "sampleSizeValue": minutes,
            "sampleSizeUnit": "minute",
            "samplingEffort": f"{minutes:g} minutes of audio"
            + (f", {options.hours}" if options.hours else ""),
            "countryCode": covariates.get(heading_key("countryCode")),
        }
        if self.disclosure.is_blurred(file):
            withheld.append("site name and exact position")
        else:
            terms |= {"locationID": without_position(file.site), "habitat": covariates.get("habitat")}
        if options.leave_out is not None:
            withheld.append("some species or sites")
        if point := self.disclosure.position(file):
            terms["decimalLatitude"], terms["decimalLongitude"] = point.latitude, point.longitude
            terms["geodeticDatum"], terms["coordinateUncertaintyInMeters"] = "EPSG:4326", point.uncertainty_m
        if point and point.step:
            terms["coordinatePrecision"] = point.step
            terms["dataGeneralizations"] = f"Coordinates rounded to {point.step:g} degrees"
        return terms | {"informationWithheld": " | ".join(withheld)}

    def occurrences(self) -> Iterator[Terms]:
        places = {file.id: place for place, file in enumerate(self.files)}
        for file, rows in self._job.with_detections(self.files):
            self._job.progress(places[file.id], len(places))
            by_name = defaultdict(list)
            for _, start_s, _, index, confidence, _, _, status in each_row(
                rows[self.disclosure.allows(rows)]
            ):
                if index not in self.taxa:
                    self.taxa[index] = self._taxon(index)
                if taxon := self.taxa[index]:
                    by_name[taxon.name].append(_Call(start_s, index, confidence, status))
            event = {"eventID": _id(file.recording_id)}
            yield from (event | self._occurrence(file, calls) for calls in by_name.values())

    def _taxon(self, index: int) -> _Taxon | None:
        """A call type counts as its species. A name such as "Mystery call" is nothing to publish."""
        species, call_type = call_type_of(self._job.evidence.species[index])
        name, is_bird = species.scientific_name, bool(meanings(species))
        if not (is_bird or is_latin(name) or (_TAXON.fullmatch(name) and name != species.name)):
            return None
        terms = {
            "scientificName": name,
            "vernacularName": species.common_name,
            "taxonRank": "subspecies" if name.count(" ") == 2 else "species",
            "kingdom": "Animalia",
            "class": "Aves" if is_bird else "",
        }
        return _Taxon(name, terms, call_type)

    def _occurrence(self, file: SurveyFile, calls: list[_Call]) -> Terms:
        """Of one species, whose `calls` are in order of time."""
        taxa = [taxon for index in {call.species for call in calls} if (taxon := self.taxa[index])]
        surest = min(calls, key=lambda call: call.status)
        heard = [self._heard[file.id, one.species, one.start_s] for one in calls if one.status == CONFIRMED]
        labels = [vote.label for one in heard for vote in one.votes if vote.verdict == "right"]
        call_types = {one.call_type for one in labels} | {taxon.call_type for taxon in taxa}
        identifiers, remarks = sorted({label.reviewer or "unnamed reviewer" for label in labels}), []
        if heard:
            remarks.append(f"A person confirmed {len({one.start_s for one in heard})} of the detections.")
        if not heard or any(one.is_window for one in heard):
            identifiers.append(self.model)
            remarks.append(f"The model's best confidence: {max(call.confidence for call in calls):g}.")
        return taxa[0].terms | {
            "occurrenceID": _id(file.recording_id, taxa[0].name),
            "basisOfRecord": "MachineObservation",
            "occurrenceStatus": "present",
            "eventDate": file.context.iso_at(surest.start_s),
            "organismQuantity": len({call.start_s for call in calls}),
            "organismQuantityType": "detections",
            "behavior": " | ".join(sorted(call_types - {""})),
            "identifiedBy": " | ".join(identifiers),
            "dateIdentified": max((label.given_at[:10] for label in labels), default=""),
            "identificationVerificationStatus": STATUSES[surest.status],
            "identificationRemarks": " ".join(remarks),
        }


def write_archive(job: Job, path: Path) -> None:
    job.options = job.options._replace(evidence=job.options.evidence or "confirmed")
    licence = job.options.license and re.sub(r"[ _]", "-", job.options.license.strip().lower())
    if licence and licence not in LICENCES:
        raise UsageError(f"`license=` is one of those that GBIF accepts: {', '.join(LICENCES)}")
    archive = _Archive(job)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zipped:
        _write_table(zipped, "event.txt", EVENT_TERMS, map(archive.event, archive.files))
        job.summary.rows = _write_table(zipped, "occurrence.txt", OCCURRENCE_TERMS, archive.occurrences())
        zipped.writestr("meta.xml", _render("meta.xml", event=EVENT_TERMS, occurrence=OCCURRENCE_TERMS))
        zipped.writestr("eml.xml", _metadata(job, archive, LICENCES[licence] if licence else None))
    job.summary.notes += _remarks(job, archive)


def _write_table(zipped: zipfile.ZipFile, name: str, columns: Sequence[str], rows: Iterable[Terms]) -> int:
    count = 0
    with io.TextIOWrapper(zipped.open(name, "w"), "utf-8", newline="") as stream:
        writer = CsvWriter(stream, columns, "\t")
        for terms in rows:
            writer.write([map(terms.get, columns)])
            count += 1
    return count


def _render(name: str, **values: object) -> str:
    def as_xml(value: object) -> object:
        """XML allows no control characters. The space keeps off the apostrophe that spreadsheets need."""
        return re.sub(r"[\x00-\x1f]", " ", as_text(f" {value}")).strip() if type(value) is str else value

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
        places=set(filter(None, map(archive.disclosure.position, archive.files))),
        taxa=sorted({taxon.name for taxon in archive.taxa.values() if taxon}),
        statuses=STATUSES[: job.weakest_status + 1],
        model=archive.model,
        protocol=PROTOCOL,
    )


def _remarks(job: Job, archive: _Archive) -> Iterator[str]:
    options, files, disclosure = job.options, archive.files, archive.disclosure
    rounding = f"rounded to about {disclosure.round_km:g} km" if disclosure.round_km else "exact"
    yield f"Events: {len(files):,}. Evidence: {options.evidence}. Positions: {rounding}"
    if blurred := sorted({file.site_or_folder for file in files if disclosure.is_blurred(file)}):
        yield f"Sites blurred to about {disclosure.blur_km:g} km, without their names: {listed(blurred, 5)}"
    if unplaced := sum(file.latitude is None for file in files):
        yield f"{counted(unplaced, 'recording')} without a position will be on no map. Give predict `sites=`"
    if unnamed := sorted(
        job.evidence.species[index].name for index, taxon in archive.taxa.items() if not taxon
    ):
        yield f"Left out, for want of a scientific name: {listed(unnamed, 5)}"
    if not job.summary.rows:
        yield f"No record has that evidence. Confirm some with: birdid review {quoted(job.results.folder)}"
    if lacking := [f"`{name}=`" for name in ("creator", "license") if not getattr(options, name)]:
        yield f"GBIF also needs {' and '.join(lacking)}, here or in its publishing tool"
