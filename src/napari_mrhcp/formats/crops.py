"""Folders of single objects, as `group/class/file` or `class/file`. Each is a box on its image.

Images of up to 400 pixels are taken for crops if they lie two folders deep, or if at least 20 lie
in several folders. So are those of up to 800 pixels in folders that are named after the project's
classes. An exported crop has a margin of a quarter of its object.
"""

from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from urllib.parse import unquote

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import track
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.formats import provenance, tiff
from napari_mrhcp.formats.annotations import ImportContext
from napari_mrhcp.formats.dataset import Dataset
from napari_mrhcp.formats.filenames import IMAGE_FOLDERS, LABEL_FOLDERS, portable
from napari_mrhcp.formats.images import open_file

MAX_SIDE = 400
_MAX_SIDE_OF_KNOWN = 800  # in folders that are named after the project's classes
_FEWEST_WITHOUT_GROUPS = 20
_MARGIN = 0.25
_AROUND_POINT = 32
_PICKED = " (picked)"
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def look_like_crops(root: Path, paths: list[Path], context: ImportContext) -> bool:
    """Whether these are small images in folders that may name classes."""
    homes = {_folders(root, folder) for folder in {path.parent for path in paths}}
    names = {fold(name) for home in homes for name in home}
    if not all(1 <= len(home) <= 2 for home in homes) or names & (IMAGE_FOLDERS | LABEL_FOLDERS):
        return False
    known = {fold(home[-1]) for home in homes} <= set(map(fold, context.known_classes))
    grouped = any(len(home) == 2 for home in homes)
    if not (known or grouped or (len(homes) > 1 and len(paths) >= _FEWEST_WITHOUT_GROUPS)):
        return False
    sample = paths[:: max(1, len(paths) // 10)]
    limit = _MAX_SIDE_OF_KNOWN if known else MAX_SIDE
    return all(max(open_file(path, header_only=True).stack().shape) <= limit for path in sample)


def read(root: Path, paths: list[Path], context: ImportContext) -> None:
    groups, folders = defaultdict(set), cache(partial(_folders, root))
    for path in track(paths, "Reading crops", context.progress):
        if context.images.is_further_channel(path):
            continue
        group, label = ("", "", *folders(path.parent))[-2:]
        groups[label].add(group)
        annotated = context.plane_of(root, path)
        attributes = {"fair": "false"} if path.stem.endswith(_PICKED) else {}
        annotated.add(Outline.of_box(0, 0, *annotated.shape), label, path.stem, attributes)
    for label, found in groups.items():
        if label:
            context.declare({label: found.pop() or None if len(found) == 1 else None})


def write(target: Path, dataset: Dataset) -> None:
    for item in dataset.items:
        plane = item.pixels()
        for record in item.records:
            top, left, bottom, right = record.outline.box
            side = max(bottom - top, right - left)
            margin = _AROUND_POINT if record.outline.kind == "point" else round(side * _MARGIN)
            box = (
                *(max(top - margin, 0), max(left - margin, 0)),
                *(min(bottom + margin, item.shape[0]), min(right + margin, item.shape[1])),
            )
            label = (
                provenance.UNCLASSIFIED if record.label == provenance.NEEDS_REVIEW else record.label
            )
            folders = map(_folder_name, (record.attributes["group"] or label, label))
            path = target.joinpath(*folders, f"{record.id}{_PICKED if record.picked else ''}.tif")
            path.parent.mkdir(parents=True, exist_ok=True)
            tiff.write(path, Plane(plane.read(box), plane.pixel_size_um))


def _folders(root: Path, folder: Path) -> tuple[str, ...]:
    names = folder.relative_to(root).parts
    return tuple(map(unquote, names[1:] if names and fold(names[0]) in _SPLITS else names))


def _folder_name(name: str) -> str:
    return portable(name.replace("%", "%25"))
