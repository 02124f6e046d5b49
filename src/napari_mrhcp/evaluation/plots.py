"""The results as figures. They use no pyplot, so any thread may draw them."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.ticker import LogLocator, NullFormatter, PercentFormatter, StrMethodFormatter
from numpy.typing import NDArray

from napari_mrhcp.evaluation.comparison import Comparison
from napari_mrhcp.evaluation.counts import Stratum
from napari_mrhcp.evaluation.document import ReportFigure

_SCREEN_DPI = 88
_MOST_TO_ANNOTATE = 20
_OTHER_SCRIPTS = (
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic", "Nirmala UI"),
    *("Arial Unicode MS", "Hiragino Sans GB", "Noto Sans CJK JP", "Droid Sans Fallback"),
)
"""Fonts of Windows, macOS and Linux, for the letters of names that matplotlib's own lacks."""


def encoded(figure: Figure, file_format: str, dpi: int) -> bytes:
    """The figure as the content of a PNG, PDF or SVG file."""
    installed = {font.name for font in fontManager.ttflist}
    families = ["DejaVu Sans", *(family for family in _OTHER_SCRIPTS if family in installed)]
    families.append("sans-serif")
    for label in figure.findobj(Text):
        if label.get_fontweight() == "normal" or not label.get_text().isascii():
            label.set_fontfamily(families)  # matplotlib complains of each that has no bold
        label.set_parse_math(False)  # a class's name may hold dollar signs
    stream = io.BytesIO()
    with rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):  # text that can be edited
        figure.savefig(stream, format=file_format, dpi=dpi)
    return stream.getvalue()


def for_report(title: str, figure: Figure, note: str = "") -> ReportFigure:
    """Render a figure as a block of the report."""
    width = round(figure.get_figwidth() * _SCREEN_DPI)
    return ReportFigure(title, encoded(figure, "png", 140), width, note)


def counts(stratum: Stratum, colors: Sequence[str]) -> Figure:
    """A bar for each class, with its interval."""
    figure, axes = _figure(8, 0.9 + 0.27 * len(colors))
    count, low, high = np.array([(c.count, c.low, c.high) for c in stratum.classes]).T
    reach = np.clip([count - low, high - count], 0, None) if stratum.audits else None
    axes.barh([c.name for c in stratum.classes], count, xerr=reach, color=colors)
    axes.set(xlabel="Objects", ylim=(len(colors) - 0.4, -0.6))
    return figure


def methods(found: Comparison) -> Figure:
    """Coverage against set size, and accuracy against confidence."""
    figure, (frontier, calibration) = _figure(10, 4, columns=2)
    for method, marker in zip(found.methods, cycle("osv^D<>P")):
        points = np.array([(m.coverage, m.mean_size) for m in method.frontier]).T
        width = 2.5 if method.name == "mrhcp" else 1
        frontier.plot(*points, marker=marker, markersize=4, linewidth=width, label=method.title)
    frontier.set(xlabel="Coverage", ylabel="Mean set size", yscale="log")
    frontier.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    frontier.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    frontier.yaxis.set_minor_formatter(NullFormatter())
    frontier.legend(frameon=False, fontsize=8, ncols=2)
    confidence, accuracy, share = np.transpose(found.confidence_bins)
    calibration.plot([0, 1], [0, 1], color="0.7", linewidth=1, zorder=0)
    calibration.scatter(confidence, accuracy, 8 + 400 * share)
    calibration.set(xlabel="Probability of the likeliest class", ylabel="Share right")
    for axis in frontier.xaxis, calibration.xaxis, calibration.yaxis:
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def confusion(matrix: NDArray, names: Sequence[str]) -> Figure:
    """A confusion matrix, shaded by the share of each true class."""
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    figure, axes = _heat_map(shares, names, "Blues", 0, "Share of the true class")
    axes.set(xlabel="Likeliest class", ylabel="True class")
    for row, column in np.argwhere(matrix) if len(names) <= _MOST_TO_ANNOTATE else ():
        color = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, matrix[row, column], ha="center", va="center", color=color, size=7)
    return figure


def correlations(values: NDArray, names: Sequence[str]) -> Figure:
    """A heat map of the columns' rank correlations, since sizes are far from normal."""
    from scipy.stats import rankdata

    ranks = rankdata(values, axis=0) - (len(values) + 1) / 2
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-12
    return _heat_map(ranks.T @ ranks, names, "RdBu_r", -1, "Spearman's correlation")[0]


def feature_map(points: Mapping[str, NDArray], colors: Mapping[str, str]) -> Figure:
    """A scatter plot of each class's (n, 2) positions."""
    figure, axes = _figure(8, 5)
    for (name, own), marker in zip(points.items(), cycle("os^Dv")):
        axes.scatter(*own.T, 9, colors[name], marker=marker, linewidths=0, zorder=1 / len(own))
    axes.set(xlabel="First principal component", ylabel="Second principal component")
    figure.legend(
        axes.collections, list(points), loc="outside right upper", frameon=False, markerscale=2
    )
    return figure


def montage(crops: Mapping[str, Sequence[NDArray]], across: int) -> Figure:
    """Each class's pictures, which are all of one size, in rows of `across` under its name."""
    rows = [-(-len(own) // across) for own in crops.values()]
    figure = Figure((0.8 * across, 0.8 * sum(rows) + 0.32 * len(rows)), layout="constrained")
    panels = figure.subplots(len(rows), squeeze=False, height_ratios=rows)[:, 0]
    for axes, count, (name, own) in zip(panels, rows, crops.items(), strict=True):
        padding = (0, count * across - len(own)), (1, 1), (1, 1), (0, 0)
        tiles = np.pad(own, padding, constant_values=255)
        axes.imshow(np.vstack([np.hstack(list(line)) for line in np.split(tiles, count)]))
        axes.set_title(name, loc="left", size=10, pad=3)
        axes.set_axis_off()
    return figure


def _figure(width: float, height: float, columns: int = 1) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    panels = figure.subplots(ncols=columns)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _heat_map(
    values: NDArray, names: Sequence[str], colors: str, lowest: float, meaning: str
) -> tuple[Figure, Axes]:
    side = min(3.2 + 0.2 * len(names), 12)
    figure, axes = _figure(side + 1.2, side)
    image = axes.imshow(values, colors, vmin=lowest, vmax=1)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", size=8)
    axes.set_yticks(range(len(names)), names, size=8)
    figure.colorbar(image, label=meaning, shrink=0.7)
    return figure, axes
