"""Putting a detector in use, and calibrating on its own detections.

Thresholds chosen on drawn outlines need not hold for a detector's. So it is run on the complete,
labelled images, and its detections are stored as hidden probes: each takes the label of the
instance that it lies on, as a person would answer. One that lies on nothing is "not an object".
The reference recipe keeps the paper's matching, one to one at an IoU of 0.5.

In images that it learnt from, its class scores are dropped, and `calibrate_forecast` allows for its
outlines being too good.
"""

import zlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from napari_mrhcp.core.instance import Detection
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.store import decisions, instances, records, sections
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State, StoredInstances
from napari_mrhcp.workflow.batches import map_images
from napari_mrhcp.workflow.finding.detectors import (
    DetectorVersion,
    add_detector,
    detector,
    runnable,
    usable_detector,
)
from napari_mrhcp.workflow.finding.found import doubles, find_in, stamp
from napari_mrhcp.workflow.learning import loop
from napari_mrhcp.workflow.workspace import Workspace

_MOST_IN_SAMPLE = 50
"""Of the images that a detector learnt from. More would add time, and little to a forecast."""


def use_detector(
    project: Workspace,
    weights: str | Path | None = None,
    *,
    scale: float | None = None,
    confidence: float | None = None,
    progress: Progress = silent,
) -> DetectorVersion:
    """Take a weights file into use, or change how the detector in use is run.

    Weights from elsewhere start at a scale of 1 and a confidence of 0.25. If they were trained on
    4096-pixel images that were shrunk to 1024, give a scale of 0.25. Their class scores count only
    if all their class names are groups, or all are classes, of the project.

    Parameters
    ----------
    weights : str or Path, optional
        Our `.safetensors`, or an ultralytics `.pt`. By default, those in use.
    scale : float, optional
        What images are enlarged by for the network.
    confidence : float, optional
        The least that a detection needs.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    DetectorVersion
    """
    source = usable_detector(project).weights if weights is None else Path(weights)
    changes = {"scale": scale, "confidence": confidence}
    given = {name: value for name, value in changes.items() if value is not None}
    version = add_detector(project, source, given, within(progress, 0, 0.3))
    if version.number != records.in_use(project.db, "detector"):
        with project.entry(f"Use detector {version.number}", undoable=False):
            records.use(project.db, "detector", version.number)
    refresh_probes(project, within(progress, 0.3, 0.7))
    loop.keep_up(project, within(progress, 0.7, 1), now=True)
    return version


def refresh_probes(
    project: Workspace, progress: Progress = silent, recipe: str | None = None
) -> None:
    """Give the detector in use probes wherever it lacks them, or the outlines have changed.

    `recipe` is that of the model that they are for, by default the one in use.
    """
    from napari_mrhcp.workflow.state import in_use

    version = detector(project)
    if version is None:
        return
    by_iou = (recipe or in_use(project).recipe) == "reference"
    stamps, by_image = {}, {}
    for image in _to_probe(project, version):
        by_image[image.id] = stored = project.stored_instances(image)
        shapes = zlib.crc32(stored["outline"].tobytes())
        stamps[image.id] = f"{stamp(version.number, image)}:{shapes}:{by_iou}"
    stale = project.images(sorted(stamps.keys() - project.cache.get("probes", stamps).keys()))
    if not stale:
        return
    network = version.without(image.key for image in stale)
    work = partial(find_in, runnable(project, network, within(progress, 0, 0)))
    # An image that cannot be read gives no probes. Training and detecting report it.
    with closing(map_images(project, work, stale, [], progress=progress)) as results:
        for image, found in results:
            _store(project, version, image, by_image[image.id], found, by_iou)
            project.cache.put("probes", [(image.id, stamps[image.id], {})])


def _to_probe(project: Workspace, version: DetectorVersion) -> list[Image]:
    """The labelled, complete images that it did not learn from and, with any such, some others."""
    images = decisions.images_with_any(project.db)
    images = [image for image in images if image.complete and image.detected_by != version.number]
    taught = set(version.record.trained_on)
    unseen = [image for image in images if image.key not in taught]
    seen = sorted((image for image in images if image.key in taught), key=lambda image: image.key)
    return unseen and unseen + seen[:_MOST_IN_SAMPLE]


def _store(
    project: Workspace,
    version: DetectorVersion,
    image: Image,
    stored: StoredInstances,
    found: Sequence[Detection],
    by_iou: bool,
) -> None:
    from napari_mrhcp.detection.matching import comparable, lying_on, match

    # What lies on another slice of an object in 3D is neither false nor an instance of this plane.
    others = instances.outlines(project.db, sections.as_instances(project.db, image.id)["outline"])
    doubled = set(doubles([each.outline for each in found], others)) if others else set()
    found = [each for row, each in enumerate(found) if row not in doubled]
    known = instances.outlines(project.db, stored["outline"])
    shapes = comparable([detection.outline for detection in found], known)
    if not by_iou:
        on = lying_on(*shapes)
        rows, matched = np.flatnonzero(on >= 0), on[on >= 0]
    elif all(outline.kind != "point" for outline in known):
        rows, matched, _ = match(*shapes)
    else:
        return
    match_of = dict(zip(rows.tolist(), stored["id"][matched].tolist(), strict=True))
    if not version.record.config.trained_here or image.key in version.record.trained_on:
        # These weights may have learnt this image's labels, and would look too sure of them.
        unknown = np.full(len(version.record.config.classes), np.nan, np.float32)
        found = [replace(detection, logits=unknown) for detection in found]
    with project.entry(f"Probe {image.name}", undoable=False) as entry:
        earlier = instances.of_image(project.db, image.id, State.PROBE)
        instances.set_state(entry, earlier["id"], State.GONE)
        instances.add(
            entry, image, found, Origin.DETECTOR,
            detector=version.number, twins=[match_of.get(row) for row in range(len(found))],
        )  # fmt: skip
