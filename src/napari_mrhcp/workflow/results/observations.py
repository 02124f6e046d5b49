"""What counting needs to know about each object, taken from the images' instance tables."""

from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import places
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT, Taxonomy
from napari_mrhcp.evaluation.counts import Scope
from napari_mrhcp.evaluation.estimation import UNKNOWN, AuditedPredictions
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import KINDS, State
from napari_mrhcp.workflow.learning import classifying
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.results.missed_objects import WindowSample, window_sample
from napari_mrhcp.workflow.stacks import joined_and_not
from napari_mrhcp.workflow.workspace import Workspace

NO_SIZES = "No labelled object has an outline, so there are no sizes to show."


class CountingArea(NamedTuple):
    """A region of an image, or the whole of an image that has no regions."""

    image: Image
    region: str | None
    pixels: float
    """Without the data bar and the parts that are left out."""
    left_out: float
    """The pixels of the region's outline that do not count."""
    stack: tuple[Image, ...] = ()
    """The slices of the image's stack, if that has objects in 3D. They are one field of view."""
    scope: Scope = "outlined"

    @property
    def image_name(self) -> str:
        return self.stack[0].stack_title if self.stack else self.image.title

    @property
    def field(self) -> int:
        """The id of the image, or of its stack's first slice."""
        return (self.stack[0] if self.stack else self.image).id

    @property
    def name(self) -> str:
        return f"{self.image_name}: {self.region}" if self.region else self.image_name


@dataclass(frozen=True, eq=False)
class Observations:
    """The objects that count, across images. Each array has a row for each."""

    taxonomy: Taxonomy
    areas: list[CountingArea]
    """Those in which objects were looked for."""
    not_searched: list[CountingArea]
    area: NDArray[np.intp]
    """The place of the object's area in `areas`."""
    data: AuditedPredictions
    labelled: NDArray[np.bool_]
    """Decided or auto-accepted."""
    pixels: NDArray[np.float64]
    """The object's own area. It is NaN for points, boxes and poor outlines."""
    on_border: NDArray[np.bool_]
    unjoined: Sequence[str] = ()
    """The stacks in which an object counts once for each slice that it is on."""
    windows: WindowSample | None = None
    """What the check for missed objects found, once it has covered enough."""
    failures: Sequence[str] = ()
    """A line for each image that could not be classified."""

    @property
    def unmeasurable(self) -> dict[str, str]:
        """Why each of the measures that mean nothing in this study is left out."""
        found, outcome = {}, self.data.outcome
        if any(area.stack for area in self.areas):
            found["area_fraction"] = "Objects in 3D overlap, so the area covered is not given."
        sizes = self.pixels[(outcome != UNKNOWN) & (outcome < len(self.taxonomy.classes))]
        if len(sizes) and np.isnan(sizes).all():
            found |= dict.fromkeys(["area_fraction", "diameter"], NO_SIZES)
        return found


def outcomes(taxonomy: Taxonomy) -> tuple[int, ...]:
    """The label of each outcome: the classes, then "not an object" and "cannot tell"."""
    return *taxonomy.class_ids, NOT_OBJECT, CANNOT_TELL


def read_observations(project: Workspace, progress: Progress) -> Observations:
    """The whole project's objects. Of an image that cannot be classified, only the decided."""
    failures: list[str] = []
    tables = list(classifying.tables(project, failures=failures, progress=progress))
    empty = {t.image.id for t in tables if not (len(t) or was_searched(project, t.image))}
    joined, unjoined = joined_and_not(project, [table.image for table in tables])
    stacks = {image.id: stack for stack in map(tuple, joined) for image in stack}
    empty -= stacks.keys()
    if len(empty) < len(tables) and (found := observe(tables, project.taxonomy, empty)).areas:
        areas = [_in_stack(area, stacks.get(area.image.id, ())) for area in found.areas]
        found = replace(found, areas=areas, unjoined=unjoined, failures=failures)
        return _with_windows(project, tables, found)
    raise MrhcpError("there are no objects to count. Import or detect some.", path=project.folder)


def was_searched(project: Workspace, image: Image) -> bool:
    """Whether anyone has looked for the image's objects, so that having none means zero."""
    if image.searched or image.regions_searched or image.complete or image.detected_by:
        return True
    return bool(len(project.stored_instances(image, State.PRESENT, State.DELETED)))


