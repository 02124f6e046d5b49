"""Finding an image's objects, and storing them so that nobody's work is lost."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.errors import ImageError, MrhcpError
from napari_mrhcp.core.instance import Box, Detection, Outline
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.store import instances, records, sections
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.history import Entry
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import Origin, State, StoredInstances
from napari_mrhcp.workflow.finding.window_grid import centres, in_checked_window
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.detection.detector import Detector

_NESTED_RATIO = 5
"""An outline inside one with this many times its area is another object: a granule in its cell."""


def find_in(
    detector: "Detector", project: Workspace, image: Image, progress: Progress
) -> list[Detection]:
    """The detections in an image's region, or else in all of it but the data bar."""
    margin = detector.config.overlap / detector.config.scale_for(image.pixel_size_um)
    top, left, bottom, right = box = bounds(image, ceil(margin))
    if top == bottom or left == right:
        return []
    return centred_in_region(image, detector.detect(project.plane(image), box, progress))


def stamp(detector: int, image: Image) -> str:
    """Changes whenever what this detector finds in the image would."""
    return f"{detector}:{image.look}:{image.regions.digest}"


def bounds(image: Image, margin: int = 0) -> Box:
    """The box around the image's regions and a margin, without the data bar."""
    if (box := image.regions.box) is None:
        return image.specimen
    ends = np.clip(np.add([box[:2], box[2:]], [[-margin], [margin]]), 0, image.specimen[2:])
    return tuple(ends.ravel().tolist())


def in_region(image: Image, positions: Sequence[Sequence[float]] | NDArray) -> NDArray[np.bool_]:
    """Which (row, column) positions lie in a region, and in no part that is left out.

    With no regions, the whole image counts as one.
    """
    if not image.regions.digest:
        return np.ones(len(positions), bool)
    return image.regions.contains(positions)


def centred_in_region(image: Image, found: list[Detection]) -> list[Detection]:
    from napari_mrhcp.detection.training.quality import centred_in

    return centred_in(image.regions, found)


def check_incomplete(image: Image) -> None:
    if image.complete:
        raise ImageError(
            "its outlines are marked complete. Unmark it to add more.", path=image.name
        )


def current_and_original(db: Database, stored: StoredInstances) -> list[Outline]:
    """The instances' outlines, and those that the mended ones began with."""
    return instances.outlines(db, np.union1d(stored["outline"], stored["first_outline"]))


def untouched(image: Image, stored: StoredInstances) -> NDArray[np.bool_]:
    """Which instances in the image's region a machine found and no person has worked on."""
    return (
        np.isin(stored["origin"], [Origin.DETECTOR, Origin.SEGMENTER])
        & (stored["state"] == State.PRESENT)
        & (stored["answer"] == 0)
        & (stored["outline"] == stored["first_outline"])
        & ~stored["poor_outline"]
        & ~stored["in_3d"]
        & in_region(image, centres(stored))
        & ~in_checked_window(image, centres(stored))
    )


def store_found(
    entry: Entry,
    image: Image,
    found: Sequence[Detection],
    origin: Origin,
    detector: int | None = None,
    source_ids: Sequence[str] | None = None,
    replace: bool | None = None,
) -> list[int]:
    """Add what was found and is new, and replace `untouched` instances. Returns the new ids.

    `replace` says whether all of those are replaced or none. By default they are the ones that
    came the same way, from a detector or from a label image, and no other tool's. In a frozen
    project none is replaced.

    Every other instance stays as it is, and is not added a second time. A replaced one that is
    found again keeps its id, and its place in the order of audits. One that is not goes.
    """
    from napari_mrhcp.detection.matching import match

    stored = instances.of_image(entry.db, image.id, State.PRESENT, State.DELETED)
    stays = ~untouched(image, stored) | (replace is False)
    if records.settings(entry.db).frozen:
        if replace and not stays.all():
            raise MrhcpError("The model is frozen, so no outline is replaced. Unfreeze it first.")
        stays[:] = True
    elif replace is None:
        stays |= stored["origin"] != origin
        if origin == Origin.SEGMENTER:  # only a label image names its objects
            stays |= np.array(
                [n is None for n in instances.source_ids(entry.db, stored["id"])], bool
            )
    others = sections.as_instances(entry.db, image.id, State.PRESENT, State.DELETED)
    kept, open_ = np.concatenate([stored[stays], others]), stored[~stays]
    shapes = [detection.outline for detection in found]
    free = np.setdiff1d(
        np.arange(len(found)), doubles(shapes, current_and_original(entry.db, kept))
    )
    if image.windows:  # a person has said that all in them is outlined
        free = free[~in_checked_window(image, np.array([shapes[row].centre for row in free]))]

    earlier = instances.outlines(entry.db, open_["outline"])
    rows, matched, _ = match([shapes[row] for row in free], earlier)
    again = {int(n): found[row] for n, row in zip(open_["id"][matched], free[rows], strict=True)}
    instances.find_again(entry, again, origin, detector)
    instances.set_state(entry, np.delete(open_["id"], matched), State.GONE)
    new = np.delete(free, rows)
    return instances.add(
        entry, image, [found[row] for row in new], origin,
        detector=detector, source_ids=source_ids and [source_ids[row] for row in new],
    )  # fmt: skip


def doubles(found: Sequence[Outline], taken: Sequence[Outline]) -> list[int]:
    """The rows of `found` that are, in the main, one of the objects `taken` or a part of it."""
    from napari_mrhcp.detection.matching import neighbours

    rows = []
    for row, other in neighbours(found, taken).T.tolist():
        smaller, larger = sorted([found[row].area, taken[other].area])
        alike = larger < _NESTED_RATIO * smaller or taken[other].kind == "point"
        if alike and 2 * found[row].overlap(taken[other]) > smaller:
            rows.append(row)
    return rows
