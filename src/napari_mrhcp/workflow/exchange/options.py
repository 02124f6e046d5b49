"""The keyword arguments of an import."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.formats.annotations import MaskValues, Role, Units
from napari_mrhcp.formats.catalog import ChannelFiles

Labels = Literal["all", "groups", "none"]
CHOICES: dict[str, tuple[str, ...]] = {
    "labels": get_args(Labels),
    "role": get_args(Role),
    "units": get_args(Units),
    "values": get_args(MaskValues),
    "channel_files": get_args(ChannelFiles),
}
"""The values that each of these options can take."""


@dataclass(frozen=True)
class ImportOptions:
    """The keyword arguments of an import. `Project.import_` describes them."""

    images: str | Path | None = None
    labels: Labels = "all"
    complete: bool = False
    picked: bool = False
    mapping: Mapping[str, str | None] | None = None
    add_classes: bool = False
    classes: str | Path | None = None
    class_names: str | Path | None = None
    format: str | None = None
    role: Role | None = None
    axes: str | None = None
    plane: int | None = None
    scene: int | None = None
    units: Units | None = None
    values: MaskValues | None = None
    channel_files: ChannelFiles = "auto"
    reader: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (getattr(ImportOptions, name), *choices):
                listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
                raise MrhcpError(f"{name.capitalize()} must be {listed}, not {value!r}.")
