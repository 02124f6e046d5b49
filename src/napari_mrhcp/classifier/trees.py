"""LightGBM, with the paper's settings or with small ones."""

from collections.abc import Callable
from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

# One thread each: LightGBM's threads spin, and crawl whenever another program wants a core.
_COMMON = {
    "objective": "multiclass",
    "num_threads": 1,
    "seed": 0,
    "verbosity": -1,
    "force_col_wise": True,
}


def fit_published(
    table: NDArray, targets: NDArray, classes: int, tick: Callable[[], None]
) -> lightgbm.Booster:
    settings = {
        "num_leaves": 64,
        "learning_rate": 0.05,
        "subsample": 0.8,
        "subsample_freq": 1,
        "colsample_bytree": 0.8,
        "reg_alpha": 0.1,
        "reg_lambda": 0.1,
    }
    counts = np.bincount(targets)
    balanced = len(targets) / np.count_nonzero(counts) / counts[targets]
    return _fit(settings, 1000, table, targets, balanced, classes, tick)


def fit_small(
    table: NDArray, targets: NDArray, classes: int, tick: Callable[[], None]
) -> lightgbm.Booster:
    settings = {
        "num_leaves": 12,
        "learning_rate": 0.15,
        "colsample_bytree": 0.2,
        "reg_lambda": 5,
        "max_bin": 31,
        "max_delta_step": 3,
    }
    return _fit(settings, 60, table, targets, None, classes, tick)


def _fit(
    settings: dict[str, Any],
    rounds: int,
    table: NDArray,
    targets: NDArray,
    weights: NDArray | None,
    classes: int,
    tick: Callable[[], None],
) -> lightgbm.Booster:
    # LightGBM's usual 20 in a leaf would leave a handful of labels with no split at all.
    leaf = int(np.clip(len(targets) // 10, 1, 20))
    settings = (
        _COMMON
        | settings
        | {"num_class": classes, "min_data_in_leaf": leaf, "min_data_in_bin": min(leaf, 3)}
    )
    data = lightgbm.Dataset(table, targets, weight=weights, params=settings)
    return lightgbm.train(settings, data, rounds, callbacks=[lambda _: tick()])
