"""How the gallery's tiles and headings are drawn."""

from collections.abc import Sequence

from qtpy.QtCore import QPoint, QRect, Qt
from qtpy.QtGui import QColor, QImage, QPainter, QPalette, QPen

SELECTED = QColor("#2d9cff")
GAP = 6
_TAG = 16
_SHADE = QColor(0, 0, 0, 150)
_MOST_CHIPS = 8


def faint(color: QColor, alpha: int) -> QColor:
    return QColor(color.red(), color.green(), color.blue(), alpha)


def draw_picture(painter: QPainter, tile: QRect, picture: QImage | None) -> None:
    if picture is None or picture.isNull():
        painter.fillRect(tile, QColor(128, 128, 128, 60))
    else:
        painter.drawImage(tile, picture)


def draw_tag(painter: QPainter, tile: QRect, words: str, color: str) -> None:
    metrics = painter.fontMetrics()
    words = metrics.elidedText(words, Qt.TextElideMode.ElideRight, tile.width() - 11)
    left, top = tile.left(), tile.bottom() + 1 - _TAG
    painter.fillRect(left, top, metrics.horizontalAdvance(words) + 11, _TAG, _SHADE)
    painter.fillRect(left, top, 5, _TAG, QColor(color))
    painter.setPen(Qt.GlobalColor.white)
    painter.drawText(left + 8, top + _TAG - 4, words)


def draw_tick(painter: QPainter, tile: QRect) -> None:
    corner = tile.topRight() + QPoint(-17, 0)
    painter.fillRect(corner.x(), corner.y(), 18, 18, SELECTED)
    painter.setPen(QPen(Qt.GlobalColor.white, 2))
    painter.drawPolyline([corner + QPoint(x, y) for x, y in ((4, 9), (8, 13), (14, 4))])


def draw_heading(
    painter: QPainter, rect: QRect, palette: QPalette, title: str, colors: Sequence[str], count: int
) -> None:
    ink, metrics = palette.windowText().color(), painter.fontMetrics()
    painter.fillRect(rect, palette.window())
    painter.fillRect(rect, faint(ink, 28))
    rect = rect.adjusted(GAP, 0, -GAP, 0)
    for color in colors[:_MOST_CHIPS]:
        painter.fillRect(rect.left(), rect.top() + 8, 12, 12, QColor(color))
        rect.setLeft(rect.left() + 16)
    middle, offer = Qt.AlignmentFlag.AlignVCenter, f"Select all {count:,}"
    painter.setPen(SELECTED)
    painter.drawText(rect, middle | Qt.AlignmentFlag.AlignRight, offer)
    painter.setPen(ink)
    room = rect.width() - metrics.horizontalAdvance(offer) - 16
    painter.drawText(rect, middle, metrics.elidedText(title, Qt.TextElideMode.ElideRight, room))
