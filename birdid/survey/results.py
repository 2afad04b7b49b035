"""What Python programs call: `birdid.open`, `birdid.predict` and `birdid.embed`. See docs/python.md."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from birdid.audio.find import find_audio
from birdid.errors import AudioError, BirdidError, UsageError
from birdid.evidence.rows import Detection
from birdid.evidence.rule import Evidence, open_evidence
from birdid.models import catalog
from birdid.models.card import Card
from birdid.models.model import Model
from birdid.progress import Progress, no_progress
from birdid.store import queries
from birdid.store.context_priors import ContextPriors
from birdid.store.records import Filter, SurveyFile
from birdid.survey import outputs
from birdid.survey import predict as predicting
from birdid.survey.arrays import as_recordings
from birdid.survey.backfill import fill_embeddings
from birdid.survey.embedding_export import embed as embed_files
from birdid.survey.folder import rewrite_tables
from birdid.survey.ranking import Ranked, ranked
from birdid.survey.summary import SurveySummary
from birdid.tables.record_list import Records
from birdid.tables.source import TableInput, open_source
from birdid.taxonomy.species import Species
from birdid.wording import listed

if TYPE_CHECKING:
    from birdid.evidence.filters import Names
    from birdid.export.job import ExportSummary, Job

__all__ = ["Detection", "Embeddings", "Filter", "Survey", "SurveyFile", "embed", "open_results", "predict"]

WINDOW_COLUMNS: dict[str, type] = {"file": str, "start_s": float, "end_s": float}
EFFECT_COLUMNS: dict[str, type] = {
    **{"scientific_name": str, "common_name": str, "new": bool, "right": int, "wrong": int},
    **{"average_precision_before": float, "average_precision_after": float, "applied": bool, "reason": str},
}


class Embeddings(NamedTuple):
    windows: Records
    vectors: np.ndarray
    """float32, with a row for each of `windows`."""


class Survey:
    """A survey's results, as the verdicts and thresholds leave them.

    `filters` are `species`, `site`, `first_date`, `last_date`, `hours` and `min_confidence`, and the options
    of `birdid export` for the same table. Most of what it needs is imported on first use, to start sooner.
    """

    def __init__(
        self, evidence: Evidence, cleanup: ExitStack, run: predicting.Prediction | None = None
    ) -> None:
        self._opened, self._cleanup, self._is_closed = evidence, cleanup, False
        self._has_new_labels = False
        self._version = evidence.results.store.data_version()
        self.folder: Path | None = evidence.results.folder
        self.card: Card = evidence.results.card
        self._priors = run.priors if run else ContextPriors(self.card, evidence.results.model)
        self.problems = run.problems if run else []
        """What `predict` did not understand in the site table, the species list or the thresholds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._has_new_labels and not self._is_closed:
            self.problems += rewrite_tables(self._evidence)
        self._is_closed = True
        self._cleanup.close()

    @property
    def _evidence(self) -> Evidence:
        """A notebook stays open while `birdid predict` adds cards, or `birdid learn` rescores."""
        if self._is_closed:
            raise UsageError("these results have been closed. Open them again")
        results = self._opened.results
        if (version := results.store.data_version()) != self._version:
            results.refresh()
            self._opened.refresh()
            self._version = version
        return self._opened

    def __repr__(self) -> str:
        if self._is_closed:
            return "<closed results>"
        summary = SurveySummary(self._evidence)
        count, files = sum(one.detections for one in summary.expected), summary.statuses
        return f"<{count} detections by {self.card.name} in {files.total()} files, {files['failed']} failed>"

    @property
    def files(self) -> list[SurveyFile]:
        """Each recording once, failed ones too."""
        return self._evidence.results.files

    @property
    def species(self) -> tuple[Species, ...]:
        """All of the model's classes, and then those that were learned or named."""
        return tuple(self._evidence.species)

    def caveats(self) -> list[str]:
        """What a reader of anything made from these results must know."""
        return self._evidence.caveats()

    def audio_path(self, file: SurveyFile) -> Path:
        return self._evidence.results.audio_path(file)

    # Tables

    def table(self, unexpected: bool = False, *, details: bool = False, **filters: Any) -> Records:
        """The rows of detections.csv, or of unexpected.csv. `details` adds position, verdict and status."""
        from birdid.export.detections import DETECTION_COLUMNS, detection_records

        job = self._job("csv", filters)
        job.only = job.only._replace(unexpected=None if job.options.with_unexpected else bool(unexpected))
        names = list(DETECTION_COLUMNS if details else outputs.DETECTION_COLUMNS)
        rows = (row[: len(names)] for row in detection_records(job, job.with_detections(job.files)))
        return Records({name: DETECTION_COLUMNS[name] for name in names}, rows, job.summary.notes)

    def detections(
        self, only: Filter | None = None, files: Iterable[SurveyFile] | None = None, **filters: Any
    ) -> Iterator[Detection]:
        """One at a time, in flat memory, the unexpected ones too."""
        job = self._job("csv", filters)
        job.only = only or job.only
        found = job.with_detections(job.files if files is None else list(files))
        return (job.evidence.detection(file, row) for file, rows in found for row in rows.tolist())

    def file_table(self) -> Records:
        """The rows of files.csv. What is unknown is None."""
        results, table = self._evidence.results, Records(outputs.FILE_COLUMNS)
        rows = (outputs.file_row(results, file) for file in results.all_files)
        table.extend(dict(zip(table.columns, row, strict=True)) for row in rows)
        return table

    def ranked(self, top: int = 5, files: Iterable[SurveyFile] | None = None) -> Iterator[Ranked]:
        """The most likely species of each whole recording."""
        return ranked(self._evidence, self._priors, top, self.files if files is None else files)

    def species_by_site(self, **filters: Any) -> Records:
        """The rows of species.csv: each species at each site, with its status."""
        from birdid.export.reviewed import SPECIES_COLUMNS, species_lists

        job = self._job("species", filters)
        return Records(SPECIES_COLUMNS, species_lists(job)[0], job.summary.notes)

    def occupancy(self, occasion: str | None = None, **filters: Any) -> Records:
        """The rows of occupancy.csv: each site, occasion and species."""
        from birdid.export.occupancy import OCCUPANCY_COLUMNS, Histories

        job = self._job("occupancy", filters | {"occasion": occasion})
        rows = (row for history in Histories(job).rows(missing=np.nan) for row in history)
        return Records(OCCUPANCY_COLUMNS, rows, job.summary.notes)

    def export(
        self, format: str = "csv", output: str | Path | None = None, **options: Any
    ) -> "ExportSummary":
        """As `birdid export`. The answer has the `path`, the number of `rows`, `notes` and `failures`."""
        from birdid.export.formats import export

        if options.get("purpose") == "learn":
            self.problems += self._fill_embeddings()
        return export(self._evidence, format.lower(), output, **options)

    def _job(self, format_name: str, given: dict[str, Any]) -> "Job":
        from birdid.export.formats import new_job

        return new_job(self._evidence, format_name, given)

    # Labels

    def labels(self, **filters: Any) -> Records:
        """The rows of labels.csv: what the reviewers agree on."""
        from birdid.evidence.label_set import COLUMNS, label_rows

        job = self._job("labels", filters)
        return Records(COLUMNS, label_rows(job.evidence, job.only), job.summary.notes)

    def label(
        self,
        file: str | Path | SurveyFile,
        start_s: float,
        end_s: float,
        species: str | Species,
        verdict: str = "right",
        **details: Any,
    ) -> None:
        """`details` are `other_species`, `comment`, `call_type`, `reviewer`, `low_hz` and `high_hz`."""
        if unknown := details.keys() - {
            "other_species",
            "comment",
            "call_type",
            "reviewer",
            "low_hz",
            "high_hz",
        }:
            raise UsageError(f"a label has no `{min(unknown)}=`")
        row = {"file": file, "start_s": start_s, "end_s": end_s, "species": species, "verdict": verdict}
        self.add_labels([{name: _as_cell(value) for name, value in (row | details).items()}])

    def add_labels(self, table: TableInput, reviewer: str = "") -> int:
        """A DataFrame, a list of dicts, or whatever `birdid import` takes. Returns how many were new.

        If some rows make no sense, the others are saved, and the error names those.
        """
        from birdid.evidence.importing import import_labels

        source = Path(table) if isinstance(table, str | os.PathLike) else open_source(table, "labels")
        summary = import_labels(self._evidence, [source], reviewer or self._opened.reviewer)
        self._has_new_labels |= summary.added > 0
        self._opened.update_thresholds()
        if summary.problems:
            raise BirdidError(f"{listed(summary.problems, 10)}. Labels that were saved: {summary.added:,}")
        return summary.added

    # Embeddings, search and learning

    def embeddings(self, **filters: Any) -> Embeddings:
        """Of every window, at 4 bytes a number. For a whole season, loop over `embedding_blocks`."""
        notes = self._fill_embeddings()
        return _joined(list(self._embedding_blocks(self._filter(notes, filters))), notes)

    def embedding_blocks(self, **filters: Any) -> Iterator[Embeddings]:
        """`embeddings`, a few thousand windows at a time."""
        return self._embedding_blocks(self._filter(self._fill_embeddings(), filters))

    def _embedding_blocks(self, only: Filter) -> Iterator[Embeddings]:
        files = [file for file in self.files if queries.selects(file, only)]
        for block in self._evidence.results.embeddings(files):
            keep = queries.in_period(files, block.file, block.start_s, only)
            places, *times = (column[keep].tolist() for column in block[:3])
            rows = zip((files[place].file for place in places), *times, strict=True)
            yield Embeddings(Records(WINDOW_COLUMNS, rows), block.vectors.values()[keep])

    def search(
        self,
        like: Any = None,
        start: float | None = None,
        end: float | None = None,
        *,
        species: "Names | None" = None,
        sample_rate: int | None = None,
        top: int = 50,
        **filters: Any,
    ) -> Records:
        """The windows that sound most like an example, or like a species' right labels, best first.

        `like` is a file or samples, from `start` to `end` in seconds; or a detection, a row, or a list.
        """
        from birdid.evidence.filters import typed_species
        from birdid.evidence.search import HIT_COLUMNS, Example, examples_of, hit_row, search

        notes = self._fill_embeddings()
        evidence, only = self._evidence, self._filter(notes, filters)
        named = [] if species is None else typed_species(evidence, species, notes)
        examples = [example for one in named for example in examples_of(evidence, one)]
        with ExitStack() as cleanup:
            if like is not None:
                spans = _spans(as_recordings(like, sample_rate, cleanup), start, end)
                examples += [Example(*span) for span in spans]
            hits = search(evidence.results, examples, only, top)
        return Records(HIT_COLUMNS, map(hit_row, hits), notes)

    def learn(self, output: str | Path | None = None, progress: Progress = no_progress) -> Records:
        """Rescores the survey from its labels, and gives a row for each species. `output` is a model file."""
        from birdid.training.transfer.learn import check_labelled, learn

        check_labelled(self._evidence)
        notes = self._fill_embeddings()
        effects, unused = learn(self._evidence, output, progress)
        rows = (
            (
                *(one.species.scientific_name, one.species.common_name, one.new, one.right, one.wrong),
                *(tested and tested.average_precision for tested in (one.before, one.after)),
                *(one.applied, one.reason),
            )
            for one in effects
        )
        return Records(EFFECT_COLUMNS, rows, [*notes, *unused, *rewrite_tables(self._evidence)])

    def forget(self) -> None:
        """Goes back to the model's own scores. The labels stay."""
        from birdid.training.transfer.learn import forget

        if forget(self._evidence):
            self.problems += rewrite_tables(self._evidence)

    def _filter(self, notes: list[str], given: dict[str, Any]) -> Filter:
        from birdid.evidence.filters import typed_filter

        if unknown := given.keys() - {"site", "first_date", "last_date", "hours"}:
            raise UsageError(
                f"`{min(unknown)}=` does not apply here. Give site, first_date, last_date or hours"
            )
        return typed_filter(self._evidence, notes, **given)

    def _fill_embeddings(self) -> list[str]:
        """Makes those that are missing, and returns why some recordings could not be read."""
        results = self._evidence.results
        if not self.folder:
            raise UsageError(
                "embeddings are kept in a results folder. Give predict `output=`, or use birdid.embed"
            )
        if all(file.has_embeddings or file.status == "failed" for file in results.files):
            return []
        errors = fill_embeddings(results)
        self._opened.refresh()
        return [f"{error}; left out" for error in errors]


