"""A study's figures for a paper: a dot for each cell, and distributions of size."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from numpy.typing import NDArray

from napari_mrhcp.evaluation.contrast_tables import interval, p_value
from napari_mrhcp.evaluation.contrasts import Contrast
from napari_mrhcp.evaluation.counts import NO_CONDITION, DensityUnit, Stratum

_COLORS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"
_ACROSS = 4
_BINS = 24


def cells(
    rows: Sequence[Stratum], conditions: Sequence[str], measure: str, tested: Sequence[Contrast]
) -> Figure:
    """A panel for each class: small dots for regions, large ones for subjects, a line for the mean.

    A subject's dot is the mean of its regions, each weighted by the measure's denominator.
    """
    unit, classes = rows[0].unit, [entry.name for entry in rows[0].classes]
    per = DensityUnit.suiting(rows)[unit]
    field, factor, title = {
        "share": ("share", 100, "Share of objects (%)"),
        "density": ("density", per.factor, f"Objects {per.name}"),
        "area_fraction": ("area_fraction", 100, "Area covered (%)"),
        "diameter": ("median_diameter", 1, f"Median diameter ({unit})"),
    }[measure]
    subjects: dict[str, dict[object, list[Stratum]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        subjects[row.condition or NO_CONDITION][row.subject or row.image].append(row)
    figure, panels = _panels(classes, 0.9 + 0.7 * max(len(conditions), 2), title)
    rng = np.random.default_rng(0)
    for column, axes in enumerate(panels):
        for place, condition in enumerate(conditions):
            own = list(subjects[condition].values())
            members = [row for each in own for row in each]
            values = factor * np.array([getattr(row.classes[column], field) for row in members])
            weights = np.array([_weight(row, column, measure) for row in members])
            _dots(axes, place, values, weights, np.array([*map(len, own)], int), rng)
        slanted = {"rotation": 30, "ha": "right"} if max(map(len, conditions)) > 8 else {}
        axes.set_xticks(range(len(conditions)), conditions, **slanted)
        axes.set(xlim=(-0.6, len(conditions) - 0.4), ylim=(0, 1.35 * max(axes.get_ylim()[1], 1e-9)))
        own_tests = [c for c in tested if (c.class_, c.measure) == (classes[column], measure)]
        if len(conditions) == 2 and own_tests and own_tests[0].test != "none":
            # The dots do not show what the labelling leaves uncertain, and the interval does.
            words = f"p {p_value(own_tests[0].p, '= ')}"
            words += f"\n95% CI of the difference:\n{interval(own_tests[0], factor)}"
            axes.text(0.5, 0.98, words, ha="center", va="top", size=7, transform=axes.transAxes)
    return figure


def sizes(diameters: Mapping[str, Mapping[str, NDArray]], unit: str) -> Figure:
    """A panel for each class, with a histogram of the diameters in each condition."""
    figure, panels = _panels(list(diameters), 2.3, "Share of the class (%)")
    every = np.concatenate([own for each in diameters.values() for own in each.values()])
    for axes, by_condition in zip(panels, diameters.values(), strict=True):
        own = np.concatenate(list(by_condition.values()))
        edges = np.linspace(0, max(np.quantile(every, 0.98), own.max(initial=0)), _BINS + 1)
        for (name, values), color in zip(by_condition.items(), cycle(_COLORS)):
            shares = 100 * np.histogram(values, edges)[0] / max(len(values), 1)
            axes.stairs(shares, edges, color=color, linewidth=1.3, label=name)
        counts = " and ".join(f"{len(values):,}" for values in by_condition.values())
        axes.set_xlabel(
            f"Diameter ({unit}), n = {counts}" if len(by_condition) < 3 else unit, size=8
        )
        axes.set(xlim=(0, edges[-1]), ylim=(0, max(axes.get_ylim()[1], 1)))
    names = list(next(iter(diameters.values())))
    if names != [NO_CONDITION]:
        figure.legend(panels[0].patches, names, loc="outside upper center", ncols=6, frameon=False)
    return figure


def _dots(
    axes: Axes,
    place: int,
    values: NDArray,
    weights: NDArray,
    regions: NDArray,
    rng: np.random.Generator,
) -> None:
    """One condition's dots. The values come subject by subject, each with so many `regions`."""
    count, subject = len(regions), np.arange(len(regions)).repeat(regions)
    offsets = place + np.linspace(-0.36, 0.36, count + 2)[1:-1]
    colors = to_rgba_array(_COLORS)[np.arange(count) % len(_COLORS)]
    jitter = rng.uniform(-0.3, 0.3, len(values)) / (count + 1) * (regions[subject] > 1)
    x = offsets[subject] + jitter
    axes.scatter(x, values, 9, colors[subject], alpha=0.45, linewidths=0, clip_on=False)
    weights = weights * np.isfinite(values)
    totals = np.bincount(subject, weights, count)
    if (known := totals > 0).any():
        means = np.bincount(subject, weights * np.nan_to_num(values))[known] / totals[known]
        axes.scatter(
            offsets[known], means, 42, colors[known], edgecolors="black", zorder=3, clip_on=False
        )
        axes.hlines(means.mean(), place - 0.36, place + 0.36, "black", linewidth=1.2)


def _weight(row: Stratum, column: int, measure: str) -> float:
    return {"share": row.objects, "diameter": row.classes[column].count}.get(measure, row.area)


def _panels(titles: Sequence[str], width: float, quantity: str) -> tuple[Figure, list[Axes]]:
    across = min(len(titles), _ACROSS)
    down = -(-len(titles) // across)
    figure = Figure((0.3 + width * across, 0.3 + 2.2 * down), layout="constrained")
    panels = [figure.add_subplot(down, across, place + 1) for place in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(title, size=9)
        axes.tick_params(labelsize=8)
    for axes in panels[::across]:
        axes.set_ylabel(quantity, size=9)
    return figure, panels
