import pytest
from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QColorDialog

from napari_mrhcp import Project
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.ui import toolbox
from napari_mrhcp.ui.tools.classes import ClassEditor


@pytest.fixture
def editor(session, user):
    user.press("Classes")
    return session.windows[ClassEditor]


def choose(editor, name):
    item = editor.tree.findItems(name, Qt.MatchFlag.MatchRecursive)[-1]
    centre = editor.tree.visualItemRect(item).center()
    QTest.mouseClick(editor.tree.viewport(), Qt.MouseButton.LeftButton, pos=centre)


def retype(field, words):
    field.selectAll()
    QTest.keyClicks(field, f"{words}\r")


def labelled(project):
    table = project.sheet("blobs-0.tif", compute=False)
    return [project.taxonomy.name(label) for label in table.label.tolist()]


def test_renaming_moving_merging_and_splitting_lose_no_decision(editor, project, user):
    before = labelled(project)
    choose(editor, "Small")
    retype(editor.name, "<b>Tiny</b> & 1")
    retype(editor.group.lineEdit(), "Darker")
    entry = project.taxonomy.get(project.taxonomy.label("<b>Tiny</b> & 1"))
    assert project.taxonomy.name(entry.group) == "Darker"
    editor.heir.choose(project.taxonomy.label("Large"))
    user.press("Merge", editor)
    assert labelled(project) == [name.replace("Small", "Large") for name in before]

    assert editor.name.text() == "Large"
    editor.parts.setPlainText("Round\n\nOval\n")
    user.press("Split", editor)
    assert labelled(project) == [name if name == "Pale" else "Round or Oval" for name in before]
    for _ in range(4):
        user.press("Undo", editor)
    assert labelled(project) == before
    assert editor.tree.findItems("Small", Qt.MatchFlag.MatchRecursive)


def test_colour_protection_risk_and_pairs_are_stored(editor, project, user, monkeypatch):
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#123456"))
    small, large = map(project.taxonomy.label, ("Small", "Large"))
    choose(editor, "Large")
    user.press("Choose", editor)
    editor.protected.click()
    for _ in range(3):
        QTest.keyClick(editor.risk, Qt.Key.Key_Up)
    editor.confusable.setCurrentRow(0)
    QTest.keyClick(editor.confusable, Qt.Key.Key_Space)
    entry = project.taxonomy.get(large)
    assert (entry.color, entry.protected, entry.risk) == ("#123456", True, 2)
    assert project.taxonomy.confusable == ((large, small),)
    choose(editor, "Small")
    assert editor.confusable.item(0).checkState() == Qt.CheckState.Checked
    assert not editor.protected.isChecked() and project.taxonomy.get(small).risk is None


def test_a_bad_name_is_refused_with_its_reason(editor, project):
    before = project.taxonomy
    choose(editor, "Small")
    for name, reason in ("large", "twice"), ("a|b", "not allowed"):
        retype(editor.name, name)
        assert reason in editor.message.text() and editor.name.text() == "Small"
    assert project.taxonomy == before


def test_a_taxonomy_can_be_typed_from_nothing(dock, tmp_path):
    dock.session.open(Project.create(tmp_path / "empty"))
    editor = toolbox.classes(dock.session)
    retype(editor.new_name, "Vacuole")
    QTest.keyClicks(editor.new_group.lineEdit(), "Granules")
    for name in ("Primary", "Specific"):
        retype(editor.new_name, name)
    choose(editor, "Granules")
    retype(editor.name, "Grains")
    choose(editor, "Vacuole")
    retype(editor.name, "Hole")
    expected = Taxonomy.of({"Hole": ["Hole"], "Grains": ["Primary", "Specific"]})
    assert dock.session.project.taxonomy == expected
