"""How an image file is read, and where one plane lies in it."""

from pathlib import Path
from typing import NamedTuple

COLOURS = "red", "green", "blue"


class ReadOptions(NamedTuple):
    """What was settled about a file when it was imported, so that its pixels never change.

    The defaults are how format 1 of the store read every file.
    """

    axes: str = ""
    """A letter for each axis, in place of what the file says."""
    orientation: int = 1
    """The EXIF orientation that is applied. 1 is none."""
    raw: bool = False
    """Give the measured values: IMOD's bytes are unsigned, and a display table is ignored."""
    parts: tuple[str, ...] = ()
    """The other files of an OME-TIFF data set, which lie beside this one."""
    channel_files: tuple[str, ...] = ()
    """Files beside this one that hold the image's further channels."""

    def files(self, path: Path) -> list[Path]:
        """All the files of the image at this path, itself first."""
        return [path, *map(path.with_name, self.parts + self.channel_files)]


class PlaneLayout(NamedTuple):
    """A plane's scene, time point and slice, each counted from 0, and what else the scene has."""

    scene: int = 0
    t: int = 0
    z: int = 0
    scenes: int = 1
    times: int = 1
    slices: int = 1
    channels: tuple[str, ...] = ()
    """The name of each channel. Empty for an 8-bit grey picture."""
    orientation: int = 1
    """The file's EXIF orientation, whether or not it is applied."""

    @property
    def is_only_plane(self) -> bool:
        return self.scenes == self.times == self.slices == 1

    @property
    def stains(self) -> tuple[str, ...]:
        """The channels that are measurements of their own, as a picture's colours are not."""
        return () if self.channels == COLOURS else self.channels

    def describe(self) -> str:
        """Such as "scene 2, slice 5", counted from 1 as microscopes do. "" for a single plane."""
        axes = (
            ("scene", self.scene, self.scenes),
            ("time", self.t, self.times),
            ("slice", self.z, self.slices),
        )
        return ", ".join(f"{name} {index + 1}" for name, index, count in axes if count > 1)
