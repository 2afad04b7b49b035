import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from birdid.evidence.precision import Sample, chance_right, fit_threshold, sample_of, score_counts
from birdid.evidence.rows import ROW
from tests.evidence.conftest import drawn_verdicts


def fit(scores, is_right, everything=None, precision=0.9):
    scores = np.array(scores)
    counts = score_counts(scores if everything is None else everything)
    return fit_threshold(Sample(scores, np.array(is_right), np.ones(len(scores))), counts, 0.25, precision)


def test_thresholds_keep_their_promise_and_intervals_hold_the_truth():
    random, precisions, covered = np.random.default_rng(0), [], []
    for _ in range(60):
        scores, chances, is_right = drawn_verdicts(random, 3000, random.uniform(0, 1.5), random.uniform(1, 2))
        # Mostly high scores, unlike the survey's: the threshold must follow the survey and not the sample.
        checked = random.choice(3000, 100, replace=False, p=scores**2 / (scores**2).sum())
        found = fit(scores[checked], is_right[checked], scores)
        if found.threshold:
            precisions.append(chances[scores >= found.threshold].mean())
            covered.append(found.precision_low <= precisions[-1] <= found.precision_high)
    assert len(precisions) > 50
    assert 0.9 < np.mean(precisions) < 0.94
    assert np.mean(np.array(precisions) >= 0.9) > 0.65
    assert np.mean(covered) > 0.8


def test_the_curve_agrees_with_scikit_learn():
    linear_model = pytest.importorskip("sklearn.linear_model")
    scores, _, is_right = drawn_verdicts(np.random.default_rng(1), 2000)
    logits = np.log(scores / (1 - scores))[:, None]
    theirs = linear_model.LogisticRegression(C=1e6).fit(logits, is_right).predict_proba(logits)[:50, 1]
    assert chance_right(fit(scores, is_right).curves, scores[:50]).mean(0) == pytest.approx(theirs, abs=0.005)


EVEN = np.linspace(0.25, 0.99, 60)


@pytest.mark.parametrize(
    ("scores", "is_right", "problem", "enough"),
    [
        (EVEN[::4], EVEN[::4] > 0.5, "too few verdicts, 15 of 20", False),
        (EVEN, EVEN > 0.98, "59 of 60 were wrong", True),
        (EVEN, np.arange(60) % 2 == 0, "no threshold reaches", True),
        (EVEN, EVEN < 0.6, "no threshold reaches", True),
        (EVEN, EVEN > 0.92, "too few verdicts on high scores", False),
    ],
)
def test_no_threshold_is_invented(scores, is_right, problem, enough):
    found = fit(scores, is_right)
    assert (found.threshold, found.problem[: len(problem)], found.enough) == (None, problem, enough)


@pytest.mark.parametrize("verdicts", [20, 40, 63])
def test_a_species_that_is_always_right_gets_a_threshold_and_a_lower_bound(verdicts):
    found = fit(np.linspace(0.25, 0.99, verdicts), [True] * verdicts, EVEN)
    exact_bound = 0.05 ** (1 / verdicts)
    assert (found.threshold, found.precision_low) == (0.25, pytest.approx(exact_bound, abs=0.001))


def test_a_score_that_separates_perfectly_gives_a_threshold_near_the_divide():
    found = fit(EVEN, EVEN > 0.6)
    assert 0.55 < found.threshold < 0.7
    assert found.threshold < fit(EVEN, EVEN > 0.6, precision=0.98).threshold


def test_no_threshold_goes_far_below_the_scores_that_were_checked():
    high = np.linspace(0.7, 0.99, 200)
    assert fit(high, np.arange(200) % 40 != 20, EVEN).threshold == 0.7


def test_verdicts_on_one_bout_share_a_vote():
    rows = np.zeros(4, ROW)
    rows["file"], rows["start_s"] = [0, 0, 0, 1], [0, 1, 60, 0]
    assert sample_of(rows, np.ones(4, bool)).weights.tolist() == [0.5, 0.5, 1, 1]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=20, max_size=60), st.floats(0.01, 0.99))
def test_any_verdicts_give_a_threshold_inside_its_interval_or_a_reason(verdicts, precision):
    found = fit(*zip(*verdicts, strict=True), precision=precision)
    assert bool(found.problem) == (found.threshold is None)
    if not found.problem:
        assert 0 <= found.threshold_low <= found.threshold <= (found.threshold_high or 1) <= 1
