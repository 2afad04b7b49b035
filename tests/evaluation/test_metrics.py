import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.metrics import average_precision_score, label_ranking_average_precision_score

from birdid.evaluation import metrics


@st.composite
def scored(draw):
    """Few distinct scores, so that ties are common."""
    shape = draw(st.integers(1, 6)), draw(st.integers(2, 20))
    scores = draw(arrays(float, shape, elements=st.integers(0, 5).map(float), fill=st.nothing()))
    truth = draw(arrays(bool, shape))
    truth[:, 0] |= ~truth.any(axis=1)
    return scores, truth


def test_the_worked_case_of_the_errata():
    scores = np.array([[0.9, 0.5, 0.3, 0.1]])
    assert metrics.map_fg(scores, [1]) == 0.5
    assert metrics.map_bg(scores, [[0, 1, 0, 1]]) == 0.5
    assert metrics.foreground_ranks(scores, [1]).tolist() == [2]


def test_ties_count_against_the_model():
    assert metrics.map_fg(np.ones((1, 4)), [0]) == 0.25


def test_a_true_species_that_is_not_named_stays_in_the_divisor():
    assert metrics.map_bg([[1, -np.inf, 0]], [[1, 1, 0]]) == 0.5
    assert metrics.map_fg([[1, 0], [1, 0], [np.nan, 0]], [0, -1, 0]) == pytest.approx(1 / 3)


def test_cmap_ignores_absent_species_and_rmap_empty_segments():
    scores = np.array([[0.9, 0.1, 0.95], [0.8, 0.7, 0.1], [0.3, 0.6, 0.2]])
    truth = np.array([[1, 0, 0], [0, 0, 0], [1, 1, 0]])
    assert metrics.cmap(scores, truth) == pytest.approx(((1 + 2 / 3) / 2 + 1 / 2) / 2)
    assert metrics.rmap(scores, truth) == pytest.approx((1 / 2 + 1) / 2)


@given(scored())
def test_agrees_with_scikit_learn(case):
    scores, truth = case
    expected = [average_precision_score(true, row) for true, row in zip(truth, scores, strict=True)]
    assert metrics.average_precision(scores, truth) == pytest.approx(expected)
    assert metrics.rmap(scores, truth) == pytest.approx(label_ranking_average_precision_score(truth, scores))


@given(scored(), st.randoms())
def test_the_order_of_species_does_not_matter(case, random):
    scores, truth = case
    order = random.sample(range(scores.shape[1]), scores.shape[1])
    assert metrics.map_bg(scores[:, order], truth[:, order]) == pytest.approx(metrics.map_bg(scores, truth))
