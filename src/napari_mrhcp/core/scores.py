"""What a model says about instances, before any threshold."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Scores:
    """One row an instance. Columns follow the model's classes and groups."""

    probabilities: NDArray[np.float32]
    """(n, classes), scaled by the temperature."""
    morphology: NDArray[np.float32]
    """(n, classes): min(1, d²/c), before it is weighted by λ."""
    detector: NDArray[np.float32]
    """(n, groups): the softmax of the detector's logits; NaN in rows that have none."""
    intensity: NDArray[np.float32]
    """(n,): the median intensity of the instance's image."""
    draw: NDArray[np.float32]
    """(n,): uniform on [0, 1) and fixed for the instance. It breaks ties."""
    held_out: NDArray[np.bool_]
    """(n,): nothing that shaped these scores saw the instance's fold, so it may calibrate."""

    def __len__(self) -> int:
        return len(self.draw)

    def __getitem__(self, rows: Any) -> Self:
        numbered = isinstance(rows, np.ndarray) and rows.dtype.kind == "i"  # take is far quicker
        columns = vars(self).values()
        return type(self)(*(each.take(rows, 0) if numbered else each[rows] for each in columns))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


@dataclass(frozen=True)
class Scoring:
    """How a model's `Scores` become nonconformity scores. It is fixed before any threshold."""

    group_of: tuple[int, ...]
    """The group's column for each class's column. "Not an object" is a class and a group."""
    lam: float = 0.0
    eta: float = 0.0
