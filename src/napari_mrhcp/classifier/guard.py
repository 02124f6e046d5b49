"""Telling when an image is unlike those that a model learnt from.

An image is summed up by the medians of a few traits over its instances. It is unfamiliar when one
lies outside the range of the familiar images, and over three standard deviations from their mean.

The guard cannot see a change that stays within the variety of the familiar images. Where their
objects vary widely in size, it seldom notices another magnification unless images have a pixel
size. Audits catch the rest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.classifier.features import Features
from napari_mrhcp.classifier.projection import Scaler
from napari_mrhcp.classifier.storage import Array, Part
from napari_mrhcp.features.names import LENGTH_POWERS
from napari_mrhcp.features.spec import FeatureSpec


@dataclass(frozen=True)
class _Trait:
    below: str
    above: str
    spread: float
    """How much images usually differ in it. With few images to go by, this counts for more."""


_SIZE = _Trait(
    "its objects are smaller than those in", "its objects are larger than those in", 0.06
)
_SHARPNESS = _Trait("it is more blurred than", "it is sharper or noisier than", 0.08)
_BRIGHTNESS = _Trait("it is darker than", "it is brighter than", 0.2)
_COLOUR = _Trait("its colours differ from", "its colours differ from", 0.06)
_ODDNESS = _Trait("", "its objects look unlike those in", 0.5)
_OUTLIERS = 0.005
_PRIOR_IMAGES = 2


class Guard(Part):
    """The range of each trait among the familiar images."""

    scaler: Scaler
    low: Array
    high: Array
    scatter: Array
    """How much the instances of one image differ. The fewer it has, the less its medians say."""
    noise: float
    """The mean of 1 / instances over the familiar images, which the limits already allow for."""

    @classmethod
    def fit(cls, features: Features, familiar: NDArray) -> Self:
        """`familiar` has places in `features.images`."""
        scaler, spec, count = Scaler.fit(features.values), features.spec, len(familiar)
        traits = measure_traits(features, scaler)
        values = [traits[features.slices[image]] for image in familiar]
        medians = np.array([np.median(own, axis=0) for own in values])
        scatter = np.vstack([own - m for own, m in zip(values, medians, strict=True)]).std(axis=0)
        usual = np.array([trait.spread for trait in _traits(spec)])
        spread = np.sqrt(
            (count * medians.var(axis=0) + _PRIOR_IMAGES * usual**2) / (count - 1 + _PRIOR_IMAGES)
        )
        middle, reach = medians.mean(axis=0), (3 + 5 / count) * spread
        lowest = np.quantile(medians, _OUTLIERS, axis=0, method="lower")
        highest = np.quantile(medians, 1 - _OUTLIERS, axis=0, method="higher")
        return cls(
            scaler=scaler,
            low=np.minimum(middle - reach, lowest - spread / 2),
            high=np.maximum(middle + reach, highest + spread / 2),
            scatter=scatter,
            noise=float(np.mean([1 / len(own) for own in values])),
        )

    def judge(self, features: Features) -> list[str]:
        """For each image, how it differs from the familiar ones, in plain words, or ""."""
        traits, kinds = measure_traits(features, self.scaler), _traits(features.spec)
        return [self._difference(traits[rows], kinds) for rows in features.slices]

    def _difference(self, own: NDArray, kinds: list[_Trait]) -> str:
        chance = 3 * self.scatter * np.sqrt(max(1 / len(own) - self.noise, 0))
        reach = np.hypot((self.high - self.low) / 2, chance)
        excess = (np.median(own, axis=0) - (self.low + self.high) / 2) / reach
        for trait, beyond in zip(kinds, excess, strict=True):
            if abs(beyond) > 1 and (how := trait.above if beyond > 0 else trait.below):
                return f"{how} the calibration images"
        return ""


def _traits(spec: FeatureSpec) -> list[_Trait]:
    colours = [_COLOUR] * spec.channels
    return [*colours, _SIZE, _SHARPNESS, _SHARPNESS, _BRIGHTNESS, _ODDNESS]


def measure_traits(features: Features, scaler: Scaler) -> NDArray:
    """(n, traits), as logarithms, so that differences are ratios."""
    spec, values, at = features.spec, features.measurements, features.spec.names.index
    levels = np.log(values[:, at("channel1_scene_mean") :][:, : spec.channels] + 10)
    return np.column_stack(
        [
            levels - levels.mean(axis=1, keepdims=True),
            np.log(values[:, at("equivalent_diameter")]),
            values[:, at("sharpness_fine")],
            values[:, at("sharpness_coarse")],
            levels.mean(axis=1),
            np.log(np.square(scaler(features.values)[:, len(LENGTH_POWERS) :]).mean(axis=1) + 0.1),
        ]
    )
