from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QPushButton

from napari_mrhcp.ui.evidence import EvidenceWindow


def test_counts_come_first_and_each_tool_reaches_the_project(taught, qtbot, monkeypatch, tmp_path):
    window = EvidenceWindow(taught)
    qtbot.addWidget(window)

    def shown():
        qtbot.waitUntil(lambda: window.jobs.idle, timeout=60_000)
        return window.pages[window.tabs.currentIndex()].toPlainText()

    def press(words):
        buttons = (b for b in window.findChildren(QPushButton) if b.isVisible())
        QTest.mouseClick(next(b for b in buttons if b.text() == words), Qt.MouseButton.LeftButton)
        shown()

    window.show()
    assert "Shares are of 512 objects in 8 images" in shown()
    window.by.setCurrentText("By image")
    assert "blobs-7.tif" in shown()
    table = tmp_path / "counts.csv"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(table), ""))
    press("Save table…")
    assert len(table.read_text("utf-8").splitlines()) == 1 + 8 * 3

    window.tabs.setCurrentIndex(1)
    assert "Separability" in shown()
    window.cap.setValue(50)
    with qtbot.waitSignal(window.changed, timeout=60_000):
        press("Retrain")
    assert taught.settings.cap == 50
    assert "Label about 50 more" in shown()

    window.tabs.setCurrentIndex(3)
    press("Shape the sets")
    assert "no two risk levels" in window.status.text()
    assert "Mondrian" in shown()
