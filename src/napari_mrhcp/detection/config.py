"""A detector's settings, which are stored with its weights."""

from pathlib import Path
from typing import Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from napari_mrhcp.core.errors import MrhcpError

STRIDE = 32
"""The sides of a network's input are multiples of this."""
PADDING = 114
"""The grey that YOLO networks know as "outside the image"."""
MIN_SCALE, MAX_SCALE = 1 / 32, 8.0
OWN_SUFFIX = ".safetensors"
OverlapLimits = tuple[float, float, float]
"""How much of the smaller of two distinct objects the other may cover, where the other has up to
twice its area, up to five times, and more."""


class Epoch(BaseModel):
    """A point on the training curve."""

    model_config = ConfigDict(frozen=True)
    seconds: float
    seconds_left: float
    steps: int
    loss: float
    map50: float | None
    """On a few tiles of what was kept back. None once the detector learns from that too."""

    def __str__(self) -> str:
        text = f"{self.seconds / 60:5.1f} min  loss {self.loss:5.2f}"
        return text if self.map50 is None else f"{text}  mAP50 {self.map50:.3f}"


class DetectorConfig(BaseModel):
    """What a detector needs besides its weights: its classes, scale, tiles and thresholds.

    Lengths are in the network's pixels.
    """

    model_config = ConfigDict(frozen=True)
    classes: tuple[str, ...]
    scale: float = Field(default=1.0, ge=MIN_SCALE, le=MAX_SCALE)
    """Network pixels for each pixel of an image at `pixel_size_um`, or of unknown pixel size."""
    pixel_size_um: float | None = Field(default=None, gt=0)
    tile: int = Field(default=640, ge=STRIDE, le=4096)
    """The side of the network's usual input, from which the size of the tiles follows."""
    overlap: int = Field(default=128, ge=0)
    confidence: float = Field(default=0.25, gt=0, lt=1)
    """The least that a detection needs."""
    refined: bool = False
    """Its masks were trained beyond their boxes too, so they need not be cut there."""
    overlap_limits: OverlapLimits = (0.5, 0.5, 1.0)
    """Detections that overlap more are pieces of one object. Training sets them."""
    learning_rate_scale: float = Field(
        default=1.0, validation_alias=AliasChoices("learning_rate_scale", "pace")
    )
    """The share of the full learning rates at which it was trained."""
    trained_on: tuple[str, ...] | None = None
    """The keys of the images that it learnt from, if they are known."""
    curve: tuple[Epoch, ...] = ()

    @classmethod
    def of(cls, weights: Path) -> Self:
        """The config in one of our own weights files."""
        return cls.model_validate_json(notes_of(weights)["card"])

    @property
    def trained_here(self) -> bool:
        """Whether this program trained it, and so knows what it learnt from."""
        return self.trained_on is not None

    def updated(self, **changes: object) -> Self:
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
