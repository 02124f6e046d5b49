"""The image files that one import is about, and how each of them is to be read.

Where a file does not name its axes, the first of these rules that applies settles them:

1. The user gives a letter for each axis. That also overrules the names in a file.
2. An axis that the image's mask has too is slices, and one that the mask lacks is channels.
3. An axis along which annotations name planes is slices or time points, as they say.
4. A last axis of up to 8 is channels, and any other axis of over 8 is slices.

Otherwise the import stops and asks.
"""

import re
from collections.abc import Callable, Collection
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.core.layout import ReadOptions
from napari_mrhcp.core.taxonomy import fold
from napari_mrhcp.core.words import counted
from napari_mrhcp.formats import channel_files
from napari_mrhcp.formats.images import ImageFile, is_image, open_file
from napari_mrhcp.formats.stack import UNNAMED

ChannelFiles = Literal["auto", "join", "separate"]
_SCENE_NUMBER = re.compile(r"(?:(?:scene|series)[ _\-#]*|#)(\d+)")


class Position(NamedTuple):
    """Where in an image file an annotation says that it lies. All count from 0."""

    plane: int | None = None
    """Our own number, which runs through all scenes."""
    t: int | None = None
    z: int | None = None
    number: int | None = None
    """ImageJ's number in the stack, which runs through channels, then slices, then frames."""


NOWHERE, FIRST_PLANE = Position(), Position(0)


