"""Giving, changing and taking back labels, and keeping track of what they come to."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from itertools import groupby
from threading import RLock
from typing import Any, get_args

import numpy as np
from msgspec.structs import replace

from birdid.errors import BirdidError, UsageError
from birdid.evidence.votes import SAME_TIME_S, Judgement, SpeciesWindows, Vote, judge_recording
from birdid.store.label_log import LabelLog
from birdid.store.labels import Label, Picked, Rejection, Said, Verdict
from birdid.store.reader import Results
from birdid.store.records import SurveyFile
from birdid.taxonomy.names import NameIndex, call_type_of, with_call_type
from birdid.taxonomy.species import Species

LONGEST_TEXT = 10_000
_CHANGEABLE = {
    *("start_s", "end_s", "species", "verdict", "other_species"),
    *("comment", "call_type", "low_hz", "high_hz", "reviewer"),
}


class LabelTracker:
    """The part of `Evidence` that holds what people said. Every call sees what other processes added."""

    def __init__(self, results: Results, reviewer: str = "") -> None:
        self.results, self.reviewer = results, tidy_name(reviewer)
        self.log = LabelLog(results.folder, results.species)
        self._lock, self._depth = RLock(), 0
        self.refresh()

    def refresh(self) -> None:
        """Forgets all that it has worked out, because the scores or the files have changed."""
        with self._lock:
            self._species = list(self.results.species)
            self._species_index = dict(self.results.species_index)
            self._seen = 0
            self._labels: dict[int, dict[tuple, Label]] = defaultdict(dict)
            """The standing ones, by file and subject."""
            self._rejections: dict[int, dict[str | None, Rejection]] = defaultdict(dict)
            """By species and site."""
            self._judged: dict[int, dict[int, list[Judgement]]] = defaultdict(dict)
            """By species and file."""
            self._times_labelled = Counter[int]()
            self._judged_species: dict[int, set[int]] = defaultdict(set)
            for name in ("_number_by_id", "_names"):
                vars(self).pop(name, None)

    @property
    def species(self) -> Sequence[Species]:
        """The model's, and then those that people named. An index stays valid until `refresh`."""
        with self._current():
            return self._species

    @property
    def species_index(self) -> dict[str, int]:
        """By scientific name."""
        with self._current():
            return self._species_index

    def file_number(self, file: SurveyFile) -> int:
        """Its index in `results.files`."""
        return self._number_by_id[file.id]

    def heads_of(self, species: Species) -> str:
        """The id of the learned heads that score it now, or nothing if the model does."""
        heads = self.results.heads
        is_learned = heads and any(one.scientific_name == species.scientific_name for one in heads.species)
        return heads.id if heads and is_learned else ""

    def labels(self, recording_id: str | None = None) -> list[Label]:
        """Those that stand, oldest first, on all the survey's recordings or on one."""
        with self._current():
            if recording_id is not None:
                return list(self._labels[self.file_number(self.results.recording(recording_id))].values())
            labels = [label for own in self._labels.values() for label in own.values()]
        return sorted(labels, key=lambda label: label.id)

    def labels_set_aside(self) -> list[Label]:
        """Those on recordings that the survey no longer holds. They count again when it does."""
        with self._current():
            labels = [one for one in self.log.standing.values() if isinstance(one, Label)]
        return [label for label in labels if label.recording_id not in self.results.file_by_id]

    def rejections(self) -> list[Rejection]:
        with self._current():
            return [one for by_site in self._rejections.values() for one in by_site.values()]

    def judgements(self, species: Sequence[Species] | None = None) -> list[Judgement]:
        """The reviewers' votes on each window or span, and their outcome."""
        with self._current():
            indices = list(self._judged) if species is None else self._indices(species)
            return [one for index in indices for one in self._judgements_of(index)]

    def _judgements_of(self, index: int) -> list[Judgement]:
        return [one for own in self._judged.get(index, {}).values() for one in own]

    def presence(self, species: Sequence[Species] | None = None) -> list[Label]:
        """For learning: a "right" or a "wrong" label for each species and span, after the reviewers' vote."""
        decided = {}
        for one in self.judgements(species):
            if one.verdict != "unsure":
                is_right = one.verdict == "right"
                label = one.deciding_vote.label
                if is_right and self._find(label.heard or label.species) != one.species:
                    continue  # Learning works out call types itself.
                decided[label.id, one.species] = replace(
                    label,
                    recording_id=self.results.files[one.file].recording_id,
                    species=self._species[one.species],
                    verdict="right" if is_right else "wrong",
                    other_species=None,
                    call_type=label.call_type if is_right else "",
                )
        return [decided[key] for key in sorted(decided)]

    def history(self, limit: int | None = None, before_id: int | None = None) -> list[Label | Rejection]:
        """Newest first, with what was replaced or withdrawn."""
        with self._current():
            end = len(self.log.statements) if before_id is None else max(before_id - 1, 0)
            return self.log.statements[0 if limit is None else max(end - limit, 0) : end][::-1]

    def entry(self, entry_id: int) -> Label | Rejection:
        with self._current():
            if not 1 <= entry_id <= len(self.log.statements):
                raise UsageError(f"there is no label {entry_id}")
            return self.log.statements[entry_id - 1]

    def stands(self, entry: Label | Rejection) -> bool:
        with self._current():
            return self.log.standing.get(entry.subject) == entry

    def label(
        self,
        recording_id: str,
        start_s: float,
        end_s: float,
        species: Species,
        verdict: Verdict = "right",
        other_species: Species | None = None,
        picked: Picked = "drawn",
        **details: Any,
    ) -> Label:
        """It is on disk when this returns. `details` are other fields of `Label`, such as `comment`."""
        label = Label(
            recording_id=recording_id,
            start_s=start_s,
            end_s=end_s,
            species=species,
            verdict=verdict,
            other_species=other_species,
            picked=picked,
            reviewer=self.reviewer,
        )
        with self._current():
            label = self.tidy(replace(label, **details))
            self.add([replace(label, heads=self.heads_of(label.species))])
            standing = self.log.standing[label.subject]
        assert isinstance(standing, Label)
        return standing

    def add(self, labels: Sequence[Label]) -> list[Label]:
        """Saves all at once, and returns those that said something new."""
        with self._current():
            new = []
            for label in self._with_scores([self.tidy(label) for label in labels]):
                earlier = self.log.standing.get(label.subject)
                if not isinstance(earlier, Label):
                    new.append(label)
                    continue
                # A second thought on a clip does not alter how that clip was picked.
                label = replace(label, picked=earlier.picked, heads=earlier.heads)
                if not replace(label, confidence=earlier.confidence, source=earlier.source).says_the_same(
                    earlier
                ):
                    new.append(label)
            return self._write(new)

    def change(self, label_id: int, **fields: Any) -> Label:
        """Alters that one label, however old. It keeps its reviewer unless `reviewer=` is given."""
        if unknown := fields.keys() - _CHANGEABLE:
            raise UsageError(f"a label's {', '.join(sorted(unknown))} cannot be changed")
        if fields.get("verdict", "other") != "other":
            fields.setdefault("other_species", None)
        with self._current():
            old = self._latest(label_id)
            if not isinstance(old, Label):
                raise UsageError("a rejection can be withdrawn, but not changed")
            new = self.tidy(replace(old, withdrawn=False, source="", **fields))
            if new.subject == old.subject:
                return self._write([new])[0]
            if new.subject[:-1] != old.subject[:-1]:
                picked = "browse" if old.picked == "sample" else old.picked
                [new] = self._with_scores([replace(new, picked=picked, heads=self.heads_of(new.species))])
            return self._write([replace(old, withdrawn=True), new], as_one=True)[-1]

    def withdraw(self, entry_id: int) -> Label | Rejection:
        with self._current():
            entry = self._latest(entry_id)
            return entry if entry.withdrawn else self._write([replace(entry, withdrawn=True)])[0]

    def undo(self, entry_id: int) -> Label | Rejection:
        """Restores what stood before that entry, by a new one. To undo the new one is to redo."""
        with self._current():
            ids = [entry_id, entry_id - 1] if self.entry(entry_id).with_previous else [entry_id]
            entries = [self.entry(number) for number in ids]
            if not all(self._latest(entry.id).says_the_same(entry) for entry in entries):
                raise BirdidError("that verdict has been changed since. Change it again in the history")
            before = [
                self.entry(one.replaces) if one.replaces else replace(one, withdrawn=True) for one in entries
            ]
            return self._write(before, as_one=True)[-1]

    def reject(self, species: Species, site: str | None = None, comment: str = "") -> Rejection:
        """The model's detections of it no longer count at that site, or anywhere. What people heard stays."""
        if site is not None and not any(file.site_or_folder == site for file in self.results.files):
            raise UsageError(f"there is no site '{site}'")
        with self._current():
            rejection = Rejection(
                species=self._known(species), site=site, reviewer=self.reviewer, comment=comment
            )
            return self._write([rejection])[0]

    def tidy(self, label: Label) -> Label:
        """As it would be saved, under the survey's names. Raises UsageError if it makes no sense."""
        file = self.results.recording(label.recording_id)
        if label.verdict not in get_args(Verdict) or (label.verdict == "other") != bool(label.other_species):
            raise UsageError('a verdict is "right", "wrong", "unsure", or "other" with a species')
        if label.picked not in get_args(Picked):
            raise UsageError(f"`picked=` is one of: {', '.join(get_args(Picked))}")
        start_s, end_s = round(float(label.start_s), 3), round(float(label.end_s), 3)
        if not 0 <= start_s < end_s:
            raise UsageError(f"a label cannot run from {start_s:g} to {end_s:g} s")
        if start_s >= file.duration_s:
            raise UsageError(f"{file.name} ends at {file.duration_s:g} s, before {start_s:g} s")
        if end_s > file.duration_s + SAME_TIME_S:
            end_s = round(file.duration_s, 3)
        if max(map(len, (label.comment, label.call_type, label.reviewer))) > LONGEST_TEXT:
            raise UsageError(f"a comment or a name may have at most {LONGEST_TEXT:,} characters")
        species, other = self._known(label.species), label.other_species and self._known(label.other_species)
        if other == species:
            label, other = replace(label, verdict="right"), None
        reviewer = tidy_name(label.reviewer)
        return replace(
            label, start_s=start_s, end_s=end_s, species=species, other_species=other, reviewer=reviewer
        )

    def _with_scores(self, labels: list[Label]) -> Iterator[Label]:
        for recording_id, own in groupby(labels, lambda label: label.recording_id):
            scores = self.results.scores(self.results.recording(recording_id))
            windows = cache(partial(SpeciesWindows, scores))
            for label in own:
                index = self._species_index.get(label.species.scientific_name, -1)
                yield replace(label, confidence=windows(index).score_at(label.start_s, label.end_s))

    def _write(self, said: Sequence[Said], as_one: bool = False) -> list[Said]:
        said = [replace(one, with_previous=as_one and place > 0) for place, one in enumerate(said)]
        return self.log.add(said) if said else []

    def _latest(self, entry_id: int) -> Label | Rejection:
        entry = self.entry(entry_id)
        return self.log.latest(entry.subject) or entry

    @cached_property
    def _number_by_id(self) -> dict[int, int]:
        return {file.id: number for number, file in enumerate(self.results.files)}

    @cached_property
    def _names(self) -> NameIndex:
        return NameIndex(self.results.species)

    def _find(self, species: Species) -> int | None:
        """Also under the name that another edition of the taxonomy gives it, or in another letter case."""
        name = species.scientific_name
        if not name.strip():
            raise UsageError("a label needs a name")
        if name in self._species_index:
            return self._species_index[name]
        named = range(len(self.results.species), len(self._species))
        alike = (
            index for index in named if self._species[index].scientific_name.casefold() == name.casefold()
        )
        return next(alike, self._names.find(species))

    def _known(self, species: Species) -> Species:
        index = self._find(species)
        return species if index is None else self._species[index]

    def _indices(self, species: Iterable[Species]) -> list[int]:
        return sorted({index for one in species if (index := self._find(one)) is not None})

    def _index_of(self, species: Species) -> int:
        index = self._find(species)
        if index is None:
            index = self._species_index[species.scientific_name] = len(self._species)
            self._species.append(species)
        return index

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Holds off other threads. Only the outermost looks for news, so that a call sees one state."""
        with self._lock:
            if not self._depth:
                self._catch_up()
            if self._seen < len(self.log.statements):
                self._take(self.log.statements[self._seen :])
                self._seen = len(self.log.statements)
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def _catch_up(self) -> None:
        self.log.catch_up()

    def _take(self, statements: Sequence[Label | Rejection]) -> None:
        touched = set()
        for one in statements:
            index = self._index_of(one.species)
            self._times_labelled[index] += 1
            if isinstance(one, Rejection):
                _keep(self._rejections[index], one.site, one)
                self._changed(index, None)
            elif file := self.results.file_by_id.get(one.recording_id):
                number = self.file_number(file)
                _keep(self._labels[number], one.subject, one)
                touched.add(number)
        votes = {number: self._votes_in(number) for number in sorted(touched)}
        for (number, own), scores in zip(votes.items(), self.results.scores_of(votes), strict=True):
            self._judge(number, own, scores)

    def _votes(self, label: Label) -> Iterator[tuple[int, Vote]]:
        """Its answer, and what follows: a call type is a call of its species, and may have a class."""
        asked = self._index_of(label.species)
        yield asked, Vote(label, label.verdict)
        if label.heard:
            species, call_type = call_type_of(label.heard)
            with_type = with_call_type(species, call_type or " ".join(label.call_type.lower().split()))
            learned = self.results.species_index.get(with_type.scientific_name, asked)
            for index in {self._index_of(label.heard), self._index_of(species), learned} - {asked}:
                yield index, Vote(label, "right", is_answer=False)

    def _votes_in(self, number: int) -> dict[int, list[Vote]]:
        """By species."""
        votes = defaultdict(list)
        for label in self._labels[number].values():
            for index, vote in self._votes(label):
                votes[index].append(vote)
        return votes

    def _judge(self, number: int, votes: dict[int, list[Vote]], scores: np.ndarray) -> None:
        file, by_species = self.results.files[number], defaultdict(list)
        least_detection = self.results.settings.min_confidence
        for one in judge_recording(number, votes, scores, least_detection):
            by_species[one.species].append(one)
        for index in self._judged_species[number] | by_species.keys():
            if self._judged[index].get(number, []) != by_species[index]:
                self._judged[index][number] = by_species[index]
                self._changed(index, file.site_or_folder)
        self._judged_species[number] = set(by_species)

    def _changed(self, species: int, site: str | None) -> None:
        """What was said of a species has changed at one site, or at any."""


def tidy_name(name: str) -> str:
    """A Mac and a PC may store the accent in `Zoë` differently."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _keep(standing: dict, key: object, statement: Label | Rejection) -> None:
    standing.pop(key, None)
    if not statement.withdrawn:
        standing[key] = statement
