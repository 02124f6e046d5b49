"""Reading an import's sources, and the images that they are about."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.formats.annotations import ImportContext, Shape
from napari_mrhcp.formats.filenames import portable
from napari_mrhcp.formats.finder import ImageFinder
from napari_mrhcp.formats.images import count_planes, is_image
from napari_mrhcp.formats.reading import reading
from napari_mrhcp.formats.sources import listed, read_sources
from napari_mrhcp.store import images
from napari_mrhcp.store.images import Image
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
        self.images: dict[tuple[Path, int], Image] = {}
        """By file and plane. Those that the project lacks have no id."""
        self._project = project
        self._count_planes = cache(count_planes)
        self._extracted: list[Path] = []

    def read(
        self,
        sources: Sequence[Source],
        progress: Progress,
        image_folder: str | Path | None,
        classes: str | Path | None,
        format: str | None,
    ) -> ImportContext:
        project = self._project
        if not sources:
            raise MrhcpError("Name something to import.")
        files = listed([_absolute(s) for s in sources if not isinstance(s, Layer)], project.folder)
        finder = ImageFinder(
            _absolute(image_folder) if image_folder else None,
            lambda: chain(map(project.path, project.images()), *files.values()),
        )
        names = [entry.name for entry in project.taxonomy.classes]
        context = ImportContext(finder, self._shape, self._extract, progress, names)
        read_sources(files, context, format, _absolute(classes) if classes else None)
        for layer in (source for source in sources if isinstance(source, Layer)):
            from napari_mrhcp.formats import layers

            image = project.image(layer.image)
            path = project.path(image)
            self.images[path, image.plane] = image
            with reading(title(layer), "a layer"):
                layers.read(layer.data, context.plane_of(Path(title(layer)), path, image.plane))
            context.formats.append(f"{layer.data[2]} layer")
        return context

    def close(self) -> None:
        kept = set(map(self._project.path, self._project.images())) if self._extracted else set()
        for path in self._extracted:
            if path not in kept:
                shutil.rmtree(path.parent, ignore_errors=True)
                with suppress(OSError):
                    path.parent.parent.rmdir()

    def _shape(self, path: Path, plane: int) -> Shape:
        if (path, plane) not in self.images:
            image = self._later_plane(path, plane) or self._project.inspect(path, plane)
            # A second copy of an image would put the same objects on both sides of a fold.
            copies = [] if image.id else self._stored(image, plane, "name")
            self.images[path, plane] = copies[0] if copies else image
        return self.images[path, plane].shape

    def _later_plane(self, path: Path, plane: int) -> Image | None:
        """So that a stack is not read again for each of its planes."""
        first = self.images.get((path, 0))
        if not (first and 0 < plane < self._count_planes(path)):
            return None
        if not first.id:
            return first._replace(plane=plane)
        return next(iter(self._stored(first, plane, "path")), None)

    def _stored(self, like: Image, plane: int, column: str) -> list[Image]:
        """The project's images of a plane of the same content, which agree in one more column."""
        same = f"digest = ? AND plane = ? AND +{column} = ?"  # + keeps to the index of digests
        return images.select(self._project.db, same, like.digest, plane, getattr(like, column))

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