def _as_cell(value: Any) -> Any:
    if isinstance(value, Species):
        return value.scientific_name
    return value.file if isinstance(value, SurveyFile) else value


def _spans(like: Any, start_s: float | None, end_s: float | None) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(like, str | os.PathLike | SurveyFile):
        yield Path(_as_cell(like)), start_s, end_s
    elif isinstance(like, Detection):
        yield like.file.path, like.start_s, like.end_s
    elif hasattr(like, "iterrows"):
        yield from _spans(like.to_dict("records"), start_s, end_s)
    elif isinstance(like, list | tuple):
        for one in like:
            yield from _spans(one, start_s, end_s)
    elif hasattr(like, "keys") and WINDOW_COLUMNS.keys() <= set(like.keys()):
        yield Path(like["file"]), like["start_s"], like["end_s"]
    else:
        raise UsageError("`like=` takes a file, samples, a detection, or rows with file, start_s and end_s")


def _joined(parts: list[Embeddings], notes: list[str]) -> Embeddings:
    windows = Records(WINDOW_COLUMNS, notes=notes)
    windows.extend(row for part in parts for row in part.windows)
    vectors = [part.vectors for part in parts] or [np.empty((0, 0))]
    return Embeddings(windows, np.concatenate(vectors, dtype=np.float32))


