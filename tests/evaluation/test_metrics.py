import numpy as np
import pytest
from mapie.metrics.calibration import expected_calibration_error
from sklearn.metrics import brier_score_loss, confusion_matrix, f1_score

from napari_mrhcp.evaluation import metrics
from napari_mrhcp.evaluation.sampling import capped
from tests.simulated import simulate


def test_measures_of_probabilities_agree_with_other_libraries():
    scores, truth, _ = simulate(np.random.default_rng(0), unevenness=0.4)
    p, predicted = scores.probabilities, scores.probabilities.argmax(axis=1)
    assert metrics.brier(p, truth) == pytest.approx(brier_score_loss(truth, p))
    theirs = expected_calibration_error(predicted == truth, p.max(axis=1), num_bins=16)
    assert metrics.calibration_error(p, truth) == pytest.approx(theirs, abs=0.005)
    matrix = metrics.confusion(truth, predicted, 6)
    assert np.array_equal(matrix, confusion_matrix(truth, predicted))
    assert metrics.f1_scores(matrix) == pytest.approx(f1_score(truth, predicted, average=None))


def test_measures_of_sets():
    sets = np.array([[1, 0, 0], [1, 0, 0], [1, 1, 1], [0, 0, 0]], bool)
    outcome = metrics.Outcome(sets, sets.sum(axis=1) == 1, np.array([0, 1, 1, 0]), np.arange(4))
    found = metrics.measure("", outcome)
    assert (found.coverage, found.mean_size, found.empty_share) == (0.5, 1.25, 0.25)
    assert (found.singleton_share, found.singleton_accuracy) == (0.5, 0.5)
    assert metrics.coverage_gap(outcome, 0.9) == pytest.approx(0.4)
    assert metrics.mixed_risk_pairs([0, 0, None, 2]) == [(0, 3), (1, 3)]
    assert metrics.share_with_a_pair(sets, [(0, 2)]) == 0.25


def test_the_bootstrap_resamples_whole_units():
    sets, truth = np.arange(1000)[:, None] < 500, np.zeros(1000, int)
    low, high = metrics.bootstrap(metrics.Outcome(sets, sets, truth, np.arange(1000)))["coverage"]
    assert high - low == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 1000), rel=0.15)
    by_image = metrics.bootstrap(metrics.Outcome(sets, sets, truth, np.arange(1000) // 100))
    assert np.ptp(by_image["coverage"]) > 0.45


def test_a_cap_prefers_corrected_labels_and_drops_no_class():
    labels = np.random.default_rng(0).permutation(np.repeat([7, -1, 3], [500, 40, 2]))
    corrected = np.arange(len(labels)) % 20 == 0
    kept = capped(labels, corrected, 30)
    assert [kept[labels == label].sum() for label in (7, -1, 3)] == [30, 30, 2]
    assert kept[corrected].all()
    assert capped(labels, corrected, None).all()
