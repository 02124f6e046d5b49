"""LightGBM, with the paper's settings or with smaller ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.forest import Forest
from napari_mrhcp.classifier.training_set import Tick, TrainingSet

# One thread each: LightGBM's threads spin, and crawl whenever another program wants a core.
_COMMON: dict[str, Any] = {
    "objective": "multiclass",
    "num_threads": 1,
    "seed": 0,
    "verbosity": -1,
    "force_col_wise": True,
}
PUBLISHED = {
    "num_iterations": 1000,
    "num_leaves": 64,
    "learning_rate": 0.05,
    "subsample": 0.8,
    "subsample_freq": 1,
    "colsample_bytree": 0.8,
    "reg_alpha": 0.1,
    "reg_lambda": 0.1,
}
SMALL = {
    "num_iterations": 60,
    "num_leaves": 12,
    "learning_rate": 0.15,
    "colsample_bytree": 0.2,
    "reg_lambda": 5,
    "max_bin": 31,
    "max_delta_step": 3,
}
QUICK = SMALL | {"num_iterations": 30, "num_leaves": 8, "learning_rate": 0.25}


def fit(
    train: TrainingSet, table: NDArray, size: dict, tick: Tick, *, balanced: bool = False
) -> Forest:
    import lightgbm

    # LightGBM's usual 20 in a leaf would leave a handful of labels with no split at all.
    leaf = int(np.clip(len(train.y) // 10, 1, 20))
    settings = _COMMON | size | {"num_class": train.classes}
    settings |= {"min_data_in_leaf": leaf, "min_data_in_bin": min(leaf, 3)}
    weights = len(train.y) / np.count_nonzero(train.counts) / train.counts[train.y]
    data = lightgbm.Dataset(table, train.y, weight=weights if balanced else None, params=settings)
    return Forest(lightgbm.train(settings, data, callbacks=[lambda _: tick()]).model_to_string())
