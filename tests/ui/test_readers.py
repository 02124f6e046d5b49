"""Blind review, a second reading, settling and merging, in the widget."""

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QModelIndex, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import (
    QAbstractItemView,
    QApplication,
    QComboBox,
    QFileDialog,
    QInputDialog,
    QMessageBox,
    QTextEdit,
    QWidget,
)

from napari_mrhcp import Project
from napari_mrhcp.ui import toolbox
from tests import blobs

SECRETS = "blobs", "zq7", "sickle", "healthy", "donor"


def texts_of(model, parent=QModelIndex()):  # noqa: B008
    for row in range(model.rowCount(parent)):
        for column in range(3):
            if (index := model.index(row, column, parent)).isValid():
                yield from (
                    index.data(Qt.ItemDataRole.DisplayRole),
                    index.data(Qt.ItemDataRole.ToolTipRole),
                )
        yield from texts_of(model, model.index(row, 0, parent))


def visible_text(viewer):
    """The words of every widget on screen, with its tooltips and the rows of its lists."""
    found = [layer.get_status((1, 1)) for layer in viewer.layers]
    for widget in filter(QWidget.isVisible, QApplication.allWidgets()):
        found += [widget.toolTip(), widget.windowTitle()]
        if isinstance(widget, QAbstractItemView | QComboBox):
            found += texts_of(widget.model()) if widget.model() else []
        elif isinstance(widget, QTextEdit):
            found.append(widget.toPlainText())
        elif callable(text := getattr(widget, "text", None)):
            found.append(text())
    return " ".join(map(str, found)).casefold()


def choose(dock, *words):
    menu = dock.menu.menu()
    menu.aboutToShow.emit()
    for start in words:
        action = next(each for each in menu.actions() if each.text().startswith(start))
        menu = action.menu()
    action.trigger()


def test_no_name_subject_or_condition_shows_during_blind_review(
    viewer, dock, session, project, user, settle, tmp_path
):
    def leaks():
        settle()
        return [secret for secret in SECRETS if secret in visible_text(viewer)]

    (tmp_path / "sickle").mkdir()
    tifffile.imwrite(path := tmp_path / "sickle" / "zq7_sickle.tif", blobs.draw(7)[0])
    [layer] = viewer.open(path, plugin="napari")
    viewer.add_labels(np.eye(192, dtype=int), name="ZQ7 sickle masks")
    settle()
    user.press("Use the layer")
    assert leaks() == ["blobs", "zq7", "sickle"]

    project.update_images(project.images()[:5], condition="healthy", subject="donor 1")
    session.apply(project.update_images([path], condition="sickle", subject="zq7"))
    gallery = toolbox.gallery(session)
    settle()
    gallery.views.setCurrentRow(3)
    gallery._grouping.choose("image")
    gallery._rearrange()
    assert not leaks() and len(gallery.grid.sections) >= 8
    assert all(section.title.startswith("Image ") for section in gallery.grid.sections)
    session.show(project.image("blobs-100.tif"))
    settle()
    dock.reviewer.advance()
    for tab in range(dock.tabs.count()):
        dock.tabs.setCurrentIndex(tab)
        assert not leaks()
    session.say(str(project.remove_images(["blobs-0.tif"]) and project.undo()))
    assert "Remove Image " in dock.message.text() and not leaks()
    path.rename(path.with_name("moved"))
    session.run("Reading", lambda _: Project(project.folder).plane(path.name))
    assert not leaks() and "missing" in dock.message.text()
    path.with_name("moved").rename(path)

    settings = toolbox.image_settings(session)
    assert "blobs" in leaks() and not project.names_hidden
    dock.reviewer.advance()
    assert not settings.isVisible() and not leaks()
    dock.reviewer.answer(project.taxonomy.label("Pale"))
    assert "Review was blind" in project.report_section("For a paper")

    choose(dock, "Review blind")
    assert {"blobs", "zq7"} <= {*leaks()}
    assert (layer.name, layer.source.reader_plugin) == ("zq7_sickle", "napari")


def test_a_second_reading_by_key_and_settling_its_difference(
    viewer, dock, session, project, settle
):
    first = {n: label for table in project.sheets() for n, label in table.stored[["id", "label"]]}
    keys = dict(zip(project.taxonomy.class_ids, "123", strict=True))
    sample = [each.instance for each in project.second_reading(reader="Ben").objects]
    choose(dock, "Readers", "Second reading")
    window = toolbox.second_reading(session)
    window.reader.setCurrentText("Ben")
    window.start()
    for key in *(keys[first[n]] for n in sample[:3]), "1", "2", "Z", "Z", "S", "X":
        settle()
        QTest.keyClick(window, key.lower())
    settle()
    assert window.prompt.text().startswith("6 of 100") and not dock.overlay.layer.visible
    window.close()
    assert dock.overlay.layer.visible
    [pair] = project.agreement().pairs
    assert (pair.overall.objects, pair.overall.agreement) == (4, 0.75)
    assert project.reader not in ("Ben", None) and "Ben" in pair.readers

    agreement = toolbox.agreement(session)
    settling = toolbox.settling(session)
    settling.start()
    settle()
    assert "75.0%" in agreement.page.toPlainText()
    assert "Ben: not an object" in settling.prompt.text()
    QTest.keyClick(settling, "c")
    assert not project.differences()
    assert project.log(1)[0].summary == f"Settle instance {sample[4]} as cannot tell"


def test_another_readers_label_is_not_replaced_without_a_word(
    dock, session, project, settle, monkeypatch
):
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: ("Ben", True))
    choose(dock, "Readers", "Answer as")
    session.open(Project(project.folder))
    assert dock.message.text() == "You are answering as Ben."
    settle()
    session.go_to(1)
    settle()
    dock.reviewer.answer(session.project.taxonomy.label("cannot tell"))
    settle()
    assert "beside another reader" in dock.message.text()
    assert dock.card.title.text().startswith("Readers differ")


@pytest.mark.usefixtures("session")
def test_merging_shows_its_conflicts(dock, project, settle, tmp_path, monkeypatch):
    project.copy_to(tmp_path / "copy")
    with Project(tmp_path / "copy") as copy:
        copy.update_images([1], subject="<b>b")
        blobs.add(copy, 200)
    project.update_images([1], subject="a")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path / "copy"))
    choose(dock, "Readers", "Merge")
    settle()
    box = dock.findChild(QMessageBox)
    assert "1 image, 64 objects" in dock.message.text() and "'<b>b' there" in box.text()
    box.close()
