"""Finding the windows of a survey that sound like some examples."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdid.errors import AudioError, BirdidError, UsageError
from birdid.evidence.rows import REJECTED
from birdid.evidence.rule import Evidence
from birdid.evidence.survey_windows import SurveyWindows, covering
from birdid.files import absolute, fingerprint
from birdid.inference.channels import read_scored
from birdid.inference.embeddings import quantise
from birdid.inference.scorer import ScoreOptions, Scorer
from birdid.store.learned import project
from birdid.store.reader import Results
from birdid.store.records import EVERYTHING, Filter, SurveyFile
from birdid.taxonomy.species import Species

MOST_HITS = 10_000
LONGEST_EXAMPLE_S = 600

_CANDIDATES = 2000
_BOUT_PENALTY = 0.03
_NEIGHBOURS = 4
"""So many of the first hits join the examples, which finds more of the sound and less of its background."""
_MOST_LABELS, _BEST_DETECTIONS = 20, 3
_MARGIN_S = 0.5
_SILENT_PEAK = 1e-4


class Example(NamedTuple):
    source: str | Path
    """The id of one of the survey's recordings, or the Path of any audio file."""
    start_s: float | None = None
    end_s: float | None = None
    """With only a start, it is one window long. With neither, it is the whole file."""


class Hit(NamedTuple):
    file: SurveyFile
    start_s: float
    end_s: float
    similarity: float
    """About 1 for the example itself, and 0 for an unrelated sound."""


HIT_COLUMNS: dict[str, type] = {
    **{"file": str, "start_s": float, "end_s": float},
    **{"similarity": float, "site": str, "start_time": str},
}


def hit_row(hit: Hit) -> tuple:
    file, start_s, end_s, similarity = hit
    return file.file, start_s, end_s, round(similarity, 4), file.site, file.context.iso_at(start_s)


def search(
    survey: Results | SurveyWindows, examples: Sequence[Example], only: Filter = EVERYTHING, top: int = 50
) -> list[Hit]:
    """Best first. No two hits touch, and a bout gives way to hours and sites that are nearly as good.

    For many searches of one survey, give its `SurveyWindows`.
    """
    if not examples:
        raise UsageError("there is no example to search for")
    if not 1 <= top <= MOST_HITS:
        raise UsageError(f"`top=` must be from 1 to {MOST_HITS:,}")
    windows = SurveyWindows(survey) if isinstance(survey, Results) else survey
    reader, space = _ExampleReader(windows), windows.space
    each = [space.features(reader.roots(example)).mean(axis=0) for example in examples]
    query = space.unit(space.unit(np.array(each)).mean(axis=0))
    weights = space.metric @ query[:, None]
    scores = windows.scan(lambda block: project(*block.vectors, space.centre, weights)[:, 0], only)
    numbers = np.sort(windows.best(np.arange(len(scores)), scores, max(_CANDIDATES, 2 * top), _BOUT_PENALTY))
    if not len(numbers):
        return []

    candidates = windows.read(numbers)
    nearest = windows.best(numbers, scores[numbers], _NEIGHBOURS, _BOUT_PENALTY)
    neighbours = space.unit(space.features(candidates.vectors.roots()[nearest]))
    # In a small or poor survey the first hits may be nothing like the example.
    query = space.unit(query + (neighbours @ weights[:, 0]).clip(0) ** 0.5 @ neighbours / 2)
    similarity = project(*candidates.vectors, space.centre, space.metric @ query[:, None])[:, 0]
    similarity[_overshadowed(candidates.file, candidates.start_s, candidates.end_s, similarity)] = -np.inf
    chosen = windows.best(numbers, similarity, top, _BOUT_PENALTY)
    chosen = chosen[np.argsort(-similarity[chosen], kind="stable")]
    columns = (candidates.file, candidates.start_s, candidates.end_s, similarity / similarity.max(initial=1))
    rows = zip(*(column[chosen].tolist() for column in columns), strict=True)
    return [Hit(windows.files[place], *rest) for place, *rest in rows]


def examples_of(evidence: Evidence, species: Species) -> list[Example]:
    """Its latest right labels or, without any, its best detections."""
    heard = [one for one in evidence.presence([species]) if one.heard]
    if heard:
        return [Example(one.recording_id, one.start_s, one.end_s) for one in heard[-_MOST_LABELS:]]
    rows = evidence.scan(Filter(species=[species]))
    rows = rows[rows["status"] != REJECTED]
    best = rows[np.argsort(-rows["confidence"])[:_BEST_DETECTIONS]][["file", "start_s", "end_s"]]
    if not len(best):
        raise BirdidError(
            f"{species.name} has no right label and no detection. Give a recording of it as `like=`"
        )
    return [Example(evidence.results.files[file].recording_id, *span) for file, *span in best.tolist()]


