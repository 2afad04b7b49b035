"""A whole run: find the files, analyse the new ones, give each its time and place, and write the tables."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from birdid.evidence.rule import Evidence
from birdid.files import WriteError, fingerprint
from birdid.inference.runner import Runner, ScoreOptions
from birdid.progress import Progress, no_progress
from birdid.store.context_priors import ContextPriors
from birdid.store.duplicates import mark_duplicates
from birdid.store.label_log import recording_ids
from birdid.store.old_ids import OldIds
from birdid.store.reader import Results
from birdid.store.records import SurveyFile
from birdid.store.registry import Registry
from birdid.store.repair import drop_lost_embeddings
from birdid.store.rescoring import apply_heads
from birdid.store.scores import Store, has_store
from birdid.store.signature import SoundSignature
from birdid.store.species_index import update_index
from birdid.survey import outputs
from birdid.survey.analysis import analyse_all, storable_metadata
from birdid.survey.backfill import embed_again
from birdid.survey.folder import continued, reserved, write_tables
from birdid.survey.plan import Plan, RunCounts, make_plan
from birdid.survey.ranking import Ranked, ranked
from birdid.survey.request import Inputs, PredictOptions, Request, prepare
from birdid.wording import counted

_MANY_FILES = 50
_FILES_AT_ONCE = 1000


class Prediction(Results):
    """The results, with an account of the run that has just made them."""

    def __init__(self, store: Store, request: Request, counts: RunCounts) -> None:
        super().__init__(store)
        self.counts = counts
        self.problems = request.problems
        """What was not understood in the site table, the species list or the thresholds."""
        self.priors = ContextPriors(self.card, lambda: request.model)
        self.devices: set[str] = set()
        """Those that the model ran on: "cpu" or "cuda"."""

    @cached_property
    def evidence(self) -> Evidence:
        """What counts, with any verdicts that the folder holds."""
        return Evidence(self)

    def refresh(self) -> None:
        super().refresh()
        if "evidence" in vars(self):
            self.evidence.refresh()

    def close(self) -> None:
        if "evidence" in vars(self):
            self.evidence.close()
        super().close()

    def ranked(self, top: int = 5, files: Iterable[SurveyFile] | None = None) -> Iterator[Ranked]:
        """The most likely species of each whole recording."""
        return ranked(self.evidence, self.priors, top, self.stream_files() if files is None else files)


OnFiles = Callable[[Prediction, list[SurveyFile]], None]


def predict(
    inputs: Inputs,
    *,
    progress: Progress | None = None,
    on_files: OnFiles | None = None,
    notify: Callable[[str], None] = lambda message: None,
    **options: Any,
) -> Prediction:
    """The `options` are the fields of `PredictOptions`. Without `output`, nothing is written.

    `progress(done, total)` is called twice a second, `on_files` with the files that have just been
    analysed, in order, and `notify` with advice that should not wait for the end. An unreadable file raises
    nothing: it is "failed" in the result's `files`.
    """
    chosen, repairs, progress = PredictOptions(**options), list[str](), progress or no_progress
    with ExitStack() as stack:
        # A folder that exists has a say in the model. A new one is not made before all else is in order.
        store = None
        if chosen.output is not None and has_store(chosen.output):
            store = stack.enter_context(reserved(Path(chosen.output), repairs))
        request = prepare(inputs, chosen, store)
        runner = stack.enter_context(_runner(request, chosen, notify))
        store = store or stack.enter_context(reserved(request.folder, repairs))
        request.problems += repairs

        damaged_embeddings = drop_lost_embeddings(store)
        plan = _begin(store, request)
        if not request.folder and len(plan.jobs) >= _MANY_FILES:
            notify(
                f"Analysing {len(plan.jobs):,} files. To keep their scores and resume, add `output=FOLDER`."
            )
        prediction = Prediction(store, request, plan.counts)
        if store.state().is_migrated:
            _complete_migration(store, prediction.priors)
        _resolve_again(plan.reused, prediction, request)

        _analyse(plan, prediction, request, runner, progress, on_files)
        prediction.devices = runner.devices
        prediction.problems += request.resolver.clock_advice()
        if damaged_embeddings:
            _repair_embeddings(prediction, damaged_embeddings, progress)
        _settle(prediction)
        # A file that has been converted, or was a duplicate and is gone, is not kept.
        plan.counts.earlier = len(prediction.order[0]) - len(request.paths)
        prediction.problems += request.resolver.unused_rows() if not plan.counts.earlier else []
        if request.folder:
            update_index(store)
            prediction.problems += prediction.evidence.caveats()
            prediction.evidence.update_thresholds()
            _write_tables(prediction)
    return prediction


def _runner(request: Request, chosen: PredictOptions, notify: Callable[[str], None]) -> Runner:
    settings = request.settings
    embeddings = bool(request.folder) and chosen.embeddings and request.model.card.gives_embeddings
    return Runner(
        [request.model],
        ScoreOptions(settings.overlap_s, settings.channel, settings.thorough, embeddings),
        signature=SoundSignature,
        workers=request.workers,
        scheduler=chosen.scheduler,
        device=chosen.device,
        notify=notify,
    )


def _begin(store: Store, request: Request) -> Plan:
    # Another run may have begun a new folder since the request was checked.
    settings, before = continued(store, request.settings, request.model), store.settings()
    plan = make_plan(request.paths, store, request.resolver)
    if before and (plan.counts.earlier or request.keeps_contexts):  # Their sites need not be in this table.
        names = {site.name for site in settings.sites}
        others = tuple(site for site in before.sites if site.name not in names)
        settings = msgspec.structs.replace(settings, sites=settings.sites + others)
    with store.transaction() as state:
        store.describe(request.model.card, settings)
        state.unfinished = True
        for entry in plan.moved.values():
            store.save(entry)
        for file_id in plan.forgotten:
            store.forget(file_id)
    return plan


def _complete_migration(store: Store, priors: ContextPriors) -> None:
    """With what only the model and the files themselves can tell."""
    with store.transaction() as state:
        for entry in store.entries():
            store.save_scores(entry.id, priors.adjusted(store.scores(entry.id), entry.context))
            if entry.fingerprint and fingerprint(entry.path) == entry.fingerprint:
                entry.metadata = storable_metadata(entry.path)
                store.save(entry)
        state.is_migrated = False


def _resolve_again(ids: list[int], prediction: Prediction, request: Request) -> None:
    """Files that are not analysed again still follow this run's site table, position and date."""
    store, priors, lost = prediction.store, prediction.priors, 0
    entries = store.entries(ids)
    while some := list(islice(entries, _FILES_AT_ONCE)):
        with store.transaction():
            for entry in some:
                context = request.resolver.resolve(entry.path, entry.metadata)
                if request.keeps_contexts and context.lacks_something_of(entry.context):
                    continue
                # As text, because two times are equal whatever their zones.
                if msgspec.json.encode(context) != msgspec.json.encode(entry.context):
                    lost += context.lacks_something_of(entry.context)
                    entry.context = context
                    store.save(entry)
                    store.save_scores(entry.id, priors.adjusted(store.scores(entry.id), context))
    if lost:
        prediction.problems.append(
            f"Files that had a site, position, date, time zone or species list and now lack it: {lost}."
            " A run that gives any of `sites=`, `lat=`, `date=` or `timezone=` decides all anew: repeat them."
            " That needs no new analysis."
        )


