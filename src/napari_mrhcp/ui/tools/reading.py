"""Windows that ask about one object after another: a second reading, and settling differences.

They show the object apart from the canvas, so that they can go from image to image at once.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QImage, QKeyEvent, QPixmap
from qtpy.QtWidgets import QComboBox, QGridLayout, QLabel, QTextBrowser, QWidget

from napari_mrhcp import How, MrhcpError, Project
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NOT_OBJECT, SKIPPED
from napari_mrhcp.core.words import counted
from napari_mrhcp.display import FLAG
from napari_mrhcp.options import AGREEMENT_SECTION
from napari_mrhcp.ui.answers import PendingAnswer
from napari_mrhcp.ui.choices import Choice
from napari_mrhcp.ui.crops import crop, draw_scale_bar, span_of
from napari_mrhcp.ui.edits import Edit
from napari_mrhcp.ui.keys import HISTORY_KEYS, key_name, label_keys
from napari_mrhcp.ui.overlay import Overlay
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import open_tool
from napari_mrhcp.ui.tools.forms import Window, caption
from napari_mrhcp.ui.tools.results import PAGE_STYLE
from napari_mrhcp.ui.widgets import Button, column, row, scrolling, text

_PICTURE, _WIDER = 250, 4


class _Round(NamedTuple):
    how: How
    prompts: dict[int, str]
    """What to say of each instance, in the order of asking."""


class _AskingWindow(Window):
    """Asks the reader who is named in it about the objects of `_draw`, with the review keys."""

    shows_names = False

    def __init__(self, session: Session, title: str, purpose: str) -> None:
        super().__init__(session, title, 2 * _PICTURE + 30, 660)
        self._round, self._at, self._ready = _Round("second", {}), 0, False
        self._answered: list[int] = []
        """The places in the round that were answered, and not taken back."""
        self._last_edit: Edit | None = None
        self._keys: dict[str, int] = {}
        self.reader = QComboBox(editable=True, focusPolicy=Qt.FocusPolicy.ClickFocus)
        self.reader.lineEdit().returnPressed.connect(self.start)
        self.reader.editTextChanged.connect(lambda _: self._begin(_Round("second", {})))
        self.prompt = text(role="title")
        self.pictures = [QLabel(), QLabel()]
        for picture in self.pictures:
            picture.setFixedSize(_PICTURE, _PICTURE)
        self._grid, choices = QGridLayout(spacing=2), QWidget()
        choices.setLayout(column(self._grid, None))
        self.choices: list[Choice] = []
        self._body = QWidget()
        self._body.setLayout(column(row(*self.pictures, None), scrolling(choices)))
        top = row(caption("Reader"), self.reader, Button("Start", self.start))
        top.setStretch(1, 1)
        buttons = row(
            Button("Skip  S", partial(self.answer, SKIPPED)),
            Button("Undo  Z", self._undo),
            Button("Agreement…", partial(open_tool, session, "agreement")),
        )
        self.fill(text(purpose, "hint"), top, self.prompt, self._body, None, buttons, self.message)
        self.layout().setStretchFactor(self._body, 100)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous():
            self.reader.clear()
            self.reader.addItem(self.project.reader)
            self._begin(_Round("second", {}))
            self.session.jobs.briefly(
                f"readers {id(self)}", self.project.readers, self._add_readers
            )

    def _add_readers(self, names: list[str]) -> None:
        self.reader.addItems([name for name in names if self.reader.findText(name) < 0])

    def start(self) -> None:
        draw = partial(self._draw, self.project, self.reader.currentText())
        self.session.blinding.close_revealing()
        self.session.say("")
        self.session.jobs.start(
            self.windowTitle(), lambda _: draw(), self._begin, after_writes=True
        )

    def answer(self, label: int) -> None:
        """Only the object whose picture is on show can be answered."""
        if not self._ready:
            return
        instance = [*self._round.prompts][self._at]
        if label != SKIPPED:
            ids, labels, reader = np.array([instance]), np.array([label]), self.reader.currentText()
            edit = self.session.edits.answer(
                PendingAnswer(ids, labels, self._round.how, None, reader), {}
            )
            if edit.error:
                return
            self._last_edit = edit
            self._answered.append(self._at)
        self._ask(self._at + 1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        name = key_name(event)
        if not event.isAutoRepeat() and name in self._keys:
            self.answer(self._keys[name])
        elif not event.isAutoRepeat() and HISTORY_KEYS.get(name) == "undo":
            self._undo()

    @staticmethod
    def _draw(project: Project, reader: str) -> _Round:
        raise NotImplementedError

    def _begin(self, drawn: _Round) -> None:
        self._round, self._answered = drawn, []
        if drawn.prompts:
            self._offer()
            self.setFocus()
        self._ask(0)

    def _undo(self) -> None:
        """Only this window's own answers are taken back here."""
        if not self._answered:
            self.say("The last step was not an answer in this window.")
        elif not (edit := self.session.edits.revert("undo", only_after=self._last_edit)).error:
            self._last_edit = edit
            self._ask(self._answered.pop())

    def _ask(self, place: int) -> None:
        session, prompts = self.session, self._round.prompts
        self._at, self._ready = place, False
        self._body.setVisible(place < len(prompts))
        session.jobs.drop(self.windowTitle())
        if place >= len(prompts):
            done = f"Done: {counted(len(self._answered), 'answer')}. Start draws the next ones."
            self.prompt.setText(done if prompts else "Say who is reading, and press Start.")
            return
        instance, density = [*prompts][place], self.devicePixelRatioF()

        def show(pictures: list[QImage]) -> None:
            for label, picture in zip(self.pictures, pictures, strict=True):
                label.setPixmap(QPixmap.fromImage(picture))
            self.prompt.setText(f"{place + 1:,} of {len(prompts):,}. {prompts[instance]}")
            self._ready = True

        def failed(error: MrhcpError) -> None:
            session.fail(error)
            self._ask(place + 1)

        cut = partial(_pictures, self.project, instance, density)
        session.jobs.start(self.windowTitle(), lambda _: cut(), show, failed=failed)

    def _offer(self) -> None:
        taxonomy = self.session.snapshot.taxonomy
        keys, colors = label_keys(taxonomy), label_colors(taxonomy)
        self._keys = {key: label for label, key in keys.items()}
        for choice in self.choices:
            choice.hide()
            choice.deleteLater()
        labels = [*taxonomy.class_ids, NOT_OBJECT, CANNOT_TELL]
        self.choices = [Choice(self.answer) for _ in labels]
        for place, (choice, label) in enumerate(zip(self.choices, labels, strict=True)):
            choice.offer(label, taxonomy.name(label), keys.get(label, ""), colors[label])
            self._grid.addWidget(choice, *divmod(place, 2))


