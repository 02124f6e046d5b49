import numpy as np
import pytest
from scipy.special import expit, logit

from napari_mrhcp.classifier.objectness import Objectness


def test_the_true_weights_are_found_and_the_classes_keep_their_odds():
    rng = np.random.default_rng(0)
    probabilities, confidence = rng.dirichlet([2, 2, 2], 20_000), rng.uniform(0.1, 0.9, 20_000)
    chance = expit(0.3 * logit(probabilities[:, -1]) - 1.5 * logit(confidence) - 1)
    objectness = Objectness.fit(probabilities, confidence, rng.random(20_000) < chance)
    assert objectness.weights == pytest.approx((0.3, -1.5, -1), abs=0.06)
    weighed = objectness(probabilities, confidence)
    np.testing.assert_allclose(weighed.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(
        weighed[:, 0] / weighed[:, 1], probabilities[:, 0] / probabilities[:, 1], rtol=1e-4
    )
