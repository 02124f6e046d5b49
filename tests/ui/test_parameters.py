from qtpy.QtCore import QPoint, QPointF, Qt
from qtpy.QtGui import QWheelEvent
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QApplication

from napari_mrhcp import Project
from napari_mrhcp.ui.parameters import choice, form, path


def test_a_path_is_read_once_the_typing_is_over(qtbot, tmp_path):
    fields, seen = form(images=path("Images", "", "d")), []
    fields.changed.connect(lambda: seen.append(fields.asdict()))
    QTest.keyClicks(fields.images.line_edit.native, f" {tmp_path} \r")
    assert seen == [{"images": tmp_path}]


def test_scrolling_past_a_choice_leaves_it(qtbot):
    field = choice("Method", {"One": 1, "Two": 2})
    keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    wheel = QWheelEvent(QPointF(), QPointF(), QPoint(), QPoint(0, -120), *keys, False)
    QApplication.sendEvent(field.native, wheel)
    assert field.value == 1


def test_the_advanced_forms_reach_training_and_calibration(
    user, dock, session, settle, monkeypatch
):
    calls = []
    for name in "train", "calibrate":
        monkeypatch.setattr(Project, name, lambda _, progress, **options: calls.append(options))
    dock.tabs.setCurrentIndex(3)
    advanced = dock.model._advanced
    advanced.training.thorough.value, advanced.calibration.coverage.value = True, 0.9
    for words in "Retrain", "Recalibrate":
        user.press(words)
        settle()
    assert calls[0] == {"recipe": "default", "embeddings": False, "thorough": True}
    assert calls[1] == {"method": "mrhcp", "bins": 0, "coverage": 0.9}
