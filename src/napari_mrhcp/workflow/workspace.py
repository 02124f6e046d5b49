"""A project's folder: its store, its cache and the way to its images' pixels."""

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from napari_mrhcp.core.errors import (
    ChangedImageError,
    DamagedStoreError,
    MissingImageError,
    MrhcpError,
    ProjectNotFoundError,
)
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.layout import PlaneLayout, ReadOptions
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.formats import digests
from napari_mrhcp.store import backups, history, images, instance_cache, records
from napari_mrhcp.store.cache import Cache
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.instances import State, StoredInstances
from napari_mrhcp.store.restoring import Restored, restore

if TYPE_CHECKING:
    from napari_mrhcp.formats.images import ImageFile

STORE_NAME = "project.mrhcp"
ImageRef = Image | int | str | Path
"""An image of the project: itself, its id, its file name or its path."""


class Workspace:
    """A project's folder, store, cache and images, on which the workflow's functions act."""

    scheduler: str | None = None
    """The Dask cluster for work on many images. `batches.on_cluster` sets it for one call."""

    def __init__(self, folder: str | Path) -> None:
        """Open the project in a folder."""
        self.folder = project_folder(folder)
        if not (self.folder / STORE_NAME).is_file():
            _refuse_if_backed_up(self.folder / STORE_NAME)
            raise ProjectNotFoundError("not a project.", path=folder)
        self.db = backups.open_store(self.folder / STORE_NAME)
        self.cache = Cache(self.folder / "cache" / "arrays.sqlite", self.db)
        self._planes = lru_cache(maxsize=4)(self._open_plane)
        self._files = lru_cache(maxsize=4)(_open_checked)
        self._digests = lru_cache(maxsize=64)(
            lambda path, reading, _: digests.digest(path, reading)
        )
        self._described = lru_cache(maxsize=4)(_description)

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
        return restore(project_folder(folder) / STORE_NAME)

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
        self, summary: str, *, undoable: bool = True, reader: str | None = None
    ) -> AbstractContextManager[history.Entry]:
        return history.entry(self.db, summary, undoable=undoable, author=reader)

    def images(self, which: Iterable[ImageRef] | None = None) -> list[Image]:
        """The images as they are stored now.

        Parameters
        ----------
        which : list, optional
            Names, paths or ids. A file's name gives all of its planes. Default: every image.
        """
        return (
            images.select(self.db)
            if which is None
            else [i for ref in which for i in self._named(ref)]
        )

    def image(self, ref: ImageRef) -> Image:
        """The image as it is stored now.

        Parameters
        ----------
        ref : str, Path, int or Image
            Its name, its path, its id or an earlier `Image`.
        """
        image, *others = self._named(ref)
        if others:
            raise MrhcpError(f"{ref}: it has {len(others) + 1} planes. Give the id of one.")
        return image

    def _named(self, ref: ImageRef) -> list[Image]:
        """One image, or all planes of the file that is named."""
        if isinstance(ref, str | Path):
            found = images.select(self.db, "name = ?", Path(ref).name)
            if not found and str(ref).isdecimal():
                return self._named(int(str(ref)))
            if len(found) > 1 or len(Path(ref).parts) > 1:
                found = [i for i in found if self.path(i) == Path(ref).resolve()] or found
        else:
            found = images.select(self.db, "id = ?", ref.id if isinstance(ref, Image) else int(ref))
        if not found:
            raise MrhcpError(f"{ref}: the project has no such image.")
        if len({image.path for image in found}) > 1:
            raise MrhcpError(f"{ref}: {len(found)} images have this name. Give its path or its id.")
        return found

    def stored_instances(self, image: Image, *states: State) -> StoredInstances:
        """Like `store.instances.of_image`, but cached until the image changes, so much quicker."""
        return instance_cache.cached(self.db, self.cache, [image.id], *states)[0]

    def path(self, image: Image) -> Path:
        """Where the image's file is, whether the project moved with it or without.

        Parameters
        ----------
        image : Image
        """
        beside = (self.folder / image.path).resolve()
        return beside if beside.exists() else Path(image.last_seen)

    def plane(self, ref: ImageRef) -> Plane:
        """The image's pixels, checked against what was imported.

        Parameters
        ----------
        ref : str, Path, int or Image
            Its name, its path, its id or an earlier `Image`.
        """
        image = ref if isinstance(ref, Image) else self.image(ref)
        channels = tuple(image.channels) if image.channels else None
        settings = image.pixel_size_um, channels, image.bar_rows
        return self._planes(self.path(image), image.plane, image.digest, image.reading, *settings)

    def problem_with(self, image: Image) -> str:
        """Why the image's pixels cannot be read, or ""."""
        try:
            self.plane(image)
        except MrhcpError as error:
            return str(error)
        return ""

    def has_file(self, image: Image) -> bool:
        """Whether `path` exists. Most files are where they were last seen, which is quick."""
        return Path(image.last_seen).exists() or self.path(image).exists()

    def missing(self, images: Sequence[Image]) -> set[int]:
        """The ids of those that have no file. Where that is most, a folder has moved: it fails."""
        gone = [image for image in images if not self.has_file(image)]
        if 2 * len(gone) > len(images):
            raise _missing(self.path(gone[0]))
        return {image.id for image in gone}

    def layout(self, image: Image) -> PlaneLayout:
        """The image's scene, time point and slice. If its file is away, its plane is a slice."""
        if image.layout:
            return image.layout
        try:
            return self._described(self.path(image), image.reading).layout(image.plane)
        except MrhcpError:
            slices = self.db.value(
                "SELECT max(plane) + 1 FROM images WHERE digest = ?", image.digest
            )
            return PlaneLayout(z=image.plane, slices=slices)

    def stored_reading(self, path: Path) -> ReadOptions | None:
        """How the project reads this file or a copy of it, if it has either."""
        path = path.resolve()
        for reading in images.readings(self.db, path.name):
            others = reading.files(path)[1:]
            content = self._digest(path, reading) if all(map(Path.exists, others)) else ""
            if self._likely(path, content, reading):
                return reading
        return None

    def inspect(self, path: str | Path, plane: int = 0) -> Image:
        """The stored image of a file's plane, or a new one whose id is 0. Nothing is stored.

        Parameters
        ----------
        path : str or Path
        plane : int
            Counted from 0.
        """
        file = self._describe(Path(path))
        file.layout(plane)
        return self.planes_of(file, [plane])[0]

    def inspect_all(self, path: str | Path) -> list[Image]:
        """`inspect` for every plane. A new file must say what its axes are."""
        file = self._describe(Path(path))
        if self.stored_reading(file.path) is None:
            file.check_axes()
        return self.planes_of(file)

    def planes_of(self, file: "ImageFile", planes: Iterable[int] | None = None) -> list[Image]:
        """The stored or new image of each of an opened file's planes. Moved ones are relinked."""
        path, reading = file.path.resolve(), file.options
        content, found = self._digest(path, reading), {}
        for known in self._likely(path, content, reading):
            if self.path(known) == path:
                if known.digest != content and not digests.matches(path, reading, known.digest):
                    raise _changed(path)
                found[known.plane], content = known, known.digest
            elif known.digest == content and not self.has_file(known):
                found[known.plane] = self.located(known, path)
                images.relocate(self.db, found[known.plane])
        place = path.name, self.relative(path), str(path)
        chosen = range(file.planes) if planes is None else planes
        return [found.get(n) or new_image(file, n, *place, content) for n in chosen]

    def add_image(
        self, source: str | Path | Plane, *, plane: int = 0, name: str = "image"
    ) -> Image:
        """Add one file's plane, or pixels that have no file.

        Parameters
        ----------
        source : str, Path or Plane
        plane : int
            Which of the file's planes, counted from 0.
        name : str
            For pixels with no file: the name under which the project saves them.
        """
        path = self._save(source, name) if isinstance(source, Plane) else source
        image = self.inspect(path, plane)
        if image.id:
            return image
        with self.entry(f"Add {image.name}") as entry:
            return images.add(entry, image)

    def with_path(self, image: Image, path: Path) -> Image:
        return image._replace(path=self.relative(path), last_seen=str(path))

    def located(self, image: Image, path: Path) -> Image:
        """The image with this file as its own, for `store.images.relocate`."""
        return self.with_path(image, path)._replace(digest=self._digest(path, image.reading))

    def version_folder(self, kind: Literal["model", "detector"], name: str) -> Path:
        return self.folder / f"{kind}s" / Path(name).name

    @contextmanager
    def new_version(self, kind: Literal["model", "detector"]) -> Iterator[Path]:
        """An empty folder to fill. A record that names it then makes it a version."""
        with atomic(self.version_folder(kind, uuid.uuid4().hex[:12])) as draft:
            draft.mkdir()
            yield draft

    def relative(self, path: Path) -> str:
        """A resolved path as the store keeps it: from the project's folder, where possible."""
        same_drive = path.anchor == self.folder.anchor
        return Path(os.path.relpath(path, self.folder) if same_drive else path).as_posix()

    def _likely(self, path: Path, content: str, reading: ReadOptions) -> list[Image]:
        """The images that were read in this way from this path, or from a copy of its file."""
        clues = path.name, content, self.relative(path), str(path)
        found = images.select(
            self.db, "name = ? AND (digest = ? OR path = ? OR last_seen = ?)", *clues
        )
        return [image for image in found if image.reading == reading]

    def _describe(self, path: Path) -> "ImageFile":
        from napari_mrhcp.formats.images import open_file

        if not path.exists():
            raise MrhcpError("no such file.", path=path.resolve())
        return open_file(path.resolve(), self.stored_reading(path), header_only=True)

    def _digest(self, path: Path, reading: ReadOptions) -> str:
        return self._digests(path, reading, _stamps(path, reading))

    def _open_plane(
        self,
        path: Path,
        plane: int,
        content: str,
        reading: ReadOptions,
        pixel_size_um: float | None,
        channels: tuple[int, ...] | None,
        bar_rows: int,
    ) -> Plane:
        pixels = self._files(path, content, reading, _stamps(path, reading)).read(plane)
        return replace(pixels, pixel_size_um=pixel_size_um, channels=channels, bar_rows=bar_rows)

    def _save(self, plane: Plane, name: str) -> Path:
        from napari_mrhcp.formats.filenames import portable
        from napari_mrhcp.formats.images import save_image

        stem = portable(re.sub(r"[^\w\- ]", "_", name).strip()[:80] or "image")
        with atomic(self.folder / "images" / uuid.uuid4().hex[:12]) as draft:
            draft.mkdir()
            save_image(draft / f"{stem}.tif", plane)
        saved = self.folder / "images" / draft.name / f"{stem}.tif"
        for known in images.select(
            self.db, "name = ? AND digest = ?", saved.name, digests.digest(saved)
        ):
            shutil.rmtree(saved.parent)
            return self.path(known)
        return saved


