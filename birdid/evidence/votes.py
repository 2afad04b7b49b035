"""From the votes on one recording to one verdict on each window or span, however many reviewers spoke."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from birdid.evidence.rows import CONFIRMED, REJECTED, ROW, UNCHECKED, VERDICTS
from birdid.store.labels import Label, Verdict

SAME_TIME_S = 0.051
"""Other programs round the times of our windows to a tenth of a second."""

_STATUS_OF = {"right": CONFIRMED, "wrong": REJECTED, "other": REJECTED, "unsure": UNCHECKED}


class Vote(NamedTuple):
    label: Label
    verdict: Verdict
    """On the species in question."""
    is_answer: bool = True
    """False where it only follows from the label, as "right" does for a species named in place of another."""


class Judgement(NamedTuple):
    """All that was said of one species in one span."""

    file: int
    """An index of `Results.files`."""
    start_s: float
    end_s: float
    species: int
    confidence: float
    unexpected: bool
    is_window: bool
    """Whether the span is that of one of the species' stored scores."""
    votes: tuple[Vote, ...]
    """Each reviewer's latest, oldest first."""
    verdict: Verdict

    @property
    def is_disputed(self) -> bool:
        """A tie. A majority settles it."""
        return self.verdict == "unsure" and any(vote.verdict != "unsure" for vote in self.votes)

    @property
    def deciding_vote(self) -> Vote:
        """The latest of those that carried it. A tie has none."""
        return next(vote for vote in reversed(self.votes) if vote.verdict == self.verdict)

    def is_sampled(self, heads: str) -> bool:
        """Whether it was drawn at random from this species' scores, as those heads gave them."""
        return any(
            label.picked == "sample" and label.heads == heads and is_answer
            for label, _, is_answer in self.votes
        )

    def was_detected(self, threshold: float) -> bool:
        """Now, or when it was judged wrong: learning lowers the scores of such windows."""
        earlier = (label.confidence for label, verdict, _ in self.votes if verdict in ("wrong", "other"))
        return max([self.confidence, *earlier]) >= threshold


def majority(verdicts: list[Verdict]) -> Verdict:
    """A tie is "unsure", which itself counts for neither side."""
    right, against = verdicts.count("right"), [one for one in verdicts if one in ("wrong", "other")]
    if right == len(against):
        return "unsure"
    return "right" if right > len(against) else against[-1]


class _Span(NamedTuple):
    start_s: float
    end_s: float
    confidence: float
    unexpected: bool
    is_window: bool = True


def judge_recording(
    file: int, votes: Mapping[int, list[Vote]], scores: np.ndarray, least_detection: float
) -> list[Judgement]:
    """`votes` are by species and oldest first. `scores` are the recording's, of those species."""
    judgements = []
    for species, own in votes.items():
        windows = SpeciesWindows(scores, species)
        spans: dict[_Span, dict[str, Vote]] = defaultdict(dict)
        for vote in own:
            for span in windows.spans_of(vote, least_detection):
                spans[span].pop(vote.label.reviewer, None)
                spans[span][vote.label.reviewer] = vote
        for (start_s, end_s, confidence, unexpected, is_window), latest in spans.items():
            verdict = majority([vote.verdict for vote in latest.values()])
            where = file, start_s, end_s, species
            judgements.append(
                Judgement(*where, confidence, unexpected, is_window, (*latest.values(),), verdict)
            )
    return judgements


class SpeciesWindows:
    """One species' stored scores in one recording."""

    def __init__(self, scores: np.ndarray, species: int) -> None:
        """`scores` are in order of time, as `Results.scores` gives them."""
        self._rows = scores.compress(scores["species"] == species).tolist()

    def score_at(self, start_s: float, end_s: float) -> float:
        """That of the window with this span, or else of the best that reaches into it, or else 0."""
        near = self._near(start_s, end_s)
        return max((one.confidence for one in _same(near, start_s, end_s) or near), default=0.0)

    def spans_of(self, vote: Vote, least_detection: float) -> list[_Span]:
        """The window with the label's span, or else the detections that it covers, or else its own span."""
        start_s, end_s = vote.label.start_s, vote.label.end_s

        def covers(window: _Span) -> bool:
            # A short call makes its window right, but a short silence does not make it wrong.
            length_s = window.end_s - window.start_s
            needed_s = (min(length_s, end_s - start_s) if vote.verdict == "right" else length_s) / 2
            return min(window.end_s, end_s) - max(window.start_s, start_s) > needed_s

        near = self._near(start_s, end_s)
        return (
            _same(near, start_s, end_s)
            or [window for window in near if window.confidence >= least_detection and covers(window)]
            or [_Span(start_s, end_s, self.score_at(start_s, end_s), unexpected=False, is_window=False)]
        )

    def _near(self, start_s: float, end_s: float) -> list[_Span]:
        first = bisect_right(self._rows, start_s, key=itemgetter(2))
        rows = self._rows[first : bisect_left(self._rows, end_s, key=itemgetter(1))]
        return [
            _Span(start, end, confidence, unexpected) for _, start, end, _, confidence, unexpected in rows
        ]


def _same(windows: list[_Span], start_s: float, end_s: float) -> list[_Span]:
    return [one for one in windows if max(abs(one.start_s - start_s), abs(one.end_s - end_s)) < SAME_TIME_S]


def judged_rows(judgements: Iterable[Judgement]) -> np.ndarray:
    """ROW records. What a person heard is not unexpected."""
    return np.array(
        [
            (
                *(one.file, one.start_s, one.end_s, one.species, one.confidence),
                one.unexpected and one.verdict != "right",
                *(VERDICTS.index(one.verdict), _STATUS_OF[one.verdict]),
            )
            for one in judgements
        ],
        ROW,
    )


def positions_in(rows: np.ndarray, judged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices, in `rows` and in `judged`, of the windows that are in both."""

    def pair_of(some: np.ndarray) -> np.ndarray:
        return some["file"].astype(np.int64) << 32 | some["species"]

    def key_of(some: np.ndarray) -> np.ndarray:
        return pairs.searchsorted(pair_of(some)) << 40 | np.rint(some["start_s"] * 1000).astype(np.int64)

    pairs = np.unique(pair_of(judged))
    near = np.flatnonzero(np.isin(rows["file"], judged["file"]))
    near = near[np.isin(pair_of(rows[near]), pairs)]
    _, in_near, in_judged = np.intersect1d(key_of(rows[near]), key_of(judged), return_indices=True)
    return near[in_near], in_judged
