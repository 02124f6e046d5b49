"""The pixels of an image's objects, as feature extractors and networks take them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.features import guess, sampling
from napari_mrhcp.features.spec import FeatureSpec
from napari_mrhcp.features.windows import Pixels

_CLOSE_SHARE = 0.65


class ObjectPatches:
    """Some objects of one image, sampled at a spec's magnification and on its intensity scale.

    `plane` is the image on that scale, `masks` has an `Outline` with a mask for each object, also
    for points and boxes, and `poses` has their centroids, directions and radii.
    """

    def __init__(self, spec: FeatureSpec, plane: Plane, outlines: Sequence[Outline]) -> None:
        self.spec, self.plane = spec, spec.rescale(plane)
        self.masks = guess.masks(self.plane, outlines, self._own(spec.diameter))
        self.poses = sampling.Poses.of(self.masks)
        self.centres = self.poses.centres.copy()
        for centre, outline in zip(self.centres, outlines, strict=True):
            if outline.kind != "mask":
                centre[:] = outline.centre

    def crops(self, size: int) -> Pixels:
        """(n, channels, size, size): upright squares of the side `spec.crop` around the objects."""
        upright, side = np.zeros(len(self.masks)), self._own(self.spec.crop)
        return sampling.crops(self._read, self.centres.round(), upright, side, size)

    def polar(self, radii: NDArray) -> NDArray:
        """(n, channels, rings, rays): the values at `radii`, (n, rings, rays), from centroids."""
        return sampling.polar(self._read, self.poses.centres, self.poses.angles, radii)

    def views(self) -> tuple[Pixels, ...]:
        """What the network sees, each as (n, channels, size, size) with the long axis level.

        That is the object from close by and in its crop, each with its mask, and in its setting.
        """
        close, middle = (
            self._seen(_CLOSE_SHARE * self.spec.crop, 64),
            self._seen(self.spec.crop, 96),
        )
        return *close, *middle, self._colours(self.spec.setting, 64)

    def masked(self, side: float, size: int) -> Pixels:
        """(n, size, size, 4): red, green, blue and the mask, for fine-tuning."""
        colours, mask = self._seen(side, size)
        return np.hstack([colours.repeat(3 // colours.shape[1], 1), mask]).transpose(0, 2, 3, 1)

    def _seen(self, side: float, size: int) -> tuple[Pixels, Pixels]:
        square = self.centres, self.poses.angles, self._own(side), size
        return self._colours(side, size), sampling.mask_crops(self.masks, *square)

    def _colours(self, side: float, size: int) -> Pixels:
        """One channel if the image is grey, else three."""
        read = self.plane.read8 if self.plane.depth == 1 else self.plane.rgb
        return sampling.crops(read, self.centres, self.poses.angles, self._own(side), size)

    def _own(self, length: float) -> float:
        """One of the spec's lengths in this image's pixels. A wild pixel size cannot blow it up."""
        return min(length / self.spec.zoom(self.plane.pixel_size_um), 2 * max(self.plane.shape))

    def _read(self, box: Box) -> Pixels:
        """With the spec's number of channels: a grey image among coloured ones repeats its own."""
        pixels = self.plane.read8(box)
        if self.plane.depth == self.spec.channels:
            return pixels
        if self.spec.channels == 1:
            return pixels.mean(axis=2, keepdims=True).astype(np.uint8)
        return pixels[..., np.arange(self.spec.channels) % self.plane.depth]
