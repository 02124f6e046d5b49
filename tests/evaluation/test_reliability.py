import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from napari_mrhcp.evaluation.reliability import Examples, rate, separability
from napari_mrhcp.evaluation.sample import HeldOutSample
from tests.simulated import SCORING, simulate


def test_separability_agrees_with_its_definition():
    rng = np.random.default_rng(0)
    truth, units = rng.choice(3, 200, p=[0.6, 0.33, 0.07]), rng.integers(6, size=200)
    vectors = rng.normal(size=(200, 5)) + 2 * np.eye(5)[truth]
    gaps = []
    for row, similarity in enumerate(cosine_similarity(vectors)):
        apart = units != units[row]
        near = [np.sort(similarity[apart & (truth == c)])[-20:].mean() for c in range(3)]
        gaps.append(near.pop(truth[row]) - np.mean(near))
    expected = [np.mean(np.compress(truth == c, gaps)) for c in range(3)]
    found = separability(Examples(vectors, truth, units), 4)
    assert found[:3] == pytest.approx(expected)
    assert np.isnan(found[3])


def test_each_class_gets_the_advice_that_fits_it():
    rng = np.random.default_rng(0)
    scores, truth, units = simulate(rng, 40)
    kept = truth < 5
    looks_like = np.array([0, 1, 2, 2, 2, 5])[truth]
    vectors = rng.normal(size=(len(truth), 6)) + 4 * np.eye(6)[looks_like]
    vectors[looks_like == 2] = rng.normal(size=(np.count_nonzero(looks_like == 2), 6)) + 3
    scores.probabilities[truth == 3] = np.eye(6)[2]
    scores.probabilities[truth == 4] = np.eye(6)[2]
    sample = HeldOutSample(scores, truth, units, SCORING, tuple("ABCDEF"), ())[kept]
    training = np.array([800, 500, 300, 200, 40, 0])
    found = rate(sample, Examples(vectors[kept], truth[kept], units[kept]), training)
    a, _, _, d, e, f = found.classes
    assert (a.tier, d.tier, e.tier, f.tier) == ("high", "low", "low", "unrated")
    assert (d.confused_with, d.confused_share, d.margin) == ("C", 1, -1)
    assert "merge" in d.advice
    assert "60 more" in e.advice
    assert e.prior_bias == pytest.approx((truth[kept] == 4).mean() / (40 / 1840))
