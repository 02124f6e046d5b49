"""Lengths as people read them."""

import math


def round_length(longest: float) -> float:
    """The longest of 1, 2 or 5 times a power of ten that is no longer, for a scale bar."""
    decade = 10 ** math.floor(math.log10(longest))
    return decade * max(digit for digit in (1, 2, 5) if digit * decade <= longest * 1.001)


def length_in_words(length: float, pixel_size_um: float | None) -> str:
    """Such as "240 nm" or "7.5 µm" for a length in µm. With no pixel size, it is in pixels."""
    value, unit = length, "µm" if pixel_size_um else "px"
    if pixel_size_um and length < 1:
        value, unit = 1000 * length, "nm"
    return f"{value:,.0f} {unit}" if value >= 10 else f"{value:.2g} {unit}"
