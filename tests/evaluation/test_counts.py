import numpy as np
import pytest

from napari_mrhcp.evaluation.counts import UNKNOWN, Census, estimate, wilson
from tests.simulated import simulate


def population(rng, images=50):
    """Truth, and predictions that under-count the last classes."""
    scores, truth, units = simulate(rng, images, 100, unevenness=0.15)
    odds = scores.probabilities * [3, 1, 1, 1, 0.3, 0.3]
    return truth, odds.argmax(axis=1), odds.max(axis=1) > 0.85 * odds.sum(axis=1), units


@pytest.mark.parametrize("reviewed", [0, 0.5, 1], ids=["none", "half", "all"])
def test_intervals_hold_the_truth_and_beat_the_audits_alone(reviewed):
    rng = np.random.default_rng(0)
    truth, predicted, accepted, image = population(rng)
    true_counts, results, alone = np.bincount(truth), [], []
    assert true_counts.min() >= 90
    for _ in range(200):
        audit = rng.random(len(truth)) < 0.1
        seen = audit | (~accepted & (image < reviewed * 50))
        census = Census(predicted, accepted, np.where(seen, truth, UNKNOWN), audit, image)
        found = estimate(census, 6)
        results.append((found.low, found.count, found.high))
        low, high = wilson(np.bincount(truth[audit], minlength=6), audit.sum())
        alone.append((high - low) * len(truth) * np.sqrt(0.9))
    low, count, high = np.transpose(results, (1, 0, 2))
    assert ((low <= true_counts) & (true_counts <= high)).mean(axis=0).min() >= 0.92
    assert ((high - low).mean(axis=0) < np.mean(alone, axis=0)).all()
    assert count.mean(axis=0) == pytest.approx(true_counts, rel=0.04)
    assert count.sum(axis=1) == pytest.approx(len(truth))
    assert np.bincount(predicted)[5] < 0.9 * true_counts[5]


def test_faultless_audits_leave_some_width():
    truth, audit = np.arange(1000) % 2, np.arange(1000) < 100
    answer, everywhere = np.where(audit, truth, UNKNOWN), np.ones(1000, bool)
    found = estimate(Census(truth, everywhere, answer, audit, np.zeros(1000, int)), 2)
    assert found.count.tolist() == [500, 500]
    assert (found.low < 490).all()
    assert (found.high > 510).all()


def test_counts_are_exact_when_everything_is_decided_and_open_with_no_audit():
    truth, nowhere = np.array([0, 0, 1]), np.zeros(3, bool)
    exact = estimate(Census(1 - truth, nowhere, truth, nowhere, np.zeros(3, int)), 2)
    assert exact.low.tolist() == exact.count.tolist() == exact.high.tolist() == [2, 1]
    answer = np.array([0, UNKNOWN, UNKNOWN])
    unchecked = estimate(Census(truth, ~nowhere, answer, nowhere, np.zeros(3, int)), 2)
    assert (unchecked.low.tolist(), unchecked.high.tolist()) == ([1, 0], [3, 2])


def test_mistakes_that_a_person_hunted_down_are_not_corrected_twice():
    rng = np.random.default_rng(0)
    truth, audit = (rng.random(5000) < 0.1).astype(int), rng.random(5000) < 0.1
    answer, zeros = np.where(audit | (truth == 1), truth, UNKNOWN), np.zeros(5000, int)
    found = estimate(Census(zeros, zeros == 0, answer, audit, zeros), 2)
    assert found.count[1] == pytest.approx(truth.sum(), rel=0.2)
    assert found.low[1] <= truth.sum() <= found.high[1]
