"""How each row of a table is drawn: colour tells the class or set, and the line the status."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.arrays import alike
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.palette import label_colors, rgb
from napari_mrhcp.core.taxonomy import NO_LABEL
from napari_mrhcp.workflow.learning.table import InstanceTable

MODES = ("set", "class", "group", "status", "set size")
BAND = 8
"""The depth of the thickest line, in drawn pixels."""
_FAR, _CLOSE = 24, 60
"""The usual instance's width in drawn pixels, under which stripes are only noise and over which
lines are thicker."""
_DEPTHS = 2, 5
"""Of the rim and of the band within it."""
_STRIPE = 9
_PHASES = 12
_WHITE, _BLACK, _ALARM = "#ffffff", "#000000", "#ff2d55"
FLAG = "#fff200"
_BY_SIZE = (_ALARM, "#0072b2", "#e69f00", "#cc79a7", "#882255")


class LegendSection(Enum):
    """A section of the legend, with the opacities of the rim, the band within and the inside."""

    OPEN = "Needs review", 255, 255, 0
    UNLABELLED = "Not labelled yet", 255, 0, 0
    AUTO = "Auto-accepted", 255, 0, 0
    CONFIRMED = "Confirmed", 255, 80, 80
    ASIDE = "Set aside", 170, 0, 0

    @property
    def title(self) -> str:
        return self.value[0]


class OutlineStyle(NamedTuple):
    """One line of the legend: how the instances that it counts are drawn."""

    kind: LegendSection
    name: str
    colors: tuple[str, ...]
    """Drawn as stripes where there are several. "" is a gap."""

    def table(self, far: bool = False) -> NDArray[np.uint32]:
        """RGBA by depth (inside, band, rim) and by the phase of the stripes.

        From `far`, all that needs review has one plain line. An audit has only its rim.
        """
        _, rim, band, inside = self.kind.value
        stripes = [self.colors[phase % len(self.colors)] for phase in range(_PHASES)]
        flagged = self.kind is LegendSection.OPEN and (far or self.colors != (_WHITE, _BLACK))
        if self.kind is LegendSection.OPEN and (far or not flagged):
            band = 0
        layers = (stripes, inside), (stripes, band), ([FLAG] * _PHASES if flagged else stripes, rim)
        pixels = [[(*rgb(c or _BLACK), bool(c) * alpha) for c in row] for row, alpha in layers]
        return np.array(pixels, np.uint8).view(np.uint32).ravel()


class Coloring:
    """The colours of a table's instances: a code for each row, and a lookup table for each code."""

    def __init__(
        self, table: InstanceTable, mode: str, hidden: set[tuple[LegendSection, str]]
    ) -> None:
        self._table, self._mode, self._hidden = table, mode, hidden
        self.provisional = table.provisional
        self._colors = label_colors(table.taxonomy)
        self._names = {label: table.taxonomy.name(label) for label in self._colors}
        self.styles: dict[OutlineStyle, int] = {}
        self.codes = np.zeros(len(table) + 1, np.int32)
        """The background's 0, and then each row's."""
        self._tables = [np.zeros((2, 3 * _PHASES), np.uint32)]
        """For each code, from near and from far."""
        self.update(np.arange(len(table)))

    def counts(self) -> dict[OutlineStyle, int]:
        counts = np.bincount(self.codes, minlength=len(self._tables)).tolist()
        return {style: counts[code] for style, code in self.styles.items() if counts[code]}

    def shows(self, row: int) -> bool:
        return bool(self._tables[self.codes[row + 1]].any())

    def update(self, rows: NDArray[np.intp]) -> None:
        table = self._table
        guess = table.probabilities[rows].argmax(axis=1) if table.columns else rows * 0
        flags = (getattr(table, name)[rows] for name in ("status", "audit", "pending", "inside"))
        keys = np.vstack([*flags, table.label[rows], guess, np.packbits(table.sets[rows], 1).T])
        first, which = alike(keys.T)
        codes = [self._code(self._style(row)) for row in rows[first].tolist()]
        self.codes[rows + 1] = np.array(codes, np.int32)[which]

    def paint(
        self, owners: NDArray[np.int32], top: int, left: int, usual_width: float = _FAR
    ) -> NDArray[np.uint8]:
        """RGBA for a raster of rows plus one that starts at (top, left), less a margin of BAND.

        `usual_width` is that of the instances as they are drawn, in pixels.
        """
        far = usual_width < _FAR
        table = np.concatenate([both[int(far and self._mode == "set")] for both in self._tables])
        depths = (1, 3) if far else (3, BAND) if usual_width > _CLOSE else _DEPTHS
        return _paint(owners, self.codes, table, top + left, depths)

    def describe(self, row: int) -> str:
        """One line on a row, whatever the mode."""
        style = self._by_set(row)
        return f"{style.kind.title}: {style.name}"

    def _code(self, style: OutlineStyle) -> int:
        if style not in self.styles:
            self.styles[style] = len(self._tables)
            both = np.stack([style.table(), style.table(far=True)])
            self._tables.append(both * ((style.kind, style.name) not in self._hidden))
        return self.styles[style]

    def _by_set(self, row: int) -> OutlineStyle:
        table, label = self._table, int(self._table.label[row])
        status = Status(table.status[row])
        if table.pending[row]:
            return OutlineStyle(LegendSection.OPEN, "audit", (_WHITE, _BLACK))
        if table.blind[row]:
            return OutlineStyle(LegendSection.ASIDE, "skipped audit", (_WHITE, _BLACK))
        if status in (Status.REJECTED, Status.UNCLEAR):
            rest = ("", "") if status == Status.REJECTED else (_BLACK, "")
            return OutlineStyle(
                LegendSection.ASIDE, self._names[label], (self._colors[label], *rest)
            )
        if status in (Status.AUTO, Status.CONFIRMED):
            return self._of(
                [label], LegendSection.AUTO if status == Status.AUTO else LegendSection.CONFIRMED
            )
        if not table.inside[row]:
            return OutlineStyle(
                LegendSection.ASIDE, "outside the regions", (self._colors[NO_LABEL], "", "", "")
            )
        if status == Status.UNCLASSIFIED:
            name = f"some kind of {self._names[label]}" if label else "no class"
            return OutlineStyle(
                LegendSection.UNLABELLED, name, (self._colors[label], _BLACK) if label else (FLAG,)
            )
        members = [table.columns[column] for column in np.flatnonzero(table.sets[row])]
        if not members:
            return OutlineStyle(LegendSection.OPEN, "unusual: like no class", (_ALARM, _BLACK))
        style = self._of(members, LegendSection.OPEN)
        return style._replace(name=f"probably {style.name}") if len(members) == 1 else style

    def _style(self, row: int) -> OutlineStyle:
        table, style = self._table, self._by_set(row)
        flagged = style.kind is LegendSection.OPEN and not table.blind[row]
        if self._mode == "set" or not (
            flagged or style.kind in (LegendSection.AUTO, LegendSection.CONFIRMED)
        ):
            return style
        if self._mode == "status":
            color = {
                LegendSection.OPEN: "#d55e00",
                LegendSection.AUTO: "#0072b2",
                LegendSection.CONFIRMED: "#009e73",
            }
            return OutlineStyle(style.kind, "any class", (color[style.kind],))
        if self._mode == "set size":
            size = min(int(table.sets[row].sum()) if flagged else 1, len(_BY_SIZE) - 1)
            name = ("no class", "1 class", "2 classes", "3 classes", "4 or more classes")[size]
            return OutlineStyle(style.kind, name, (_BY_SIZE[size],))
        label = table.columns[table.probabilities[row].argmax()] if flagged else table.label[row]
        if self._mode == "group" and label > NO_LABEL:
            label = table.taxonomy.get(int(label)).group
        return self._of([int(label)], style.kind)

    def _of(self, labels: Iterable[int], kind: LegendSection) -> OutlineStyle:
        names, colors = zip(*((self._names[n], self._colors[n]) for n in labels), strict=True)
        return OutlineStyle(kind, " or ".join(names), colors)


