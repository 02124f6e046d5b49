"""Reading an import's sources, and the images that they are about."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.formats import channel_files
from napari_mrhcp.formats.annotations import ImportContext
from napari_mrhcp.formats.catalog import ImageCatalog
from napari_mrhcp.formats.filenames import portable
from napari_mrhcp.formats.finder import ImageFinder
from napari_mrhcp.formats.images import is_image
from napari_mrhcp.formats.reading import reading
from napari_mrhcp.formats.sources import listed, read_sources
from napari_mrhcp.store import images
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.exchange.image_lookup import ImageLookup
from napari_mrhcp.workflow.exchange.options import ImportOptions
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from napari_mrhcp.formats.layers import LayerData


class Layer(NamedTuple):
    """A Labels, Shapes or Points layer as a source, in the pixels of a project's image."""

    image: ImageRef
    data: "LayerData"


Source = str | Path | Layer


class SourceReader:
    """Reads an import's sources without changing the store. Closing removes unused copies."""

    def __init__(self, project: Workspace) -> None:
        self._project = project
        self._lookup = ImageLookup(project)
        self._planes: dict[Path, list[Image]] = {}
        self._chosen: dict[tuple[Path, int], Image] = {}
        self._extracted: list[Path] = []

    def read(
        self, sources: Sequence[Source], options: ImportOptions, progress: Progress
    ) -> ImportContext:
        project = self._project
        if not sources:
            raise MrhcpError("Name something to import.")
        files = listed([_absolute(s) for s in sources if not isinstance(s, Layer)], project.folder)
        axes = (options.axes or "").upper()
        self._catalog = catalog = ImageCatalog(
            self._lookup.stored_reading, axes, options.channel_files, options.plane, options.scene
        )
        finder = ImageFinder(
            _absolute(options.images) if options.images else None,
            lambda: chain(map(project.path, project.images()), *files.values()),
            catalog.main_file,
        )
        names = [entry.name for entry in project.taxonomy.classes]
        context = ImportContext(
            finder, catalog, self._extract, self._pixel_size, progress, names,
            options.role, options.units, options.values,
        )  # fmt: skip
        classes = _absolute(options.classes) if options.classes else None
        read_sources(files, context, options.format, classes)
        for layer in (source for source in sources if isinstance(source, Layer)):
            from napari_mrhcp.formats import layers

            image = project.image(layer.image)
            path = project.path(image)
            self._chosen[path, image.plane] = image
            with reading(title(layer), "a layer"):
                layers.read(layer.data, Path(title(layer)), path, image.plane, context)
            context.formats.append(f"{layer.data[2]} layer")
        used = dict.fromkeys(annotated.path for annotated in context.annotated_planes)
        new = [path for path in used if not catalog.is_stored(path)]
        for path in new:
            catalog.open(path).check_axes()
        if axes and not catalog.axes_were_used:
            raise MrhcpError(f"None of the images has as many axes as {axes} names.")
        if maybe := channel_files.groups(filter(catalog.may_be_channel, new), True):
            one, other, *_ = next(iter(maybe.values()))
            if options.channel_files == "auto":
                context.note(
                    f"{one.name} and {other.name} are separate images. If such files are the "
                    "channels of one, undo this and import them with the channel files joined."
                )
        return context

    def planes_of(self, path: Path) -> list[Image]:
        """The image of each of a file's planes. Those that the project lacks have no id."""
        if path not in self._planes:
            found = self._lookup.planes_of(self._catalog.open(path))
            stored = self._catalog.is_stored(path)
            self._planes[path] = [
                self._chosen.get((path, each.plane))
                or (self._or_copy(each) if stored and not each.id else each)
                for each in found
            ]
        return self._planes[path]

    def close(self) -> None:
        kept = set(map(self._project.path, self._project.images())) if self._extracted else set()
        for path in self._extracted:
            if path not in kept:
                shutil.rmtree(path.parent, ignore_errors=True)
                with suppress(OSError):
                    path.parent.parent.rmdir()

    def _pixel_size(self, path: Path, plane: int) -> float | None:
        return self.planes_of(path)[plane].pixel_size_um if self._catalog.is_stored(path) else None

    def _or_copy(self, image: Image) -> Image:
        """A second copy of an image would put the same objects on both sides of a fold."""
        same = "digest = ? AND plane = ? AND +name = ?"  # + keeps to the index of digests
        clues = image.digest, image.plane, image.name
        return next(iter(images.select(self._project.db, same, *clues)), image)

    def _extract(self, name: str, content: bytes) -> Path:
        name = re.sub(r"[^\w\-. ]", "_", PureWindowsPath(name).name)[-100:]
        folder = hashlib.sha256(name.encode() + content).hexdigest()[:12]
        name = name if is_image(name) else f"{PureWindowsPath(name).stem or 'image'}.png"
        path = self._project.folder / "images" / folder / portable(name)
        if not path.exists():
            self._extracted.append(path)
            with atomic(path) as draft:
                draft.write_bytes(content)
        return path


def title(source: Source) -> str:
    if isinstance(source, Layer):
        return source.data[1].get("name", "the layer")
    return _absolute(source).name


def _absolute(path: str | Path) -> Path:
    """A link to a file keeps its own name and neighbours."""
    path = Path(path)
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
