"""What must be known about a network to run it as it was trained."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from napari_mrhcp.core.errors import MrhcpError

STRIDE = 32
"""The sides of a network's input are multiples of this."""
PADDING = 114
"""The grey that YOLO networks know as "outside the image"."""
MIN_SCALE, MAX_SCALE = 1 / 32, 8.0
OWN_SUFFIX = ".safetensors"


class Epoch(BaseModel):
    """A point on the training curve."""

    model_config = ConfigDict(frozen=True)
    seconds: float
    seconds_left: float
    steps: int
    loss: float
    map50: float
    """On a few tiles of what was kept back."""

    def __str__(self) -> str:
        return f"{self.seconds / 60:5.1f} min  loss {self.loss:5.2f}  mAP50 {self.map50:.3f}"


class Card(BaseModel):
    """Lengths are in the network's pixels."""

    model_config = ConfigDict(frozen=True)
    classes: tuple[str, ...]
    scale: float = Field(default=1.0, ge=MIN_SCALE, le=MAX_SCALE)
    """Network pixels for each pixel of an image at `pixel_size_um`, or of unknown pixel size."""
    pixel_size_um: float | None = Field(default=None, gt=0)
    tile: int = Field(default=640, ge=STRIDE, le=4096)
    """The longest step from one tile to the next."""
    overlap: int = Field(default=128, ge=0)
    confidence: float = Field(default=0.25, gt=0, lt=1)
    """The least that a detection needs."""
    pace: float = 1.0
    """The share of the full learning rates at which it was trained."""
    trained_on: tuple[str, ...] | None = None
    """The keys of the images that it learnt from, if they are known."""
    curve: tuple[Epoch, ...] = ()

    @classmethod
    def of(cls, weights: Path) -> Self:
        """The card in one of our own weights files."""
        return cls.model_validate_json(notes_of(weights)["card"])

    def but(self, **changes: object) -> Self:
        return self.model_validate(self.model_dump() | changes)

    def scale_for(self, pixel_size_um: float | None) -> float:
        if not (self.pixel_size_um and pixel_size_um):
            return self.scale
        scale = self.scale * pixel_size_um / self.pixel_size_um
        if not MIN_SCALE <= scale <= MAX_SCALE:
            raise MrhcpError(
                f"A pixel size of {pixel_size_um:.3g} µm is too far from the detector's "
                f"{self.pixel_size_um:.3g} µm. Correct it, or train on images like this one."
            )
        return scale


def notes_of(weights: Path) -> dict[str, str]:
    from safetensors import safe_open

    with safe_open(weights, "numpy") as file:
        return file.metadata()
