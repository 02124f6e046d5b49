import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from napari_mrhcp.evaluation.kappa import cohen_kappa


@pytest.mark.parametrize("seed", range(5))
def test_kappa_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    first = rng.choice([-1, 2, 5, 9], 60, p=[0.1, 0.5, 0.3, 0.1])
    second = np.where(rng.random(60) < seed / 4, rng.choice([2, 5, 7], 60), first)
    kappa, low, high = cohen_kappa(first, second)
    assert kappa == pytest.approx(cohen_kappa_score(first, second))
    assert low < kappa <= high <= 1


def test_kappa_is_undefined_where_there_is_only_one_label():
    assert cohen_kappa([3, 3], [3, 3]) is None


@pytest.mark.parametrize(
    "shares, slip, objects",
    [([0.4, 0.3, 0.2, 0.1], 0.2, 200), ([0.9, 0.1], 0.03, 50), ([0.7, 0.2, 0.1], 0.02, 30)],
)
def test_the_interval_holds_in_simulation(shares, slip, objects):
    count, rng = len(shares), np.random.default_rng(0)
    reader = np.where(np.eye(count), 1 - slip, slip / (count - 1))
    joint = reader.T @ np.diag(shares) @ reader
    chance = joint.sum(axis=0) @ joint.sum(axis=1)
    true = (np.trace(joint) - chance) / (1 - chance)
    samples = rng.choice(joint.size, (300, objects), p=joint.ravel())
    _, low, high = np.transpose([*filter(None, (cohen_kappa(*divmod(s, count)) for s in samples))])
    assert np.mean((low <= true) & (true <= high)) >= 0.93
    assert np.median(high - low) < 5 / np.sqrt(objects)
