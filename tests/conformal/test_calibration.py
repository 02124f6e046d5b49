"""The promises of `calibrate` and `accept`, by simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest

from napari_mrhcp.conformal.acceptance import Flag, accept, error_interval
from napari_mrhcp.conformal.calibration import (
    SET_ASIDE,
    UNKNOWN,
    UNLABELLED,
    Calibration,
    Goal,
    calibrate,
    calibrate_forecast,
)
from napari_mrhcp.core.errors import MrhcpError
from tests.simulated import SCORING, scores_of, simulate

GROUP_OF = np.array(SCORING.group_of)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def errors_of_studies(rng, goal, audits=200, draws=300, reviewer=lambda y, ease: y):
    """Among the accepted in one study of unlike images: the error for each draw of audits."""
    predictions, truth, _ = simulate(rng, 4, 500, unevenness=0.15)
    ease, errors, shares = predictions.probabilities[np.arange(len(truth)), truth], [], []
    for _ in range(draws):
        y = reviewer(np.where(rng.permutation(len(truth)) < audits, truth, UNLABELLED), ease)
        found = accept(calibrate(predictions, y, SCORING, goal), predictions)
        taken = found.accepted & (y == UNLABELLED)
        errors.append((found.sets.argmax(axis=1) != truth)[taken].sum() / max(taken.sum(), 1))
        shares.append(taken.sum() / (y == UNLABELLED).sum())
    return np.array(errors), np.mean(shares)


def within_sampling_error(values, limit):
    return np.mean(values) <= limit + 2 * np.std(values) / np.sqrt(len(values))


@pytest.mark.parametrize(("limit", "audits"), [(0.02, 400), (0.05, 200), (0.05, 30), (0.1, 100)])
def test_audits_keep_the_mean_error_of_their_own_study(rng, limit, audits):
    errors, _ = errors_of_studies(rng, Goal(max_error=limit), audits)
    assert within_sampling_error(errors, limit)
    assert errors.mean() > 0.5 * limit


def test_a_stated_confidence_is_kept(rng):
    errors, share = errors_of_studies(rng, Goal(confidence=0.95), 500)
    assert within_sampling_error(errors > 0.05, 0.05)
    assert share > 0.4


@pytest.mark.parametrize(
    "reviewer",
    [
        lambda y, ease: np.where((y >= 0) & (ease < 0.3), UNKNOWN, y),
        lambda y, ease: np.where((y < 0) & (ease > np.median(ease)), SET_ASIDE, y),
    ],
    ids=["skips the hardest audits", "labels the easiest half by hand"],
)
def test_the_limit_outlasts_a_reviewer_who(rng, reviewer):
    errors, share = errors_of_studies(rng, Goal(), reviewer=reviewer, draws=150)
    assert within_sampling_error(errors, 0.05)
    assert share > 0.1


def test_the_cut_is_the_longest_run_that_the_formula_allows(rng):
    predictions, truth, _ = simulate(rng, 1, 400)
    audit = rng.permutation(400) < 80
    y = np.where(audit, truth, UNLABELLED)
    found = accept(calibrate(predictions, y, SCORING, Goal()), predictions)
    order, wrong, longest = (
        np.argsort(found.uncertainty),
        predictions.probabilities.argmax(1) != truth,
        [],
    )
    for length in range(1, 401):
        run = order[:length]
        others = np.count_nonzero(~audit[run])
        if others and (1 + (wrong & audit)[run].sum()) / 81 * 320 / others <= 0.05:
            longest = run
    assert set(np.flatnonzero(found.accepted)) == set(longest) != set()
    assert (found.sets.sum(axis=1) == 1).tolist() == found.accepted.tolist()


@pytest.mark.parametrize("limit", [0.02, 0.05, 0.1])
def test_a_forecast_holds_on_new_images(rng, limit):
    errors = []
    for _ in range(150):
        known = simulate(rng, 15, 60, unevenness=0.2)
        new, truth, _ = simulate(rng, 40, 20, unevenness=0.2)
        found = accept(calibrate_forecast(*known, SCORING, Goal(max_error=limit)), new)
        wrong = (found.sets.argmax(axis=1) != truth)[found.accepted]
        errors.append(wrong.sum() / max(len(wrong), 1))
    assert 0.7 * limit <= np.mean(errors) <= limit + 2 * np.std(errors) / len(errors) ** 0.5


def test_a_forecast_holds_for_a_detector_that_is_flawless_only_where_it_learnt(rng):
    """Elsewhere 3% of its detections lie on nothing, and the classifier cannot tell which."""

    def detected(truth, where):
        return np.where(where & (rng.random(len(truth)) < 0.03), (truth + 1) % 6, truth)

    errors = []
    for _ in range(60):
        predictions, truth, units = simulate(rng, 20, 100)
        seen, as_drawn = units >= 5, predictions.probabilities.argmax(axis=1) != truth
        inputs = predictions, detected(truth, ~seen), units, SCORING, Goal()
        new, theirs, _ = simulate(rng, 40, 50)
        naive, allowing = (
            accept(calibrate_forecast(*inputs, in_sample=flag, wrong_as_drawn=as_drawn), new)
            for flag in (False, seen)
        )
        wrong = new.probabilities.argmax(axis=1) != detected(theirs, True)
        errors.append(
            [wrong[f.accepted].sum() / max(f.accepted.sum(), 1) for f in (naive, allowing)]
        )
    naive, allowing = np.transpose(errors)
    assert naive.mean() > 0.06
    assert allowing.mean() > 0.03
    assert within_sampling_error(allowing, 0.05)
    assert calibrate_forecast(*inputs, in_sample=True) is None


def test_few_images_give_no_forecast_however_many_labels(rng):
    assert calibrate_forecast(*simulate(rng, 14, 500), SCORING, Goal()) is None


def test_a_forecast_accepts_nothing_as_a_class_that_it_has_hardly_met(rng):
    known = simulate(rng, prior=[0.5, 0.3, 0.1, 0.05, 0.05])
    found = accept(calibrate_forecast(*known, SCORING, Goal()), scores_of(np.eye(6)[[0, 5]], rng))
    assert found.flags.tolist() == [Flag.NONE, Flag.RARE_CLASS]


def test_a_forecast_leaves_room_for_an_image_of_the_classes_that_it_has_not_met(rng):
    predictions, truth, units = simulate(rng, 40, 60, prior=[0.5, 0.3, 0.2])
    found = accept(calibrate_forecast(predictions, truth, units, SCORING, Goal()), predictions)
    wrong = (found.sets.argmax(axis=1) != truth)[found.accepted]
    assert len(wrong) and wrong.sum() + 30 <= 0.05 * len(wrong)  # 3 of 6 classes, of 60 objects


def swallowed(rng, goal):
    """The share of a class that the model nearly ignores that is accepted under another name."""
    parts = [simulate(rng, 60, 50) for _ in range(2)]
    for predictions, _, _ in parts:
        predictions.probabilities[:, 4] /= 10
        predictions.probabilities[:] /= predictions.probabilities.sum(axis=1, keepdims=True)
    new, truth, _ = parts[1]
    found = accept(calibrate(*parts[0][:2], SCORING, goal), new)
    return (found.accepted & ~found.sets[:, 4])[truth == 4].mean()


def test_a_rare_class_is_not_swallowed(rng):
    goals = Goal(coverage=0.85, method="lac"), Goal(coverage=0.85), Goal(), Goal(protected=(4,))
    plain, covered, limited, protected = (
        np.mean([swallowed(rng, g) for _ in range(10)]) for g in goals
    )
    assert max(covered, limited) < min(plain, 0.3)
    assert protected < 0.055


def test_a_protected_class_with_too_few_examples_blocks_every_singleton(rng):
    predictions, truth, _ = simulate(rng, 10, 40)
    calibration = calibrate(predictions, truth, SCORING, Goal(protected=(0, 5)))
    found = accept(calibration, predictions)
    assert calibration.blocked_by == [5]
    assert found.sets[:, 5].all() and not found.accepted.any()


@pytest.mark.parametrize("examples", [0, 1, 15])
def test_too_little_evidence_gives_only_suggestions(rng, examples):
    predictions, truth, _ = simulate(rng)
    found = accept(
        calibrate(predictions[:examples], truth[:examples], SCORING, Goal()), predictions
    )
    assert (found.flags == Flag.UNCALIBRATED).all()
    assert found.sets.sum(axis=1).mean() < 3
    assert found.sets[np.arange(len(truth)), truth].mean() > 0.75


def test_a_useless_model_accepts_nothing(rng):
    for _ in range(20):
        predictions = scores_of(rng.dirichlet(np.full(6, 0.1), 500), rng)
        assert calibrate(predictions, rng.integers(6, size=500), SCORING, Goal()).accepted == 0


def test_each_flagged_row_has_its_reason(rng):
    calibration = calibrate(*simulate(rng)[:2], SCORING, Goal(coverage=0.8, method="lac"))
    rows = scores_of(np.vstack([np.eye(6)[[0, 0, 0]], np.full(6, 1 / 6)]), rng)
    vetoes = {"unfamiliar": np.arange(4) == 1, "skipped": np.arange(4) == 2}
    expected = [Flag.NONE, Flag.UNFAMILIAR_IMAGE, Flag.SKIPPED, Flag.EMPTY_SET]
    assert accept(calibration, rows, **vetoes).flags.tolist() == expected
    torn = scores_of(np.array([[0.5, 0.5, 0, 0, 0, 0]]), rng)
    assert accept(calibrate(*simulate(rng)[:2], SCORING, Goal()), torn).flags == Flag.AMBIGUOUS


def test_refinement_stays_in_the_group_and_keeps_the_limit(rng):
    (known, y, _), (new, truth, _) = simulate(rng, 100), simulate(rng, 400)
    given, within = (GROUP_OF[each][:, None] == GROUP_OF for each in (y, truth))
    found = accept(calibrate(known, y, SCORING, Goal(max_error=0.02), given), new, within)
    assert not (found.sets & ~within).any()
    assert found.accepted.mean() > 0.6
    assert (found.sets.argmax(axis=1) != truth)[found.accepted].mean() < 0.024


@pytest.mark.parametrize("goal", [Goal(), Goal(protected=(5,)), Goal(coverage=0.999, bins=2)])
def test_a_calibration_survives_json_and_describes_itself(rng, goal):
    predictions, truth, _ = simulate(rng, 8)
    calibration = calibrate(predictions, truth, SCORING, goal)
    assert Calibration.model_validate_json(calibration.model_dump_json()) == calibration
    found = accept(calibration, predictions)
    assert calibration.accepted == found.accepted.sum()
    assert np.array_equal(accept(calibration, predictions[7:8]).sets, found.sets[7:8])


@pytest.mark.parametrize(("wrong", "audits"), [(0, 20), (7, 300), (5, 5)])
def test_the_interval_is_clopper_and_pearsons(wrong, audits):
    assert error_interval(wrong, audits) == pytest.approx(binomtest(wrong, audits).proportion_ci())


@pytest.mark.parametrize(
    "options",
    [
        {"max_error": 5},
        {"coverage": float("nan")},
        {"max_error": 0.05, "coverage": 0.9},
        {"confidence": 95},
        {"confidence": 0.95, "coverage": 0.9},
        {"method": "magic"},
        {"bins": -1},
    ],
)
def test_a_senseless_goal_is_refused(options):
    with pytest.raises(MrhcpError):
        Goal(**options)
