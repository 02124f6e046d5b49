"""Telling what each source of an import is, and handing it to its reader."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.core.progress import track
from napari_mrhcp.formats.annotations import NO_IMAGE, ImportContext
from napari_mrhcp.formats.dataset import FRAMES
from napari_mrhcp.formats.filenames import image_named_by, stem_of
from napari_mrhcp.formats.images import is_image, open_file
from napari_mrhcp.formats.names import is_name_list
from napari_mrhcp.formats.reading import files_under, reading
from napari_mrhcp.formats.registry import function, readable
from napari_mrhcp.formats.sniffing import (
    CLASS_TABLE,
    EMPTY,
    TABLE_SUFFIXES,
    format_of,
    format_or_cause,
    holds,
    unread_tool,
)
from napari_mrhcp.formats.tool_outputs import redundant

FORMATS = ("images", "crops", *readable())
_OF_PICTURES = ("images", "crops", "labels")
_EMPTY_ARCHIVE_BYTES = 22

_ByFormat = dict[str, list[Path]]


def listed(sources: Sequence[Path], without: Path) -> dict[Path, list[Path]]:
    """The files of each source. A folder's do not include those in the folder `without`."""
    files = {}
    for source in sources:
        if not source.exists():
            raise MrhcpError(f"{source}: there is no such file or folder.")
        root = source.parent if _is_yaml(source) else source
        if root.is_dir() and not _is_zarr(root):
            with reading(root, "a folder"):
                found = files_under(root, without)
            # An export's pictures stand for images that are elsewhere.
            exports = (path for path in found if path.suffix in (".json", ".xml"))
            frames = {path.with_name(path.stem + FRAMES) for path in exports}
            files[root] = [p for p in found if p.parent not in frames] if frames else found
        else:
            files[source] = [source]
    return files


def read_sources(
    files: dict[Path, list[Path]], context: ImportContext, format: str | None, classes: Path | None
) -> None:
    """Read the `listed` sources into the context."""
    formats = "images", "crops", *readable()
    if format not in (None, *formats):
        raise MrhcpError(f"Unknown format {format!r}. The formats are: {', '.join(formats)}.")
    if format == "images":
        context.role = "images"
    elif context.role in formats:
        format = context.role
    context.images.named = {root for root in files if not root.is_dir()} | context.finder.named
    class_files = listed([classes], classes)[classes] if classes else []
    aside = set(class_files)
    sorted_ = {
        root: _sort(root, paths if root == classes else _less(paths, aside), context, format)
        for root, paths in files.items()
    }
    found = {
        kind: list(dict.fromkeys(path for each in sorted_.values() for path in each.get(kind, ())))
        for kind in (*formats, CLASS_TABLE)
    }
    named = class_files + [path for path in found[CLASS_TABLE] if path in files]
    if named and not found["labels"]:
        raise MrhcpError(f"{named[0]}: classes by object need their label images.")
    context.class_files = class_files + found[CLASS_TABLE]
    context.finder.ignored.update(found["labels"], context.class_files)
    context.images.ignored = context.finder.ignored

    for kind, entry in readable().items():
        if found[kind]:
            context.taken_for |= dict.fromkeys(found[kind], entry.title)
            function(entry.reader)(found[kind], context)
            context.formats.append(kind)
    _check_usable(sorted_, context)
    annotated = {each.path for each in context.annotated_planes}
    for root, by_format in sorted_.items():
        _read_pictures(root, by_format, annotated, context)
    context.formats = list(dict.fromkeys(context.formats))


def _check_usable(sorted_: dict[Path, _ByFormat], context: ImportContext) -> None:
    """A source whose annotations were all left out is a mistake, not an import of nothing."""
    planes, left_out = context.annotated_planes, context.left_out
    placed = {annotated.source for annotated in planes} | {row.source for row in context.measured}
    kept = sum(len(each.annotations) + len(each.regions) for each in planes) + len(context.measured)
    anything = kept or any(annotated.settings is not None for annotated in planes)
    for root, by_format in sorted_.items():
        own = {path for kind in readable() for path in by_format.get(kind, ())}
        if own and (placed.isdisjoint(own) or (left_out and not anything)):
            lost = "; ".join(f"{count:,} {reason}" for reason, count in left_out.items())
            cause = f"Left out {lost}" if lost else "It has no objects on an image that was found"
            problem, remedy = f"it holds nothing that can be imported. {cause}.", None
            if NO_IMAGE in left_out and context.finder.given.paths:
                example = next(iter(context.finder.given.paths)).name
                problem += f" No name fits one of the images that were given, such as {example}."
            elif NO_IMAGE in left_out:
                remedy = Remedy.IMAGES
            raise MrhcpError(problem, path=root, remedy=remedy)


def _read_pictures(
    root: Path, by_format: _ByFormat, annotated: set[Path], context: ImportContext
) -> None:
    if "crops" in by_format:
        from napari_mrhcp.formats import crops

        crops.read(
            root.parent if by_format["crops"] == [root] else root, by_format["crops"], context
        )
        context.taken_for |= dict.fromkeys(by_format["crops"], "crop of one object")
        context.formats.append("crops")
    # Beside annotations, another image with an annotated one's name is a picture of that.
    names = set(map(_image_key, annotated)) if by_format.keys() & readable().keys() else set()
    seen = set()
    for path in track(by_format.get("images", []), "Reading images", context.progress):
        main = context.images.main_file(path)
        if main not in annotated and _image_key(path) in names:
            context.taken_for[path] = "picture of an annotated image (not read)"
        elif main not in seen:
            seen.add(main)
            _read_image(main, main in annotated, context)
    context.formats += ["images"] if seen - annotated else []
    others = by_format.get("other", ())
    context.taken_for |= dict.fromkeys(others, "file of another kind (not read)")
    context.leave_out("files of another kind", len(others))