def new_image(
    file: "ImageFile", plane: int, name: str, path: str, last_seen: str, digest: str
) -> Image:
    """An image that is not stored yet, with what its file says about it."""
    stack = file.stack(plane)
    return Image(
        name, path, last_seen, plane, digest, *stack.shape,
        pixel_size_um=stack.pixel_size_um, bar_rows=stack.bar_rows,
        slice_um=stack.slice_um, reading=file.options, layout=file.layout(plane),
    )  # fmt: skip


def _stamps(path: Path, reading: ReadOptions) -> tuple[object, ...]:
    """Differs once any of an image's files may have changed."""
    from napari_mrhcp.formats.images import stamp

    files = reading.files(path)
    if lost := [file for file in files if not file.exists()]:
        raise _missing(lost[0])
    return tuple(map(stamp, files))


def _open_checked(path: Path, content: str, reading: ReadOptions, _stamps: object) -> "ImageFile":
    from napari_mrhcp.formats.images import open_file

    if not digests.matches(path, reading, content):
        raise _changed(path)
    return open_file(path, reading)


def _description(path: Path, reading: ReadOptions) -> "ImageFile":
    from napari_mrhcp.formats.images import open_file

    return open_file(path, reading, header_only=True).without_pixels()


def _missing(path: Path) -> MissingImageError:
    return MissingImageError("the image is missing.", path=path)


def _changed(path: Path) -> ChangedImageError:
    return ChangedImageError("the image has changed since it was imported.", path=path)


def _refuse_if_backed_up(store: Path) -> None:
    if backups.copies(store):
        raise DamagedStoreError("the store is missing.", path=store)


def project_folder(folder: str | Path) -> Path:
    path = Path(folder).resolve()
    return path.parent if path.name == STORE_NAME else path
