"""The widget asks before it replaces outlines, and follows images that leave and come back."""

import numpy as np
import pytest
from qtpy.QtWidgets import QMessageBox

from napari_mrhcp.ui import steps


@pytest.mark.parametrize("choice, left", [("Keep them", 65), ("Replace them", 1), ("Cancel", 64)])
def test_outlines_are_replaced_only_after_a_question(
    viewer, dock, blank, user, settle, choice, left
):
    labels = np.zeros((200, 200), int)
    labels[4:164:20, 4:164:20] = np.arange(1, 65).reshape(8, 8)
    viewer.add_image(np.zeros((200, 200), np.uint8))
    layer = viewer.add_labels(labels)
    dock.session.open(blank)
    settle()
    user.press("Use the layer")
    settle()
    layer.data, layer.visible = np.pad(np.ones((9, 9), int), (180, 11)), True
    steps.outliners(dock.session)[0].do()
    settle()
    box = dock.findChild(QMessageBox)
    assert "64 outlines" in box.text()
    next(b for b in box.buttons() if b.text().replace("&", "") == choice).click()
    settle()
    assert len(dock.session.table) == left


def test_a_removed_image_leaves_the_screen_and_undo_brings_it_back(dock, session, user, settle):
    image = session.image
    dock.tabs.setCurrentWidget(dock.images)
    settle()
    user.press("Remove")
    settle()
    assert session.failure is None and session.image.id != image.id
    assert image.name not in [layer.name for layer in session.viewer.layers]
    assert dock.images.tree.topLevelItemCount() == 16
    session.edits.revert("undo")
    settle()
    assert dock.images.tree.topLevelItemCount() == 17
    session.show(image)
    settle()
    assert len(session.table) == 64
