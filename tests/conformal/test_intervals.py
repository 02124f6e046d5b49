import numpy as np
import pytest
from scipy.stats import binomtest

from napari_mrhcp.conformal.intervals import rate_interval


@pytest.mark.parametrize("units", [2, 3, 5, 30])
@pytest.mark.parametrize("correlation", [0.001, 0.05])
@pytest.mark.parametrize("each", [8, 100])
def test_the_interval_holds_the_rate(units, correlation, each):
    rng, rate, strength = np.random.default_rng(0), 0.05, 1 / correlation - 1
    held = 0
    for _ in range(500):
        total = 1 + rng.poisson(each, units)
        wrong = rng.binomial(total, rng.beta(rate * strength, (1 - rate) * strength, units))
        low, high = rate_interval(wrong, total)
        held += low <= rate <= high
    assert held >= 0.93 * 500


def test_independent_instances_get_about_the_exact_binomial_interval():
    exact = binomtest(20, 400).proportion_ci()
    assert rate_interval(np.arange(400) < 20, np.ones(400)) == pytest.approx(exact, abs=3e-4)


def test_nothing_wrong_still_leaves_doubt():
    low, high = rate_interval([0, 0, 0], [20, 20, 20])
    assert low == 0
    assert 0.05 < high < 0.15
    assert rate_interval([], []) == (0, 1)
    assert rate_interval([4], [4])[1] == 1
