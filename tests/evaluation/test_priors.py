import numpy as np
import pytest

from napari_mrhcp.conformal.adjustment import Adjustment, adjustment_for
from napari_mrhcp.evaluation import priors
from tests.simulated import PRIOR, simulate

SHIFTED = PRIOR[::-1]


def test_shares_are_recovered_even_from_a_model_that_favours_some_classes():
    rng = np.random.default_rng(0)
    (known, truth, _), new = simulate(rng, 100), simulate(rng, 100, prior=SHIFTED)[0]
    favoured = (priors.reweighted(s.probabilities, PRIOR**-0.5) for s in (new, known))
    assert priors.estimate_shares(*favoured, truth) == pytest.approx(SHIFTED, abs=0.025)


def test_known_shares_give_the_weights_of_bayes_rule():
    scores = simulate(np.random.default_rng(0), 1500, prior=SHIFTED)[0]
    weights = priors.weights_towards(scores.probabilities, SHIFTED) / (SHIFTED / PRIOR)
    assert weights / weights.mean() == pytest.approx(1, abs=0.2)


def test_a_correction_passes_only_where_the_shares_have_shifted():
    rng = np.random.default_rng(0)
    for prior, images, helps in (SHIFTED, 20, True), (PRIOR, 20, False), (SHIFTED, 2, False):
        scores, truth, units = simulate(rng, images, 12, prior=prior)
        trial = priors.try_weights(scores.probabilities, truth, units, SHIFTED / PRIOR)
        assert trial.helps == helps


def test_an_adjustment_reweights_and_fits_only_its_own_classes():
    p = simulate(np.random.default_rng(0))[0].probabilities
    adjustment = Adjustment.of("prior", range(6), [(np.eye(6), np.log(SHIFTED))])
    assert adjustment(p) == pytest.approx(priors.reweighted(p, SHIFTED), abs=1e-6)
    assert adjustment_for(adjustment.model_dump_json(), range(6)) == adjustment
    assert adjustment_for(adjustment.model_dump_json(), range(1, 7)) is None
