from qtpy.QtCore import Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QFileDialog, QPushButton

from napari_mrhcp.ui import toolbox


def test_counts_come_first_and_each_tool_reaches_the_project(
    session, settle, monkeypatch, tmp_path
):
    window = toolbox.results(session)

    def shown():
        settle()
        return window.pages[window.tabs.currentIndex()].toPlainText()

    def press(words):
        buttons = (b for b in window.findChildren(QPushButton) if b.isVisible())
        QTest.mouseClick(next(b for b in buttons if b.text() == words), Qt.MouseButton.LeftButton)
        shown()

    assert "Shares are of 1,088 objects in 17 images" in shown()
    for _ in range(window.by.findText("By image")):
        QTest.keyClick(window.by, Qt.Key.Key_Down)
    assert "blobs-7.tif" in shown()
    table = tmp_path / "counts.csv"
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(table), ""))
    press("Save table…")
    assert len(table.read_text("utf-8").splitlines()) == 1 + 17 * 3

    window.tabs.setCurrentIndex(1)
    assert "needs objects in two conditions" in shown()
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(tmp_path / "dots"), ""))
    press("Save figure…")
    assert (tmp_path / "dots.pdf").read_bytes().startswith(b"%PDF")

    window.tabs.setCurrentIndex(2)
    assert "Separability" in shown()
    window.cap.setValue(50)
    press("Retrain")
    assert session.project.settings.cap == 50 and session.table.model == 2
    assert "Label about 50 more" in shown()

    window.tabs.setCurrentIndex(4)
    press("Shape the sets")
    assert "no two risk levels" in window.message.text()
    assert "Mondrian" in shown()


def test_a_long_page_arrives_in_parts_and_reads_the_same(session, settle, monkeypatch):
    window = toolbox.results(session)
    window.by.choose("image")
    texts = []
    for headings in 1000, 3:
        monkeypatch.setattr("napari_mrhcp.ui.tools.results._HEADINGS_AT_ONCE", headings)
        window.refresh()
        settle()
        texts.append([*filter(None, window.pages[0].toPlainText().splitlines())])
    assert texts[0] == texts[1] and "blobs-100.tif" in " ".join(texts[0])
