"""Each class's own threshold, which keeps pooled thresholds from swallowing it.

A floor is a probability from which the class enters a set whatever the method says.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.nonconformity import Rows
from napari_mrhcp.conformal.thresholds import quantile

ALPHA = 0.3
FEWEST_EXAMPLES = 20
FEWEST_UNITS = 5
_LOWEST_IF_CLUMPED = 0.05
"""Out of fold, a class that lies mostly in one image gets no probability there. Its own threshold
would then put it in every set."""
_SHORTER = np.linspace(1, 0.67, 12)


def for_protected(rows: Rows, truth: NDArray, protected: Sequence[int], alpha: float) -> NDArray:
    """With too few examples a class gets a floor of -inf, and is in every set."""
    floors = np.full(len(rows.p), np.inf)
    for column in protected:
        own = (rows.jitter - rows.p[column])[truth == column]
        floors[column] = -quantile(own, min(alpha, ALPHA))
    return floors


def for_all(rows: Rows, truth: NDArray, units: NDArray) -> NDArray:
    """Floors that leave at most `ALPHA` of each class out of its own sets."""
    return _for_exposed(rows, truth, units, np.ones((1, len(rows)), bool))[0]


def as_needed(rows: Rows, truth: NDArray, units: NDArray, reach: int) -> tuple[NDArray, int]:
    """Floors that leave at most `ALPHA` of each class accepted under another name, and a new reach.

    Rows come most confident first, and only the first `reach` can be accepted. A low floor flags
    many sound instances, so a shorter reach with higher floors may accept more.
    """
    place, reaches = np.arange(len(rows)), (reach * _SHORTER).astype(int)
    options = _for_exposed(
        rows, truth, units, (rows.likeliest != truth) & (place < reaches[:, None])
    )
    rivals = np.arange(len(rows.p))[:, None] != rows.likeliest
    kept = [
        np.count_nonzero(~(reached(rows, floors) & rivals).any(axis=0)[:stop])
        for floors, stop in zip(options, reaches, strict=True)
    ]
    return options[np.argmax(kept)], int(reaches[np.argmax(kept)])


def reached(rows: Rows, floors: Sequence[float] | NDArray) -> NDArray[np.bool_]:
    return rows.p - rows.jitter >= np.array(floors)[:, None]


def _for_exposed(rows: Rows, truth: NDArray, units: NDArray, exposed: NDArray) -> NDArray:
    """A row of floors for each row of `exposed`, which marks the instances that need one."""
    floors = np.full((len(exposed), len(rows.p)), np.inf)
    for column, probabilities in enumerate(rows.p):
        members = np.flatnonzero(truth == column)
        if len(members) >= FEWEST_EXAMPLES:
            own = np.where(exposed[:, members], (rows.jitter - probabilities)[members], -np.inf)
            # A class seen in few images looks more uniform than it is.
            by_unit = np.bincount(units[members])
            seen_in = np.count_nonzero(by_unit)
            floors[:, column] = [-quantile(row, ALPHA * seen_in / (seen_in + 4)) for row in own]
            if seen_in < FEWEST_UNITS or 2 * by_unit.max() > len(members):
                floors[:, column] = floors[:, column].clip(_LOWEST_IF_CLUMPED)
    return floors
