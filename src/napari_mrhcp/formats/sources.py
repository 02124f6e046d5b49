"""Telling what each source of an import is, and handing it to its reader."""

import mmap
import pkgutil
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import track
from napari_mrhcp.formats.annotations import Intake
from napari_mrhcp.formats.columns import names_of
from napari_mrhcp.formats.finder import image_named_by
from napari_mrhcp.formats.images import count_planes, is_image
from napari_mrhcp.formats.names import NAME_FILES
from napari_mrhcp.formats.reading import each_file, files_under, read_json, reading
from napari_mrhcp.formats.tables import has_columns

# Outlines come before points, so that a point finds the outline that it labels.
_READERS = {
    "coco": "coco:read",
    "cvat": "cvat:read",
    "labelme": "labelme:read",
    "shapes": "layers:read_saved_shapes",
    "qupath": "qupath:read_all",
    "imagej": "imagej:read_all",
    "yolo": "yolo:read_all",
    "labels": "label_images:read_all",
    "points": "points:read_all",
    "samples": "samples:read",
}
FORMATS = ("images", "crops", *_READERS)
SUFFIXES = (".json", ".geojson", ".xml", ".roi", ".zip", ".csv", ".tsv", ".txt", ".yaml", ".yml")
"""Of annotation files."""
_TITLES = {
    "coco": "COCO",
    "cvat": "CVAT",
    "labelme": "LabelMe",
    "shapes": "napari shapes",
    "samples": "a sample sheet",
}
OTHER_FILES = "files of another kind"
_CLASS_TABLE = "classes"
_JSON_KEYS = {
    "labelme": [b'"shapes"', b'"imagePath"'],
    "coco": [b'"images"', b'"file_name"'],
    "qupath": [b'"type"', b'"coordinates"'],
}
_SAYS_LABELS = re.compile(r"mask|label|(?<![a-z])seg|instance|overlap", re.IGNORECASE)
_NUMBER = r"[+-]?[\d.]+(?:e[+-]?\d+)?"
_YOLO_LINE = re.compile(rf"\s*\d+(?:\.0*)?(?:[ \t]+{_NUMBER}){{4}}", re.IGNORECASE)
_POINT_LINE = re.compile(rf"[\s,;]*{_NUMBER}[ \t,;]+{_NUMBER}(?![^\s,;])", re.IGNORECASE)


def listed(sources: Sequence[Path], without: Path) -> dict[Path, list[Path]]:
    """The files of each source. A folder's do not include those in the folder `without`."""
    files = {}
    for source in sources:
        if not source.exists():
            raise MrhcpError(f"{source}: there is no such file or folder.")
        root = source.parent if source.suffix.lower() in (".yaml", ".yml") else source
        if root.is_dir() and not _is_zarr(root):
            with reading(root, "a folder"):
                found = files_under(root)
            nested = without != root and without.is_relative_to(root)
            files[root] = [path for path in found if not (nested and path.is_relative_to(without))]
        else:
            files[source] = [source]
    return files


def read_sources(
    files: dict[Path, list[Path]], intake: Intake, format: str | None, classes: Path | None
) -> list[str]:
    """Read the `listed` sources into an intake, and return the formats that they held."""
    if format not in (None, *FORMATS):
        raise MrhcpError(f"Unknown format {format!r}. The formats are: {', '.join(FORMATS)}.")
    class_files = listed([classes], classes)[classes] if classes else []
    found: dict[str, list[Path]] = defaultdict(list)
    companions = set()
    for root, paths in files.items():
        others = paths if root == classes else sorted(set(paths).difference(class_files))
        by_format = _sorted(root, others, intake, format)
        if "crops" in by_format:
            from napari_mrhcp.formats import crops

            crops.read(root if root.is_dir() else root.parent, by_format["crops"], intake)
        if len(by_format) > 1:
            companions.update(by_format.get("images", ()))
        for kind, chosen in by_format.items():
            found[kind] = list(dict.fromkeys(found[kind] + chosen))
    intake.class_files = class_files + found.pop(_CLASS_TABLE, [])
    if intake.class_files and "labels" not in found:
        raise MrhcpError(f"{intake.class_files[0]}: classes by object need their label images.")
    intake.finder.ignored.update(found.get("labels", ()), intake.class_files)

    for kind, name in _READERS.items():
        if kind in found:
            read = pkgutil.resolve_name(f"{__package__}.{name}")
            if name.endswith("read_all"):
                read(found[kind], intake)
            else:
                each_file(found[kind], _TITLES[kind], intake.progress, partial(read, intake=intake))
    # Beside annotations, an image with an annotated one's name is that one, or a picture of it.
    annotated = {image_named_by(canvas.path)[0] for canvas in intake.canvases}
    plain = [
        p
        for p in found.pop("images", ())
        if p not in companions or image_named_by(p)[0] not in annotated
    ]
    for path in track(plain, "Reading images", intake.progress):
        for plane in range(count_planes(path)):
            intake.canvas_on(path, path, plane).settings = {}
    return [kind for kind in FORMATS if kind in found or (kind == "images" and plain)]


def format_of(path: Path) -> str | None:
    """The format of an annotation file, from its name and a look at its content."""
    suffix = path.suffix.lower()
    with reading(path, "annotations"):
        if suffix in (".roi", ".zip", ".geojson"):
            return "qupath" if suffix == ".geojson" else "imagej"
        if suffix == ".json":
            return next((kind for kind, keys in _JSON_KEYS.items() if _holds(path, keys)), None)
        if suffix == ".xml":
            return "cvat" if _holds(path, [b"<annotations"]) else None
        if suffix in (".csv", ".tsv", ".txt") and path.name not in NAME_FILES:
            return _table_format(path)
    return None


