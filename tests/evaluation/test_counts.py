import numpy as np
import pytest

from napari_mrhcp.evaluation.estimation import UNKNOWN, AuditedPredictions, estimate_counts, wilson
from tests.simulated import simulate


def population(rng, images=50):
    """Truth, and predictions that under-count the last classes."""
    scores, truth, units = simulate(rng, images, 100, unevenness=0.15)
    odds = scores.probabilities * [3, 1, 1, 1, 0.3, 0.3]
    return truth, odds.argmax(axis=1), odds.max(axis=1) > 0.85 * odds.sum(axis=1), units


def audited(predicted, truth, inclusion, seen=False, kind=0, **given):
    nowhere = np.zeros(len(truth), bool)
    flags = {"sampled": ~nowhere, "skipped": nowhere, "picked": nowhere} | given
    answer = np.where(seen | (inclusion > 0), truth, UNKNOWN)
    return AuditedPredictions(predicted, nowhere + kind, answer, inclusion, **flags)


def draw(rng, chance, size):
    return chance * (rng.random(size) < chance)


def erring(rng, rate):
    """Three classes. The first is taken for the second at each object's own rate."""
    truth = rng.choice(3, len(rate), p=[0.6, 0.3, 0.1])
    return truth, np.where((truth == 0) & (rng.random(len(rate)) < rate), 1, truth)


def held(found, true):
    return (found.low <= true) & (true <= found.high)


@pytest.mark.parametrize("reviewed", [0, 0.5, 1], ids=["none", "half", "all"])
def test_intervals_hold_the_truth_and_beat_the_audits_alone(reviewed):
    rng = np.random.default_rng(0)
    truth, predicted, accepted, image = population(rng)
    true_counts, results, alone = np.bincount(truth), [], []
    assert true_counts.min() >= 90
    for _ in range(200):
        inclusion, seen = draw(rng, 0.1, len(truth)), ~accepted & (image < reviewed * 50)
        found = estimate_counts(audited(predicted, truth, inclusion, seen, accepted), 6)
        results.append((found.low[0], found.count[0], found.high[0]))
        low, high = wilson(np.bincount(truth[inclusion > 0], minlength=6), (inclusion > 0).sum())
        alone.append((high - low) * len(truth) * np.sqrt(0.9))
    low, count, high = np.transpose(results, (1, 0, 2))
    assert ((low <= true_counts) & (true_counts <= high)).mean(axis=0).min() >= 0.92
    assert ((high - low).mean(axis=0) < np.mean(alone, axis=0)).all()
    assert count.mean(axis=0) == pytest.approx(true_counts, rel=0.04)
    assert count.sum(axis=1) == pytest.approx(len(truth))
    assert np.bincount(predicted)[5] < 0.9 * true_counts[5]


@pytest.mark.parametrize("hard_chance", [0.01, 0.2])
def test_unequal_chances_bias_nothing(hard_chance):
    rng = np.random.default_rng(0)
    hard = np.arange(8000) < 2000
    truth, predicted = erring(rng, np.where(hard, 0.3, 0.02))
    chance, true = np.where(hard, hard_chance, 0.03), np.bincount(truth)
    found = [
        estimate_counts(audited(predicted, truth, draw(rng, chance, 8000)), 3) for _ in range(200)
    ]
    assert np.mean([each.count[0] for each in found], axis=0) == pytest.approx(true, abs=30)
    assert np.mean([held(each, true)[0] for each in found], axis=0).min() >= 0.92


def test_images_with_a_few_audits_get_useful_intervals_though_their_errors_differ():
    rng = np.random.default_rng(0)
    image, condition = np.arange(18_000) // 300, np.arange(60) // 30
    covered, width, error, uncorrected = [], [], [], []
    for _ in range(30):
        rate = np.where(condition, 0.12, 0.03) * rng.gamma(2, 0.5, 60)
        truth, predicted = erring(rng, rate[image])
        data = audited(predicted, truth, draw(rng, 0.02, len(truth)))
        found = estimate_counts(data, 3, image, condition)
        true = np.bincount(3 * image + truth).reshape(60, 3)
        assert found.count.sum(axis=1) == pytest.approx(300)
        covered.append(held(found, true))
        width.append(found.high - found.low)
        error.append(found.count - true)
        uncorrected.append(found.decided + found.predicted - true)
    for part in condition == 0, condition == 1:
        assert np.mean(covered, axis=0)[part].mean(axis=0).min() >= 0.95
        assert np.abs(np.mean(error, axis=0)[part].mean(axis=0)).max() < 3
    assert np.mean(width) < 70
    assert np.square(error).mean() < 0.7 * np.square(uncorrected).mean()


def test_a_domain_with_many_audits_follows_its_own():
    rng = np.random.default_rng(0)
    domain = np.arange(20_000) // 2000
    truth, predicted = erring(rng, np.where(domain == 0, 0.5, 0.05))
    data = audited(predicted, truth, draw(rng, 0.2, len(truth)))
    found = estimate_counts(data, 3, domain, np.zeros(10, int))
    assert held(found, np.bincount(3 * domain + truth).reshape(10, 3))[0].all()
    assert found.high[0, 0] - found.low[0, 0] < 250


def test_objects_that_came_after_the_audits_and_skipped_audits_widen_the_interval():
    rng = np.random.default_rng(0)
    truth, predicted = erring(rng, np.full(6000, 0.1))
    early = np.arange(6000) < 3000
    inclusion = draw(rng, 0.1, 6000) * early

    def width(**given):
        found = estimate_counts(audited(predicted, truth, inclusion, **given), 3)
        return found.high[0, 0] - found.low[0, 0]

    assert width(sampled=early) > 1.5 * width()
    assert width(skipped=(inclusion == 0) & (np.arange(6000) < 50)) > 1.5 * width()


def test_faultless_audits_leave_some_width():
    truth = np.arange(1000) % 2
    found = estimate_counts(audited(truth, truth, 0.1 * (np.arange(1000) < 100)), 2)
    assert found.count.tolist() == [[500, 500]]
    assert (found.low < 490).all()
    assert (found.high > 510).all()


def test_counts_are_exact_when_everything_is_decided_and_open_with_no_audit():
    truth, never = np.array([0, 0, 1]), np.zeros(3)
    exact = estimate_counts(audited(1 - truth, truth, never, seen=True), 2)
    assert exact.low.tolist() == exact.count.tolist() == exact.high.tolist() == [[2, 1]]
    unchecked = estimate_counts(audited(truth, truth, never, seen=np.arange(3) == 0), 2)
    assert (unchecked.low.tolist(), unchecked.high.tolist()) == ([[1, 0]], [[3, 2]])


@pytest.mark.parametrize("hunted", [True, False], ids=["the errors", "the easy half"])
def test_what_a_person_picked_after_the_audits_is_allowed_for(hunted):
    rng = np.random.default_rng(0)
    truth = (rng.random(5000) < 0.1).astype(int)
    picked = truth == 1 if hunted else (truth == 0) & (rng.random(5000) < 0.5)
    data = audited(0 * truth, truth, draw(rng, 0.1, 5000), seen=picked, picked=picked)
    found = estimate_counts(data, 2)
    assert found.count[0, 1] == pytest.approx(truth.sum(), rel=0.2)
    assert found.low[0, 1] <= truth.sum() <= found.high[0, 1]
