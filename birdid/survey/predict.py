"""A whole run: find the files, analyse the new ones, place them all, and write the tables."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from typing import Any

import msgspec

from birdid.errors import BirdidError
from birdid.inference.runner import Runner, ScoreOptions
from birdid.progress import Progress, no_progress
from birdid.store.counts import Tally
from birdid.store.reader import Results
from birdid.store.records import SurveyFile
from birdid.store.scores import Store
from birdid.survey import outputs
from birdid.survey.analysis import Analysis, AudioChecksum, analyse_all, stamps_of
from birdid.survey.folder import continued, keeping_edits, reserved
from birdid.survey.plan import Account, Plan, key_of, make_plan
from birdid.survey.priors import Priors
from birdid.survey.ranking import RANKING_COLUMNS, Ranked, ranked, ranking_rows
from birdid.survey.request import Inputs, Options, Request, prepare
from birdid.tables.writer import write_csv

_MANY_FILES = 50


class Prediction(Results):
    """The results, with an account of the run that has just made them."""

    def __init__(self, store: Store, request: Request, account: Account) -> None:
        super().__init__(store)
        self.account = account
        self.problems = request.problems
        """What was not understood in the site table, the species list or the thresholds."""
        self.priors = Priors(request.model)
        self.devices: set[str] = set()
        """Those that the model ran on: "cpu" or "cuda"."""

    def __repr__(self) -> str:
        tally = Tally(self, outputs.AS_PREDICTED)
        count, files = sum(one.detections for one in tally.expected), tally.statuses
        return f"<{count} detections by {self.card.name} in {files.total()} files, {files['failed']} failed>"

    def table(self, unexpected: bool = False) -> list[dict[str, Any]]:
        """The rows of detections.csv, or of unexpected.csv, as `pandas.DataFrame` takes them."""
        batches = self.batches(outputs.AS_PREDICTED)
        rows = (row for batch in batches for row in outputs.detection_rows(self, batch, unexpected))
        return [dict(zip(outputs.DETECTION_COLUMNS, row, strict=True)) for row in rows]

    def file_table(self) -> list[dict[str, Any]]:
        """The rows of files.csv."""
        return [dict(zip(outputs.FILE_COLUMNS, row, strict=True)) for row in outputs.file_rows(self.files)]

    def ranked(self, top: int = 5, files: Iterable[SurveyFile] | None = None) -> Iterator[Ranked]:
        """The most likely species of each whole recording."""
        return ranked(self, self.priors, top, chain.from_iterable(self.pages()) if files is None else files)


def predict(
    inputs: Inputs,
    *,
    progress: Progress | None = None,
    on_files: Callable[[Prediction, list[SurveyFile]], None] | None = None,
    notify: Callable[[str], None] = lambda message: None,
    **options: Any,
) -> Prediction:
    """Find the birds in files, folders or patterns.

    >>> found = predict("recordings/", lat=52.1, lon=4.5, date="2026-05-03")  # doctest: +SKIP
    >>> pandas.DataFrame(found.table())  # doctest: +SKIP

    The options are those of `birdid predict`: model, output, sites, lat, lon, elevation, date, time,
    timezone, min_confidence, thresholds, species (a file, or a list of names), locale, top, overlap,
    channel, workers, device and scheduler. Without `output`, nothing is written.

    `progress(done, total)` is called twice a second, `on_files` with the files that have just been
    analysed, in order, and `notify` with advice that should not wait for the end. An unreadable file raises
    nothing: it is "failed" in the result's `files`.
    """
    chosen = Options(**options)
    request = prepare(inputs, chosen)
    runner = Runner(
        [request.model],
        ScoreOptions(chosen.overlap, chosen.channel),
        signature=AudioChecksum,
        workers=request.workers,
        scheduler=chosen.scheduler,
        device=chosen.device,
        notify=notify,
    )
    with runner, reserved(request.folder), ExitStack() as on_failure:
        store = on_failure.enter_context(closing(Store(request.folder)))
        plan = _begin(store, request)
        if not request.folder and len(plan.jobs) >= _MANY_FILES:
            notify(f"Analysing {len(plan.jobs):,} files. To keep their scores and resume, add -o FOLDER.")
        prediction = Prediction(store, request, plan.account)
        _place_again(plan.reused, prediction, request)
        calibration, floor = request.model.card.calibration, prediction.settings.floor
        for finished in filter(
            None, analyse_all(plan.jobs, runner, calibration, floor, progress or no_progress)
        ):
            _save(finished, prediction, request)
            if on_files:
                on_files(prediction, prediction.files_of(analysis.job.entry for analysis in finished))
        with store.transaction():
            store.set_unfinished(False)
        prediction.devices = runner.devices
        prediction.problems += request.resolver.unused_rows() if not plan.account.earlier else []
        prediction.refresh()  # In case `on_files` asked for the files before all were there.
        _write_tables(prediction)
        on_failure.pop_all()
    return prediction


def _begin(store: Store, request: Request) -> Plan:
    settings = continued(store, request.settings, request.model.card.name)
    plan = make_plan(request.paths, store)
    with store.transaction():
        store.describe(request.model.card, settings)
        store.set_unfinished(True)
        for entry in plan.moved.values():
            store.save(entry)
        for entry in plan.forgotten:
            store.forget(entry)
    return plan


def _place_again(ids: list[int], prediction: Prediction, request: Request) -> None:
    """Files that are not analysed again still follow this run's site table, position and date."""
    store, lost = prediction.store, 0
    for some in store.pages(ids):
        with store.transaction():
            for entry in some:
                placement = request.resolver.resolve(entry.path, stamps_of(entry))
                if (encoded := msgspec.json.encode(placement)) != entry.placement:
                    lost += placement.lacks_something_of(entry.placed())
                    entry.placement = encoded
                    store.save(entry)
                    store.save_placed(entry, prediction.priors.placed(store.scores(entry.id)[0], placement))
    if lost:
        prediction.problems.append(
            f"Files that had a site, position, date, time zone or species list and now lack it: {lost}."
            " Each run decides these anew, so repeat --sites, --lat, --lon, --date or --timezone."
            " That needs no new analysis."
        )


def _save(finished: list[Analysis], prediction: Prediction, request: Request) -> None:
    store = prediction.store
    with store.transaction():
        for job, scores, ranking, _ in finished:
            prediction.account.add(job)
            entry = job.entry
            placement = request.resolver.resolve(entry.path, stamps_of(entry))
            entry.key, entry.placement = key_of(job), msgspec.json.encode(placement)
            if job.earlier:
                store.forget(job.earlier)
            store.save(entry)
            if entry.status != "failed":
                store.save_scores(entry, scores, ranking)
                store.save_placed(entry, prediction.priors.placed(scores, placement))


def _write_tables(prediction: Prediction) -> None:
    folder, top = prediction.folder, prediction.settings.top
    if folder is None:
        return
    try:
        with keeping_edits(prediction.store, folder, prediction.problems):
            outputs.write_tables(prediction, folder)
            if top:
                write_csv(folder / outputs.RANKING, RANKING_COLUMNS, ranking_rows(prediction.ranked(top)))
            else:
                (folder / outputs.RANKING).unlink(missing_ok=True)  # It would be out of date.
    except OSError as error:
        raise BirdidError(
            f"{folder}: the tables could not be written ({error.strerror}). The scores are kept: free some"
            " space or close the program that has a table open, and run the same command again"
        ) from None
