"""Each outline's features. None depends on another outline, so each can be cached by itself."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core import worker
from napari_mrhcp.core.progress import Progress, silent, track, within
from napari_mrhcp.core.threads import run_all
from napari_mrhcp.features.extractors import extractor
from napari_mrhcp.features.patches import ObjectPatches
from napari_mrhcp.features.spec import FeatureSpec, Sample

_CHUNK = 64
_EMBED = "napari_mrhcp.features.embedding:embed"
_MESSAGE = "Measuring objects"


def measure(
    spec: FeatureSpec, batch: Sequence[Sample], progress: Progress = silent
) -> list[NDArray[np.float32]]:
    """(outlines, `spec.width`) for each image: the columns of `spec.names`, then the network's."""
    counts = [len(outlines) for _, outlines in batch]
    rescaled = [(spec.rescale(plane), outlines) for plane, outlines in batch if len(outlines)]
    jobs = [partial(_measure, spec, chunk) for chunk in _chunks(rescaled)]
    features = np.concatenate([np.empty((0, spec.width), np.float32), *run_all(jobs, progress)])
    return np.split(features, np.cumsum(counts))[:-1]


def _measure(spec: FeatureSpec, chunk: Sequence[Sample], progress: Progress) -> NDArray[np.float32]:
    objects = [
        ObjectPatches(spec, *sample) for sample in track(chunk, _MESSAGE, within(progress, 0, 0))
    ]
    parts = [
        np.concatenate([module.extract(each) for each in objects])
        for module in map(extractor, spec.extractors)
    ]
    if spec.network:
        views = map(np.concatenate, zip(*(each.views() for each in objects), strict=True))
        job = spec.network, spec.eight_bit, *views
        parts.append(worker.run(_EMBED, *job, progress=progress, message=_MESSAGE))
    return np.hstack(parts, dtype=np.float32)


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
