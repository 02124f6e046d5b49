"""The conformal methods by name.

A class is in the set when its score is within a threshold. `p` is the class's probability, and `r`
is its Mahalanobis distance over that of the class's 95th percentile, squared and capped at 1.

- `mrhcp` gates on `1 − p` of the class's group at 0.3 α, and then takes `1 − p + λr` at 0.7 α. Both
  thresholds are pooled over the classes. Where groups add nothing, there is no gate.
- `mrhcp-hierarchy-only`, `mrhcp-multiplicative` and `mrhcp-soft-clip` do the same with `1 − p`, `(1
  − p)(1 + λr)` and `1 − p + λ tanh(r / 0.5)`.
- `lac` takes `1 − p` with one threshold, and `mondrian` with one for each class.
- `morphology` takes `1 − p + λr` with no gate.
- `aps` takes the mass of the likelier classes and a random share of the class's own. `aps-bucketed`
  does so in four bins of image intensity, and `raps` adds 0.05 for each rank past the first.
- `hcc` is hierarchical conformal classification, which names classes or whole groups.

Gates, bins and thresholds for each class apply only under a coverage. Under a limit on errors, the
score only orders the instances, so methods with the same score accept the same.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal import nonconformity
from napari_mrhcp.conformal.hcc import Hcc
from napari_mrhcp.conformal.nonconformity import ScoreInputs
from napari_mrhcp.conformal.thresholds import SetPredictor, Stages, ThresholdStage

GATE_SHARE = 0.3
BUCKETS = 4

Score = Callable[[ScoreInputs], NDArray[np.float64]]

GATED: dict[str, Score] = {
    "mrhcp": nonconformity.additive,
    "mrhcp-hierarchy-only": nonconformity.lac,
    "mrhcp-multiplicative": nonconformity.multiplicative,
    "mrhcp-soft-clip": nonconformity.soft_clip,
}
_FLAT: dict[str, Score] = {
    "lac": nonconformity.lac,
    "mondrian": nonconformity.lac,
    "aps": nonconformity.aps,
    "aps-bucketed": nonconformity.aps,
    "raps": nonconformity.raps,
    "morphology": nonconformity.additive,
}
METHODS = (*GATED, *_FLAT, "hcc")


def bin_edges(method: str, bins: int, intensity: NDArray) -> tuple[float, ...]:
    """The intensities that cut the instances into bins of about the same size."""
    if method == "aps-bucketed":
        bins = bins or BUCKETS
    if bins < 2 or not len(intensity):
        return ()
    return tuple(np.unique(np.quantile(intensity, np.arange(1, bins) / bins)).tolist())


def nonconformity_of(method: str, rows: ScoreInputs) -> NDArray[np.float64]:
    """(classes, instances): the method's score, with its gate under the same threshold."""
    scores = (GATED | _FLAT).get(method, nonconformity.lac)(rows)
    gated = method in GATED and rows.scoring.eta  # a group is else as likely as its classes
    return np.maximum(scores, nonconformity.gate(rows)) if gated else scores


def set_predictor(
    method: str, rows: ScoreInputs, edges: Sequence[float], *, gated: bool
) -> SetPredictor:
    if method == "hcc":
        return Hcc(rows)
    scores = (GATED | _FLAT)[method](rows)
    if gated and method in GATED and rows.has_hierarchy:
        gate = ThresholdStage(nonconformity.gate(rows), GATE_SHARE, binned=False)
        stages = [gate, ThresholdStage(scores, 1 - GATE_SHARE)]
    else:
        stages = [
            ThresholdStage(scores, pools=np.arange(len(scores)) if method == "mondrian" else None)
        ]
    return Stages(stages, rows.predictions.intensity, edges)


class Published(Stages):
    """MR-HCP to the letter: a threshold for each group and each class, and no empty set."""

    def __init__(
        self, rows: ScoreInputs, edges: Sequence[float], alphas: tuple[float, float]
    ) -> None:
        self.rows = rows
        gate_share = alphas[0] / sum(alphas)
        gate = ThresholdStage(nonconformity.gate(rows), gate_share, rows.group_of, binned=False)
        fine = ThresholdStage(nonconformity.additive(rows), 1 - gate_share, np.arange(len(rows.p)))
        super().__init__([gate, fine], rows.predictions.intensity, edges)

    def sets(self, thresholds: NDArray) -> NDArray[np.bool_]:
        rows = self.rows
        kept, fitting = self.passes(thresholds)
        if rows.allowed.ndim:
            kept, fitting = rows.allowed, fitting & rows.allowed
        likeliest_group = rows.group_of[:, None] == rows.fused_p.argmax(axis=0)
        kept = kept | (likeliest_group & ~kept.any(axis=0))
        for group in np.unique(rows.group_of):
            members = np.flatnonzero(rows.group_of == group)
            bare = np.flatnonzero(~fitting[members].any(axis=0))
            fitting[members[rows.p[np.ix_(members, bare)].argmax(axis=0)], bare] = True
        return kept & fitting
