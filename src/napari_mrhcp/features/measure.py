"""Each outline's features. None depends on another outline, so each can be cached by itself."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core import worker
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Box, Outline
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.threads import run_all
from napari_mrhcp.features import guess, rich, sampling
from napari_mrhcp.features.reference import describe
from napari_mrhcp.features.spec import FeatureSpec, Sample
from napari_mrhcp.features.windows import Pixels

_CHUNK = 64
_SCENE_SIZE = 64
_CLOSE_SHARE = 0.65
_EMBED = "napari_mrhcp.features.embedding:embed"
_MESSAGE = "Measuring objects"


def measure(
    spec: FeatureSpec, batch: Sequence[Sample], progress: Progress = silent
) -> list[NDArray[np.float32]]:
    """(outlines, `spec.width`) for each image: the columns of `spec.names`, then the network's."""
    counts = [len(outlines) for _, outlines in batch]
    jobs = [partial(_measure, spec, chunk) for chunk in _chunks(batch)]
    features = np.concatenate([np.empty((0, spec.width), np.float32), *run_all(jobs, progress)])
    return np.split(features, np.cumsum(counts))[:-1]


def _measure(spec: FeatureSpec, chunk: Sequence[Sample], progress: Progress) -> NDArray[np.float32]:
    objects = [Objects(spec, *sample) for sample in track(chunk, _MESSAGE, within(progress, 0, 0))]
    parts = [np.concatenate([each.descriptors() for each in objects])]
    if spec.network:
        views = map(np.concatenate, zip(*(each.views() for each in objects), strict=True))
        job = spec.network, spec.eight_bit, *views
        parts.append(worker.run(_EMBED, *job, progress=progress, message=_MESSAGE))
    return np.hstack(parts, dtype=np.float32)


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


def _median_intensity(plane: Plane) -> float:
    low, high = plane.limits
    return float(np.median((np.nan_to_num(plane.sample[::13]) - low) * (255 / (high - low))))


def _chunks(batch: Sequence[Sample]) -> Iterator[list[Sample]]:
    """The batch in order, in pieces of about `_CHUNK` outlines from images of one depth."""
    for _, alike in groupby(batch, lambda sample: sample[0].depth):
        chunk: list[Sample] = []
        for plane, outlines in alike:
            for start in range(0, len(outlines), _CHUNK):
                chunk.append((plane, outlines[start : start + _CHUNK]))
                if sum(len(some) for _, some in chunk) >= _CHUNK:
                    yield chunk
                    chunk = []
        if chunk:
            yield chunk
