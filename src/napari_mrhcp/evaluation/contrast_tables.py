"""The comparison of conditions as tables for people to read."""

from collections import defaultdict
from collections.abc import Sequence
from math import isnan

from napari_mrhcp.core.words import counted
from napari_mrhcp.evaluation.contrasts import ConditionComparison, Contrast
from napari_mrhcp.evaluation.counts import DensityUnit
from napari_mrhcp.evaluation.document import ReportTable
from napari_mrhcp.evaluation.tables import number, rounded

MEASURE_TITLES = {
    "density": "Density",
    "share": "Share of the objects",
    "area_fraction": "Area covered",
    "diameter": "Mean diameter",
}


def contrast_tables(found: ConditionComparison) -> list[ReportTable]:
    """A table for each measure and pair of conditions, with a row for each class."""
    groups = defaultdict(list)
    for contrast in found.comparisons:
        groups[contrast.measure, contrast.conditions].append(contrast)
    return [_table(own, found.replicate) for own in groups.values()]


def p_value(p: float, equals: str = "") -> str:
    """Such as "0.034" or "< 0.001"."""
    return "< 0.001" if p < 0.001 else equals + number(p, ".2g" if p < 0.1 else ".2f")


def interval(contrast: Contrast, factor: float) -> str:
    """The 95% interval of the difference, such as "−1.2 to 3.4"."""
    low, high = factor * contrast.low, factor * contrast.high
    return "–" if isnan(low) else f"{_signed(low)} to {_signed(high)}"


def _table(own: Sequence[Contrast], replicate: str) -> ReportTable:
    first = own[0]
    unit, factor = (first.unit, 1.0) if first.unit else ("%", 100.0)
    if first.unit == "per mm²":
        unit, factor = DensityUnit.of(sum(sum(c.means) / 2 for c in own), "µm")
    one, other = first.conditions
    header = ["Class", other, one, f"{one} − {other}", "95% interval", "p"]
    rows = [
        [
            c.class_,
            *(_signed(factor * value) for value in (*c.means[::-1], c.difference)),
            interval(c, factor),
            p_value(c.p),
        ]
        for c in own
    ]
    sides = [max(c.subjects[side] for c in own) for side in (1, 0)]
    note = f"Means over {sides[0]} and {counted(sides[1], replicate)}."
    if tests := {c.test for c in own} - {"none"}:
        name = "The paired t-test" if "paired" in tests else "Welch's t-test"
        note += f" {name}, with Benjamini and Hochberg's correction for the classes."
    return ReportTable(f"{MEASURE_TITLES[first.measure]} ({unit})", header, rows, note)


def _signed(value: float) -> str:
    """Without an exponent, since a difference may be minute beside its means."""
    size = round(abs(value), 4)
    return "−" * (value < 0 < size) + rounded(size)
