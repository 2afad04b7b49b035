"""Reading a results folder. It needs neither the model nor the audio."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from birdid.audio.find import natural_key
from birdid.errors import AudioError, UsageError
from birdid.files import fingerprint
from birdid.store import queries
from birdid.store.labels import Answer, Verdict, VerdictLog
from birdid.store.locate import Locator, shared_length
from birdid.store.records import ANSWERS, Batch, Detection, Filter, SurveyFile, survey_file
from birdid.store.scores import STORE_NAME, Entry, Store
from birdid.store.thresholds import (
    THRESHOLDS_NAME,
    Threshold,
    as_the_model_names_them,
    read_thresholds,
    write_thresholds,
)
from birdid.taxonomy.species import Species

__all__ = ["Batch", "Detection", "Filter", "Results", "SurveyFile", "Threshold", "Verdict", "open_results"]

_ALL = Filter()


def open_results(folder: str | Path, audio_folder: str | Path | None = None) -> "Results":
    """`audio_folder` is where the recordings are now, if they moved without the results."""
    folder = Path(folder)
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Name the folder that birdid predict -o wrote")
    if not (folder / STORE_NAME).is_file():
        raise UsageError(f"{folder}: no results here. Make them with: birdid predict RECORDINGS -o {folder}")
    if audio_folder and not Path(audio_folder).is_dir():
        raise UsageError(f"{audio_folder}: no such folder")
    return Results(Store(folder), Path(audio_folder) if audio_folder else None)


class Results:
    """A survey's files, detections, verdicts and thresholds. Threads may share one."""

    def __init__(self, store: Store, audio_folder: Path | None = None) -> None:
        settings = store.settings()
        if settings is None:
            store.close()
            raise UsageError(f"{store.folder}: the run stopped before it began. Run birdid predict again")
        self.store, self.folder, self.settings, self.card = store, store.folder, settings, store.card()
        self.species: tuple[Species, ...] = self.card.species
        """Every class of the model, with common names in the run's locale."""
        if settings.common_names:
            pairs = zip(self.species, settings.common_names, strict=True)
            self.species = tuple(msgspec.structs.replace(one, common_name=name) for one, name in pairs)
        self._locator = Locator(store.home(), store.folder, audio_folder)
        self._log = VerdictLog(store.folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()
        self._log.close()

    def caveats(self) -> list[str]:
        """What a reader of anything made from these results must know."""
        if not self.store.is_unfinished():
            return []
        return [
            "The analysis has not finished, so recordings may be missing and count as not recorded."
            " Run the same birdid predict again to finish it."
        ]

    @cached_property
    def files(self) -> list[SurveyFile]:
        """All of them, failed ones too, in natural order of their paths."""
        return list(chain.from_iterable(self.pages()))

    def pages(self) -> Iterator[list[SurveyFile]]:
        """`files`, a few at a time. It needs a fraction of the memory."""
        ids, shared = self._order
        return (self.files_of(entries, shared) for entries in self.store.pages(ids))

    @cached_property
    def _order(self) -> tuple[list[int], int]:
        located = {number: self._locator.locate(path, size) for number, path, size in self.store.paths()}
        paths = list(located.values())
        shared = paths[0].rfind(os.sep, 0, shared_length(*paths)) + 1 if paths else 0
        return sorted(located, key=lambda number: natural_key(located[number])), shared

    def files_of(self, entries: Iterable[Entry], shared: int = 0) -> list[SurveyFile]:
        return [survey_file(entry, self._locator.locate(entry.path, entry.size), shared) for entry in entries]

    def refresh(self) -> None:
        """Forgets the files that it has read, because the store has changed."""
        for name in ("files", "_order", "file_by_key"):
            vars(self).pop(name, None)

    @cached_property
    def file_by_key(self) -> dict[str, SurveyFile]:
        """Leads from a verdict to its file."""
        return {file.key: file for file in self.files if file.key}

    @cached_property
    def species_index(self) -> dict[str, int]:
        """By scientific name."""
        return {species.scientific_name: index for index, species in enumerate(self.species)}

    def audio_path(self, file: SurveyFile) -> Path:
        """Where the audio that was analysed lies. Raises AudioError if it is gone or has been replaced."""
        found = fingerprint(file.file)
        if not found:
            raise AudioError(file.file, "not found. If it has moved, run birdid predict on its new folder")
        if found != file.fingerprint:
            raise AudioError(file.file, "it has changed since it was analysed. Run birdid predict again")
        return file.path

    def batches(self, only: Filter = _ALL, files: Iterable[SurveyFile] | None = None) -> Iterator[Batch]:
        """`detections` as arrays, which is many times faster for counting. A file is never split."""
        marks = defaultdict(list)
        for verdict in self._log.standing():
            if (index := self.species_index.get(verdict.scientific_name)) is not None:
                marks[verdict.file_key].append((verdict.start_s, index, ANSWERS.index(verdict.answer)))
        rule = queries.Rule(only, self.cutoffs(only), self.counted(only), self.settings.site_lists)
        return queries.select(self.store, self.files if files is None else files, rule, marks)

    def detections(
        self, only: Filter = _ALL, files: Iterable[SurveyFile] | None = None
    ) -> Iterator[Detection]:
        """In order of file, time and falling confidence. Only wildlife, and only what species lists allow."""
        for batch_files, rows in self.batches(only, files):
            for row in rows.tolist():
                yield self.detection(batch_files[row[0]], row)

    def detection(self, file: SurveyFile, row: tuple) -> Detection:
        """From the values of a ROW record."""
        _, start_s, end_s, index, confidence, unexpected, verdict = row
        return Detection(file, start_s, end_s, self.species[index], confidence, unexpected, ANSWERS[verdict])

    def counted(self, only: Filter = _ALL) -> np.ndarray:
        """For each of `species`, whether it can be a detection at all."""
        counted = np.array([species.kind == "wildlife" for species in self.species])
        if self.settings.species_list is not None:
            counted &= np.isin(np.arange(len(counted)), self.settings.species_list)
        if only.species is not None:
            wanted = {species.scientific_name for species in only.species}
            counted &= [species.scientific_name in wanted for species in self.species]
        return counted

    def cutoffs(self, only: Filter = _ALL) -> np.ndarray:
        """For each of `species`, the least confidence of a detection."""
        own = dict(self.settings.thresholds) if only.own_thresholds else {}
        if only.own_thresholds and only.reviewed:
            own |= {
                row.scientific_name: row.threshold for row in self.thresholds() if row.threshold is not None
            }
        default = self.settings.min_confidence if only.min_confidence is None else only.min_confidence
        cutoffs = np.full(len(self.species), float(default))
        for name in own.keys() & self.species_index.keys():
            cutoffs[self.species_index[name]] = max(own[name], only.min_confidence or 0)
        return cutoffs

    def voices(self, file: SurveyFile) -> list[tuple[float, float, float]]:
        """Start, end and confidence of each score that the model gave one of its human classes."""
        scores, _ = self.store.scores(file.id)
        heard = scores[np.isin(scores["species"], self._human_classes)].tolist()
        return [(start_ms / 1000, end_ms / 1000, confidence) for start_ms, end_ms, _, confidence in heard]

    @cached_property
    def _human_classes(self) -> list[int]:
        return [index for index, species in enumerate(self.species) if species.kind == "human"]

    def verdicts(self) -> list[Verdict]:
        """The latest on each detection, oldest first, but none on audio that has since been replaced."""
        return [verdict for verdict in self._log.standing() if verdict.file_key in self.file_by_key]

    def verdicts_set_aside(self) -> list[Verdict]:
        """Those on audio that has been replaced. They count again if it is put back and analysed."""
        standing = self._log.standing()
        keys = {entry.key for entry in self.store.entries()} if standing else set()
        return [verdict for verdict in standing if verdict.file_key not in keys]

    def judge(self, detection: Detection, answer: Answer, other_species: Species | None = None) -> None:
        """Stores a verdict at once. The answer "other" comes with the species that it really was."""
        if answer is None or answer not in ANSWERS or (answer == "other") != (other_species is not None):
            raise UsageError('a verdict is "right", "wrong", "unsure", or "other" with a species')
        file, start_s, end_s, species, confidence, *_ = detection
        name = species.scientific_name
        self._log.add(Verdict(file.key, start_s, end_s, name, confidence, answer, other_species))

    def undo(self) -> Verdict | None:
        """Takes back the latest verdict, and returns it. An earlier one on that detection stands again."""
        return self._log.undo()

    def thresholds(self) -> list[Threshold]:
        """What `calibrate` saved."""
        if not self.folder or not (self.folder / THRESHOLDS_NAME).exists():
            return []
        path = self.folder / THRESHOLDS_NAME
        rows = read_thresholds(path, self.card.name, self.settings.model_checksum)
        return as_the_model_names_them(rows, self.species, path)

    def save_thresholds(self, thresholds: Iterable[Threshold]) -> Path:
        if not self.folder:
            raise UsageError("thresholds are kept in a results folder, and these results have none")
        path = self.folder / THRESHOLDS_NAME
        write_thresholds(path, thresholds, self.card.name, self.settings.model_checksum)
        return path