def _analyse(
    plan: Plan,
    prediction: Prediction,
    request: Request,
    runner: Runner,
    progress: Progress,
    on_files: OnFiles | None,
) -> None:
    store, card = prediction.store, prediction.card
    with closing(Registry(store, set(request.paths))) as registry:
        registry.update(plan.moved.values())
        labelled = registry.unknown(recording_ids(request.folder, card.species, request.problems))
        old_ids = OldIds(labelled, Path(request.folder or "", outputs.FILES))
        batches = analyse_all(plan.jobs, runner, card.calibration, prediction.settings.floor, progress)
        for finished in filter(None, batches):
            with store.transaction(), registry.transaction():  # The ids reach the disk first.
                for job, scores, ranking, spectra, embeddings in finished:
                    plan.counts.add(job)
                    entry = job.entry
                    entry.context = request.resolver.resolve(entry.path, entry.metadata)
                    registry.identify(entry, spectra, job.earlier, old_ids)
                    if embeddings:
                        store.save_embeddings(entry, embeddings.blocks())
                    store.save(entry)
                    store.save_scores(entry.id, prediction.priors.adjusted(scores, entry.context), ranking)
            if on_files:
                on_files(prediction, list(prediction.files_of(one.job.entry for one in finished)))


def _repair_embeddings(prediction: Prediction, ids: list[int], progress: Progress) -> None:
    errors = embed_again(prediction, ids, progress)
    prediction.problems.append(
        f"{prediction.store.embedding_file().path} was damaged. The embeddings of {counted(len(ids), 'file')}"
        f" were hit, and {len(ids) - len(errors):,} could be made anew."
    )


def _settle(prediction: Prediction) -> None:
    """What can be decided only once all the files are there."""
    store = prediction.store
    with store.transaction():
        at_two_sites = mark_duplicates(store)
    if at_two_sites:
        prediction.problems.append(
            f"The same sound lies at two sites, and counts at both ({counted(len(at_two_sites), 'file')}):"
            f" {' and '.join(at_two_sites[0])}. If one is a copy, take it out of the site table."
        )
    apply_heads(prediction, prediction.priors)
    prediction.refresh()
    with store.transaction() as state:
        store.save_order(*prediction.order)
        state.unfinished = False


def _write_tables(prediction: Prediction) -> None:
    try:
        write_tables(prediction.evidence, prediction.priors, prediction.problems)
    except WriteError as error:
        raise WriteError(f"{error}. The scores are kept, so the same command needs no new analysis") from None