def open_results(folder: str | Path, audio_folder: str | Path | None = None, reviewer: str = "") -> Survey:
    """`audio_folder` is where the recordings are now, if they moved. `reviewer` signs new labels."""
    cleanup = ExitStack()
    return Survey(cleanup.enter_context(open_evidence(folder, audio_folder, reviewer)), cleanup)


def predict(inputs: Any, *, sample_rate: int | None = None, **options: Any) -> Survey:
    """Find the birds in files, folders or patterns, or in an array of samples with its `sample_rate`.

    >>> found = predict("recordings/", lat=52.1, lon=4.5, date="2026-05-03")  # doctest: +SKIP
    >>> pandas.DataFrame(found.table())  # doctest: +SKIP

    The options are those of `birdid predict`: model, output, sites (a file or a DataFrame), lat, lon,
    elevation, date, time, timezone, recorder_timezone, date_order, min_confidence, range_threshold,
    thresholds, species (a file, or a list of names), locale, top, overlap, channel, thorough, embeddings,
    workers, device and scheduler. Without `output`, nothing is kept.

    `progress(done, total)` is called twice a second. An unreadable file raises nothing: it is "failed" in
    the result's `file_table()`.
    """
    with ExitStack() as cleanup:
        recordings = as_recordings(inputs, sample_rate, cleanup)
        if recordings is not inputs and options.get("output") is not None:
            raise UsageError(
                "a results folder needs recordings that stay. Save the samples, or drop `output=`"
            )
        prediction = cleanup.enter_context(predicting.predict(recordings, **options))
        return Survey(prediction.evidence, cleanup.pop_all(), prediction)


def embed(
    inputs: Any,
    model: str | Path | Model | None = None,
    *,
    sample_rate: int | None = None,
    overlap: float = 0.0,
    progress: Progress = no_progress,
) -> Embeddings:
    """Of each window of files, folders, patterns or samples. `windows.notes` names unreadable files."""
    parts, notes = [], []
    with ExitStack() as cleanup:
        given = as_recordings(inputs, sample_rate, cleanup)
        paths = find_audio([given] if isinstance(given, str | Path) else list(given))
        if not paths:
            raise UsageError(f"no recordings in {given}")
        for file in embed_files(paths, catalog.load(model), overlap, progress):
            if isinstance(file, AudioError):
                notes.append(str(file))
            else:
                parts.append(Embeddings(Records(WINDOW_COLUMNS, file.windows()), file.embeddings))
                notes += [f"{file.path}: {note}" for note in file.notes]
    if not parts:
        raise BirdidError(f"no recording could be read. {notes[0]}")
    return _joined(parts, notes)
