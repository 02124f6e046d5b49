"""Objects that span the slices of a stack: joining their outlines, and finding them on a plane."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple, TypeVar

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Outline, Packed
from napari_mrhcp.core.progress import Progress, silent, track
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import decisions, images, instances, sections
from napari_mrhcp.store.decisions import Decision, Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

T = TypeVar("T")
DEFAULT_OVERLAP = 0.5


class Joined(NamedTuple):
    """What joining slices did."""

    stacks: int
    before: int
    """The number of instances in those stacks."""
    after: int

    def __str__(self) -> str:
        where = counted(self.stacks, "stack")
        before, after = counted(self.before, "outline"), counted(self.after, "object")
        return f"Joined {before} in {where} into {after}."


class ObjectSlice(NamedTuple):
    """An instance's outline on one plane."""

    instance: int
    image: Image
    outline: Outline


class _Object:
    """Instances that are being joined."""

    def __init__(self, instance: int, label: int, plane: int, outline: Packed) -> None:
        self.label = label
        self.slices = {plane: outline}
        """By the image's id."""
        self.members = {instance: (outline.area, plane, label)}


def join_slices(
    project: Workspace,
    images: Iterable[ImageRef] | None = None,
    *,
    overlap: float = DEFAULT_OVERLAP,
    progress: Progress = silent,
) -> Joined:
    """Join the outlines that continue from slice to slice into objects in 3D, as one undoable step.

    Each outline continues in at most one of the next slice: the one that it overlaps best.
    Outlines to which people gave different labels stay apart, and so do time points.

    Joining cannot part objects that touch from above, and follows only one arm of a branching one.

    Parameters
    ----------
    images : iterable of Image, int, str or Path, optional
        Any slice of each stack to join. By default, all stacks.
    overlap : float
        The share of the smaller of two outlines that the other must cover.
    progress : callable, optional
        Told of each stack.

    Returns
    -------
    Joined
    """
    if not 0 < overlap <= 1:
        raise MrhcpError(f"The overlap must be above 0 and at most 1, not {overlap}.")
    stacks = _stacks(project, project.images(images))
    if not stacks:
        raise MrhcpError("There is no stack of slices to join.")
    objects = [
        each
        for stack in track(stacks, "Joining slices", progress)
        for each in _linked(project, stack, overlap)
    ]
    changed = [each for each in objects if len(each.members) > 1]
    if changed:
        with project.entry("Join slices") as entry:
            if any(project.image(i).revision != i.revision for stack in stacks for i in stack):
                raise MrhcpError("The project changed meanwhile. Join the slices again.")
            bodies, labels = {}, []
            gone: list[int] = []
            for each in changed:
                heir = max(each.members, key=lambda number: each.members[number][0])
                _, plane, label = each.members[heir]
                bodies[heir] = [pair for pair in each.slices.items() if pair[0] != plane]
                gone += each.members.keys() - {heir}
                if label != each.label:
                    labels.append(Decision(heir, each.label, Reason.PICKED))
            sections.attach(entry, bodies)
            instances.set_state(entry, gone, State.GONE)
            decisions.add(entry, labels)
    return Joined(len(stacks), sum(len(each.members) for each in objects), len(objects))


def slices_of(project: Workspace, instance: int) -> list[ObjectSlice]:
    """An instance's outline on each plane that it spans, from the top down.

    Parameters
    ----------
    instance : int
        The instance's id.

    Returns
    -------
    list of ObjectSlice
        Just one for an object in 2D.
    """
    places = instances.by_id(project.db, [instance])[["image", "outline"]].tolist()
    places += [
        each[1:3] for each in sections.of_instances(project.db, [instance]).get(instance, ())
    ]
    shapes = instances.outlines(project.db, [outline for _, outline in places])
    found = [
        ObjectSlice(instance, image, shape)
        for (number, _), shape in zip(places, shapes, strict=True)
        for image in images.select(project.db, "id = ?", number)
    ]
    return sorted(found, key=lambda each: each.image.plane)


