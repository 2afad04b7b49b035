"""Putting one recording to every contestant, as a whole or segment by segment."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from birdid.datasets.annotations import Event
from birdid.datasets.recording import Recording
from birdid.datasets.segments import duration_of
from birdid.datasets.timed import past_the_end
from birdid.errors import AudioError
from birdid.evaluation.contestants import Contestant, ModelContestant, TableContestant
from birdid.evaluation.grid import Grid, segment_count, shortest_tail_s
from birdid.evaluation.listening import Audience
from birdid.evaluation.marking import Marks, Sheet, joined, mark
from birdid.models.logits import log_odds
from birdid.parallel import each_recording
from birdid.taxonomy.species import Species

_SEGMENTS_AT_ONCE = 256


class Question(NamedTuple):
    """One recording, with what is true of it."""

    number: int
    recording: Recording
    events: Sequence[Event] = ()
    candidates: Sequence[Species] | None = None
    """The only species that may be answered."""


class Outcome(NamedTuple):
    marks: list[Marks]
    """Of each contestant."""
    problems: list[str]


@dataclass
class Examiner:
    contestants: Sequence[Contestant]
    sheets: Sequence[Sheet]
    segment_s: float | None
    submit: bool

    def __post_init__(self) -> None:
        self._listeners = {
            at: one
            for at, one in enumerate(self.contestants)
            if isinstance(one, ModelContestant) and one.model.card.audio
        }

    def examine_all(self, questions: Iterable[Question]) -> Iterator[Outcome | AudioError]:
        """In order, and on all cores if there is audio to read."""
        if self.segment_s:
            return each_recording(partial(self._in_segments, segment_s=self.segment_s), questions)
        return each_recording(self._whole, questions) if self._listeners else map(self._whole, questions)

    def _audience(self, pool: Executor | None) -> Audience:
        return Audience([one.model for one in self._listeners.values()], pool)

    def _candidates(self, question: Question) -> list[np.ndarray | None]:
        return [
            None if question.candidates is None else sheet.among(question.candidates) for sheet in self.sheets
        ]

    def _hear_whole(
        self, recording: Recording, pool: Executor | None, problems: list[str]
    ) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each listener, the recording's logits and each species' highest confidence."""
        audience, listeners = self._audience(pool), list(self._listeners.values())
        highest = [np.zeros(len(one.species)) for one in listeners]
        for at, windows in audience.listen_to(recording):
            highest[at] = np.maximum(highest[at], listeners[at].model.confidence(windows.logits).max(axis=0))
        problems += audience.problems
        return dict(zip(self._listeners, zip(audience.recording_logits(), highest, strict=True), strict=True))

    def _whole(self, question: Question, pool: Executor | None = None) -> Outcome:
        recording, outcome = question.recording, Outcome([], [])
        heard = self._hear_whole(recording, pool, outcome.problems) if self._listeners else {}
        for at, candidates in enumerate(self._candidates(question)):
            contestant, sheet = self.contestants[at], self.sheets[at]
            if isinstance(contestant, TableContestant):
                scores = _best_of(contestant, question)
                detected = contestant.detected(scores)
            else:
                prior = contestant.prior(recording)
                scores = prior.logits if prior else np.zeros((1, sheet.known), np.float32)
                detected = np.zeros(scores.shape, bool)
                if at in heard:
                    scores, detected = scores + heard[at][0], contestant.detected(heard[at][1][None], prior)
            truth, foreground = sheet.truth(recording)
            answer = sheet.answer(scores, detected, candidates)
            outcome.marks.append(mark(sheet, answer, truth[None], foreground, self.submit))
        return outcome

    def _in_segments(self, question: Question, pool: Executor, segment_s: float) -> Outcome:
        recording, candidates, problems = question.recording, self._candidates(question), []
        truths = [Grid(question.events, sheet.column, segment_s) for sheet in self.sheets]
        parts: list[list[Marks]] = [[] for _ in self.sheets]
        marked = [0] * len(parts)

        def mark_next(at: int, scores: np.ndarray, detected: np.ndarray) -> None:
            sheet = self.sheets[at]
            truth = truths[at].scores(marked[at], len(scores), len(sheet.species)) > 0
            parts[at].append(
                mark(sheet, sheet.answer(scores, detected, candidates[at]), truth, None, self.submit)
            )
            marked[at] += len(scores)

        if self._listeners:
            listeners = [(at, one, one.prior(recording)) for at, one in self._listeners.items()]
            audience, shortest_s = self._audience(pool), shortest_tail_s(segment_s) - 1e-9
            for turn, windows in audience.listen_to(recording, segment_s):
                at, listener, prior = listeners[turn]
                kept = (windows.end_s - windows.start_s >= shortest_s) | (windows.start_s == 0)
                confidence = listener.model.confidence(windows.logits[kept].astype(np.float64))
                scores = log_odds(confidence) + (prior.logits if prior else 0)
                mark_next(at, scores, listener.detected(confidence, prior))
            problems += audience.problems
            duration_s, count = audience.duration_s, max(marked)
        else:
            duration_s = duration_of(recording)
            count = segment_count(duration_s, segment_s)
        for at, contestant in enumerate(self.contestants):
            if isinstance(contestant, TableContestant):
                grid = Grid(contestant.events.get(question.number, []), contestant.column, segment_s)
                for first in range(0, count, _SEGMENTS_AT_ONCE):
                    scores = grid.scores(
                        first, min(_SEGMENTS_AT_ONCE, count - first), len(contestant.species)
                    )
                    mark_next(at, scores, contestant.detected(scores))
        return Outcome(
            list(map(joined, parts)), problems + past_the_end(recording, question.events, duration_s)
        )


def _best_of(detections: TableContestant, question: Question) -> np.ndarray:
    """Each species' highest confidence in the recording, or in its labelled stretch."""
    scores = np.full((1, len(detections.species)), -np.inf, np.float32)
    start_s, end_s = question.recording.start_s, question.recording.end_s or np.inf
    for event in detections.events.get(question.number, []):
        if event.start_s < end_s and (event.end_s > start_s or not start_s):
            column = detections.column[event.species]
            scores[0, column] = max(scores[0, column], event.confidence)
    return scores
