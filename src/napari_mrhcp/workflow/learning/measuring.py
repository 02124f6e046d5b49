"""Features of instances, measured once for each outline and then cached."""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.features.spec import FeatureSpec, Sample
from napari_mrhcp.store import instance_cache, instances, measurements, records
from napari_mrhcp.store.cache import Arrays, joined
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State, StoredInstances
from napari_mrhcp.workflow.batches import map_images
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.classifier.features import Features

Part = tuple[Image, StoredInstances]
"""An image and instances of it. Its probes go with a copy of it whose id is negative."""
_BATCH_OUTLINES = 2_000
_BATCH_PIXELS = 30_000_000
_PIXELS_READ_AT_ONCE = 4_000_000
"""The instances of small images, such as crops, are read together."""


def read_parts(project: Workspace, images: Sequence[Image]) -> Iterator[Part]:
    """With the deleted instances, which count as "not an object" where they were audits."""
    pixels = accumulate(image.height * image.width for image in images)
    for _, run in groupby(images, lambda _: next(pixels) // _PIXELS_READ_AT_ONCE):
        some, states = list(run), (State.PRESENT, State.DELETED)
        stored = instance_cache.cached(project.db, project.cache, [i.id for i in some], *states)
        yield from zip(some, stored, strict=True)


def read_part(project: Workspace, image: Image) -> Part:
    return next(read_parts(project, [image]))


def rows_of(parts: Iterable[Part]) -> StoredInstances:
    return instances.concatenated(stored for _, stored in parts)


def mended(stored: StoredInstances) -> NDArray[np.bool_]:
    """Found by a machine and mended by a person. It calibrates as it was found."""
    by_machine = (stored["origin"] == Origin.DETECTOR) | (stored["origin"] == Origin.SEGMENTER)
    return by_machine & (stored["outline"] != stored["first_outline"])


def with_first_outlines(part: Part) -> Part:
    """With a second row for each mended instance, which has the outline that it was found with."""
    image, stored = part
    if (stored["outline"] == stored["first_outline"]).all():
        return part
    first = stored[mended(stored)]
    first["outline"] = first["first_outline"]
    return image, np.concatenate([stored, first])


def stamp(project: Workspace, part: Part, extra: Sequence[str] = ()) -> str:
    """Changes whenever the features of a part would, with these `extra` measurements."""
    image, stored = part
    own = measurements.columns(project.db, stored["id"], extra).tobytes() if extra else b""
    return f"{image.look}:{image.unit}:{zlib.crc32(stored['outline'].tobytes() + own)}"


def batches(
    parts: Iterable[Part], count: int, progress: Progress
) -> Iterator[tuple[list[Part], Progress]]:
    """Runs that are large enough to be quick and small enough for memory, with their progress."""
    batch: list[Part] = []
    outlines = pixels = 0
    for done, (image, stored) in enumerate(parts, 1):
        batch.append((image, stored))
        outlines, pixels = outlines + len(stored), pixels + image.height * image.width
        if outlines >= _BATCH_OUTLINES or pixels >= _BATCH_PIXELS or done == count:
            yield batch, within(progress, (done - len(batch)) / count, done / count)
            batch, outlines, pixels = [], 0, 0


def sample_of(project: Workspace, part: Part) -> Sample:
    return project.plane(part[0]), instances.outlines(project.db, part[1]["outline"])


def measured(
    project: Workspace, spec: FeatureSpec, parts: Sequence[Part], progress: Progress = silent
) -> tuple[NDArray[np.float32], set[int]]:
    """(rows, spec.width) for all the parts, and the images whose intensities are not comparable."""
    incomparable = set()
    found, start = np.empty((sum(len(stored) for _, stored in parts), spec.width), np.float32), 0
    for batch, step in batches(parts, len(parts), progress):
        step("Measuring objects", 0)
        known, missing = _cached(project, spec, batch)
        fresh = dict(zip(missing, _measure(spec, project, [*missing.values()], step), strict=True))
        project.cache.extend(
            features_kind(spec), ((n, missing[n][0].look, fresh[n]) for n in fresh)
        )
        for image, stored in (part for part in batch if len(part[1])):
            own = joined(*(each[image.id] for each in (known, fresh) if image.id in each))
            rows, block = places(own["outline"], stored["outline"]), found[start:][: len(stored)]
            block[:, : len(spec.names)] = own["handmade"].take(rows, 0)
            block[:, len(spec.names) :] = own["embedding"].take(rows, 0)
            start += len(stored)
            if not own["comparable"].all():
                incomparable.add(image.id)
    return found, incomparable


def features_of(
    project: Workspace,
    spec: FeatureSpec,
    parts: Sequence[Part],
    groups: tuple[int, ...] = (),
    progress: Progress = silent,
    extra: Sequence[str] = (),
) -> "Features":
    """What a model takes, given its `groups` and the `extra` measurements that it uses."""
    from napari_mrhcp.classifier.features import Features, ImageInfo

    stored = rows_of(parts)
    confidence, detected = np.full((len(stored), 1), 0.5, np.float32), stored["detector"] > 0
    confidence[detected, 0] = instances.confidences(project.db, stored["id"][detected])
    values, odd = measured(project, spec, parts, progress)
    images = [
        ImageInfo(i.key, i.unit, i.shape, i.pixel_size_um, len(s), i.id not in odd, load)
        for i, s in parts
        for load in [partial(sample_of, project, (i, s))]
    ]
    if extra:
        confidence = np.hstack([confidence, measurements.columns(project.db, stored["id"], extra)])
    return Features(
        spec,
        images,
        values,
        np.column_stack([stored["y"], stored["x"]]),
        _detector_scores(project, stored, groups),
        confidence.astype(np.float32),
        # The rank's low digits: uniform, and independent of being an audit.
        (stored["rank"] * 2**24 % 1 * (1 - 1e-7)).astype(np.float32),
    )


def measure_on_cluster(
    project: Workspace, spec: FeatureSpec, images: Iterable[Image], progress: Progress
) -> None:
    """If there is a cluster, have it measure what these images lack, and cache that.

    Those that fail are left for `measured` to report.
    """
    if project.scheduler:
        stale = [image for image in images if _missing(spec, project, image)]
        for image, new in map_images(project, partial(_measure_image, spec), stale, [], progress):
            project.cache.extend(features_kind(spec), [(image.id, image.look, one) for one in new])


def count_unmeasured(project: Workspace, spec: FeatureSpec, part: Part) -> int:
    return sum(len(stored) for _, stored in _cached(project, spec, [part])[1].values())


def forget_other_features(project: Workspace, specs: Iterable[FeatureSpec]) -> None:
    project.cache.prune("features:", map(features_kind, specs))


def detector_record(project: Workspace, number: int) -> dict[str, list]:
    return json.loads(records.get(project.db, "detector", number) or "{}")


def features_kind(spec: FeatureSpec) -> str:
    return f"features:{spec.key}"


def _cached(
    project: Workspace, spec: FeatureSpec, parts: Sequence[Part]
) -> tuple[dict[int, Arrays], dict[int, Part]]:
    """By image: the cached features, and the rows that lack them. Undo may want old outlines."""
    known, missing = project.cache.get(features_kind(spec), {i.id: i.look for i, _ in parts}), {}
    for image, stored in parts:
        new = ~np.isin(stored["outline"], known.get(image.id, {}).get("outline", []))
        if new.any():
            missing[image.id] = image, stored[new]
    return known, missing


def _missing(spec: FeatureSpec, project: Workspace, image: Image) -> list[Part]:
    if image.id < 0:
        part = image, project.stored_instances(image._replace(id=-image.id), State.PROBE)
    else:
        part = with_first_outlines(read_part(project, image))
    return [*_cached(project, spec, [part])[1].values()]


def _measure_image(
    spec: FeatureSpec, project: Workspace, image: Image, progress: Progress
) -> list[Arrays]:
    return _measure(spec, project, _missing(spec, project, image), progress)


def _measure(
    spec: FeatureSpec, project: Workspace, parts: Sequence[Part], progress: Progress
) -> list[Arrays]:
    if not parts:
        return []
    from napari_mrhcp.features.measure import measure

    samples = [sample_of(project, part) for part in parts]
    found = measure(spec, samples, progress)
    return [
        {
            "outline": stored["outline"].copy(),
            "comparable": np.full(len(stored), not spec.why_incomparable(plane)),
            "handmade": values[:, : len(spec.names)],
            # Most of the cache, and no network is exact to more digits than these.
            "embedding": values[:, len(spec.names) :].astype(np.float16),
        }
        for (_, stored), (plane, _), values in zip(parts, samples, found, strict=True)
    ]


def _detector_scores(
    project: Workspace, stored: StoredInstances, groups: tuple[int, ...]
) -> NDArray:
    scores = np.full((len(stored), len(groups)), np.nan, np.float32)
    for number in set(stored["detector"].tolist()) - {0}:
        known = detector_record(project, number).get("groups", [])
        if len(known) >= 2 and set(known) <= set(groups):
            rows = np.flatnonzero(stored["detector"] == number)
            logits = np.array(instances.logits(project.db, stored["id"][rows]))
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            scores[rows] = odds / odds.sum(axis=1, keepdims=True) @ np.equal.outer(known, groups)
    return scores