def sections_on(project: Workspace, image: ImageRef) -> list[ObjectSlice]:
    """The outlines that objects in 3D have on a plane other than that of their main slice.

    Parameters
    ----------
    image : Image, int, str or Path
        The plane.

    Returns
    -------
    list of ObjectSlice
    """
    plane = project.image(image)
    found = sections.on_image(project.db, plane.id)
    shapes = instances.outlines(project.db, [section.outline for section in found])
    return [ObjectSlice(s.instance, plane, shape) for s, shape in zip(found, shapes, strict=True)]


def joined_and_not(
    project: Workspace, chosen: Iterable[Image]
) -> tuple[list[list[Image]], list[str]]:
    """The stacks that have objects in 3D, and the names of those with objects slice by slice."""
    joined, unjoined = [], []
    for stack in _stacks(project, chosen):
        filled = (instances.count_present(project.db, image.id) > 0 for image in stack)
        if any(sections.on_image(project.db, image.id) for image in stack):
            joined.append(stack)
        elif any(map(all, pairwise(filled))):
            unjoined.append(stack[0].stack_title)
    return joined, unjoined


def _stacks(project: Workspace, chosen: Iterable[Image]) -> list[list[Image]]:
    """The project's slices of each stack that holds one of these images, in order."""
    found = []
    several = {digest for (digest,) in project.db.read("SELECT digest FROM images WHERE plane > 0")}
    chosen = (image for image in chosen if image.digest in several)
    for digest, own in _grouped(chosen, lambda image: image.digest).items():
        wanted = {project.layout(image)[:2] for image in own if project.layout(image).slices > 1}
        planes = images.select(project.db, "digest = ?", digest) if wanted else []
        stacks = _grouped(planes, lambda image: (image.path, project.layout(image)[:2]))
        found += [
            sorted(stack, key=lambda image: image.plane)
            for (_, place), stack in stacks.items()
            if place in wanted
        ]
    return found


def _grouped(planes: Iterable[Image], key: Callable[[Image], T]) -> dict[T, list[Image]]:
    found = defaultdict(list)
    for image in planes:
        found[key(image)].append(image)
    return found


def _linked(project: Workspace, stack: list[Image], least: float) -> list[_Object]:
    from napari_mrhcp.detection.matching import neighbours

    db, object_of = project.db, {}
    on_plane: dict[int, list[tuple[int, Packed]]] = defaultdict(list)
    for image in stack:
        stored = project.stored_instances(image)
        shapes = instances.packed_outlines(db, stored["outline"])
        for (number, label), shape in zip(stored[["id", "label"]].tolist(), shapes, strict=True):
            object_of[number] = _Object(number, label, image.id, shape)
            on_plane[image.id].append((number, shape))
    for number, body in sections.of_instances(db, object_of).items():
        shapes = instances.packed_outlines(db, [section.outline for section in body])
        for section, shape in zip(body, shapes, strict=True):
            object_of[number].slices[section.image] = shape
            on_plane[section.image].append((number, shape))

    for upper, lower in pairwise(stack):
        if project.layout(lower).z - project.layout(upper).z != 1:
            continue
        above, below = ([s.unpack() for _, s in on_plane[i.id]] for i in (upper, lower))
        links = []
        for one, other in neighbours(above, below).T.tolist() if above and below else ():
            shared, areas = above[one].overlap(below[other]), (above[one].area, below[other].area)
            if shared >= least * min(areas):
                links.append((shared / (sum(areas) - shared), one, other))
        for _, one, other in sorted(links, reverse=True):
            first, second = (
                object_of[on_plane[upper.id][one][0]],
                object_of[on_plane[lower.id][other][0]],
            )
            agree = len({first.label, second.label} - {NO_LABEL}) < 2
            if agree and first.slices.keys().isdisjoint(second.slices):
                first.label = first.label or second.label
                first.slices |= second.slices
                first.members |= second.members
                object_of.update(dict.fromkeys(second.members, first))
    return list(dict.fromkeys(object_of.values()))
