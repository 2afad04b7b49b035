"""Scoring the stored embeddings with learned heads. The model's own scores stay beside theirs."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from birdid.lock import locked
from birdid.progress import Progress, no_progress
from birdid.store.context_priors import ContextPriors
from birdid.store.learned import Heads
from birdid.store.reader import Results
from birdid.store.records import SurveyFile
from birdid.store.scores import LEARNED, MODEL, OVERRULED, SCORE, Entry, new_scores
from birdid.store.species_index import update_index

_GROUP_WINDOWS = 8192


def set_heads(results: Results, heads: Heads | None, progress: Progress = no_progress) -> None:
    """Rescores the whole folder, or with None takes all learning back. A kill leaves it as it was."""
    with locked(results.folder):
        results.refresh()
        with results.store.transaction():
            results.store.save_heads(heads.encode() if heads else b"")
            _rescore(results, heads, ContextPriors(results.card, results.model), progress)
        update_index(results.store)
    results.refresh()


def apply_heads(results: Results, priors: ContextPriors) -> None:
    """To the files that got their embeddings after the heads were learned. Hold the folder's lock."""
    if results.heads:
        with results.store.transaction():
            _rescore(results, results.heads, priors, no_progress)


def _rescore(results: Results, heads: Heads | None, priors: ContextPriors, progress: Progress) -> None:
    store, state = results.store, results.store.state()
    heads_id = heads.id if heads else ""
    is_corrected = np.isin(np.arange(len(results.card.species)), heads.sources if heads else ())
    for entries in _groups(results, heads_id):
        files = list(results.files_of(entries))
        own = [_without_learning(store.scores(entry.id)) for entry in entries]
        learned = _learned_scores(results, heads, files, own) if heads else {}
        for place, (entry, scores) in enumerate(zip(entries, own, strict=True)):
            entry.heads = ""
            if heads and place in learned:
                scores["source"][is_corrected.take(scores["species"])] = OVERRULED
                new = priors.adjusted(learned[place], entry.context)
                scores = np.frombuffer(scores.tobytes() + new.tobytes(), SCORE)
                scores, entry.heads = scores.take(scores["start_ms"].argsort(kind="stable")), heads_id
            store.save_scores(entry.id, scores)
            store.save(entry, keep_order=True)
        progress(entries[-1].id, state.files)


def _groups(results: Results, heads_id: str) -> Iterator[list[Entry]]:
    """The files whose scores are not yet those of these heads, enough at a time for quick arithmetic."""
    group, windows = [], 0
    for entry in results.store.entries():
        if entry.heads != heads_id and (entry.heads or entry.windows):
            group.append(entry)
            windows += entry.windows + 1
        if windows >= _GROUP_WINDOWS:
            yield group
            group, windows = [], 0
    if group:
        yield group


def _without_learning(scores: np.ndarray) -> np.ndarray:
    scores = scores.compress(scores["source"] != LEARNED)
    scores["source"] = MODEL
    return scores


def _learned_scores(
    results: Results, heads: Heads, files: list[SurveyFile], own: list[np.ndarray]
) -> dict[int, np.ndarray]:
    """SCORE records for each of the files that has embeddings, by its place in the list."""
    sources = np.array(heads.sources)
    classes = np.where(sources < 0, len(results.card.species) + np.cumsum(sources < 0) - 1, sources)
    column_of = np.full(len(results.card.species), -1)
    column_of[sources[sources >= 0]] = np.flatnonzero(sources >= 0)

    stored = np.frombuffer(b"".join(scores.tobytes() for scores in own), SCORE)
    windows = _window_keys(np.repeat(np.arange(len(own)), list(map(len, own))), stored["start_ms"])
    columns = column_of[stored["species"]]
    windows, raw, columns = (values[columns >= 0] for values in (windows, stored["raw"], columns))

    packed, places = bytearray(), [np.empty(0, int)]
    for block in results.embeddings(files):
        start_ms, end_ms = np.rint(block.start_s * 1000), np.rint(block.end_s * 1000)
        keys = _window_keys(block.file, start_ms)
        part = slice(*windows.searchsorted([keys[0], keys[-1] + 1]))
        model_said = np.zeros((len(keys), len(sources)), np.float32)
        model_said[keys.searchsorted(windows[part]), columns[part]] = raw[part]
        confidence = heads.confidence(block.vectors.codes, block.vectors.scale, model_said)
        row, column = np.nonzero(confidence >= results.settings.floor)
        scores = new_scores(start_ms[row], end_ms[row], classes[column], confidence[row, column])
        scores["source"] = LEARNED
        packed += scores.tobytes()
        places.append(block.file[row])
    scores = np.frombuffer(packed, SCORE)
    bounds = pairwise(np.concatenate(places).searchsorted(np.arange(len(files) + 1)).tolist())
    return {
        place: scores[start:end] for place, (start, end) in enumerate(bounds) if files[place].has_embeddings
    }


def _window_keys(file: np.ndarray, start_ms: np.ndarray) -> np.ndarray:
    return file.astype(np.int64) << 32 | start_ms.astype(np.int64)
