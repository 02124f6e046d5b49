"""Lengths and pixel sizes, in the units that image files give."""

import math
from typing import Any

_MICROMETRES = {
    **dict.fromkeys(["m", "meter"], 1e6),
    **dict.fromkeys(["cm", "centimeter"], 1e4),
    **dict.fromkeys(["mm", "millimeter"], 1e3),
    **dict.fromkeys(["μm", "um", "\\u00b5m", "micron", "microns", "micrometer"], 1.0),
    **dict.fromkeys(["nm", "nanometer"], 1e-3),
    **dict.fromkeys(["å", "a", "\\u00c5", "angstrom"], 1e-4),
    **dict.fromkeys(["pm", "picometer"], 1e-6),
    "inch": 25_400.0,
}
_FINEST_NOMINAL_UM = 10.0


def micrometres(value: Any, unit: Any) -> float | None:
    """A length in µm, or None if it is no positive length."""
    length = float(value or 0) * _MICROMETRES.get(str(unit).strip().casefold(), 0)
    return length if 0 < length < math.inf else None


def square(x: float | None, y: float | None) -> float | None:
    """The pixel size, if both axes have the same to within 1%."""
    return x if x and y and math.isclose(x, y, rel_tol=0.01) else None


def from_resolution(x: float, y: float, unit: str) -> float | None:
    """The pixel size from pixels a unit. Up to 2,540 dpi, that is a screen's or a printer's."""
    size = square(micrometres(1 / x, unit), micrometres(1 / y, unit)) if x and y else None
    nominal = size and unit in ("inch", "cm", "centimeter") and size >= _FINEST_NOMINAL_UM
    return None if nominal else size
