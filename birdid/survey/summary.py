"""The counts behind a run's summary, made in one pass whatever the number of files."""

from collections import Counter
from collections.abc import Iterator

from birdid.evidence.counts import count_species
from birdid.evidence.rule import Evidence
from birdid.store.records import Filter, SurveyFile

NAMED_FAILURES = 20


class SurveySummary:
    def __init__(self, evidence: Evidence) -> None:
        self.statuses = Counter[str]()
        self.audio_s = 0.0
        self.first_duplicate: SurveyFile | None = None
        self.failures: list[SurveyFile] = []
        """The first few. All below is of the files that could be read, and count."""
        self.time_sources, self.place_sources = Counter[str](), Counter[str]()
        self.zones = Counter[tuple[str, str]]()
        """By name and source."""
        self.notes = Counter[str]()
        self.first_notes: dict[str, tuple[SurveyFile, str]] = {}
        """For each kind of note, the first file that has it, and its words."""
        self.only_utc = self.with_site_list = 0
        self.expected, self.unexpected = count_species(evidence, Filter(), self._counted_files(evidence))

    @property
    def readable(self) -> int:
        return self.statuses["ok"] + self.statuses["partial"]

    def _counted_files(self, evidence: Evidence) -> Iterator[SurveyFile]:
        for file in evidence.results.stream_files():
            if file.duplicate_of:
                self.statuses["duplicate"] += 1
                self.first_duplicate = self.first_duplicate or file
            else:
                self._add(file)
                yield file

    def _add(self, file: SurveyFile) -> None:
        self.statuses[file.status] += 1
        self.audio_s += file.duration_s
        if file.status == "failed":
            if len(self.failures) < NAMED_FAILURES:
                self.failures.append(file)
            return
        context = file.context
        self.time_sources[context.time_source] += 1
        self.place_sources[context.place_source] += 1
        if context.zone:
            self.zones[context.zone, context.zone_source] += 1
        self.only_utc += context.only_utc
        self.with_site_list += bool(context.species_list)
        # In results of format 1, each note is a kind of its own.
        for kind, words in (*file.faults, *zip(context.flags or context.notes, context.notes, strict=True)):
            self.notes[kind] += 1
            self.first_notes.setdefault(kind, (file, words))