def _sorted(
    root: Path, paths: list[Path], intake: Intake, format: str | None
) -> dict[str, list[Path]]:
    """One source's files by format."""
    pictures = [path for path in paths if is_image(path) or _is_zarr(path)]
    if paths == [root] and not pictures:
        return {
            format if format in _READERS and format != "labels" else _format_or_fail(root): paths
        }
    found = {} if format in ("images", "crops") else _annotations(root, paths, format)
    if format in ("images", "crops", "labels"):
        found[format] = pictures
    elif not found and root.is_dir() and pictures and _are_crops(root, pictures, intake):
        found["crops"] = pictures
    else:
        found |= _pictures(pictures, intake, found.keys() <= {_CLASS_TABLE})
    found = {kind: chosen for kind, chosen in found.items() if chosen}
    if not found:
        raise MrhcpError(f"{root}: it holds no {format or 'images or annotations'} to import.")
    used = {path for chosen in found.values() for path in chosen}
    beside = {*NAME_FILES, "data.yaml", "dataset.yaml"}
    others = [path for path in paths if path not in used and path.name not in beside]
    intake.leave_out(OTHER_FILES, len(others))
    return found


def _are_crops(root: Path, pictures: list[Path], intake: Intake) -> bool:
    from napari_mrhcp.formats.crops import look_like_crops

    if intake.finder.given.paths or not look_like_crops(root, pictures, intake):
        return False
    return not _pictures(pictures[:: max(1, len(pictures) // 10)], intake)["labels"]


def _annotations(root: Path, paths: list[Path], format: str | None) -> dict[str, list[Path]]:
    """A folder's annotation files. Of several formats, those that lie highest in it count."""
    found = defaultdict(list)
    for path in paths:
        try:
            kind = format_of(path)
        except MrhcpError:
            continue  # some other program's file; it is counted as left out
        # An archive beside other files is seldom an ROI set.
        if kind and (
            path.suffix.lower() != ".zip" or _holds(path, [b".roi"]) or path.stat().st_size < 64
        ):
            found[kind].append(path)
    empty = found.pop("empty", [])
    tables = {kind: found.pop(kind) for kind in (_CLASS_TABLE, "samples") if kind in found}
    depth = {kind: min(len(path.parts) for path in chosen) for kind, chosen in found.items()}
    wanted = [format] if format else [k for k in found if depth[k] == min(depth.values())]
    chosen = {kind: found[kind] for kind in wanted if kind in found}
    for kind in {"yolo", "points"}.intersection(chosen):
        homes = {path.parent for path in chosen[kind]}
        chosen[kind] += [path for path in empty if path.parent in homes]
    return chosen | tables


def _pictures(paths: list[Path], intake: Intake, alone: bool = True) -> dict[str, list[Path]]:
    """Image files as ordinary images and label images. `alone`: no annotations came with them."""
    from napari_mrhcp.formats.label_images import looks_like_labels

    given = set(intake.finder.given.paths)
    masks = set()
    for path in track(paths, "Looking at images", intake.progress):
        if path.suffix.lower() in (".jpg", ".jpeg"):
            continue
        if alone and given and path not in given:
            masks.add(path)
        elif pair := intake.finder.candidates(image_named_by(path)[0], path):
            says_so = _SAYS_LABELS.search(f"{path.parent.name}/{path.stem}")
            if looks_like_labels(path) and (says_so or not looks_like_labels(pair[0])):
                masks.add(path)
    # A label image whose image is missing must not become an image itself.
    homes = {path.parent for path in masks if _SAYS_LABELS.search(path.parent.name)}
    masks.update(p for p in paths if p.parent in homes and p not in masks and looks_like_labels(p))
    return {
        "images": [path for path in paths if path not in masks],
        "labels": [path for path in paths if path in masks],
    }


def _format_or_fail(path: Path) -> str:
    kind = format_of(path)
    if kind:
        return "points" if kind == "empty" else kind
    suffix = path.suffix.lower()
    with reading(path, "JSON"):
        if suffix == ".json":
            read_json(path)  # to say so if it is damaged
            raise MrhcpError("it holds no objects as COCO, LabelMe or QuPath write them.")
    causes = {
        ".xml": "it is not CVAT for images",
        ".xlsx": "save the sheet as CSV first",
        **dict.fromkeys(
            [".csv", ".tsv", ".txt"],
            "no line names the columns x and y (points), id and label (classes), "
            "or image and subject, condition or pixel_size_um (a sample sheet)",
        ),
    }
    unknown = "neither an image nor annotations of a known kind (--format can name it)"
    raise MrhcpError(f"{path}: {causes.get(suffix, unknown)}.")


def _table_format(path: Path) -> str | None:
    from napari_mrhcp.formats.samples import COLUMNS

    for kind, columns in {
        "shapes": [["shape-type"]],
        "points": [names_of("x"), names_of("y")],
        "samples": [names_of("image"), names_of(*COLUMNS)],
        _CLASS_TABLE: [names_of("id"), names_of("label")],
    }.items():
        if has_columns(path, *columns):
            return kind
    with path.open(encoding="utf-8-sig") as file:
        start = file.read(4096)
    if path.suffix.lower() == ".txt" and (_YOLO_LINE.match(start) or not start.strip()):
        return "yolo" if start.strip() else "empty"
    return "points" if _POINT_LINE.match(start) else None


def _holds(path: Path, keys: list[bytes]) -> bool:
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return all(content.find(key) >= 0 for key in keys)


def _is_zarr(path: Path) -> bool:
    return path.is_dir() and (
        is_image(path) or any((path / n).exists() for n in (".zattrs", "zarr.json"))
    )
