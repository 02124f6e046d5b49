"""One image in the widget's colours, as a figure with a legend and a scale bar."""

import math
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.lengths import length_in_words, round_length
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.review.brightness import display_plane
from napari_mrhcp.workflow.review.coloring import (
    BAND,
    Coloring,
    LegendSection,
    OutlineStyle,
    swatch,
)
from napari_mrhcp.workflow.review.footprints import Footprints
from napari_mrhcp.workflow.review.region_drawing import draw_regions
from napari_mrhcp.workflow.workspace import Workspace

_SIDE = 1600
"""The drawn pixels along the longer side. Lines have a fixed width in those."""
_STRIP = 100
_INCHES, _LEGEND_INCHES = 7, 3.6
_LEGEND_LINES = 34
_FONT_SIZE = 7.5
_FULL_SIZE_LETTERS, _MOST_LETTERS = 48, 76
"""A name is set smaller past the first length, and cut at the second."""


def overlay_figure(project: Workspace, table: InstanceTable) -> Figure:
    """The table's image with its outlines, beside a legend."""
    plane, coloring = display_plane(project, table.image), Coloring(table, "set", set())
    height, width = plane.shape
    shape = tuple(max(round(side * _SIDE / max(plane.shape)), 1) for side in plane.shape)
    centres = (np.arange(0.5, n) * side // n for n, side in zip(shape, plane.shape, strict=True))
    owners = Footprints.of(project, table, None).sample(*(each.astype(int) for each in centres))
    drawn = _scaled(plane, *shape).convert("RGBA")
    drawn.alpha_composite(Image.fromarray(coloring.paint(np.pad(owners, BAND), 0, 0)))
    scale = np.divide(shape, plane.shape)
    draw_regions(ImageDraw.Draw(drawn), table.image.regions, (0, 0, shape[0], shape[1]), scale)

    figure = Figure((_INCHES + _LEGEND_INCHES, _INCHES))
    share = _INCHES / (_INCHES + _LEGEND_INCHES)
    view = figure.add_axes((0, 0, share, 1))
    view.imshow(drawn, extent=(0, width, height, 0))
    view.set_axis_off()
    if plane.pixel_size_um:
        _scale_bar(view, plane, plane.pixel_size_um)
    _legend(figure.add_axes((share, 0, 1 - share, 1)), table.image.name, coloring.counts())
    return figure


def _scaled(plane: Plane, rows: int, columns: int) -> Image.Image:
    """Read strip by strip, so that a mosaic is never in memory at once."""
    height, width = plane.shape
    whole = Image.new("RGB", (columns, rows))
    for top, bottom in pairwise([*range(0, rows, _STRIP), rows]):
        start, stop = top * height / rows, bottom * height / rows
        first = int(start)
        strip = Image.fromarray(plane.rgb((first, 0, math.ceil(stop), width)))
        part = 0, start - first, width, stop - first
        whole.paste(strip.resize((columns, bottom - top), box=part), (0, top))
    return whole


def _scale_bar(axes: Axes, plane: Plane, pixel_size_um: float) -> None:
    _, _, height, width = plane.specimen
    length = round_length(width * pixel_size_um / 4)
    right, row = 0.96 * width, 0.96 * height
    left = right - length / pixel_size_um
    for color, thickness in ("black", 5), ("white", 3):
        axes.plot([left, right], [row, row], color, linewidth=thickness, solid_capstyle="butt")
    axes.annotate(
        length_in_words(length, pixel_size_um), ((left + right) / 2, row), (0, 8),
        textcoords="offset points", ha="center", color="white", bbox={"color": "black", "pad": 2},
    )  # fmt: skip


def _legend(axes: Axes, title: str, counts: dict[OutlineStyle, int]) -> None:
    """Section by section, the commonest looks that fit."""
    listed = sorted(counts, key=lambda look: -counts[look])[
        : _LEGEND_LINES - len(LegendSection) - 2
    ]
    lines: list[tuple[str, int, NDArray | None]] = [(title, sum(counts.values()), None)]
    for kind in LegendSection:
        if total := sum(count for look, count in counts.items() if look.kind is kind):
            lines.append((kind.title, total, None))
            lines += [(k.name, counts[k], swatch(k, 24, 42)) for k in listed if k.kind is kind]
    for line, (name, count, sample) in enumerate(lines, 1):
        style = {"va": "center", "weight": "bold" if sample is None else "normal"}
        short = name if len(name) <= _MOST_LETTERS else f"{name[: _MOST_LETTERS - 1]}…"
        size = _FONT_SIZE * _FULL_SIZE_LETTERS / max(len(short), _FULL_SIZE_LETTERS)
        axes.text(0.6 if sample is None else 2.3, line, short, size=size, **style)
        axes.text(17, line, f"{count:,}", ha="right", size=_FONT_SIZE, **style)
        if sample is not None:
            axes.imshow(sample, extent=(0.6, 2, line + 0.4, line - 0.4))
    axes.set(xlim=(0, _LEGEND_LINES * _LEGEND_INCHES / _INCHES), ylim=(_LEGEND_LINES, 0))
    axes.set_axis_off()
