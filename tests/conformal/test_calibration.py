from dataclasses import replace

import numpy as np
import pytest

from napari_mrhcp.conformal.calibration import Calibration, Goal, calibrate
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.scores import Scores
from tests.simulated import SCORING, scores_of, simulate

GROUP_OF = np.array(SCORING.group_of)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pooled(rng, goal, splits, images, skipping=0.0):
    """Wrong over accepted, and the share accepted, on new images."""
    wrong = taken = 0
    for _ in range(splits):
        scores, truth, units = simulate(rng, images, 60, unevenness=0.2)
        hardest = scores.probabilities[np.arange(len(truth)), truth].argsort()
        truth[hardest[: int(skipping * len(truth))]] = -1
        new, new_truth, _ = simulate(rng, 40, 20, unevenness=0.2)
        sets, accepted = calibrate(scores, truth, units, SCORING, goal).apply(new)
        wrong += (sets.argmax(axis=1) != new_truth)[accepted].sum()
        taken += accepted.sum()
    return wrong / taken, taken / splits / 800


@pytest.mark.parametrize("budget", [0.02, 0.05, 0.1])
@pytest.mark.parametrize("images", [5, 30])
def test_the_budget_holds_on_new_images(rng, budget, images):
    error, _ = pooled(rng, Goal(max_error=budget), 150, images)
    assert 0.3 * budget <= error <= 1.1 * budget


def test_the_budget_holds_when_the_hardest_audits_are_skipped(rng):
    error, share = pooled(rng, Goal(), 60, 20, skipping=0.12)
    assert error <= 0.05
    assert share > 0.3


def swallowed(rng, goal):
    """The share of a class that the model nearly ignores that is accepted under another name."""
    parts = [simulate(rng, 60, 50) for _ in range(2)]
    for scores, _, _ in parts:
        scores.probabilities[:, 4] /= 100
        scores.probabilities[:] /= scores.probabilities.sum(axis=1, keepdims=True)
    new, truth, _ = parts[1]
    sets, accepted = calibrate(*parts[0], SCORING, goal).apply(new)
    return (accepted & ~sets[:, 4])[truth == 4].mean()


def test_a_floor_keeps_a_rare_class_from_being_swallowed(rng):
    assert np.mean([swallowed(rng, Goal(coverage=0.9, method="lac")) for _ in range(20)]) > 0.5
    assert np.mean([swallowed(rng, Goal(max_error=0.1)) for _ in range(20)]) < 0.3


def test_a_class_that_lies_in_one_image_does_not_enter_every_set(rng):
    scores, truth, units = simulate(rng, 60, prior=[0.5, 0.3, 0.1, 0.1])
    scores.probabilities[:, 5], truth[:30] = 1e-6, 5
    calibration = calibrate(scores, truth, units, SCORING, Goal())
    assert calibration.share > 0.7


def test_a_protected_class_is_missed_no_more_than_the_budget(rng):
    assert np.mean([swallowed(rng, Goal(protected=(4,))) for _ in range(20)]) < 0.055


def test_a_protected_class_with_too_few_examples_blocks_every_singleton(rng):
    scores, truth, units = simulate(rng, 10, 40)
    calibration = calibrate(scores, truth, units, SCORING, Goal(protected=(0, 5)))
    sets, accepted = calibration.apply(scores)
    assert calibration.blocked_by == (5,)
    assert sets[:, 5].all()
    assert not accepted.any()
    assert calibration.needed > 100


@pytest.mark.parametrize("examples", [0, 1, 15])
def test_too_little_evidence_gives_only_suggestions(rng, examples):
    scores, truth, units = simulate(rng)
    few = slice(examples)
    calibration = calibrate(scores[few], truth[few], units[few], SCORING, Goal())
    sets, accepted = calibration.apply(scores)
    assert not accepted.any()
    assert 10 <= calibration.needed <= 300
    assert sets.sum(axis=1).mean() < 3
    assert sets[np.arange(len(truth)), truth].mean() > 0.75


