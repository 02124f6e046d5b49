import numpy as np
import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest

from napari_mrhcp import Project
from napari_mrhcp.core.instance import Status
from napari_mrhcp.store import instances
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.ui import toolbox
from napari_mrhcp.ui.tools.gallery import Gallery
from napari_mrhcp.ui.tools.plot import Plot
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

LEFT = Qt.MouseButton.LeftButton
NONE, SHIFT, CTRL = (
    getattr(Qt.KeyboardModifier, f"{name}Modifier") for name in ("No", "Shift", "Control")
)


@pytest.fixture
def gallery(session, user, settle):
    user.press("Gallery")
    settle()
    return session.windows[Gallery]


def open_view(gallery, title):
    [item] = gallery.views.findItems(title, Qt.MatchFlag.MatchStartsWith)
    QTest.mouseClick(
        gallery.views.viewport(), LEFT, pos=gallery.views.visualItemRect(item).center()
    )


def click(gallery, place, keys=NONE):
    QTest.mouseClick(gallery.grid.viewport(), LEFT, keys, gallery.grid.tile_rect(place).center())


def ids(gallery, rows):
    return gallery.browser.catalogue.ids[rows].tolist()


def test_a_range_is_labelled_by_one_key_and_taken_back_by_one(gallery, session, project, settle):
    open_view(gallery, "Auto-accepted")
    click(gallery, 1)
    click(gallery, 4, SHIFT)
    click(gallery, 2, CTRL)
    chosen = ids(gallery, gallery.grid.rows[[1, 3, 4]])
    assert ids(gallery, gallery.grid.selection) == chosen
    QTest.keyClick(gallery.grid, Qt.Key.Key_3)
    settle()
    stored = instances.by_id(workspace_of(project).db, chosen)
    assert set(stored["label"]) == {project.taxonomy.label("Pale")}
    assert set(stored["reason"]) == {Reason.BULK}
    assert set(session.table.status[session.table.rows(chosen)]) == {Status.CONFIRMED}
    assert not set(chosen) & set(ids(gallery, gallery.grid.rows))

    QTest.keyClick(gallery.grid, Qt.Key.Key_Z, CTRL)
    settle()
    assert not instances.by_id(workspace_of(project).db, chosen)["label"].any()
    assert set(chosen) <= set(ids(gallery, gallery.grid.rows))


def test_accepting_everything_confirms_each_suggestion_and_no_audit(gallery, session, settle):
    table = session.table
    auto, before = (table.status == Status.AUTO) & ~table.pending, table.label.copy()
    waiting = table.pending.copy()
    open_view(gallery, "Auto-accepted")
    QTest.keyClick(gallery.grid, Qt.Key.Key_A, CTRL)
    QTest.keyClick(gallery.grid, Qt.Key.Key_Return)
    settle()
    table = session.project.sheet(session.image)
    assert waiting.any() and np.array_equal(table.pending, waiting)
    assert np.array_equal(table.settled, auto)
    assert np.array_equal(table.label[auto], before[auto])


def test_enter_overrules_a_person_only_among_likely_mistakes(session, project, user, settle):
    table = project.sheet("blobs-0.tif")
    pale, large = map(project.taxonomy.label, ("Pale", "Large"))
    wrong = int(table.ids[table.probabilities[:, table.columns.index(pale)].argmax()])
    project.decide({wrong: large}, how="picked", recalibrate=False)
    gallery = toolbox.gallery(session)
    settle()
    for view, expected in ("Decided", large), ("Likely mistakes", pale):
        open_view(gallery, view)
        gallery.grid.select(gallery.browser.catalogue.rows([wrong]))
        QTest.keyClick(gallery.grid, Qt.Key.Key_Return)
        settle()
        assert instances.by_id(workspace_of(project).db, [wrong])["label"] == expected


