"""Reading an import's sources, and the images that they are about."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.formats.annotations import Intake, Shape
from napari_mrhcp.formats.finder import Finder
from napari_mrhcp.formats.images import count_planes, is_image
from napari_mrhcp.formats.reading import reading
from napari_mrhcp.formats.sources import listed, read_sources
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from napari_mrhcp.formats.layers import LayerData


class Layer(NamedTuple):
    """A Labels, Shapes or Points layer as a source, in the pixels of a project's image."""

    image: ImageRef
    data: "LayerData"


Source = str | Path | Layer


class Gatherer:
    """Reads without touching the store. Close it to remove the images that no import kept."""

    def __init__(self, project: Workspace) -> None:
        self.images: dict[tuple[Path, int], Image] = {}
        """By file and plane. Those that the project lacks have no id."""
        self._project = project
        self._by_content = {(image.name, image.key): image for image in project.images()}
        self._count_planes = cache(count_planes)
        self._extracted: list[Path] = []

    def read(
        self,
        sources: Sequence[Source],
        progress: Progress,
        images: str | Path | None,
        classes: str | Path | None,
        format: str | None,
    ) -> Intake:
        project = self._project
        if not sources:
            raise MrhcpError("Name something to import.")
        files = listed([_absolute(s) for s in sources if not isinstance(s, Layer)], project.folder)
        known = [*map(project.path, project.images()), *(p for ps in files.values() for p in ps)]
        finder = Finder(_absolute(images) if images else None, known)
        names = [entry.name for entry in project.taxonomy.classes]
        intake = Intake(finder, self._shape, self._extract, progress, names)
        read_sources(files, intake, format, _absolute(classes) if classes else None)
        for layer in (source for source in sources if isinstance(source, Layer)):
            from napari_mrhcp.formats import layers

            image = project.image(layer.image)
            path = project.path(image)
            self.images[path, image.plane] = image
            with reading(title(layer), "a layer"):
                layers.read(layer.data, intake.canvas_on(Path(title(layer)), path, image.plane))
            intake.formats.append(f"{layer.data[2]} layer")
        return intake

    def close(self) -> None:
        kept = {self._project.path(image) for image in self._project.images()}
        for path in set(self._extracted) - kept:
            shutil.rmtree(path.parent, ignore_errors=True)
            with suppress(OSError):
                path.parent.parent.rmdir()

    def _shape(self, path: Path, plane: int) -> Shape:
        if (path, plane) not in self.images:
            first = self.images.get((path, 0))
            if first and not first.id and 0 < plane < self._count_planes(path):
                image = first._replace(plane=plane)  # a stack is not read again for each plane
            else:
                image = self._project.inspect(path, plane)
            # A second copy of an image would put the same objects on both sides of a fold.
            copy_of = self._by_content.get((image.name, image.key))
            self.images[path, plane] = image if image.id else copy_of or image
        return self.images[path, plane].shape

    def _extract(self, name: str, content: bytes) -> Path:
        name = re.sub(r"[^\w\-. ]", "_", PureWindowsPath(name).name)[-100:]
        folder = hashlib.sha256(name.encode() + content).hexdigest()[:12]
        name = name if is_image(name) else f"{PureWindowsPath(name).stem or 'image'}.png"
        path = self._project.folder / "images" / folder / name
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
