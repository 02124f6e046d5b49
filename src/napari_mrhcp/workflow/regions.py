"""Adding, renaming and removing an image's regions and left-out parts, each as an undoable step."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import TYPE_CHECKING, TypeAlias

from numpy.typing import ArrayLike

from napari_mrhcp.core.errors import ImageError, MrhcpError
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.regions import Region, RegionSet, as_polygon
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import images
from napari_mrhcp.store.history import Change, Entry
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from shapely import Geometry

    RegionShape: TypeAlias = Geometry | Outline | ArrayLike

_SAME_IOU = 0.5


def add_regions(
    project: Workspace,
    image: ImageRef,
    shapes: Sequence["RegionShape"],
    names: Sequence[str | None] | None = None,
    *,
    excluded: bool = False,
) -> Change:
    """Add regions to an image, such as its cells, or parts to leave out, such as their nuclei.

    Finding, review, audits and counts then keep to the regions. A shape that mostly coincides with
    one that the image has takes its place.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    shapes : sequence
        Each is a polygon's (row, column) corners, an `Outline`, or a shapely polygon.
    names : sequence of str, optional
        One for each region. By default they are numbered.
    excluded : bool
        Whether the shapes are parts to leave out.

    Returns
    -------
    Change
    """
    what = counted(len(shapes), "part" if excluded else "region")
    with project.entry(f"Leave out {what}" if excluded else f"Add {what}") as entry:
        owner = project.image(image)
        after = (
            with_regions(owner, excluded=shapes) if excluded else with_regions(owner, shapes, names)
        )
        set_regions(entry, owner, after)
    return entry.change


def remove_regions(
    project: Workspace,
    image: ImageRef,
    names: Iterable[str] | None = None,
    *,
    at: tuple[float, float] | None = None,
) -> Change:
    """Remove some or all of an image's regions. Their objects stay in the project.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    names : iterable of str, optional
        The regions to remove. By default all go, with all the left-out parts.
    at : (row, column), optional
        Remove only the left-out part at this position, or else the region there.

    Returns
    -------
    Change
    """
    import shapely

    with project.entry("Remove regions") as entry:
        owner = project.image(image)
        regions, excluded = list(owner.regions), owner.regions.excluded
        if at is not None:
            hit = shapely.intersects_xy(excluded, at[1] + 0.5, at[0] + 0.5) if excluded else []
            if any(hit):
                excluded = [part for part, gone in zip(excluded, hit, strict=True) if not gone]
            elif (index := owner.regions.locate([at])[0]) >= 0:
                del regions[index]
            else:
                raise ImageError("there is no region at that place.", path=owner.name)
        elif names is None:
            regions, excluded = [], []
        else:
            gone = {_named(owner, name).id for name in names}
            regions = [region for region in regions if region.id not in gone]
        set_regions(entry, owner, RegionSet.of(regions, excluded, owner.regions.last_id))
    return entry.change


def rename_region(project: Workspace, image: ImageRef, old: str, new: str) -> Change:
    """Give a region another name.

    Parameters
    ----------
    image : Image, int, str or Path
        The image, by itself, its id, its name or its path.
    old, new : str
        The region's name, and one that no other region of the image has.

    Returns
    -------
    Change
    """
    with project.entry(f"Rename {old} to {new}") as entry:
        owner, new = project.image(image), new.strip()
        chosen, before = _named(owner, old), owner.regions
        if not new or any(region.name == new for region in before if region.id != chosen.id):
            raise ImageError("each region needs a name of its own.", path=owner.name)
        regions = [r._replace(name=new) if r.id == chosen.id else r for r in before]
        renamed = RegionSet.of(regions, before.excluded, before.last_id)
        images.update(entry, owner.id, regions=renamed)
    return entry.change


def with_regions(
    image: Image,
    shapes: Sequence["RegionShape"] = (),
    names: Sequence[str | None] | None = None,
    excluded: Sequence["RegionShape"] = (),
) -> RegionSet:
    """The image's regions with these added. It equals `image.regions` if it has them all."""
    before = image.regions
    regions, last_id = list(before), max(before.last_id, image.regions_searched)
    taken = {region.name for region in regions}
    numbers: dict[str, count[int]] = {}

    def unique(name: str) -> str:
        following = numbers.setdefault(name, count(2 if name else len(regions) + 1))
        candidate = name
        while not candidate or candidate in taken:
            candidate = f"{name or 'Region'} {next(following)}"
        taken.add(candidate)
        return candidate

    outlines, matches = _matched(image, shapes, [region.outline for region in before])
    for outline, match, name in zip(outlines, matches, names or [""] * len(shapes), strict=True):
        if match is None:
            last_id += 1
            regions.append(Region(last_id, unique((name or "").strip()), outline))
        else:
            regions[match] = regions[match]._replace(outline=outline)
    parts = before.excluded
    for outline, match in zip(*_matched(image, excluded, before.excluded), strict=True):
        if match is None:
            parts.append(outline)
        else:
            parts[match] = outline
    return RegionSet.of(regions, parts, last_id)


def set_regions(entry: Entry, image: Image, regions: RegionSet) -> None:
    """Store an image's regions. Outlines that were complete are not known to be in a new place."""
    if regions == image.regions:
        return
    if image.complete and image.regions.digest and _grows(image, regions):
        images.update(entry, image.id, complete=False)
    images.update(entry, image.id, regions=regions)


def mark_searched(entry: Entry, image: Image) -> None:
    """Note that objects were looked for in the image's regions, or else in all of it."""
    if len(image.regions):
        images.update(entry, image.id, regions_searched=image.regions.last_id)
    else:
        images.update(entry, image.id, searched=True)


def _grows(image: Image, regions: RegionSet) -> bool:
    import shapely

    old, new = (shapely.union_all(r.shapes_in(image.specimen)) for r in (image.regions, regions))
    return bool(new.difference(old).area >= 1)


def _matched(
    image: Image, shapes: Sequence["RegionShape"], known: list["Geometry"]
) -> tuple[list["Geometry"], list[int | None]]:
    """Each shape as a polygon, and the index of the known one that it is a new version of."""
    import shapely

    try:
        polygons = [as_polygon(shape) for shape in shapes]
    except MrhcpError as error:
        raise ImageError(error.problem, path=image.name) from None
    frame, tree = shapely.box(0, 0, image.width, image.height), shapely.STRtree(known)
    matches: list[int | None] = [None] * len(polygons)
    free = set(range(len(known)))
    for place, polygon in enumerate(polygons):
        if not polygon.area or not frame.relate_pattern(polygon, "2********"):
            raise ImageError("a region must cover a part of the image.", path=image.name)
        for index in free.intersection(tree.query(polygon).tolist()):
            old = known[index]
            shared = polygon.intersection(old).area
            differing = polygon.area + old.area - 2 * shared
            if shared > _SAME_IOU * (shared + differing):
                matches[place] = index
                free.remove(index)
                if differing < old.length / 2:  # only rounded to pixels on its way out and back
                    polygons[place] = old
                break
    return polygons, matches


def _named(image: Image, name: str) -> Region:
    for region in image.regions:
        if region.name == name:
            return region
    raise ImageError(f"it has no region named {name!r}.", path=image.name)
