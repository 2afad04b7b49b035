"""How far reviewers agree."""

from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

from birdid.evidence.rule import Evidence


class Agreement(NamedTuple):
    first: str
    second: str
    """Their names. One is empty for verdicts that were given without a name."""
    shared: int
    """The clips that both judged either right or not right."""
    agreed: int
    kappa: float | None
    """Cohen's: 1 is full agreement, and 0 that of chance. None where both only ever gave the one answer."""


def agreement(evidence: Evidence) -> list[Agreement]:
    """For each pair of reviewers who judged the same clips."""
    answers: dict[tuple[str, str], Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for judgement in evidence.judgements():
        said = sorted(
            (label.reviewer, verdict == "right")
            for label, verdict, is_answer in judgement.votes
            if is_answer and verdict != "unsure"
        )
        for (first, one), (second, other) in combinations(said, 2):
            answers[first, second][one, other] += 1
    return [_agreement(*pair, answers[pair]) for pair in sorted(answers)]


def _agreement(first: str, second: str, answers: Counter[tuple[bool, bool]]) -> Agreement:
    shared, agreed = answers.total(), answers[True, True] + answers[False, False]
    one, other = ((answers[True, True] + answers[only]) / shared for only in ((True, False), (False, True)))
    by_chance = one * other + (1 - one) * (1 - other)
    kappa = (agreed / shared - by_chance) / (1 - by_chance) if by_chance < 1 else None
    return Agreement(first, second, shared, agreed, kappa)
