"""What a front end needs to draw and arrange instances. Nothing here reads a project."""

from napari_mrhcp.workflow.review.browsing import Grouping, Order, Rows, Section, View
from napari_mrhcp.workflow.review.coloring import (
    BAND,
    FLAG,
    MODES,
    Coloring,
    LegendSection,
    OutlineStyle,
    swatch,
)
from napari_mrhcp.workflow.review.footprints import footprint
from napari_mrhcp.workflow.review.navigation import waiting
from napari_mrhcp.workflow.review.region_drawing import draw_regions
from napari_mrhcp.workflow.review.thumbnails import cut, edge, square_around

__all__ = [
    "BAND",
    "FLAG",
    "MODES",
    "Coloring",
    "Grouping",
    "LegendSection",
    "Order",
    "OutlineStyle",
    "Rows",
    "Section",
    "View",
    "cut",
    "draw_regions",
    "edge",
    "footprint",
    "square_around",
    "swatch",
    "waiting",
]
