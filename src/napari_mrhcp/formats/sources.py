"""Telling what each source of an import is, and handing it to its reader."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import track
from napari_mrhcp.formats.annotations import ImportContext
from napari_mrhcp.formats.filenames import image_named_by, stem_of
from napari_mrhcp.formats.images import count_planes, is_image
from napari_mrhcp.formats.names import is_name_list
from napari_mrhcp.formats.reading import files_under, reading
from napari_mrhcp.formats.registry import function, readable
from napari_mrhcp.formats.sniffing import CLASS_TABLE, EMPTY, format_of, format_or_cause, holds

FORMATS = ("images", "crops", *readable())
_OF_PICTURES = ("images", "crops", "labels")
_SAYS_LABELS = re.compile(r"mask|label|(?<![a-z])seg|instance|overlap", re.IGNORECASE)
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
                found = files_under(root)
            nested = without != root and without.is_relative_to(root)
            files[root] = [path for path in found if not (nested and path.is_relative_to(without))]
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

    for kind, entry in readable().items():
        if found[kind]:
            function(entry.reader)(found[kind], context)
            context.formats.append(kind)
    _check_usable(sorted_, context)
    annotated_names = {_image_key(annotated.path) for annotated in context.annotated_planes}
    for root, by_format in sorted_.items():
        _read_pictures(root, by_format, annotated_names, context)
    context.formats = list(dict.fromkeys(context.formats))


def _check_usable(sorted_: dict[Path, _ByFormat], context: ImportContext) -> None:
    """A source whose annotations were all left out is a mistake, not an import of nothing."""
    placed = {annotated.source for annotated in context.annotated_planes}
    anything = any(c.annotations or c.settings is not None for c in context.annotated_planes)
    for root, by_format in sorted_.items():
        own = {path for kind in readable() for path in by_format.get(kind, ())}
        if own and (placed.isdisjoint(own) or (context.left_out and not anything)):
            lost = "; ".join(f"{count:,} {reason}" for reason, count in context.left_out.items())
            cause = f"Left out {lost}" if lost else "It has no objects on an image that was found"
            raise MrhcpError(f"{root}: it holds nothing that can be imported. {cause}.")


def _read_pictures(
    root: Path, by_format: _ByFormat, annotated_names: set[str], context: ImportContext
) -> None:
    if "crops" in by_format:
        from napari_mrhcp.formats import crops

        crops.read(root if root.is_dir() else root.parent, by_format["crops"], context)
        context.formats.append("crops")
    plain = by_format.get("images", [])
    if by_format.keys() & readable().keys():
        # Beside annotations, an image with an annotated one's name is that, or a picture of it.
        plain = [path for path in plain if _image_key(path) not in annotated_names]
    for path in track(plain, "Reading images", context.progress):
        for plane in range(count_planes(path)):
            context.plane_of(path, path, plane).settings = {}
    context.formats += ["images"] if plain else []
    context.leave_out("files of another kind", len(by_format.get("other", ())))


def _sort(root: Path, paths: list[Path], context: ImportContext, format: str | None) -> _ByFormat:
    """One source's files by format."""
    pictures = [path for path in paths if is_image(path) or _is_zarr(path)]
    if paths == [root] and not pictures:
        return {format if format and format not in _OF_PICTURES else format_or_cause(root): paths}
    found = {} if format in ("images", "crops") else _annotations(paths, format)
    if format in _OF_PICTURES:
        found[format] = pictures
    elif not found and root.is_dir() and _are_crops(root, pictures, context):
        found["crops"] = pictures
    else:
        masks = _label_images(root, pictures, context, alone=found.keys() <= {CLASS_TABLE})
        found |= {"labels": masks, "images": _less(pictures, set(masks))}
    found = {kind: chosen for kind, chosen in found.items() if chosen}
    if not found or (format and format not in found):
        raise MrhcpError(f"{root}: it holds no {format or 'images or annotations'} to import.")
    others = _less(paths, {path for chosen in found.values() for path in chosen})
    lists = {p for p in others if is_name_list(p) or ("yolo" in found and _is_yaml(p))}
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

    sample = pictures[:: max(1, len(pictures) // 10)]
    return (
        any(path.parent != root for path in sample)
        and not _label_images(root, sample, context, alone=True)
        and look_like_crops(root, pictures, context)
    )


def _label_images(root: Path, paths: list[Path], context: ImportContext, alone: bool) -> list[Path]:
    """Those that pair with another image by name and look like labels.

    With `--images`, and `alone` without annotation files, they need do neither.
    """
    from napari_mrhcp.formats.label_images import looks_like_labels

    def says_so(path: Path) -> bool:
        return bool(_SAYS_LABELS.search(str(path.relative_to(root.parents[not root.is_dir()]))))

    given = context.finder.given.paths
    masks: set[Path] = set()
    lossless = [path for path in paths if path.suffix.lower() not in (".jpg", ".jpeg")]
    for path in track(lossless, "Looking at images", context.progress):
        if alone and given and path not in given:
            masks.add(path)
            continue
        name = image_named_by(path)[0]
        if not (context.finder.has(name, path) and looks_like_labels(path)):
            continue
        if says_so(path) or not looks_like_labels(context.finder.candidates(name, path)[0]):
            masks.add(path)
    # A label image whose image is missing must not become an image itself.
    homes = {path.parent for path in masks}
    return [
        path
        for path in lossless
        if path in masks
        or (
            path.parent in homes
            and _SAYS_LABELS.search(path.parent.name)
            and looks_like_labels(path)
        )
    ]


def _image_key(path: Path) -> str:
    return stem_of(image_named_by(path)[0])


def _less(paths: list[Path], unwanted: set[Path]) -> list[Path]:
    return [path for path in paths if path not in unwanted]


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _is_zarr(path: Path) -> bool:
    markers = ".zattrs", "zarr.json"
    return path.is_dir() and (is_image(path) or any((path / name).exists() for name in markers))
