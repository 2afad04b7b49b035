"""Making the embeddings that a results folder lacks, from its audio."""

from collections.abc import Iterable

from birdid.errors import AudioError, UsageError
from birdid.inference.embeddings import EmbeddingSpool, quantise
from birdid.inference.runner import Runner, ScoredSegment, ScoreOptions, Segment
from birdid.lock import locked
from birdid.progress import Progress, no_progress
from birdid.store.context_priors import ContextPriors
from birdid.store.reader import Results
from birdid.store.records import SurveyFile
from birdid.store.repair import drop_lost_embeddings
from birdid.store.rescoring import apply_heads
from birdid.store.species_index import update_index


def fill_embeddings(
    results: Results, files: Iterable[SurveyFile] | None = None, progress: Progress = no_progress
) -> list[AudioError]:
    """For those of `files`, or of all, that have none. Returns why some could not be read.

    It takes as long as analysing them did. The scores stay as they are, and a kill loses next to nothing.
    Afterwards, take the files from `results` again.
    """
    chosen = results.files if files is None else files
    ids = [file.id for file in chosen if file.status != "failed" and not file.has_embeddings]
    if not ids:
        return []
    with locked(results.folder):
        drop_lost_embeddings(results.store)
        errors = embed_again(results, ids, progress)
        apply_heads(results, ContextPriors(results.card, results.model))
        update_index(results.store)
    results.refresh()
    return errors


def embed_again(results: Results, ids: list[int], progress: Progress) -> list[AudioError]:
    """The caller holds the folder's lock."""
    store, settings = results.store, results.settings
    segments, errors = [], []
    for file in results.files_of(store.entries(ids)):
        try:
            if not file.has_embeddings:
                segments.append(Segment(results.audio_path(file), about=file.id))
        except AudioError as error:
            errors.append(error)
    if not segments:
        return errors
    model = results.model()
    if not model.card.gives_embeddings:
        raise UsageError(f"the model {model.card.name} gives no embeddings. Analyse with one that does")
    options = ScoreOptions(settings.overlap_s, settings.channel, settings.thorough, embeddings=True)
    with Runner([model], options) as runner:
        for finished in filter(None, runner.batches(_embed, segments, progress)):
            with store.transaction():
                for outcome in finished:
                    if isinstance(outcome, AudioError):
                        errors.append(outcome)
                        continue
                    entry = store.entry(outcome[0])
                    store.save_embeddings(entry, outcome[1].blocks())
                    store.save(entry, keep_order=True)
    return errors


def _embed(scored: ScoredSegment) -> tuple[int, EmbeddingSpool]:
    spool = EmbeddingSpool()
    for windows in scored:
        assert windows.embeddings is not None
        spool.add(*windows.milliseconds(), quantise(windows.embeddings))
    return scored.segment.about, spool
