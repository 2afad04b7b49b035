"""From the votes on one recording to one verdict on each window or span, however many reviewers spoke."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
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


def judge_recording(
    file: int,
    votes: Mapping[int, list[Vote]],
    scores: np.ndarray,
    least_detection: float,
) -> list[Judgement]:
    """`votes` are by species and oldest first. `scores` are all the recording's stored rows."""
    judgements = []
    for species, own in votes.items():
        windows = scores[scores["species"] == species]
        spans: dict[tuple, dict[str, Vote]] = defaultdict(dict)
        for vote in own:
            for span in _spans(vote, windows, least_detection):
                spans[span].pop(vote.label.reviewer, None)
                spans[span][vote.label.reviewer] = vote
        for (start_s, end_s, *score), latest in spans.items():
            verdict = majority([vote.verdict for vote in latest.values()])
            judgements.append(
                Judgement(file, start_s, end_s, species, *score, votes=(*latest.values(),), verdict=verdict)
            )
    return judgements


def _spans(vote: Vote, windows: np.ndarray, least_detection: float) -> list[tuple]:
    """The windows that a vote is about, or else its own span: start, end, score, unexpected, is_window."""
    label = vote.label
    chosen = _same(windows, label.start_s, label.end_s)
    if not chosen.any():
        # A short call makes its window right, but a short silence does not make it wrong.
        lengths = windows["end_s"] - windows["start_s"]
        if vote.verdict == "right":
            lengths = np.minimum(lengths, label.end_s - label.start_s)
        chosen = _overlaps(windows, label.start_s, label.end_s) > lengths / 2
        chosen &= windows["confidence"] >= least_detection
    found = windows[chosen][["start_s", "end_s", "confidence", "unexpected"]].tolist()
    if found:
        return [(*window, True) for window in found]
    return [(label.start_s, label.end_s, score_at(windows, label.start_s, label.end_s), False, False)]


def _same(windows: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
    return (abs(windows["start_s"] - start_s) < SAME_TIME_S) & (abs(windows["end_s"] - end_s) < SAME_TIME_S)


def _overlaps(windows: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
    return np.minimum(windows["end_s"], end_s) - np.maximum(windows["start_s"], start_s)


def score_at(windows: np.ndarray, start_s: float, end_s: float) -> float:
    """Of one species' windows: the one with this span, or else the best that reaches into it, or else 0."""
    chosen = _same(windows, start_s, end_s)
    if not chosen.any():
        chosen = _overlaps(windows, start_s, end_s) > SAME_TIME_S
    return float(windows["confidence"][chosen].max(initial=0))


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
