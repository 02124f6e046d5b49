"""Telling when an image is unlike those that a model learnt from.

An image is summed up by the medians of a few traits over its instances. It is unfamiliar when one
lies clearly outside the range of the familiar images.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.context import handmade
from napari_mrhcp.classifier.field import Field
from napari_mrhcp.classifier.storage import Array, Part
from napari_mrhcp.features.spec import FeatureSpec


@dataclass(frozen=True, eq=False)
class Familiarity:
    reason: str
    """Empty if the image is like the familiar ones, else how it differs, in plain words."""
    signature: NDArray
    """Images whose signatures are within a distance of 1 are alike."""


@dataclass(frozen=True)
class _Trait:
    below: str
    above: str
    tolerance: float
    """A difference that never matters."""


_SIZE = _Trait("its objects are smaller than those in", "its objects are larger than those in", 0.1)
_SHARPNESS = _Trait("it is more blurred than", "it is sharper or noisier than", 0.05)
_BRIGHTNESS = _Trait("it is darker than", "it is brighter than", 0.15)
_CONTRAST = _Trait("it has less contrast than", "it has more contrast than", 0.25)
_COLOUR = _Trait("its colours differ from", "its colours differ from", 0.03)
_OUTLIERS = 0.005


class Guard(Part):
    low: Array
    high: Array
    margin: Array
    scatter: Array
    """How much the instances of one image differ. The fewer it has, the less its medians say."""

    @classmethod
    def fit(cls, spec: FeatureSpec, fields: Sequence[Field]) -> Self:
        values = [_measure(spec, field) for field in fields]
        medians = np.array([np.median(own, axis=0) for own in values])
        deviations = np.concatenate(
            [own - median for own, median in zip(values, medians, strict=True)]
        )
        tolerance = np.array([trait.tolerance for trait in _traits(spec)])
        count = len(fields)
        return cls(
            low=np.quantile(medians, _OUTLIERS, axis=0, method="lower"),
            high=np.quantile(medians, 1 - _OUTLIERS, axis=0, method="higher"),
            margin=tolerance * (1 + 5 / count) + medians.std(axis=0) * 12 / count,
            scatter=deviations.std(axis=0),
        )

    def judge(self, spec: FeatureSpec, field: Field) -> Familiarity:
        if not len(field):
            return Familiarity("", np.zeros(len(self.low)))
        medians = np.median(_measure(spec, field), axis=0)
        margin = self.margin + 2 * self.scatter / np.sqrt(len(field))
        excess = np.maximum(self.low - medians, medians - self.high) / margin
        worst = int(excess.argmax())
        trait = _traits(spec)[worst]
        how = trait.below if medians[worst] < self.low[worst] else trait.above
        reason = f"{how} the calibration images" if excess[worst] > 1 else ""
        return Familiarity(reason, medians / (self.high - self.low + 2 * self.margin))


def _traits(spec: FeatureSpec) -> list[_Trait]:
    return [_SIZE, _SHARPNESS, _SHARPNESS, _BRIGHTNESS, _CONTRAST, *[_COLOUR] * spec.channels]


def _measure(spec: FeatureSpec, field: Field) -> NDArray:
    """(n, traits), as logarithms, so that differences are ratios."""
    values, at = handmade(spec, field), spec.names.index
    means, spreads = (
        values[:, at(first) :][:, : spec.channels]
        for first in ("channel1_scene_mean", "channel1_scene_sd")
    )
    levels = np.log(means + 10)
    return np.column_stack(
        [
            np.log(values[:, at("equivalent_diameter")]),
            values[:, at("sharpness_fine")],
            values[:, at("sharpness_coarse")],
            levels.mean(axis=1),
            np.log(spreads.mean(axis=1) + 1),
            levels - levels.mean(axis=1, keepdims=True),
        ]
    )
