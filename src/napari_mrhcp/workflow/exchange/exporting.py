"""Writing a project's instances for other tools."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_mrhcp.core.errors import ImageError, MrhcpError, Remedy
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.layout import PlaneLayout
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.dataset import FRAMES, Dataset, ImageAnnotations
from napari_mrhcp.formats.registry import FileFormat, function, writable
from napari_mrhcp.store.written_tables import remember_export
from napari_mrhcp.workflow.exchange.listing import InstanceListing
from napari_mrhcp.workflow.outputs import check_output, writing
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from napari_mrhcp.formats.layers import LayerData, LayerKind


FORMATS = writable()


class Exported(NamedTuple):
    """What an export wrote, and what it left out."""

    path: Path
    images: int
    instances: int
    left_out: Counter[str]
    failures: list[str]
    """A line for each image that could not be read. It has only its outlines and decisions."""
    frames: Path | None = None
    """The folder with pictures of the stacks' planes and of rotated images, if any are needed."""

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        """The sentences that `mrhcp export` prints."""
        objects = f" with {counted(self.instances, 'instance')}" if self.instances else ""
        done = f"Exported {counted(self.images, 'image')}{objects} to {self.path}."
        frames = [
            f"Give the tool the pictures in {self.frames} in place of stacks and rotated images."
        ]
        return [
            done,
            *frames * bool(self.frames),
            *(f"Left out {n:,}: {reason}." for reason, n in self.left_out.items()),
        ]


def export(
    project: Workspace,
    target: str | Path,
    format: str | None = None,
    *,
    images: Iterable[ImageRef] | None = None,
    progress: Progress = silent,
) -> Exported:
    """Write the instances as a table, or as another tool's annotations.

    Files of annotations hold no rejected instances. Their polygons run midway between the pixel
    centres inside and outside, with (0, 0) at the image's corner. Label images hold no points or
    boxes, and put overlapping objects into further files, `NAME.overlap1.tif`. COCO and CVAT know
    no planes, so the folder `NAME-frames` beside the file gets a picture of each plane of a stack,
    and an upright copy of each rotated image. For tools in which people review, an unanswered audit
    has the status `audit` and shows no prediction.

    A workbook also has a sheet of counts, and goes on in `instances 2` past Excel's last row. In
    CSV, text that a spreadsheet would run gets a leading apostrophe, which an import takes off.

    Parameters
    ----------
    target : str or Path
        A file, or a new folder.
    format : str, optional
        A name from `options.EXPORT_FORMATS`. By default, the target's suffix says it.
    images : iterable of Image, int, str or Path, optional
        Only these images.
    progress : callable, optional
        Told of each image.

    Returns
    -------
    Exported
    """
    target, chosen = Path(target), project.images(images)
    name = _format(target, format)
    form = writable()[name]
    one_file = target.suffix.lower() == form.suffix if form.per_image else bool(form.suffix)
    if form.per_image and one_file and len(chosen) != 1:
        raise MrhcpError("such a file holds one image. Choose one, or name a folder.", path=target)
    if one_file and not form.per_image and (target.is_dir() or not target.suffix):
        target = target / f"{'annotations' if form.writer else 'table'}{form.suffix}"
        if target.exists():
            raise MrhcpError(f"{target}: this file exists. To replace it, name it in full.")

    listing = InstanceListing(project, chosen, progress)
    items, frames = listing.items(form.for_review, form.frame, other_slices=name != "crops"), None
    if form.needs_frames and any(_needs_frame(project.layout(image)) for image in chosen):
        frames = target.with_name(target.stem + FRAMES)
        items = _with_frames(project, items, frames, listing.failures)
    dataset = Dataset(items, dict(listing.classes), name == "yolo" and listing.boxes_only())
    with writing(project, target, export=True) as draft:
        if not one_file:
            draft.mkdir()
        if form.writer:
            _write_dataset(draft, form, dataset)
        else:
            _write_table(draft, name, listing)
            remember_export(project.db, listing.written)
    left_out = dataset.left_out + Counter({"rejected as not an object": listing.rejected})
    failures = list(dict.fromkeys(listing.failures))
    return Exported(
        target, len(chosen), listing.count - left_out.total(), left_out, failures, frames
    )


def export_layer(project: Workspace, image: ImageRef, kind: "LayerKind") -> "LayerData":
    """Give one image's instances as the data of a new napari layer.

    Parameters
    ----------
    image : Image, int, str or Path
        The image.
    kind : {"labels", "shapes", "points"}
        The type of layer.

    Returns
    -------
    tuple
        The layer's data, its options and its type.
    """
    from napari_mrhcp.formats.layers import to_layer

    [item] = InstanceListing(project, [project.image(image)], silent).items(for_review=True)
    return to_layer(item, kind)


def _format(target: Path, given: str | None) -> str:
    formats = writable()
    by_suffix = (
        name for name, f in formats.items() if f.suffix and f.suffix == target.suffix.lower()
    )
    format = given.lower() if given else next(by_suffix, None)
    if format not in formats:
        problem = f"unknown format {given!r}" if given else "its name does not say the format"
        listed = ", ".join(formats)
        raise MrhcpError(
            f"{problem}. The formats are: {listed}.", path=target, remedy=Remedy.FORMAT
        )
    return format


def _needs_frame(layout: PlaneLayout) -> bool:
    """CVAT applies an EXIF rotation and datumaro does not, so such an image gets a turned copy."""
    return not layout.is_only_plane or layout.orientation != 1


def _with_frames(
    project: Workspace, items: Iterable[ImageAnnotations], folder: Path, failures: list[str]
) -> Iterator[ImageAnnotations]:
    """The same items, while a picture is written of each that needs one."""
    check_output(project, folder, export=True)
    if any(project.path(image).is_relative_to(folder.resolve()) for image in project.images()):
        raise MrhcpError("the project has images in this folder. Choose another name.", path=folder)
    for item in items:
        if _needs_frame(item.layout):
            try:
                with atomic(folder / item.frame_name) as draft:
                    item.save_picture(draft)
            except ImageError as error:
                failures.append(str(error))
        yield item


def _write_dataset(path: Path, form: FileFormat, dataset: Dataset) -> None:
    write = function(form.writer)
    if not form.per_image:
        write(path, dataset)
        return
    for item in dataset.items:
        write(item.file(path, form.suffix) if path.is_dir() else path, item)


def _write_table(path: Path, format: str, listing: InstanceListing) -> None:
    if format == "xlsx":
        from napari_mrhcp.formats import excel

        excel.write(path, {"instances": listing.table(), "counts": listing.counts()})
        return
    table = {"csv": listing.table, "points": listing.points, "samples": listing.samples}[format]()
    with path.open("w", encoding="utf-8", newline="") as file:
        table.write_csv(file)