def test_dragging_headings_and_arrows_select(gallery):
    grid, view = gallery.grid, gallery.grid.viewport()
    open_view(gallery, "Everything")
    columns = next(place for place in range(1, 30) if grid.tile_rect(place).x() < 20)
    QTest.mousePress(view, LEFT, pos=grid.tile_rect(1).center())
    QTest.mouseMove(view, grid.tile_rect(columns + 2).center())
    QTest.mouseRelease(view, LEFT)
    assert grid.selection.tolist() == grid.rows[[1, 2, columns + 1, columns + 2]].tolist()

    grid.scroll_to(1)
    QTest.mouseClick(view, LEFT, pos=QPoint(200, 10))
    assert grid.selection.tolist() == grid.sections[1].rows.tolist()

    first = len(grid.sections[0].rows)
    click(gallery, first)
    QTest.keyClick(grid, Qt.Key.Key_Down, SHIFT)
    assert grid.selection.tolist() == grid.rows[first : first + columns + 1].tolist()
    for _ in range(2):
        QTest.keyClick(grid, Qt.Key.Key_Up)
    assert grid.selection.tolist() == [grid.rows[(first - 1) // columns * columns]]
    QTest.keyClick(grid, Qt.Key.Key_End)
    assert view.rect().contains(grid.tile_rect(len(grid.rows) - 1))


def test_tiles_get_their_pictures_and_lead_to_their_image(gallery, session, project, settle):
    open_view(gallery, "Decided")
    click(gallery, 5)
    [example] = ids(gallery, gallery.grid.selection)
    QTest.keyClick(gallery.grid, Qt.Key.Key_F, CTRL)
    settle()
    assert ids(gallery, gallery.grid.rows[:1]) == [example]
    tile, picture = gallery.grid.tile_rect(0), gallery.grid.viewport().grab().toImage()
    assert picture.pixelColor(tile.center()).red() < 100  # a dark disc
    assert picture.pixelColor(tile.topLeft() + QPoint(12, 12)).red() > 170

    QTest.mouseDClick(gallery.grid.viewport(), LEFT, pos=tile.center())
    settle()
    assert session.selection == (example,)
    assert session.image.id == instances.by_id(workspace_of(project).db, [example])["image"]


def test_tiles_keep_still_until_the_latest_is_asked_for(gallery, session, project, user, settle):
    open_view(gallery, "Everything")
    before = ids(gallery, gallery.grid.rows)
    session.apply(project.delete(before[:1]))
    settle()
    assert ids(gallery, gallery.grid.rows) == before
    user.press("Show the latest", gallery)
    settle()
    assert set(ids(gallery, gallery.grid.rows)) == set(before[1:])


def test_the_plot_is_linked_to_the_image_and_the_gallery(session, user, settle):
    user.press("Plot")
    settle()
    plot = session.windows[Plot]
    scatter, catalogue = plot.scatter, plot.browser.catalogue
    assert not catalogue.blind[scatter.rows].any() and catalogue.blind.any()
    spots = scatter.spots()
    QTest.mouseClick(scatter, LEFT, pos=QPoint(*spots[spots[:, 0].argmax()].round().astype(int)))
    settle()
    assert session.selection == (catalogue.ids[scatter.rows[spots[:, 0].argmax()]],)

    middle, low = scatter.width() // 2, scatter.height() - 1
    QTest.mousePress(scatter, LEFT, pos=QPoint(1, 1))
    for corner in (middle, 1), (middle, low), (1, low):
        QTest.mouseMove(scatter, QPoint(*corner))
    QTest.mouseRelease(scatter, LEFT, pos=QPoint(1, low))
    user.press("Show in the gallery", plot)
    settle()
    gallery = session.windows[Gallery]
    assert set(gallery.grid.selection) == set(scatter.rows[spots[:, 0].round() <= middle])

    click(gallery, 3)
    assert scatter.marked.tolist() == [gallery.grid.rows[3]]
    other = session.table.ids[~session.table.pending][0]
    session.select([other])
    assert catalogue.ids[scatter.marked].tolist() == [other]

    hidden = len(catalogue.sections(catalogue.view("all"), "class", "given")[0].rows)
    plot.legend.item(0).setCheckState(Qt.CheckState.Unchecked)
    settle()
    assert len(scatter.rows) == len(spots) - hidden


def test_both_windows_follow_into_another_project_with_no_model(gallery, session, blank, settle):
    toolbox.plot(session)
    session.open(Project(blank.folder))
    gallery, plot = toolbox.gallery(session), toolbox.plot(session)
    settle()
    assert not len(gallery.grid.rows) and not gallery.grab().isNull() and not plot.grab().isNull()
    blobs.add(blank, 0)
    QTest.keyClick(gallery.grid, Qt.Key.Key_F5)
    settle()
    assert len(gallery.grid.rows) == len(plot.scatter.rows) > 50
    assert gallery.width() <= 1350 and gallery.height() <= 700