class SecondReadingWindow(_AskingWindow):
    """Asks about a random sample of labelled objects, and shows no label and no prediction."""

    def __init__(self, session: Session) -> None:
        purpose = (
            "Label a random sample again, without seeing the first answer or the model's. Under "
            "the only reader's name, it measures that reader's own repeatability."
        )
        super().__init__(session, "Second reading", purpose)

    def setVisible(self, visible: bool) -> None:
        """The canvas's colours and the card would show labels behind the window."""
        super().setVisible(visible)
        if self.session.alive:
            self.session.select([])
            self.session.findChild(Overlay).peek(visible)

    @staticmethod
    def _draw(project: Project, reader: str) -> _Round:
        sample = project.second_reading(reader=reader)
        return _Round(sample.how, {each.instance: "What is this?" for each in sample.objects})


class SettlingWindow(_AskingWindow):
    """Asks for the final label of each object on which readers differ, and shows their answers."""

    def __init__(self, session: Session) -> None:
        purpose = "The label given here counts. The readers' own answers are kept."
        super().__init__(session, "Settle differences", purpose)

    @staticmethod
    def _draw(project: Project, reader: str) -> _Round:
        if not (found := project.differences()):
            raise MrhcpError("There is no difference to settle.")
        return _Round("settle", {each.instance: str(each) for each in found})


class AgreementWindow(Window):
    """Shows the report's section on agreement."""

    shows_names = False

    def __init__(self, session: Session) -> None:
        super().__init__(session, AGREEMENT_SECTION, 1000, 660)
        self.page = QTextBrowser()
        self.page.document().setDefaultStyleSheet(PAGE_STYLE)
        settle = Button("Settle differences…", partial(open_tool, session, "settling"))
        last = row(self.message, Button("Refresh", self.refresh), settle)
        last.setStretch(0, 1)
        self.fill(self.page, last)

    def refresh(self) -> None:
        ratio = self.devicePixelRatioF()
        section = partial(self.project.report_section, AGREEMENT_SECTION, pixel_ratio=ratio)
        self.page.setPlainText("Working…")

        def show(html: str) -> None:
            self.page.setHtml(html.strip() or "No object has been read twice yet.")

        self.session.jobs.start(
            AGREEMENT_SECTION, lambda p: section(progress=p), show, after_writes=True
        )


def _pictures(project: Project, instance: int, density: float) -> list[QImage]:
    """The object close up, and in its setting."""
    image, [outline] = project.image_of(instance), project.outlines([instance])
    plane, pictures = project.display_plane(image), []
    for times in 1, _WIDER:
        span = min(times * span_of(outline), max(plane.shape))
        pictures.append(crop(plane, outline, round(_PICTURE * density), FLAG, span))
        pictures[-1].setDevicePixelRatio(density)
        draw_scale_bar(pictures[-1], span, image.pixel_size_um)
    return pictures
