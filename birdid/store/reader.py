"""Reading a results folder. It needs neither model nor audio, and knows nothing of what people said."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from birdid.audio.find import natural_key
from birdid.errors import AudioError, UsageError
from birdid.files import fingerprint
from birdid.models import catalog
from birdid.models.graph import Device
from birdid.models.model import Model
from birdid.models.prior import is_expected
from birdid.store import queries
from birdid.store.database import DamageError
from birdid.store.embedding_file import EmbeddingBlock
from birdid.store.learned import Heads
from birdid.store.locate import Locator, shared_length
from birdid.store.migration import open_store
from birdid.store.records import EVERYTHING, ROW, Batch, Filter, SurveyFile
from birdid.store.scores import (
    LEARNED,
    OVERRULED,
    REMEDY,
    Entry,
    Site,
    Store,
    has_store,
    native_path,
)
from birdid.store.species_index import FILED_SCORE, filed_scores, read_scores
from birdid.taxonomy.species import Species

_FILES_AT_ONCE = 1000


def open_results(folder: str | Path, audio_folder: str | Path | None = None) -> "Results":
    """`audio_folder` is where the recordings are now, if they moved without the results."""
    folder = Path(folder)
    if folder.is_file():
        raise UsageError(f"{folder} is a file. Name the folder that birdid predict -o wrote")
    if not has_store(folder):
        raise UsageError(f"{folder}: no results here. Name the folder that birdid predict -o wrote")
    if audio_folder and not Path(audio_folder).is_dir():
        raise UsageError(f"{audio_folder}: no such folder")
    store = open_store(folder)
    try:
        return Results(store, Path(audio_folder) if audio_folder else None)
    except BaseException:
        store.close()
        raise


class Results:
    """A survey's files, scores and embeddings. Threads may share one."""

    def __init__(self, store: Store, audio_folder: Path | None = None) -> None:
        self.store, self.folder, self._audio_folder = store, store.folder, audio_folder
        self.refresh()

    def refresh(self) -> None:
        """Reads anew, because the store has changed or the audio is back."""
        settings = self.store.settings()
        if settings is None:
            raise UsageError(f"{self.folder}: the run stopped before it began. Run birdid predict again")
        self.settings, self.card, heads = settings, self.store.card(), self.store.heads()
        self.heads = Heads.decode(heads) if heads else None
        species = self.card.species
        if settings.common_names:
            pairs = zip(species, settings.common_names, strict=True)
            species = tuple(msgspec.structs.replace(one, common_name=name) for one, name in pairs)
        if self.heads:
            pairs_learned = zip(self.heads.species, self.heads.sources, strict=True)
            species += tuple(one for one, source in pairs_learned if source < 0)
        self.species: tuple[Species, ...] = species
        """The model's classes, with common names in the run's locale, and then those that were learned."""
        self._locator = Locator(self.store.home(), self.folder, self._audio_folder)
        for name, attribute in vars(Results).items():
            if isinstance(attribute, cached_property):
                vars(self).pop(name, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.close()

    def caveats(self) -> list[str]:
        """What a reader of anything made from these results must know."""
        if not self.store.state().unfinished:
            return []
        return [
            "The analysis has not finished, so recordings may be missing and count as not recorded."
            " Run the same birdid predict again to finish it."
        ]

    def model(self, device: Device = "auto") -> Model:
        """The model that made the scores."""
        return stored_model(self.store, device)

    def sites(self) -> tuple[Site, ...]:
        """Those of the site table, also the ones without files."""
        return self.settings.sites

    # Files

    @cached_property
    def all_files(self) -> list[SurveyFile]:
        return list(self.stream_files())

    @cached_property
    def files(self) -> list[SurveyFile]:
        """Each recording once, failed ones too, in natural order of their paths."""
        return [file for file in self.all_files if not file.duplicate_of]

    @cached_property
    def duplicates(self) -> list[SurveyFile]:
        """Copies and conversions of `files`. They count nowhere."""
        return [file for file in self.all_files if file.duplicate_of]

    @cached_property
    def file_by_id(self) -> dict[str, SurveyFile]:
        """Leads from a label to its file, also from one that was given on a duplicate."""
        counted = {file.id: file for file in self.files}
        found = {former: file for file in self.all_files for former in file.former_ids}
        found |= {file.recording_id: file for file in self.all_files if file.recording_id}
        return {name: counted.get(file.duplicate_of, file) for name, file in found.items()}

    def recording(self, recording_id: str) -> SurveyFile:
        """As `file_by_id`, for an id that a user or a page gave."""
        if recording_id not in self.file_by_id:
            raise UsageError(f"these results have no recording with the id '{recording_id}'")
        return self.file_by_id[recording_id]

    def stream_files(self) -> Iterator[SurveyFile]:
        """`all_files`, in a fraction of the memory."""
        ids, shared = self.order
        return self.files_of(self.store.entries(ids), shared)

    @cached_property
    def order(self) -> tuple[list[int], str]:
        """The files' ids in natural order of their paths, and the folder that those which count share."""
        if not self._locator.has_moved and (stored := self.store.order()):
            return stored
        keys, counted = {}, []
        for entry in self.store.entries():
            path = self._locator.locate(entry)
            keys[entry.id] = natural_key(path)
            if not entry.duplicate_of:
                counted.append(path)
        shared = counted[0][: counted[0].rfind(os.sep, 0, shared_length(*counted)) + 1] if counted else ""
        return sorted(keys, key=keys.__getitem__), shared

    def files_of(self, entries: Iterable[Entry], shared: str = "") -> Iterator[SurveyFile]:
        rows_present = self.store.embedding_file().rows_present() if self.folder else 0
        for entry in entries:
            path, end = self._locator.locate(entry), entry.first_window + entry.windows
            yield SurveyFile(
                entry.id,
                entry.recording_id,
                path,
                path.removeprefix(shared).replace(os.sep, "/"),
                entry.status,
                entry.faults,
                entry.duration_s,
                entry.sample_rate,
                entry.channels,
                entry.context,
                entry.fingerprint,
                range(entry.first_window, end) if end <= rows_present else range(0),
                entry.former_ids,
                entry.duplicate_of,
            )

    @property
    def audio_has_moved(self) -> bool:
        """If so, only `refresh` looks again for audio that was not found."""
        return self._locator.has_moved

    def audio_path(self, file: SurveyFile) -> Path:
        """Where the audio that was analysed lies. Raises AudioError if it is gone or has been replaced."""
        found = fingerprint(file.file)
        if found and found == file.fingerprint:
            return file.path
        for copy in self.duplicates:
            if copy.duplicate_of == file.id and fingerprint(copy.file) == copy.fingerprint:
                return copy.path
        if not found:
            raise AudioError(file.file, "not found. If it has moved, run birdid predict on its new folder")
        raise AudioError(file.file, "it has changed since it was analysed. Run birdid predict again")

    # Scores

    @cached_property
    def species_index(self) -> dict[str, int]:
        """By scientific name."""
        return {species.scientific_name: index for index, species in enumerate(self.species)}

    @cached_property
    def _countable(self) -> np.ndarray:
        countable = np.array([species.kind == "wildlife" for species in self.species])
        if self.settings.species_list is not None:
            classes = len(self.card.species)
            countable[:classes] &= np.isin(np.arange(classes), self.settings.species_list)
        return countable

    def counted(self, only: Filter = EVERYTHING) -> np.ndarray:
        """For each of `species`, whether it can be a detection at all: wildlife that the lists allow."""
        if only.species is None:
            return self._countable.copy()
        wanted = np.zeros(len(self.species), bool)
        names = {species.scientific_name for species in only.species} & self.species_index.keys()
        wanted[[self.species_index[name] for name in names]] = True
        return wanted & self._countable

    def cutoffs(self, only: Filter = EVERYTHING) -> np.ndarray:
        """For each of `species`, the least confidence of a detection, as the run set it."""
        default = self.settings.min_confidence if only.min_confidence is None else only.min_confidence
        cutoffs, own = np.full(len(self.species), float(default)), self.settings.thresholds
        for name in own.keys() & self.species_index.keys():
            cutoffs[self.species_index[name]] = max(own[name], only.min_confidence or 0)
        return cutoffs

    def batches(
        self,
        only: Filter = EVERYTHING,
        files: Iterable[SurveyFile] | None = None,
        cutoffs: np.ndarray | None = None,
    ) -> Iterator[Batch]:
        """In order of file, time and falling confidence, in flat memory. A file is never split.

        `cutoffs` takes the place of `self.cutoffs(only)`.
        """
        if files is None and only.species is not None:
            rows = queries.sorted_rows(self.scan(only, cutoffs))
            places, rows["file"] = np.unique(rows["file"], return_inverse=True)
            if len(rows):
                yield Batch([self.files[place] for place in places.tolist()], rows)
            return
        cutoffs, remaining = self._wanted(only, cutoffs), iter(self.files if files is None else files)
        while some := list(islice(remaining, _FILES_AT_ONCE)):
            query = queries.Query(some, self.settings, len(self.card.species), only, cutoffs)
            for _, scores in filed_scores(self.store, query.ids.tolist()):
                rows = queries.sorted_rows(query.rows(scores))
                places, rows["file"] = np.unique(rows["file"], return_inverse=True)
                if len(rows):
                    yield Batch([some[place] for place in places.tolist()], rows)

    def scan(
        self, only: Filter = EVERYTHING, cutoffs: np.ndarray | None = None, places: np.ndarray | None = None
    ) -> np.ndarray:
        """The rows of `batches` as one array in no order, whose `file` indexes `files`. It is far quicker.

        `places` are the indices of the only files to look at.
        """
        cutoffs = self._wanted(only, cutoffs)
        files = self.files if places is None else [self.files[place] for place in places.tolist()]
        query = queries.Query(files, self.settings, len(self.card.species), only, cutoffs)
        packed = bytearray()
        for scores in read_scores(self.store, query.ids, cutoffs):
            packed += query.rows(scores).tobytes()
        rows = np.frombuffer(packed, ROW)
        if places is not None:
            rows["file"] = places[rows["file"]]
        return rows

    def _wanted(self, only: Filter, cutoffs: np.ndarray | None) -> np.ndarray:
        cutoffs = self.cutoffs(only) if cutoffs is None else cutoffs[: len(self.species)]
        return np.where(self.counted(only), cutoffs, np.inf)

    def scores(self, file: SurveyFile, own: bool = False) -> np.ndarray:
        """All that is stored of one file, of any class and whatever the lists say, as ROW records in order.

        `own` gives what the model made of the sound alone, before time, place and learning.
        """
        scores = self.store.scores(file.id)
        is_known = scores["species"] < len(self.species)  # Another process may have learned more meanwhile.
        scores = scores.compress(is_known & (scores["source"] != (LEARNED if own else OVERRULED)))
        if own:
            scores["confidence"] = scores["raw"]
        rows, listed = queries.as_rows(scores), self.listed(file)[scores["species"]]
        threshold = self.settings.range_threshold
        rows["unexpected"] = ~is_expected(rows["confidence"], scores["range_score"], threshold, listed)
        return queries.sorted_rows(rows)

    def scores_of(self, wanted: Mapping[int, Iterable[int]]) -> list[np.ndarray]:
        """For each index of `files`, the `scores` of the species that are `wanted` there. Quick for many."""
        files = [self.files[place] for place in wanted]
        ids = np.array([file.id for file in files], np.int64)
        keys = [
            file.id << 32 | one
            for file, species in zip(files, wanted.values(), strict=True)
            for one in species
        ]
        pieces = [np.empty(0, FILED_SCORE)]
        for _, piece in filed_scores(self.store, ids.tolist()):
            pieces.append(
                piece.compress(np.isin(piece["file"].astype(np.int64) << 32 | piece["species"], keys))
            )
        scores = np.concatenate(pieces)
        scores = scores.compress(scores["species"] < len(self.species))
        rows, by_id = queries.as_rows(scores), np.argsort(ids)
        rows["file"] = by_id[ids.searchsorted(scores["file"], sorter=by_id)]
        listed = np.zeros(len(rows), bool)
        for name, file in {file.context.species_list: file for file in files}.items():
            has_it = np.array([one.context.species_list == name for one in files])
            listed |= has_it[rows["file"]] & self.listed(file)[rows["species"]]
        threshold = self.settings.range_threshold
        rows["unexpected"] = ~is_expected(rows["confidence"], scores["range_score"], threshold, listed)
        rows = queries.sorted_rows(rows)
        return np.split(rows, rows["file"].searchsorted(np.arange(1, len(files)))) if files else []

    def listed(self, file: SurveyFile) -> np.ndarray:
        """For each of `species`, whether the user's list for this file names it."""
        listed, site_list = np.zeros(len(self.species), bool), file.context.species_list
        listed[
            list(self.settings.site_lists[site_list] if site_list else self.settings.species_list or ())
        ] = True
        return listed

    def voices(self, file: SurveyFile) -> list[tuple[float, float, float]]:
        """Start, end and confidence of each score that the model gave one of its human classes."""
        scores = self.store.scores(file.id)
        voices = scores[np.isin(scores["species"], self._human_classes)][["start_ms", "end_ms", "raw"]]
        return [
            (start_ms / 1000, end_ms / 1000, confidence) for start_ms, end_ms, confidence in voices.tolist()
        ]

    @cached_property
    def _human_classes(self) -> list[int]:
        return [index for index, species in enumerate(self.species) if species.kind == "human"]

    def embeddings(self, files: Sequence[SurveyFile] | None = None) -> Iterator[EmbeddingBlock]:
        """Those of `files`, or of all, in flat memory. Files that have none are passed over."""
        files = self.files if files is None else files
        if not self.folder:
            return
        stored = self.store.embedding_file()
        for block, damaged in stored.read([file.embedding_rows for file in files]):
            if len(damaged):
                raise DamageError(
                    f"{stored.path} is damaged, in the part for {files[damaged[0]].name}. {REMEDY}"
                )
            yield block


def stored_model(store: Store, device: Device = "auto") -> Model:
    """The model that began a store: where it was then, or else installed under its name."""
    settings, card = store.settings(), store.card()
    assert settings
    places = [
        Path(native_path(settings.model_path)),
        catalog.named(card.name),
        Path(catalog.default()),
        *catalog.installed().values(),
    ]
    for path in dict.fromkeys(places):
        if path and path.is_file():
            model = catalog.load(path, device)
            if model.has_identity(settings.model_checksum, card.name, card.version):
                return model
    raise UsageError(
        f"{store.folder} holds the scores of the model {card.name}, which cannot be found."
        " Install it, or give birdid predict the file of that model with `model=`"
    )