def _overshadowed(file: np.ndarray, start_s: np.ndarray, end_s: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Which windows touch a better one that is kept."""
    kept: dict[int, list[int]] = defaultdict(list)
    dropped = np.zeros(len(file), bool)
    for at in np.argsort(-score).tolist():
        others = kept[file[at]]
        dropped[at] = np.any((start_s[others] <= end_s[at]) & (end_s[others] >= start_s[at]))
        if not dropped[at]:
            others.append(at)
    return dropped


class _ExampleReader:
    """Takes an example's embeddings from the store where it can, and else from its audio."""

    def __init__(self, windows: SurveyWindows) -> None:
        self._windows, self._results = windows, windows.results
        self._window_s = windows.results.card.window_s

    def roots(self, example: Example) -> np.ndarray:
        start_s, end_s = example.start_s or 0.0, example.end_s
        if end_s is None:
            end_s = np.inf if example.start_s is None else start_s + self._window_s
        if not 0 <= start_s < end_s:
            raise UsageError(f"an example cannot run from {start_s:g} to {end_s:g} s")
        file = self._in_survey(example.source)
        if file is None:
            return self._from_audio(Path(example.source), start_s, end_s)
        end_s = min(end_s, file.duration_s)
        _check_span(file.name, start_s, end_s)
        if not file.has_embeddings:
            return self._from_audio(self._results.audio_path(file), start_s, end_s)
        near = self._windows.read(self._windows.near(file, start_s, end_s))
        chosen = covering(near, start_s, end_s)
        if not chosen.any():
            raise _silent(file.name)
        is_whole_windows = abs(near.start_s[chosen][0] - start_s) + abs(near.end_s[chosen][-1] - end_s) < 0.2
        if not is_whole_windows:
            with suppress(AudioError, UsageError):  # Without the audio or the model, its windows will do.
                return self._from_audio(self._results.audio_path(file), start_s, end_s)
        return _without_padded(near.vectors.roots()[chosen], (near.end_s - near.start_s)[chosen])

    def _in_survey(self, source: str | Path) -> SurveyFile | None:
        if isinstance(source, str):
            return self._results.recording(source)
        files = self._results.files
        if source.is_file():
            content = fingerprint(source)
            return next((file for file in files if file.fingerprint == content), None)
        path, ending = absolute(source), "/" + source.as_posix()
        named = [file for file in files if file.file == path or file.path.as_posix().endswith(ending)]
        if len(named) > 1:
            raise UsageError(f"{source} could mean {named[0].name} or {named[1].name}. Give its folder too")
        if not named:
            raise UsageError(f"{source}: no such file, here or among the survey's recordings")
        return named[0]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self._results.model(), ScoreOptions(embeddings=True))

    def _from_audio(self, path: Path, start_s: float, end_s: float) -> np.ndarray:
        """A short sound is embedded amid its surroundings, and repeated. Padded, it would find little."""
        from_s = max(start_s - self._window_s, 0)
        to_s = min(end_s, start_s + LONGEST_EXAMPLE_S) + self._window_s
        samples, rate = read_scored(path, "auto", None, from_s, to_s)
        end_s = min(end_s, from_s + len(samples) / rate)
        _check_span(path, start_s, end_s)
        first, end = round((start_s - from_s) * rate), round((end_s - from_s) * rate)
        if first == end or np.ptp(samples[first:end]) < 2 * _SILENT_PEAK:
            raise _silent(path)
        size, margin = round(self._window_s * rate), round(_MARGIN_S * rate)
        if end - first >= size:
            starts = np.linspace(first, end - size, -(-(end - first) // size)).astype(int)
            views = [samples[start : start + size] for start in starts]
        else:
            centred = max(min((first + end - size) // 2, len(samples) - size), 0)
            views = [samples[centred : centred + size], samples[max(first - margin, 0) : end + margin]]
        scored = self._scorer.score(np.concatenate([np.resize(view, size) for view in views]), rate)
        assert scored.embeddings is not None
        vectors = quantise(scored.embeddings[: len(views)])
        if not vectors.scale.any():
            raise _silent(path)
        return vectors.roots()[vectors.scale > 0]


def _without_padded(roots: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return roots[lengths >= lengths.max() / 2]


def _check_span(name: str | Path, start_s: float, end_s: float) -> None:
    if end_s <= start_s:
        raise UsageError(f"{name} ends before {start_s:g} s. Give an earlier `start=`")
    if end_s - start_s > LONGEST_EXAMPLE_S:
        raise UsageError(
            f"{name}: an example may last {LONGEST_EXAMPLE_S // 60} minutes at most."
            " Mark the call with `start=` and `end=`"
        )


def _silent(name: str | Path) -> BirdidError:
    return BirdidError(f"{name}: the example is silent. Mark a call with `start=` and `end=`, in seconds")