def _read_image(path: Path, annotated: bool, context: ImportContext) -> None:
    file = context.images.open(path)
    for plane in range(file.planes):
        context.plane_of(path, path, plane).settings = {}
    if file.stack().overlay and not annotated and context.role != "images":
        from napari_mrhcp.formats import imagej

        with reading(path, "an ImageJ overlay"):
            imagej.read_overlay(path, file.stack().overlay, context)
        context.formats.append("imagej")


def _sort(root: Path, paths: list[Path], context: ImportContext, format: str | None) -> _ByFormat:
    """One source's files by format."""
    spare = redundant(paths) if paths != [root] and format is None else {}
    context.taken_for |= {path: f"{what} (not read)" for path, what in spare.items()}
    paths = _less(paths, set(spare))
    pictures = [
        p for p in paths if (is_image(p) or _is_zarr(p)) and (p == root or _holds_images(p))
    ]
    if paths == [root] and not pictures:
        return {format if format and format not in _OF_PICTURES else format_or_cause(root): paths}
    found = {} if format in ("images", "crops") else _annotations(_less(paths, {*pictures}), format)
    if format == "measurements":
        pictures, found = [], {format: [p for p in paths if p.suffix.lower() in TABLE_SUFFIXES]}
    if format in _OF_PICTURES:
        found[format] = pictures
    elif not (found or context.role) and root.is_dir() and _are_crops(root, pictures, context):
        found["crops"] = pictures
    else:
        from napari_mrhcp.formats.mask_files import masks_among

        masks = masks_among(root, pictures, context, alone=found.keys() <= {CLASS_TABLE})
        if context.role and not (found or masks) and not any(map(_has_overlay, pictures)):
            masks = pictures
        found |= {"labels": masks, "images": _less(pictures, set(masks))}
    found = {kind: chosen for kind, chosen in found.items() if chosen}
    if not found or (format and format not in found):
        raise MrhcpError(f"{root}: it holds no {format or 'images or annotations'} to import.")
    others = _less(paths, {path for chosen in found.values() for path in chosen})
    unread = (path for path in others if unread_tool(path))
    if found.keys() == {"images"} and not format and (path := next(unread, None)):
        format_or_cause(path)
    lists = {p for p in others if is_name_list(p)}
    if "yolo" in found:  # its settings, and the lists of each split's images
        lists |= {p for p in others if _is_yaml(p) or p.name in ("train.txt", "val.txt")}
    return found | {"other": _less(others, lists)}


def _annotations(paths: list[Path], format: str | None) -> _ByFormat:
    """A folder's annotation files. Of several formats, those that lie highest in it count."""
    found = defaultdict(list)
    for path in paths:
        with suppress(MrhcpError):  # some other program's file, which is counted as left out
            archive = path.suffix.lower() == ".zip" and path.stat().st_size > _EMPTY_ARCHIVE_BYTES
            if (kind := format_of(path)) and (not archive or holds(path, [b".roi"])):
                found[kind].append(path)
    empty = found.pop(EMPTY, [])
    tables = {kind: found.pop(kind) for kind in (CLASS_TABLE, "samples") if kind in found}
    depth = {kind: min(len(path.parts) for path in chosen) for kind, chosen in found.items()}
    wanted = [format] if format else [kind for kind in found if depth[kind] == min(depth.values())]
    chosen = {kind: found[kind] for kind in wanted if kind in found}
    for kind in {"yolo", "points"}.intersection(chosen):
        homes = {path.parent for path in chosen[kind]}
        chosen[kind] += [path for path in empty if path.parent in homes]
    return chosen | tables


def _are_crops(root: Path, pictures: list[Path], context: ImportContext) -> bool:
    from napari_mrhcp.formats.crops import look_like_crops
    from napari_mrhcp.formats.mask_files import masks_among
    from napari_mrhcp.formats.mask_reader import looks_like_labels

    sample = pictures[:: max(1, len(pictures) // 10)]
    in_subfolders = any(root not in (path, path.parent) for path in sample)
    if not (in_subfolders and look_like_crops(root, pictures, context)):
        return False
    # Looking at a few small pictures is quicker than seeking their namesakes among all.
    may_be_masks = context.finder.given.paths or any(map(looks_like_labels, sample))
    return not (may_be_masks and masks_among(root, sample, context, alone=True))


def _holds_images(path: Path) -> bool:
    """HDF5 holds anything, such as a network's weights, and so is an image only if it reads."""
    if path.suffix.lower() not in (".h5", ".hdf5"):
        return True
    with suppress(MrhcpError):
        return len({stacks[0].shape for stacks in open_file(path).series}) == 1
    return False


def _has_overlay(path: Path) -> bool:
    return bool(open_file(path, header_only=True).stack().overlay)


def _image_key(path: Path) -> str:
    return stem_of(image_named_by(path)[0])


def _less(paths: list[Path], unwanted: set[Path]) -> list[Path]:
    return [path for path in paths if path not in unwanted] if unwanted else paths


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _is_zarr(path: Path) -> bool:
    markers = ".zattrs", "zarr.json"
    return path.is_dir() and (is_image(path) or any((path / name).exists() for name in markers))
