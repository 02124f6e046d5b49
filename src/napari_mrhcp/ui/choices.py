"""The answers that a card offers: buttons with a key, and a box that finds a class by name."""

from collections.abc import Callable, Sequence

from qtpy.QtCore import QEvent, QRect, QStringListModel, Qt, Signal
from qtpy.QtGui import QColor, QImage, QKeyEvent, QPainter
from qtpy.QtWidgets import (
    QCompleter,
    QLineEdit,
    QPushButton,
    QSizePolicy,
    QStyle,
    QStyleOptionButton,
    QStylePainter,
)

from napari_mrhcp.core.palette import rgb
from napari_mrhcp.core.taxonomy import GROUP_PREFIX, VERDICTS, Taxonomy, fold
from napari_mrhcp.ui.examples import SIZE
from napari_mrhcp.ui.widgets import literal, tip

_CHIP, _GAP = 16, 3
LOW, TWO_LINES, TALL = _CHIP + 2 * _GAP, 36, SIZE + 2 * _GAP
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter


class Choice(QPushButton):
    """A key on its class's colour, and the name. A tall one adds a description and examples."""

    def __init__(self, choose: Callable[[int], object], height: int = LOW) -> None:
        super().__init__()
        self.label, self.name, self.key, self.color = 0, "", "", "#000000"
        self.probability: float | None = None
        self.description = ""
        self.examples: Sequence[QImage] = ()
        self.shrink = 1.0
        """Under 1 where the card's own picture had to be drawn smaller than the examples are."""
        self.setObjectName("choice")
        self.setFixedHeight(height)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.clicked.connect(lambda: choose(self.label))

    def offer(self, label: int, name: str, key: str, color: str, description: str = "") -> None:
        self.label, self.name, self.key, self.color = label, name, key, color
        self.description = description
        self.setText(literal(name))
        self.setToolTip(tip(f"{name}{f' (key {key})' * bool(key)}\n{description}".strip()))
        self.update()

    def paintEvent(self, event: QEvent) -> None:
        painter, option = QStylePainter(self), QStyleOptionButton()
        self.initStyleOption(option)
        option.text = ""
        painter.drawControl(QStyle.ControlElement.CE_PushButton, option)
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        ink, right = self.palette().buttonText().color(), self.width() - _GAP
        for picture in self.examples:
            # A low button cuts its examples off, since scaling them would change their size.
            frame = QRect(right - SIZE, _GAP, SIZE, self.height() - 2 * _GAP)
            whole = QRect(0, 0, round(SIZE * self.shrink), round(SIZE * self.shrink))
            whole.moveCenter(frame.center())
            painter.setClipRect(frame)
            painter.drawImage(whole, picture)
            painter.setClipping(False)
            right -= SIZE + 2
        chip = QRect(_GAP + 1, (self.height() - _CHIP) // 2, _CHIP, _CHIP)
        painter.fillRect(chip, QColor(self.color))
        red, green, blue = rgb(self.color)
        painter.setPen(QColor("black" if 3 * red + 6 * green + blue > 1400 else "white"))
        painter.drawText(chip, Qt.AlignmentFlag.AlignCenter, self.key)
        painter.setPen(ink)
        words = QRect(chip.right() + 6, 0, right - chip.right() - 8, self.height())
        described = bool(self.description) and self.height() >= TWO_LINES
        lines = 1 + described + (self.probability is not None)
        words.adjust(0, 2, 0, -2)
        words.setHeight(words.height() // lines)
        self._write(painter, words, self.name)
        if self.probability is not None:
            words.translate(0, words.height())
            painter.drawText(words, _LEFT, f"{self.probability:.0%}")
            start = self.fontMetrics().horizontalAdvance("100% ")
            bar = QRect(words.left() + start, words.center().y() - 2, words.width() - start, 6)
            painter.fillRect(bar, QColor(128, 128, 128, 70))
            bar.setWidth(round(bar.width() * self.probability))
            painter.fillRect(bar, QColor(self.color))
        if described:
            small = self.font()
            small.setPixelSize(10)
            painter.setFont(small)
            painter.setOpacity(0.75)
            self._write(painter, words.translated(0, words.height()), self.description)

    @staticmethod
    def _write(painter: QPainter, place: QRect, words: str) -> None:
        metrics = painter.fontMetrics()
        if place.height() >= 2 * metrics.height():
            painter.drawText(place, _LEFT | Qt.TextFlag.TextWordWrap, words)
        else:
            short = metrics.elidedText(words, Qt.TextElideMode.ElideMiddle, place.width())
            painter.drawText(place, _LEFT, short)


class ClassFinder(QLineEdit):
    """Type part of the name of a class or a group, and press Enter."""

    chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__(placeholderText="/  Find a class or a group")
        self._labels: dict[str, int] = {}
        self._names = QStringListModel(self)
        completer = QCompleter(self._names, self)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        completer.setWidget(self)
        completer.activated[str].connect(self._choose)
        self._completer = completer
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.textEdited.connect(self._suggest)

    def offer(self, taxonomy: Taxonomy) -> None:
        broad = [group for group in taxonomy.groups if len(taxonomy.allowed(group.id)) > 1]
        self._labels = {entry.name: entry.id for entry in taxonomy.classes}
        self._labels |= {f"{GROUP_PREFIX} {group.name}": group.id for group in broad}
        self._labels |= {name: label for label, name in VERDICTS.items()}
        self._names.setStringList([*self._labels])

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if name := self.text() and self._completer.popup().currentIndex().data():
                self._choose(name)
        elif event.key() == Qt.Key.Key_Escape:
            self._leave()
        else:
            super().keyPressEvent(event)
        event.accept()

    def _suggest(self, typed: str) -> None:
        completer, wanted = self._completer, fold(typed)
        # "cell" must mean Cell, even where Burr cell comes first among the classes.
        closeness = {n: (fold(n) != wanted, not fold(n).startswith(wanted)) for n in self._labels}
        self._names.setStringList(sorted(self._labels, key=closeness.__getitem__))
        completer.setCompletionPrefix(typed.strip())
        completer.complete()
        completer.popup().setCurrentIndex(completer.completionModel().index(0, 0))

    def _choose(self, name: str) -> None:
        self._leave()
        self.chosen.emit(self._labels[name])

    def _leave(self) -> None:
        self._completer.popup().hide()
        self.clear()
        self.parentWidget().setFocus()
