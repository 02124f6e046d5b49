import numpy as np

from tests.simulated_studies import Design, simulate

UNEQUAL = Design(errors=(0.02, 0.15), objects=400, audits=200)


def test_no_difference_is_seldom_significant_though_one_condition_has_more_errors():
    plain, corrected, _ = simulate(UNEQUAL, 100)
    assert (plain < 0.05).mean(axis=0).max() <= 0.06
    assert (corrected < 0.05).mean() <= (plain < 0.05).mean()


def test_a_true_difference_is_found_and_held_by_its_interval():
    _, p, held = simulate(UNEQUAL._replace(effect=0.25), 100, seed=1)
    assert held.mean(axis=0).min() >= 0.92
    assert (p[:, 0, 0] < 0.05).mean() > 0.8


def test_with_no_audits_unequal_errors_are_not_taken_for_a_difference():
    plain, _, _ = simulate(UNEQUAL._replace(audits=0, likeness=5000), 5)
    assert np.nanmin(plain) > 0.05
