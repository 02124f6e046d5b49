"""Each outline's features. None depends on another outline, so each can be cached by itself."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.features import guess, rich, sampling
from napari_mrhcp.features.reference import describe
from napari_mrhcp.features.spec import FeatureSpec, Sample
from napari_mrhcp.features.windows import Pixels

_CHUNK = 256
_SCENE_SIZE = 64
_CLOSE_SHARE = 0.65
_MESSAGE = "Measuring objects"


def measure(
    spec: FeatureSpec, batch: Sequence[Sample], progress: Progress = silent
) -> list[NDArray[np.float32]]:
    """(outlines, `spec.width`) for each image: the columns of `spec.names`, then the network's."""
    counts = [len(outlines) for _, outlines in batch]
    features = np.empty((sum(counts), spec.width), np.float32)
    handmade, done = len(spec.names), 0

    def report(*_: object) -> None:
        progress(_MESSAGE, done / len(features))

    for chunk in _chunks(batch):
        start, views = done, []
        for plane, outlines in chunk:
            report()
            objects = Objects(spec, plane, outlines)
            features[done : done + len(outlines), :handmade] = objects.descriptors()
            done += len(outlines)
            if spec.network:
                views.append(objects.views())
        if spec.network:
            features[start:done, handmade:] = worker.run(
                "napari_mrhcp.features.network:embed",
                spec.network,
                *map(np.concatenate, zip(*views, strict=True)),
                progress=report,
                message=_MESSAGE,
            )
    return np.split(features, np.cumsum(counts))[:-1]


class Objects:
    """Some outlines of one image, seen as a spec sees them."""

    def __init__(self, spec: FeatureSpec, plane: Plane, outlines: Sequence[Outline]) -> None:
        self.spec, self.plane = spec, plane
        self.masks = guess.masks(plane, outlines, self._own(spec.diameter))
        self.poses = sampling.Poses.of(self.masks)
        self.centres = self.poses.centres.copy()
        for centre, outline in zip(self.centres, outlines, strict=True):
            if outline.kind != "mask":
                centre[:] = outline.centre

    def descriptors(self) -> NDArray:
        """(n, len(spec.names))"""
        count, poses = len(self.masks), self.poses
        scenes = sampling.crops(
            self._read,
            self.centres.round(),
            np.zeros(count),
            self._own(self.spec.crop),
            min(_SCENE_SIZE, max(round(self.spec.crop), 8)),
        )
        parts = [
            describe(self.plane, self.masks),
            rich.describe_scenes(scenes, np.full(count, _median_intensity(self.plane))),
        ]
        if self.spec.recipe == "default":
            rings = sampling.polar(
                self._read, poses.centres, poses.angles, rich.ring_radii(poses.radii)
            )
            to_edge = np.minimum(poses.centres, self.plane.specimen[2:] - poses.centres).min(axis=1)
            parts.append(rich.describe_rich(poses.radii, rings, to_edge))
        return np.hstack(parts)

    def views(self) -> tuple[Pixels, Pixels, Pixels]:
        """What the network sees: the object from close by, in its crop, and in its setting."""
        crop, setting = self.spec.crop, self._own(self.spec.setting)
        with ThreadPoolExecutor(1) as pool:  # the compiled cropping lets go of the GIL
            middle = pool.submit(self.masked, crop, 96)
            close, wide = self.masked(_CLOSE_SHARE * crop, 64), self._coloured(setting, 64)
            return close, middle.result(), wide

    def masked(self, side: float, size: int) -> Pixels:
        """(n, size, size, 4): red, green, blue and the mask, with the long axis level."""
        side = self._own(side)
        mask = sampling.mask_crops(self.masks, self.centres, self.poses.angles, side, size)
        return np.concatenate([self._coloured(side, size), mask[..., None]], axis=3)

    def _coloured(self, side: float, size: int) -> Pixels:
        read = self.plane.read8 if self.plane.depth == 1 else self.plane.rgb  # grey is cut once
        crops = sampling.crops(read, self.centres, self.poses.angles, side, size)
        return np.broadcast_to(crops, (*crops.shape[:3], 3))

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


def _median_intensity(plane: Plane) -> float:
    low, high = plane.limits
    return float(np.median((np.nan_to_num(plane.sample[::13]) - low) * (255 / (high - low))))


def _chunks(batch: Sequence[Sample]) -> Iterator[list[Sample]]:
    """The batch in order, in pieces of about `_CHUNK` outlines."""
    chunk: list[Sample] = []
    count = 0
    for plane, outlines in batch:
        for start in range(0, len(outlines), _CHUNK):
            chunk.append((plane, outlines[start : start + _CHUNK]))
            count += len(chunk[-1][1])
            if count >= _CHUNK:
                yield chunk
                chunk, count = [], 0
    if chunk:
        yield chunk
