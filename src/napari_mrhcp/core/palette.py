"""The colours of groups and classes, shared by the widget and the figures."""

import colorsys

from napari_mrhcp.core.taxonomy import CANNOT_TELL, NO_LABEL, NOT_OBJECT, Taxonomy

# Okabe and Ito's colours, then Tol's: both stay apart under the common kinds of colour blindness.
_GROUP_COLORS = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00",
    "#7b5cd6", "#999933", "#44aa99", "#882255",
)  # fmt: skip
_VERDICT_COLORS = {NO_LABEL: "#d9d9d9", NOT_OBJECT: "#555555", CANNOT_TELL: "#9a9a9a"}
_LIGHTNESS = 0.28, 0.74
_HUE_SPREAD = 0.07
_MOST_SATURATION = 0.8


def label_colors(taxonomy: Taxonomy) -> dict[int, str]:
    """`#rrggbb` for each class, group and verdict. A group's classes differ mostly in lightness."""
    colors = dict(_VERDICT_COLORS)
    for index, group in enumerate(taxonomy.groups):
        colors[group.id] = base = _GROUP_COLORS[index % len(_GROUP_COLORS)]
        members = [entry for entry in taxonomy.classes if entry.group == group.id]
        for place, entry in enumerate(members):
            shade = _shade(base, place / (len(members) - 1)) if len(members) > 1 else base
            colors[entry.id] = entry.color or shade
    for label in taxonomy.retired:
        colors[label] = colors[taxonomy.allowed(label)[0]]
    return colors


def rgb(color: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(color[1:])
    return red, green, blue


def _shade(color: str, position: float) -> str:
    hue, _, saturation = colorsys.rgb_to_hls(*(value / 255 for value in rgb(color)))
    lightness = _LIGHTNESS[0] + position * (_LIGHTNESS[1] - _LIGHTNESS[0])
    hue -= (position - 0.5) * _HUE_SPREAD  # away from yellow, which marks what needs review
    shade = colorsys.hls_to_rgb(hue % 1, lightness, min(saturation, _MOST_SATURATION))
    return "#" + bytes(round(255 * value) for value in shade).hex()
