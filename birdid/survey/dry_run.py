"""What a run would do, and how long it would take. It writes nothing."""

from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from birdid.audio.stream import open_audio
from birdid.errors import AudioError
from birdid.inference.runner import Runner, ScoreOptions, Segment
from birdid.progress import Progress
from birdid.store.reader import Results
from birdid.store.scores import STORE_NAME, Entry, Store
from birdid.survey.analysis import account_for, stamps_bytes, stamps_of
from birdid.survey.folder import continued
from birdid.survey.plan import Account, make_plan
from birdid.survey.request import Inputs, Options, Request, prepare

_TRIAL_S = 2.0
_TRIAL_AUDIO_S = 600
_TRIAL_FILES = 400


class Forecast(NamedTuple):
    results: Results
    """This run's files, as far as their headers tell: damage further in shows only in the real run."""
    account: Account
    seconds: float
    """On this machine, scaled up from a short trial on these files."""
    problems: list[str]


def dry_run(inputs: Inputs, *, progress: Progress | None = None, **options: Any) -> Forecast:
    """Takes the options of `predict`."""
    request = prepare(inputs, Options(**options))
    has_store, draft = request.folder and (request.folder / STORE_NAME).exists(), Store(None)

    def sketch(entry: Entry) -> None:
        entry.id, entry.placement = (
            None,
            msgspec.json.encode(request.resolver.resolve(entry.path, stamps_of(entry))),
        )
        draft.save(entry)

    with closing(Store(request.folder if has_store else None)) as store, draft.transaction():
        draft.describe(request.model.card, continued(store, request.settings, request.model.card.name))
        plan = make_plan(request.paths, store)
        for entry in chain.from_iterable(store.pages(plan.reused)):
            sketch(plan.moved.get(entry.id or 0, entry))
        readable, total = [], len(plan.jobs)
        while plan.jobs:
            job = plan.jobs.popleft()
            _read_header(job.entry)
            sketch(job.entry)
            plan.account.add(job)
            if job.entry.status != "failed":
                readable.append(job.entry.path)
            if progress:
                progress(plan.account.analysed, total)
    seconds = plan.account.analysed_s * _seconds_per_second(readable, request) if readable else 0.0
    problems = request.problems + ([] if plan.account.earlier else request.resolver.unused_rows())
    return Forecast(Results(draft), plan.account, seconds, problems)


def _read_header(entry: Entry) -> None:
    entry.stamps = stamps_bytes(entry.path)
    try:
        with open_audio(entry.path) as audio:
            account_for(entry, audio, audio.length_s())
    except AudioError as error:
        entry.reason = error.reason


def _seconds_per_second(paths: list[str], request: Request) -> float:
    """Runs the real engine on the starts of files from all over the survey."""
    spread = paths[:: -(-len(paths) // _TRIAL_FILES)]
    # Every seventh first, so that a trial that is cut short has still seen the whole season.
    segments = [Segment(path, 0, _TRIAL_AUDIO_S) for first in range(7) for path in spread[first::7]]
    options = ScoreOptions(request.settings.overlap_s, request.settings.channel)
    with Runner([request.model], options, workers=request.workers) as runner:
        return runner.seconds_per_second(segments, _TRIAL_S)
