"""The overlay and the legend, and layers of every kind."""

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QToolTip

from napari_mrhcp import Project
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.palette import label_colors, rgb
from tests import blobs

PIXELS, OUTLINES, _ = blobs.draw(5, side=4)
LABELS = sum(n * shape.window(0, 0, *PIXELS.shape) for n, shape in enumerate(OUTLINES, 1))


def drawn(dock, row):
    """The overlay's finest pixels over an instance's box."""
    finest, session = dock.overlay.layer.data[0], dock.session
    zoom = finest.shape[0] // session.image.height
    top, left, bottom, right = zoom * session.footprints.boxes[:, row]
    return finest[top:bottom, left:right]


def colors(pixels):
    return {tuple(color) for color in pixels[pixels[..., 3] == 255][:, :3].tolist()}


def test_colour_tells_the_class_or_set_and_the_line_the_status(dock, session, project, settle):
    project.calibrate(coverage=0.98)
    session.update()
    settle()
    table, palette = session.table, label_colors(project.taxonomy)
    auto = np.flatnonzero((table.status == Status.AUTO) & ~table.audit)[0]
    flagged = np.flatnonzero((table.sets.sum(axis=1) == 2) & ~table.audit)[0]
    assert colors(drawn(dock, flagged)) > {rgb(palette[c]) for c in table.label_set(flagged)}
    before, label = drawn(dock, auto), int(table.label[auto])
    session.decide({int(table.ids[auto]): label}, "picked")
    after = drawn(dock, auto)
    assert colors(before) == colors(after) == {rgb(palette[label])}
    middle = len(after) // 2, len(after) // 2, 3
    assert before[middle] == 0 < after[middle] < 128


def test_the_legend_counts_filters_and_changes_the_colours(user, dock, session, settle):
    table, tree = session.table, dock.legend.tree
    auto = np.flatnonzero((table.status == Status.AUTO) & ~table.audit)

    def section(title):
        return tree.findItems(title, Qt.MatchFlag.MatchExactly)[0]

    def lines(title):
        items = map(section(title).child, range(section(title).childCount()))
        return {item.text(0): int(item.text(1)) for item in items}

    names = [session.project.taxonomy.name(label) for label in table.label[auto].tolist()]
    assert lines("Auto-accepted") == {name: names.count(name) for name in names}
    assert int(section("Needs review").text(1)) == table.open.sum()
    tick = tree.visualItemRect(section("Auto-accepted")).adjusted(10, 0, 0, 0)
    tick.setWidth(1)
    QTest.mouseClick(tree.viewport(), Qt.MouseButton.LeftButton, pos=tick.center())
    settle()
    assert not drawn(dock, auto[0]).any() and drawn(dock, table.queue()[0]).any()
    user.press("Show all")
    assert drawn(dock, auto[0]).any()
    for mode, expected in ("group", {"Dark", "Pale"}), ("set size", {"1 class"}):
        dock.legend.mode.setCurrentText(f"Colour by {mode}")
        assert lines("Auto-accepted").keys() == expected
    dock.legend.mode.setCurrentText("Colour by status")
    assert len(set.union(*(colors(drawn(dock, row)) for row in auto))) == 1


def test_hovering_names_the_set(user, session, qtbot):
    table = session.table
    row = np.flatnonzero((table.status == Status.AUTO) & ~table.audit)[0]
    world = session.to_world(table.stored["y"][row], table.stored["x"][row])
    QTest.mouseMove(
        user.canvas.window().windowHandle(),
        user.canvas.mapTo(user.canvas.window(), user.on_canvas(world)),
    )
    name = session.project.taxonomy.name(int(table.label[row]))
    qtbot.waitUntil(lambda: f"Auto-accepted: {name}" in QToolTip.text())


LAYERS = {
    "moved": (PIXELS, {"scale": (0.5, 0.8), "translate": (40, -7), "rotate": 30}),
    "rgb": (np.dstack([PIXELS] * 3), {"rgb": True, "scale": (2, 2), "units": ("um", "um")}),
    "channels": (np.stack([PIXELS] * 2), {"channel_axis": 0}),
    "multiscale": ([PIXELS, PIXELS[::2, ::2]], {"multiscale": True}),
    "stack": (np.stack([0 * PIXELS, PIXELS, 0 * PIXELS]), {"scale": (3, 1, 1)}),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_clicks_and_outlines_land_on_the_right_instance(user, viewer, dock, blank, settle, kind):
    data, options = LAYERS[kind]
    viewer.add_image(data, **options)
    layer, session = viewer.layers[-1], dock.session
    labels = viewer.add_labels(LABELS, units=layer.units[-2:])
    session.open(Project(blank.folder))
    settle()
    user.press("Use the layer")
    settle()
    viewer.layers.remove(labels)
    assert np.array_equal(session.plane.read()[..., 0], PIXELS)
    layer.translate = layer.translate + np.r_[[0] * (layer.ndim - 2), 5, 9]
    viewer.reset_view()
    overlay = dock.overlay.layer
    for shape in OUTLINES[::5]:
        world = layer.data_to_world((*session.slice.index, *shape.centre))
        user.click(world)
        assert blank.outlines(session.selection)[0].box == shape.box
    last = np.array(PIXELS.shape) - 0.5
    corner = overlay.data_to_world(np.array(overlay.data[0].shape[:2]) - 0.5)
    assert corner == pytest.approx(layer.data_to_world((*session.slice.index, *last))[-2:])


def test_each_plane_of_a_stack_file_is_its_own_image(user, viewer, dock, blank, settle, tmp_path):
    stack = np.stack([PIXELS, PIXELS // 2, PIXELS // 3, PIXELS // 4, PIXELS // 5])
    tifffile.imwrite(tmp_path / "stack.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    viewer.open(tmp_path / "stack.tif", plugin="napari")
    viewer.add_labels(LABELS)
    viewer.dims.set_current_step(0, 3)
    session = dock.session
    session.open(Project(blank.folder))
    settle()
    user.press("Use the layer")
    settle()
    assert not dock.message.text()
    [image] = blank.images()
    assert (blank.path(image), image.plane) == (tmp_path / "stack.tif", 3)
    viewer.dims.set_current_step(0, 1)
    settle()
    assert session.table is None and not dock.overlay.layer.data[-3][:, :].any()
    session.show(image)
    settle()
    assert viewer.dims.current_step[0] == 3 and len(session.table) == len(OUTLINES)


def test_renaming_or_deleting_our_layers_breaks_nothing(user, viewer, dock, session, settle):
    image = session.image
    for layer in viewer.layers:
        layer.name = f"<i>{layer.name}"
    assert dock.chooser.currentText() == f"<i>{image.name}"
    user.press("Review next")
    viewer.layers.remove(dock.overlay.layer)
    user.key("1")
    assert dock.overlay.layer in viewer.layers and session.table.settled.sum() == 1
    viewer.layers.clear()
    settle()
    user.key("1")
    assert session.table is None and not len(viewer.layers)
    session.show(image)
    settle()
    assert session.table.settled.sum() == 1 and len(viewer.layers) == 2
