import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Status
from napari_mrhcp.ui.tools import brush
from napari_mrhcp.ui.tools.settings import ImageSettings

CTRL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def askew(session, viewer):
    """The layer is scaled, turned and moved, so that only a true transform lands anywhere."""
    layer = session.slice.layer
    layer.scale, layer.rotate, layer.translate = (0.5, 0.5), 30, (40, -25)
    viewer.reset_view()
    return session.to_world


def corners(user, *points):
    for point in points:
        QTest.mouseMove(user.canvas, user.on_canvas(point))
        QTest.qWait(20)
        user.click(point)
    QTest.mouseDClick(user.canvas, Qt.MouseButton.LeftButton, pos=user.on_canvas(points[-1]))


def covers(outline, row, column):
    return outline.window(row, column, row + 1, column + 1).any()


def test_the_brush_enlarges_and_the_object_is_scored_again(
    askew, take, user, session, project, settle, viewer
):
    number = session.instance_at(askew(60, 60))
    [row] = session.table.rows([number])
    before, [old] = session.table.probabilities[row].copy(), project.outlines([number])
    take("Brush")
    user.drag(askew(60, 60), askew(66, 66), askew(72, 72))
    settle()
    [new] = project.outlines([number])
    assert covers(new, 71, 71) and not covers(old, 71, 71) and new.overlap(old) == old.area
    assert not np.allclose(session.table.probabilities[row], before)
    assert session.table.status[row] in (Status.AUTO, Status.FLAGGED)
    assert len(np.unique(viewer.layers["Mending"].data)) == 1

    viewer.layers["Mending"].undo()
    assert project.outlines([number])[0].area == old.area
    user.key(Qt.Key.Key_Z, CTRL | Qt.KeyboardModifier.ShiftModifier)
    assert project.outlines([number])[0].area == new.area
    user.key(Qt.Key.Key_Escape)
    assert session.tool == "" and "Mending" not in viewer.layers


def test_a_polygon_adds_and_the_eraser_takes_away_on_a_layer_that_follows_the_mouse(
    askew, take, user, session, project, settle, monkeypatch
):
    monkeypatch.setattr(brush, "_SIDE", 64)
    take("Polygon")
    corners(user, askew(144, 144), askew(144, 164), askew(164, 164), askew(164, 144))
    settle()
    [added] = project.outlines(session.table.ids[-1:])
    np.testing.assert_allclose(added.box, (144, 144, 165, 165), atol=1)

    take("Eraser")
    number = session.instance_at(askew(36, 36))
    user.drag(askew(36, 25), askew(36, 36), askew(36, 47))
    settle()
    [cut] = project.outlines([number])
    assert not covers(cut, 36, 36) and covers(cut, 33, 36)


def test_merge_split_and_delete_are_clicks_in_one_history(
    askew, take, user, session, project, settle
):
    ids = session.table.ids.tolist()
    one, other = askew(36, 36), askew(36, 60)
    for tool, count in ("Merge", len(ids) - 1), ("Split", len(ids)):
        take(tool)
        user.click(one)
        user.click(other)
        settle()
        assert len(session.table) == count
    assert session.instance_at(one) != session.instance_at(other)

    take("Delete")
    user.drag(askew(84, 84), askew(84, 100))
    user.click(one)
    settle()
    assert len(session.table) == len(ids) - 1 and session.instance_at(one) is None
    for _ in range(3):
        user.key(Qt.Key.Key_Z, CTRL)
    settle()
    assert session.table.ids.tolist() == ids


def test_a_region_limits_the_work_and_can_be_complete(askew, take, user, session, settle):
    take("Draw a cell")
    corners(user, askew(24, 24), askew(24, 96), askew(72, 96), askew(72, 24))
    settle()
    assert session.tool == "" and session.table.inside.sum() == 6
    take("Every object in these regions")
    assert session.image.complete
    take("Whole image")
    assert session.table.inside.all() and not session.image.complete


