"""Stopping an import whose files cannot have been read as the user meant them."""

from collections import Counter
from collections.abc import Collection

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats.annotations import OUTSIDE, AnnotatedPlane, ImportContext

_FILLS = 0.9
_FEWEST_FOR_OWN_CLASSES = 8


def check_plausible(context: ImportContext, named_classes: Collection[str] | None) -> None:
    """Raise the cause of a reading that is most likely a mistake, unless the user confirmed it.

    `named_classes` are the folded names that the user knows of, or None if labels are not kept.
    """
    if context.role == "objects":
        return
    planes = [each for each in context.annotated_planes if each.annotations]
    for annotated in planes:
        _check_sizes(annotated)
    kept, outside = sum(len(each.annotations) for each in planes), context.left_out[OUTSIDE]
    if planes and outside > kept:
        raise MrhcpError(
            f"{outside:,} of {outside + kept:,} objects are empty or lie outside their image. They "
            "may be in another unit, or belong to a larger image.",
            path=planes[0].source,
            remedy=Remedy.UNITS,
        )
    if named_classes is None:
        return
    known = (
        {*named_classes, *map(fold, context.classes)}
        if len(context.classes) < kept
        else set(named_classes)
    )
    names = Counter(a.name for each in planes for a in each.annotations if a.name)
    largest = max((len(each.annotations) for each in planes), default=0)
    new = [name for name in names if fold(name) not in known]
    repeated = any(
        len({a.name for a in each.annotations}) < _FILLS * len(each.annotations) for each in planes
    )
    if min(len(new), largest) >= _FEWEST_FOR_OWN_CLASSES and not repeated:
        raise MrhcpError(
            f"each object would have a class of its own, such as {new[0][:50]!r} and "
            f"{new[1][:50]!r}. These look like the objects' names or numbers.",
            path=planes[0].source,
            remedy=Remedy.CLASSES,
        )


def _check_sizes(annotated: AnnotatedPlane) -> None:
    """A crop is one object, and our own exports hold what a person has seen."""
    whole, alone = annotated.shape[0] * annotated.shape[1], len(annotated.annotations) == 1
    largest = max(annotated.annotations, key=lambda annotation: annotation.outline.area)
    crop = alone and largest.outline.kind == "box"
    if largest.outline.area > _FILLS * whole and not (crop or "instance" in largest.attributes):
        raise MrhcpError(
            f"one of its objects fills {largest.outline.area / whole:.0%} of "
            f"{annotated.path.name}. It may be a region, or the background.",
            path=annotated.source,
            remedy=Remedy.ROLE,
        )