def observe(
    tables: Sequence[InstanceTable], taxonomy: Taxonomy, unsearched: Container[int] = ()
) -> Observations:
    """Join one or more tables. `unsearched` has the ids of images that nobody has looked at."""
    areas: list[CountingArea] = []
    waiting: list[CountingArea] = []
    owners = []
    for table in tables:
        image, own = table.image, _areas_of(table.image)
        centres = np.column_stack([table.stored["y"], table.stored["x"]])[table.inside]
        place = image.regions.locate(centres) if len(own) > 1 else np.zeros(len(centres), int)
        searched = np.full(len(own), image.id not in unsearched)
        if image.regions_searched and len(image.regions) and not (image.searched or image.complete):
            searched = np.array([region.id <= image.regions_searched for region in image.regions])
            searched[place] = True
        owners.append(len(areas) + searched.cumsum()[place] - 1)
        areas += compress(own, searched)
        waiting += compress(own, ~searched)
    area = np.concatenate(owners)
    stored = np.concatenate([table.stored[table.inside] for table in tables])
    data = joined_predictions(tables, taxonomy)
    height, width = np.reshape([a.image.specimen[2:] for a in areas], (-1, 2))[area].T
    on_border = (stored["top"] <= 0) | (stored["left"] <= 0)
    on_border |= (stored["bottom"] >= height) | (stored["right"] >= width)
    labelled = np.concatenate([(t.settled | (t.status == Status.AUTO))[t.inside] for t in tables])
    measured = (stored["kind"] == KINDS.index("mask")) & ~stored["poor_outline"]
    pixels = np.where(measured, stored["area"], np.nan)
    return Observations(taxonomy, areas, waiting, area, data, labelled, pixels, on_border)


def joined_predictions(tables: Sequence[InstanceTable], taxonomy: Taxonomy) -> AuditedPredictions:
    """The predictions and answers of the objects that count, in one or more tables."""
    data = AuditedPredictions.join([_predictions(t, taxonomy)[t.inside] for t in tables])
    answer = np.concatenate([table.stored["answer"][table.inside] for table in tables])
    audit = data.inclusion > 0
    data.picked[:] &= audit.any() and answer > answer[audit].min()
    return data


def numbered(values: Iterable[Hashable]) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct values in order of appearance, and the place of each value among them."""
    seen: dict[Hashable, int] = {}
    numbers = [seen.setdefault(value, len(seen)) for value in values]
    return list(seen), np.array(numbers, np.intp)


def _with_windows(
    project: Workspace, tables: Sequence[InstanceTable], observed: Observations
) -> Observations:
    """Add what is known about the objects that have no outline."""
    from napari_mrhcp.workflow.finding.windows import grids

    scopes: dict[int, Scope] = {t.image.id: "complete" for t in tables if t.image.complete}
    sample = None
    if any(table.image.windows for table in tables):
        by_image, taxonomy = {table.image.id: table for table in tables}, observed.taxonomy
        own = [grid for grid in grids(project) if grid.image.id in by_image]
        known = {n: (t.ids, _predictions(t, taxonomy).outcome) for n, t in by_image.items()}
        if sample := window_sample(own, known, len(outcomes(taxonomy)) + 1):
            scopes |= dict.fromkeys(sample.images, "estimated")
        scopes |= {grid.image.id: "complete" for grid in own if not grid.unchecked.any()}
    areas = [area._replace(scope=scopes.get(area.image.id, "outlined")) for area in observed.areas]
    return replace(observed, areas=areas, windows=sample)


def _in_stack(area: CountingArea, stack: tuple[Image, ...]) -> CountingArea:
    """The slices share one area, so that a density is per area of the field."""
    slices = max(len(stack), 1)
    return area._replace(pixels=area.pixels / slices, left_out=area.left_out / slices, stack=stack)


def _areas_of(image: Image) -> list[CountingArea]:
    pixels = image.regions.areas_in(image.specimen).tolist()
    if not len(image.regions):
        return [CountingArea(image, None, pixels[0], prod(image.specimen[2:]) - pixels[0])]
    return [
        CountingArea(image, region.name, own, max(region.outline.area - own, 0))
        for region, own in zip(image.regions, pixels, strict=True)
    ]


def _predictions(table: InstanceTable, taxonomy: Taxonomy) -> AuditedPredictions:
    stored, known = table.stored, np.array(outcomes(taxonomy))
    accepted, predicted = table.accepted != NO_LABEL, table.accepted
    if len(table.columns):
        likeliest = np.take(table.columns, table.probabilities.argmax(axis=1))
        predicted = np.where(accepted, table.accepted, likeliest)
    grouped = (stored["within"] != NO_LABEL) | (~table.settled & (stored["label"] != NO_LABEL))
    return AuditedPredictions(
        predicted=places(known, predicted),
        kind=accepted + 2 * grouped,
        answer=np.where(table.settled, places(known, table.label), UNKNOWN),
        inclusion=table.inclusion,
        sampled=table.sampled,
        skipped=table.audit & table.skipped,
        picked=np.isin(stored["reason"], [Reason.PICKED, Reason.BULK]),
    )
