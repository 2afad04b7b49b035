import csv

import numpy as np
import pytest

from birdid.evidence.rule import open_evidence
from birdid.taxonomy.species import Species

ROBIN = Species("Erithacus rubecula", "European Robin", "eurrob1")


def judge(evidence, detection, verdict, other=None, picked="sample", **details):
    file, start_s, end_s, species, *_ = detection
    return evidence.label(file.recording_id, start_s, end_s, species, verdict, other, picked, **details)


def statuses(evidence, *only):
    return {(cell.site, cell.species): cell.status for cell in evidence.cells(*only)}


def spaced(species, scores, first_s=0):
    """Scores a minute apart, so that each is a bout of its own."""
    return [(first_s + 60 * place, species, float(score)) for place, score in enumerate(scores)]


def drawn_verdicts(random, count, level=1.0, slope=1.5):
    """Scores as a model gives them, the true chance that each is right, and whether it is."""
    scores = (0.25 + 0.74 * random.beta(0.8, 1.6, count)).round(4)
    chances = 1 / (1 + np.exp(-level - slope * np.log(scores / (1 - scores))))
    return scores, chances, random.random(count) < chances


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def evidence_of():
    opened = []

    def open_one(survey, reviewer=""):
        opened.append(open_evidence(survey.folder, reviewer=reviewer))
        return opened[-1]

    yield open_one
    for evidence in opened:
        evidence.close()