def test_a_tool_leaves_when_its_layer_or_the_dock_does(take, session, viewer, dock, settle):
    take("Brush")
    viewer.layers["Mending"].mode = "fill"
    assert viewer.layers["Mending"].mode == "paint"
    viewer.layers["Mending"].mode = "erase"
    assert session.tool == "Eraser"
    viewer.layers.remove("Mending")
    settle()
    assert session.tool == ""
    take("Brush")
    viewer.window.remove_dock_widget(dock.parent())
    assert "Mending" not in viewer.layers


def test_a_layer_that_is_new_to_the_project_can_be_drawn_on(take, user, session, viewer, settle):
    viewer.add_image(np.arange(3 * 80 * 90).reshape(3, 80, 90).astype("u2"), name="stack")
    settle()
    viewer.reset_view()
    take("Brush")
    user.drag((20, 20), (20, 40))
    settle()
    user.drag((60, 20), (60, 30))  # the overlay's new layer has not ended the tool
    settle()
    assert session.image.shape == (80, 90)
    np.testing.assert_allclose(
        session.table.stored[["y", "x"]].tolist(), [(20, 30), (60, 25)], atol=1
    )


def test_the_scale_bar_gives_the_pixel_size(askew, take, user, session, settle):
    take("Image settings")
    window = session.windows[ImageSettings]
    user.press("Measure", window)
    settle()
    user.drag(askew(180, 20), askew(180, 70), askew(180, 120))
    settle()
    window.scale_bar.unit.value = 1e-3
    QTest.keyClicks(window.scale_bar.length.native, "500\r")
    user.press("Point to it", window)
    user.click(askew(170, 100))
    QTest.keyClicks(window.form.subject.native, "<b>donor</b>\r")
    settle()
    assert session.image.pixel_size_um == pytest.approx(0.005, rel=0.02)
    assert session.image.bar_rows == pytest.approx(22, abs=1)
    assert session.image.subject == "<b>donor</b>"

    for typed, size in ("0,25", 0.25), ("-1", 0.25), ("wide", 0.25):
        window.form.pixel_size_um.native.selectAll()
        QTest.keyClicks(window.form.pixel_size_um.native, f"{typed}\r")
        settle()
        assert session.image.pixel_size_um == size
    assert "not a number" in window.message.text()
    window.copied.value = "pixel_size_um"
    user.press("Copy to images", window)
    settle()
    assert {image.pixel_size_um for image in session.project.images()} == {0.25}
    assert not session.project.image("blobs-0.tif").bar_rows


def test_a_second_scale_bar_starts_with_no_length(askew, take, user, session, settle):
    take("Image settings")
    window = session.windows[ImageSettings]
    for typed in "1", "2":
        user.press("Measure", window)
        settle()
        user.drag(askew(180, 20), askew(180, 70), askew(180, 120))
        settle()
        QTest.keyClicks(window.scale_bar.length.native, f"{typed}\r")
        settle()
    assert session.image.pixel_size_um == pytest.approx(0.02, rel=0.02)


@pytest.mark.parametrize(
    ("name", "ours", "theirs"), [("pixel_size_um", 0.25, 0.5), ("bar_rows", 4, 9)]
)
def test_copying_a_setting_spares_an_image_that_has_its_own(
    name, ours, theirs, take, user, session, project, settle
):
    project.update_images(["blobs-0.tif"], **{name: theirs})
    session.apply(project.update_images([session.image], **{name: ours}))
    settle()
    take("Image settings")
    window = session.windows[ImageSettings]
    window.copied.value = name
    user.press("Copy to images", window)
    settle()
    assert [getattr(image, name) for image in project.images()] == [theirs, *[ours] * 16]
    assert "another value: 1 image" in window.message.text()
    user.press("Replace theirs too", window)
    settle()
    assert {getattr(image, name) for image in project.images()} == {ours}


def test_channels_can_be_chosen_but_not_none_of_them(take, session, project, settle):
    session.show(project.add_image(Plane(np.zeros((40, 40, 4), "u2")), name="four"))
    settle()
    take("Image settings")
    boxes = session.windows[ImageSettings].channels
    for box in boxes:
        box.click()
        settle()
    assert session.image.channels == [3]
    assert [box.isChecked() for box in boxes] == [False, False, False, True]
