"""Writing a project's instances for other tools."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats.dataset import Dataset
from napari_mrhcp.formats.registry import FileFormat, function, writable
from napari_mrhcp.store.written_tables import remember_export
from napari_mrhcp.workflow.exchange.listing import InstanceListing
from napari_mrhcp.workflow.outputs import writing
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from napari_mrhcp.formats.layers import LayerData, LayerKind


FORMATS = writable()


class Exported(NamedTuple):
    path: Path
    images: int
    instances: int
    left_out: Counter[str]
    failures: list[str]
    """A line for each image that could not be read. It has only its outlines and decisions."""

    def lines(self) -> list[str]:
        objects = f" with {counted(self.instances, 'instance')}" if self.instances else ""
        done = f"Exported {counted(self.images, 'image')}{objects} to {self.path}."
        return [done, *(f"Left out {n:,}: {reason}." for reason, n in self.left_out.items())]


def export(
    project: Workspace,
    target: str | Path,
    format: str | None = None,
    *,
    images: Iterable[ImageRef] | None = None,
    progress: Progress = silent,
) -> Exported:
    """Write every image, or the chosen ones, in one of `FORMATS` or that of the target's suffix."""
    target, chosen = Path(target), project.images(images)
    name = _format(target, format)
    form = writable()[name]
    one_file = target.suffix.lower() == form.suffix if form.per_image else bool(form.suffix)
    if form.per_image and one_file and len(chosen) != 1:
        raise MrhcpError(
            f"{target}: such a file holds one image. Name a folder, with --format {name}."
        )
    if one_file and not form.per_image and (target.is_dir() or not target.suffix):
        target = target / f"{'annotations' if form.writer else 'table'}{form.suffix}"
        if target.exists():
            raise MrhcpError(f"{target}: this file exists. To replace it, name it in full.")

    listing = InstanceListing(project, chosen, progress)
    dataset = Dataset(listing.items(form.for_review), dict(listing.classes))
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
    return Exported(target, len(chosen), listing.count - left_out.total(), left_out, failures)


def export_layer(project: Workspace, image: ImageRef, kind: "LayerKind") -> "LayerData":
    """One image's instances as the data of a new Labels, Shapes or Points layer."""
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
        raise MrhcpError(f"{target}: {problem}. Use --format with one of: {', '.join(formats)}.")
    return format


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