def _paint(
    owners: NDArray,
    codes: NDArray,
    table: NDArray,
    offset: int = 0,
    depths: tuple[int, int] = _DEPTHS,
) -> NDArray[np.uint8]:
    """`table` holds each code's `OutlineStyle.table` in turn, and `offset` shifts the stripes."""
    height, width = (side - 2 * BAND for side in owners.shape)

    def shifted(down: int, across: int) -> NDArray:
        return owners[BAND + down :, BAND + across :][:height, :width]

    own = shifted(0, 0)

    def near_edge(depth: int) -> NDArray[np.uint8]:
        slant = round(0.7 * depth)
        steps = [(depth, 0), (0, depth), (slant, slant), (slant, -slant)]
        found = np.zeros(own.shape, bool)
        for down, across in steps:
            found |= own != shifted(down, across)
            found |= own != shifted(-down, -across)
        return found.view(np.uint8)

    diagonals = (np.arange(height + width) + offset) // _STRIPE % _PHASES
    phase = np.lib.stride_tricks.sliding_window_view(diagonals.astype(np.uint8), width)[:height]
    rim, band = map(near_edge, depths)
    place = np.maximum(2 * rim, band) * np.uint8(_PHASES) + phase
    pixels = table.take((codes * 3 * _PHASES).take(own) + place)
    return pixels.view(np.uint8).reshape(height, width, 4)


def swatch(style: OutlineStyle, height: int, width: int) -> NDArray[np.uint8]:
    """A box drawn as such an instance would be."""
    box = np.pad(np.ones((height, width), np.int32), BAND)
    return _paint(box, np.arange(2), np.concatenate([0 * style.table(), style.table()]))
