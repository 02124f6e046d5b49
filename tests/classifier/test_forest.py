import re

import lightgbm
import numpy as np
import pytest

from napari_mrhcp.classifier.forest import Forest


def booster(seed, rows=300):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(rows, 6)).round(1).astype(np.float32)  # so that values tie
    targets = (table[:, 0] + rng.normal(size=rows) > 0) + 2 * (table[:, 1] > 1)
    settings = {"objective": "multiclass", "num_class": 5, "verbosity": -1, "num_threads": 1}
    return lightgbm.train(settings | {"min_data_in_leaf": 3}, lightgbm.Dataset(table, targets), 12)


@pytest.mark.parametrize(("seed", "rows"), [(0, 300), (1, 20), (2, 4)])
def test_the_logits_are_lightgbms(seed, rows):
    trees = booster(seed, rows)
    table = np.random.default_rng(9).normal(size=(2500, 6)).round(1).astype(np.float32)
    expected = trees.predict(table, raw_score=True, num_threads=1)
    np.testing.assert_allclose(Forest(trees.model_to_string()).logits(table), expected, atol=1e-12)


@pytest.mark.parametrize(
    "line",
    ["left_child=0", "left_child=999", "right_child=-999", "num_leaves=3", "split_feature=6"],
)
def test_trees_that_lead_nowhere_are_refused(line):
    key = line.split("=")[0]
    text = re.sub(rf"\n{key}=-?\d+", f"\n{line}", booster(0).model_to_string(), count=1)
    with pytest.raises(ValueError, match="trees"):
        Forest(text).logits(np.zeros((1, 6)))
