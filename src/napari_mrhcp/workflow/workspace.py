"""A project's folder: its store, its cache and the way to its images' pixels."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from napari_mrhcp.core.errors import (
    ChangedImageError,
    DamagedStoreError,
    ImageError,
    MissingImageError,
    MrhcpError,
    ProjectNotFoundError,
)
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.store import backups, history, images, instance_cache, records
from napari_mrhcp.store.cache import Cache
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.store.restoring import Restored, restore

STORE_NAME = "project.mrhcp"
ImageRef = Image | int | str | Path
"""An image of the project: itself, its id, its file name or its path."""
_DIGEST_END = 16 << 20


class Workspace:
    def __init__(self, folder: str | Path) -> None:
        """Open the project in a folder."""
        self.folder = _project_folder(folder)
        if not (self.folder / STORE_NAME).is_file():
            _refuse_if_backed_up(self.folder / STORE_NAME)
            raise ProjectNotFoundError("not a project.", path=folder)
        self.db = backups.open_store(self.folder / STORE_NAME)
        self.cache = Cache(self.folder / "cache" / "arrays.sqlite", self.db)
        self._planes = lru_cache(maxsize=4)(self._open_plane)

    @classmethod
    def create(cls, folder: str | Path, taxonomy: Taxonomy | str | Path | None = None) -> Self:
        """Make a project. The taxonomy may be a YAML file or a preset's name."""
        if isinstance(taxonomy, str | Path):
            from napari_mrhcp.formats.taxonomy import read_taxonomy

            taxonomy = read_taxonomy(taxonomy)
        store = Path(folder) / STORE_NAME
        if store.exists():
            raise MrhcpError(f"{folder}: there is already a project here.")
        _refuse_if_backed_up(store)
        Database.create(store)
        project = cls(folder)
        project.cache.prune("")  # an earlier project may have left one
        with project.entry("Create the project", undoable=False) as entry:
            records.set_taxonomy(entry, taxonomy or Taxonomy())
        return project

    @classmethod
    def restore(cls, folder: str | Path) -> Restored:
        """Replace the store by its newest backup, and what can be read of the work since."""
        return restore(_project_folder(folder) / STORE_NAME)

    def close(self) -> None:
        """Fails if the backup shows the store to be damaged."""
        with closing(self.db), closing(self.cache):
            if not self.db.closed and self.db.changed:
                self.back_up(closing=True)

    def back_up(self, *, closing: bool = False) -> None:
        """Copy the store if a copy is due. The work is saved even if there is no room for one."""
        try:
            backups.back_up(self.db, closing=closing)
        except DamagedStoreError:
            raise
        except (MrhcpError, OSError):
            return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def taxonomy(self) -> Taxonomy:
        return records.taxonomy(self.db)

    @property
    def settings(self) -> records.Settings:
        return records.settings(self.db)

    def entry(
        self, summary: str, *, undoable: bool = True
    ) -> AbstractContextManager[history.Entry]:
        return history.entry(self.db, summary, undoable=undoable)

    def images(self, which: Iterable[ImageRef] | None = None) -> list[Image]:
        return images.select(self.db) if which is None else [self.image(ref) for ref in which]

    def image(self, ref: ImageRef) -> Image:
        """The image as it is stored now."""
        if isinstance(ref, str | Path):
            found = images.select(self.db, "name = ?", Path(ref).name)
            if not found and str(ref).isdecimal():
                return self.image(int(str(ref)))
            if len(found) > 1 or len(Path(ref).parts) > 1:
                found = [i for i in found if self.path(i) == Path(ref).resolve()] or found
        else:
            found = images.select(self.db, "id = ?", ref.id if isinstance(ref, Image) else int(ref))
        if not found:
            raise MrhcpError(f"{ref}: the project has no such image.")
        if len(found) > 1:
            raise MrhcpError(f"{ref}: {len(found)} images have this name. Give its path or its id.")
        return found[0]

    def stored_instances(self, image: Image, *states: State) -> StoredInstances:
        """Like `store.instances.of_image`, but cached until the image changes, so much quicker."""
        return instance_cache.cached(self.db, self.cache, image.id, *states)

    def path(self, image: Image) -> Path:
        """Where the image's file is, whether the project moved with it or without."""
        beside = (self.folder / image.path).resolve()
        return beside if beside.exists() else Path(image.last_seen)

    def plane(self, ref: ImageRef) -> Plane:
        """The image's pixels, checked against what was imported."""
        image = ref if isinstance(ref, Image) else self.image(ref)
        channels = tuple(image.channels) if image.channels else None
        settings = image.pixel_size_um, channels, image.bar_rows
        return self._planes(self.path(image), image.plane, image.digest, *settings)

    def problem_with(self, image: Image) -> str:
        """Why the image's pixels cannot be read, or ""."""
        try:
            self.plane(image)
        except MrhcpError as error:
            return str(error)
        return ""

    def missing(self, images: Sequence[Image]) -> set[int]:
        """The ids of those that have no file. Where that is most, a folder has moved: it fails."""
        gone = [image for image in images if not self.path(image).exists()]
        if 2 * len(gone) > len(images):
            raise _missing(self.path(gone[0]))
        return {image.id for image in gone}

    def inspect(self, path: str | Path, plane: int = 0) -> Image:
        """The stored image of a file, or a new one for `store.images.add`. Reads the file."""
        from napari_mrhcp.formats.images import probe_image

        path = Path(path).resolve()
        if not path.exists():
            raise MrhcpError(f"{path}: no such file.")
        content = digest(path)
        likely = "name = ? AND plane = ? AND (digest = ? OR path = ? OR last_seen = ?)"
        clues = path.name, plane, content, self._relative(path), str(path)
        for known in images.select(self.db, likely, *clues):
            if self.path(known) == path:
                _check_unaltered(path, content, known.digest)
                return known
            if known.digest == content and not self.path(known).exists():
                images.relocate(self.db, moved := self.located(known, path))
                return moved
        pixels = probe_image(path, plane)
        return Image(
            path.name, self._relative(path), str(path), plane, content, *pixels.shape,
            pixel_size_um=pixels.pixel_size_um, bar_rows=pixels.bar_rows,
        )  # fmt: skip

    def add_image(
        self, source: str | Path | Plane, *, plane: int = 0, name: str = "image"
    ) -> Image:
        """Add one file's plane, or pixels that have no file, which are saved under `name`."""
        path = self._save(source, name) if isinstance(source, Plane) else source
        image = self.inspect(path, plane)
        if image.id:
            return image
        with self.entry(f"Add {image.name}") as entry:
            return images.add(entry, image)

    def located(self, image: Image, path: Path) -> Image:
        """The image with this file as its own, for `store.images.relocate`."""
        return image._replace(path=self._relative(path), last_seen=str(path), digest=digest(path))

    def version_folder(self, kind: Literal["model", "detector"], name: str) -> Path:
        return self.folder / f"{kind}s" / Path(name).name

    @contextmanager
    def new_version(self, kind: Literal["model", "detector"]) -> Iterator[Path]:
        """An empty folder to fill. A record that names it then makes it a version."""
        with atomic(self.version_folder(kind, uuid.uuid4().hex[:12])) as draft:
            draft.mkdir()
            yield draft

    def _relative(self, path: Path) -> str:
        same_drive = path.anchor == self.folder.anchor
        return Path(os.path.relpath(path, self.folder) if same_drive else path).as_posix()

    def _open_plane(
        self,
        path: Path,
        plane: int,
        content: str,
        pixel_size_um: float | None,
        channels: tuple[int, ...] | None,
        bar_rows: int,
    ) -> Plane:
        from napari_mrhcp.formats.images import open_image

        if not path.exists():
            raise _missing(path)
        _check_unaltered(path, digest(path), content)
        pixels = open_image(path, plane)
        return replace(pixels, pixel_size_um=pixel_size_um, channels=channels, bar_rows=bar_rows)

    def _save(self, plane: Plane, name: str) -> Path:
        from napari_mrhcp.formats.filenames import portable
        from napari_mrhcp.formats.images import save_image

        stem = portable(re.sub(r"[^\w\- ]", "_", name).strip()[:80] or "image")
        with atomic(self.folder / "images" / uuid.uuid4().hex[:12]) as draft:
            draft.mkdir()
            save_image(draft / f"{stem}.tif", plane)
        saved = self.folder / "images" / draft.name / f"{stem}.tif"
        for known in images.select(self.db, "name = ? AND digest = ?", saved.name, digest(saved)):
            shutil.rmtree(saved.parent)
            return self.path(known)
        return saved


def digest(path: Path) -> str:
    """A hash of a file, or of a Zarr folder's names, sizes and ends. Huge files give their ends."""
    content = hashlib.sha256()
    try:
        files = sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]
        for file in files:
            content.update(f"{file.relative_to(path).as_posix()}:{file.stat().st_size}".encode())
        for file in files[:: max(1, len(files) // 8)]:
            with file.open("rb") as stream:
                content.update(stream.read(_DIGEST_END))
                stream.seek(max(stream.tell(), file.stat().st_size - _DIGEST_END))
                content.update(stream.read())
    except OSError as error:
        raise ImageError(f"cannot be read ({error.strerror}).", path=path) from error
    return content.hexdigest()[:32]


def _missing(path: Path) -> MissingImageError:
    return MissingImageError("the image is missing.", path=path)


def _check_unaltered(path: Path, found: str, expected: str) -> None:
    if found != expected:
        raise ChangedImageError("the image has changed since it was imported.", path=path)


def _refuse_if_backed_up(store: Path) -> None:
    if backups.copies(store):
        raise DamagedStoreError("the store is missing.", path=store)


def _project_folder(folder: str | Path) -> Path:
    path = Path(folder).resolve()
    return path.parent if path.name == STORE_NAME else path
