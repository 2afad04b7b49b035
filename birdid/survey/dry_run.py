"""What a run would do, and how long it would take. It writes nothing."""

from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from birdid.audio.stream import open_audio
from birdid.errors import AudioError
from birdid.inference.runner import Runner, ScoreOptions, Segment
from birdid.progress import Progress, no_progress
from birdid.store.migration import open_store
from birdid.store.reader import Results
from birdid.store.scores import SCORE, Entry, Store, has_store
from birdid.survey.analysis import FileJob, failure, note_audio, storable_metadata
from birdid.survey.plan import RunCounts, make_plan
from birdid.survey.request import Inputs, PredictOptions, Request, prepare

_TRIAL_S = 2.0
_TRIAL_AUDIO_S = 600
_TRIAL_FILES = 400


class Forecast(NamedTuple):
    results: Results
    """This run's files, as far as their headers tell: damage further in shows only in the real run."""
    counts: RunCounts
    seconds: float
    """On this machine, scaled up from a short trial on these files."""
    problems: list[str]


def dry_run(inputs: Inputs, *, progress: Progress = no_progress, **options: Any) -> Forecast:
    """Takes the options of `predict`."""
    chosen, draft = PredictOptions(**options), Store(None)
    store = (
        open_store(Path(chosen.output or ""), may_write=False) if has_store(chosen.output) else Store(None)
    )

    def sketch(entry: Entry) -> None:
        entry.id = entry.duplicate_of = 0
        entry.context = request.resolver.resolve(entry.path, entry.metadata)
        draft.save(entry)
        draft.save_scores(entry.id, np.empty(0, SCORE))

    with closing(store), draft.transaction():
        request = prepare(inputs, chosen, store)
        draft.describe(request.model.card, request.settings)
        plan = make_plan(request.paths, store, request.resolver)
        for entry in store.entries(plan.reused):
            sketch(plan.moved.get(entry.id, entry))
        readable, total = [], len(plan.jobs)
        while plan.jobs:
            job = plan.jobs.popleft()
            _read_header(job)
            sketch(job.entry)
            plan.counts.add(job)
            if job.entry.status != "failed":
                readable.append(job.entry.path)
            progress(plan.counts.analysed, total)
    seconds = plan.counts.analysed_s * _seconds_per_second(readable, request) if readable else 0.0
    problems = request.problems + ([] if plan.counts.earlier else request.resolver.unused_rows())
    problems += request.resolver.clock_advice()
    return Forecast(Results(draft), plan.counts, seconds, problems)


def _read_header(job: FileJob) -> None:
    job.entry.metadata = storable_metadata(job.entry.path)
    try:
        with open_audio(job.entry.path) as audio:
            note_audio(job.entry, audio, audio.length_s())
    except AudioError as error:
        failure(job, error.reason)


def _seconds_per_second(paths: list[str], request: Request) -> float:
    """Runs the real engine on the starts of files from all over the survey."""
    spread = paths[:: -(-len(paths) // _TRIAL_FILES)]
    # Every seventh first, so that a trial that is cut short has still seen the whole season.
    segments = [Segment(path, 0, _TRIAL_AUDIO_S) for first in range(7) for path in spread[first::7]]
    options = ScoreOptions(request.settings.overlap_s, request.settings.channel, request.settings.thorough)
    with Runner([request.model], options, workers=request.workers) as runner:
        return runner.seconds_per_second(segments, _TRIAL_S)