class ImageCatalog:
    """Describes image files without keeping their pixels.

    `stored` gives the options with which the project reads a file, if it has that file.
    """

    def __init__(
        self,
        stored: Callable[[Path], ReadOptions | None],
        axes: str = "",
        joining: ChannelFiles = "auto",
        plane: int | None = None,
        scene: int | None = None,
    ) -> None:
        if axes and not (set("YX") <= set(axes) <= set("TZCYXS") and len(set(axes)) == len(axes)):
            raise MrhcpError(f"Axes are letters such as ZCYX, from T, Z, C, Y and X, not {axes!r}.")
        self.plane, self.scene = plane, scene
        """Where the user wants all objects, whatever their files say."""
        self.axes, self.axes_were_used = axes, False
        self.named: Collection[Path] = ()
        """The files that the user named one by one, which are joined only with each other."""
        self.ignored: Collection[Path] = ()
        self._stored, self._joining = cache(stored), joining
        self._files: dict[Path, ImageFile] = {}
        self._stem_less_channel = cache(partial(channel_files.without_channel, possible=True))
        self._groups = cache(self._groups_in)
        self._alike = cache(self._are_alike)

    def is_stored(self, path: Path) -> bool:
        return self._stored(path) is not None

    def may_be_channel(self, path: Path) -> bool:
        """Whether a part of the file's name could name a channel."""
        stem = path.stem
        return self._stem_less_channel(stem) != stem

    def is_further_channel(self, path: Path) -> bool:
        """Whether it holds a channel of an image that another file stands for."""
        return path in self._channel_group(path)[1:]

    def main_file(self, path: Path) -> Path:
        """The file that stands for an image whose channels or parts are in several."""
        group = self._channel_group(path)
        if group or self.is_stored(path):
            return group[0] if group else path
        parts = self.open(path).options.parts if path.suffix.lower().startswith(".tif") else ()
        files = sorted([path, *map(path.with_name, parts)])
        return next(filter(self.is_stored, files), files[0])

    def open(self, path: Path) -> ImageFile:
        if path not in self._files:
            others = [file.name for file in self._channel_group(path)[1:]]
            file = open_file(path, self._stored(path), channel_files=others, header_only=True)
            self._files[path] = file.without_pixels()
            if self.axes:
                self._apply_axes(file)
        return self._files[path]

    def settle(self, path: Path, axes: str) -> None:
        """Give names to the axes of a new image, as its annotations imply them."""
        options = self.open(path).options._replace(axes=axes)
        self._files[path] = open_file(path, options, header_only=True).without_pixels()

    def has_open_axes(self, path: Path) -> bool:
        stack = self.open(path).stack()
        unnamed = stack.size(UNNAMED) > 1 or stack.colours_guessed
        return unnamed and not self.is_stored(path)

    def locate(self, path: Path, position: Position, hint: str = "") -> int:
        """The plane at a position. `hint` is text that may name a scene."""
        file = self.open(path)
        if self.plane is not None:
            position = Position(self.plane)
        letters = "".join(axis for axis, _ in file.stack().long_axes)
        if any(position[:3]) and self.has_open_axes(path) and letters.count(UNNAMED) == 1:
            self.settle(path, letters.replace(UNNAMED, "T" if position.t else "Z"))
            file = self.open(path)
        if position.plane is not None:
            file.layout(position.plane)
            return position.plane
        scene = self.scene_of(path, hint)
        layout = file.layout(file.plane_at(scene, 0, 0) or 0)
        t, z = position.t or 0, position.z or 0
        if position.number is not None and not layout.is_only_plane:
            t, z = divmod(position.number // file.stack().size("C"), layout.slices)
        elif layout.times == 1 and not z:  # tools disagree on what a stack's one axis is
            t, z = 0, t
        elif layout.slices == 1 and not t:
            t, z = z, 0
        if (plane := file.plane_at(scene, t, z)) is None:
            said = f"slice {(position.z or 0) + 1} of time point {(position.t or 0) + 1}"
            if position.number is not None:
                said = f"position {position.number + 1} of a stack"
            raise MrhcpError(
                f"it has objects at {said}, but {path.name} has {counted(layout.slices, 'slice')} "
                f"and {counted(layout.times, 'time point')}.",
                remedy=Remedy.PLANE,
            )
        return plane

    def scene_of(self, path: Path, hint: str) -> int:
        """The scene that the user chose, or that a title such as `a.lif - Series003` names."""
        file = self.open(path)
        scenes = file.layout(0).scenes
        if scenes == 1:
            return 0
        scene, rest = self.scene, fold(hint).replace(fold(path.name), "")
        named = [(len(name), n) for n, name in file.scene_names().items() if fold(name) in rest]
        if scene is None and named:
            scene = max(named)[1]
        if scene is None and (number := _SCENE_NUMBER.search(rest)):
            scene = int(number[1]) - 1
        if scene is None or not 0 <= scene < scenes:
            raise MrhcpError(
                f"it does not say which of the {scenes} scenes of {path.name} it is about.",
                remedy=Remedy.SCENE,
            )
        return scene

    def _apply_axes(self, file: ImageFile) -> None:
        """The user's axes are for the files that have as many. Others keep their own."""
        stack = file.stack()
        if len(self.axes) not in (len(stack.axes), len(stack.long_axes)):
            return
        self.axes_were_used = True
        if not self.is_stored(file.path):
            self.settle(file.path, self.axes)
        elif stack.with_axes(self.axes).positions != stack.positions:
            raise MrhcpError(
                "the project has this image with other axes. Remove it, and import it again.",
                path=file.path,
            )

    def _channel_group(self, path: Path) -> list[Path]:
        """The files of an image's channels. What the project has stays as it is."""
        if not self.may_be_channel(path):
            return []
        for first in self._groups(path.parent, True).get(path, ()):
            if (stored := self._stored(first)) is not None:
                group = [first, *map(path.with_name, stored.channel_files)]
                if path in group:
                    return group if stored.channel_files else []
        group = self._groups(path.parent, self._joining == "join").get(path, [])
        chosen = (file for file in group if path not in self.named or file in self.named)
        group = [file for file in chosen if file not in self.ignored and not self.is_stored(file)]
        joined = self._joining != "separate" and len(group) > 1 and self._alike(tuple(group))
        return group if joined else []

    def _groups_in(self, folder: Path, possible: bool) -> dict[Path, list[Path]]:
        files = folder.iterdir() if possible else self._groups(folder, True)
        named = (path for path in filter(self.may_be_channel, files) if path.name[0] != ".")
        return channel_files.groups(filter(is_image, named), possible)

    def _are_alike(self, paths: tuple[Path, ...]) -> bool:
        """Whether these files have one channel each, and the same planes."""
        forms = set()
        for path in paths:
            stacks = [stack for stack, *_ in open_file(path, header_only=True).series]
            if any(stack.depth > 1 or stack.parts for stack in stacks):
                return False
            forms.add(tuple((stack.axes, stack.array.shape) for stack in stacks))
        return len(forms) == 1
