"""Comparing every source's predictions with the labels of each recording, whole or segment by segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from birdid.datasets.annotations import Event
from birdid.datasets.recording import Recording
from birdid.datasets.segments import duration_of
from birdid.datasets.timed import past_the_end
from birdid.errors import AudioError
from birdid.evaluation.grid import SegmentGrid, segment_count, spans_of
from birdid.evaluation.items import ItemMetrics, LabelSpace, concatenate_metrics, item_metrics
from birdid.evaluation.sources import DetectionSource, ModelSource, PredictionSource
from birdid.inference.runner import Runner, ScoredSegment, ScoreOptions, Segment
from birdid.models.logits import log_odds
from birdid.parallel import attempts
from birdid.progress import Progress
from birdid.taxonomy.groups import is_unidentified
from birdid.taxonomy.species import Species


class Item(NamedTuple):
    """One recording, with what is true of it."""

    number: int
    recording: Recording
    events: Sequence[Event] = ()
    candidates: Sequence[Species] | None = None
    """The only species that may be predicted."""


class ItemResult(NamedTuple):
    metrics: list[ItemMetrics]
    """Of each source."""
    problems: list[str]


def segment_of(recording: Recording, about: object = None) -> Segment:
    return Segment(recording.path or "", recording.start_s, recording.end_s, about=about)


def damage_of(scored: ScoredSegment | None) -> list[str]:
    if scored is None or not scored.audio.partial:
        return []
    return [f"{scored.audio.path}: scored as far as it goes: {scored.audio.notes[0]}"]


@dataclass
class Evaluator:
    sources: Sequence[PredictionSource]
    spaces: Sequence[LabelSpace]
    segment_s: float | None
    submit: bool
    thorough: bool = False

    def __post_init__(self) -> None:
        self._audio_models = [
            (at, one)
            for at, one in enumerate(self.sources)
            if isinstance(one, ModelSource) and one.model.card.audio
        ]

    def results(self, items: Sequence[Item], progress: Progress) -> Iterator[ItemResult | AudioError]:
        """In order."""
        evaluate = self._in_segments if self.segment_s else self._whole
        if not self._audio_models:
            for done, result in enumerate(attempts(evaluate, items), 1):
                progress(done, len(items))
                yield result
            return
        options = ScoreOptions(thorough=self.thorough, window_s=self.segment_s)
        segments = [segment_of(item.recording, item) for item in items]
        with Runner([one.model for _, one in self._audio_models], options) as runner:
            yield from runner.map(lambda scored: evaluate(scored.segment.about, scored), segments, progress)

    def _candidates(self, item: Item) -> list[np.ndarray | None]:
        return [None if item.candidates is None else space.among(item.candidates) for space in self.spaces]

    def _whole(self, item: Item, scored: ScoredSegment | None = None) -> ItemResult:
        recording = item.recording
        known = [source.of_recording(item.number, recording) for source in self.sources]
        scores, detected = map(list, zip(*known, strict=True))
        if scored:
            for windows in scored:
                at, source = self._audio_models[windows.model]
                prior = source.prior(recording, windows.start_s)
                detected[at] |= source.detected(source.model.confidence(windows.logits), prior).any(axis=0)
            for model, (at, _) in enumerate(self._audio_models):
                scores[at] = scores[at] + scored.recording_logits(model)
        metrics = []
        for at, (space, candidates) in enumerate(zip(self.spaces, self._candidates(item), strict=True)):
            truth, foreground = space.truth(recording)
            if recording.judged:  # A verdict says nothing of the other species in its window.
                detected[at] &= space.among(recording.judged)
            predicted = space.predicted(scores[at], detected[at], candidates)
            for label in recording.unidentified:
                predicted = predicted.without(space.possible(label) & ~truth)
            metrics.append(item_metrics(space, predicted, truth[None], foreground, self.submit))
        return ItemResult(metrics, damage_of(scored))

    def _in_segments(self, item: Item, scored: ScoredSegment | None = None) -> ItemResult:
        recording, candidates, segment_s = item.recording, self._candidates(item), self.segment_s
        assert segment_s
        truths = [SegmentGrid(spans_of(item.events, space.column), segment_s) for space in self.spaces]
        unidentified = list(dict.fromkeys(e.species for e in item.events if is_unidentified(e.species)))
        doubts = SegmentGrid(
            spans_of(item.events, {label: at for at, label in enumerate(unidentified)}), segment_s
        )
        parts: list[list[ItemMetrics]] = [[] for _ in self.spaces]
        done = [0] * len(parts)

        def add(at: int, scores: np.ndarray, detected: np.ndarray) -> None:
            space = self.spaces[at]
            truth = truths[at].scores(done[at], len(scores), len(space.species)) > 0
            predicted = space.predicted(scores, detected, candidates[at])
            heard = doubts.scores(done[at], len(scores), len(unidentified)) > 0
            for label, rows in zip(unidentified, heard.T, strict=True):
                predicted = predicted.without(np.outer(rows, space.possible(label)) & ~truth)
            parts[at].append(item_metrics(space, predicted, truth, None, self.submit))
            done[at] += len(scores)

        for windows in scored or ():
            at, model = self._audio_models[windows.model]
            on_grid = slice(segment_count(windows.end_s[-1], segment_s) - done[at])
            if len(logits := windows.logits[on_grid]):
                confidence = model.model.confidence(logits.astype(np.float64))
                prior = model.prior(recording, windows.start_s[on_grid])
                add(
                    at,
                    log_odds(confidence) + (prior.logits if prior else 0),
                    model.detected(confidence, prior),
                )
        duration_s = scored.audio.duration_s if scored else duration_of(recording)
        count = max(done) if scored else segment_count(duration_s, segment_s)
        for at, source in enumerate(self.sources):
            if isinstance(source, DetectionSource):
                for scores, detected in source.in_segments(item.number, segment_s, count):
                    add(at, scores, detected)
        problems = damage_of(scored) + past_the_end(recording, item.events, duration_s)
        return ItemResult(list(map(concatenate_metrics, parts)), problems)