def test_a_few_images_of_one_class_each_say_too_little_of_the_other_classes(rng):
    truth = np.repeat([0, 0, 1, 2, 2], 80)
    scores = scores_of(0.94 * np.eye(6)[truth] + 0.01, rng)
    assert calibrate(scores, truth, np.arange(400) // 80, SCORING, Goal()).share == 0
    assert calibrate(scores, truth, np.arange(400) % 5, SCORING, Goal()).too_narrow
    assert calibrate(scores, truth, np.arange(400) % 20, SCORING, Goal()).share > 0.7


def test_the_budget_holds_where_each_image_has_its_own_classes_and_its_own_difficulty(rng):
    def images(count):
        priors = rng.dirichlet(np.full(6, 0.5), count)
        parts = [simulate(rng, 1, 300, unevenness=0.5, prior=prior) for prior in priors]
        scores, truths, _ = zip(*parts, strict=True)
        return Scores.join(scores), np.concatenate(truths), np.arange(count).repeat(300)

    new, truth, _ = images(150)
    accepted = wrong = 0
    for _ in range(60):
        sets, taken = calibrate(*images(4), SCORING, Goal()).apply(new)
        accepted, wrong = accepted + taken.sum(), wrong + (sets.argmax(1) != truth)[taken].sum()
    assert 0 < wrong <= 0.055 * accepted


def test_a_useless_model_accepts_nothing(rng):
    accepted = 0
    for _ in range(20):
        scores = scores_of(rng.dirichlet(np.full(6, 0.1), 500), rng)
        truth, units = rng.integers(6, size=500), np.arange(500) // 50
        accepted += calibrate(scores, truth, units, SCORING, Goal()).apply(scores)[1].sum()
    assert accepted == 0


def test_empty_sets_are_flagged(rng):
    calibration = calibrate(*simulate(rng), SCORING, Goal(coverage=0.8))
    sets, accepted = calibration.apply(scores_of(np.full((1, 6), 1 / 6), rng))
    assert not sets.any()
    assert not accepted.any()


def test_scores_that_were_not_held_out_do_not_calibrate(rng):
    scores, truth, units = simulate(rng)
    mixed = replace(scores, held_out=units < 5)
    expected = calibrate(scores[:250], truth[:250], units[:250], SCORING, Goal())
    assert calibrate(mixed, truth, units, SCORING, Goal()) == expected


def test_reclassification_stays_in_the_group_and_keeps_the_budget(rng):
    scores, truth, units = simulate(rng, 100)
    within = GROUP_OF[truth][:, None] == GROUP_OF
    calibration = calibrate(scores, truth, units, SCORING, Goal(max_error=0.02), within)
    assert calibration.examples == np.count_nonzero(truth != 5)
    new, truth, _ = simulate(rng, 400)
    within = GROUP_OF[truth][:, None] == GROUP_OF
    sets, accepted = calibration.apply(new, within)
    assert not (sets & ~within).any()
    assert accepted[truth == 5].all()
    assert accepted[truth != 5].mean() > 0.6
    assert (sets.argmax(axis=1) != truth)[accepted & (truth != 5)].mean() < 0.024


@pytest.mark.parametrize("goal", [Goal(), Goal(protected=(5,), bins=2), Goal(coverage=0.999)])
def test_a_calibration_survives_json_and_describes_itself(rng, goal):
    scores, truth, units = simulate(rng, 8)
    calibration = calibrate(scores, truth, units, SCORING, goal)
    text = calibration.model_dump_json()
    assert Calibration.model_validate_json(text) == calibration
    sets, accepted = calibration.apply(scores)
    assert calibration.share == accepted.mean()
    assert (calibration.needed == 0) == accepted.any()
    assert np.array_equal(calibration.apply(scores[7:8])[0], sets[7:8])


@pytest.mark.parametrize(
    "options",
    [
        {"max_error": 5},
        {"coverage": float("nan")},
        {"max_error": 0.05, "coverage": 0.9},
        {"method": "magic"},
        {"bins": -1},
    ],
)
def test_a_senseless_goal_is_refused(options):
    with pytest.raises(MrhcpError):
        Goal(**options)
