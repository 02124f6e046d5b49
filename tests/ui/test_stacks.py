"""Channels as layers, and stacks as stacks."""

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtWidgets import QApplication

from napari_mrhcp import Project
from napari_mrhcp.ui import toolbox
from napari_mrhcp.ui.card import ReviewCard
from tests.formats.discs import LABELS, field, save, table
from tests.formats.test_objects_in_3d import BALLS, VOLUMES


@pytest.fixture
def empty(dock, tmp_path, settle):
    dock.session.open(Project.create(tmp_path / "project"))
    settle()
    return dock.session


def import_(session, settle, *paths):
    window = toolbox.import_(session, paths)
    settle()
    assert window.picture.isVisible(), window.report.toPlainText()
    window.go.click()
    settle()


def middle(card):
    return card.picture.pixmap().toImage().pixelColor(70, 70).getRgb()[:3]


def test_channels_are_named_layers_that_the_card_follows(viewer, dock, empty, settle, tmp_path):
    for seed, name in enumerate("ab"):
        pixels = field(3, seed=seed).astype(np.uint16) * 20
        names = {"axes": "CYX", "Channel": {"Name": ["Actin", "GFP", "DAPI"]}}
        save(tmp_path / "in" / f"{name}_masks.png", LABELS)
        tifffile.imwrite(
            tmp_path / "in" / f"{name}.ome.tif", pixels, photometric="minisblack", metadata=names
        )
    import_(empty, settle, tmp_path / "in")
    actin, gfp, dapi, _ = viewer.layers
    assert [layer.name for layer in viewer.layers] == ["Actin: a.ome.tif", "GFP", "DAPI", "Objects"]

    empty.go_to(1)
    card = dock.findChild(ReviewCard)
    red, green, _ = middle(card)
    dapi.visible, gfp.contrast_limits = False, (0, 60_000)
    assert middle(card)[::2] == (red, 0)
    assert middle(card)[1] < green / 2

    empty.go_to(4)
    settle()
    assert (actin.name, list(gfp.contrast_limits), dapi.visible) == (
        "Actin: b.ome.tif",
        [0, 60_000],
        False,
    )
    assert np.array_equal(gfp.data, pixels[1])
    viewer.layers.remove(actin)
    settle()
    assert not viewer.layers


@pytest.mark.parametrize("opened", [False, True], ids=["our layer", "the user's"])
def test_a_stack_stays_a_stack_and_the_card_pages(
    user, viewer, dock, empty, settle, tmp_path, opened
):
    stack = save(tmp_path / "a.tif", field(5), "ZYX")
    if opened:
        viewer.open(stack, plugin="napari")
        settle()
    import_(empty, settle, save(tmp_path / "a_masks.tif", BALLS, "ZYX"))
    layer, overlay = viewer.layers
    assert np.array_equal(layer.data, field(5))

    viewer.dims.set_current_step(0, 3)  # where two balls have a slice, and none its main one
    settle()
    assert (empty.image.plane, len(empty.table)) == (3, 0)
    assert overlay.data[2][:, :].any()
    user.click((40, 90))
    settle()
    assert (viewer.dims.current_step[0], empty.selection, len(viewer.layers)) == (2, (2,), 2)

    card = dock.findChild(ReviewCard)
    before = card.picture.pixmap().toImage()
    assert card.pager.caption.text() == "Slice 3 of 5"
    at, none = QPointF(9, 9), Qt.KeyboardModifier.NoModifier
    phase, button = Qt.ScrollPhase.NoScrollPhase, Qt.MouseButton.NoButton
    wheel = QWheelEvent(at, at, QPoint(), QPoint(0, -120), button, none, phase, False)
    QApplication.sendEvent(card.picture, wheel)
    assert card.pager.caption.text() == "Slice 4 of 5"
    assert card.picture.pixmap().toImage() != before

    folder = tmp_path / "another"
    empty.open(Project.create(folder))
    settle()
    assert (empty.project.folder, list(viewer.layers)) == (
        folder,
        [layer] * opened + [overlay] * opened,
    )


def test_labels_in_3d_come_in_whole_and_unnamed_axes_are_asked_for(viewer, empty, settle, tmp_path):
    window = toolbox.import_(empty, [save(tmp_path / "a.tif", field(5))])
    settle()
    assert "under “Axes”" in window.report.toPlainText()
    window.form.place.axes.value = "ZYX"
    window.form.place.axes.native.editingFinished.emit()
    settle()
    window.go.click()
    settle()
    labels = viewer.add_labels(BALLS)
    toolbox.import_(empty).layer.value = labels
    settle()
    window.go.click()
    settle()
    assert sorted(int(row["volume"]) for row in table(empty.project)) == sorted(VOLUMES)


def test_going_from_a_stack_to_one_with_more_axes(viewer, empty, settle, tmp_path):
    import_(empty, settle, save(tmp_path / "a.tif", field(3), "ZYX"))
    import_(empty, settle, save(tmp_path / "b.tif", field(4, 5, 2), "TZCYX"))
    assert (empty.image.title, viewer.dims.current_step[:2]) == ("b.tif, time 1, slice 1", (0, 0))
    assert viewer.window._qt_viewer.layers.model().rowCount() == len(viewer.layers) == 3
